//! The receiver's side: fetches, one at a time and a leg at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nearwire_core::stats::Path;
use nearwire_core::{PayloadMut, Peer};
use nearwire_engine::Chooser;
use nearwire_engine::link::{Event, Source, TransferId};

use super::Whereabouts;
use crate::chunks::{Chunks, Spot};
use crate::foreign::Foreign;
use crate::note::{Leg, Note};
use crate::wire::Wire;

/// Bounds the time that one poll takes, and that a cancellation or a change of route waits.
const LONGEST_LEG: usize = 2 << 20;
/// Below this, start-up costs decide between the routes, so such legs are timed apart.
const SHORT_LEG: usize = 256 << 10;
/// A shorter copy is over before the sender could join in.
const SHARED_FROM: usize = 64 << 10;
/// When a relay has been silent this long the sender is busy elsewhere, and the receiver takes bites off the far end.
const RELAY_GRACE: Duration = Duration::from_micros(8);
const BITE: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    /// Two copies at once, through the ring: fast between cores that share a cache.
    Relay,
    /// One copy, out of the sender's address space.
    Cross,
}

struct Fetch {
    source: Source,
    into: PayloadMut,
    /// How much has arrived, not counting the leg in hand.
    done: usize,
    path: Path,
    cancelled: bool,
}

/// A leg that waits for the sender.
enum Awaited {
    Relay {
        leg: Leg,
        missing: Range<usize>,
        started: Instant,
        silent_since: Option<Instant>,
    },
    /// The sender has claimed the second half, and may write the destination at any time until it says otherwise.
    Help(Leg),
}

pub(crate) struct Imports {
    peer: Peer,
    queue: VecDeque<Fetch>,
    /// It belongs to the first in the queue.
    awaited: Option<Awaited>,
    serial: u64,
    choosers: [Chooser<Route>; 2],
}

impl Imports {
    pub(crate) fn new(peer: Peer) -> Self {
        let choosers = [(); 2].map(|()| Chooser::new([Route::Relay, Route::Cross]));
        Self { peer, queue: VecDeque::new(), awaited: None, serial: 0, choosers }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whether nothing can be done before the sender's next note.
    pub(crate) fn is_blocked(&self, foreign: &Foreign) -> bool {
        match &self.awaited {
            None => self.queue.is_empty(),
            Some(Awaited::Relay { missing, .. }) => !foreign.is_readable() && !missing.is_empty(),
            Some(Awaited::Help(_)) => true,
        }
    }

    pub(crate) fn fetch(&mut self, source: Source, into: PayloadMut) {
        self.queue.push_back(Fetch { source, into, done: 0, path: Path::SingleCopy, cancelled: false });
    }

    pub(crate) fn cancel(&mut self, id: TransferId) -> Option<Event> {
        let at = self.queue.iter().position(|fetch| fetch.source.id == id)?;
        if at == 0 && matches!(self.awaited, Some(Awaited::Help(_))) {
            self.queue[0].cancelled = true;
            return None;
        }
        self.awaited.take_if(|_| at == 0);
        let fetch = self.queue.remove(at)?;
        Some(Event::Fetched { peer: self.peer, id, buffer: Some(fetch.into), path: None })
    }

    /// Stops every fetch. A buffer that the sender may still write is given up.
    pub(crate) fn abandon(self) -> impl Iterator<Item = Event> {
        let mut endangered = matches!(self.awaited, Some(Awaited::Help(_)));
        self.queue.into_iter().map(move |Fetch { source, into, .. }| {
            let is_endangered = std::mem::take(&mut endangered);
            let forfeited = into.location().filter(|_| is_endangered).map(|spot| spot.forfeit());
            Event::Fetched { peer: self.peer, id: source.id, buffer: forfeited.is_none().then_some(into), path: None }
        })
    }

    /// Pieces of an earlier leg, and any that a bite has made needless, are passed over.
    pub(crate) fn on_piece(&mut self, serial: u64, bytes: &[u8]) {
        if let Some(Awaited::Relay { leg, missing, silent_since, .. }) = &mut self.awaited
            && leg.serial == serial
        {
            let (fetch, len) = (&mut self.queue[0], bytes.len().min(missing.len()));
            fetch.into.part_mut(missing.start..missing.start + len).copy_from_slice(&bytes[..len]);
            (fetch.path, missing.start, *silent_since) = (Path::Copied, missing.start + len, None);
        }
    }

    pub(crate) fn on_helped(&mut self, serial: u64) {
        if let Some(Awaited::Help(leg)) =
            self.awaited.take_if(|it| matches!(it, Awaited::Help(leg) if leg.serial == serial))
        {
            self.queue[0].done += leg.len;
        }
    }

    /// Does at most one leg. Returns whether any bytes moved.
    pub(crate) fn advance(
        &mut self,
        wire: &mut Wire,
        chunks: &mut Chunks,
        foreign: &mut Foreign,
        events: &mut VecDeque<Event>,
    ) -> bool {
        let is_over = |fetch: &mut Fetch| fetch.cancelled || fetch.done == fetch.source.len;
        let moved = match self.awaited {
            Some(Awaited::Help(_)) => return false,
            Some(Awaited::Relay { .. }) => self.watch_relay(foreign),
            None if self.queue.front_mut().is_some_and(|fetch| !is_over(fetch)) => {
                self.start_leg(wire, chunks, foreign)
            }
            None => false,
        };
        if self.awaited.is_none()
            && self.queue.front_mut().is_some_and(is_over)
            && let Some(Fetch { source, into, done, path, .. }) = self.queue.pop_front()
        {
            let path = (done == source.len).then_some(path);
            events.push_back(Event::Fetched { peer: self.peer, id: source.id, buffer: Some(into), path });
        }
        moved
    }

    fn start_leg(&mut self, wire: &mut Wire, chunks: &mut Chunks, foreign: &mut Foreign) -> bool {
        let Fetch { source, done, .. } = self.queue[0];
        // Equal legs, so that the last is not a sliver.
        let left = source.len - done;
        let len = left.div_ceil(left.div_ceil(LONGEST_LEG));
        self.serial += 1;
        let leg = Leg { serial: self.serial, id: source.id, offset: done, len };
        let Whereabouts { address, spot } = source.ticket.into();
        let is_sibling = foreign.is_this_process();
        if let Some(view) = chunks.view(spot, source.len) {
            self.copy_together(leg, view.as_ref(), wire, chunks, is_sibling);
            return true;
        }
        if foreign.borrow(address, source.len, |bytes| self.copy_together(leg, bytes, wire, chunks, is_sibling)) {
            return true;
        }
        let started = Instant::now();
        // Waking the sender takes longer than a short leg does.
        let cross = self.chooser(len).choose() == Route::Cross || (len < SHORT_LEG && wire.peer_is_asleep());
        if (cross || foreign.insists()) && self.read_across(done..done + len, foreign) {
            self.finish_leg(leg, Route::Cross, started);
            return true;
        }
        wire.send(Note::Pull(leg));
        self.awaited = Some(Awaited::Relay { leg, missing: done..done + len, started, silent_since: Some(started) });
        false
    }

    fn chooser(&mut self, len: usize) -> &mut Chooser<Route> {
        &mut self.choosers[usize::from(len < SHORT_LEG)]
    }

    fn finish_leg(&mut self, leg: Leg, route: Route, started: Instant) {
        self.queue[0].done += leg.len;
        self.chooser(leg.len).record(route, leg.len, started.elapsed());
    }

    /// Copies the first half of a leg, and then the second too unless the sender has claimed it. A sender can write to the pool,
    /// or if it is a sibling thread, anywhere.
    fn copy_together(&mut self, leg: Leg, source: &[u8], wire: &mut Wire, chunks: &mut Chunks, is_sibling: bool) {
        let fetch = &mut self.queue[0];
        let half = (leg.len / 2).next_multiple_of(64).min(leg.len);
        let second = Leg { offset: leg.offset + half, len: leg.len - half, ..leg };
        let worthwhile = leg.len >= SHARED_FROM && (fetch.source.len > LONGEST_LEG || !wire.peer_is_asleep());
        let spot = match fetch.into.location() {
            _ if !worthwhile => None,
            Some(location) => chunks.give(location).map(|spot| Spot { offset: spot.offset + second.offset, ..spot }),
            None => is_sibling.then(|| Spot::outside_pool(fetch.into.part_mut(second.offset..))),
        };
        if let Some(spot) = spot {
            wire.reader.ring().claim().store(leg.serial, Ordering::Release);
            wire.try_send(Note::Help(second, spot), &[]);
        }
        let mut copy = |len| {
            let range = fetch.done..fetch.done + len;
            fetch.into.part_mut(range.clone()).copy_from_slice(&source[range]);
            fetch.done += len;
        };
        copy(half);
        if spot.is_none() || wire.reader.ring().claim().swap(0, Ordering::Relaxed) == leg.serial {
            copy(second.len);
        } else {
            self.awaited = Some(Awaited::Help(second));
        }
    }

    fn watch_relay(&mut self, foreign: &mut Foreign) -> bool {
        let Some(Awaited::Relay { leg, mut missing, started, mut silent_since }) = self.awaited.take() else {
            return false;
        };
        let mut moved = false;
        if !missing.is_empty() && foreign.is_readable() {
            let now = Instant::now();
            let bite = missing.end.saturating_sub(BITE).max(missing.start);
            moved =
                now - *silent_since.get_or_insert(now) > RELAY_GRACE && self.read_across(bite..missing.end, foreign);
            if moved {
                missing.end = bite;
            }
        }
        if missing.is_empty() {
            self.finish_leg(leg, Route::Relay, started);
        } else {
            self.awaited = Some(Awaited::Relay { leg, missing, started, silent_since });
        }
        moved
    }

    /// Reads a range of the first fetch out of the sender's address space, if that is possible.
    fn read_across(&mut self, range: Range<usize>, foreign: &mut Foreign) -> bool {
        let fetch = &mut self.queue[0];
        foreign
            .read(Whereabouts::from(fetch.source.ticket).address.wrapping_add(range.start), fetch.into.part_mut(range))
    }
}
