//! Whether to spin or to sleep.

use std::time::Duration;

/// After spins that came to nothing, up to this many waits sleep at once. So an idle endpoint, or one whose peer needs
/// this very core, wastes under a microsecond a wait.
const MAX_SKIP: u32 = 255;

/// For loops that drive an endpoint: remembers whether spinning has paid.
#[derive(Debug, Default)]
pub struct Patience {
    /// Doubles with each spin that fails, and wears off with those that succeed.
    doubt: u32,
    skip: u32,
}

impl Patience {
    /// How long to spin. It exceeds the time that a sleeping peer takes to wake, so that two busy peers that have both
    /// fallen asleep find their way back to spinning.
    pub const SPIN: Duration = Duration::from_micros(100);

    /// Whether to spin through the silence that has just begun.
    #[inline]
    pub fn should_spin(&mut self) -> bool {
        let spin = self.skip == 0;
        self.skip = self.skip.saturating_sub(1);
        spin
    }

    /// Something came during a spin.
    #[inline]
    pub fn paid(&mut self) {
        self.doubt -= self.doubt.div_ceil(8);
    }

    /// A spin has lasted for [`SPIN`](Self::SPIN), and nothing came.
    pub fn wasted(&mut self) {
        self.skip = self.doubt;
        self.doubt = MAX_SKIP.min(2 * self.doubt + 1);
    }
}
