//! The receiver's side of the relay.

use std::collections::VecDeque;

use nearwire_core::stats::Path;
use nearwire_core::{Error, PayloadMut, Peer, Result};
use rustc_hash::FxHashMap;

use super::{Label, Request};
use crate::link::{Event, Source, TransferId};

/// A sender stops once a few heads are unanswered, so only a broken one gets near this.
const MAX_MISSES: usize = 1 << 12;

/// One connection's fetches that wait for pieces.
#[derive(Debug, Default)]
pub struct Imports {
    fetches: FxHashMap<TransferId, Fetch>,
    requests: VecDeque<Request>,
    misses: usize,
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
        self.requests.push_back(Request::new(source.id, false));
    }

    /// Whether no fetch is open.
    pub fn is_empty(&self) -> bool {
        self.fetches.is_empty()
    }

    /// Offers each request that is due to `send`, until that returns false for lack of room.
    pub fn ask(&mut self, mut send: impl FnMut(Request) -> bool) {
        while let Some(&request) = self.requests.front()
            && (!(request.is_miss() || self.fetches.contains_key(&request.id())) || send(request))
        {
            self.misses -= usize::from(request.is_miss());
            self.requests.pop_front();
        }
    }

    /// Where a piece of `len` bytes goes, unless it is to be thrown away. Follow it with [`advance`](Self::advance).
    pub fn room(&mut self, label: Label, len: usize) -> Result<Option<&mut [u8]>> {
        match self.fetches.get_mut(&label.id()).filter(|fetch| fetch.done == label.offset()) {
            Some(fetch) if len > fetch.len - fetch.done => Err(Error::Protocol("it sent more than it offered")),
            None if self.misses > MAX_MISSES => Err(Error::Protocol("it keeps sending what nobody asked for")),
            fetch => Ok(fetch.map(|fetch| fetch.into.part_mut(fetch.done..fetch.done + len))),
        }
    }

    /// The first `len` bytes of that piece are in place, or thrown away. Returns the fetch's event if they were its last.
    pub fn advance(&mut self, peer: Peer, label: Label, len: usize) -> Option<Event> {
        let Some(fetch) = self.fetches.get_mut(&label.id()) else {
            if label.offset() == 0 && len > 0 {
                self.misses += 1;
                self.requests.push_back(Request::new(label.id(), true));
            }
            return None;
        };
        fetch.done += if fetch.done == label.offset() { len } else { 0 };
        if fetch.done == fetch.len { self.end(peer, label.id(), Some(Path::Copied)) } else { None }
    }

    /// Copies a piece into place. Returns the fetch's event, if it was the last.
    pub fn on_piece(&mut self, peer: Peer, label: Label, bytes: &[u8]) -> Result<Option<Event>> {
        self.room(label, bytes.len())?.into_iter().for_each(|room| room.copy_from_slice(bytes));
        Ok(self.advance(peer, label, bytes.len()))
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
