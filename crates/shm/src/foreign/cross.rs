//! Cross-memory attach: having the kernel copy out of a peer's address space. Nothing is ever written that way.

#![expect(unsafe_code, reason = "system calls")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use nearwire_core::Layout;
use nearwire_core::provider::Selection;
use nearwire_core::sys::check;

/// The most chunks that a read has on each side. The kernel pins each apart.
pub(super) const MAX_CHUNKS: usize = 64;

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

    pub(crate) fn is_this_process(self) -> bool {
        self.pid.cast_unsigned() == std::process::id()
    }

    /// Fills `into` from the bytes of `from`, which starts at `address`. Neither exceeds [`MAX_CHUNKS`] or 1 GiB.
    ///
    /// `pledge` is this side's view of the word at the peer's `pledge_address`. The one call reads that word too, which shows
    /// that the PID is still the peer's. If the word is unchanged afterwards, the peer had not taken the memory back either.
    pub(crate) fn read(self, address: usize, from: &Layout, into: Selection<'_>, pledge: &AtomicU64) -> io::Result<()> {
        assert!(into.area().is_writable());
        let mut theirs = 0u64;
        let spans = |word: usize, start: usize, layout: &Layout| {
            let span =
                |start, len| libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(start), iov_len: len };
            let mut spans = [span(word, 8); 1 + MAX_CHUNKS];
            let chunks = layout.chunks(0).map(|chunk| span(start.wrapping_add(chunk.start), chunk.len()));
            (1 + spans[1..].iter_mut().zip(chunks).map(|(span, chunk)| *span = chunk).count(), spans)
        };
        let (near, local) = spans((&raw mut theirs).expose_provenance(), into.area().address(), into.layout());
        let (far, remote) = spans(self.pledge_address, address, from);
        // SAFETY: the kernel writes only the local spans, which are live and writable, and checks the remote ones.
        let read = check(unsafe {
            libc::process_vm_readv(self.pid, local.as_ptr(), near as _, remote.as_ptr(), far as _, 0)
        })?;
        fence(Ordering::SeqCst);
        if read as usize != 8 + from.len() || theirs == 0 || theirs != pledge.load(Ordering::Relaxed) {
            return Err(io::Error::other("the memory is not, or no longer, the peer's to offer"));
        }
        Ok(())
    }
}
