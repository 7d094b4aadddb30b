//! For this workspace's crates: the few kernel resources that nearwire uses, behind safe types that a forked child does not keep.

#![expect(unsafe_code, reason = "system calls")]

mod descriptor;
mod epoll;
mod fork;
mod limits;
mod mapping;
mod passing;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use descriptor::{Bell, Descriptor, Foreign};
pub use epoll::Epoll;
pub use fork::Origin;
pub(crate) use fork::PerProcess;
pub use limits::{has_capability, locked_memory, page_size, raise_descriptor_limit};
pub(crate) use limits::{limit_behind, total_memory};
pub use mapping::Mapping;
pub use passing::{MAX_DESCRIPTORS, receive, send};

/// Turns a system call's -1 into the error that `errno` holds.
pub fn check<T: PartialEq + From<i8>>(returned: T) -> io::Result<T> {
    if returned == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(returned) }
}

/// Locks a mutex whose data is whole at every point where its holder could panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `callback` when the process exits normally.
pub(crate) fn at_exit(callback: extern "C" fn()) {
    // SAFETY: the callback is a plain function. If registering fails for want of memory, it just does not run.
    unsafe { libc::atexit(callback) };
}
