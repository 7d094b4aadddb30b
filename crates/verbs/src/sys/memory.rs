//! Memory that a device can reach.

use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ibverbs_sys::{self as ffi, ibv_access_flags};
use nearwire_core::sys::Mapping;
use nearwire_core::{Result, Rights};

use super::{Device, Owned};
use crate::pinning;

static PINNED: AtomicUsize = AtomicUsize::new(0);

/// What registering a range counts against the limit on locked memory: its whole pages, even if another range has them too.
pub(crate) fn charge(address: usize, len: usize) -> usize {
    let page = nearwire_core::sys::page_size();
    (address % page + len).next_multiple_of(page)
}

/// What all of this process's regions count.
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

/// What may be done to a region, besides this side's device reading it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Send,
    Land,
    Expose,
    Both,
    /// Only this lets a peer write. Peers know it by an address that is made of `name`, and has the real one's low bits.
    ///
    /// A device soon uses a key again, often for the same memory. The address is what keeps a stale one out.
    Grant {
        rights: Rights,
        is_writable: bool,
        name: u64,
    },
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
    local_key: u32,
    pub(crate) remote_key: u32,
    /// What work requests call its first byte, and where that really is.
    start: u64,
    address: usize,
    len: usize,
    _region: Owned<ffi::ibv_mr>,
    _domain: Arc<Domain>,
}

impl Region {
    pub(crate) fn new(domain: &Arc<Domain>, address: usize, len: usize, purpose: Purpose) -> io::Result<Self> {
        let (write, read) = (ibv_access_flags::IBV_ACCESS_LOCAL_WRITE, ibv_access_flags::IBV_ACCESS_REMOTE_READ);
        let only_if = |holds: bool, flag| if holds { flag } else { ibv_access_flags(0) };
        let (rights, start) = match purpose {
            Purpose::Send => (ibv_access_flags(0), address as u64),
            Purpose::Land => (write, address as u64),
            Purpose::Expose => (read, address as u64),
            Purpose::Both => (write | read, address as u64),
            Purpose::Grant { rights, is_writable, name } => {
                /// The offset in the largest page must stay the same.
                const LOW: u64 = (1 << 30) - 1;
                let has_atomics = rights.allow(Rights::ATOMIC) && domain.device.has_atomics();
                let rights = only_if(is_writable, write)
                    | only_if(rights.allow(Rights::READ), read)
                    | only_if(rights.allow(Rights::WRITE), ibv_access_flags::IBV_ACCESS_REMOTE_WRITE)
                    | only_if(has_atomics, ibv_access_flags::IBV_ACCESS_REMOTE_ATOMIC);
                (rights, name >> 8 & !LOW | address as u64 & LOW)
            }
        };
        // A message's bytes are read only after its completion, which stays in order. A region's can be watched, and one put
        // must not pass another that has completed. Devices may ignore the flag.
        let is_region = matches!(purpose, Purpose::Grant { .. });
        let flags = rights | only_if(!is_region, ibv_access_flags::IBV_ACCESS_RELAXED_ORDERING);
        let bytes = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the two calls are a pair, and the kernel checks the range. The keys never change.
        let (region, keys) = unsafe {
            let raw = ffi::ibv_reg_mr_iova2(domain.domain.raw(), bytes, len, start, flags.0);
            (Owned::new(raw, ffi::ibv_dereg_mr)?, ((*raw).lkey, (*raw).rkey))
        };
        PINNED.fetch_add(charge(address, len), Ordering::Relaxed);
        Ok(Self {
            local_key: keys.0,
            remote_key: keys.1,
            start,
            address,
            len,
            _region: region,
            _domain: Arc::clone(domain),
        })
    }

    /// What work requests call its first byte.
    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    /// The `len` bytes at `address`, which are inside.
    #[inline]
    pub(crate) fn span(&self, address: usize, len: usize) -> Span {
        Span { address: self.start as usize + (address - self.address), len, key: self.local_key }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        PINNED.fetch_sub(charge(self.address, self.len), Ordering::Relaxed);
    }
}

/// A registered buffer of the link's own. The device writes it only while a receive queue owns it; or parts of it,
/// while its owner uses only [`part_mut`](Self::part_mut) on others.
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
        let region = Region::new(domain, mapping.address(), mapping.size(), Purpose::Land);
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
    pub(crate) fn part_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= self.len());
        // SAFETY: see the type.
        unsafe { NonNull::slice_from_raw_parts(self.bytes.cast::<u8>().add(range.start), range.len()).as_mut() }
    }

    #[inline]
    pub(crate) fn span(&self, range: Range<usize>) -> Span {
        Span { address: self.bytes.addr().get() + range.start, len: range.len(), key: self.key }
    }
}
