//! Ending an endpoint's sleep from another thread.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Result;
use crate::sys::Bell;

/// Makes the current or next [`wait`](crate::Endpoint::wait) of an endpoint return, and its descriptor readable.
#[derive(Clone, Debug)]
pub struct Waker(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    woken: AtomicBool,
    bell: Bell,
}

impl Waker {
    /// Wakes the endpoint. What this thread wrote before is visible to the endpoint's thread afterwards.
    pub fn wake(&self) {
        if !self.0.woken.swap(true, Ordering::AcqRel) {
            self.0.bell.ring();
        }
    }

    /// For implementations of `Endpoint`: a waker whose descriptor is a [`Bell`].
    #[doc(hidden)]
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::new(Shared { woken: AtomicBool::new(false), bell: Bell::new()? })))
    }

    /// For implementations of `Endpoint`: whether [`wake`](Self::wake) was called since this last returned true.
    #[doc(hidden)]
    #[inline]
    pub fn take(&self) -> bool {
        self.0.woken.load(Ordering::Relaxed) && self.0.woken.swap(false, Ordering::AcqRel)
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.bell.as_fd()
    }
}
