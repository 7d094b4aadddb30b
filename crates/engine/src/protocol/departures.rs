//! The sender's side of large messages.

use nearwire_core::Token;
use rustc_hash::FxHashMap;

use super::Violation;
use super::flushes::Epoch;
use super::frame::{Envelope, Outcome};
use crate::link::TransferId;

/// A large message that has been offered, and has not completed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Departure {
    pub(crate) envelope: Envelope,
    pub(crate) token: Token,
    pub(crate) epoch: Epoch,
    pub(crate) revoked: bool,
    /// The receiver's answer.
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Debug, Default)]
pub(crate) struct Departures {
    next: TransferId,
    open: FxHashMap<TransferId, Departure>,
    /// Completed messages that the receiver still reads in place.
    kept: rustc_hash::FxHashSet<TransferId>,
    bytes: u64,
}

impl Departures {
    /// The length of all open messages.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn start(&mut self, envelope: Envelope, token: Token, epoch: Epoch) -> TransferId {
        let id = self.next;
        self.next.0 += 1;
        self.open.insert(id, Departure { envelope, token, epoch, revoked: false, outcome: None });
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
        self.bytes -= departure.envelope.len as u64;
        Some(departure)
    }
}
