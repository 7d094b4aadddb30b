//! One connection: how its two sides find each other's memory, and what they do with each other's notes.

use std::collections::VecDeque;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use nearwire_core::provider::{Access, Registered, random};
use nearwire_core::stats::Counters;
use nearwire_core::sys::{Bell, Descriptor};
use nearwire_core::{Counter, Error, Peer, Result};
use nearwire_engine::link::{Event, Meeting, Parameters, Pass, Ticket};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::bulk::{Exports, Imports, Whereabouts};
use crate::chunks::{self, Chunks};
use crate::foreign::cross::{self, AddressSpace};
use crate::foreign::{Foreign, Sharing, xpmem};
use crate::grants::{Grants, Straggler, VISIT};
use crate::note::Note;
use crate::roster::ROSTERS;
use crate::shared::memory::Placed;
use crate::shared::ring::{INLINE, Reader, Ring, Writer};
use crate::wire::{Door, Wire};

/// Goes with four descriptors: the sender's outgoing ring, its doorbell, its bell, and a socket that brings its chunks.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Introduction {
    button: U64,
    pledge_address: U64,
    /// Its XPMEM segment, or zero.
    segment: U64,
}

/// This side's half of a connection.
pub(crate) struct Half {
    ring: Placed<Ring>,
    channel: Descriptor,
    pid: Option<libc::pid_t>,
    segment: Option<xpmem::Segment>,
}

impl Half {
    pub(crate) fn new(
        peer: Peer,
        meeting: Meeting<'_>,
        doorbell: &Descriptor,
        bell: &Bell,
        sharing: Sharing,
    ) -> Result<(Self, Parameters)> {
        let (file, ring) = Placed::<Ring>::create(c"nearwire-ring")?;
        let pledge = &ring.flags().pledge;
        pledge.store(u64::from_ne_bytes(random()?) | 1, Ordering::Relaxed);
        let pledge_address = U64::new(pledge.as_ptr().expose_provenance() as u64);
        let segment = sharing.segment()?;
        let (button, segment_id) = (U64::new(peer.index() as u64), segment.as_ref().map_or(0, xpmem::Segment::id));
        let bytes = Introduction { button, pledge_address, segment: segment_id.into() }.as_bytes().to_vec();
        let [channel, far_end] = chunks::channel()?;
        let descriptors = vec![file, Descriptor::duplicate(doorbell)?, Descriptor::duplicate(bell.as_fd())?, far_end];
        let pid = match meeting {
            Meeting::Dialled(socket) | Meeting::Answered(socket) => cross::pid_behind(socket),
            Meeting::Itself => Some(std::process::id().cast_signed()),
        };
        Ok((Self { ring, channel, pid, segment }, Parameters { descriptors, ..bytes.into() }))
    }

    pub(crate) fn join(self, peer: Peer, theirs: Parameters, sharing: Sharing, counters: &Counters) -> Result<Lane> {
        let introduction = Introduction::read_from_bytes(&theirs.bytes).ok();
        let (Some(introduction), Ok([ring, doorbell, bell, channel])) =
            (introduction, <[_; 4]>::try_from(theirs.descriptors))
        else {
            return Err(Error::Protocol("its shared memory parameters are malformed"));
        };
        let button = introduction.button.get() as usize;
        let door = Door { doorbell: Placed::open(&doorbell)?, button, bell: Bell::adopt(bell)? };
        let space = self.pid.map(|pid| AddressSpace::new(pid, introduction.pledge_address.get() as usize));
        let ring = Placed::<Ring>::open(&ring)?;
        let foreign = Foreign::new(space, sharing, introduction.segment.get(), ring.clone(), counters)?;
        let grants = Grants::new(self.segment, space.is_some_and(AddressSpace::is_this_process), &self.ring.gate);
        Ok(Lane {
            peer,
            wire: Wire::new(Writer::new(self.ring), Reader::new(ring), door, counters.clone()),
            chunks: Chunks::new(self.channel, channel, counters.clone()),
            exports: Exports::default(),
            imports: Imports::new(peer),
            foreign,
            grants,
            rosters: [false; ROSTERS],
            empty_polls: 0,
            urgent: false,
            hung_up: false,
        })
    }
}

pub(crate) struct Lane {
    pub(crate) peer: Peer,
    pub(crate) wire: Wire,
    pub(crate) chunks: Chunks,
    pub(crate) exports: Exports,
    pub(crate) imports: Imports,
    pub(crate) foreign: Foreign,
    pub(crate) grants: Grants,
    /// Which of the link's rosters it is on.
    pub(crate) rosters: [bool; ROSTERS],
    pub(crate) empty_polls: u32,
    /// The next write is an offer, which gains nothing from waiting for a batch.
    pub(crate) urgent: bool,
    pub(crate) hung_up: bool,
}

impl Lane {
    pub(crate) fn on_note(&mut self, note: [u8; INLINE], attachment: &[u8]) -> Result<()> {
        match Note::decode(note).ok_or(Error::Protocol("a note is malformed"))? {
            Note::Pull(leg) => self.exports.on_pull(leg)?,
            Note::Piece(serial) => self.imports.on_piece(serial, attachment),
            Note::Help(leg, spot) => {
                self.exports.on_help(leg, spot, &mut self.wire, &mut self.chunks, &self.foreign)?
            }
            Note::Helped(serial) => self.imports.on_helped(serial),
            Note::Retire(chunk) => self.chunks.unmap(chunk),
        }
        Ok(())
    }

    /// Returns whether any bytes moved.
    pub(crate) fn work(&mut self, events: &mut VecDeque<Event>) -> bool {
        self.wire.send_unsent();
        self.grants.release(&self.wire.writer.ring().gate);
        self.exports.relay(&mut self.wire)
            | self.imports.advance(&mut self.wire, &mut self.chunks, &mut self.foreign, events)
    }

    pub(crate) fn has_work(&self) -> bool {
        self.wire.has_unsent() || self.exports.is_relaying() || !self.imports.is_empty() || self.grants.is_waiting()
    }

    pub(crate) fn grant(&mut self, region: &Arc<Registered>) -> Option<Pass> {
        let Some(door) = self.grants.open(region, &self.wire.writer.ring().gate) else {
            self.wire.counters.add(Counter::Fallbacks, 1);
            return None;
        };
        let spot = region.location().and_then(|location| self.chunks.give(location)).unwrap_or_default();
        let address = region.area().address();
        let Ticket([address, chunk, offset]) = Whereabouts { address, spot }.into();
        Some(Pass([address, chunk, offset, door as u64]))
    }

    /// Does an operation on a region of the peer's, if that is mapped here or can be reached otherwise, and is not revoked.
    #[inline(always)]
    pub(crate) fn reach(&mut self, pass: &Pass, access: Access<'_>) -> Option<u64> {
        match access.remote.len() {
            len @ ..=VISIT => self.visit(pass, access, 0..len),
            _ => self.reach_in_parts(pass, access),
        }
    }

    #[inline(never)]
    fn reach_in_parts(&mut self, pass: &Pass, access: Access<'_>) -> Option<u64> {
        let len = access.remote.len();
        (0..len).step_by(VISIT).try_fold(0, |_, start| self.visit(pass, access, start..len.min(start + VISIT)))
    }

    #[inline(always)]
    fn visit(
        &mut self,
        &Pass([address, chunk, offset, door]): &Pass,
        access: Access<'_>,
        bytes: Range<usize>,
    ) -> Option<u64> {
        let (Whereabouts { address, spot }, key) = (Ticket([address, chunk, offset]).into(), access.key);
        self.wire.reader.ring().gate.visit(
            door as usize,
            key.region().0,
            #[inline(always)]
            || match self.chunks.area(spot, key.len()) {
                Some(region) => access.carry_out(region, bytes),
                None => self.foreign.reach(address, access, bytes, self.wire.peer_is_asleep()),
            },
        )
    }

    pub(crate) fn announce_retirements(&mut self) {
        for chunk in self.chunks.retired() {
            self.wire.send(Note::Retire(chunk));
        }
    }

    /// Ends every transfer. Returns what is left, if the peer may still be copying a region.
    pub(crate) fn abandon(mut self, events: &mut VecDeque<Event>) -> Option<Straggler> {
        self.wire.flush();
        // Before any buffer can change, a peer that is reading it across is bound to see that its copy is void.
        self.wire.writer.ring().flags().pledge.store(0, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.grants.shut_all(&self.wire.writer.ring().gate);
        let peer = self.peer;
        events.extend(self.exports.abandon().map(|(id, payload)| Event::Returned { peer, id, payload }));
        events.extend(self.imports.abandon());
        let is_copying = self.grants.is_waiting() && !self.hung_up;
        is_copying.then(|| Straggler::new(peer, self.grants, self.wire.writer.ring().clone()))
    }
}
