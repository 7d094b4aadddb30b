//! How much may be in flight: additive increase and multiplicative decrease, on marks and on more than a trickle of loss.
//!
//! There is no pacing, and the first window is large. So while nothing is congested, nothing waits.

/// What a cluster's switch can take from many senders at once.
const FIRST_WINDOW: usize = 128 << 10;
/// In datagrams: enough for a loss to be overtaken, and so found with no timer.
const LEAST_WINDOW: usize = 4;
/// Each loss adds this to a debt, and each delivery takes one off. So under 3% of loss, the debt does not grow.
const LOSS: u32 = 32;
/// Past this debt, loss counts as congestion.
const TOLERANCE: u32 = 4 * LOSS;

#[derive(Debug)]
pub(super) struct Congestion {
    pub(super) window: usize,
    /// What the peer's socket holds. More would be lost whenever the peer is busy.
    ceiling: usize,
    is_starting: bool,
    /// Bytes delivered since the window last grew.
    delivered: usize,
    debt: u32,
    /// Datagrams before this number were sent before the last decrease, and cannot cause another.
    recovery: u64,
}

impl Congestion {
    pub(super) fn new(ceiling: usize) -> Self {
        Self { window: FIRST_WINDOW.min(ceiling), ceiling, is_starting: true, delivered: 0, debt: 0, recovery: 0 }
    }

    /// `is_limited` says whether the sender was using most of its window.
    pub(super) fn on_delivered(&mut self, datagrams: u32, bytes: usize, mtu: usize, is_limited: bool) {
        self.debt = self.debt.saturating_sub(datagrams);
        self.delivered += if is_limited { bytes } else { 0 };
        if self.is_starting {
            self.window += std::mem::take(&mut self.delivered);
        } else if self.delivered >= self.window {
            (self.delivered, self.window) = (self.delivered - self.window, self.window + mtu);
        }
        self.window = self.window.min(self.ceiling);
    }

    /// Returns whether the window shrank. `next` is the number of the next datagram to be sent.
    pub(super) fn on_lost(&mut self, number: u64, next: u64, mtu: usize) -> bool {
        self.debt = (self.debt + LOSS).min(TOLERANCE + LOSS);
        self.debt > TOLERANCE && self.on_congested(number, next, mtu)
    }

    /// The same, for a datagram that the network marked.
    pub(super) fn on_congested(&mut self, number: u64, next: u64, mtu: usize) -> bool {
        let is_news = number >= self.recovery;
        if is_news {
            let less = if self.is_starting { self.window / 2 } else { self.window / 10 * 7 };
            self.window = less.max(LEAST_WINDOW * mtu).min(self.ceiling);
            (self.is_starting, self.delivered, self.recovery) = (false, 0, next);
        }
        is_news
    }
}
