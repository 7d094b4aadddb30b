//! One-sided operations, and what must hold before any byte moves.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::sides::Memory;
use super::{Local, RegionSink, Registered, Remote, RemoteKey, Rights};
use crate::layout::{Area, Selection};
use crate::pool::Location;
use crate::{Error, Layout, Payload, PayloadMut, Result};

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

impl Atomic {
    /// For implementations of `Endpoint`: does it with this processor.
    #[doc(hidden)]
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

/// For implementations of `Endpoint`: a view of an operation that has passed every check that needs no peer.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    /// The peer's region.
    pub key: RemoteKey,
    /// Which of its bytes.
    pub remote: &'a Layout,
    /// What is done to them.
    pub work: Work<'a>,
}

/// What an [`Access`] does.
#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// Writes these bytes.
    Put(Selection<'a>),
    /// Reads into these.
    Get(Selection<'a>),
    /// Changes one word.
    Atomic(Atomic),
}

impl<'a> Work<'a> {
    /// The bytes on this side.
    #[inline]
    pub fn local(self) -> Option<Selection<'a>> {
        if let Self::Put(local) | Self::Get(local) = self { Some(local) } else { None }
    }
}

impl<'a> Access<'a> {
    /// Checks a put. `sink` stands for the endpoint.
    #[inline(always)]
    pub fn put(from: &'a Local<'_, Payload>, to: &'a Remote, sink: &impl RegionSink) -> Result<Self> {
        from.region().map(|region| region.belongs_to(sink)).transpose()?;
        let local = matched(from.parts(), to, Rights::WRITE)?;
        disjoint(&to.layout).map(|()| Self::new(to, Work::Put(local)))
    }

    /// Checks a get.
    #[inline(always)]
    pub fn get(from: &'a Remote, into: &'a mut Local<'_, PayloadMut>, sink: &impl RegionSink) -> Result<Self> {
        into.region().map(|region| region.belongs_to(sink).and_then(|()| region.writable())).transpose()?;
        let local = matched(into.parts(), from, Rights::READ)?;
        disjoint(local.layout()).map(|()| Self::new(from, Work::Get(local)))
    }

    /// Checks an atomic, whose `word` has 8 bytes.
    #[inline(always)]
    pub fn atomic(word: &'a Remote, atomic: Atomic) -> Result<Self> {
        allowed(word, Rights::ATOMIC)?;
        match word.layout.span().start {
            offset if offset % 8 == 0 => Ok(Self::new(word, Work::Atomic(atomic))),
            offset => Err(refusal(format_args!("an atomic's offset is {offset}: it must be a multiple of 8"))),
        }
    }

    #[inline(always)]
    fn new(remote: &'a Remote, work: Work<'a>) -> Self {
        Self { key: remote.key, remote: &remote.layout, work }
    }

    /// Does it with this processor, given the remote region. Of a put or a get it does only these `bytes`. Returns what an
    /// atomic found, or else zero; unless the region is too short, or an atomic's word is not aligned.
    #[inline(always)]
    pub fn carry_out(self, region: Area<'_>, bytes: Range<usize>) -> Option<u64> {
        match self.work {
            Work::Put(local) => local.copy_to(region.select(self.remote)?, bytes),
            Work::Get(local) => region.select(self.remote)?.copy_to(local, bytes),
            Work::Atomic(atomic) => return region.word(self.remote.span().start).map(|word| atomic.apply(word)),
        }
        Some(0)
    }

    /// Given a region of this endpoint's own: if the two sides may share bytes, reads all before it writes any, and returns true.
    pub fn carry_out_within(self, region: Area<'_>) -> bool {
        let (from, to) = match (self.work, region.select(self.remote)) {
            (Work::Put(local), Some(remote)) => (local, remote),
            (Work::Get(local), Some(remote)) => (remote, local),
            _ => return false,
        };
        if from.meets(to) {
            let mut bytes = vec![0; self.remote.len()];
            from.pack(0, &mut bytes);
            to.unpack(0, &bytes);
        }
        from.meets(to)
    }
}

#[inline(always)]
fn allowed(Remote { key, layout }: &Remote, needed: Rights) -> Result<()> {
    match key.rights() {
        rights if !rights.allow(needed) => Err(lacking(needed, rights)),
        _ if !layout.fits(key.len()) => Err(outside("remote region", layout, key.len())),
        _ => Ok(()),
    }
}

#[inline(always)]
fn matched<'a>((area, local): (Area<'a>, &'a Layout), remote: &Remote, needed: Rights) -> Result<Selection<'a>> {
    allowed(remote, needed)?;
    let selection = area.select(local).ok_or_else(|| outside("local memory", local, area.raw().len()))?;
    if local.len() == remote.layout.len() { Ok(selection) } else { Err(unequal(local.len(), remote.layout.len())) }
}

#[inline(always)]
fn disjoint(destination: &Layout) -> Result<()> {
    let overlap = || refusal(format_args!("the chunks of the destination overlap; only a source's may"));
    destination.is_disjoint().then_some(()).ok_or_else(overlap)
}

#[cold]
fn refusal(reason: fmt::Arguments<'_>) -> Error {
    Error::invalid(reason)
}

#[cold]
fn lacking(needed: Rights, rights: Rights) -> Error {
    refusal(format_args!("this needs Rights::{needed:?}, and the key has {rights:?}"))
}

#[cold]
fn unequal(local: usize, remote: usize) -> Error {
    refusal(format_args!("the local layout has {local} bytes, and the remote {remote}"))
}

#[cold]
pub(super) fn outside(what: &str, layout: &Layout, size: usize) -> Error {
    match layout.span() {
        span if span.start > span.end => {
            refusal(format_args!("the range {span:?} of the {what} ends before it starts"))
        }
        span => refusal(format_args!("bytes {span:?} are outside the {what}, which has {size}")),
    }
}

/// For implementations of `Endpoint`: an operation that has been checked, and outlasts its call.
#[derive(Debug)]
pub enum Operation {
    /// From here to there.
    Put(Local<'static, Payload>, Remote),
    /// From there to here.
    Get(Remote, Local<'static, PayloadMut>),
    /// On that word.
    Atomic(Remote, Atomic),
}

impl Operation {
    /// What it does.
    ///
    /// # Panics
    ///
    /// If it was not checked, and its local layout does not fit.
    #[inline]
    pub fn access(&mut self) -> Access<'_> {
        fn select<'a>((area, layout): (Area<'a>, &'a Layout)) -> Selection<'a> {
            area.select(layout).expect("it has been checked")
        }
        match self {
            Self::Put(from, to) => Access::new(to, Work::Put(select(from.parts()))),
            Self::Get(from, into) => Access::new(from, Work::Get(select(into.parts()))),
            Self::Atomic(word, atomic) => Access::new(word, Work::Atomic(*atomic)),
        }
    }

    /// How many bytes it moves.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "an operation is no container")]
    pub fn len(&self) -> usize {
        let (Self::Put(_, remote) | Self::Get(remote, _) | Self::Atomic(remote, _)) = self;
        remote.layout.len()
    }

    /// The region that its local side is part of, if any.
    #[inline]
    pub fn region(&self) -> Option<&Arc<Registered>> {
        match self {
            Self::Put(local, _) => local.region(),
            Self::Get(_, local) => local.region(),
            Self::Atomic(..) => None,
        }
    }

    /// Where in the pool its local side is, if that is an owned buffer from there.
    pub fn location(&self) -> Option<Location<'_>> {
        match self {
            Self::Put(Local { memory: Memory::Owned(buffer), .. }, _) => buffer.location(),
            Self::Get(_, Local { memory: Memory::Owned(buffer), .. }) => buffer.location(),
            _ => None,
        }
    }
}
