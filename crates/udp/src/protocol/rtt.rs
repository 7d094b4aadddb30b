//! The round trip, and the timers that follow from it. After RFC 9002, with a cluster's constants.

use std::time::Duration;

use super::inbound::ACK_DELAY;

/// What a peer may take to wake and to be scheduled, however steady the network is.
const GRANULARITY: Duration = Duration::from_micros(60);
/// A peer that is busy for an hour gets one datagram this often.
pub const LONGEST_PROBE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Rtt {
    smoothed: Duration,
    variation: Duration,
    is_measured: bool,
}

impl Default for Rtt {
    fn default() -> Self {
        Self { smoothed: Duration::from_micros(500), variation: Duration::from_micros(125), is_measured: false }
    }
}

impl Rtt {
    pub(super) fn update(&mut self, sample: Duration) {
        // A datagram that waited for a busy peer says nothing of the network. A slow network says so again and again.
        let sample = sample.min(4 * self.smoothed + GRANULARITY);
        if !std::mem::replace(&mut self.is_measured, true) {
            (self.smoothed, self.variation) = (sample, sample / 2);
        }
        self.variation = (3 * self.variation + self.smoothed.abs_diff(sample)) / 4;
        self.smoothed = (7 * self.smoothed + sample) / 8;
    }

    /// How long a datagram that has been overtaken may still be on its way.
    pub(super) fn reordering(&self) -> Duration {
        self.smoothed + (self.smoothed / 4).max(self.variation)
    }

    /// How long to wait for an acknowledgement, after this many probes have had none.
    pub(super) fn probe_timeout(&self, probes: u32) -> Duration {
        let first = self.smoothed + (4 * self.variation).max(GRANULARITY) + ACK_DELAY;
        (first * (1 << probes.min(16))).min(LONGEST_PROBE.max(first))
    }
}
