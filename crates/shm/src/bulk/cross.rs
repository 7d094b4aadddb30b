//! Cross-memory attach: having the kernel copy out of a peer's address space. Nothing is ever written that way.

#![expect(unsafe_code, reason = "system calls")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use nearwire_core::sys::check;

/// A peer's address space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AddressSpace {
    pid: libc::pid_t,
    /// Where the peer has mapped its ring's pledge.
    pledge_address: usize,
}

/// The process at the other end of a Unix socket, by its number in this PID namespace, if it has one here.
pub(crate) fn pid_behind(socket: BorrowedFd<'_>) -> Option<libc::pid_t> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (socket, mut size) = (socket.as_raw_fd(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the pointers are to a live `ucred` and its size.
    let got =
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size) };
    (got == 0 && peer.pid > 0).then_some(peer.pid)
}

impl AddressSpace {
    pub(crate) fn new(pid: libc::pid_t, pledge_address: usize) -> Self {
        Self { pid, pledge_address }
    }

    /// Fills `into` from `address`. `pledge` is this side's view of the word at the peer's `pledge_address`.
    ///
    /// The one call reads that word too, which shows that the PID is still the peer's. If the word is unchanged
    /// afterwards, the peer had not taken the buffer back either.
    pub(crate) fn read(self, address: usize, into: &mut [u8], pledge: &AtomicU64) -> io::Result<()> {
        let mut theirs = 0u64;
        let span = |start: *mut u8, len| libc::iovec { iov_base: start.cast(), iov_len: len };
        let local = [span((&raw mut theirs).cast(), 8), span(into.as_mut_ptr(), into.len())];
        let remote = [(self.pledge_address, 8), (address, into.len())];
        let remote = remote.map(|(start, len)| span(std::ptr::without_provenance_mut(start), len));
        // SAFETY: the kernel writes only the local spans, which are live and exclusive, and checks the remote ones.
        let read = check(unsafe { libc::process_vm_readv(self.pid, local.as_ptr(), 2, remote.as_ptr(), 2, 0) })?;
        fence(Ordering::SeqCst);
        if read as usize != 8 + into.len() || theirs == 0 || theirs != pledge.load(Ordering::Relaxed) {
            return Err(io::Error::other("the memory is not, or no longer, the peer's to offer"));
        }
        Ok(())
    }
}
