//! The incoming stream: signals and orders at once, and everything else in its turn.

use std::sync::Arc;

use bytes::BytesMut;
use nearwire_core::provider::OfferId;
use nearwire_core::{MAX_SEND, Offer, PayloadMut, Peer, Result};

use super::connection::{Intake, Phase};
use super::hub::Hub;
use super::mailbox::Loan;
use crate::link::Link;
use crate::protocol::Violation;
use crate::protocol::credit::OFFER_COST;
use crate::protocol::frame::{Envelope, Frame, Outcome, Signal};
use crate::protocol::order::Order;

/// What a peer has next for the handler.
pub(super) enum Next<V> {
    /// A message that had to wait, as a whole frame.
    Queued(Envelope, BytesMut),
    Offer(Offer),
    /// A message in the sender's own memory.
    Lent(Envelope, Loan<V>),
    /// A large message in a buffer of its own.
    Fetched(Envelope, PayloadMut),
    /// Nothing to show, but look again.
    Handled,
}

impl<L: Link> Hub<L> {
    /// Takes at most one frame off `input`. Returns whether it joined the peer's queue.
    pub(super) fn take_frame(&mut self, peer: Peer, input: &mut &[u8]) -> bool {
        self.try_take_frame(peer, input).unwrap_or_else(|violation| {
            self.end(peer, Err(violation.into()));
            false
        })
    }

    fn try_take_frame(&mut self, peer: Peer, input: &mut &[u8]) -> Result<bool, Violation> {
        let Some(connection) = self.connections.live(peer).filter(|it| it.has_link()) else {
            *input = &[];
            return Ok(false);
        };
        if connection.inflow.is_open() {
            return self.take_inflow(peer, input).map(|()| false);
        }
        connection.queue.borrow_from(&mut self.spare_queue);
        let frame = connection.queue.gather(input, &mut self.scratch)?;
        connection.queue.return_to(&mut self.spare_queue);
        match frame {
            None => return Ok(false),
            Some(Frame::Signal(Signal::Trial(leg))) => return self.on_leg(peer, leg).map(|()| false),
            Some(_) if !connection.is_linked() => return Err(Violation("it sent before the link had been tried")),
            Some(Frame::Signal(signal)) => return self.on_signal(peer, signal).map(|()| false),
            Some(Frame::Order { verb, word, .. }) => {
                return self.on_order(peer, Order::parse(verb, word, &self.scratch)?).map(|()| false);
            }
            Some(_) if !connection.farewell.peer_may_send() => return Err(Violation("it sent after its close")),
            Some(Frame::Message(_)) => {}
            Some(Frame::Offer(envelope, ticket)) => connection.arrivals.on_offer(envelope, ticket),
            Some(Frame::Close) => connection.farewell.on_close_arrived(),
        }
        Ok(true)
    }

    fn on_signal(&mut self, peer: Peer, signal: Signal) -> Result<(), Violation> {
        let Some(connection) = self.connections.live(peer) else { return Ok(()) };
        match signal {
            Signal::Credit(position) => {
                connection.credits.confirm(position)?;
                self.review_sends(peer);
            }
            Signal::Ask(position) => connection.receipts.ask(position),
            Signal::Finish(id, outcome) => self.on_finish(peer, id, outcome)?,
            Signal::Release(id) => {
                connection.departures.on_release(id)?;
                self.link.retract(peer, id);
            }
            Signal::Revoke(id) => self.on_offer_revoked(peer, id),
            Signal::Unread => connection.failure = Some(connection.broken("the peer has let go with messages unread")),
            Signal::Confirm => {
                connection.farewell.on_confirm()?;
                self.wait_on_link(peer);
            }
            Signal::Trial(_) => unreachable!("that comes before the connection has signals"),
        }
        Ok(())
    }

    /// The first thing in the peer's order, unless it is paused, blocked or has nothing.
    pub(super) fn next_in_order(&mut self, peer: Peer) -> Result<Option<Next<L::View>>> {
        let open = self.connections.get_mut(peer).filter(|it| it.phase == Phase::Open && it.intake != Intake::Paused);
        let Some(connection) = open else { return Ok(None) };
        let wanted = connection.intake == Intake::Flowing;
        if let Some(arrival) = connection.arrivals.next_delivery() {
            let id = arrival.source.id;
            return match wanted {
                _ if arrival.stage.is_fetching() => Ok(None),
                true => self.advance_delivery(peer, id).map(Some),
                false => {
                    self.discard(peer);
                    self.answer(peer, id, Outcome::Refused);
                    Ok(Some(Next::Handled))
                }
            };
        }
        let Some((frame, bytes)) = connection.queue.pop() else { return Ok(None) };
        connection.queue.return_to(&mut self.spare_queue);
        match frame {
            Frame::Message(envelope) => {
                connection.receipts.consume(bytes.len());
                if wanted {
                    connection.limits.counters.received(envelope.class, envelope.len);
                    return Ok(Some(Next::Queued(envelope, bytes)));
                }
                self.discard(peer);
            }
            Frame::Offer(Envelope { tag, len, .. }, _) => {
                connection.receipts.consume(OFFER_COST);
                match connection.arrivals.present() {
                    Some(id) if wanted && len > MAX_SEND => {
                        let sink = Arc::clone(&self.mailbox);
                        return Ok(Some(Next::Offer(Offer::new(peer, OfferId(id.0), tag, len, sink))));
                    }
                    // A small buffer that is lent rather than copied: the program sees only the message.
                    Some(id) => connection.arrivals.deliver(id),
                    None if wanted => {}
                    None => self.discard(peer),
                }
            }
            Frame::Close => connection.farewell.on_close_reached(),
            Frame::Signal(_) | Frame::Order { .. } => unreachable!("these do not queue"),
        }
        Ok(Some(Next::Handled))
    }

    /// Tells the peer, before it can get any credit for it, that a message was thrown away.
    pub(super) fn discard(&mut self, peer: Peer) {
        if let Some(connection) = self.connections.live(peer).filter(|it| it.intake == Intake::Unwanted) {
            connection.intake = Intake::Discarding;
            self.signal(peer, Signal::Unread);
        }
    }

    /// Gives the peer credit, if enough is due.
    #[inline]
    pub(super) fn give_credit(&mut self, peer: Peer) {
        if let Some(position) = self.connections.get_mut(peer).and_then(|it| it.receipts.take_report()) {
            self.signal(peer, Signal::Credit(position));
        }
    }
}
