//! Ranks, tags and collectives, over any [`Endpoint`](nearwire_core::Endpoint).
//!
//! ```
//! use nearwire_comm::{Sum, threads};
//! use nearwire_core::Config;
//!
//! let totals = threads(4, || nearwire_shm::open(&Config::default()), |world| {
//!     let (rank, size) = (world.rank(), world.size());
//!     let mut left = [0.0];
//!     world.send_recv((rank + 1) % size, 7, &[rank as f64], (rank + size - 1) % size, 7, &mut left)?;
//!
//!     world.allreduce_in_place(&mut left, Sum)?;
//!     Ok(left[0])
//! })?;
//! assert_eq!(totals, [6.0; 4]);
//! # Ok::<(), nearwire_core::Error>(())
//! ```
//!
//! Start with [`Comm`]. The `nearwire` crate re-exports all of this, and joins a job of processes in one call.

mod bulk;
mod cart;
mod collective;
mod comm;
mod derive;
mod group;
mod matching;
mod node;
mod point;
mod profile;
mod raw;
mod reduction;
mod request;
mod scope;
mod threads;
mod wire;

pub use bulk::BulkReduction;
pub use cart::{Cart, balanced_dims};
pub use comm::{Comm, OnError, processor_name};
pub use group::{Group, Likeness};
pub use point::Wanted::Any;
pub use point::{Element, MAX_TAG, Status, Wanted};
pub use profile::{Calls, Profile};
pub use raw::RawRequest;
pub use reduction::{
    And, BitAnd, BitOr, BitXor, Flag, Located, Max, MaxAt, Min, MinAt, Or, Product, Reduction, Sum, Xor,
};
pub use request::{Pending, Request};
pub use scope::Scope;
pub use threads::threads;
