//! How `nearwire run` tells ranks that wait to join that another has ended, and will never come.

use nearwire_core::{Error, Key, Result};

use crate::sys::beacon::Beacon;
use crate::text;

/// One beacon says which rank ended first, and another that any has, which is cheaper to watch.
#[derive(Debug)]
pub(crate) struct Departures(Key);

impl Departures {
    /// The names come from the job's key, so that nobody else can take them.
    pub(crate) fn new(key: Key) -> Self {
        Self(key)
    }

    pub(super) fn announce(&self, rank: usize) -> Result<[Beacon; 2]> {
        Ok([Beacon::light(&self.name(&rank.to_string()))?, Beacon::light(&self.name("any"))?])
    }

    pub(crate) fn check(&self, size: usize) -> Result<()> {
        if Beacon::is_lit(&self.name("any"))
            && let Some(rank) = (0..size).find(|rank| Beacon::is_lit(&self.name(&rank.to_string())))
        {
            return Err(Error::other(format!("rank {rank} ended without joining the job: every rank must join")));
        }
        Ok(())
    }

    fn name(&self, who: &str) -> String {
        format!("nearwire-ended/{}", text::prove(&self.0, &["nearwire departure", who]))
    }
}
