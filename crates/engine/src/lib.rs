//! The one protocol that turns any [`Link`] into an [`Endpoint`](nearwire_core::Endpoint).
//!
//! This crate is for authors of transports. A link carries bytes in order and moves large buffers, in whatever way
//! suits its medium. The [`Engine`] adds all the rest: addresses, authentication, framing, credits, offers, closing,
//! failure detection and sleeping.
//!
//! ```
//! use nearwire_core::{Config, Result, Stats, Transport};
//! use nearwire_engine::Engine;
//! use nearwire_engine::link::{Link, Signals};
//!
//! /// All that a transport crate's `open` has to do.
//! fn open<L: Link>(config: &Config, new_link: fn(&Stats, &Signals) -> Result<L>) -> Result<Engine<L>> {
//!     Engine::open(config, Transport::network("mine"), new_link)
//! }
//! ```
//!
//! `protocol` holds the state machines, which do no I/O. `control` listens, dials and watches liveness. `dispatch`
//! joins both to the link and to the program's handler.

mod chooser;
mod control;
mod dispatch;
pub mod link;
mod mixed;
mod protocol;
pub mod relay;

pub use chooser::Chooser;
pub use dispatch::Engine;
pub use link::Link;
pub use mixed::{Mixed, Unrouted};
#[doc(hidden)]
pub use protocol::queue::parse_frames;
