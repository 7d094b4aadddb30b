//! Messages over InfiniBand and RoCE, on reliable connections.
//!
//! ```
//! use nearwire_verbs::{Buffer, Config, Endpoint, Operations, Result, Token, from_fn};
//!
//! fn main() -> Result<()> {
//!     let mut server = nearwire_verbs::open(&Config::default())?; // or &Config::listen("verbs://0.0.0.0:7000")?
//!     let address = server.address().clone();
//!
//!     // A process on another host would do just the same.
//!     let client = std::thread::spawn(move || -> Result<()> {
//!         let mut client = nearwire_verbs::open(&Config::default())?;
//!         let server = client.connect(&address)?;
//!         let mut buffer = Buffer::new(1 << 20)?;
//!         buffer.fill(7);
//!         client.send_owned(server, 0, buffer.into(), Token(0))?; // The server's device reads it in place.
//!         client.shutdown(&mut from_fn(|_, _| Ok(())), std::time::Duration::from_secs(60))
//!     });
//!
//!     let mut sum = 0;
//!     while !client.is_finished() {
//!         let mut add = from_fn(|_ops, message| {
//!             sum += message.iter().map(|&byte| u64::from(byte)).sum::<u64>();
//!             Ok(())
//!         });
//!         server.wait(&mut add, Some(std::time::Duration::from_millis(10)))?;
//!     }
//!     assert_eq!(sum, 7 << 20);
//!     client.join().expect("the client panicked")
//! }
//! ```
//!
//! Start with [`Endpoint`], [`Operations`] and [`Handler`]. An address, such as `verbs://10.0.0.1:7000`, is that of a TCP
//! socket on which two ends meet. It can be on any network. The device, port, GID and MTU are chosen for each
//! connection, unless [`Settings`] say otherwise.
//!
//! Small messages are gathered into packets, which arrive in shared receive queues. A large one is read by its
//! receiver's device, straight from the sender's buffer. Puts, gets and atomics on a [`Region`] go from device to device.

mod accesses;
mod card;
mod credit;
mod fabric;
mod group;
mod lane;
mod link;
mod nic;
mod outbox;
mod pinning;
mod port;
mod probe;
mod reads;
mod settings;
mod stage;
mod sys;

pub use link::VerbsLink;
pub use nearwire_core::api::*;
pub use probe::probe;
pub use settings::Settings;

/// An [`Endpoint`] on RDMA verbs. It is `Send`.
pub type VerbsEndpoint = nearwire_engine::Engine<VerbsLink>;

/// Opens an endpoint, which listens at once, with the [`Settings`] in the environment.
pub fn open(config: &Config) -> Result<VerbsEndpoint> {
    open_with(config, &Settings::from_environment()?)
}

/// Like [`open`], with these settings and no others.
pub fn open_with(config: &Config, settings: &Settings) -> Result<VerbsEndpoint> {
    VerbsEndpoint::open(config, Transport::VERBS, |stats, signals| VerbsLink::new(config, settings, stats, signals))
}
