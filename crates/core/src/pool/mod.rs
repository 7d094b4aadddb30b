//! The process-wide pool of memory that peers and devices can reach with no copy.
//!
//! The pool is made of [`Chunk`]s: sealed memfds, each cut into equal blocks. A transport shares or registers a whole
//! chunk once, and names a buffer by its [`Location`].

mod allocator;
mod buffer;
mod chunk;

#[doc(hidden)]
pub use allocator::growths;
pub use allocator::retirements;
pub(crate) use buffer::within;
pub use buffer::{Buffer, Frozen};
pub use chunk::{Chunk, ChunkId, Location};
