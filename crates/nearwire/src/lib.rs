//! Zero-copy messaging behind one endpoint type, with the transport chosen by name or URL when the program runs.
//!
//! ```
//! use nearwire::{Config, Endpoint, Operations, from_fn};
//!
//! let mut endpoint = nearwire::open(&Config::transport("shm"))?; // or &Config::listen("shm://ticks")?
//! let itself = endpoint.connect(&endpoint.address().clone())?;
//! endpoint.send(itself, 7, b"hello")?;
//!
//! let mut heard = None;
//! while heard.is_none() {
//!     let mut listen = from_fn(|_ops, message| {
//!         heard = Some(message.to_vec());
//!         Ok(())
//!     });
//!     endpoint.wait(&mut listen, None)?;
//! }
//! assert_eq!(heard.unwrap(), b"hello");
//! # Ok::<(), nearwire::Error>(())
//! ```
//!
//! Start with [`Endpoint`], [`Operations`] and [`Handler`]. Each transport is a cargo feature. A program that needs only
//! one can depend on that transport's crate instead, which has the same API.
//!
//! For ranks, tags and collectives, start with `join` or `threads`, which come with the feature `comm`.

#![forbid(unsafe_code)]

#[cfg(not(any(feature = "shm", feature = "tcp", feature = "udp", feature = "verbs")))]
compile_error!("enable at least one transport feature: shm, tcp, udp or verbs");

mod any;
mod auto;
#[cfg(feature = "comm")]
mod job;

pub use any::AnyEndpoint;
use any::Kind;
#[cfg(feature = "comm")]
pub use job::{Job, World, join, join_with, threads, threads_with};
#[cfg(feature = "comm")]
pub use nearwire_comm as comm;
pub use nearwire_core::api::*;
#[cfg(feature = "comm")]
pub use nearwire_launch::Launcher;
#[cfg(feature = "tokio")]
pub use nearwire_tokio as tokio;

struct Entry {
    transport: Transport,
    open: fn(&Config) -> Result<Kind>,
    probe: fn() -> Vec<Probe>,
}

const ENTRIES: &[Entry] = &[
    #[cfg(feature = "shm")]
    Entry {
        transport: Transport::SHM,
        open: |config| nearwire_shm::open(config).map(Kind::Shm),
        probe: nearwire_shm::probe,
    },
    #[cfg(feature = "verbs")]
    Entry {
        transport: Transport::VERBS,
        open: |config| nearwire_verbs::open(config).map(Kind::Verbs),
        probe: nearwire_verbs::probe,
    },
    #[cfg(feature = "tcp")]
    Entry {
        transport: Transport::TCP,
        open: |config| nearwire_tcp::open(config).map(Kind::Tcp),
        probe: nearwire_tcp::probe,
    },
    #[cfg(feature = "udp")]
    Entry {
        transport: Transport::UDP,
        open: |config| nearwire_udp::open(config).map(Kind::Udp),
        probe: nearwire_udp::probe,
    },
];

/// The transports in this build, the fastest first.
pub fn transports() -> impl Iterator<Item = Transport> {
    ENTRIES.iter().map(|entry| entry.transport)
}

/// The transport with this name, in any letter case: one of [`transports`], or `auto`.
pub fn transport(name: &str) -> Result<Transport> {
    let config = Config::transport(name);
    if config.allows(Transport::AUTO) { Ok(Transport::AUTO) } else { entry(&config).map(|entry| entry.transport) }
}

/// Opens an endpoint on the transport that `config` names. If it names none, that is shared memory, or TCP for a host
/// and a port: the same on every host, so that both ends agree.
///
/// On `auto`, each peer gets the first of shared memory, verbs and TCP that really connects, or else the one that
/// `NEARWIRE_TRANSPORT` names. [`PeerInfo`] says which that is, and why.
pub fn open(config: &Config) -> Result<AnyEndpoint> {
    let is_auto = config.transport.is_some() && config.allows(Transport::AUTO);
    if is_auto { auto::open(config).map(Box::new).map(Kind::Auto) } else { (entry(config)?.open)(config) }
        .map(AnyEndpoint)
}

/// The transport that `NEARWIRE_TRANSPORT` names, unless that is `auto`.
fn overriding_transport() -> Result<Option<Transport>> {
    let named = nearwire_core::provider::variable("NEARWIRE_TRANSPORT").map(|name| transport(&name));
    named.transpose().map_err(|error| Error::invalid(format_args!("NEARWIRE_TRANSPORT: {error}")))
}

/// Tries each mechanism of a transport. The transport works here if the first does.
pub fn probe(transport: Transport) -> Result<Vec<Probe>> {
    entry(&Config::transport(transport.name())).map(|entry| (entry.probe)())
}

fn entry(config: &Config) -> Result<&'static Entry> {
    let mut allowed = ENTRIES.iter().filter(|entry| config.allows(entry.transport));
    let fits = |entry: &&Entry| config.place.iter().all(|place| entry.transport.accepts(place).is_ok());
    let is_plain = |entry: &&Entry| [Transport::SHM, Transport::TCP].contains(&entry.transport);
    allowed.clone().filter(fits).min_by_key(|entry| !is_plain(entry)).or(allowed.next()).ok_or_else(|| {
        let name = config.transport.as_deref().unwrap_or_default();
        let known = Vec::from_iter(transports().map(Transport::name)).join(", ");
        let cure = if config.allows(Transport::VERBS) { "; build with `--features verbs`" } else { "" };
        Error::invalid(format_args!("there is no transport {name:?}: this build has {known} and auto{cure}"))
    })
}
