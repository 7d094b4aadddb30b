//! Which processors there are to run on.

#![expect(unsafe_code, reason = "system calls")]

use std::collections::HashSet;
use std::{fs, io, mem};

use nearwire_core::sys::check;
use nearwire_core::{Error, Result};

/// One logical processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Core(usize);

impl Core {
    /// The processors that this thread may use: first one of each physical core, then their siblings.
    ///
    /// Call it before pinning anything, since a thread and its children inherit the restriction.
    pub fn available() -> Result<Vec<Self>> {
        let mut allowed = empty_set();
        // SAFETY: the pointer is to a live set of the size given.
        let got = unsafe { libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) };
        check(got).map_err(|e| Error::system("list the processors", e))?;
        // SAFETY: each number is inside the set.
        let cores = (0..libc::CPU_SETSIZE as usize).filter(|&number| unsafe { libc::CPU_ISSET(number, &allowed) });
        let mut seen = HashSet::new();
        let (mut first, siblings): (Vec<_>, Vec<_>) = cores.map(Self).partition(|core| seen.insert(core.family()));
        first.extend(siblings);
        Ok(first)
    }

    /// The same for all processors of one physical core.
    fn family(self) -> String {
        let siblings = format!("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", self.0);
        fs::read_to_string(siblings).unwrap_or_else(|_| self.0.to_string())
    }

    /// Keeps the calling thread on this processor.
    pub fn pin(self) -> Result<()> {
        self.set_affinity().map_err(|e| Error::system(format_args!("move to processor {}", self.0), e))
    }

    /// It does not allocate, so it can run between `fork` and `exec`.
    pub(crate) fn set_affinity(self) -> io::Result<()> {
        let mut only = empty_set();
        // SAFETY: the number came from such a set, and the pointer is to a live one of the size given.
        unsafe {
            libc::CPU_SET(self.0, &mut only);
            check(libc::sched_setaffinity(0, size_of_val(&only), &only)).map(drop)
        }
    }
}

fn empty_set() -> libc::cpu_set_t {
    // SAFETY: it is an array of integers.
    unsafe { mem::zeroed() }
}
