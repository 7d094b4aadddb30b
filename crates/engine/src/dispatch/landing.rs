//! What becomes of an offer: it lands in the program's buffer, is delivered to `on_recv`, or is refused.

use nearwire_core::stats::Path;
use nearwire_core::{Done, Error, Offer, Operations, PayloadMut, Peer, Rejected, Result, Token};

use super::connection::{Intake, Phase};
use super::hub::{Hub, Notice};
use super::mailbox::Loan;
use super::receiving::Next;
use crate::link::{Link, TransferId};
use crate::protocol::arrivals::Stage;
use crate::protocol::frame::{Envelope, Outcome, Signal};

impl<L: Link> Hub<L> {
    /// Takes over the duty to answer an offer, if it is this endpoint's to answer.
    pub(super) fn claim(&self, offer: Offer) -> Result<TransferId, Rejected<Offer>> {
        if let Err(error) = self.origin.check() {
            return Err(Rejected { error, value: offer });
        }
        let foreign = |value| Rejected { error: Error::invalid("the offer came to another endpoint"), value };
        offer.claim(&*self.mailbox).map(|id| TransferId(id.0)).map_err(foreign)
    }

    pub(super) fn land(
        &mut self,
        offer: Offer,
        into: PayloadMut,
        token: Token,
    ) -> Result<(), Rejected<(Offer, PayloadMut)>> {
        let (peer, tag, len) = (offer.from(), offer.tag(), offer.len());
        if into.len() < len {
            let error =
                Error::TooLarge { len, limit: into.len(), name: "the receive buffer", cure: "pass a longer one" };
            return Err(Rejected { error, value: (offer, into) });
        }
        let id = match self.claim(offer) {
            Ok(id) => id,
            Err(Rejected { error, value }) => return Err(Rejected { error, value: (value, into) }),
        };
        let error = match self.connections.get_mut(peer) {
            None => Error::Closed(peer),
            Some(connection) if connection.phase == Phase::Ending => connection.error(),
            Some(connection) => match connection.arrivals.get_mut(id) {
                None => Error::Cancelled,
                Some(arrival) => {
                    arrival.stage = Stage::Landing(token);
                    self.link.fetch(peer, arrival.source, into);
                    return Ok(());
                }
            },
        };
        let done = Done { peer, tag, len, buffer: Some(into), result: Err(error) };
        self.notices.push_back(Notice::Landed(token, done, id, Outcome::Refused));
        Ok(())
    }

    pub(super) fn deliver_offer(&mut self, offer: Offer) -> Result<()> {
        let (peer, len, limit) = (offer.from(), offer.len(), self.config.max_message);
        let id = self.claim(offer)?;
        if len > limit {
            self.answer(peer, id, Outcome::Refused);
            let cure = "raise it, or give the message a buffer in on_offer";
            return Err(Error::TooLarge { len, limit, name: "Config::max_message", cure });
        }
        if let Some(connection) = self.connections.live(peer) {
            connection.arrivals.deliver(id);
            self.notices.push_back(Notice::Unblocked(peer));
        }
        Ok(())
    }

    /// Takes the peer's first delivery, which the link does not have, one step nearer to `on_recv`.
    pub(super) fn advance_delivery(&mut self, peer: Peer, id: TransferId) -> Result<Next<L::View>> {
        let Some(connection) = self.connections.live(peer) else { return Ok(Next::Handled) };
        let Some(arrival) = connection.arrivals.get_mut(id) else { return Ok(Next::Handled) };
        let (envelope, source) = (arrival.envelope, arrival.source);
        if let Stage::Ready(buffer, path) = std::mem::replace(&mut arrival.stage, Stage::Delivering) {
            self.answer(peer, id, Outcome::Taken(path));
            return Ok(Next::Fetched(envelope, buffer));
        }
        if let Some(view) = self.link.view(peer, source) {
            let keepable = source.len <= self.config.max_kept.saturating_sub(connection.kept);
            return Ok(Next::Lent(envelope, Loan::new(peer, id, view, keepable)));
        }
        match self.alloc(source.len) {
            Ok(buffer) => self.link.fetch(peer, source, buffer.into()),
            Err(error) => {
                self.answer(peer, id, Outcome::Refused);
                return Err(error);
            }
        }
        Ok(Next::Handled)
    }

    /// `on_recv` has had a message in the sender's memory.
    pub(super) fn end_loan(&mut self, loan: &Loan<L::View>) {
        let kept = loan.kept();
        if let Some(connection) = self.connections.live(loan.peer) {
            connection.kept += kept.unwrap_or(0);
        }
        self.answer(loan.peer, loan.id, kept.map_or(Outcome::Taken(Path::ZeroCopy), |_| Outcome::Kept));
        // The sender may be waiting for this very buffer.
        self.link.flush();
    }

    /// The program has dropped a message that it kept in the sender's memory.
    pub(super) fn release(&mut self, peer: Peer, id: TransferId, len: usize) {
        if let Some(connection) = self.connections.live(peer) {
            connection.kept -= len;
            self.signal(peer, Signal::Release(id));
        }
    }

    pub(super) fn on_fetched(&mut self, peer: Peer, id: TransferId, buffer: Option<PayloadMut>, path: Option<Path>) {
        let Some(connection) = self.connections.get_mut(peer) else { return };
        let stopped = if connection.phase == Phase::Ending { Some(connection.error()) } else { None };
        let Some(arrival) = connection.arrivals.get_mut(id) else { return };
        let Envelope { tag, len, .. } = arrival.envelope;
        match (&arrival.stage, buffer, path) {
            (&Stage::Landing(token), buffer, _) => {
                let result = path.map(drop).ok_or_else(|| stopped.unwrap_or(Error::Cancelled));
                let outcome = path.map_or(Outcome::Refused, Outcome::Taken);
                self.notices.push_back(Notice::Landed(token, Done { peer, tag, len, buffer, result }, id, outcome));
            }
            (_, Some(buffer), Some(path)) => {
                arrival.stage = Stage::Ready(buffer, path);
                self.notices.push_back(Notice::Unblocked(peer));
            }
            _ => self.answer_landed(peer, id, Outcome::Refused),
        }
    }

    pub(super) fn on_offer_revoked(&mut self, peer: Peer, id: TransferId) {
        match self.connections.live(peer).and_then(|it| it.arrivals.get_mut(id)).map(|arrival| &arrival.stage) {
            Some(stage) if stage.is_fetching() => self.link.cancel(peer, id),
            Some(Stage::Offered | Stage::Due) => self.answer(peer, id, Outcome::Refused),
            _ => {}
        }
    }

    pub(super) fn cancel_landing(&mut self, peer: Peer, token: Token) {
        let Some(connection) = self.connections.live(peer) else { return };
        for id in connection.arrivals.select(|stage| matches!(stage, Stage::Landing(own) if *own == token)) {
            self.link.cancel(peer, id);
        }
    }

    /// Answers an offer whose fetch is over. If the endpoint is being dropped, nobody will see what came.
    pub(super) fn answer_landed(&mut self, peer: Peer, id: TransferId, outcome: Outcome) {
        let unread =
            self.connections.get(peer).is_some_and(|it| matches!(it.intake, Intake::Unwanted | Intake::Discarding));
        if unread {
            self.discard(peer);
        }
        self.answer(peer, id, if unread { Outcome::Refused } else { outcome });
    }

    /// Tells the sender what became of an offer, unless it has been told.
    pub(super) fn answer(&mut self, peer: Peer, id: TransferId, outcome: Outcome) {
        let Some(connection) = self.connections.get_mut(peer) else { return };
        let Some(arrival) = connection.arrivals.remove(id) else { return };
        if outcome != Outcome::Refused {
            connection.limits.counters.received(arrival.envelope.class, arrival.envelope.len);
        }
        // Later messages, or the peer's close, may have waited for this one.
        if !connection.queue.is_empty() || connection.arrivals.is_delivering() || !connection.farewell.peer_may_send() {
            self.notices.push_back(Notice::Unblocked(peer));
        }
        self.signal(peer, Signal::Finish(id, outcome));
    }
}
