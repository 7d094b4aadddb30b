//! Lanes that share a completion queue and a receive queue.
//!
//! Neither queue can be resized on every device, and an overrun loses one for good. So a group has room for the worst
//! case of a fixed number of lanes, and when it is full the next is four times as large.

use std::io;

use nearwire_core::{Counter, Result};
use rustc_hash::FxHashMap;

use crate::credit::{LAST_WINDOW, RESERVE};
use crate::nic::Nic;
use crate::outbox::DEPTH;
use crate::pinning::refusal;
use crate::sys::{Queues, Slot};

/// The size of a receive, and so of the longest packet.
pub(crate) const PACKET: usize = 8 << 10;
/// Receives are made, and posted again, this many at a time.
const BATCH: usize = 16;
const FIRST_CAPACITY: usize = 8;

#[derive(Debug)]
pub(crate) struct Group {
    /// An index into the fabric's devices.
    pub(crate) device: usize,
    pub(crate) queues: Queues,
    /// The index of each lane's peer, by the number of its queue pair.
    pub(crate) lanes: FxHashMap<u32, usize>,
    /// Zero once its queues have failed.
    pub(crate) capacity: usize,
    /// Whether a notification has been asked for, and has not been taken.
    pub(crate) is_armed: bool,
    /// Receives that exist, and how many of them peers may fill. A batch more exist, which may wait in `released`.
    receives: usize,
    promised: usize,
    released: Vec<Slot>,
}

impl Group {
    /// A group for a device whose other groups have this capacity in all.
    pub(crate) fn new(device: usize, nic: &Nic, so_far: usize) -> Result<Self> {
        const RECEIVES: usize = LAST_WINDOW + RESERVE;
        let limits = &nic.domain.device.limits;
        let room = |most: i32, each| (most as usize).saturating_sub(2 * BATCH) / each;
        let most = room(limits.max_cqe, DEPTH + RECEIVES).min(room(limits.max_srq_wr, RECEIVES));
        let capacity = (3 * so_far).max(FIRST_CAPACITY).min(most).max(1);
        let queues = Queues::new(&nic.domain, &nic.channel, capacity * DEPTH, capacity * RECEIVES + 2 * BATCH);
        let queues = queues.map_err(|e| refusal("make a completion queue and a receive queue", e))?;
        let lanes = FxHashMap::default();
        Ok(Self { device, queues, lanes, capacity, is_armed: false, receives: 0, promised: 0, released: Vec::new() })
    }

    /// Makes sure that `more` further packets would find a receive.
    pub(crate) fn promise(&mut self, more: usize, nic: &Nic) -> Result<()> {
        while self.receives < self.promised + more + BATCH {
            nic.counters.add(Counter::Registrations, 1);
            self.released.extend(Slot::slab(&nic.domain, BATCH, PACKET)?);
            self.queues.post(&mut self.released).map_err(|e| refusal("post receives", e))?;
            self.receives += BATCH;
        }
        self.promised += more;
        Ok(())
    }

    /// Like [`promise`](Self::promise), for a lane that could do without.
    pub(crate) fn try_promise(&mut self, more: usize, nic: &Nic) -> bool {
        let is_free = self.receives >= self.promised + more + BATCH;
        (is_free || nic.pinning.budget.allows(more.max(BATCH) * PACKET)) && self.promise(more, nic).is_ok()
    }

    /// Its queues have failed. Takes no more lanes, and returns those that it has.
    pub(crate) fn condemn(&mut self) -> Vec<usize> {
        self.capacity = 0;
        self.lanes.values().copied().collect()
    }

    pub(crate) fn withdraw(&mut self, fewer: usize) {
        self.promised -= fewer;
    }

    #[inline]
    pub(crate) fn release(&mut self, slot: Slot) -> io::Result<()> {
        self.released.push(slot);
        if self.released.len() < BATCH { Ok(()) } else { self.queues.post(&mut self.released) }
    }
}
