//! What a medium must do.

use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Instant;

use nearwire_core::provider::{Access, Registered};
use nearwire_core::stats::{Counters, Path};
use nearwire_core::sys::Descriptor;
use nearwire_core::{Error, Payload, PayloadMut, Peer, Result, Transport};
use socket2::{SockAddr, SockRef};

pub use crate::control::Signals;
pub use crate::protocol::backlog::Backlog;
pub use crate::protocol::requests::Job;

/// The part of a transport that is particular to its medium.
///
/// For each connection, a link carries a reliable, ordered stream of bytes each way, and copies large buffers from one
/// side to the other at the receiver's request. It may also reach a peer's regions directly; the engine carries out, through
/// the stream, whatever it declines. No method blocks.
///
/// The engine calls [`prepare`](Self::prepare), then [`establish`](Self::establish), then the data methods. It may
/// [`disconnect`](Self::disconnect) at any point, even first. It does not name a peer after that, nor reuse its index
/// before [`Event::Gone`]. A link that is dropped with connections open must still free no buffer that is in use.
pub trait Link {
    /// Lends the bytes that [`receive`](Self::receive) found. It is apart from the link, so that a handler can send
    /// while it reads a message in place.
    type Inbox: AsRef<[u8]> + Default;

    /// A peer's exposed bytes, read where they are. It stays valid after the connection ends.
    type View: AsRef<[u8]> + Clone + Send + Sync + 'static;

    /// Where work that belongs to no one connection is counted.
    fn counters(&self) -> &Counters;

    /// For a [`Mixed`](crate::Mixed): gives a peer that is not prepared to the link of this transport.
    fn route(&mut self, _peer: Peer, _transport: Transport) -> Result<()> {
        Ok(())
    }

    /// This link is one of a [`Mixed`](crate::Mixed). Others reach the same regions, so no grant may [own](Grant::owns_atomics)
    /// their atomics.
    fn share_regions(&mut self) {}

    /// Allocates this side of a connection with an authenticated peer, and says what the other side must know of it.
    fn prepare(&mut self, peer: Peer, meeting: Meeting<'_>) -> Result<Parameters>;

    /// Completes the connection with what the other side's `prepare` returned. The side that dialled does so first.
    fn establish(&mut self, peer: Peer, theirs: Parameters) -> Result<Limits>;

    /// Room for the next `len` bytes of the stream, unless there is none now.
    fn reserve(&mut self, peer: Peer, len: usize) -> Option<impl Space>;

    /// Sends all that was written, to every peer.
    fn flush(&mut self);

    /// Whether all that was written and flushed would reach the peer even if this process ended now.
    fn is_drained(&mut self, peer: Peer) -> bool;

    /// Takes back what the inbox held, and puts the next run of some peer's stream in it. Runs may end anywhere.
    fn receive(&mut self, inbox: &mut Self::Inbox) -> Option<Peer>;

    /// Lets the peer fetch `payload`, until [`Event::Returned`]. The ticket reaches the peer through the stream.
    fn expose(&mut self, peer: Peer, id: TransferId, payload: Payload) -> Ticket;

    /// The peer is done with an exposed payload. [`Event::Returned`] follows.
    fn retract(&mut self, peer: Peer, id: TransferId);

    /// Copies a payload that the peer exposed to the start of `into`, which is long enough. [`Event::Fetched`] follows.
    fn fetch(&mut self, peer: Peer, source: Source, into: PayloadMut);

    /// Stops a fetch early, if that is possible and it is not over.
    fn cancel(&mut self, peer: Peer, id: TransferId);

    /// A payload that the peer exposed, with no copy, if the medium allows that.
    fn view(&mut self, peer: Peer, source: Source) -> Option<Self::View>;

    /// Lets the peer reach a region directly, if that is possible. It is asked once for each peer.
    ///
    /// The link keeps a count of the region for as long as a peer or a device may touch it, and wakes the endpoint when it
    /// drops the last. If it can never be sure, it [forfeits](Registered::forfeit) the region.
    fn grant(&mut self, _peer: Peer, _region: &Arc<Registered>) -> Option<Grant> {
        None
    }

    /// Shuts everyone out of a region, with no help from them. These are the peers that `grant` was asked about.
    fn withdraw(&mut self, _region: &Registered, _peers: &[Peer]) {}

    /// Tries an operation, which is not empty, with what the peer's `grant` returned.
    #[inline]
    fn attempt(&mut self, _peer: Peer, _pass: &Pass, _access: Access<'_>) -> Attempt {
        Attempt::Declined
    }

    /// Takes on an operation after [`Attempt::Deferred`]. [`Event::Accessed`] follows. If it is a put, what is written to the
    /// stream from now on arrives after its bytes, and never if it fails.
    fn start(&mut self, _peer: Peer, _pass: &Pass, _job: Job) {
        unreachable!("this link defers nothing")
    }

    /// Does a bounded amount of the link's own work. Returns whether anything moved since the last call, in which case
    /// more is likely soon.
    fn poll(&mut self) -> bool;

    /// The next thing that happened.
    fn event(&mut self) -> Option<Event>;

    /// The peer has let go of the connection. [`Event::Ended`] follows what it had drained.
    fn hang_up(&mut self, peer: Peer);

    /// The peer's link has reported [`Event::Silent`]. [`Event::Awake`] answers it.
    fn on_asked(&mut self, _peer: Peer) {}

    /// After [`Event::Silent`]: the peer has answered on the control socket, and so has made progress since.
    fn on_awake(&mut self, _peer: Peer) {}

    /// Ends a connection in bounded time, with no help from the peer. Each open transfer gets its event, and then
    /// [`Event::Gone`] follows.
    fn disconnect(&mut self, peer: Peer);

    /// Does what needs a system call and seldom has anything to do. It is called every few milliseconds while the
    /// endpoint makes progress, and after each sleep.
    fn tick(&mut self) {}

    /// A `wait` has spun for this many turns in which nothing moved, and goes on.
    #[inline]
    fn spin(&mut self, _turns: u32) {}

    /// An outside event loop drives the endpoint, so the thread that makes one call may be busy or asleep before the next.
    /// From now on, its [`Signals`] must need nothing of that thread. It is called before each such sleep.
    #[inline]
    fn leave_thread(&mut self) -> Result<()> {
        Ok(())
    }

    /// Asks for one of its [`Signals`] when bytes arrive, an event is due, a refused write would fit or a stream has
    /// drained.
    fn arm(&mut self) -> Sleep;
}

/// Room at the end of a stream.
pub trait Space {
    /// Has `fill` write the bytes in place, and appends them unless it panics.
    fn write(self, fill: impl FnOnce(&mut [u8]));
}

/// How two sides met.
#[derive(Clone, Copy, Debug)]
pub enum Meeting<'a> {
    /// This side dialled, on this control socket. The other side has prepared already.
    Dialled(BorrowedFd<'a>),
    /// This side answered, on this control socket.
    Answered(BorrowedFd<'a>),
    /// The endpoint dialled itself. `establish` gets what `prepare` returned.
    Itself,
}

impl Meeting<'_> {
    /// This side's address on the network between the two, and the other side's.
    pub fn ip_addresses(self) -> Option<(SocketAddr, SocketAddr)> {
        let (Self::Dialled(socket) | Self::Answered(socket)) = self else { return None };
        let plain = |address: std::io::Result<SockAddr>| {
            let mut address = address.ok()?.as_socket()?;
            address.set_ip(address.ip().to_canonical());
            Some(address)
        };
        let socket = SockRef::from(&socket);
        plain(socket.local_addr()).zip(plain(socket.peer_addr()))
    }
}

/// What one side of a link tells the other during the handshake.
#[derive(Debug, Default)]
pub struct Parameters {
    /// At most [`MAX_BYTES`](Self::MAX_BYTES), in the link's own format.
    pub bytes: Vec<u8>,
    /// At most [`MAX_DESCRIPTORS`](nearwire_core::sys::MAX_DESCRIPTORS), and only between processes of one host.
    pub descriptors: Vec<Descriptor>,
    /// If the side that answered sets this, a second TCP socket joins the two, and is each side's one descriptor from
    /// the other. It has the control socket's options.
    pub wants_socket: bool,
}

impl From<Vec<u8>> for Parameters {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }
}

impl Parameters {
    /// The most that `bytes` may hold.
    pub const MAX_BYTES: usize = 1024;
}

/// What a link can do on one connection.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The longest [`reserve`](Link::reserve) that is sure to succeed in time. What is refused is copied, and written
    /// later in pieces of this length.
    pub largest_write: usize,
    /// A cap on the connection's window, beyond which messages would only queue. Both sides must state the same.
    pub window: usize,
    /// A small pool buffer of at least this length is exposed instead of written, because the peer can view it.
    pub lend_from: usize,
    /// Where the connection's traffic is counted.
    pub counters: Counters,
}

/// Numbers the payloads that one side of a connection exposes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TransferId(pub u64);

/// What a receiving link needs to find an exposed payload. It comes from the peer, so check it before use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket(pub [u64; 3]);

/// A payload that the peer exposed.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// The name under which the peer exposed it.
    pub id: TransferId,
    /// Its length, which is not zero.
    pub len: usize,
    /// What the peer's `expose` returned.
    pub ticket: Ticket,
}

/// What a link needs to reach a peer's region. It comes from the peer, so check it before use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pass(pub [u64; 4]);

/// A direct way to a region.
#[derive(Clone, Copy, Debug)]
pub struct Grant {
    /// For the peer's link.
    pub pass: Pass,
    /// Whether atomics go this way and are not atomic with this processor's, so that none may go any other.
    pub owns_atomics: bool,
}

/// What a link has made of a one-sided operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// It is over. If it was an atomic, the word held this.
    Done(u64),
    /// The link will do it, once it is given it by [`Link::start`].
    Deferred,
    /// The peer's engine must do it. The link may have copied some bytes, but has changed no word.
    Declined,
}

/// Something that happened on a link.
#[derive(Debug)]
pub enum Event {
    /// A fetch is over, and nothing will write its buffer again.
    Fetched {
        /// The sender.
        peer: Peer,
        /// The sender's name for the transfer.
        id: TransferId,
        /// The buffer, unless it was forfeited because the peer may still write it.
        buffer: Option<PayloadMut>,
        /// How the bytes came, unless `cancel` or `disconnect` stopped them.
        path: Option<Path>,
    },
    /// A payload is no longer exposed, after `retract` or `disconnect`.
    Returned {
        /// The receiver.
        peer: Peer,
        /// This side's name for the transfer.
        id: TransferId,
        /// The payload, unless it was forfeited because the peer may still read it.
        payload: Option<Payload>,
    },
    /// A one-sided operation is over, and nothing will touch its local side again.
    Accessed {
        /// The target.
        peer: Peer,
        /// What `start` was given.
        job: Job,
        /// What an atomic found, or else zero; unless `disconnect` stopped it.
        outcome: Option<u64>,
    },
    /// After `hang_up`: nothing more will arrive.
    Ended(Peer),
    /// The medium has been silent, perhaps because the peer is busy. Its link hears [`Link::on_asked`], and
    /// [`Link::on_awake`] follows here when that has answered. Do not report it again before that.
    Silent(Peer),
    /// The answer to [`Link::on_asked`]: this side has read all that has come.
    Awake(Peer),
    /// The connection cannot go on. The engine disconnects it.
    Failed(Peer, Error),
    /// After `disconnect`: the link has forgotten the peer.
    Gone(Peer),
}

/// Whether a link can sleep. The shorter sleep is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sleep {
    /// No: there is work now.
    Busy,
    /// Until it is signalled, or at the latest this time.
    Until(Instant),
    /// Until it is signalled.
    Indefinitely,
}
