//! Lets an owner shut a peer out of a region, with no help from the peer.
//!
//! The peer says which door it is at, and then looks whether that is open. The owner shuts the door, and then looks whether
//! the peer is at it. Both put a fence in between, so at least one sees the other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::memory::{AtomicU64, DOORS, fence};
use super::ring::Apart;

#[repr(C)]
pub(crate) struct Gate {
    /// One more than the door that the peer is at, or zero.
    pub(super) visit: Apart<AtomicU64>,
    /// For each, the name of the region behind it with the lowest bit set, or zero.
    pub(super) doors: [AtomicU64; DOORS],
}

impl Gate {
    /// For the owner.
    pub(crate) fn open(&self, door: usize, region: u64) {
        self.doors[door].store(region | 1, Release);
    }

    /// For the owner. Once the peer is not [at](Self::visited) these doors, it never touches their regions again.
    pub(crate) fn shut(&self, doors: impl IntoIterator<Item = usize>) {
        doors.into_iter().for_each(|door| self.doors[door].store(0, Relaxed));
        fence(SeqCst);
    }

    /// For the owner: the door that the peer is at.
    pub(crate) fn visited(&self) -> Option<usize> {
        (self.visit.0.load(Acquire) as usize).checked_sub(1)
    }

    /// For the peer: runs `work`, unless the door is shut or leads to another region.
    #[inline(always)]
    pub(crate) fn visit<T>(&self, door: usize, region: u64, work: impl FnOnce() -> Option<T>) -> Option<T> {
        let sign = self.doors.get(door)?;
        self.visit.0.store(door as u64 + 1, Release);
        fence(SeqCst);
        let outcome = if sign.load(Acquire) == region | 1 { work() } else { None };
        self.visit.0.store(0, Release);
        outcome
    }
}
