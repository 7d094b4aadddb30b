//! A lane's registered memory for one-sided bytes that cannot go from where they are. It is used, and freed, in order.

use std::ops::Range;

use nearwire_core::Result;

use crate::nic::Nic;
use crate::sys::Slot;

/// Its size; and that if the budget for speed has no room, since some atomics can go no other way.
const SIZE: usize = 128 << 10;
const LEAST: usize = 4 << 10;
/// It is taken in at least this many parts, so that the device moves one while the next is packed.
const PARTS: usize = 4;
/// Every part starts on a cache line, which suits an atomic's result too.
const LINE: usize = 64;

pub(crate) struct Stage {
    pub(crate) slot: Slot,
    /// How many bytes have ever been taken, and freed.
    taken: usize,
    freed: usize,
}

impl Stage {
    pub(crate) fn new(nic: &mut Nic) -> Result<Self> {
        let slot = match nic.pinning.slab(1, SIZE).next() {
            Some(slot) => slot,
            None => Slot::slab(&nic.domain, 1, LEAST)?.next().expect("one was asked for"),
        };
        Ok(Self { slot, taken: 0, freed: 0 })
    }

    /// Where the next part can go. It is empty if all is in use.
    pub(crate) fn room(&self) -> Range<usize> {
        let (size, start) = (self.slot.len(), self.taken % self.slot.len());
        start..size.min(start + (size / PARTS).min(size - (self.taken - self.freed)))
    }

    /// Takes the first `len` bytes of the room.
    pub(crate) fn take(&mut self, len: usize) {
        self.taken += len.next_multiple_of(LINE);
    }

    /// Frees the oldest part, which has `len` bytes.
    pub(crate) fn free(&mut self, len: usize) {
        self.freed += len.next_multiple_of(LINE);
    }
}
