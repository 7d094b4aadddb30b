//! From a close, a failure or a hang-up to the last callback.

use nearwire_core::{Error, Peer, Result};
use zerocopy::IntoBytes;

use super::connection::{Intake, Phase};
use super::hub::{Hub, Notice};
use crate::link::Link;
use crate::protocol::arrivals::Stage;
use crate::protocol::backlog::Backlog;
use crate::protocol::frame::{Header, Outcome, Signal};

const ABORTED: &str = "the peer aborted the connection";

impl<L: Link> Hub<L> {
    pub(super) fn start_close(&mut self, peer: Peer) {
        nearwire_core::Operations::resume(self, peer);
        if self.connections.live(peer).is_some_and(|connection| connection.farewell.close()) {
            self.post_in_order(peer, Header::CLOSE.as_bytes());
        }
    }

    /// Answers the peer's close once nothing before it is open, so that a reply to its last message can still be sent.
    pub(super) fn advance_close(&mut self, peer: Peer) {
        let Some(connection) = self.connections.live(peer) else { return };
        if !connection.farewell.is_reached() || !connection.arrivals.is_empty() {
            return;
        }
        // The peer lets go once it has this side's confirmation, so one-sided operations must be over both ways.
        let is_quiet = connection.replies.is_empty() && !connection.credits.has_accesses();
        is_quiet.then(|| connection.farewell.confirm());
        self.start_close(peer);
        if is_quiet {
            self.signal(peer, Signal::Confirm);
            self.wait_on_link(peer);
        }
    }

    /// Something that the peer's close may have waited for is over. It goes on after the callbacks that are owed.
    #[inline]
    pub(super) fn review_close(&mut self, peer: Peer) {
        if self.connections.live(peer).is_some_and(|connection| connection.farewell.is_reached()) {
            self.notices.push_back(Notice::Unblocked(peer));
        }
    }

    /// Starts to close every connection, and takes no new one.
    pub(super) fn start_shutdown(&mut self) {
        self.shutdown.get_or_insert(Ok(()));
        for peer in self.connections.peers() {
            match self.connections.get(peer) {
                Some(connection) if connection.known => self.start_close(peer),
                _ => self.end(peer, Err(Error::Aborted)),
            }
        }
    }

    /// Nobody reads the peer's messages any more: refuses what was offered, and what is still to come.
    pub(super) fn stop_reading(&mut self, peer: Peer) {
        let Some(connection) = self.connections.live(peer).filter(|it| it.intake != Intake::Discarding) else { return };
        connection.intake = Intake::Unwanted;
        connection.arrivals.select(Stage::is_fetching).into_iter().for_each(|id| self.link.cancel(peer, id));
        for id in connection.arrivals.select(|stage| matches!(stage, Stage::Offered)) {
            self.answer(peer, id, Outcome::Refused);
        }
        self.notices.push_back(Notice::Unblocked(peer));
    }

    pub(super) fn on_hung_up(&mut self, peer: Peer, last_words: Option<String>) {
        let Some(connection) = self.connections.live(peer) else { return };
        connection.line.take().inspect(|&line| self.control.close(line, None));
        connection.last_words = last_words;
        if connection.has_link() { self.link.hang_up(peer) } else { self.on_ended(peer) }
    }

    pub(super) fn on_objection(&mut self, peer: Peer, objection: &str) {
        let Some(connection) = self.connections.live(peer) else { return };
        connection.line.take().inspect(|&line| self.control.close(line, Some(objection)));
        let error = connection.broken(objection);
        self.fail(peer, error);
    }

    pub(super) fn on_link_failed(&mut self, peer: Peer, error: Error) {
        let Some(connection) = self.connections.live(peer) else { return };
        // A peer that has let go leaves this side's last words unacknowledged, which is not the cause of anything.
        if connection.farewell.is_over() || connection.last_words.is_some() {
            return self.on_ended(peer);
        }
        let error = if let Error::System { message, .. } = error { connection.broken(&message) } else { error };
        self.fail(peer, error);
    }

    /// The peer has gone, and all that it sent has been read.
    pub(super) fn on_ended(&mut self, peer: Peer) {
        let Some(connection) = self.connections.live(peer) else { return };
        if connection.farewell.is_over() {
            return self.end(peer, Ok(()));
        }
        let reason = connection.last_words.as_deref();
        let error = connection.broken(reason.unwrap_or("the peer's process ended without closing the connection"));
        if reason == Some(ABORTED) { self.end(peer, Err(error)) } else { self.fail(peer, error) }
    }

    /// Lets go of the connection, with no more help from the peer.
    pub(super) fn end(&mut self, peer: Peer, result: Result<()>) {
        let Some(connection) = self.connections.live(peer) else { return };
        tracing::debug!(%peer, address = %connection.address, ?result, "disconnecting");
        let last_words = result.as_ref().err().map(|error| match error {
            Error::Aborted => ABORTED.to_owned(),
            Error::TimedOut(limit) => format!("the peer stopped waiting for the close to be confirmed after {limit:?}"),
            error => format!("the peer gave up: {error}"),
        });
        connection.line.take().inspect(|&line| self.control.close(line, last_words.as_deref()));
        connection.failure = connection.failure.take().or(result.err());
        let is_disconnected = std::mem::replace(&mut connection.phase, Phase::Ending) == Phase::Retreating;
        connection.queue.clear();
        connection.backlog = Backlog::default();
        for alias in &connection.aliases {
            if self.by_place.get(alias) == Some(&peer) {
                self.by_place.remove(alias);
            }
        }
        connection.granted.drain().for_each(|(region, _)| self.regions.forget_peer(region, peer));
        if !is_disconnected {
            self.link.disconnect(peer);
        }
    }

    /// The link has given back all that it held. Completes the rest, and then reports the end.
    pub(super) fn on_gone(&mut self, peer: Peer) {
        let Some(connection) = self.connections.get_mut(peer) else { return };
        if connection.phase == Phase::Retreating {
            return self.propose_next(peer);
        }
        let requests = std::mem::take(&mut connection.requests);
        for early in std::mem::take(&mut connection.early_offers) {
            self.complete_send(peer, early.id, Some(early.payload));
        }
        requests.abandon().for_each(|job| self.complete_access(peer, job, None));
        let Some(connection) = self.connections.get_mut(peer) else { return };
        if !connection.known {
            return self.connections.remove(peer);
        }
        let result = connection.failure.clone().map_or(Ok(()), Err);
        let flushes = connection.flushes.abandon();
        self.notices.extend(flushes.map(|token| Notice::Flushed(token, peer, result.clone())));
        if let Some(verdict @ Ok(())) = &mut self.shutdown {
            verdict.clone_from(&result);
        }
        self.notices.push_back(Notice::Closed(peer, result));
    }
}
