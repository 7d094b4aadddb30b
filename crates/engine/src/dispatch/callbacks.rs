//! One turn of an endpoint: everything that calls the handler.
//!
//! Each event leaves its queue before its callback runs, and what must follow a callback is noted beforehand. So an
//! error or a panic loses nothing, and repeats nothing.

use nearwire_core::provider::Keep;
use nearwire_core::{Handler, Message, Payload, Peer, Result};

use super::Engine;
use super::hub::Notice;
use super::mailbox::Loan;
use super::receiving::Next;
use crate::link::Link;
use crate::protocol::frame;

/// Bounds a turn, so that a flood cannot starve completions, the control sockets or the program's own loop.
const RUNS_PER_TURN: usize = 32;

/// What must be done after the callback that is running.
#[derive(Debug)]
pub(super) enum Sequel<V> {
    EndLoan(Loan<V>),
    Forget(Peer),
}

struct Keeper<F>(F);

impl<F: Fn() -> Option<Payload>> Keep for Keeper<F> {
    fn keep(&self) -> Option<Payload> {
        self.0()
    }
}

impl<L: Link> Engine<L> {
    /// Returns whether the link moved anything.
    #[inline]
    pub(super) fn turn(&mut self, handler: &mut impl Handler) -> Result<bool> {
        if self.sequel.is_some() {
            self.run_sequel();
        }
        if self.hub.mailbox.has_mail() {
            self.hub.read_mail();
        }
        self.hub.push();
        // Moving the whole result would make the processor wait for every store before it, the peer's cache lines among them.
        match self.dispatch(handler) {
            Ok(moved) => {
                self.hub.push();
                Ok(moved | std::mem::take(&mut self.hub.has_more_to_write))
            }
            Err(error) => {
                self.hub.push();
                Err(error)
            }
        }
    }

    #[inline]
    fn dispatch(&mut self, handler: &mut impl Handler) -> Result<bool> {
        if !self.hub.notices.is_empty() {
            self.notify(handler)?;
        }
        let mut runs = 0;
        while runs < RUNS_PER_TURN {
            if self.run_of.is_none() {
                (self.run_of, self.run_read) = (self.hub.link.receive(&mut self.inbox), 0);
            }
            let Some(peer) = self.run_of else { break };
            self.read_run(peer, handler)?;
            runs += 1;
        }
        let moved = self.hub.link.poll();
        while let Some(event) = self.hub.link.event() {
            self.hub.on_event(event);
        }
        if self.hub.regions.are_revoking() {
            self.hub.finish_revokes();
        }
        if !self.hub.notices.is_empty() {
            self.notify(handler)?;
        }
        Ok(moved || runs > 0)
    }

    #[inline]
    fn read_run(&mut self, peer: Peer, handler: &mut impl Handler) -> Result<()> {
        let mut at = self.run_read;
        loop {
            let run = self.inbox.as_ref();
            while let Some((envelope, bytes, size)) = frame::whole_message(&run[at..])
                && let Some(connection) = self.hub.connections.get_mut(peer)
                && connection.reads_through()
            {
                connection.receipts.consume(size);
                connection.limits.counters.received(envelope.class, envelope.len);
                at += size;
                self.run_read = at;
                self.callbacks += 1;
                handler.on_recv(&mut self.hub, Message::new(peer, envelope.tag, bytes, None))?;
            }
            if at == run.len() {
                self.run_of = None;
                self.hub.give_credit(peer);
                return Ok(());
            }
            let mut rest = &run[at..];
            let queued = self.hub.take_frame(peer, &mut rest);
            at = run.len() - rest.len();
            self.run_read = at;
            if queued {
                self.serve(peer, handler)?;
            }
        }
    }

    /// Hands over what waits in the peer's order, until it is blocked or empty.
    #[inline(never)]
    fn serve(&mut self, peer: Peer, handler: &mut impl Handler) -> Result<()> {
        while let Some(next) = self.hub.next_in_order(peer)? {
            self.callbacks += usize::from(!matches!(next, Next::Handled));
            match next {
                Next::Handled => {}
                Next::Offer(offer) => handler.on_offer(&mut self.hub, offer)?,
                Next::Queued(envelope, frame) => {
                    let bytes = &frame[envelope.start()..][..envelope.len];
                    handler.on_recv(&mut self.hub, Message::new(peer, envelope.tag, bytes, None))?;
                }
                Next::Lent(envelope, loan) => {
                    let Sequel::EndLoan(loan) = self.sequel.insert(Sequel::EndLoan(loan)) else { unreachable!() };
                    let keeper = Keeper(|| loan.keep(&self.mailbox));
                    let message = Message::new(peer, envelope.tag, loan.view.as_ref(), Some(&keeper));
                    let result = handler.on_recv(&mut self.hub, message);
                    self.run_sequel();
                    result?;
                }
                Next::Fetched(envelope, buffer) => {
                    let buffer = buffer.into_buffer().expect("deliveries land in the pool").freeze();
                    let keeper = Keeper(|| Some(buffer.clone().into()));
                    handler.on_recv(&mut self.hub, Message::new(peer, envelope.tag, &buffer, Some(&keeper)))?;
                }
            }
        }
        self.hub.give_credit(peer);
        self.hub.advance_close(peer);
        Ok(())
    }

    /// Runs the callbacks that are owed now. Those that they cause wait for the next round.
    #[inline(never)]
    fn notify(&mut self, handler: &mut impl Handler) -> Result<()> {
        let mut owed = self.hub.notices.len();
        while owed > 0 {
            owed -= 1;
            if let Some(&Notice::Unblocked(peer)) = self.hub.notices.front() {
                self.serve(peer, handler)?;
            }
            let Some(notice) = self.hub.notices.pop_front() else { break };
            self.callbacks += usize::from(!matches!(notice, Notice::Unblocked(_)));
            let hub = &mut self.hub;
            match notice {
                Notice::Unblocked(_) => {}
                Notice::Connected(peer) => {
                    hub.announce(peer);
                    handler.on_connect(hub, peer)?;
                    owed += 1;
                }
                Notice::Room(peer) => handler.on_room(hub, peer)?,
                Notice::Sent(token, done) => handler.on_send(hub, token, done)?,
                Notice::Landed(token, done, id, outcome) => {
                    hub.answer_landed(done.peer, id, outcome);
                    handler.on_landed(hub, token, done)?;
                }
                Notice::Put(token, done) => handler.on_put(hub, token, done)?,
                Notice::Got(token, done) => handler.on_get(hub, token, done)?,
                Notice::Atomic(token, peer, old) => handler.on_atomic(hub, token, peer, old)?,
                Notice::Revoked(token, memory) => handler.on_revoke(hub, token, memory)?,
                Notice::Flushed(token, peer, result) => handler.on_flush(hub, token, peer, result)?,
                Notice::Closed(peer, result) => {
                    self.sequel = Some(Sequel::Forget(peer));
                    let result = handler.on_close(hub, peer, result);
                    self.run_sequel();
                    result?;
                }
            }
        }
        Ok(())
    }

    fn run_sequel(&mut self) {
        match self.sequel.take() {
            Some(Sequel::EndLoan(loan)) => self.hub.end_loan(&loan),
            Some(Sequel::Forget(peer)) => self.hub.connections.remove(peer),
            None => {}
        }
    }
}
