//! A peer that is another thread of this process, whose memory is at hand.

#![expect(unsafe_code, reason = "follows an address that a peer in this process has given")]

use std::ptr::{self, NonNull};

use nearwire_core::provider::Area;

/// Runs `work` on the `len` bytes at `address`.
///
/// # Safety
///
/// The peer is in this process, and has exposed or granted those bytes. This is during a visit to its gate, before the end of
/// which such a peer lets go of nothing. `work` writes only where the peer's rights allow.
pub(super) unsafe fn touch<T>(address: usize, len: usize, work: impl FnOnce(Area<'_>) -> Option<T>) -> Option<T> {
    let bytes = NonNull::slice_from_raw_parts(NonNull::new(ptr::with_exposed_provenance_mut(address))?, len);
    // SAFETY: the caller's promise.
    work(unsafe { Area::from_raw(bytes, true) })
}

/// The same, for bytes that nobody writes meanwhile.
///
/// # Safety
///
/// As for [`touch`], and the peer has exposed them as a message.
pub(super) unsafe fn borrow(address: usize, len: usize, work: impl FnOnce(&[u8])) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe { touch(address, len, |area| Some(area.raw())).map(|bytes| work(bytes.as_ref())) }
}

/// Copies `bytes` to `address`.
///
/// # Safety
///
/// As for [`touch`], and nobody else uses that memory meanwhile.
pub(super) unsafe fn fill(address: usize, bytes: &[u8]) {
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), ptr::with_exposed_provenance_mut(address), bytes.len()) }
}
