//! One control connection, through any redials.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nearwire_core::sys::Descriptor;
use nearwire_core::{Address, Peer};

use super::handshake::{Pass, Proposal, Terms};
use super::poller::Poller;
use super::session::Session;

/// Pauses between dials double from the first to the last.
const FIRST_REDIAL: Duration = Duration::from_millis(1);
const LAST_REDIAL: Duration = Duration::from_millis(128);

#[derive(Debug)]
pub(super) struct Line {
    /// Absent until a dial has connected.
    pub(super) session: Option<Session>,
    /// The routes of a dial that has not.
    pub(super) attempts: Vec<Descriptor>,
    pub(super) party: Party,
    /// On a dialler that has a choice of transports.
    pub(super) proposal: Option<Proposal>,
    /// On a listener: what the second socket of this connection will show.
    pub(super) pass: Option<Pass>,
    /// On a dialler: the line of the second socket, while that is being made.
    pub(super) second: Option<usize>,
    /// On that line: the first, and what came on it.
    pub(super) joining: Option<Box<(usize, Terms, Pass)>>,
}

#[derive(Debug)]
pub(super) enum Party {
    Stranger { since: Instant },
    Answered(Peer),
    Dialled { peer: Peer, address: Address, pause: Duration, again: Option<Instant> },
}

impl Party {
    pub(super) fn dialled(peer: Peer, address: &Address) -> Self {
        Self::Dialled { peer, address: address.clone(), pause: FIRST_REDIAL, again: None }
    }

    /// Sets the time of the next dial, and returns it.
    pub(super) fn postpone(&mut self) -> Option<Instant> {
        let Self::Dialled { pause, again, .. } = self else { return None };
        (*again, *pause) = (Some(Instant::now() + *pause), LAST_REDIAL.min(*pause * 2));
        *again
    }
}

impl Line {
    pub(super) fn new(party: Party) -> Self {
        Self { session: None, attempts: Vec::new(), party, proposal: None, pass: None, second: None, joining: None }
    }

    pub(super) fn take_socket(&mut self, poller: &Poller) -> Option<Descriptor> {
        self.session.take().inspect(|session| poller.forget(session.as_fd())).map(Session::into_socket)
    }

    pub(super) fn hang_up(&mut self, poller: &Poller) {
        self.take_socket(poller);
        self.attempts.drain(..).for_each(|socket| poller.forget(socket.as_fd()));
    }
}
