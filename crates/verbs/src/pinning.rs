//! Registering payloads, within the limit on locked memory.
//!
//! Nothing is cached by address. A pool chunk's registration is kept under its id, until it retires, and so is
//! a region's, until it is revoked. Any other lasts for one transfer, while the operation owns the memory.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};

use nearwire_core::pool::{Chunk, ChunkId, Location};
use nearwire_core::provider::{RegionId, Registered};
use nearwire_core::stats::Counters;
use nearwire_core::{Counter, Error, sys};
use rustc_hash::FxHashMap;

use crate::sys::{Domain, Purpose, Region, Slot, charge, is_fork_safe, pinned};

/// Below this, two copies cost less than registering ordinary memory on both sides and undoing that.
const REGISTER_FROM: usize = 256 << 10;

/// How much may be pinned for speed. The rest of the limit is for the queues and buffers that new peers must have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget(usize);

impl Budget {
    pub(crate) fn of_process() -> Self {
        Self(sys::locked_memory().map_or(usize::MAX, |limit| limit / 4 * 3))
    }

    pub(crate) fn allows(self, bytes: usize) -> bool {
        pinned().saturating_add(bytes) <= self.0
    }
}

/// The error for something that had to be pinned, and could not be.
pub(crate) fn refusal(action: &str, cause: io::Error) -> Error {
    match (sys::locked_memory(), cause.raw_os_error()) {
        (Some(limit), Some(libc::ENOMEM | libc::EPERM | libc::EAGAIN)) => {
            let message = format!(
                "cannot {action}: {cause}; RLIMIT_MEMLOCK is {limit} bytes, and an endpoint needs about 512 KiB, and 48 KiB \
                 more for each peer: raise it with `ulimit -l`, `memlock` in limits.conf or systemd's LimitMEMLOCK"
            );
            Error::System { kind: cause.kind(), message: message.into() }
        }
        _ => Error::system(action, cause),
    }
}

#[derive(Debug)]
pub(crate) struct Pinning {
    domain: Arc<Domain>,
    pub(crate) budget: Budget,
    chunks: FxHashMap<ChunkId, (Weak<Chunk>, Arc<Region>)>,
    /// One that could not be pinned stays so, and its atomics keep their route. Each is dropped before its memory.
    regions: FxHashMap<RegionId, (Option<Arc<Region>>, Arc<Registered>)>,
    /// On an older kernel, a fork would leave the device with the child's pages.
    pins_private_pages: bool,
    counters: Counters,
}

impl Pinning {
    pub(crate) fn new(domain: &Arc<Domain>, counters: Counters) -> Self {
        let (domain, budget) = (Arc::clone(domain), Budget::of_process());
        let (chunks, regions) = Default::default();
        Self { domain, budget, chunks, regions, pins_private_pages: is_fork_safe(), counters }
    }

    /// A region that covers `bytes`, unless they are better copied or cannot be pinned.
    pub(crate) fn pin_whole(
        &mut self,
        bytes: &[u8],
        location: Option<Location<'_>>,
        purpose: Purpose,
    ) -> Option<Arc<Region>> {
        let start = bytes.as_ptr().expose_provenance();
        self.pin(start..start + bytes.len(), bytes.len(), location, purpose)
    }

    /// The same, for a range of addresses among which only `moved` bytes are wanted.
    pub(crate) fn pin(
        &mut self,
        range: Range<usize>,
        moved: usize,
        location: Option<Location<'_>>,
        purpose: Purpose,
    ) -> Option<Arc<Region>> {
        let chunk = location.filter(|location| !location.is_inherited()).map(Location::chunk);
        if chunk.is_none() && moved < REGISTER_FROM.max(range.len() / 4) {
            return None;
        }
        let region = chunk.and_then(|chunk| self.pin_chunk(chunk)).or_else(|| {
            (chunk.is_some() || self.pins_private_pages).then(|| self.register(range.start, range.len(), purpose))?
        });
        self.counters.add(Counter::Fallbacks, region.is_none().into());
        region
    }

    /// A region's own registration, with its rights, unless it cannot be pinned.
    pub(crate) fn pin_region(&mut self, memory: &Arc<Registered>) -> Option<Arc<Region>> {
        if let Some((region, _)) = self.regions.get(&memory.id()) {
            return region.clone();
        }
        let (area, rights) = (memory.area(), memory.key().rights());
        let purpose = Purpose::Grant { rights, is_writable: area.is_writable(), name: memory.id().0 };
        let may_pin = self.pins_private_pages || memory.location().is_some_and(|location| !location.is_inherited());
        let region = may_pin.then(|| self.register(area.address(), area.raw().len(), purpose)).flatten();
        self.counters.add(Counter::Fallbacks, region.is_none().into());
        self.regions.insert(memory.id(), (region.clone(), Arc::clone(memory)));
        region
    }

    pub(crate) fn unpin_region(&mut self, region: RegionId) {
        self.regions.remove(&region);
    }

    /// Buffers that only add speed: `count` of `size` bytes, or none.
    pub(crate) fn slab(&mut self, count: usize, size: usize) -> impl Iterator<Item = Slot> + use<> {
        let slots = self.make_room(count * size).then(|| Slot::slab(&self.domain, count, size).ok()).flatten();
        self.counters.add(Counter::Registrations, slots.is_some().into());
        slots.into_iter().flatten()
    }

    /// Whether the budget allows `len` more bytes.
    fn make_room(&mut self, len: usize) -> bool {
        if !self.budget.allows(len) && len < self.budget.0 {
            self.unpin_idle();
        }
        self.budget.allows(len)
    }

    fn pin_chunk(&mut self, chunk: &Arc<Chunk>) -> Option<Arc<Region>> {
        if let Some((_, region)) = self.chunks.get(&chunk.id()) {
            return Some(Arc::clone(region));
        }
        let region = self.register(chunk.mapping().address(), chunk.mapping().size(), Purpose::Both)?;
        self.chunks.insert(chunk.id(), (Arc::downgrade(chunk), Arc::clone(&region)));
        Some(region)
    }

    fn register(&mut self, address: usize, len: usize, purpose: Purpose) -> Option<Arc<Region>> {
        let region = self.make_room(charge(address, len)).then(|| Region::new(&self.domain, address, len, purpose))?;
        self.counters.add(Counter::Registrations, 1);
        self.counters.add(Counter::SystemCalls, 2);
        region.inspect_err(|error| tracing::debug!(%error, len, "cannot register a payload")).ok().map(Arc::new)
    }

    /// Lets go of the chunks that no transfer is using.
    pub(crate) fn unpin_idle(&mut self) {
        self.chunks.retain(|_, (_, region)| Arc::strong_count(region) > 1);
    }

    pub(crate) fn unpin_retired(&mut self) {
        self.chunks.retain(|_, (chunk, _)| chunk.strong_count() > 0);
    }
}
