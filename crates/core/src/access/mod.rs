//! One-sided access: memory that peers read and write, the keys that name it, and the operations on it.

mod key;
mod operation;
mod region;
mod sides;

pub use key::{RegionId, RemoteKey, Rights};
pub use operation::{Access, Atomic, Operation, Work};
pub use region::{Region, RegionSink, Registered};
pub use sides::{Local, Remote};
