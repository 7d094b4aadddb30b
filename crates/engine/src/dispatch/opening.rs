//! From a dial or a call to an open connection.

use nearwire_core::stats::Counters;
use nearwire_core::{Address, Counter, Error, Peer, Place, Result};
use zerocopy::IntoBytes;

use super::connection::Phase;
use super::hub::{Hub, Notice};
use crate::control::{Call, Caller, LineId, News, Proposal, Terms};
use crate::link::{Limits, Link, Meeting};
use crate::protocol::credit::Receipts;
use crate::protocol::frame::{OFFER, OfferFrame};

impl<L: Link> Hub<L> {
    pub(super) fn dial(&mut self, to: &Address) -> Result<Peer> {
        self.origin.check()?;
        let own = self.control.address();
        if to.scheme() != own.scheme() {
            let (own, wanted) = (own.scheme(), to.scheme());
            return Err(Error::invalid(format_args!(
                "cannot dial {to} from an endpoint on {own}: open one on {wanted}"
            )));
        }
        self.transport.accepts(to.place())?;
        if self.shutdown.is_some() {
            return Err(Error::invalid(format_args!("cannot dial {to}: the endpoint is shutting down")));
        }
        let aliases = self.control.aliases(to);
        let existing = self.latest_at(&aliases).and_then(|peer| self.connections.get_mut(peer));
        if let Some(connection) = existing.filter(|connection| connection.may_send()) {
            connection.known = true;
            return Ok(connection.peer);
        }

        let connection = self.connections.add(to, self.config.window, self.first_counters())?;
        let peer = connection.peer;
        connection.known = true;
        self.by_place.extend(aliases.iter().map(|alias| (alias.clone(), peer)));
        let is_own = self.control.aliases(own).iter().any(|own| aliases.contains(own));
        (connection.aliases, connection.is_itself) = (aliases, is_own);
        if self.choices.is_empty() {
            self.start_dial(peer, None)
        } else {
            self.propose_next(peer)
        }
        Ok(peer)
    }

    /// Where a new connection counts what is sent before it is up.
    fn first_counters(&self) -> Counters {
        if self.choices.is_empty() { self.link.counters().clone() } else { Counters::detached(self.transport) }
    }

    pub(super) fn start_dial(&mut self, peer: Peer, proposal: Option<Proposal>) {
        let Some(connection) = self.connections.live(peer) else { return };
        let started = if connection.is_itself {
            let window = self.config.window;
            let parameters = self.link.prepare(peer, Meeting::Itself);
            parameters.and_then(|parameters| self.establish(peer, Terms { window, parameters }))
        } else {
            self.control.dial(peer, &connection.address, proposal).map(|line| connection.line = Some(line))
        };
        started.unwrap_or_else(|error| self.fail_dial(peer, error));
    }

    fn latest_at(&self, aliases: &[Place]) -> Option<Peer> {
        aliases.iter().filter_map(|alias| self.by_place.get(alias)).max().copied()
    }

    /// Acts on all that has happened on the control sockets.
    #[cold]
    pub(super) fn poll_control(&mut self) {
        self.link.counters().add(Counter::SystemCalls, 1);
        self.control.poll();
        self.link.tick();
        while let Some(news) = self.control.next() {
            match news {
                News::Caller(line, caller) => self.on_caller(line, &caller),
                News::Terms(peer, terms) => self.on_terms(peer, terms).unwrap_or_else(|error| self.fail(peer, error)),
                News::Call(peer, _) if !self.connections.live(peer).is_some_and(|it| it.has_link()) => {}
                News::Call(peer, Call::Ping) => self.link.on_asked(peer),
                News::Call(peer, Call::Pong) => self.link.on_awake(peer),
                News::HungUp(peer, last_words) => self.on_hung_up(peer, last_words),
                News::Objection(peer, objection) => self.on_objection(peer, &objection),
                News::Failed(peer, error) => self.fail_dial(peer, error),
            }
        }
    }

    fn on_caller(&mut self, line: LineId, caller: &Caller) {
        let aliases = self.control.aliases_of_caller(line, caller);
        let address = self.control.address_of_caller(line, caller);
        let counters = self.first_counters();
        let connection = match self.latest_at(&aliases).and_then(|peer| self.connections.get_mut(peer)) {
            Some(own_dial) if own_dial.phase == Phase::Dialling => {
                if self.control.outranks(caller) {
                    return self.control.defer(line);
                }
                own_dial.line.inspect(|&line| self.control.close(line, None));
                own_dial
            }
            // The caller has given that transport up, and this side is about to hear so.
            Some(last) if last.choice.is_some() && last.phase != Phase::Ending => return self.control.defer(line),
            _ if self.shutdown.is_some() => {
                return self.control.close(line, Some("the endpoint there is shutting down"));
            }
            _ => match self.connections.add(&address, self.config.window, counters) {
                Ok(connection) => connection,
                Err(error) => return self.control.close(line, Some(&error.to_string())),
            },
        };
        let peer = connection.peer;
        (connection.phase, connection.line) = (Phase::Answering, Some(line));
        self.control.admit(line, peer);
        for alias in aliases {
            self.by_place.entry(alias.clone()).or_insert(peer);
            connection.aliases.push(alias);
        }
        let accepted = caller.proposal.as_ref().map_or(Ok(()), |proposal| self.accept_proposal(peer, proposal));
        let terms = accepted.and_then(|()| self.terms(peer, line, Phase::Answering));
        terms.and_then(|terms| self.control.state_terms(line, &terms)).unwrap_or_else(|error| self.fail(peer, error));
    }

    fn terms(&mut self, peer: Peer, line: LineId, phase: Phase) -> Result<Terms> {
        let socket = self.control.socket(line);
        let meeting = if phase == Phase::Dialling { Meeting::Dialled(socket) } else { Meeting::Answered(socket) };
        Ok(Terms { window: self.config.window, parameters: self.link.prepare(peer, meeting)? })
    }

    fn on_terms(&mut self, peer: Peer, theirs: Terms) -> Result<()> {
        match self.connections.live(peer).map(|connection| (connection.phase, connection.line)) {
            Some((Phase::Dialling, Some(line))) => {
                let own = self.terms(peer, line, Phase::Dialling)?;
                self.establish(peer, theirs)?;
                self.control.state_terms(line, &own)
            }
            Some(_) => self.establish(peer, theirs),
            None => Ok(()),
        }
    }

    fn establish(&mut self, peer: Peer, theirs: Terms) -> Result<()> {
        let mut limits = self.link.establish(peer, theirs.parameters)?;
        limits.window = self.config.window.min(theirs.window).min(limits.window);
        match self.connections.live(peer) {
            Some(connection) if connection.choice.is_some() && !connection.is_itself => self.start_trial(peer, limits),
            _ => self.commit(peer, limits),
        }
        Ok(())
    }

    /// From here on the link carries the connection, or else that fails.
    pub(super) fn commit(&mut self, peer: Peer, limits: Limits) {
        let Some(connection) = self.connections.live(peer) else { return };
        connection.credits.set_window(limits.window);
        connection.receipts = Receipts::new(limits.window);
        if connection.choice.take().is_some() {
            limits.counters.absorb(&connection.limits.counters);
        }
        (connection.phase, connection.known, connection.limits) = (Phase::Established, true, limits);
        for early in connection.early_offers.drain(..) {
            let frame = OfferFrame::new(early.envelope, self.link.expose(peer, early.id, early.payload));
            let frames = connection.requests.held().filter(|_| early.is_held).unwrap_or(&mut connection.backlog);
            frames.bytes_mut()[early.frame_at..][..OFFER].copy_from_slice(frame.as_bytes());
        }
        // A peer that has restarted replaces its earlier self, whose end may not have been noticed yet.
        for alias in &connection.aliases {
            self.by_place.entry(alias.clone()).and_modify(|latest| *latest = peer.max(*latest)).or_insert(peer);
        }
        tracing::debug!(%peer, address = %connection.address, "connected");
        self.notices.push_back(Notice::Connected(peer));
        self.send_early_grants(peer);
        self.wait_on_link(peer);
    }

    /// The handler is about to hear of the connection, so its messages may follow.
    pub(super) fn announce(&mut self, peer: Peer) {
        if let Some(connection) = self.connections.live(peer) {
            connection.phase = Phase::Open;
            self.notices.push_front(Notice::Unblocked(peer));
            self.review_sends(peer);
        }
    }
}
