//! Closing: each side says that it has no more to send, and confirms that it has dealt with all the other sent.
//!
//! A close is clean only on a side that has both given and got a confirmation.

use super::Violation;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Outbound {
    #[default]
    Open,
    Closed,
    Confirmed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Inbound {
    #[default]
    Open,
    /// The peer's close has arrived, and waits behind its messages.
    Announced,
    /// The handler has seen all before it, though offers may be unanswered.
    Reached,
    Confirmed,
}

/// How far each direction of a connection has closed.
#[derive(Debug, Default)]
pub(crate) struct Farewell {
    outbound: Outbound,
    inbound: Inbound,
}

impl Farewell {
    #[inline]
    pub(crate) fn may_send(&self) -> bool {
        self.outbound == Outbound::Open
    }

    #[inline]
    pub(crate) fn peer_may_send(&self) -> bool {
        self.inbound == Inbound::Open
    }

    /// Closes the outbound direction. Returns whether it was open, and so whether to tell the peer.
    pub(crate) fn close(&mut self) -> bool {
        let was_open = self.may_send();
        if was_open {
            self.outbound = Outbound::Closed;
        }
        was_open
    }

    pub(crate) fn on_confirm(&mut self) -> Result<(), Violation> {
        if self.outbound != Outbound::Closed {
            return Err(Violation("it confirmed a close that was not sent"));
        }
        self.outbound = Outbound::Confirmed;
        Ok(())
    }

    pub(crate) fn on_close_arrived(&mut self) {
        self.inbound = Inbound::Announced;
    }

    pub(crate) fn on_close_reached(&mut self) {
        self.inbound = Inbound::Reached;
    }

    /// Whether the peer's close waits only for this side to finish what is open.
    pub(crate) fn is_reached(&self) -> bool {
        self.inbound == Inbound::Reached
    }

    pub(crate) fn confirm(&mut self) {
        self.inbound = Inbound::Confirmed;
    }

    pub(crate) fn is_over(&self) -> bool {
        self.outbound == Outbound::Confirmed && self.inbound == Inbound::Confirmed
    }
}
