//! The [`Link`]: which lane is served when.

#![expect(unsafe_code, reason = "lends a ring's bytes in place")]

use std::collections::VecDeque;
use std::fmt;
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nearwire_core::provider::{Access, Registered};
use nearwire_core::stats::Counters;
use nearwire_core::sys::{Bell, Descriptor};
use nearwire_core::{Counter, Error, Payload, PayloadMut, Peer, Result, Stats, Transport, pool};
use nearwire_engine::link::{
    Attempt, Event, Grant, Limits, Link, Meeting, Parameters, Pass, Signals, Sleep, Source, Space, Ticket, TransferId,
};
use rustc_hash::FxHashMap;

use crate::Settings;
use crate::bulk::Whereabouts;
use crate::chunks::View;
use crate::foreign::Sharing;
use crate::grants::Straggler;
use crate::lane::Half;
use crate::roster::{Lanes, Roster};
use crate::shared::doorbell::{BUTTONS, Doorbell};
use crate::shared::memory::Placed;
use crate::shared::ring::{LARGEST, Record, Ring};
use crate::wire::Reserved;

/// What fits a ring for certain, so that a sender within its window is not made to queue.
const WINDOW: usize = 160 << 10;
/// From here, lending a pool buffer and hearing back costs less than copying it.
const LEND_FROM: usize = 8 << 10;
/// A lane that is polled this often in vain is parked, unless it is the only one.
const PATIENCE: u32 = 4096;
/// Bounds the work of one `receive`, when a relay keeps the ring full.
const NOTES_PER_RECEIVE: usize = 32;
/// Nothing signals that a peer has finished a copy, so whatever waits for one looks this often.
const VISIT_POLL: Duration = Duration::from_micros(200);

const COUNTERS: &[Counter] = {
    use Counter::*;
    &[SingleCopyMessages, SingleCopyBytes, ZeroCopyMessages, ZeroCopyBytes, CrossMemoryBytes, XpmemBytes, DataBuffers]
};

/// The shared memory [`Link`]. [`open`](crate::open) makes an endpoint of it.
pub struct ShmLink {
    lanes: Lanes,
    halves: FxHashMap<Peer, Half>,
    stragglers: Vec<Straggler>,
    /// The position on the polled roster that is next.
    turn: usize,
    /// The lane whose record is in the inbox.
    lent: Option<usize>,
    /// Whether that answers a lone write.
    is_answer: bool,
    events: VecDeque<Event>,
    moved: bool,
    doorbell: Placed<Doorbell>,
    doorbell_file: Descriptor,
    bell: Bell,
    asleep: bool,
    retirements: u64,
    sharing: Sharing,
    counters: Counters,
}

/// A batch, where it lies in its ring.
pub struct Inbox {
    bytes: NonNull<[u8]>,
    ring: Option<Placed<Ring>>,
}

// SAFETY: `ring` keeps the bytes mapped on any thread.
unsafe impl Send for Inbox {}

impl Default for Inbox {
    fn default() -> Self {
        Self { bytes: NonNull::from(&[][..]), ring: None }
    }
}

impl AsRef<[u8]> for Inbox {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the bytes are in `ring`, and are released only by a `receive`, which empties the inbox first.
        unsafe { self.bytes.as_ref() }
    }
}

impl ShmLink {
    /// For a link that is one of several. An endpoint of its own comes from [`open`](crate::open).
    pub fn new(settings: &Settings, stats: &Stats, signals: &Signals) -> Result<Self> {
        let (doorbell_file, doorbell) = Placed::create(c"nearwire-doorbell")?;
        let bell = Bell::new()?;
        signals.watch(bell.as_fd())?;
        Ok(Self {
            lanes: Lanes::default(),
            halves: FxHashMap::default(),
            stragglers: Vec::new(),
            turn: 0,
            lent: None,
            is_answer: false,
            events: VecDeque::new(),
            moved: false,
            doorbell,
            doorbell_file,
            bell,
            asleep: false,
            retirements: pool::retirements(),
            sharing: Sharing::new(settings.xpmem)?,
            counters: stats.register(Transport::SHM, COUNTERS),
        })
    }

    #[cold]
    fn answer_door(&mut self, inbox: &mut Inbox) {
        if std::mem::take(&mut self.asleep) {
            self.doorbell.wake_up();
        }
        // It may be all that keeps a past connection's ring mapped.
        *inbox = Inbox::default();
        self.doorbell.take(|button| {
            for index in (button..self.lanes.end()).step_by(BUTTONS) {
                self.lanes.enrol(Roster::Polled, index).into_iter().for_each(|lane| lane.empty_polls = 0);
            }
        });
    }

    #[inline(never)]
    fn open_batch(&mut self, index: usize, len: usize) -> bool {
        let Some(lane) = self.lanes.enrol(Roster::Unflushed, index) else { return false };
        let opened = lane.wire.writer.open(len, std::mem::take(&mut lane.urgent));
        if !opened {
            lane.wire.refuse(len);
            self.lanes.enrol(Roster::Stalled, index);
        }
        opened
    }

    #[inline]
    fn release(&mut self, index: usize) {
        if self.lanes.get(index).is_some_and(|lane| lane.wire.reader.release()) {
            self.lanes.enrol(Roster::Unflushed, index).inspect(|lane| lane.wire.tell_peer());
        }
    }

    /// Acts on a note, or on the lack of a sound record.
    #[inline(never)]
    fn on_record(&mut self, index: usize, record: Record) {
        let Some(lane) = self.lanes.enrol(Roster::Working, index) else { return };
        let result = match record {
            // SAFETY: the lane keeps the ring mapped, and the record is not released yet.
            Record::Note(note, attachment) => lane.on_note(note, unsafe { attachment.as_ref() }),
            _ => Err(Error::Protocol("a record points outside its ring")),
        };
        self.events.extend(result.err().map(|error| Event::Failed(lane.peer, error)));
        self.moved = true;
        self.release(index);
    }

    /// The polled lane whose turn it was has long been empty, or its peer has gone.
    #[cold]
    fn on_quiet(&mut self, index: usize) {
        let alone = self.lanes.on(Roster::Polled).len() == 1;
        let Some(lane) = self.lanes.get(index) else { return };
        (lane.empty_polls, lane.wire.volleying) = (0, false);
        if lane.hung_up {
            self.events.push_back(Event::Ended(lane.peer));
        } else if alone || !lane.wire.reader.park() {
            return;
        }
        self.turn -= 1;
        self.lanes.strike(Roster::Polled, self.turn);
    }

    #[cold]
    fn announce_retirements(&mut self) {
        self.retirements = pool::retirements();
        for index in 0..self.lanes.end() {
            self.lanes.enrol(Roster::Working, index).into_iter().for_each(|lane| lane.announce_retirements());
        }
    }

    #[cold]
    fn dismiss_stragglers(&mut self) {
        self.events
            .extend(self.stragglers.extract_if(.., Straggler::is_over).map(|straggler| Event::Gone(straggler.peer)));
    }

    #[inline(never)]
    fn work(&mut self) {
        self.lanes.retain(Roster::Working, |lane| {
            self.moved |= lane.work(&mut self.events);
            lane.wire.flush();
            lane.has_work()
        });
    }
}

impl Link for ShmLink {
    type Inbox = Inbox;
    type View = View;

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn prepare(&mut self, peer: Peer, meeting: Meeting<'_>) -> Result<Parameters> {
        let (half, parameters) = Half::new(peer, meeting, &self.doorbell_file, &self.bell, self.sharing)?;
        self.halves.insert(peer, half);
        Ok(parameters)
    }

    fn establish(&mut self, peer: Peer, theirs: Parameters) -> Result<Limits> {
        let half = self.halves.remove(&peer).expect("the engine prepares first");
        self.lanes.insert(half.join(peer, theirs, self.sharing, &self.counters)?);
        self.lanes.enrol(Roster::Polled, peer.index());
        Ok(Limits { largest_write: LARGEST, window: WINDOW, lend_from: LEND_FROM, counters: self.counters.clone() })
    }

    #[inline(always)]
    fn reserve(&mut self, peer: Peer, len: usize) -> Option<impl Space> {
        if !self.lanes.get(peer.index())?.wire.writer.fits(len) && !self.open_batch(peer.index(), len) {
            return None;
        }
        Some(Reserved(&mut self.lanes.get(peer.index())?.wire, len))
    }

    #[inline]
    fn flush(&mut self) {
        if !self.lanes.on(Roster::Unflushed).is_empty() {
            self.lanes.retain(Roster::Unflushed, |lane| {
                lane.wire.flush();
                false
            });
        }
    }

    fn is_drained(&mut self, _: Peer) -> bool {
        true
    }

    #[inline]
    fn receive(&mut self, inbox: &mut Inbox) -> Option<Peer> {
        let mut spared = 0;
        if let Some(index) = self.lent.take() {
            // A peer that takes turns has claimed its next slot. Looking there now would hold up the program's reply.
            spared = usize::from(self.is_answer);
            inbox.bytes = Inbox::default().bytes;
            // A reply must not wait for other peers' messages to be handled.
            self.lanes.get(index).into_iter().for_each(|lane| lane.wire.writer.publish());
            self.release(index);
        }
        if self.asleep || self.doorbell.is_pressed() {
            self.answer_door(inbox);
        }
        let (mut unpolled, mut notes) = (self.lanes.on(Roster::Polled).len().saturating_sub(spared), 0);
        while unpolled > 0 && notes < NOTES_PER_RECEIVE {
            let polled = self.lanes.on(Roster::Polled);
            let at = if self.turn < polled.len() { self.turn } else { 0 };
            let index = *polled.get(at)?;
            let lane = self.lanes.get(index)?;
            self.turn = at + 1;
            if lane.wire.volleying {
                lane.wire.writer.reclaim_slot();
            }
            let Some(record) = lane.wire.reader.read() else {
                lane.empty_polls += 1;
                if lane.empty_polls > PATIENCE || lane.hung_up {
                    self.on_quiet(index);
                }
                unpolled -= 1;
                continue;
            };
            (lane.empty_polls, self.is_answer) = (0, std::mem::take(&mut lane.wire.volleying));
            let Record::Batch(bytes) = record else {
                self.on_record(index, record);
                notes += 1;
                continue;
            };
            let ring = lane.wire.reader.ring();
            if inbox.ring.as_ref().is_none_or(|held| !std::ptr::eq::<Ring>(&**held, &**ring)) {
                inbox.ring = Some(ring.clone());
            }
            (inbox.bytes, self.lent) = (bytes, Some(index));
            return Some(lane.peer);
        }
        None
    }

    fn expose(&mut self, peer: Peer, id: TransferId, payload: Payload) -> Ticket {
        let lane = self.lanes.get(peer.index()).expect("the engine establishes first");
        lane.wire.writer.publish();
        lane.urgent = true;
        lane.exports.expose(id, payload, &mut lane.chunks)
    }

    fn retract(&mut self, peer: Peer, id: TransferId) {
        let payload = self.lanes.get(peer.index()).and_then(|lane| lane.exports.retract(id));
        self.events.push_back(Event::Returned { peer, id, payload });
    }

    fn fetch(&mut self, peer: Peer, source: Source, into: PayloadMut) {
        let lane = self.lanes.enrol(Roster::Working, peer.index()).expect("the engine establishes first");
        lane.imports.fetch(source, into);
    }

    fn cancel(&mut self, peer: Peer, id: TransferId) {
        self.events.extend(self.lanes.get(peer.index()).and_then(|lane| lane.imports.cancel(id)));
    }

    fn view(&mut self, peer: Peer, source: Source) -> Option<View> {
        self.lanes.get(peer.index())?.chunks.view(Whereabouts::from(source.ticket).spot, source.len)
    }

    fn grant(&mut self, peer: Peer, region: &Arc<Registered>) -> Option<Grant> {
        self.lanes.get(peer.index())?.grant(region).map(|pass| Grant { pass, owns_atomics: false })
    }

    fn withdraw(&mut self, region: &Registered, peers: &[Peer]) {
        for peer in peers {
            let lane = self.lanes.enrol(Roster::Working, peer.index()).expect("the engine establishes first");
            lane.grants.shut(region.id(), &lane.wire.writer.ring().gate);
        }
    }

    #[inline(always)]
    fn attempt(&mut self, peer: Peer, pass: &Pass, access: Access<'_>) -> Attempt {
        self.lanes.get(peer.index()).and_then(|lane| lane.reach(pass, access)).map_or(Attempt::Declined, Attempt::Done)
    }

    #[inline]
    fn poll(&mut self) -> bool {
        if self.retirements != pool::retirements() {
            self.announce_retirements();
        }
        if !self.lanes.on(Roster::Working).is_empty() {
            self.work();
        }
        if !self.stragglers.is_empty() {
            self.dismiss_stragglers();
        }
        std::mem::take(&mut self.moved)
    }

    #[inline]
    fn event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn hang_up(&mut self, peer: Peer) {
        self.lanes.enrol(Roster::Polled, peer.index()).into_iter().for_each(|lane| lane.hung_up = true);
    }

    fn disconnect(&mut self, peer: Peer) {
        self.halves.remove(&peer);
        self.lent.take_if(|index| *index == peer.index());
        match self.lanes.remove(peer.index()).and_then(|lane| lane.abandon(&mut self.events)) {
            Some(straggler) => self.stragglers.push(straggler),
            None => self.events.push_back(Event::Gone(peer)),
        }
    }

    fn arm(&mut self) -> Sleep {
        // Work that is not blocked shows itself here, and so does each write that the ring refuses.
        let mut busy = self.poll() || !self.events.is_empty() || self.lent.is_some();
        let mut awaits_visitor = !self.stragglers.is_empty();
        self.lanes.retain(Roster::Working, |lane| {
            busy |= !lane.imports.is_blocked(&lane.foreign) || !lane.wire.park_writer();
            awaits_visitor |= lane.grants.is_waiting();
            true
        });
        self.lanes.retain(Roster::Stalled, |lane| {
            busy |= !lane.wire.park_writer();
            false
        });
        if busy {
            return Sleep::Busy;
        }
        self.lanes.retain(Roster::Polled, |lane| lane.hung_up || !lane.wire.reader.park());
        self.asleep = self.lanes.on(Roster::Polled).is_empty();
        let sleep = if awaits_visitor { Sleep::Until(Instant::now() + VISIT_POLL) } else { Sleep::Indefinitely };
        if self.asleep && self.doorbell.fall_asleep() { sleep } else { Sleep::Busy }
    }
}

/// Lanes are left only if a panic cut the endpoint's own drop short.
impl Drop for ShmLink {
    fn drop(&mut self) {
        if !self.doorbell_file.is_inherited() {
            (0..self.lanes.end())
                .filter_map(|index| self.lanes.remove(index))
                .for_each(|it| drop(it.abandon(&mut self.events)));
        }
    }
}

impl fmt::Debug for ShmLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShmLink").finish_non_exhaustive()
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").field("len", &self.bytes.len()).finish_non_exhaustive()
    }
}
