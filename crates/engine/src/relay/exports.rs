//! The sender's side of the relay.

use std::collections::VecDeque;

use nearwire_core::{Payload, Peer};
use rustc_hash::FxHashMap;

use super::{Label, Request};
use crate::link::{Event, TransferId};

/// Short messages are all head, and this many heads' worth of them may be on their way.
const HEADS_AHEAD: usize = 2;
/// After misses, up to this many transfers in a row wait for their pulls.
const MAX_CAUTION: usize = 256;

/// One connection's exposed payloads. Each may have a `Guard`, such as a registration, which ends before it is freed.
#[derive(Debug)]
pub struct Exports<Guard = ()> {
    exposed: FxHashMap<TransferId, Export<Guard>>,
    /// Transfers with bytes to send, in the order of their pulls; and those whose heads may go, in the order of exposure.
    /// Any but the first of each may be stale.
    pulled: VecDeque<TransferId>,
    unpulled: VecDeque<TransferId>,
    head: usize,
    /// The bytes of heads that have been neither pulled nor missed.
    ahead: usize,
    /// How many transfers are to wait for their pulls now, and how many after the next miss.
    wary: usize,
    caution: usize,
}

#[derive(Debug)]
struct Export<Guard> {
    _guard: Guard,
    payload: Payload,
    sent: usize,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// What it has sent counts as ahead.
    Eager,
    Waiting,
    Pulled,
}

impl<Guard> Exports<Guard> {
    /// Sends up to `head` bytes of a transfer unasked: about a round trip's worth, or none.
    pub fn new(head: usize) -> Self {
        let (pulled, unpulled) = Default::default();
        Self { exposed: FxHashMap::default(), pulled, unpulled, head, ahead: 0, wary: 0, caution: 1 }
    }

    /// For [`Link::expose`](crate::Link::expose).
    pub fn expose(&mut self, id: TransferId, payload: Payload, guard: Guard) {
        let stage = if self.head > 0 && self.wary == 0 { Stage::Eager } else { Stage::Waiting };
        self.wary = self.wary.saturating_sub(1);
        self.unpulled.extend((stage == Stage::Eager).then_some(id));
        self.exposed.insert(id, Export { _guard: guard, payload, sent: 0, stage });
    }

    /// An exposed payload.
    pub fn get(&self, id: TransferId) -> Option<&Payload> {
        self.exposed.get(&id).map(|export| &export.payload)
    }

    /// How much of a transfer has gone.
    pub fn sent(&self, id: TransferId) -> usize {
        self.exposed.get(&id).map_or(0, |export| export.sent)
    }

    /// For [`Link::retract`](crate::Link::retract).
    pub fn retract(&mut self, peer: Peer, id: TransferId) -> Event {
        self.enter(id, Stage::Waiting);
        let payload = self.exposed.remove(&id).map(|export| export.payload);
        self.tidy();
        Event::Returned { peer, id, payload }
    }

    /// Acts on what the receiver's [`Imports::ask`](super::Imports::ask) gave.
    pub fn on_request(&mut self, request: Request) {
        let id = request.id();
        match (self.exposed.get(&id).map(|export| (export.stage, export.sent)), request.is_miss()) {
            (None | Some((Stage::Pulled, _)), _) => {}
            (Some((stage, sent)), false) => {
                self.caution -= usize::from(stage == Stage::Eager && sent > 0 && self.caution > 1);
                self.enter(id, Stage::Pulled);
                self.pulled.push_back(id);
            }
            (Some(_), true) => {
                self.enter(id, Stage::Waiting);
                self.exposed.entry(id).and_modify(|export| export.sent = 0);
                self.unpulled.clear();
                (self.wary, self.caution) = (self.caution, MAX_CAUTION.min(4 * self.caution));
            }
        }
        self.tidy();
    }

    fn enter(&mut self, id: TransferId, stage: Stage) {
        if let Some(export) = self.exposed.get_mut(&id)
            && std::mem::replace(&mut export.stage, stage) == Stage::Eager
        {
            self.ahead -= export.sent;
        }
    }

    /// The next piece, of at most `most` bytes. If it goes, follow it with [`advance`](Self::advance).
    pub fn due(&self, most: usize) -> Option<(Label, &[u8])> {
        let &id = self.pulled.front().or(self.unpulled.front().filter(|_| self.ahead < HEADS_AHEAD * self.head))?;
        let Export { payload, sent, stage, .. } = self.exposed.get(&id)?;
        // A head that is not the whole holds up those behind it, for which the receiver is unlikely to be ready.
        let end = if *stage == Stage::Pulled { payload.len() } else { payload.len().min(self.head) };
        let label = Label { id: id.0.into(), offset: (*sent as u64).into() };
        (*sent < end).then(|| (label, &payload[*sent..end.min(sent.saturating_add(most))]))
    }

    /// The first `len` bytes of the piece that was due are on their way.
    pub fn advance(&mut self, label: Label, len: usize) {
        if let Some(export) = self.exposed.get_mut(&label.id()) {
            export.sent += len;
            self.ahead += if export.stage == Stage::Eager { len } else { 0 };
        }
        self.tidy();
    }

    fn tidy(&mut self) {
        for (queue, stage) in [(&mut self.pulled, Stage::Pulled), (&mut self.unpulled, Stage::Eager)] {
            let is_live = |id| self.exposed.get(id).is_some_and(|it| it.stage == stage && it.sent < it.payload.len());
            let stale = queue.iter().take_while(|id| !is_live(id)).count();
            queue.drain(..stale);
        }
    }

    /// For [`Link::disconnect`](crate::Link::disconnect): returns every payload, in the order of exposure.
    pub fn abandon(self, peer: Peer) -> impl Iterator<Item = Event> {
        let mut exposed = Vec::from_iter(self.exposed);
        exposed.sort_unstable_by_key(|&(id, _)| id);
        exposed.into_iter().map(move |(id, export)| Event::Returned { peer, id, payload: Some(export.payload) })
    }
}
