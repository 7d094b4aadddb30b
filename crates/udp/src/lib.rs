//! Reliable messages over UDP, for clusters with no RDMA. One socket carries the data of all peers.
//!
//! ```
//! use nearwire_udp::{Config, Endpoint, Operations, Result, Token, from_fn};
//!
//! fn main() -> Result<()> {
//!     let mut server = nearwire_udp::open(&Config::listen("udp://127.0.0.1:0")?)?; // or "udp://0.0.0.0:7000"
//!     let address = server.address().clone();
//!
//!     // A process on another host would do just the same.
//!     let client = std::thread::spawn(move || -> Result<()> {
//!         let mut client = nearwire_udp::open(&Config::default())?;
//!         let server = client.connect(&address)?;
//!         client.send_owned(server, 0, vec![1.5f64; 100_000].into(), Token(0))?;
//!         client.shutdown(&mut from_fn(|_, _| Ok(())), std::time::Duration::from_secs(60))
//!     });
//!
//!     let mut print = from_fn(|_ops, message| Ok(println!("{} bytes", message.len())));
//!     while !client.is_finished() {
//!         server.wait(&mut print, Some(std::time::Duration::from_millis(10)))?;
//!     }
//!     client.join().expect("the client panicked")
//! }
//! ```
//!
//! Start with [`Endpoint`], [`Operations`] and [`Handler`]. Two ends meet on a TCP port, and send their data to the UDP
//! port with the same number. The reliability is in [`protocol`], which has no sockets and no clock.

mod lane;
mod link;
mod outbox;
mod probe;
#[doc(hidden)]
pub mod protocol;
mod socket;

pub use link::UdpLink;
pub use nearwire_core::api::*;
pub use probe::probe;

/// An [`Endpoint`] on UDP. It is `Send`.
pub type UdpEndpoint = nearwire_engine::Engine<UdpLink>;

/// Opens an endpoint, which listens at once.
pub fn open(config: &Config) -> Result<UdpEndpoint> {
    UdpEndpoint::open(config, Transport::UDP, |stats, signals| Ok(UdpLink::new(config, stats, signals)))
}
