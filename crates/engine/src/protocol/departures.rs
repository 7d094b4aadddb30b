//! The sender's side of large messages, and the flushes that wait for them.

use std::collections::VecDeque;

use nearwire_core::Token;
use rustc_hash::FxHashMap;

use super::Violation;
use super::credit::{Credits, Position};
use super::frame::{Envelope, Outcome};
use crate::link::TransferId;

/// A large message that has been offered, and has not completed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Departure {
    pub(crate) envelope: Envelope,
    pub(crate) token: Token,
    pub(crate) revoked: bool,
    /// The receiver's answer.
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Debug)]
struct Flush {
    token: Token,
    position: Position,
    /// The first transfer that came after it.
    before: TransferId,
    /// How many transfers between the previous flush and this one are open.
    open: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Departures {
    next: TransferId,
    open: FxHashMap<TransferId, Departure>,
    /// Completed messages that the receiver still reads in place.
    kept: rustc_hash::FxHashSet<TransferId>,
    flushes: VecDeque<Flush>,
    /// How many open transfers came after the last flush.
    unflushed: usize,
    bytes: u64,
}

impl Departures {
    /// The length of all open messages.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn start(&mut self, envelope: Envelope, token: Token) -> TransferId {
        let id = self.next;
        self.next.0 += 1;
        self.open.insert(id, Departure { envelope, token, revoked: false, outcome: None });
        self.unflushed += 1;
        self.bytes += envelope.len as u64;
        id
    }

    /// Marks the unanswered offers that carry `token`, and returns them.
    pub(crate) fn revoke(&mut self, token: Token) -> Vec<TransferId> {
        let wanted = self.open.iter_mut().filter(|(_, it)| it.token == token && it.outcome.is_none() && !it.revoked);
        let revoke = |(&id, departure): (_, &mut Departure)| {
            departure.revoked = true;
            id
        };
        wanted.map(revoke).collect()
    }

    pub(crate) fn on_finish(&mut self, id: TransferId, outcome: Outcome) -> Result<(), Violation> {
        let departure = self.open.get_mut(&id).filter(|departure| departure.outcome.is_none());
        departure.ok_or(Violation("it answered an offer that is not open"))?.outcome = Some(outcome);
        if outcome == Outcome::Kept {
            self.kept.insert(id);
        }
        Ok(())
    }

    pub(crate) fn on_release(&mut self, id: TransferId) -> Result<(), Violation> {
        if self.kept.remove(&id) { Ok(()) } else { Err(Violation("it released a message that it had not kept")) }
    }

    /// Removes a message whose completion is due, unless that has been done.
    pub(crate) fn complete(&mut self, id: TransferId) -> Option<Departure> {
        let departure = self.open.remove(&id)?;
        let flush = self.flushes.partition_point(|flush| flush.before <= id);
        *self.flushes.get_mut(flush).map_or(&mut self.unflushed, |flush| &mut flush.open) -= 1;
        self.bytes -= departure.envelope.len as u64;
        Some(departure)
    }

    /// Returns whether no open flush waits for `position` already.
    pub(crate) fn flush(&mut self, token: Token, position: Position) -> bool {
        let is_new = self.flushes.back().is_none_or(|last| last.position != position);
        let open = std::mem::take(&mut self.unflushed);
        self.flushes.push_back(Flush { token, position, before: self.next, open });
        is_new
    }

    /// The oldest flush, if all that went before it is done.
    pub(crate) fn pop_flushed(&mut self, credits: &Credits) -> Option<Token> {
        self.flushes.front().filter(|flush| flush.open == 0 && credits.has_confirmed(flush.position))?;
        self.flushes.pop_front().map(|flush| flush.token)
    }

    /// The flushes that will never be done. Call it when no message is open.
    pub(crate) fn abandon_flushes(&mut self) -> impl Iterator<Item = Token> {
        self.flushes.drain(..).map(|flush| flush.token)
    }
}
