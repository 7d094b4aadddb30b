//! What the standard library lacks for sockets.

#![expect(unsafe_code, reason = "system calls")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use nearwire_core::sys::{Descriptor, check};
use socket2::SockRef;

/// Waits until a socket is ready for `events`, a signal comes or `limit` passes, and says which ones are ready.
pub(crate) fn poll(sockets: &[BorrowedFd<'_>], events: libc::c_short, limit: Duration) -> io::Result<Vec<bool>> {
    let entry = |socket: &BorrowedFd<'_>| libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 };
    let mut entries = Vec::from_iter(sockets.iter().map(entry));
    let millis = limit.as_micros().div_ceil(1000).try_into().unwrap_or(libc::c_int::MAX);
    // SAFETY: the pointer is to as many live entries as given.
    match check(unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as libc::nfds_t, millis) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(entries.iter().map(|entry| entry.revents != 0).collect()),
    }
}

/// A copy of a connected socket that a launcher left open. The original is no longer passed on to other programs.
pub(crate) fn inherit(number: RawFd) -> io::Result<Descriptor> {
    // SAFETY: takes no pointers, refuses a number that is not open, and otherwise returns a new descriptor.
    let copy = unsafe { Descriptor::from_call(|| libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0)) }?;
    SockRef::from(&copy).peer_addr()?;
    // SAFETY: takes no pointers.
    check(unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) })?;
    Ok(copy)
}
