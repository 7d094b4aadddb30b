//! Memory that an operation owns while it runs: the pool's, or the program's own.

#![expect(unsafe_code, reason = "a payload remembers where its owner's bytes are, whatever the owner's type")]

use std::any::{Any, TypeId};
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut, RangeBounds};
use std::ptr::NonNull;

use bytes::Bytes;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::layout::Area;
use crate::pool::{Buffer, Frozen, Location, within};

/// Bytes to send. Make one with `into()` from a [`Buffer`], a [`Frozen`], a `Vec` of any plain type or [`Bytes`], none
/// of which allocates; or with [`from_owner`](Self::from_owner).
///
/// ```
/// use nearwire_core::Payload;
///
/// let payload = Payload::from(vec![1.0f64; 4]);
/// assert_eq!(payload.len(), 32);
/// assert_eq!(payload.into_vec::<f64>().unwrap(), [1.0; 4]);
/// ```
pub struct Payload {
    /// Points into memory that `owner` keeps alive and in place, and that nothing else writes.
    bytes: NonNull<[u8]>,
    owner: Owner,
    /// Whether it has come out of a [`PayloadMut`], and so can be one again.
    is_writable: bool,
}

/// Room to receive into. Make one with `into()` from a [`Buffer`] or a `Vec` of any plain type; or with
/// [`from_owner`](Self::from_owner).
#[derive(Debug)]
pub struct PayloadMut(
    /// Its pointer allows writes, and any bytes are valid there.
    Payload,
);

enum Owner {
    Buffer(Buffer),
    Frozen(Frozen),
    Vec(RawVec),
    Bytes(Bytes),
    Other(RawBox),
    Borrowed,
}

// SAFETY: every owner is `Send`, as the constructors require, and `bytes` goes where its owner goes.
unsafe impl Send for Payload {}
// SAFETY: a shared payload gives access to its bytes and to the pool's `Sync` types, never to any other owner.
unsafe impl Sync for Payload {}

impl Payload {
    /// Sends from any owner of memory, such as an mmap. [`into_owner`](Self::into_owner) gives it back.
    pub fn from_owner<T: AsRef<[u8]> + Send + 'static>(owner: T) -> Self {
        let (boxed, owner) = RawBox::new(owner);
        // SAFETY: the owner stays where it is, untouched, until the payload ends.
        Self { bytes: unsafe { owner.as_ref() }.as_ref().into(), owner: Owner::Other(boxed), is_writable: false }
    }

    /// Sends from a plain slice.
    ///
    /// # Safety
    ///
    /// The slice must stay valid and unchanged for as long as the payload exists. An operation holds its payload until
    /// it completes or its endpoint has been dropped, so drain it before returning or unwinding.
    pub unsafe fn borrowed(bytes: &[u8]) -> Self {
        Self { bytes: bytes.into(), owner: Owner::Borrowed, is_writable: false }
    }

    /// Narrows the payload to a range of its bytes. The `into_` methods still give back the whole owner.
    ///
    /// # Panics
    ///
    /// If the range is out of bounds.
    pub fn slice(mut self, range: impl RangeBounds<usize>) -> Self {
        self.bytes = within(self.bytes, range);
        self
    }

    /// The [`PayloadMut`] that this was made from, as the memory of a region that has been revoked was.
    pub fn into_mut(self) -> Result<PayloadMut, Self> {
        if self.is_writable { Ok(PayloadMut(self)) } else { Err(self) }
    }

    /// The pool buffer that this was made from.
    pub fn into_buffer(self) -> Result<Buffer, Self> {
        match self.owner {
            Owner::Buffer(buffer) => Ok(buffer),
            _ => Err(self),
        }
    }

    /// The frozen pool buffer that this was made from.
    pub fn into_frozen(self) -> Result<Frozen, Self> {
        match self.owner {
            Owner::Frozen(frozen) => Ok(frozen),
            _ => Err(self),
        }
    }

    /// The `Vec<T>` that this was made from.
    pub fn into_vec<T: 'static>(self) -> Result<Vec<T>, Self> {
        match self.owner {
            // SAFETY: the type was just checked, and `ManuallyDrop` keeps the parts from being used again.
            Owner::Vec(raw) if raw.element == TypeId::of::<T>() => Ok(unsafe { ManuallyDrop::new(raw).rebuild() }),
            _ => Err(self),
        }
    }

    /// The owner that was given to [`from_owner`](Self::from_owner).
    pub fn into_owner<T: 'static>(self) -> Result<T, Self> {
        match self.owner {
            Owner::Other(boxed) if boxed.content == TypeId::of::<T>() => {
                // SAFETY: the box holds a `T`, and `ManuallyDrop` keeps it from being freed twice.
                Ok(*unsafe { Box::from_raw(ManuallyDrop::new(boxed).pointer.cast::<T>().as_ptr()) })
            }
            _ => Err(self),
        }
    }

    /// For transports: where in the pool the bytes are, if they are there.
    pub fn location(&self) -> Option<Location<'_>> {
        match &self.owner {
            Owner::Buffer(buffer) => Some(buffer.block().locate(self.bytes)),
            Owner::Frozen(frozen) => Some(frozen.block().locate(self.bytes)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn raw(&self) -> NonNull<[u8]> {
        self.bytes
    }
}

impl PayloadMut {
    /// Receives into any owner of memory, such as an mmap. [`into_owner`](Self::into_owner) gives it back.
    pub fn from_owner<T: AsMut<[u8]> + Send + 'static>(owner: T) -> Self {
        let (boxed, mut owner) = RawBox::new(owner);
        // SAFETY: the owner stays where it is, untouched, until the payload ends.
        let bytes = unsafe { owner.as_mut() }.as_mut().into();
        Self(Payload { bytes, owner: Owner::Other(boxed), is_writable: false })
    }

    /// Receives into a plain slice.
    ///
    /// # Safety
    ///
    /// The slice must stay valid and otherwise unused for as long as the payload exists. An operation holds its payload
    /// until it completes or its endpoint has been dropped, so drain it before returning or unwinding.
    pub unsafe fn borrowed(bytes: &mut [u8]) -> Self {
        Self(Payload { bytes: bytes.into(), owner: Owner::Borrowed, is_writable: false })
    }

    /// See [`Payload::slice`].
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        Self(self.0.slice(range))
    }

    /// The pool buffer that this was made from.
    pub fn into_buffer(self) -> Result<Buffer, Self> {
        self.0.into_buffer().map_err(Self)
    }

    /// The `Vec<T>` that this was made from.
    pub fn into_vec<T: 'static>(self) -> Result<Vec<T>, Self> {
        self.0.into_vec().map_err(Self)
    }

    /// The owner that was given to [`from_owner`](Self::from_owner).
    pub fn into_owner<T: 'static>(self) -> Result<T, Self> {
        self.0.into_owner().map_err(Self)
    }

    /// For transports: where in the pool the bytes are, if they are there.
    pub fn location(&self) -> Option<Location<'_>> {
        self.0.location()
    }

    /// The bytes, with no reference made to them, since a device may be writing some.
    #[inline]
    pub(crate) fn area(&mut self) -> Area<'_> {
        // SAFETY: as for `deref_mut`.
        unsafe { Area::from_raw(self.0.bytes, true) }
    }

    /// For transports: one part of the bytes, with no reference made to the rest, which a peer may be writing.
    ///
    /// # Panics
    ///
    /// If the range is out of bounds.
    pub fn part_mut(&mut self, range: impl RangeBounds<usize>) -> &mut [u8] {
        // SAFETY: as for `deref_mut`, of which this is a part.
        unsafe { within(self.0.bytes, range).as_mut() }
    }
}

impl Deref for Payload {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: see the field.
        unsafe { self.bytes.as_ref() }
    }
}

impl Deref for PayloadMut {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for PayloadMut {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: see the fields of both types.
        unsafe { self.0.bytes.as_mut() }
    }
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payload").field("len", &self.bytes.len()).finish_non_exhaustive()
    }
}

impl From<Buffer> for PayloadMut {
    fn from(buffer: Buffer) -> Self {
        Self(buffer.into())
    }
}

impl<T: FromBytes + IntoBytes + Immutable + Send + 'static> From<Vec<T>> for PayloadMut {
    fn from(vec: Vec<T>) -> Self {
        Self(vec.into())
    }
}

impl From<PayloadMut> for Payload {
    fn from(payload: PayloadMut) -> Self {
        Self { is_writable: true, ..payload.0 }
    }
}

impl From<Buffer> for Payload {
    fn from(buffer: Buffer) -> Self {
        Self { bytes: buffer.raw(), owner: Owner::Buffer(buffer), is_writable: false }
    }
}

impl From<Frozen> for Payload {
    fn from(frozen: Frozen) -> Self {
        Self { bytes: (*frozen).into(), owner: Owner::Frozen(frozen), is_writable: false }
    }
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Self {
        Self { bytes: (*bytes).into(), owner: Owner::Bytes(bytes), is_writable: false }
    }
}

impl<T: IntoBytes + Immutable + Send + 'static> From<Vec<T>> for Payload {
    fn from(vec: Vec<T>) -> Self {
        let size = size_of_val(vec.as_slice());
        let raw = RawVec::new(vec);
        Self { bytes: NonNull::slice_from_raw_parts(raw.start, size), owner: Owner::Vec(raw), is_writable: false }
    }
}

/// Makes the bytes cheap to clone, with no copy.
impl From<Payload> for Bytes {
    fn from(payload: Payload) -> Self {
        match &payload.owner {
            Owner::Bytes(bytes) => bytes.slice_ref(&payload),
            _ => Self::from_owner(payload),
        }
    }
}

/// A `Vec` whose element type is known only at run time.
struct RawVec {
    start: NonNull<u8>,
    len: usize,
    capacity: usize,
    element: TypeId,
    free: unsafe fn(&Self),
}

impl RawVec {
    fn new<T: 'static>(vec: Vec<T>) -> Self {
        let mut vec = ManuallyDrop::new(vec);
        Self {
            start: NonNull::new(vec.as_mut_ptr()).expect("a Vec's pointer is never null").cast(),
            len: vec.len(),
            capacity: vec.capacity(),
            element: TypeId::of::<T>(),
            // SAFETY: `T` is the element type, and only `drop` calls this.
            free: |raw| drop(unsafe { raw.rebuild::<T>() }),
        }
    }

    /// # Safety
    ///
    /// `T` is the element type, and the parts are not used again.
    unsafe fn rebuild<T>(&self) -> Vec<T> {
        // SAFETY: these are the parts of a `Vec<T>`.
        unsafe { Vec::from_raw_parts(self.start.cast().as_ptr(), self.len, self.capacity) }
    }
}

impl Drop for RawVec {
    fn drop(&mut self) {
        // SAFETY: this is the last use.
        unsafe { (self.free)(self) }
    }
}

/// A `Box` that can be moved without invalidating pointers into its content.
struct RawBox {
    pointer: NonNull<dyn Any + Send>,
    content: TypeId,
}

impl RawBox {
    fn new<T: Send + 'static>(value: T) -> (Self, NonNull<T>) {
        let pointer = NonNull::from(Box::leak(Box::new(value)));
        (Self { pointer, content: TypeId::of::<T>() }, pointer)
    }
}

impl Drop for RawBox {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`, and this is its last use.
        drop(unsafe { Box::from_raw(self.pointer.as_ptr()) });
    }
}
