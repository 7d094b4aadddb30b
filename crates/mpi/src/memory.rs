//! The program's memory: buffers, arrays and strings.
//!
//! Only C makes these pointers. The standard has each reach as far as the count that comes with it, until the call or its
//! request is over. Every method here is given just that count.

#![expect(unsafe_code, reason = "makes slices of what C passes")]

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

use zerocopy::FromZeros;

use crate::abi::{MPI_BUFFER_AUTOMATIC, MPI_IN_PLACE};
use crate::export::Verbatim;
use crate::failure::{MPI_ERR_ARG, MPI_ERR_BUFFER, MPI_ERR_NO_MEM, Result, fail};

/// A buffer to read.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Source(usize);

/// A buffer to write.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Room(pub(crate) usize);

/// An array of `T`, which is a `Cell` or has them if the call writes it.
#[repr(transparent)]
pub(crate) struct Array<T>(*const T);

/// A string to read, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Text(*const c_char);

pub(crate) type Bytes = Cow<'static, [u8]>;

impl Verbatim for Source {}
impl Verbatim for Room {}
impl Verbatim for Text {}
impl<T> Verbatim for Array<T> {}
impl<T> Copy for Array<T> {}

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        *self
    }
}

#[inline(always)]
fn locate(address: usize, offset: isize, len: usize) -> Result<*mut u8> {
    match Room(address) {
        _ if address > MPI_BUFFER_AUTOMATIC.0 => {
            Ok(ptr::with_exposed_provenance_mut(address.wrapping_add_signed(offset)))
        }
        _ if len == 0 => Ok(ptr::dangling_mut()),
        Room(0) => fail!(MPI_ERR_BUFFER, "a buffer of {len} bytes is a null pointer"),
        _ => fail!(MPI_ERR_BUFFER, "this buffer cannot be MPI_IN_PLACE or the like"),
    }
}

/// A temporary buffer, whose length is the program's choice.
pub(crate) fn zeros(len: usize) -> Result<Vec<u8>> {
    u8::new_vec_zeroed(len).or_else(|_| fail!(MPI_ERR_NO_MEM, "cannot allocate {len} bytes"))
}

impl Source {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(bytes.as_ptr().expose_provenance())
    }

    #[inline(always)]
    pub(crate) fn is_in_place(self) -> bool {
        Room(self.0) == MPI_IN_PLACE
    }

    #[inline(always)]
    pub(crate) fn bytes(self, offset: isize, len: usize) -> Result<&'static [u8]> {
        // SAFETY: see the module.
        locate(self.0, offset, len).map(|start| unsafe { slice::from_raw_parts(start, len) })
    }
}

impl Room {
    pub(crate) fn of(bytes: &mut [u8]) -> Self {
        Self(bytes.as_mut_ptr().expose_provenance())
    }

    #[inline(always)]
    pub(crate) fn source(self) -> Source {
        Source(self.0)
    }

    /// For a call that holds no other buffer of the program's.
    #[inline(always)]
    pub(crate) fn bytes(self, offset: isize, len: usize) -> Result<&'static mut [u8]> {
        // SAFETY: see the module.
        locate(self.0, offset, len).map(|start| unsafe { slice::from_raw_parts_mut(start, len) })
    }

    /// For a call that also reads `data`, which becomes a copy if the two overlap.
    #[inline(always)]
    pub(crate) fn bytes_beside(self, data: &mut Bytes, offset: isize, len: usize) -> Result<&'static mut [u8]> {
        let (start, read) = (self.0.wrapping_add_signed(offset), data.as_ptr_range());
        if start < read.end.addr() && read.start.addr() < start.saturating_add(len) {
            data.to_mut();
        }
        self.bytes(offset, len)
    }
}

impl<T> Array<T> {
    /// It is empty if the program has passed null to say that it has no use for the results.
    #[inline(always)]
    pub(crate) fn or_ignored(self, len: usize) -> &'static [T] {
        // SAFETY: see the module.
        if self.0.is_null() { &[] } else { unsafe { slice::from_raw_parts(self.0, len) } }
    }

    #[inline(always)]
    pub(crate) fn slice(self, len: usize, name: &'static str) -> Result<&'static [T]> {
        let slice = self.or_ignored(len);
        if slice.len() == len { Ok(slice) } else { fail!(MPI_ERR_ARG, "{name} is a null pointer") }
    }
}

impl Array<Cell<c_char>> {
    /// Writes as much of `text` as fits `capacity` with a zero after it, and returns how much that is.
    pub(crate) fn write(self, text: &str, capacity: c_int, name: &'static str) -> Result<c_int> {
        let len = text.len().min(capacity as usize - 1);
        let bytes = text.bytes().take(len).chain([0]);
        self.slice(len + 1, name)?.iter().zip(bytes).for_each(|(place, byte)| place.set(byte as c_char));
        Ok(len as c_int)
    }
}

impl Text {
    pub(crate) fn get(self) -> Option<&'static CStr> {
        // SAFETY: the program ends a string with a zero.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}
