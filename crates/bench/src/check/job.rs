//! The check on the ranks of a job: traffic between pair after pair, and then collectives among all.

use std::time::Instant;

use nearwire_comm::{Comm, Sum};
use nearwire_core::{Endpoint, Result};

use super::{Plan, collectives};
use crate::ranks::in_pairs;

/// Every rank makes up every rank's part of a collective, so this bounds all parts together.
const MOST_IN_A_COLLECTIVE: usize = 4 << 20;

/// What all ranks together have done, and found right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobTally {
    /// How many pairs have had the traffic of two ends between them.
    pub pairs: u64,
    /// The messages that their lower ranks sent and verified.
    pub messages: u64,
    /// The puts, gets and atomics of the same.
    pub accesses: u64,
    /// How many collectives there were.
    pub collectives: u64,
}

/// Runs the check on every rank, all with the same plan. Pairs get endpoints of their own from `open`.
///
/// Every rank meets every other, as far as the first half of the time allows.
pub fn job<E: Endpoint>(world: &Comm<E>, open: impl Fn() -> Result<E>, plan: Plan) -> Result<JobTally> {
    let (rank, size, start) = (world.rank(), world.size(), Instant::now());
    let has_passed = |time| world.once(|| u8::from(start.elapsed() >= time)).map(|flag| flag != 0);
    let mut counts = [0; 3];
    // The first round pairs the two ends of the job, which are the likeliest to be on different hosts.
    for round in (0..size).rev().filter(|_| size > 1) {
        let partner = Some((round + size - rank) % size).filter(|&partner| partner != rank);
        let seed = plan.seed.wrapping_add((round * size + rank) as u64);
        let share = Plan { duration: plan.duration / (4 * size as u32), seed, ..plan };
        if let Some(tally) = in_pairs(world, partner, &open, |session, _| session.check(share))? {
            counts = [counts[0] + 1, counts[1] + tally.sent + tally.verified, counts[2] + tally.accesses];
        }
        if has_passed(plan.duration / 2)? {
            break;
        }
    }
    let (mut rng, mut done) = (fastrand::Rng::with_seed(plan.seed), 0);
    let most = plan.max_bytes.min(MOST_IN_A_COLLECTIVE / size);
    while done == 0 || !has_passed(plan.duration)? {
        done += collectives(world, rng.usize(..=most) >> rng.u32(..=most.max(1).ilog2()), rng.u64(..))?;
    }
    world.allreduce_in_place(&mut counts, Sum)?;
    let [pairs, messages, accesses] = counts;
    Ok(JobTally { pairs, messages, accesses, collectives: done })
}
