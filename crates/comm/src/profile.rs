//! An optional record of where a rank's time in communication goes.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// The calls that a rank has made since [`start_profile`](crate::Comm::start_profile), by the names of their methods.
#[derive(Clone, Debug, Default)]
pub struct Profile(pub BTreeMap<&'static str, Calls>);

/// The calls of one method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    /// How many there were.
    pub count: u64,
    /// How long they took in all, which is mostly waiting.
    pub time: Duration,
}

impl Profile {
    pub(crate) fn record(&mut self, name: &'static str, time: Duration) {
        let calls = self.0.entry(name).or_default();
        (calls.count, calls.time) = (calls.count + 1, calls.time + time);
    }
}

/// A line for each method: its name, its count and its seconds.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, calls)| {
            writeln!(f, "{name:<20} {:>12} {:>12.6}", calls.count, calls.time.as_secs_f64())
        })
    }
}
