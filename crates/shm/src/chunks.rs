//! Giving a peer this process's pool chunks, and mapping the peer's.

#![expect(unsafe_code, reason = "reads a peer's pool in place")]

use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use nearwire_core::pool::{Chunk, Location};
use nearwire_core::provider::Area;
use nearwire_core::stats::Counters;
use nearwire_core::sys::{self, Descriptor, Mapping};
use nearwire_core::{Counter, Error, Result};
use rustc_hash::FxHashMap;
use socket2::{Domain, Socket, Type};

/// A place in a process's pool. Chunk 0 is outside the pool, and its offset an address or else zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Spot {
    pub(crate) chunk: u64,
    pub(crate) offset: usize,
}

impl Spot {
    pub(crate) fn outside_pool(bytes: &mut [u8]) -> Self {
        Self { chunk: 0, offset: bytes.as_mut_ptr().expose_provenance() }
    }

    pub(crate) fn address(self) -> Option<usize> {
        (self.chunk == 0 && self.offset != 0).then_some(self.offset)
    }
}

/// Bytes in a peer's pool. The peer leaves them alone until it hears that this side is done with them, and for good if
/// the connection ends first.
#[derive(Clone, Debug)]
pub struct View {
    bytes: NonNull<[u8]>,
    _mapping: Arc<Mapping>,
}

// SAFETY: the mapping keeps the bytes in place on any thread.
unsafe impl Send for View {}
// SAFETY: a shared view only reads.
unsafe impl Sync for View {}

impl AsRef<[u8]> for View {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the range is inside the mapping, and nothing writes it: see the type.
        unsafe { self.bytes.as_ref() }
    }
}

impl View {
    /// Writes bytes that the peer has asked this side to write.
    pub(crate) fn fill(self, from: &[u8]) {
        assert_eq!(from.len(), self.bytes.len());
        // SAFETY: the range is inside a mapping that this view keeps, and that the peer does not use until told.
        unsafe { self.bytes.cast::<u8>().copy_from(NonNull::from(from).cast(), from.len()) };
    }
}

/// A socket pair for descriptors: this side's end, and the peer's.
pub(crate) fn channel() -> Result<[Descriptor; 2]> {
    Descriptor::open_many(|| Socket::pair(Domain::UNIX, Type::SEQPACKET, None).map(<[Socket; 2]>::from))
        .map_err(|e| Error::system("make a socket pair", e))
}

/// A chunk is sent before the first mention of it in the ring, and picked up when that mention is read.
pub(crate) struct Chunks {
    outbound: Descriptor,
    inbound: Descriptor,
    given: FxHashMap<u64, Weak<Chunk>>,
    mapped: FxHashMap<u64, Arc<Mapping>>,
    counters: Counters,
}

impl Chunks {
    pub(crate) fn new(outbound: Descriptor, inbound: Descriptor, counters: Counters) -> Self {
        Self { outbound, inbound, given: FxHashMap::default(), mapped: FxHashMap::default(), counters }
    }

    /// Makes a buffer reachable by the peer, if that is possible now.
    pub(crate) fn give(&mut self, location: Location<'_>) -> Option<Spot> {
        let (chunk, id) = (location.chunk(), location.chunk().id().0);
        if !self.given.contains_key(&id) {
            self.counters.add(Counter::SystemCalls, 1);
            if location.is_inherited() || sys::send(self.outbound.as_fd(), &id.to_le_bytes(), &[chunk.as_fd()]).is_err()
            {
                self.counters.add(Counter::Fallbacks, 1);
                return None;
            }
            self.given.insert(id, Arc::downgrade(chunk));
        }
        Some(Spot { chunk: id, offset: location.offset() })
    }

    /// Forgets the chunks that have left the pool, and yields their ids.
    pub(crate) fn retired(&mut self) -> impl Iterator<Item = u64> {
        self.given.extract_if(|_, chunk| chunk.strong_count() == 0).map(|(id, _)| id)
    }

    /// The `len` bytes at a spot of the peer's, unless its chunk could not be mapped or they are outside it.
    pub(crate) fn view(&mut self, spot: Spot, len: usize) -> Option<View> {
        let mapping = self.mapping(spot.chunk)?;
        Some(View { bytes: mapping.range(spot.offset, len)?, _mapping: Arc::clone(mapping) })
    }

    /// Like [`view`](Self::view), for a region, which others may be writing.
    #[inline(always)]
    pub(crate) fn area(&mut self, spot: Spot, len: usize) -> Option<Area<'_>> {
        // SAFETY: the borrow keeps the mapping, which is writable, and no view is made of a region that can be written.
        self.mapping(spot.chunk)?.range(spot.offset, len).map(|bytes| unsafe { Area::from_raw(bytes, true) })
    }

    #[inline(always)]
    fn mapping(&mut self, chunk: u64) -> Option<&Arc<Mapping>> {
        if chunk != 0 && !self.mapped.contains_key(&chunk) {
            self.pick_up();
        }
        self.mapped.get(&chunk)
    }

    pub(crate) fn unmap(&mut self, chunk: u64) {
        self.pick_up();
        self.mapped.remove(&chunk);
    }

    #[cold]
    fn pick_up(&mut self) {
        let mut id = [0; 8];
        self.counters.add(Counter::SystemCalls, 1);
        while let Ok((8, files)) = sys::receive(self.inbound.as_fd(), &mut id) {
            let file = files.map_err(Error::from).and_then(|mut files| files.pop().ok_or(Error::Protocol("no chunk")));
            match file.and_then(|file| Mapping::open(file.as_fd())) {
                Ok(mapping) => drop(self.mapped.insert(u64::from_le_bytes(id), Arc::new(mapping))),
                Err(error) => {
                    tracing::debug!(%error, "a peer's chunk will be copied instead of mapped");
                    self.counters.add(Counter::Fallbacks, 1);
                }
            }
        }
    }
}
