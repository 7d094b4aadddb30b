//! The two safe faces of a pool block: unique and writable, or shared and frozen.

#![expect(unsafe_code, reason = "turns a counted block of a mapping into slices")]

use std::fmt;
use std::ops::{Bound, Deref, DerefMut, RangeBounds};
use std::ptr::NonNull;

use super::allocator;
use super::chunk::Block;
use crate::Result;

/// Memory from the process-wide pool, aligned to 64 bytes. Every transport moves it with the fewest copies it can.
///
/// A peer that is sent a pool buffer can read and write the whole chunk around it, which holds other pool buffers of
/// about the same size. In a forked child, the parent's buffers read as zeros.
pub struct Buffer(
    /// The only reference to its block.
    Frozen,
);

/// A [`Buffer`] that no longer changes, and so can be cloned and sliced at no cost.
#[derive(Clone)]
pub struct Frozen {
    block: Block,
    /// Inside the block.
    bytes: NonNull<[u8]>,
}

// SAFETY: the block keeps the bytes mapped on any thread, and they are written only through a unique `Buffer`.
unsafe impl Send for Frozen {}
// SAFETY: as above.
unsafe impl Sync for Frozen {}

impl Buffer {
    /// Takes `len` bytes from the pool. They hold zeros, or whatever an earlier buffer of this process left there.
    pub fn new(len: usize) -> Result<Self> {
        let block = allocator::allocate(len)?;
        Ok(Self(Frozen { bytes: within(block.bytes(), ..len), block }))
    }

    /// Shortens the buffer to `len` bytes, if it is longer.
    pub fn truncate(&mut self, len: usize) {
        self.0.bytes = within(self.0.bytes, ..len.min(self.0.bytes.len()));
    }

    /// Makes the buffer read-only, for sending to many peers at once.
    pub fn freeze(self) -> Frozen {
        self.0
    }

    pub(crate) fn block(&self) -> &Block {
        &self.0.block
    }

    pub(crate) fn raw(&self) -> NonNull<[u8]> {
        self.0.bytes
    }
}

impl Frozen {
    /// Another reference to a range of these bytes.
    ///
    /// # Panics
    ///
    /// If the range is out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        Self { bytes: within(self.bytes, range), block: self.block.clone() }
    }

    /// Makes the buffer writable again, if no clone, operation or peer still refers to it.
    pub fn thaw(self) -> Result<Buffer, Self> {
        if self.block.is_unique() { Ok(Buffer(self)) } else { Err(self) }
    }

    pub(crate) fn block(&self) -> &Block {
        &self.block
    }
}

/// A range of `bytes`, checked like an index into a slice.
pub(crate) fn within(bytes: NonNull<[u8]>, range: impl RangeBounds<usize>) -> NonNull<[u8]> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => bytes.len(),
    };
    assert!(start <= end && end <= bytes.len(), "range {start}..{end} is outside {} bytes", bytes.len());
    NonNull::slice_from_raw_parts(bytes.cast::<u8>().map_addr(|address| address.saturating_add(start)), end - start)
}

impl Deref for Frozen {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the block keeps the bytes mapped, and only a `&mut Buffer` writes them.
        unsafe { self.bytes.as_ref() }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: this is the only reference to the block, and the mapping is writable.
        unsafe { self.0.bytes.as_mut() }
    }
}

impl AsRef<[u8]> for Frozen {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl fmt::Debug for Frozen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frozen").field("len", &self.bytes.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.0.bytes.len()).finish_non_exhaustive()
    }
}
