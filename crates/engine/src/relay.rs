//! For links: large messages that the sender copies to the receiver, when it asks.
//!
//! The receiver *pulls* a transfer, and the sender answers with its bytes in *pieces*, in order. How both travel is
//! for the link to say. A piece names its transfer, so that those of a cancelled one can be passed over.

use std::collections::VecDeque;

use nearwire_core::stats::Path;
use nearwire_core::{Error, Payload, PayloadMut, Peer, Result};
use rustc_hash::FxHashMap;

use crate::link::{Event, Source, TransferId};

/// One connection's exposed payloads. Each may have a `Guard`, such as a registration, which ends before it is freed.
#[derive(Debug)]
pub struct Exports<Guard = ()> {
    exposed: FxHashMap<TransferId, (Guard, Payload)>,
    /// In the order of their pulls. Any but the first may have been retracted.
    pulled: VecDeque<TransferId>,
    /// How much of the first has gone.
    sent: usize,
}

impl<Guard> Default for Exports<Guard> {
    fn default() -> Self {
        Self { exposed: FxHashMap::default(), pulled: VecDeque::new(), sent: 0 }
    }
}

impl<Guard> Exports<Guard> {
    /// For [`Link::expose`](crate::Link::expose).
    pub fn expose(&mut self, id: TransferId, payload: Payload, guard: Guard) {
        self.exposed.insert(id, (guard, payload));
    }

    /// An exposed payload.
    pub fn get(&self, id: TransferId) -> Option<&Payload> {
        self.exposed.get(&id).map(|(_, payload)| payload)
    }

    /// For [`Link::retract`](crate::Link::retract).
    pub fn retract(&mut self, peer: Peer, id: TransferId) -> Event {
        let payload = self.exposed.remove(&id).map(|(_, payload)| payload);
        while self.pulled.front().is_some_and(|first| !self.exposed.contains_key(first)) {
            self.next_transfer();
        }
        Event::Returned { peer, id, payload }
    }

    /// The peer has asked for a transfer's bytes.
    pub fn on_pull(&mut self, id: TransferId) -> Result<()> {
        if self.pulled.len() > self.exposed.len() + MAX_STALE_PULLS {
            return Err(Error::Protocol("it asks for messages over and over"));
        }
        self.pulled.extend(self.exposed.contains_key(&id).then_some(id));
        Ok(())
    }

    /// The transfer whose turn it is, and where its next piece starts. Follow it with [`advance`](Self::advance).
    pub fn due(&self) -> Option<(TransferId, &Payload, usize)> {
        let &id = self.pulled.front()?;
        Some((id, self.get(id)?, self.sent))
    }

    /// A piece of `len` bytes has gone.
    pub fn advance(&mut self, len: usize) {
        self.sent += len;
        while !self.pulled.is_empty() && self.due().is_none_or(|(_, payload, sent)| sent == payload.len()) {
            self.next_transfer();
        }
    }

    fn next_transfer(&mut self) {
        self.pulled.pop_front();
        self.sent = 0;
    }

    /// For [`Link::disconnect`](crate::Link::disconnect): returns every payload, in the order of exposure.
    pub fn abandon(self, peer: Peer) -> impl Iterator<Item = Event> {
        let mut exposed = Vec::from_iter(self.exposed);
        exposed.sort_unstable_by_key(|&(id, _)| id);
        exposed.into_iter().map(move |(id, (_, payload))| Event::Returned { peer, id, payload: Some(payload) })
    }
}

/// Pulls of transfers that were cancelled while an earlier one was still going. It only bounds a broken peer.
const MAX_STALE_PULLS: usize = 1 << 20;

/// One connection's fetches that wait for pieces.
#[derive(Debug, Default)]
pub struct Imports {
    fetches: FxHashMap<TransferId, Fetch>,
    unpulled: VecDeque<TransferId>,
}

#[derive(Debug)]
struct Fetch {
    into: PayloadMut,
    len: usize,
    done: usize,
}

impl Imports {
    /// For [`Link::fetch`](crate::Link::fetch).
    pub fn fetch(&mut self, source: Source, into: PayloadMut) {
        self.fetches.insert(source.id, Fetch { into, len: source.len, done: 0 });
        self.unpulled.push_back(source.id);
    }

    /// Whether no fetch is open.
    pub fn is_empty(&self) -> bool {
        self.fetches.is_empty()
    }

    /// Offers each pull that is due to `send`, until that returns false for lack of room.
    pub fn pull(&mut self, mut send: impl FnMut(TransferId) -> bool) {
        while self.unpulled.front().is_some_and(|id| !self.fetches.contains_key(id) || send(*id)) {
            self.unpulled.pop_front();
        }
    }

    /// Where a transfer's next `len` bytes go, unless it was cancelled. Follow it with [`advance`](Self::advance).
    pub fn room(&mut self, id: TransferId, len: usize) -> Result<Option<&mut [u8]>> {
        match self.fetches.get_mut(&id) {
            Some(fetch) if len > fetch.len - fetch.done => Err(Error::Protocol("it sent more than it offered")),
            fetch => Ok(fetch.map(|fetch| fetch.into.part_mut(fetch.done..fetch.done + len))),
        }
    }

    /// The next `len` bytes of a transfer are in place, and came by `path`. Returns its event, if they were the last.
    pub fn advance(&mut self, peer: Peer, id: TransferId, len: usize, path: Path) -> Option<Event> {
        let fetch = self.fetches.get_mut(&id)?;
        fetch.done += len;
        if fetch.done == fetch.len { self.end(peer, id, Some(path)) } else { None }
    }

    /// Copies a piece into place. Returns its transfer's event, if it was the last.
    pub fn on_piece(&mut self, peer: Peer, id: TransferId, bytes: &[u8]) -> Result<Option<Event>> {
        self.room(id, bytes.len())?.into_iter().for_each(|room| room.copy_from_slice(bytes));
        Ok(self.advance(peer, id, bytes.len(), Path::Copied))
    }

    /// For [`Link::cancel`](crate::Link::cancel).
    pub fn cancel(&mut self, peer: Peer, id: TransferId) -> Option<Event> {
        self.end(peer, id, None)
    }

    fn end(&mut self, peer: Peer, id: TransferId, path: Option<Path>) -> Option<Event> {
        self.fetches.remove(&id).map(|fetch| Event::Fetched { peer, id, buffer: Some(fetch.into), path })
    }

    /// For [`Link::disconnect`](crate::Link::disconnect): stops every fetch.
    pub fn abandon(self, peer: Peer) -> impl Iterator<Item = Event> {
        let stop = move |(id, fetch): (_, Fetch)| Event::Fetched { peer, id, buffer: Some(fetch.into), path: None };
        self.fetches.into_iter().map(stop)
    }
}
