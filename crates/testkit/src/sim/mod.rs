//! A simulated link, which takes every liberty that the [`Link`](nearwire_engine::Link) contract allows.
//!
//! Its endpoints live in one process and meet through real control sockets. All else is decided by a seed.
//!
//! ```
//! use nearwire_core::{Config, Endpoint, Key, Operations};
//! use nearwire_testkit::Actor;
//! use nearwire_testkit::sim::{Modes, Network, step};
//!
//! let network = Network::new(7, Modes { byte_stream: true, ..Modes::default() });
//! let config = Config::default().with_key(Key::random()?);
//! let (mut a, mut b) = (Actor::new(network.open(&config)?), Actor::new(network.open(&config)?));
//!
//! let peer = a.connect(&b.address().clone())?;
//! a.send(peer, 0, b"hello")?;
//! a.close(peer);
//! while a.log.closed.is_empty() || b.log.closed.is_empty() {
//!     step(&mut a.endpoint, &mut a.log)?;
//!     step(&mut b.endpoint, &mut b.log)?;
//! }
//! assert_eq!(*b.log.messages[0].2, *b"hello");
//! # Ok::<(), nearwire_core::Error>(())
//! ```

mod link;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

pub use link::SimLink;
use nearwire_core::provider::Registered;
use nearwire_core::sys::lock;
use nearwire_core::{Config, Endpoint, Handler, Payload, Result, Transport};
use nearwire_engine::Engine;
use nearwire_engine::link::TransferId;

/// An endpoint on a [`Network`].
pub type SimEndpoint = Engine<SimLink>;

/// Which kind of medium to imitate. With nothing set, writes arrive whole, and the sender pushes large messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Modes {
    /// Like TCP: writes are short, and arrive cut at any byte.
    pub byte_stream: bool,
    /// Like a NIC or io_uring: bytes take a while to arrive, and events to be reported.
    pub delayed: bool,
    /// Like RDMA or shared memory: the receiver reads large messages with no help and may view pool buffers, and regions
    /// of the pool are reached directly.
    pub one_sided: bool,
    /// Like any network transport: addresses are IP addresses, and the control sockets are TCP.
    pub over_ip: bool,
    /// Not allowed, but to be survived: one write in this many has a byte changed. Zero is none.
    pub corrupt_one_in: u32,
}

/// What one side's link cannot do, on any connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// Its `prepare` fails.
    Prepare,
    /// Its `establish` fails.
    Establish,
    /// It connects, and fails with its first bytes, as on a fabric that does not reach the peer.
    Deliver,
}

/// What joins simulated endpoints.
#[derive(Clone, Debug)]
pub struct Network(Arc<Mutex<Medium>>);

#[derive(Debug)]
struct Medium {
    rng: fastrand::Rng,
    modes: Modes,
    pipes: Vec<Pipe>,
}

/// One direction of a connection.
#[derive(Debug, Default)]
struct Pipe {
    /// Writes that have not been flushed, that are on their way, and that have arrived.
    written: VecDeque<Vec<u8>>,
    travelling: VecDeque<Vec<u8>>,
    arrived: VecDeque<Vec<u8>>,
    /// The bytes in all three.
    held: usize,
    exposed: BTreeMap<TransferId, Payload>,
    /// Transfers that the receiver has asked for, and that the sender has since done its part of.
    requested: BTreeSet<TransferId>,
    served: BTreeSet<TransferId>,
    /// The regions that the receiver can reach, by their ids.
    granted: BTreeMap<u64, Arc<Registered>>,
}

impl Network {
    /// A network with no endpoints yet.
    pub fn new(seed: u64, modes: Modes) -> Self {
        Self(Arc::new(Mutex::new(Medium { rng: fastrand::Rng::with_seed(seed), modes, pipes: Vec::new() })))
    }

    /// Opens an endpoint.
    pub fn open(&self, config: &Config) -> Result<SimEndpoint> {
        let transport = if lock(&self.0).modes.over_ip { Transport::network("sim") } else { Transport::local("sim") };
        Engine::open(config, transport, |stats, _| Ok(SimLink::new(self.clone(), stats.register(transport, &[]), None)))
    }
}

/// One `progress` that looks at the control sockets if it is otherwise idle, so that no clock decides when.
pub fn step(endpoint: &mut SimEndpoint, handler: &mut impl Handler) -> Result<usize> {
    endpoint.arm()?;
    endpoint.progress(handler)
}
