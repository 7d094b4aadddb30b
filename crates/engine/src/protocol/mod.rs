//! The state machines of one connection. None does I/O or reads a clock.

pub(crate) mod arrivals;
pub(crate) mod backlog;
pub(crate) mod credit;
pub(crate) mod departures;
pub(crate) mod farewell;
pub(crate) mod flushes;
pub(crate) mod frame;
pub(crate) mod order;
pub(crate) mod queue;
pub(crate) mod replies;
pub(crate) mod requests;

/// Something that the peer sent and the protocol does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Violation(pub(crate) &'static str);

impl From<Violation> for nearwire_core::Error {
    fn from(violation: Violation) -> Self {
        Self::Protocol(violation.0)
    }
}
