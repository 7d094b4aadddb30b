//! Waiting for each other.

use nearwire_core::{Endpoint, Result};

use crate::{Comm, Element};

impl<E: Endpoint> Comm<E> {
    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        // After each step a rank has heard, at one remove or another, from twice as many.
        self.collective("barrier", (), |round| {
            round
                .distances()
                .map(|steps| round.neighbours(steps))
                .try_for_each(|(to, from)| round.exchange(to, &[], from, &mut []))
        })
    }

    /// Runs `work` on one rank only, and gives every rank its result.
    pub fn once<T: Element>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let mut result = [if self.rank() == 0 { work() } else { T::new_zeroed() }];
        self.broadcast(0, &mut result).map(|()| result[0])
    }
}
