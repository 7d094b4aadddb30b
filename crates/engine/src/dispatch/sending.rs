//! Messages, offers and flushes, and their completions.

use nearwire_core::stats::Path;
use nearwire_core::sys::Origin;
use nearwire_core::{Class, Counter, Done, Error, MAX_SEND, Operations, Payload, Peer, Rejected, Result, Token};
use zerocopy::IntoBytes;

use super::connection::{Connection, Connections, EarlyOffer, Phase};
use super::hub::{Hub, Notice};
use crate::link::{Link, Space, Ticket, TransferId};
use crate::protocol::Violation;
use crate::protocol::credit::OFFER_COST;
use crate::protocol::frame::{self, Envelope, Header, OfferFrame, Outcome, Signal};

impl<L: Link> Hub<L> {
    #[inline(always)]
    pub(super) fn send_small(&mut self, to: Peer, tag: u64, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        let envelope = Envelope { tag, len, class: self.class };
        if let Some(connection) = self.connections.get_mut(to)
            && len <= MAX_SEND
            && connection.sends_through()
            && connection.farewell.may_send()
            && connection.credits.has_room()
            && !self.origin.is_inherited()
            && let Some(space) = self.link.reserve(to, envelope.size())
        {
            space.write(
                #[inline(always)]
                |frame| frame::write_message(frame, envelope, fill),
            );
            connection.credits.spend(envelope.size());
            connection.limits.counters.sent(envelope.class, Path::Inline, len);
            return Ok(());
        }
        self.queue_small(to, tag, len, fill)
    }

    #[cold]
    #[inline(never)]
    fn queue_small(&mut self, to: Peer, tag: u64, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        let envelope = Envelope { tag, len, class: self.class };
        if len > MAX_SEND {
            return Err(Error::TooLarge { len, limit: MAX_SEND, name: "MAX_SEND", cure: "use send_owned" });
        }
        self.admit_send(to)?;
        self.send_admitted(to, envelope, fill);
        Ok(())
    }

    /// Sends a small message for which there was room.
    pub(super) fn send_admitted(&mut self, to: Peer, envelope: Envelope, fill: impl FnOnce(&mut [u8])) {
        let path = self.append_in_order(to, envelope.size(), |frame| frame::write_message(frame, envelope, fill));
        if let Some(connection) = self.connections.live(to) {
            connection.credits.spend(envelope.size());
            connection.limits.counters.sent(envelope.class, path, envelope.len);
        }
    }

    /// The connection, if it accepts a message now.
    #[inline]
    pub(super) fn admit_send(&mut self, to: Peer) -> Result<&mut Connection> {
        Self::admit(&mut self.connections, self.origin, self.class, to)
    }

    /// The same, with no borrow of the rest of the hub.
    #[inline(always)]
    pub(super) fn admit(
        connections: &mut Connections,
        origin: Origin,
        class: Class,
        to: Peer,
    ) -> Result<&mut Connection> {
        origin.check()?;
        let Some(connection) = connections.get_mut(to) else { return Err(Error::Closed(to)) };
        if !connection.may_send() {
            return Err(connection.error());
        }
        if connection.credits.has_room() {
            return Ok(connection);
        }
        if connection.credits.refuse() {
            connection.limits.counters.add_for(class, Counter::WindowStalls, 1);
        }
        Err(Error::NoRoom(to))
    }

    pub(super) fn send_payload(
        &mut self,
        to: Peer,
        tag: u64,
        data: Payload,
        token: Token,
    ) -> Result<(), Rejected<Payload>> {
        let lend_from = match self.admit_send(to) {
            Ok(connection) => connection.limits.lend_from,
            Err(error) => return Err(Rejected { error, value: data }),
        };
        let len = data.len();
        if len > MAX_SEND || (len >= lend_from && data.location().is_some()) {
            self.offer(to, Envelope { tag, len, class: self.class }, data, token);
        } else {
            let result = self.send(to, tag, &data);
            self.notices.push_back(Notice::Sent(token, Done { peer: to, tag, len, buffer: Some(data), result }));
        }
        Ok(())
    }

    fn offer(&mut self, to: Peer, envelope: Envelope, payload: Payload, token: Token) {
        let connection = self.connections.get_mut(to).expect("the send was admitted");
        connection.credits.spend(OFFER_COST);
        connection.limits.counters.add_for(envelope.class, Counter::Offers, 1);
        let id = connection.departures.start(envelope, token, connection.flushes.begin());
        let ticket = if connection.is_linked() {
            self.link.expose(to, id, payload)
        } else {
            let held = connection.requests.held();
            let (frame_at, is_held) = (held.as_deref().unwrap_or(&connection.backlog).len(), held.is_some());
            connection.early_offers.push(EarlyOffer { id, envelope, payload, frame_at, is_held });
            Ticket::default()
        };
        self.post_in_order(to, OfferFrame::new(envelope, ticket).as_bytes());
    }

    pub(super) fn start_flush(&mut self, peer: Peer, token: Token) -> Result<()> {
        self.origin.check()?;
        let connection = self.connections.get_mut(peer).ok_or(Error::Closed(peer))?;
        if connection.phase == Phase::Ending {
            return Err(connection.error());
        }
        let position = connection.credits.sent();
        let is_new = connection.flushes.start(token, position);
        if is_new && !connection.credits.has_confirmed(position) {
            self.signal(peer, Signal::Ask(position));
        }
        self.review_sends(peer);
        self.push();
        Ok(())
    }

    pub(super) fn revoke_offers(&mut self, peer: Peer, token: Token) {
        let revoked = self.connections.live(peer).map(|connection| connection.departures.revoke(token));
        for id in revoked.into_iter().flatten() {
            self.post_in_order(peer, Header::from(Signal::Revoke(id)).as_bytes());
        }
    }

    pub(super) fn on_finish(&mut self, peer: Peer, id: TransferId, outcome: Outcome) -> Result<(), Violation> {
        let Some(connection) = self.connections.live(peer) else { return Ok(()) };
        connection.departures.on_finish(id, outcome)?;
        match outcome {
            Outcome::Kept => self.complete_send(peer, id, None),
            _ => self.link.retract(peer, id),
        }
        Ok(())
    }

    /// Completes a large send, unless the receiver kept it and so it has completed already.
    pub(super) fn complete_send(&mut self, peer: Peer, id: TransferId, buffer: Option<Payload>) {
        let Some(connection) = self.connections.get_mut(peer) else { return };
        let Some(departure) = connection.departures.complete(id) else { return };
        connection.flushes.end(departure.epoch);
        let Envelope { tag, len, class } = departure.envelope;
        let path = match departure.outcome {
            Some(Outcome::Taken(path)) => Ok(path),
            Some(Outcome::Kept) => Ok(Path::ZeroCopy),
            Some(Outcome::Refused) if departure.revoked => Err(Error::Cancelled),
            Some(Outcome::Refused) => Err(Error::Declined),
            None => Err(connection.error()),
        };
        let result = path.map(|path| connection.limits.counters.sent(class, path, len));
        self.notices.push_back(Notice::Sent(departure.token, Done { peer, tag, len, buffer, result }));
        self.review_sends(peer);
    }

    /// Reports the flushes that are done, and room that has opened.
    pub(super) fn review_sends(&mut self, peer: Peer) {
        let Some(connection) = self.connections.get_mut(peer).filter(|it| it.phase == Phase::Open) else { return };
        while let Some(token) = connection.flushes.pop_done(&connection.credits) {
            self.notices.push_back(Notice::Flushed(token, peer, connection.failure.clone().map_or(Ok(()), Err)));
        }
        if connection.may_send() && connection.credits.take_reopened() {
            self.notices.push_back(Notice::Room(peer));
        }
    }
}
