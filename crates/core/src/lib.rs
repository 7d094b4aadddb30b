//! What programs are written against: the [`Endpoint`] contract, its buffers, settings and counters.
//!
//! Every transport crate re-exports all of this, so a program seldom depends on this crate. A library that works over
//! any transport does.
//!
//! ```
//! use nearwire_core::{Endpoint, Result, from_fn};
//!
//! /// Returns every message to its sender, on whichever transport the caller opened.
//! fn echo(mut endpoint: impl Endpoint) -> Result<()> {
//!     loop {
//!         endpoint.wait(&mut from_fn(|ops, message| ops.send(message.from, message.tag, &message)), None)?;
//!     }
//! }
//!
//! // Pool buffers belong to the process, and work with every endpoint in it.
//! let mut buffer = nearwire_core::Buffer::new(4096)?;
//! buffer.fill(7);
//! assert_eq!(buffer.freeze().slice(..2)[..], [7, 7]);
//! # Ok::<(), nearwire_core::Error>(())
//! ```

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("nearwire runs on 64-bit Linux");

mod access;
mod address;
mod config;
mod copy;
mod endpoint;
mod error;
mod forward;
mod handler;
mod key;
mod layout;
mod message;
mod patience;
mod payload;
mod peer;
pub mod pool;
mod probe;
pub mod stats;
#[doc(hidden)]
pub mod sys;
mod unwinding;
mod waker;

pub use api::*;

/// Everything that a program needs. A transport crate re-exports this module whole.
pub mod api {
    pub use bytes::Bytes;

    pub use crate::access::{Atomic, Local, Region, Remote, RemoteKey, Rights};
    pub use crate::address::{Address, Place, Transport};
    pub use crate::config::Config;
    pub use crate::endpoint::{Endpoint, MAX_SEND, Operations};
    pub use crate::error::{Error, Rejected, Result};
    pub use crate::handler::{Done, FromFn, Handler, from_fn};
    pub use crate::key::Key;
    pub use crate::layout::{Layout, Level};
    pub use crate::message::{Message, Offer};
    pub use crate::payload::{Payload, PayloadMut};
    pub use crate::peer::{Peer, PeerInfo, Token};
    pub use crate::pool::{Buffer, Frozen};
    pub use crate::probe::Probe;
    pub use crate::stats::{Class, Counter, Reading, Stats, Support};
    pub use crate::waker::Waker;
}

/// What a transport's link needs besides the [`api`].
pub mod provider {
    pub use crate::access::{Access, RegionId, Registered, Work};
    pub use crate::config::variable;
    pub use crate::copy::copy;
    pub use crate::key::random;
    pub use crate::layout::{Area, Selection};
    pub use crate::sys::Descriptor;
    // For the engine and the layers above it, which are released together with this crate.
    #[doc(hidden)]
    pub use crate::{
        access::{Operation, RegionSink},
        forward_operations,
        key::Proof,
        message::{Keep, OfferId, OfferSink},
        patience::Patience,
        unwinding::without_unwinding,
    };
}
