//! An epoll set that is never waited on: a sleep is on its descriptor.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use super::{Descriptor, check};

/// The most events that one poll reports. The rest stay ready for the next.
const BATCH: usize = 64;

/// An epoll set.
#[derive(Debug)]
pub struct Epoll(Descriptor);

impl Epoll {
    /// An empty set.
    pub fn new() -> io::Result<Self> {
        // SAFETY: it takes no pointer, and returns a new descriptor.
        unsafe { Descriptor::from_call(|| libc::epoll_create1(libc::EPOLL_CLOEXEC)) }.map(Self)
    }

    /// Has [`poll`](Self::poll) report `key` for these events of `source`.
    pub fn add(&self, source: BorrowedFd<'_>, events: i32, key: u64) -> io::Result<()> {
        self.control(libc::EPOLL_CTL_ADD, source, events, key)
    }

    /// Replaces what was [added](Self::add). Events that are ready now are reported, even if they are edge-triggered.
    pub fn modify(&self, source: BorrowedFd<'_>, events: i32, key: u64) -> io::Result<()> {
        self.control(libc::EPOLL_CTL_MOD, source, events, key)
    }

    /// Closing is not enough: a child between `vfork` and `exec` holds the file too, and would keep it in the set.
    pub fn remove(&self, source: BorrowedFd<'_>) {
        // It fails only if the file is not in the set.
        let _ = self.control(libc::EPOLL_CTL_DEL, source, 0, 0);
    }

    fn control(&self, operation: i32, source: BorrowedFd<'_>, events: i32, key: u64) -> io::Result<()> {
        let mut event = libc::epoll_event { events: events.cast_unsigned(), u64: key };
        // SAFETY: the pointer is to a live event.
        check(unsafe { libc::epoll_ctl(self.as_fd().as_raw_fd(), operation, source.as_raw_fd(), &mut event) }).map(drop)
    }

    /// Passes each key that is ready, and its events, to `report`. Returns whether there may be more.
    pub fn poll(&self, mut report: impl FnMut(u64, i32)) -> bool {
        let mut events = [MaybeUninit::<libc::epoll_event>::uninit(); BATCH];
        // SAFETY: the array has room for the number of events given, and the call fills as many as it says.
        let ready = unsafe {
            let count = libc::epoll_wait(self.as_fd().as_raw_fd(), events.as_mut_ptr().cast(), BATCH as i32, 0);
            std::slice::from_raw_parts(events.as_ptr().cast::<libc::epoll_event>(), count.max(0) as usize)
        };
        ready.iter().for_each(|event| report(event.u64, event.events.cast_signed()));
        ready.len() == BATCH
    }
}

impl AsFd for Epoll {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
