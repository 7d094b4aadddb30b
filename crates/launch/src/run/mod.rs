//! `nearwire run`: a job on this host.

mod departures;
mod ending;
mod keeper;

use std::collections::HashMap;
use std::ffi::OsString;
use std::iter;
use std::process::{Command, Stdio};
use std::time::Duration;

use nearwire_core::{Error, Key, Result};

pub(crate) use self::departures::Departures;
pub use self::ending::Ending;
use self::keeper::{GRACE, Keeper};
use crate::seat::Seat;
use crate::sys::beacon::Beacon;
use crate::sys::process::{Event, reap};
use crate::{Core, job, text};

pub(crate) const JOB: &str = "NEARWIRE_JOB";
pub(crate) const SIZE: &str = "NEARWIRE_SIZE";

/// Copies of one program, to be run as the ranks of a job. They find each other with [`join`](crate::join).
#[derive(Clone, Debug)]
pub struct Run {
    /// How many ranks to start.
    pub size: usize,
    /// The program: a path, or a name to look for in `PATH`.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// What to set `NEARWIRE_TRANSPORT` to.
    pub transport: Option<String>,
    /// Whether to keep each rank on a processor of its own, if there are enough.
    pub pin: bool,
}

impl Run {
    /// Runs the job, and returns when none of its processes is left. Rank 0 gets the standard input.
    ///
    /// It takes over the process, which must have one thread and should exit afterwards: it blocks signals, and
    /// returns in a forked child. The original process stays as a guard, and exits with that child's status.
    pub fn supervise(&self) -> Result<Ending> {
        if !(1..=Seat::MAX_SIZE).contains(&self.size) {
            let (size, most) = (self.size, Seat::MAX_SIZE);
            return Err(Error::invalid(format_args!("a job cannot have {size} ranks: ask for 1 to {most}")));
        }
        let key = Key::random()?;
        let keeper = Keeper::split().map_err(|e| Error::system("start a process to watch the ranks", e))?;
        // It must outlast the grace, in which waiting ranks read it.
        let mut announcement = None;
        let ending = self.start(&keeper, &key).and_then(|ranks| watch(&keeper, ranks, key, &mut announcement));
        keeper.clear(if matches!(ending, Ok(Ending::Stopped(_)) | Err(_)) { Duration::ZERO } else { GRACE });
        ending
    }

    /// Returns the ranks by process id.
    fn start(&self, keeper: &Keeper, key: &Key) -> Result<HashMap<u32, usize>> {
        let name = text::nonce()?;
        let cores = self.pin.then(Core::available).transpose()?.filter(|cores| cores.len() >= self.size);
        let start = |rank| {
            let mut command = Command::new(&self.program);
            command.args(&self.arguments).stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() });
            command.env(JOB, &name).env(SIZE, self.size.to_string()).env_remove(job::PARENT);
            command.envs(self.transport.iter().map(|transport| ("NEARWIRE_TRANSPORT", transport)));
            job::prepare(&mut command, key, rank, cores.as_ref().map(|cores| cores[rank]));
            keeper.signals.unblock_in(&mut command);
            let child = command.spawn().map_err(|e| Error::system(format_args!("start {}", self.program.display()), e));
            Ok((child?.id(), rank))
        };
        (0..self.size).map(start).collect()
    }
}

/// Waits until all ranks have succeeded, or there is a reason to end them.
fn watch(
    keeper: &Keeper,
    mut ranks: HashMap<u32, usize>,
    key: Key,
    announcement: &mut Option<[Beacon; 2]>,
) -> Result<Ending> {
    let departures = Departures::new(key);
    while !ranks.is_empty() {
        if keeper.is_abandoned() {
            return Ok(Ending::Stopped(libc::SIGKILL));
        }
        let first = match keeper.signals.wait(None) {
            Some(Event::Stop(signal)) => return Ok(Ending::Stopped(signal)),
            Some(Event::Child(child)) => reap(Some(child)).ok().flatten(),
            None => None,
        };
        // The rest come in the order in which they were started, which says nothing about who failed first.
        for (child, status) in first.into_iter().chain(iter::from_fn(|| reap(None).ok().flatten())) {
            let Some(rank) = ranks.remove(&child) else { continue };
            if announcement.is_none() {
                *announcement = Some(departures.announce(rank)?);
            }
            if !status.success() {
                return Ok(Ending::Failed { rank, status });
            }
        }
    }
    Ok(Ending::Succeeded)
}
