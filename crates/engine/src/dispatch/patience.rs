//! Whether to spin or to sleep.

use std::time::Duration;

/// How long to spin. It exceeds the time that a sleeping peer takes to wake, so that two busy peers that have both
/// fallen asleep find their way back to spinning.
pub(super) const SPIN: Duration = Duration::from_micros(100);

/// After spins that came to nothing, up to this many waits sleep at once. So an idle endpoint, or one whose peer needs
/// this very core, wastes under a microsecond a wait.
const MAX_SKIP: u32 = 255;

/// Remembers whether spinning has paid.
#[derive(Debug, Default)]
pub(super) struct Patience {
    /// Doubles with each spin that fails, and wears off with those that succeed.
    doubt: u32,
    skip: u32,
}

impl Patience {
    /// Whether to spin through the silence that has just begun.
    #[inline]
    pub(super) fn should_spin(&mut self) -> bool {
        let spin = self.skip == 0;
        self.skip = self.skip.saturating_sub(1);
        spin
    }

    #[inline]
    pub(super) fn paid(&mut self) {
        self.doubt -= self.doubt.div_ceil(8);
    }

    pub(super) fn wasted(&mut self) {
        self.skip = self.doubt;
        self.doubt = MAX_SKIP.min(2 * self.doubt + 1);
    }
}
