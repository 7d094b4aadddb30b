//! A lane's registered memory for one-sided bytes that cannot go from where they are. It is used, and freed, in order.

use std::ops::Range;

use crate::nic::Nic;
use crate::sys::Slot;

const SIZE: usize = 128 << 10;
/// The most that is taken at once, so that the device moves one part while the next is packed.
const PART: usize = SIZE / 4;
/// Every part starts on a cache line, which suits an atomic's result too.
const LINE: usize = 64;

pub(crate) struct Stage {
    pub(crate) slot: Slot,
    /// How many bytes have ever been taken, and freed.
    taken: usize,
    freed: usize,
}

impl Stage {
    /// Unless no more can be pinned.
    pub(crate) fn new(nic: &mut Nic) -> Option<Self> {
        nic.pinning.slab(1, SIZE).next().map(|slot| Self { slot, taken: 0, freed: 0 })
    }

    /// Where the next part can go. It is empty if all is in use.
    pub(crate) fn room(&self) -> Range<usize> {
        let start = self.taken % SIZE;
        start..SIZE.min(start + PART.min(SIZE - (self.taken - self.freed)))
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
