//! Benchmarks on the ranks of a job. Every rank calls them alike, and every rank gets the figures.

mod collectives;
mod measure;
mod pairs;
mod pingpong;

use std::time::{Duration, Instant};

pub use collectives::{Collective, collectives};
pub use measure::measure;
use nearwire_comm::{Comm, Max};
use nearwire_core::{Endpoint, Result};
pub use pairs::{Pairing, in_pairs};
pub use pingpong::{AllPairs, flood, pingpong};

use crate::Length;

/// How long the slowest rank takes for `work`, which all start together.
fn slowest<E: Endpoint>(comm: &Comm<E>, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    comm.barrier()?;
    let start = Instant::now();
    work()?;
    let mut nanoseconds = [start.elapsed().as_nanos() as u64];
    comm.allreduce_in_place(&mut nanoseconds, Max).map(|()| Duration::from_nanos(nanoseconds[0]))
}

/// The microseconds of one step, after a warm-up. `time` takes so many steps.
fn microseconds(length: Length, mut time: impl FnMut(u64) -> Result<Duration>) -> Result<f64> {
    time(1)?;
    let (mut steps, least) = match length {
        Length::Iterations(count) => (count.max(1), Duration::ZERO),
        Length::Time(least) => (1, least),
    };
    loop {
        match time(steps)? {
            took if took >= least => return Ok(took.as_secs_f64() * 1e6 / steps as f64),
            _ => steps *= 2,
        }
    }
}
