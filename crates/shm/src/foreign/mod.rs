//! A peer's ordinary memory: at hand, or reached by XPMEM, or else read by cross-memory attach. A way that fails once is not tried again.

#![expect(unsafe_code, reason = "touches the memory of a peer in this process")]

pub(crate) mod cross;
mod guard;
mod threads;
pub(crate) mod xpmem;

use std::io;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};

use cross::AddressSpace;
use nearwire_core::provider::{Access, Area, Selection, Work};
use nearwire_core::stats::Counters;
use nearwire_core::{Counter, Error, Layout, Result};
use xpmem::{Attachments, Library, Segment};

use crate::Xpmem;
use crate::grants::MESSAGES;
use crate::shared::memory::Placed;
use crate::shared::ring::Ring;

/// A get by cross-memory attach is slower than one through the ring, so it pays only while it takes less time than waking
/// the target would.
const CROSS_BYTES: usize = 256 << 10;

/// An endpoint's use of XPMEM.
#[derive(Clone, Copy)]
pub(crate) struct Sharing {
    setting: Xpmem,
    library: Option<&'static Library>,
}

impl Sharing {
    pub(crate) fn new(setting: Xpmem) -> Result<Self> {
        let mut sharing = Self { setting, library: None };
        if setting != Xpmem::Off {
            sharing.library =
                sharing.tolerate(Library::get().and_then(|library| guard::install().map(|()| library)))?;
        }
        Ok(sharing)
    }

    /// This side's memory for one peer, if it is to have it.
    pub(crate) fn segment(self) -> Result<Option<Segment>> {
        self.library.map_or(Ok(None), |library| self.tolerate(Segment::new(library)))
    }

    fn tolerate<T>(self, outcome: io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if self.setting == Xpmem::Forced => {
                Err(Error::invalid(format_args!("XPMEM is forced, but {error}. Set NEARWIRE_SHM_XPMEM to on or off")))
            }
            _ => Ok(outcome.inspect_err(|error| tracing::debug!(%error, "going without XPMEM")).ok()),
        }
    }
}

pub(crate) struct Foreign {
    is_this_process: bool,
    attachments: Option<Attachments>,
    is_forced: bool,
    space: Option<AddressSpace>,
    /// The peer's, for its pledge and its gate.
    ring: Placed<Ring>,
    counters: Counters,
}

impl Foreign {
    pub(crate) fn new(
        space: Option<AddressSpace>,
        sharing: Sharing,
        segment: u64,
        ring: Placed<Ring>,
        counters: &Counters,
    ) -> Result<Self> {
        let is_this_process = space.is_some_and(AddressSpace::is_this_process);
        let sharing = if is_this_process { Sharing { setting: Xpmem::Off, library: None } } else { sharing };
        let attach = |library| sharing.tolerate(Attachments::new(library, segment));
        let attachments = sharing.library.map_or(Ok(None), attach)?;
        let lacks_xpmem = sharing.setting != Xpmem::Off && attachments.is_none();
        counters.add(Counter::Fallbacks, u64::from(lacks_xpmem) + u64::from(attachments.is_none() && space.is_none()));
        Ok(Self {
            is_this_process,
            attachments,
            is_forced: sharing.setting == Xpmem::Forced,
            space,
            ring,
            counters: counters.clone(),
        })
    }

    pub(crate) fn is_readable(&self) -> bool {
        self.attachments.is_some() || self.space.is_some()
    }

    /// Whether messages are to be read even when the ring is faster.
    pub(crate) fn insists(&self) -> bool {
        self.is_forced && self.attachments.is_some()
    }

    pub(crate) fn is_this_process(&self) -> bool {
        self.is_this_process
    }

    /// Lends `work` the bytes of an open offer, if the peer is in this process and has not let go. Returns whether it did.
    pub(crate) fn borrow(&self, address: usize, len: usize, work: impl FnOnce(&[u8])) -> bool {
        // SAFETY: the address is from the ticket of an offer that has not been answered.
        self.visit(|| unsafe { threads::borrow(address, len, work) })
    }

    /// Writes to a receive buffer of a peer in this process, if `claim` shows that the peer still waits for just that.
    pub(crate) fn fill(&self, address: usize, bytes: &[u8], claim: impl FnOnce() -> bool) -> bool {
        // SAFETY: a peer whose invitation has been claimed leaves that memory alone until it hears, or shuts its gate.
        self.visit(|| claim().then(|| unsafe { threads::fill(address, bytes) }))
    }

    fn visit(&self, work: impl FnOnce() -> Option<()>) -> bool {
        self.is_this_process && self.ring.gate.visit(MESSAGES, 0, work).is_some()
    }

    /// Fills `into` from the peer's `address`. Returns whether that worked.
    pub(crate) fn read(&mut self, address: usize, into: &mut [u8]) -> bool {
        let (len, whole) = (into.len(), Layout::from(0..into.len()));
        let into = Area::from(into).select(&whole).expect("it is the whole");
        let copy = |theirs: Area<'_>| theirs.select(&whole).map(|theirs| theirs.copy_to(into, 0..len));
        let copied = self.attached(address, len, len, copy);
        // If the pledge still stands, the peer had not taken the buffer back.
        fence(Ordering::SeqCst);
        (copied.is_some() && self.ring.flags().pledge.load(Ordering::Relaxed) != 0)
            || self.read_across(address, &whole, into)
    }

    /// During a visit to its door, does an operation on the peer's region at `address`, if that is possible and pays.
    #[inline(never)]
    pub(crate) fn reach(
        &mut self,
        address: usize,
        access: Access<'_>,
        bytes: Range<usize>,
        is_asleep: bool,
    ) -> Option<u64> {
        let Access { key, remote, work } = access;
        if self.is_this_process {
            // SAFETY: the address is from the region's pass, the caller is at its door, and the key's rights have been checked.
            return unsafe { threads::touch(address, key.len(), |region| access.carry_out(region, bytes)) };
        }
        let is_brief = |layout: &Layout| layout.len() <= CROSS_BYTES && layout.chunk_count() <= cross::MAX_CHUNKS;
        self.attached(address, key.len(), bytes.len(), |region| access.carry_out(region, bytes)).or_else(
            || match work {
                Work::Get(into) if is_asleep && is_brief(remote) && is_brief(into.layout()) => {
                    self.read_across(address, remote, into).then_some(0)
                }
                _ => None,
            },
        )
    }

    /// Has `work` move `moved` bytes, among the `len` at `address`, through XPMEM.
    fn attached<T>(
        &mut self,
        address: usize,
        len: usize,
        moved: usize,
        work: impl FnOnce(Area<'_>) -> Option<T>,
    ) -> Option<T> {
        match self.attachments.as_mut()?.touch(address, len, &self.counters, work) {
            Ok(outcome) => outcome.inspect(|_| self.counters.add(Counter::XpmemBytes, moved as u64)),
            Err(error) => {
                self.attachments = None;
                self.fall_back("XPMEM", &error);
                None
            }
        }
    }

    fn read_across(&mut self, address: usize, from: &Layout, into: Selection<'_>) -> bool {
        match self.space.map(|space| space.read(address, from, into, &self.ring.flags().pledge)) {
            None => {}
            Some(Ok(())) => {
                self.counters.add(Counter::SystemCalls, 1);
                self.counters.add(Counter::CrossMemoryBytes, from.len() as u64);
            }
            Some(Err(error)) => {
                self.space = None;
                self.fall_back("cross-memory attach", &error);
            }
        }
        self.space.is_some()
    }

    /// If the cause is the peer's death, its control socket says so next.
    #[cold]
    fn fall_back(&self, way: &str, error: &io::Error) {
        tracing::debug!(%error, "{way} failed, and is not tried again for this peer");
        self.counters.add(Counter::Fallbacks, 1);
    }
}
