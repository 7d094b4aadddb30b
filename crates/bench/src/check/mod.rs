//! Seeded random traffic of every kind, both ways, with every byte and every completion checked.
//!
//! The seed and a message's number decide its length, its contents and what each end does with it. So each end knows
//! what the other must do, and needs no word from it.

mod collectives;
mod job;
mod reach;
mod script;
mod traffic;

use std::time::{Duration, Instant};

pub use collectives::collectives;
pub use job::{JobTally, job};
use nearwire_core::{Endpoint, Error, Result};
pub use traffic::{Tally, Traffic};

use crate::Session;
use crate::session::unexpected;

/// A fabric that shows no sign of life for this long, and as long again for each GiB of the largest message, has failed.
const STALL: Duration = Duration::from_secs(60);

/// What to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// How long to go on starting messages.
    pub duration: Duration,
    /// The longest message. Each end sends one of just this length.
    pub max_bytes: usize,
    /// Decides all the rest.
    pub seed: u64,
}

impl<E: Endpoint> Session<E> {
    /// Runs the check, and fails if either end found anything wrong. Returns what this end did.
    pub fn check(&mut self, plan: Plan) -> Result<Tally> {
        let mut traffic = Traffic::new(self.peer, 0, plan.max_bytes, plan.seed);
        self.say(&format!("check {} {} {}", plan.duration.as_micros(), plan.max_bytes, plan.seed))?;
        self.listen_with(&mut traffic)?;
        run(self, &mut traffic, plan)?;
        self.say("done")?;
        // A message whose sender revoked it too late may still come.
        self.listen_with(&mut traffic)?;
        Ok(traffic.tally())
    }
}

pub(crate) fn follow<E: Endpoint>(session: &mut Session<E>, request: &str) -> Result<()> {
    let numbers: Vec<u64> = request.split(' ').map_while(|word| word.parse().ok()).collect();
    let &[microseconds, max_bytes, seed] = &numbers[..] else { return Err(unexpected(request)) };
    let plan = Plan { duration: Duration::from_micros(microseconds), max_bytes: max_bytes as usize, seed };
    session.say("ready")?;
    let mut traffic = Traffic::new(session.peer, 1, plan.max_bytes, seed);
    run(session, &mut traffic, plan)?;
    session.listen_with(&mut traffic)?;
    session.say("done")
}

fn run<E: Endpoint>(session: &mut Session<E>, traffic: &mut Traffic, plan: Plan) -> Result<()> {
    let patience = STALL.saturating_mul(1 + (plan.max_bytes >> 30) as u32);
    let start = Instant::now();
    let mut last_sign = start;
    while !traffic.is_over() {
        if start.elapsed() >= plan.duration {
            traffic.wind_down();
        }
        let limit = if traffic.act(&mut session.endpoint)? { Duration::ZERO } else { Duration::from_millis(100) };
        if session.wait(traffic, Some(limit))? > 0 {
            last_sign = Instant::now();
        } else if last_sign.elapsed() > patience {
            return Err(Error::other(format!("nothing has arrived or completed for {patience:?}")));
        }
    }
    Ok(())
}
