//! Timing one-sided operations: all that `vis`, `rma` and the put workloads have in common.
//!
//! Both ends of a [`Trial`] take the same steps, and meet after each: expose, warm up, time, verify. An end that waits for
//! the other makes progress, which is all that a transport with no direct access asks of a target.

mod geometry;
mod image;
mod initiator;
mod memory;
mod plan;

use std::str::FromStr;
use std::time::{Duration, Instant};

pub(crate) use geometry::{Geometry, Kind};
use image::Image;
use initiator::Initiator;
pub use memory::Memory;
pub(crate) use memory::Regions;
use nearwire_core::{Endpoint, RemoteKey, Result};
pub use plan::Length;
pub(crate) use plan::{Operation, Pace, Side, Trial};

use crate::Session;
use crate::session::{Role, unexpected};

/// How long some operations took.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// How many each initiator timed.
    pub(crate) steps: u64,
    /// The time of the slowest initiator.
    pub(crate) took: Duration,
}

impl Timing {
    pub(crate) fn per_second(self) -> f64 {
        self.steps as f64 / self.took.as_secs_f64()
    }
}

impl<E: Endpoint> Session<E> {
    /// Runs a trial, and fails if either end finds a byte wrong.
    pub(crate) fn lead_trial(&mut self, trial: &Trial) -> Result<Timing> {
        self.lead_trial_after(trial, || Ok(()))
    }

    /// The same, and calls `starting` between the warm-up and the timing.
    pub(crate) fn lead_trial_after(&mut self, trial: &Trial, starting: impl FnOnce() -> Result<()>) -> Result<Timing> {
        let seed = fastrand::u64(..);
        if !self.is_alone {
            self.say(&format!("trial {seed} {trial}"))?;
        }
        self.take_part(Role::Leader, &Trial { is_duplex: trial.is_duplex || self.is_alone, ..*trial }, seed, starting)
    }

    pub(crate) fn follow_trial(&mut self, request: &str) -> Result<()> {
        let parsed = request.split_once(' ').and_then(|(seed, trial)| seed.parse().ok().zip(Trial::parse(trial)));
        let (seed, trial) = parsed.ok_or_else(|| unexpected(request))?;
        self.take_part(Role::Follower, &trial, seed, || Ok(())).map(drop)
    }

    fn take_part(
        &mut self,
        role: Role,
        trial: &Trial,
        seed: u64,
        starting: impl FnOnce() -> Result<()>,
    ) -> Result<Timing> {
        let is_leader = role == Role::Leader;
        // Each direction has a payload of its own, so that bytes that went the wrong way do not pass.
        let followers_seed = seed ^ u64::from(!self.is_alone);
        let (own_seed, other_seed) = if is_leader { (seed, followers_seed) } else { (followers_seed, seed) };
        // The session is needed whole while they are in use.
        let mut regions = std::mem::take(&mut self.regions);
        let (local, target) = regions.renew(&mut self.endpoint, trial, role)?;

        let target = target.map(|region| Image::remote(region, trial)).transpose()?;
        let mut own_key = 0;
        if let Some(target) = &target {
            target.prepare(other_seed)?;
            own_key = u128::from_le_bytes(self.endpoint.grant(target.region, self.peer)?.to_bytes());
        }
        let key = RemoteKey::from_bytes(&self.meet(role, own_key)?.to_le_bytes())?;

        let local = local.map(|region| Image::local(region, trial)).transpose()?;
        let mut initiator = local.as_ref().map(|local| Initiator::new(trial, local, key)).transpose()?;
        let mut steps = u64::MAX;
        if let Some((initiator, local)) = initiator.as_mut().zip(local.as_ref()) {
            // What the warm-up leaves behind must not pass for the work of the timed operations. Changing only this side
            // afterwards keeps the other side's cache lines where the warm-up put them.
            local.prepare(!own_seed)?;
            steps = initiator.warm_up(self, trial.length)?;
            local.prepare(own_seed)?;
        }
        starting()?;
        steps = steps.min(self.meet(role, steps)?);

        let start = Instant::now();
        initiator.as_mut().map(|initiator| initiator.run(self, steps)).transpose()?;
        let nanoseconds = initiator.as_ref().map_or(0, |_| start.elapsed().as_nanos() as u64);
        let took = Duration::from_nanos(nanoseconds.max(self.meet(role, nanoseconds)?));

        let other_issued = self.meet(role, initiator.map_or(0, |initiator| initiator.issued()))?;
        local.map(|local| local.verify(own_seed, 0)).transpose()?;
        target.map(|target| target.verify(other_seed, other_issued)).transpose()?;
        self.meet(role, true)?;
        self.regions = regions;
        Ok(Timing { steps, took })
    }

    /// A barrier at which the two ends trade a value. The follower only answers, so it is silent while the leader times.
    fn meet<T: ToString + FromStr>(&mut self, role: Role, own: T) -> Result<T> {
        let other = match role {
            Role::Leader => self.ask(&own.to_string())?,
            Role::Follower => {
                let other = self.hear()?;
                self.say_at_once(&own.to_string())?;
                other
            }
        };
        other.parse().map_err(|_| unexpected(&other))
    }
}
