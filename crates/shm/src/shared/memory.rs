//! What the shared structures are made of, and how they are placed in a mapping.

use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::Arc;
pub(super) use std::sync::atomic::{AtomicU64, fence};

use nearwire_core::sys::{Descriptor, Mapping};
use nearwire_core::{Error, Result};

/// Records in a ring.
pub(super) const SLOTS: usize = 512;
/// Bytes for what does not fit a slot. More would fall out of the second-level cache, and slow the pipeline.
pub(super) const DATA: usize = 256 << 10;
/// Words of a doorbell.
pub(super) const WORDS: usize = 64;
/// Regions that one peer can reach directly. Their words take no memory until they are used.
pub(crate) const DOORS: usize = 4096;

/// A structure that can live in shared memory.
///
/// # Safety
///
/// It is made only of atomics, [`Cells`] and padding, so any bytes are a valid one.
pub(crate) unsafe trait Shareable: Sync {}

/// Gives a cache hint for each line of some bytes: the first instruction on x86-64, and the second on AArch64.
macro_rules! hint {
    ($x86_64:literal, $aarch64:literal, $bytes:expr) => {
        let bytes: NonNull<[u8]> = $bytes;
        for _line in (0..bytes.len()).step_by(64).map(|at| bytes.cast::<u8>().as_ptr().wrapping_add(at)) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a hint, which changes nothing and cannot fault.
            unsafe {
                std::arch::asm!($x86_64, in(reg) _line, options(nostack, readonly, preserves_flags));
            }
            #[cfg(target_arch = "aarch64")]
            // SAFETY: as above.
            unsafe {
                std::arch::asm!($aarch64, in(reg) _line, options(nostack, readonly, preserves_flags));
            }
        }
    };
}

/// Bytes that the two sides take turns to use.
#[repr(transparent)]
pub(super) struct Cells<const N: usize>(UnsafeCell<[u8; N]>);

// SAFETY: all access is through the unsafe methods below.
unsafe impl<const N: usize> Sync for Cells<N> {}

impl<const N: usize> Cells<N> {
    /// Where `len` bytes at `offset` are, for a side whose turn it is to read them.
    #[inline]
    pub(super) fn to_read(&self, offset: usize, len: usize) -> NonNull<[u8]> {
        assert!(offset <= N && len <= N - offset);
        // SAFETY: the range is inside the cell.
        NonNull::slice_from_raw_parts(unsafe { NonNull::from(&self.0).cast::<u8>().add(offset) }, len)
    }

    /// Where they are, for a side whose turn it is to write them.
    #[inline]
    pub(super) fn to_write(&self, offset: usize, len: usize) -> NonNull<[u8]> {
        self.to_read(offset, len)
    }

    /// Starts to bring lines from the other side's cache all at once, instead of one by one as they are parsed.
    #[inline]
    pub(super) fn prefetch(&self, offset: usize, len: usize) {
        hint!("prefetcht0 [{}]", "prfm pldl1keep, [{}]", self.to_read(offset, len));
    }

    /// Starts to take lines back from the other side's cache, so that a later write need not wait for them.
    #[inline]
    pub(super) fn reclaim(&self, offset: usize, len: usize) {
        hint!("prefetchw [{}]", "prfm pstl1keep, [{}]", self.to_write(offset, len));
    }
}

/// A counted reference to a structure that fills a mapping.
pub(crate) struct Placed<T> {
    start: NonNull<T>,
    mapping: Arc<Mapping>,
}

// SAFETY: it gives only `&T`, and `T` is `Sync`.
unsafe impl<T: Shareable> Send for Placed<T> {}
// SAFETY: as above.
unsafe impl<T: Shareable> Sync for Placed<T> {}

impl<T: Shareable> Placed<T> {
    /// A new one, all zeros, and the descriptor with which a peer opens it.
    pub(crate) fn create(name: &CStr) -> Result<(Descriptor, Self)> {
        let (file, mapping) = Mapping::create(name, size_of::<T>())?;
        Ok((file, Self::new(mapping)?))
    }

    pub(crate) fn open(file: &Descriptor) -> Result<Self> {
        Self::new(Mapping::open(file.as_fd())?)
    }

    fn new(mapping: Mapping) -> Result<Self> {
        let bytes = mapping.range(0, size_of::<T>()).ok_or(Error::Protocol("its shared memory is too small"))?;
        Ok(Self { start: bytes.cast(), mapping: Arc::new(mapping) })
    }
}

impl<T> Clone for Placed<T> {
    fn clone(&self) -> Self {
        Self { start: self.start, mapping: Arc::clone(&self.mapping) }
    }
}

impl<T: Shareable> Deref for Placed<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the mapping is alive, page-aligned and long enough, and any bytes are a valid `T`.
        unsafe { self.start.as_ref() }
    }
}
