//! Messages between the processes and threads of one host, through shared memory.
//!
//! ```
//! use nearwire_shm::{Config, Endpoint, Operations, Result, from_fn};
//!
//! fn main() -> Result<()> {
//!     let mut server = nearwire_shm::open(&Config::default())?; // or &Config::listen("shm://ticks")?
//!     let address = server.address().clone();
//!
//!     // Another process would do just the same.
//!     let client = std::thread::spawn(move || {
//!         let mut client = nearwire_shm::open(&Config::default())?;
//!         let server = client.connect(&address)?;
//!         client.send(server, 7, b"hello") // Dropping the endpoint delivers.
//!     });
//!
//!     let mut inbox = Vec::new();
//!     while !client.is_finished() {
//!         let mut collect = from_fn(|_ops, message| {
//!             inbox.push((message.tag, message.to_vec()));
//!             Ok(())
//!         });
//!         server.wait(&mut collect, Some(std::time::Duration::from_millis(10)))?;
//!     }
//!     assert_eq!(inbox, [(7, b"hello".to_vec())]);
//!     client.join().expect("the client panicked")
//! }
//! ```
//!
//! Start with [`Endpoint`], [`Operations`] and [`Handler`]. An address is a name, such as `shm://ticks`; or the path of
//! a socket file, such as `shm:///run/app/ticks`, for containers that share a directory.
//!
//! Small messages go through a ring for each direction of each connection. A [`Buffer`] from the pool is read where
//! it is. Other large buffers go by a pipeline through the ring or by one copy, whichever is faster just
//! then. A [`Region`] of the pool is read and written in place, and so is any other with [`Xpmem`]. Nothing is left in `/dev/shm`, however a process ends.

mod bulk;
mod chunks;
mod foreign;
mod grants;
mod lane;
mod link;
mod note;
mod probe;
mod roster;
mod settings;
mod shared;
mod wire;

pub use link::ShmLink;
pub use nearwire_core::api::*;
pub use probe::probe;
pub use settings::{Settings, Xpmem};

/// An [`Endpoint`] on shared memory. It is `Send`.
pub type ShmEndpoint = nearwire_engine::Engine<ShmLink>;

/// Opens an endpoint, which listens at once, with the [`Settings`] in the environment.
pub fn open(config: &Config) -> Result<ShmEndpoint> {
    open_with(config, &Settings::from_environment()?)
}

/// Like [`open`], with these settings and no others.
pub fn open_with(config: &Config, settings: &Settings) -> Result<ShmEndpoint> {
    ShmEndpoint::open(config, Transport::SHM, |stats, signals| ShmLink::new(settings, stats, signals))
}
