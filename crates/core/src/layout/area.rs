//! Memory that others may be writing, and the only ways in which it is touched.

#![expect(unsafe_code, reason = "checks bounds once, for loops that check none")]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use super::Layout;
use super::kernels::{self, Walk};

/// Bytes that stay mapped, but that a peer or a device may change at any time. So it gives only copies and atomics.
#[derive(Clone, Copy, Debug)]
pub struct Area<'a> {
    bytes: NonNull<[u8]>,
    is_writable: bool,
    lifetime: PhantomData<&'a UnsafeCell<[u8]>>,
}

impl<'a> Area<'a> {
    /// # Safety
    ///
    /// For `'a`, the bytes can be read, and if `is_writable` written with any values; and then no reference to them is used.
    #[inline]
    pub unsafe fn from_raw(bytes: NonNull<[u8]>, is_writable: bool) -> Self {
        Self { bytes, is_writable, lifetime: PhantomData }
    }

    /// The bytes, for a kernel or a device.
    #[inline]
    pub fn raw(self) -> NonNull<[u8]> {
        self.bytes
    }

    /// Where it starts, for a device or another process.
    #[inline]
    pub fn address(self) -> usize {
        self.start().expose_provenance()
    }

    /// Whether it may be written.
    #[inline]
    pub fn is_writable(self) -> bool {
        self.is_writable
    }

    /// The bytes of `layout`, if they are all inside.
    #[inline]
    pub fn select(self, layout: &'a Layout) -> Option<Selection<'a>> {
        layout.fits(self.bytes.len()).then_some(Selection { area: self, layout })
    }

    /// The word at `offset`, if it is inside, aligned and writable.
    #[inline]
    pub fn word(self, offset: usize) -> Option<&'a AtomicU64> {
        let word = self.start().wrapping_add(offset).cast::<u64>();
        let is_sound = self.is_writable && offset.checked_add(8)? <= self.bytes.len() && word.is_aligned();
        // SAFETY: that was just checked.
        is_sound.then(|| unsafe { AtomicU64::from_ptr(word) })
    }

    #[inline]
    fn start(self) -> *mut u8 {
        self.bytes.cast().as_ptr()
    }
}

impl<'a> From<&'a [u8]> for Area<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        // SAFETY: they are only read.
        unsafe { Self::from_raw(bytes.into(), false) }
    }
}

impl<'a> From<&'a mut [u8]> for Area<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        // SAFETY: the borrow is exclusive.
        unsafe { Self::from_raw(bytes.into(), true) }
    }
}

/// The bytes of a layout, in an area that they are known to fit.
///
/// Its methods panic if asked for more bytes than it has, or to write an area that is not writable.
#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    area: Area<'a>,
    layout: &'a Layout,
}

impl<'a> Selection<'a> {
    /// The whole area.
    #[inline]
    pub fn area(self) -> Area<'a> {
        self.area
    }

    /// The layout.
    #[inline]
    pub fn layout(self) -> &'a Layout {
        self.layout
    }

    /// Fills `into` with the bytes that follow the first `skip`.
    #[inline]
    pub fn pack(self, skip: usize, into: &mut [u8]) {
        let whole = Layout::from(0..into.len());
        Selection::copy(self, skip, Selection { area: into.into(), layout: &whole }, 0, whole.len());
    }

    /// Writes `from` to the bytes that follow the first `skip`.
    #[inline]
    pub fn unpack(self, skip: usize, from: &[u8]) {
        Selection::copy(Selection { area: from.into(), layout: &(0..from.len()).into() }, 0, self, skip, from.len());
    }

    /// Copies some of its `bytes`, counted along the layout, to the same of `other`.
    #[inline(always)]
    pub fn copy_to(self, other: Selection<'_>, bytes: Range<usize>) {
        assert!(bytes.end <= self.layout.len.min(other.layout.len) && other.area.is_writable);
        if bytes.is_empty() {
            return;
        }
        let (source, destination, from, to) = (self.area.start(), other.area.start(), self.layout, other.layout);
        // SAFETY: each layout fits its area, and has the bytes.
        unsafe {
            if from.scatter.is_none() && to.scatter.is_none() {
                kernels::bytes(
                    source.add(from.span.start + bytes.start),
                    destination.add(to.span.start + bytes.start),
                    bytes.len(),
                );
            } else {
                kernels::transfer(source, from, destination, to, bytes);
            }
        }
    }

    /// Whether the spans of the two share any address.
    pub fn meets(self, other: Selection<'_>) -> bool {
        let [a, b] =
            [self, other].map(|it| it.area.address() + it.layout.span.start..it.area.address() + it.layout.span.end);
        a.start < b.end && b.start < a.end
    }

    #[inline]
    fn copy(from: Selection<'_>, past: usize, to: Selection<'_>, skip: usize, len: usize) {
        let has = |side: Selection<'_>, skip| side.layout.len.checked_sub(skip).is_some_and(|left| len <= left);
        assert!(has(from, past) && has(to, skip) && to.area.is_writable);
        let (source, destination, from, to) = (from.area.start(), to.area.start(), from.layout, to.layout);
        // SAFETY: each layout fits its area, and has the bytes.
        unsafe {
            match (len, &from.scatter, &to.scatter) {
                (0, ..) => {}
                (_, None, None) => {
                    kernels::bytes(source.add(from.span.start + past), destination.add(to.span.start + skip), len);
                }
                _ => kernels::copy(&mut Walk::new(source, from, past), &mut Walk::new(destination, to, skip), len),
            }
        }
    }
}
