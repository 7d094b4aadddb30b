//! The tree of processes, as far as /proc shows it.

use std::collections::HashMap;
use std::os::unix::process::parent_id;
use std::{fs, iter, process};

fn parent_of(process: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{process}/stat")).ok()?;
    // The program's name comes first, in brackets, and may hold anything.
    String::from_utf8_lossy(&status).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

/// This process's parent, then that one's, and so on.
pub(crate) fn ancestors() -> impl Iterator<Item = u32> {
    iter::successors(Some(parent_id()), |&process| parent_of(process)).take_while(|&process| process != 0)
}

/// Every process below this one, parents first.
pub(crate) fn descendants() -> Vec<u32> {
    let mut children = HashMap::<_, Vec<_>>::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for process in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        children.entry(parent_of(process)).or_default().push(process);
    }
    let mut below = |process| children.remove(&Some(process)).unwrap_or_default();
    let (mut found, mut next) = (below(process::id()), 0);
    while let Some(&process) = found.get(next) {
        found.extend(below(process));
        next += 1;
    }
    found
}

/// The variables that a process was started with. Another user's process shows none.
pub(crate) fn environment_of(process: u32) -> HashMap<String, String> {
    let all = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
    let pair = |entry: &str| entry.split_once('=').map(|(name, value)| (name.to_owned(), value.trim().to_owned()));
    String::from_utf8_lossy(&all).split('\0').filter_map(pair).collect()
}
