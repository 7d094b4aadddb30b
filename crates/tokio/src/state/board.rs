//! The endpoint's handler: it leaves each event where a future will find it, and notes whom to wake.

use std::collections::VecDeque;

use nearwire_core::{Done, Error, Handler, Offer, Operations, Payload, PayloadMut, Peer, Result, Token};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::line::{Line, Phase};
use super::waiters::{Due, Reply, Topic, Waiters, Yield};
use crate::Message;

/// How many callers may wait for `accept`. The next is aborted. It is Linux's default for a listening socket.
const BACKLOG: usize = 4096;

#[derive(Default)]
pub(crate) struct Board {
    pub(super) lines: FxHashMap<Peer, Line>,
    pub(super) callers: VecDeque<Peer>,
    /// Who hears of each open operation, by its token.
    pub(super) operations: Slab<Option<Reply>>,
    /// How many handles the program has to the node, and to its connections.
    pub(super) nodes: usize,
    pub(super) connections: usize,
    /// Once the node is shutting down: whether every connection so far has closed cleanly.
    pub(super) verdict: Option<Result<()>>,
    pub(super) waiters: Waiters,
    pub(crate) due: Due,
}

impl Board {
    /// Whether the program has a handle, or waits for a receipt.
    pub(crate) fn is_wanted(&self) -> bool {
        let is_awaited = |(_, reply): (_, &Option<Reply>)| reply.as_ref().is_some_and(|reply| !reply.is_closed());
        self.nodes + self.connections > 0 || self.operations.iter().any(is_awaited)
    }

    /// The endpoint has had no memory for a large message. It does not say whose, so every connection that waits for one ends.
    /// Returns the error if there is none.
    pub(crate) fn on_undelivered(&mut self, ops: &mut dyn Operations, error: Error) -> Result<()> {
        let suspects = self.lines.values_mut().filter(|line| line.is_delivering);
        if suspects.map(|line| line.abort(ops, error.clone())).count() > 0 { Ok(()) } else { Err(error) }
    }

    pub(crate) fn line(&mut self, peer: Peer) -> &mut Line {
        self.lines.get_mut(&peer).expect("a line outlasts its handles")
    }

    pub(crate) fn waiters(&mut self, topic: Topic) -> Option<&mut Waiters> {
        match topic {
            Topic::Node => Some(&mut self.waiters),
            Topic::Message(peer) => self.lines.get_mut(&peer).map(|line| &mut line.readers),
            Topic::Room(peer) => self.lines.get_mut(&peer).map(|line| &mut line.writers),
            Topic::News(peer) => self.lines.get_mut(&peer).map(|line| &mut line.watchers),
        }
    }

    /// A connection that was turned away has no line, and its events are dropped.
    fn tell(&mut self, peer: Peer, event: impl FnOnce(&mut Line, &mut Due)) -> Result<()> {
        if let Some(line) = self.lines.get_mut(&peer) {
            event(line, &mut self.due);
        }
        Ok(())
    }

    fn arrive(&mut self, ops: &mut dyn Operations, from: Peer, item: Result<Message>) -> Result<()> {
        match self.lines.get_mut(&from) {
            Some(line) => line.on_arrival(ops, item, &mut self.due),
            // It connected before the endpoint became a node, and nobody could ever read this.
            None => ops.abort(from),
        }
        Ok(())
    }

    pub(super) fn end(&mut self, peer: Peer, result: Result<()>) {
        let Some(line) = self.lines.get_mut(&peer) else { return };
        let is_given_up = line.handles == 0 && matches!(line.phase, Phase::Dialling);
        let result = line.on_end(result, &mut self.due).or_else(|error| if is_given_up { Ok(()) } else { Err(error) });
        if let Some(verdict) = &mut self.verdict {
            *verdict = verdict.clone().and(result);
            self.waiters.wake(&mut self.due);
        }
        if line.handles == 0 {
            self.lines.remove(&peer);
        }
    }

    fn complete(&mut self, token: Token, outcome: Result<Yield>) -> Result<()> {
        let reply = self.operations.try_remove(token.0 as usize).flatten();
        self.due.completions.push((reply, outcome));
        Ok(())
    }

    fn give_back(&mut self, token: Token, done: Done<impl Into<Payload>>) -> Result<()> {
        self.tell(done.peer, |line, due| line.on_done(done.len, due))?;
        let given = Yield { buffer: done.buffer.map(Into::into), word: 0 };
        match done.result {
            Ok(()) => self.complete(token, Ok(given)),
            Err(error) => {
                self.due.completions.push((None, Ok(given)));
                self.complete(token, Err(error))
            }
        }
    }
}

impl Handler for Board {
    fn on_connect(&mut self, ops: &mut impl Operations, peer: Peer) -> Result<()> {
        if self.lines.contains_key(&peer) {
            return self.tell(peer, Line::on_connect);
        }
        let is_welcome = self.nodes > 0 && self.verdict.is_none() && self.callers.len() < BACKLOG;
        match ops.peer(peer).filter(|_| is_welcome) {
            Some(info) => {
                let line = self.lines.entry(peer).or_insert(Line::new(peer, info.address, Phase::Open));
                (line.handles, line.is_caller) = (1, true);
                self.callers.push_back(peer);
                self.waiters.wake(&mut self.due);
            }
            None => ops.abort(peer),
        }
        Ok(())
    }

    fn on_recv(&mut self, ops: &mut impl Operations, message: nearwire_core::Message<'_>) -> Result<()> {
        let (from, tag) = (message.from, message.tag);
        self.arrive(ops, from, Ok(Message { tag, data: message.keep() }))
    }

    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        let from = offer.from();
        self.tell(from, |line, _| line.is_delivering = true)?;
        ops.deliver(offer).or_else(|error| self.arrive(ops, from, Err(error)))
    }

    fn on_room(&mut self, _: &mut impl Operations, peer: Peer) -> Result<()> {
        self.tell(peer, |line, due| line.writers.wake(due))
    }

    fn on_send(&mut self, _: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        self.tell(done.peer, |line, _| line.failed_send = line.failed_send.take().or(done.result.clone().err()))?;
        self.give_back(token, done)
    }

    fn on_put(&mut self, _: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        self.give_back(token, done)
    }

    fn on_get(&mut self, _: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        self.give_back(token, done)
    }

    fn on_atomic(&mut self, _: &mut impl Operations, token: Token, _: Peer, old: Result<u64>) -> Result<()> {
        self.complete(token, old.map(|word| Yield { buffer: None, word }))
    }

    fn on_revoke(&mut self, _: &mut impl Operations, token: Token, buffer: Option<Payload>) -> Result<()> {
        self.complete(token, Ok(Yield { buffer, word: 0 }))
    }

    fn on_flush(&mut self, _: &mut impl Operations, token: Token, peer: Peer, result: Result<()>) -> Result<()> {
        self.tell(peer, |line, due| line.on_flush(token, result, due))
    }

    fn on_close(&mut self, _: &mut impl Operations, peer: Peer, result: Result<()>) -> Result<()> {
        self.end(peer, result);
        Ok(())
    }
}
