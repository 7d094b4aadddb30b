//! Cross-memory attach: having the kernel copy out of a peer's address space. Nothing is ever written that way.

#![expect(unsafe_code, reason = "system calls")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use nearwire_core::Layout;
use nearwire_core::provider::Selection;
use nearwire_core::sys::check;

/// One call takes at most 1,024 spans on each side, and moves a little under 2 GiB.
const SPANS: usize = 128;
const LONGEST_SPAN: usize = 8 << 20;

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

    /// Fills `into` from the bytes of `from`, which starts at `address`. Returns how many calls that took.
    ///
    /// `pledge` is this side's view of the word at the peer's `pledge_address`. Each call reads that word too, which shows
    /// that the PID is still the peer's. If the word is unchanged afterwards, the peer had not taken the memory back either.
    pub(crate) fn read(
        self,
        address: usize,
        from: &Layout,
        into: Selection<'_>,
        pledge: &AtomicU64,
    ) -> io::Result<u64> {
        assert!(into.area().is_writable());
        let start = into.area().raw().cast::<u8>().as_ptr();
        let span = |start: *mut u8, len| libc::iovec { iov_base: start.cast(), iov_len: len };
        let far = |address, len| span(std::ptr::without_provenance_mut(address), len);
        let (mut pieces, mut calls) = (from.pieces(into.layout(), 0, LONGEST_SPAN).peekable(), 0);
        while pieces.peek().is_some() {
            let (mut theirs, mut count, mut total) = (0u64, 1, 8);
            let (mut local, mut remote) =
                ([span((&raw mut theirs).cast(), 8); SPANS], [far(self.pledge_address, 8); SPANS]);
            for (offset, own, len) in pieces.by_ref().take(SPANS - 1) {
                (local[count], remote[count]) =
                    (span(start.wrapping_add(own), len), far(address.wrapping_add(offset), len));
                (count, total) = (count + 1, total + len);
            }
            // SAFETY: the kernel writes only the local spans, which are live and writable, and checks the remote ones.
            let read =
                unsafe { libc::process_vm_readv(self.pid, local.as_ptr(), count as _, remote.as_ptr(), count as _, 0) };
            let read = check(read)?;
            fence(Ordering::SeqCst);
            if read as usize != total || theirs == 0 || theirs != pledge.load(Ordering::Relaxed) {
                return Err(io::Error::other("the memory is not, or no longer, the peer's to offer"));
            }
            calls += 1;
        }
        Ok(calls)
    }
}
