//! For links: which of two routes is faster just now. That can depend on the processor, on the kernel, and on whether two
//! cores share a cache, which can change.

use std::time::Duration;

/// The slower route is tried again after this many bytes at first, then ever more rarely, until trials cost under 1%.
const FIRST_TRIAL: usize = 512 << 10;
const RAREST_TRIAL: usize = 512 << 20;
/// One slow leg lowers a route's speed by no more than this factor, since an interrupt is the likely cause.
const DECAY: f32 = 0.85;

/// Follows the faster of two routes, and tries the other now and then.
#[derive(Debug)]
pub struct Chooser<Route> {
    routes: [Route; 2],
    /// Bytes a nanosecond, by route.
    speeds: [f32; 2],
    since_trial: usize,
    between_trials: usize,
}

impl<Route: Copy + PartialEq> Chooser<Route> {
    /// It starts with the first.
    pub fn new(routes: [Route; 2]) -> Self {
        Self { routes, speeds: [0.0; 2], since_trial: 0, between_trials: FIRST_TRIAL }
    }

    /// The faster route, and the slower.
    fn ranking(&self) -> [Route; 2] {
        let [first, second] = self.routes;
        if self.speeds[0] >= self.speeds[1] { [first, second] } else { [second, first] }
    }

    /// The route to take next.
    pub fn choose(&self) -> Route {
        self.ranking()[usize::from(self.since_trial >= self.between_trials)]
    }

    /// Notes how long `len` bytes took.
    pub fn record(&mut self, route: Route, len: usize, took: Duration) {
        let [faster, _] = self.ranking();
        let speed = &mut self.speeds[usize::from(route == self.routes[1])];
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

    /// Sends 1 MiB legs at the given speeds, and returns how many took the first route.
    fn firsts(chooser: &mut Chooser<usize>, legs: usize, gigabytes_a_second: [u64; 2]) -> usize {
        let leg = |_: &usize| {
            let route = chooser.choose();
            chooser.record(route, 1 << 20, Duration::from_nanos((1 << 20) / gigabytes_a_second[route]));
            route == 0
        };
        (0..legs).filter(leg).count()
    }

    #[test]
    fn follows_the_faster_route_as_that_changes() {
        let mut chooser = Chooser::new([0, 1]);
        assert!(firsts(&mut chooser, 2000, [50, 18]) > 1985);
        assert!(firsts(&mut chooser, 2000, [7, 18]) < 20);
        assert!(firsts(&mut chooser, 2000, [50, 18]) > 1470);
    }

    #[test]
    fn one_slow_leg_changes_nothing() {
        let mut chooser = Chooser::new([0, 1]);
        firsts(&mut chooser, 100, [50, 18]);
        chooser.record(0, 1 << 20, Duration::from_millis(10));
        assert_eq!(chooser.choose(), 0);
    }
}
