//! Messages over TCP: on io_uring, or on readiness polling where that is denied.
//!
//! ```
//! use nearwire_tcp::{Config, Endpoint, Operations, Result, from_fn};
//!
//! fn main() -> Result<()> {
//!     let mut server = nearwire_tcp::open(&Config::listen("tcp://127.0.0.1:0")?)?; // or "tcp://0.0.0.0:7000"
//!     let address = server.address().clone();
//!
//!     // A process on another host would do just the same.
//!     let client = std::thread::spawn(move || {
//!         let mut client = nearwire_tcp::open(&Config::default())?;
//!         let server = client.connect(&address)?;
//!         client.send(server, 7, b"hello")?;
//!         let mut print = from_fn(|_ops, reply| Ok(println!("{}", String::from_utf8_lossy(&reply))));
//!         client.shutdown(&mut print, std::time::Duration::from_secs(60))
//!     });
//!
//!     let mut echo = from_fn(|ops, message| ops.send(message.from, message.tag, &message));
//!     while !client.is_finished() {
//!         server.wait(&mut echo, Some(std::time::Duration::from_millis(10)))?;
//!     }
//!     client.join().expect("the client panicked")
//! }
//! ```
//!
//! Start with [`Endpoint`], [`Operations`] and [`Handler`]. One ring serves all of an endpoint's peers. Small messages are
//! gathered into one send for each peer. A large one leaves from its own buffer, and lands in the one its receiver names.

mod driver;
mod lane;
mod link;
mod loans;
mod outbox;
mod probe;
mod settings;
mod socket;

pub use link::TcpLink;
pub use nearwire_core::api::*;
pub use probe::probe;
pub use settings::{Backend, Settings};

/// An [`Endpoint`] on TCP. It is `Send`.
pub type TcpEndpoint = nearwire_engine::Engine<TcpLink>;

/// Opens an endpoint, which listens at once, with the [`Settings`] in the environment.
pub fn open(config: &Config) -> Result<TcpEndpoint> {
    open_with(config, &Settings::from_environment()?)
}

/// Like [`open`], with these settings and no others.
pub fn open_with(config: &Config, settings: &Settings) -> Result<TcpEndpoint> {
    TcpEndpoint::open(config, Transport::TCP, |stats, signals| TcpLink::new(settings, stats, signals))
}
