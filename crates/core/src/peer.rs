//! The names that a program has for its connections and its operations.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Address, Transport};

/// One connection of one endpoint. It never names a later connection, nor one of another endpoint.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peer(u64);

impl Peer {
    /// The other 44 bits number the connections of the process: enough for 100,000 a second, for five years.
    const INDEX_BITS: u32 = 20;
    /// How many connections an endpoint can have at once.
    pub const MAX: usize = 1 << Self::INDEX_BITS;

    /// For implementations of `Endpoint`: a name that was never used before, for the connection at `index`.
    ///
    /// # Panics
    ///
    /// If `index` is not below [`Peer::MAX`].
    pub fn unique(index: usize) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        assert!(index < Self::MAX);
        Self(SERIAL.fetch_add(1, Ordering::Relaxed) << Self::INDEX_BITS | index as u64)
    }

    /// A small number that no other live peer of the endpoint has. It is used again after `on_close`.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize % Self::MAX
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "peer {}", self.0 >> Self::INDEX_BITS)
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What an endpoint knows of a peer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PeerInfo {
    /// The address that was dialled, or the one that the peer gave when it dialled. If that does not lead to the peer
    /// from here, as its loopback address would not, it is the one that the peer called from.
    pub address: Address,
    /// The transport that carries the connection. It is [`Transport::AUTO`] until that has chosen one.
    pub transport: Transport,
    /// If the transport was chosen for this peer: why, with what was wrong with each better one.
    pub why: Option<Arc<str>>,
    /// Whether the handshake is over.
    pub connected: bool,
    /// Bytes sent that the peer has not yet confirmed: small messages with their headers, and large ones whole.
    pub queued_bytes: u64,
}

impl PeerInfo {
    /// For implementations of `Endpoint`.
    #[doc(hidden)]
    pub fn new(address: Address, transport: Transport, connected: bool, queued_bytes: u64) -> Self {
        Self { address, transport, why: None, connected, queued_bytes }
    }
}

/// A number of the caller's choice, which comes back with the operation's completion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token(pub u64);
