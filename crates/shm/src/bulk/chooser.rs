//! Which of two routes is faster just now. That depends on whether the two cores share a cache, which can change.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// Two copies at once, through the ring: fast between cores that share a cache.
    Relay,
    /// One copy, by the kernel.
    Cross,
}

/// The slower route is tried again after this many bytes at first, then ever more rarely, until trials cost under 1%.
const FIRST_TRIAL: usize = 512 << 10;
const RAREST_TRIAL: usize = 512 << 20;
/// One slow leg lowers a route's speed by no more than this factor, since an interrupt is the likely cause.
const DECAY: f32 = 0.85;

#[derive(Debug)]
pub(super) struct Chooser {
    /// Bytes a nanosecond, by route.
    speeds: [f32; 2],
    since_trial: usize,
    between_trials: usize,
}

impl Default for Chooser {
    fn default() -> Self {
        Self { speeds: [0.0; 2], since_trial: 0, between_trials: FIRST_TRIAL }
    }
}

impl Chooser {
    /// The faster route, and the slower.
    fn ranking(&self) -> [Route; 2] {
        let [relay, cross] = self.speeds;
        if relay >= cross { [Route::Relay, Route::Cross] } else { [Route::Cross, Route::Relay] }
    }

    pub(super) fn choose(&self) -> Route {
        self.ranking()[usize::from(self.since_trial >= self.between_trials)]
    }

    pub(super) fn record(&mut self, route: Route, len: usize, took: Duration) {
        let [faster, _] = self.ranking();
        let speed = &mut self.speeds[route as usize];
        *speed = (len as f32 / took.as_nanos().max(1) as f32).max(*speed * DECAY);
        if self.ranking()[0] != faster {
            (self.since_trial, self.between_trials) = (0, FIRST_TRIAL);
        } else if route == faster {
            self.since_trial += len;
        } else {
            (self.since_trial, self.between_trials) = (0, RAREST_TRIAL.min(self.between_trials * 4));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends 1 MiB legs at the given speeds, and returns how many took the relay.
    fn relayed(chooser: &mut Chooser, legs: usize, gigabytes_a_second: [u64; 2]) -> usize {
        let leg = |_: &usize| {
            let route = chooser.choose();
            chooser.record(route, 1 << 20, Duration::from_nanos((1 << 20) / gigabytes_a_second[route as usize]));
            route == Route::Relay
        };
        (0..legs).filter(leg).count()
    }

    #[test]
    fn follows_the_faster_route_as_that_changes() {
        let mut chooser = Chooser::default();
        assert!(relayed(&mut chooser, 2000, [50, 18]) > 1985);
        assert!(relayed(&mut chooser, 2000, [7, 18]) < 20);
        assert!(relayed(&mut chooser, 2000, [50, 18]) > 1470);
    }

    #[test]
    fn one_slow_leg_changes_nothing() {
        let mut chooser = Chooser::default();
        relayed(&mut chooser, 100, [50, 18]);
        chooser.record(Route::Relay, 1 << 20, Duration::from_millis(10));
        assert_eq!(chooser.choose(), Route::Relay);
    }
}
