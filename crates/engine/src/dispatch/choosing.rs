//! Finding the first of several transports that really connects.
//!
//! The dialler proposes each in turn, with a whole handshake. The two links then pass a signal there, back and there
//! again. Nothing of the program's is written before that, so the next transport can start afresh if it fails.

use nearwire_core::{Error, Peer, Result, Transport};
use zerocopy::IntoBytes;

use super::connection::Phase;
use super::hub::Hub;
use crate::control::Proposal;
use crate::link::{Limits, Link, Space};
use crate::protocol::Violation;
use crate::protocol::frame::{Header, Signal};

const LAST_LEG: u8 = 2;

/// How far a connection has got with the endpoint's transports.
#[derive(Debug, Default)]
pub(super) struct Choice {
    /// What was wrong with each that this side has proposed, or has not been able to.
    passed_over: Vec<String>,
    /// Whether the transport in hand is the peer's proposal.
    is_answering: bool,
    trial: Option<Trial>,
}

#[derive(Debug)]
struct Trial {
    limits: Limits,
    /// The dialler sends the even ones.
    next_leg: u8,
}

impl Choice {
    fn pass_over(&mut self, transport: Transport, error: &Error) {
        self.passed_over.push(match error {
            Error::Connection { reason, .. } => format!("{transport}: {reason}"),
            error => format!("{transport}: {error}"),
        });
    }

    /// The trial, if its next leg is this side's to send; or else if it is not.
    fn trial(&mut self, is_own_leg: bool) -> Option<&mut Trial> {
        self.trial.as_mut().filter(|trial| ((trial.next_leg % 2 == 1) == self.is_answering) == is_own_leg)
    }
}

impl<L: Link> Hub<L> {
    /// Dials with the next transport that this side can offer, or ends the connection if there is none.
    pub(super) fn propose_next(&mut self, peer: Peer) {
        let Some(connection) = self.connections.live(peer) else { return };
        let choice = connection.choice.get_or_insert_default();
        (connection.phase, choice.is_answering) = (Phase::Dialling, false);
        while let Some(&transport) = self.choices.get(choice.passed_over.len()) {
            let routed = match transport.crosses_hosts() || self.control.is_here(&connection.address) {
                true => self.link.route(peer, transport),
                false => Err(Error::other("the peer is on another host")),
            };
            if let Err(error) = routed {
                choice.pass_over(transport, &error);
                continue;
            }
            let proposal = Proposal::new(transport, &choice.passed_over);
            connection.why = Some(proposal.why.as_str().into());
            return self.start_dial(peer, Some(proposal));
        }
        let reason = format!("no transport connects: {}", choice.passed_over.join("; "));
        let error = connection.broken(&reason);
        self.end(peer, Err(error));
    }

    /// Takes up what a caller proposes.
    pub(super) fn accept_proposal(&mut self, peer: Peer, proposal: &Proposal) -> Result<()> {
        let Some(connection) = self.connections.live(peer) else { return Ok(()) };
        connection.choice.get_or_insert_default().is_answering = true;
        connection.why = Some(proposal.why.as_str().into());
        let transport = self.choices.iter().find(|transport| transport.name() == proposal.transport);
        self.link.route(peer, *transport.ok_or_else(|| Error::other("the listener does not offer it"))?)
    }

    /// The link is up, as far as it knows.
    pub(super) fn start_trial(&mut self, peer: Peer, limits: Limits) {
        let Some(connection) = self.connections.live(peer) else { return };
        connection.choice.get_or_insert_default().trial = Some(Trial { limits, next_leg: 0 });
        connection.phase = Phase::Trying;
        self.wait_on_link(peer);
    }

    /// Sends the leg that is this side's to send. Returns false if the link has no room for that yet.
    #[cold]
    pub(super) fn send_leg(&mut self, peer: Peer) -> bool {
        let Some(trial) = self.connections.live(peer).and_then(|it| it.choice.as_mut()?.trial(true)) else {
            return true;
        };
        let header = Header::from(Signal::Trial(trial.next_leg));
        let Some(space) = self.link.reserve(peer, size_of_val(&header)) else { return false };
        space.write(|frame| frame.copy_from_slice(header.as_bytes()));
        self.finish_leg(peer);
        true
    }

    pub(super) fn on_leg(&mut self, peer: Peer, leg: u8) -> Result<(), Violation> {
        let trial = self.connections.live(peer).and_then(|it| it.choice.as_mut()?.trial(false));
        trial.filter(|trial| trial.next_leg == leg).ok_or(Violation("it tried the link out of turn"))?;
        self.finish_leg(peer);
        self.wait_on_link(peer);
        Ok(())
    }

    fn finish_leg(&mut self, peer: Peer) {
        let Some(choice) = self.connections.live(peer).and_then(|it| it.choice.as_mut()) else { return };
        match choice.trial.take() {
            Some(Trial { limits, next_leg: LAST_LEG }) => self.commit(peer, limits),
            trial => choice.trial = trial.map(|trial| Trial { next_leg: trial.next_leg + 1, ..trial }),
        }
    }

    /// Ends a connection, unless the program waits for it and the failure is only that of one transport.
    pub(super) fn fail(&mut self, peer: Peer, error: Error) {
        let Some(connection) = self.connections.live(peer).filter(|it| it.phase != Phase::Retreating) else { return };
        let Some(choice) = connection.choice.as_mut().filter(|_| connection.known) else {
            return self.end(peer, Err(error));
        };
        tracing::debug!(%peer, address = %connection.address, %error, "passing over a transport");
        if !choice.is_answering {
            choice.pass_over(self.choices[choice.passed_over.len()], &error);
        }
        (choice.trial, connection.last_words, connection.phase) = (None, None, Phase::Retreating);
        connection.queue.clear();
        connection.line.take().inspect(|&line| self.control.close(line, Some(&error.to_string())));
        self.link.disconnect(peer);
    }

    /// The same, for a failure on the control socket. If nobody answers at the address, no transport will do better.
    pub(super) fn fail_dial(&mut self, peer: Peer, error: Error) {
        match (&error, self.connections.get(peer)) {
            (Error::Connection { address, .. }, Some(it)) if *address == it.address => self.end(peer, Err(error)),
            _ => self.fail(peer, error),
        }
    }
}
