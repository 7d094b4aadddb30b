//! Errors: values that name the cause and, where there is one, the cure.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::{Address, Peer};

/// The result of a nearwire call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call, an operation or a connection failed.
///
/// It is cheap to clone, because one failure ends every operation on its connection.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The peer's window is full. [`Handler::on_room`](crate::Handler::on_room) or the peer's end follows.
    #[error("no room to send to {0}: make progress, and send again after on_room")]
    NoRoom(Peer),
    /// The connection is closing or over, or belongs to another endpoint.
    #[error("the connection to {0} is closed")]
    Closed(Peer),
    /// A message or a buffer is longer than a stated limit.
    #[error("a length of {len} bytes exceeds {name}, which is {limit} bytes: {cure}")]
    TooLarge {
        /// Its length.
        len: usize,
        /// The value of the limit.
        limit: usize,
        /// Which limit.
        name: &'static str,
        /// What to do instead.
        cure: &'static str,
    },
    /// A message between ranks is longer than the buffer of the receive that it has matched, and is gone.
    #[error(
        "a length of {len} bytes exceeds the receive buffer, which is {room} bytes, in a message from rank {rank} with tag \
         {tag}: pass a longer one, or probe first"
    )]
    Truncated {
        /// The sender's rank in the world.
        rank: usize,
        /// The message's tag.
        tag: u32,
        /// Its length.
        len: usize,
        /// The length of the buffer.
        room: usize,
    },
    /// The receiver declined the offer, dropped it, or cancelled its receive.
    #[error("the receiver declined the message")]
    Declined,
    /// The operation was cancelled, or the sender withdrew its offer.
    #[error("the operation was cancelled")]
    Cancelled,
    /// This side aborted the connection.
    #[error("the connection was aborted")]
    Aborted,
    /// Connections were still closing when the time ran out, and were aborted.
    #[error("a peer did not confirm the close within {0:?}, and may have missed messages")]
    TimedOut(Duration),
    /// A connection could not be made, or ended without a clean close.
    #[error("{address}: {reason}")]
    Connection {
        /// The address of the peer.
        address: Address,
        /// What happened.
        reason: Arc<str>,
    },
    /// Another rank of the job has failed or left, or has spoilt the communicator.
    #[error("rank {rank}: {reason}")]
    Rank {
        /// Its rank in the world.
        rank: usize,
        /// What happened to it.
        reason: Arc<str>,
    },
    /// The peer sent something that the protocol does not allow.
    #[error("the peer broke the protocol: {0}")]
    Protocol(&'static str),
    /// An endpoint was used in a forked child.
    #[error("this endpoint belongs to the parent process: open a new one after fork")]
    Forked,
    /// An address, key, setting or argument is not valid.
    #[error("{0}")]
    Invalid(Arc<str>),
    /// The operating system refused. If a resource ran out, the text names the limit and its value.
    #[error("{message}")]
    System {
        /// The kind of the system's error.
        kind: io::ErrorKind,
        /// What was tried, and why it failed.
        message: Arc<str>,
    },
    /// An error of the application's own, on its way out of a callback.
    #[error(transparent)]
    Other(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps any error or message, so that a callback can return it.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into().into())
    }

    /// An [`Error::Invalid`] with the given text.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::Invalid(message.to_string().into())
    }

    /// An [`Error::System`] that reads "cannot `action`: `cause`", followed by the limit behind it, if there is one.
    pub fn system(action: impl fmt::Display, cause: io::Error) -> Self {
        let limit = crate::sys::limit_behind(&cause).map(|limit| format!("; {limit}")).unwrap_or_default();
        Self::System { kind: cause.kind(), message: format!("cannot {action}: {cause}{limit}").into() }
    }
}

/// Shows the variant and the message, which is what someone wants to read when `main` returns the error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variant = match self {
            Self::NoRoom(_) => "NoRoom",
            Self::Closed(_) => "Closed",
            Self::TooLarge { .. } => "TooLarge",
            Self::Truncated { .. } => "Truncated",
            Self::Declined => "Declined",
            Self::Cancelled => "Cancelled",
            Self::Aborted => "Aborted",
            Self::TimedOut(_) => "TimedOut",
            Self::Connection { .. } => "Connection",
            Self::Rank { .. } => "Rank",
            Self::Protocol(_) => "Protocol",
            Self::Forked => "Forked",
            Self::Invalid(_) => "Invalid",
            Self::System { .. } => "System",
            Self::Other(_) => "Other",
        };
        write!(f, "{variant}({self})")
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::System { kind: error.kind(), message: error.to_string().into() }
    }
}

/// An operation that was not accepted: the reason, and what the caller passed in. No completion follows.
#[derive(thiserror::Error)]
#[error("{error}")]
pub struct Rejected<T> {
    /// Why it was not accepted.
    pub error: Error,
    /// What the operation would have owned.
    pub value: T,
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rejected").field(&self.error).finish()
    }
}

impl<T> From<Rejected<T>> for Error {
    fn from(rejected: Rejected<T>) -> Self {
        rejected.error
    }
}
