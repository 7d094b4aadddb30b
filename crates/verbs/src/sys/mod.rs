//! libibverbs, behind types that destroy their objects in the right order, and not at all in a forked child.

#![expect(unsafe_code, reason = "calls into libibverbs")]

#[cfg(feature = "rdmacm")]
pub(crate) mod cm;
mod device;
mod memory;
mod pair;
mod queues;

use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;
use std::{fmt, io};

pub(crate) use device::{Device, Incident, is_fork_safe};
pub(crate) use memory::{Domain, Purpose, Region, Slot, Span, charge, pinned};
use nearwire_core::sys::Origin;
pub(crate) use pair::{Chain, Destination, QueuePair, Request};
pub(crate) use queues::{Channel, Completion, Queues};

/// An object of the library's. Whoever holds one lists what it depends on in later fields.
struct Owned<T> {
    raw: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> c_int,
    origin: Origin,
}

// SAFETY: every call of the library is thread-safe.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `raw` has just been returned by the call that `destroy` undoes.
    unsafe fn new(raw: *mut T, destroy: unsafe extern "C" fn(*mut T) -> c_int) -> io::Result<Self> {
        Ok(Self { raw: NonNull::new(raw).ok_or_else(io::Error::last_os_error)?, destroy, origin: Origin::here() })
    }

    #[inline]
    fn raw(&self) -> *mut T {
        self.raw.as_ptr()
    }
}

impl<T> fmt::Debug for Owned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.origin.is_inherited() {
            // SAFETY: this is the last use. With its dependants gone, it fails only if the device has gone too.
            unsafe { (self.destroy)(self.raw()) };
        }
    }
}

/// Most calls return the error's number. Some providers negate it, or return -1 and set `errno`.
#[inline]
fn outcome(returned: c_int) -> io::Result<()> {
    match returned {
        0 => Ok(()),
        -1 => Err(io::Error::last_os_error()),
        number => Err(io::Error::from_raw_os_error(number.abs())),
    }
}

/// # Safety
///
/// `text` is a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
