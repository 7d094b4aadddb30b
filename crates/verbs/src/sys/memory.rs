//! Memory that a device can reach.

use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ibverbs_sys::{self as ffi, ibv_access_flags};
use nearwire_core::Result;
use nearwire_core::sys::Mapping;

use super::{Device, Owned};
use crate::pinning;

static PINNED: AtomicUsize = AtomicUsize::new(0);

/// How many bytes all of this process's regions cover.
pub(crate) fn pinned() -> usize {
    PINNED.load(Ordering::Relaxed)
}

/// A protection domain.
#[derive(Debug)]
pub(crate) struct Domain {
    pub(super) domain: Owned<ffi::ibv_pd>,
    pub(crate) device: Arc<Device>,
}

impl Domain {
    pub(crate) fn new(device: &Arc<Device>) -> io::Result<Self> {
        // SAFETY: the two calls are a pair.
        let domain = unsafe { Owned::new(ffi::ibv_alloc_pd(device.raw()), ffi::ibv_dealloc_pd) }?;
        Ok(Self { domain, device: Arc::clone(device) })
    }
}

/// What may be done to a region, besides this side's device reading it. No peer may ever write one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    Land,
    Expose,
    Both,
}

/// Bytes of a region, as a work request names them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub(crate) address: usize,
    pub(crate) len: usize,
    pub(crate) key: u32,
}

impl Span {
    pub(super) fn element(self) -> ffi::ibv_sge {
        ffi::ibv_sge { addr: self.address as u64, length: self.len as u32, lkey: self.key }
    }
}

/// A registration. It pins pages, and by itself lets nothing change them.
#[derive(Debug)]
pub(crate) struct Region {
    pub(crate) local_key: u32,
    pub(crate) remote_key: u32,
    len: usize,
    _region: Owned<ffi::ibv_mr>,
    _domain: Arc<Domain>,
}

impl Region {
    pub(crate) fn new(domain: &Arc<Domain>, address: usize, len: usize, access: Access) -> io::Result<Self> {
        let (write, read) = (ibv_access_flags::IBV_ACCESS_LOCAL_WRITE, ibv_access_flags::IBV_ACCESS_REMOTE_READ);
        let rights = match access {
            Access::Land => write,
            Access::Expose => read,
            Access::Both => write | read,
        };
        // Nothing here watches bytes land: it waits for completions, which stay in order. Devices may ignore the flag.
        let flags = rights | ibv_access_flags::IBV_ACCESS_RELAXED_ORDERING;
        let start = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the two calls are a pair, and the kernel checks the range. The keys never change.
        let (region, keys) = unsafe {
            let raw = ffi::ibv_reg_mr_iova2(domain.domain.raw(), start, len, address as u64, flags.0);
            (Owned::new(raw, ffi::ibv_dereg_mr)?, ((*raw).lkey, (*raw).rkey))
        };
        PINNED.fetch_add(len, Ordering::Relaxed);
        Ok(Self { local_key: keys.0, remote_key: keys.1, len, _region: region, _domain: Arc::clone(domain) })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        PINNED.fetch_sub(self.len, Ordering::Relaxed);
    }
}

/// A registered buffer of the link's own. The device writes it only while a receive queue owns it.
#[derive(Debug)]
pub(crate) struct Slot {
    bytes: NonNull<[u8]>,
    key: u32,
    _slab: Arc<(Region, Mapping)>,
}

// SAFETY: the slab keeps the bytes mapped on any thread, and no other slot has them.
unsafe impl Send for Slot {}

impl Slot {
    /// Makes `count` slots of `size` bytes, under one registration that lasts as long as any of them.
    pub(crate) fn slab(domain: &Arc<Domain>, count: usize, size: usize) -> Result<impl Iterator<Item = Self> + use<>> {
        let (_, mapping) = Mapping::create(c"nearwire-verbs", count * size)?;
        let region = Region::new(domain, mapping.address(), mapping.size(), Access::Land);
        let slab = Arc::new((region.map_err(|e| pinning::refusal("register buffers", e))?, mapping));
        let slot =
            move |at| Some(Self { bytes: slab.1.range(at * size, size)?, key: slab.0.local_key, _slab: slab.clone() });
        Ok((0..count).filter_map(slot))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: see the type.
        unsafe { self.bytes.as_ref() }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: see the type. The device may be reading some, which this program cannot observe.
        unsafe { self.bytes.as_mut() }
    }

    #[inline]
    pub(crate) fn span(&self, range: Range<usize>) -> Span {
        Span { address: self.bytes.addr().get() + range.start, len: range.len(), key: self.key }
    }
}
