//! Keeps connections and shared pages out of a forked child.
//!
//! Every descriptor and shared mapping is listed here. A fork handler closes the former in the child, and puts private
//! zeros in place of the latter, so the child can neither harm its parent's peers nor hide its parent's death.

use std::cell::UnsafeCell;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::os::fd::RawFd;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once};

use crate::{Error, Result};

/// How many forks lie between the first process and this one.
static DEPTH: AtomicU32 = AtomicU32::new(0);

/// The process that something was made in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin(u32);

impl Origin {
    /// This process.
    pub fn here() -> Self {
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(|| {
            // SAFETY: the handlers are plain functions that keep to the rules of `HELD`.
            let failed = unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
            assert_eq!(failed, 0, "no memory for a fork handler");
        });
        Self(DEPTH.load(Ordering::Relaxed))
    }

    /// Whether this process is a forked descendant of that one.
    #[inline]
    pub fn is_inherited(self) -> bool {
        self.0 != DEPTH.load(Ordering::Relaxed)
    }

    /// Fails in a forked descendant.
    #[inline]
    pub fn check(self) -> Result<()> {
        if self.is_inherited() { Err(Error::Forked) } else { Ok(()) }
    }
}

pub(super) struct Resources {
    pub(super) descriptors: BTreeSet<RawFd>,
    /// Sizes by address.
    pub(super) mappings: BTreeMap<usize, usize>,
}

static RESOURCES: Mutex<Resources> = Mutex::new(Resources { descriptors: BTreeSet::new(), mappings: BTreeMap::new() });

/// The list, which holds off `fork` while it is locked. Make or destroy a resource under the same lock as its entry.
pub(super) fn resources() -> (Origin, MutexGuard<'static, Resources>) {
    (Origin::here(), super::lock(&RESOURCES))
}

/// Carries the lock from one fork handler to the next.
struct Held(UnsafeCell<Option<MutexGuard<'static, Resources>>>);

// SAFETY: only the thread that holds `RESOURCES` touches the cell.
unsafe impl Sync for Held {}

static HELD: Held = Held(UnsafeCell::new(None));

unsafe extern "C" fn before_fork() {
    let guard = super::lock(&RESOURCES);
    // SAFETY: this thread holds `RESOURCES`.
    unsafe { *HELD.0.get() = Some(guard) };
}

unsafe extern "C" fn in_parent() {
    // SAFETY: this thread has held `RESOURCES` since `before_fork`.
    drop(unsafe { (*HELD.0.get()).take() });
}

unsafe extern "C" fn in_child() {
    DEPTH.fetch_add(1, Ordering::Relaxed);
    // SAFETY: this thread has held `RESOURCES` since `before_fork`.
    let Some(mut resources) = (unsafe { (*HELD.0.get()).take() }) else { return };
    for &descriptor in &resources.descriptors {
        // SAFETY: its `Descriptor` is now inherited, and so neither uses nor closes the number again.
        unsafe { libc::close(descriptor) };
    }
    for (&address, &size) in &resources.mappings {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        let start = ptr::with_exposed_provenance_mut(address);
        // SAFETY: the range is a live `Mapping`'s, which stays readable and writable. Where strict accounting refuses
        // that, the child must fault rather than reach its parent's pages.
        unsafe {
            if libc::mmap(start, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == libc::MAP_FAILED {
                libc::mmap(start, size, libc::PROT_NONE, flags, -1, 0);
            }
        }
    }
    // The allocator may not be usable yet, so the old lists are not freed.
    let empty = Resources { descriptors: BTreeSet::new(), mappings: BTreeMap::new() };
    std::mem::forget(std::mem::replace(&mut *resources, empty));
}

/// A static that starts afresh in a forked child, where the parent's may be locked by a thread that is not there.
pub(crate) struct PerProcess<T>(AtomicPtr<(Origin, T)>, PhantomData<T>);

impl<T: Default + Sync> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub(crate) fn get(&self) -> &T {
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: a pointer that was stored here is never freed.
            if let Some((origin, value)) = unsafe { current.as_ref() }
                && !origin.is_inherited()
            {
                return value;
            }
            let fresh = Box::into_raw(Box::new((Origin::here(), T::default())));
            if self.0.compare_exchange(current, fresh, Ordering::Release, Ordering::Relaxed).is_err() {
                // SAFETY: another thread won, so nobody has seen this box.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
