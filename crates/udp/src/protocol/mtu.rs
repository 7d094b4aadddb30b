//! The size of datagrams, found with no help from ICMP. After RFC 8899.
//!
//! It starts at what both hosts' routes allow. If large datagrams keep vanishing while small ones arrive, it falls to a size
//! that every path takes, and padded datagrams find the way back up.

use std::time::{Duration, Instant};

/// IPv6 promises a little more.
pub const BASE_MTU: usize = 1200;
/// Acknowledgements in a row that show large datagrams lost and none delivered. At 20% loss, chance gives one in 10^8.
const SUSPICION: u32 = 12;
const TRIES: u32 = 3;
/// A search ends when it is this close.
const PRECISION: usize = 16;
const NEXT_SEARCH: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Mtu {
    pub(super) current: usize,
    ceiling: usize,
    suspicion: u32,
    /// The least size that has failed in this search, or one past the ceiling.
    too_large: usize,
    tries: u32,
    next_try: Option<Instant>,
}

impl Mtu {
    pub(super) fn new(ceiling: usize) -> Self {
        let ceiling = ceiling.max(BASE_MTU);
        Self { current: ceiling, ceiling, suspicion: 0, too_large: ceiling + 1, tries: 0, next_try: None }
    }

    /// An acknowledgement has shown large datagrams to be delivered, or lost, or both.
    pub(super) fn on_fate(&mut self, delivered: bool, lost: bool) {
        self.suspicion = if delivered { 0 } else { self.suspicion + u32::from(lost) };
        if self.suspicion >= SUSPICION {
            self.fall();
        }
    }

    pub(super) fn fall(&mut self) {
        *self = Self { current: BASE_MTU, ..Self::new(self.ceiling) };
    }

    fn candidate(&self) -> usize {
        if self.too_large > self.ceiling { self.ceiling } else { self.current.midpoint(self.too_large) }
    }

    /// The size of a padded datagram to send now, whose answer is due within `patience`.
    #[inline]
    pub(super) fn probe(&mut self, now: Instant, patience: impl FnOnce() -> Duration) -> Option<usize> {
        if self.current == self.ceiling || self.next_try.is_some_and(|next| now < next) {
            return None;
        }
        if self.tries == TRIES {
            (self.too_large, self.tries) = (self.candidate(), 0);
        }
        if self.too_large <= self.ceiling && self.too_large - self.current <= PRECISION {
            (self.too_large, self.tries, self.next_try) = (self.ceiling + 1, 0, Some(now + NEXT_SEARCH));
            return None;
        }
        (self.tries, self.next_try) = (self.tries + 1, Some(now + patience()));
        Some(self.candidate())
    }

    /// The peer says that the last padded datagram that it got had this size.
    #[inline]
    pub(super) fn on_probed(&mut self, size: usize) {
        if self.tries > 0 && size == self.candidate() {
            (self.current, self.tries, self.next_try) = (size, 0, None);
        }
    }
}
