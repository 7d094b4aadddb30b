//! Memory that an endpoint has exposed.

#![expect(unsafe_code, reason = "gives up references to a payload for as long as peers may write it")]

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering, compiler_fence, fence};

use super::operation::outside;
use super::sides::Memory;
use super::{Local, RegionId, RemoteKey, Rights};
use crate::layout::{Area, Selection};
use crate::pool::Location;
use crate::{Error, Layout, Payload, PayloadMut, Rejected, Result};

/// Memory that peers can put to and get from, made by [`register`](crate::Operations::register). It can also be the local
/// side of any number of its endpoint's own puts and gets at once.
///
/// Peers may change it at any time, so it gives copies and atomic words, and never a slice. A copy that races with a put may
/// see any mixture of old and new bytes: have the peer say when it has finished.
///
/// Dropping it revokes it, and frees the memory once that is safe. [`revoke`](crate::Operations::revoke) gives it back.
pub struct Region(Arc<Registered>);

/// Hears of regions that were dropped, on whichever thread.
pub trait RegionSink: Send + Sync {
    /// Revokes the region, unless that has been done.
    fn region_dropped(&self, region: RegionId);
}

/// For implementations of `Endpoint`: a region's memory. Whatever can still touch it holds a count of this.
pub struct Registered {
    memory: Payload,
    is_writable: bool,
    key: RemoteKey,
    is_forfeit: AtomicBool,
    sink: Arc<dyn RegionSink>,
}

impl Region {
    /// For implementations of `Endpoint`.
    #[doc(hidden)]
    pub fn new(memory: PayloadMut, rights: Rights, sink: Arc<dyn RegionSink>) -> Result<Self, Rejected<PayloadMut>> {
        let key = match memory.as_ptr().cast::<u64>().is_aligned() {
            false if rights.allow(Rights::ATOMIC) && !memory.is_empty() => {
                Err(Error::invalid("a region with Rights::ATOMIC must start on a multiple of 8 bytes"))
            }
            _ => RemoteKey::new(memory.len(), rights),
        };
        match key {
            Ok(key) => Ok(Self::of(memory.into(), true, key, sink)),
            Err(error) => Err(Rejected { error, value: memory }),
        }
    }

    /// For implementations of `Endpoint`.
    #[doc(hidden)]
    pub fn read_only(memory: Payload, sink: Arc<dyn RegionSink>) -> Result<Self, Rejected<Payload>> {
        match RemoteKey::new(memory.len(), Rights::READ) {
            Ok(key) => Ok(Self::of(memory, false, key, sink)),
            Err(error) => Err(Rejected { error, value: memory }),
        }
    }

    fn of(memory: Payload, is_writable: bool, key: RemoteKey, sink: Arc<dyn RegionSink>) -> Self {
        Self(Arc::new(Registered { memory, is_writable, key, is_forfeit: AtomicBool::new(false), sink }))
    }

    /// The key with which any peer can reach it. See also [`grant`](crate::Operations::grant).
    pub fn key(&self) -> RemoteKey {
        self.0.key
    }

    /// Its length in bytes.
    pub fn len(&self) -> usize {
        self.0.key.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// These bytes of it, as the local side of a put or a get.
    #[inline]
    pub fn at<P>(&self, layout: impl Into<Layout>) -> Local<'_, P> {
        Local { memory: Memory::Region(Cow::Borrowed(&self.0)), layout: layout.into() }
    }

    /// Copies the bytes at `offset` out.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.copy(self.0.area(), offset, into.len(), |bytes| bytes.pack(0, into))
    }

    /// Copies bytes in at `offset`. The rights of peers do not apply, but the region must not be read-only.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        self.copy(self.0.writable()?, offset, from.len(), |bytes| bytes.unpack(0, from))
    }

    /// Rust has no copy that may race, so this is a plain one between two barriers. They keep the compiler from doing it less
    /// or more often than it is called, which is all that it could make of a race.
    fn copy(&self, area: Area<'_>, offset: usize, len: usize, copy: impl FnOnce(Selection<'_>)) -> Result<()> {
        let layout = Layout::contiguous(offset, len)?;
        let bytes = area.select(&layout).ok_or_else(|| outside("region", &layout, self.len()))?;
        compiler_fence(Ordering::SeqCst);
        copy(bytes);
        compiler_fence(Ordering::SeqCst);
        Ok(())
    }

    /// Reads the aligned word at `offset` in one piece.
    ///
    /// To change a word that peers use atomics on, connect to your own address and do as they do: a NIC's atomics and a
    /// processor's are not atomic with each other.
    pub fn load(&self, offset: usize) -> Result<u64> {
        if self.0.is_writable {
            return Ok(self.word(offset)?.load(Ordering::Acquire));
        }
        let mut word = [0; 8];
        self.read(offset, &mut word).map(|()| u64::from_ne_bytes(word))
    }

    /// Writes the aligned word at `offset` in one piece.
    pub fn store(&self, offset: usize, value: u64) -> Result<()> {
        self.word(offset).map(|word| word.store(value, Ordering::Release))
    }

    fn word(&self, offset: usize) -> Result<&AtomicU64> {
        let len = self.len();
        let refuse = || Error::invalid(format_args!("there is no aligned word at {offset} in a region of {len} bytes"));
        self.0.writable()?.word(offset).ok_or_else(refuse)
    }

    /// Where it starts, for `unsafe` code that works on it in place at times when it knows that no peer does.
    pub fn as_ptr(&self) -> *mut u8 {
        self.0.area().raw().cast().as_ptr()
    }

    /// Gives the memory back, if the endpoint has been dropped and no peer can still write it.
    pub fn into_memory(self) -> Result<Payload, Self> {
        let is_shared = Arc::strong_count(&self.0) > 1;
        // A link forfeits it before it drops its count.
        fence(Ordering::Acquire);
        if is_shared || self.0.is_forfeit.load(Ordering::Relaxed) {
            return Err(self);
        }
        let registered = Arc::clone(&self.0);
        drop(self);
        Arc::try_unwrap(registered).map(|registered| registered.memory).map_err(Self)
    }

    /// For implementations of `Endpoint`.
    #[doc(hidden)]
    pub fn registered(&self) -> &Arc<Registered> {
        &self.0
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.0.sink.region_dropped(self.0.id());
    }
}

impl Registered {
    /// The region's key.
    #[inline]
    pub fn key(&self) -> RemoteKey {
        self.key
    }

    /// The region's name.
    #[inline]
    pub fn id(&self) -> RegionId {
        self.key.region()
    }

    /// The bytes.
    #[inline]
    pub fn area(&self) -> Area<'_> {
        // SAFETY: the payload keeps them, allows writes if it came as a `PayloadMut`, and is never dereferenced here.
        unsafe { Area::from_raw(self.memory.raw(), self.is_writable) }
    }

    #[inline]
    pub(super) fn writable(&self) -> Result<Area<'_>> {
        if self.is_writable { Ok(self.area()) } else { Err(Error::invalid("the region was registered read-only")) }
    }

    /// Where in the pool the bytes are, if they are there.
    pub fn location(&self) -> Option<Location<'_>> {
        self.memory.location()
    }

    /// Fails unless the region was made with `sink`.
    #[inline]
    pub fn belongs_to(&self, sink: &impl RegionSink) -> Result<()> {
        let is_own = std::ptr::addr_eq(Arc::as_ptr(&self.sink), sink);
        if is_own { Ok(()) } else { Err(Error::invalid("the region was registered with another endpoint")) }
    }

    /// Gives pool memory up for good, because a peer that can no longer be heard may still use it.
    pub fn forfeit(&self) {
        if let Some(location) = self.location() {
            location.forfeit();
            self.is_forfeit.store(true, Ordering::Release);
        }
    }

    /// The memory, unless it was forfeited.
    pub fn into_memory(self) -> Option<Payload> {
        (!self.is_forfeit.into_inner()).then_some(self.memory)
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Registered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").field("len", &self.key.len()).field("rights", &self.key.rights()).finish()
    }
}
