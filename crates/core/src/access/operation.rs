//! The two sides of a one-sided operation, and what must hold before any byte moves.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{RegionSink, Registered, RemoteKey, Rights};
use crate::layout::{Area, Selection};
use crate::pool::Location;
use crate::{Error, Layout, Payload, PayloadMut, Result};

/// This side of a put, where `P` is [`Payload`], or of a get, where it is [`PayloadMut`].
///
/// It is part of a region, from [`Region::at`](crate::Region::at). Or it is a buffer that the operation owns until it
/// completes: all of it by `into()`, or part of it by [`Payload::at`] or [`PayloadMut::at`].
#[derive(Debug)]
pub struct Local<'a, P> {
    pub(super) memory: Memory<'a, P>,
    pub(super) layout: Layout,
}

#[derive(Debug)]
pub(super) enum Memory<'a, P> {
    Owned(P),
    /// It is counted only if the operation outlasts its call.
    Region(Cow<'a, Arc<Registered>>),
}

/// The far side of a put or a get. [`RemoteKey::at`] makes one, and a key converts to all of its region.
#[derive(Clone, Debug)]
pub struct Remote {
    /// The region.
    pub key: RemoteKey,
    /// Which of its bytes.
    pub layout: Layout,
}

/// Changes an aligned 64-bit word in one step, and yields what it held before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// Adds this, with wrapping.
    FetchAdd(u64),
    /// Stores `new` if the word holds `expected`.
    CompareSwap {
        /// What the word must hold.
        expected: u64,
        /// What it then becomes.
        new: u64,
    },
}

/// For implementations of `Endpoint`: any one-sided operation.
#[derive(Debug)]
pub struct Access<'a> {
    /// Where at the peer.
    pub remote: Remote,
    /// What is done there.
    pub work: Work<'a>,
}

/// What an [`Access`] does.
#[derive(Debug)]
pub enum Work<'a> {
    /// Writes these bytes.
    Put(Local<'a, Payload>),
    /// Reads into these.
    Get(Local<'a, PayloadMut>),
    /// Changes one word.
    Atomic(Atomic),
}

impl<P> Local<'_, P> {
    /// The buffer, unless this is part of a region.
    #[inline]
    pub fn into_buffer(self) -> Option<P> {
        if let Memory::Owned(buffer) = self.memory { Some(buffer) } else { None }
    }

    #[inline]
    fn into_owned(self) -> Local<'static, P> {
        let memory = match self.memory {
            Memory::Owned(buffer) => Memory::Owned(buffer),
            Memory::Region(region) => Memory::Region(Cow::Owned(region.into_owned())),
        };
        Local { memory, layout: self.layout }
    }

    #[inline]
    fn region(&self) -> Option<&Arc<Registered>> {
        if let Memory::Region(region) = &self.memory { Some(region) } else { None }
    }
}

impl Payload {
    /// These bytes of it, as the source of a put.
    #[inline]
    pub fn at(self, layout: impl Into<Layout>) -> Local<'static, Self> {
        Local { memory: Memory::Owned(self), layout: layout.into() }
    }
}

impl PayloadMut {
    /// These bytes of it, as the destination of a get.
    #[inline]
    pub fn at(self, layout: impl Into<Layout>) -> Local<'static, Self> {
        Local { memory: Memory::Owned(self), layout: layout.into() }
    }
}

impl<T: Into<Payload>> From<T> for Local<'_, Payload> {
    #[inline]
    fn from(buffer: T) -> Self {
        let buffer = buffer.into();
        Self { layout: (0..buffer.len()).into(), memory: Memory::Owned(buffer) }
    }
}

impl<T: Into<PayloadMut>> From<T> for Local<'_, PayloadMut> {
    #[inline]
    fn from(buffer: T) -> Self {
        let buffer = buffer.into();
        Self { layout: (0..buffer.len()).into(), memory: Memory::Owned(buffer) }
    }
}

impl From<RemoteKey> for Remote {
    #[inline]
    fn from(key: RemoteKey) -> Self {
        key.at(0..key.len())
    }
}

impl Atomic {
    /// For implementations of `Endpoint`: does it with this processor.
    #[inline]
    pub fn apply(self, word: &AtomicU64) -> u64 {
        match self {
            Self::FetchAdd(addend) => word.fetch_add(addend, Ordering::SeqCst),
            Self::CompareSwap { expected, new } => {
                word.compare_exchange(expected, new, Ordering::SeqCst, Ordering::SeqCst).unwrap_or_else(|old| old)
            }
        }
    }
}

impl Work<'_> {
    /// The region that the local side is part of, if any.
    #[inline]
    pub fn region(&self) -> Option<&Arc<Registered>> {
        match self {
            Self::Put(local) => local.region(),
            Self::Get(local) => local.region(),
            Self::Atomic(_) => None,
        }
    }

    /// Where in the pool the local side is, if it is an owned buffer from there.
    pub fn location(&self) -> Option<Location<'_>> {
        match self {
            Self::Put(Local { memory: Memory::Owned(buffer), .. }) => buffer.location(),
            Self::Get(Local { memory: Memory::Owned(buffer), .. }) => buffer.location(),
            _ => None,
        }
    }

    /// The bytes on this side, unless it is an atomic or has failed its [check](Access::check).
    #[inline]
    pub fn local(&mut self) -> Option<Selection<'_>> {
        self.sides().and_then(|(area, layout)| area.select(layout))
    }

    #[inline]
    fn sides(&mut self) -> Option<(Area<'_>, &Layout)> {
        match self {
            Self::Put(Local { memory: Memory::Owned(buffer), layout }) => Some((Area::from(&**buffer), layout)),
            Self::Get(Local { memory: Memory::Owned(buffer), layout }) => Some((Area::from(&mut **buffer), layout)),
            Self::Put(Local { memory: Memory::Region(region), layout })
            | Self::Get(Local { memory: Memory::Region(region), layout }) => Some((region.area(), layout)),
            Self::Atomic(_) => None,
        }
    }
}

impl Access<'_> {
    /// How many bytes it moves.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "an operation is no container")]
    pub fn len(&self) -> usize {
        self.remote.layout.len()
    }

    /// The same, able to outlast the call that started it.
    #[inline]
    pub fn into_owned(self) -> Access<'static> {
        let work = match self.work {
            Work::Put(local) => Work::Put(local.into_owned()),
            Work::Get(local) => Work::Get(local.into_owned()),
            Work::Atomic(atomic) => Work::Atomic(atomic),
        };
        Access { remote: self.remote, work }
    }

    /// Does it with this processor, given the remote region's bytes. Returns what an atomic found, or else zero; unless the
    /// bytes are too few, or an atomic's are not aligned.
    #[inline(always)]
    pub fn carry_out(&mut self, region: Area<'_>) -> Option<u64> {
        let remote = &self.remote.layout;
        match self.work {
            Work::Put(_) => self.work.local()?.copy_to(region.select(remote)?),
            Work::Get(_) => region.select(remote)?.copy_to(self.work.local()?),
            Work::Atomic(atomic) => return region.word(remote.span().start).map(|word| atomic.apply(word)),
        }
        Some(0)
    }

    /// All that can be known to be wrong without asking the peer. `sink` stands for the endpoint.
    #[inline]
    pub fn check(&mut self, sink: &impl RegionSink) -> Result<()> {
        let Remote { key, layout: remote } = &self.remote;
        let (needed, is_get) = match self.work {
            Work::Put(_) => (Rights::WRITE, false),
            Work::Get(_) => (Rights::READ, true),
            Work::Atomic(_) => (Rights::ATOMIC, false),
        };
        if !key.rights().allow(needed) {
            return Err(refusal(format_args!("this needs Rights::{needed:?}, and the key has {:?}", key.rights())));
        }
        if !remote.fits(key.len()) {
            return Err(outside("remote region", remote, key.len()));
        }
        if let Some(region) = self.work.region() {
            region.belongs_to(sink)?;
            is_get.then(|| region.writable()).transpose()?;
        }
        match self.work.sides() {
            None if remote.span().start % 8 == 0 => Ok(()),
            None => {
                Err(refusal(format_args!("an atomic's offset is {}: it must be a multiple of 8", remote.span().start)))
            }
            Some((area, local)) if !local.fits(area.raw().len()) => {
                Err(outside("local memory", local, area.raw().len()))
            }
            Some((_, local)) if local.len() != remote.len() => Err(refusal(format_args!(
                "the local layout has {} bytes, and the remote {}",
                local.len(),
                remote.len()
            ))),
            Some((_, local)) if (if is_get { local } else { remote }).is_disjoint() => Ok(()),
            Some(_) => Err(refusal(format_args!("the chunks of the destination overlap; only a source's may"))),
        }
    }
}

#[cold]
#[inline(never)]
fn refusal(reason: std::fmt::Arguments<'_>) -> Error {
    Error::invalid(reason)
}

#[cold]
pub(super) fn outside(what: &str, layout: &Layout, size: usize) -> Error {
    refusal(format_args!("bytes {:?} are outside the {what}, which has {size}", layout.span()))
}
