//! Registering payloads, within the limit on locked memory.
//!
//! Nothing is cached by address. A pool chunk's registration is kept under its id, until it retires. Any other lasts for
//! one transfer, while the operation owns the memory.

use std::io;
use std::sync::{Arc, Weak};

use nearwire_core::pool::{Chunk, ChunkId, Location};
use nearwire_core::stats::Counters;
use nearwire_core::{Counter, Error, sys};
use rustc_hash::FxHashMap;

use crate::sys::{Access, Domain, Region, is_fork_safe, pinned};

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
    /// On an older kernel, a fork would leave the device with the child's pages.
    pins_private_pages: bool,
    counters: Counters,
}

impl Pinning {
    pub(crate) fn new(domain: &Arc<Domain>, counters: Counters) -> Self {
        let (domain, budget) = (Arc::clone(domain), Budget::of_process());
        Self { domain, budget, chunks: FxHashMap::default(), pins_private_pages: is_fork_safe(), counters }
    }

    /// A region that covers `bytes`, unless they are better copied or cannot be pinned.
    pub(crate) fn pin(&mut self, bytes: &[u8], location: Option<Location<'_>>, access: Access) -> Option<Arc<Region>> {
        let chunk = location.filter(|location| !location.is_inherited()).map(Location::chunk);
        if chunk.is_none() && bytes.len() < REGISTER_FROM {
            return None;
        }
        let region = chunk.and_then(|chunk| self.pin_chunk(chunk)).or_else(|| {
            let may_pin = chunk.is_some() || self.pins_private_pages;
            may_pin.then(|| self.register(bytes.as_ptr().expose_provenance(), bytes.len(), access))?
        });
        self.counters.add(Counter::Fallbacks, region.is_none().into());
        region
    }

    fn pin_chunk(&mut self, chunk: &Arc<Chunk>) -> Option<Arc<Region>> {
        if let Some((_, region)) = self.chunks.get(&chunk.id()) {
            return Some(Arc::clone(region));
        }
        let region = self.register(chunk.mapping().address(), chunk.mapping().size(), Access::Both)?;
        self.chunks.insert(chunk.id(), (Arc::downgrade(chunk), Arc::clone(&region)));
        Some(region)
    }

    fn register(&mut self, address: usize, len: usize, access: Access) -> Option<Arc<Region>> {
        if !self.budget.allows(len) && len < self.budget.0 {
            self.unpin_idle();
        }
        let region = self.budget.allows(len).then(|| Region::new(&self.domain, address, len, access))?;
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
