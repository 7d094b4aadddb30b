//! The msg_comm contract, from Charm++'s `msgspeed`: one driver measures any interconnect, on two ranks.
//!
//! An [`Interconnect`] supplies three functions, and owns the polling loop. The [`Driver`] starts operations, and takes
//! its next step when none is open. [`net`] is a whole back end, and the one to copy.

mod driver;
mod endpoint;
pub mod net;
mod report;
mod suite;

pub use driver::{Completions, Driver};
pub(crate) use endpoint::follow;
use nearwire_core::Result;
pub use report::{Report, Row, table};
pub use suite::Options;

/// What is measured. There are two ranks, 0 and 1.
///
/// An operation may complete inside its call, through `done`; or later, through the [`Driver`]. The stack stays flat
/// either way. Receives complete in the order in which they were asked for.
pub trait Interconnect {
    /// Sends `data` to rank `dest`. Give it back with `send_complete` once it is sent.
    fn send(&mut self, data: Vec<u8>, dest: usize, done: &mut Completions) -> Result<()>;

    /// A message as long as `hint` is due from rank `src`. Give `hint` back with `recv_complete` once it has come.
    ///
    /// A message that comes before it is asked for must be held until it is.
    fn recv(&mut self, hint: Vec<u8>, src: usize, done: &mut Completions) -> Result<()>;

    /// The suite is over. This is called once on each rank.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
