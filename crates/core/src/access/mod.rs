//! One-sided access: memory that peers read and write, the keys that name it, and the operations on it.

mod key;
mod operation;
mod region;

pub use key::{RegionId, RemoteKey, Rights};
pub use operation::{Access, Atomic, Local, Remote, Work};
pub use region::{Region, RegionSink, Registered};
