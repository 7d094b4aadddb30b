//! The limit on every wait for other ranks.

use std::fmt;
use std::time::{Duration, Instant};

use nearwire_core::provider::variable;
use nearwire_core::{Error, Result};

const VARIABLE: &str = "NEARWIRE_JOIN_TIMEOUT";
/// A large job can take minutes to load from a shared file system.
const DEFAULT: Duration = Duration::from_secs(300);

/// How long a wait may take, and when it began.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    start: Instant,
    limit: Duration,
}

impl Deadline {
    pub(crate) fn after(limit: Duration) -> Self {
        Self { start: Instant::now(), limit }
    }

    pub(crate) fn from_environment() -> Result<Self> {
        let Some(text) = variable(VARIABLE) else { return Ok(Self::after(DEFAULT)) };
        let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let bad = || Error::invalid(format_args!("{VARIABLE} is {text:?}: set it to a number of seconds above 0"));
        limit.filter(|limit| !limit.is_zero()).map(Self::after).ok_or_else(bad)
    }

    /// The same limit, from now.
    pub(crate) fn renewed(self) -> Self {
        Self::after(self.limit)
    }

    pub(crate) fn left(self) -> Duration {
        self.limit.saturating_sub(self.start.elapsed())
    }

    pub(crate) fn has_passed(self) -> bool {
        self.left().is_zero()
    }

    /// The error for having waited in vain.
    pub(crate) fn missed(self, whom: impl fmt::Display) -> Error {
        Error::other(format!("gave up waiting for {whom}; {VARIABLE} allows {:?}", self.limit))
    }
}
