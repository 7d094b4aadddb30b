//! The regions of this side's that one peer can reach by itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nearwire_core::Peer;
use nearwire_core::provider::{RegionId, Registered};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::foreign::xpmem::Segment;
use crate::shared::gate::Gate;
use crate::shared::memory::{DOORS, Placed};
use crate::shared::ring::Ring;

/// A peer looks at its door again after copying this many bytes.
pub(crate) const VISIT: usize = 1 << 20;
/// The door to the buffers of all open messages, for a peer in this process. No region has it.
pub(crate) const MESSAGES: usize = DOORS - 1;
/// A peer that stays at one this long has been stopped, or has died.
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Grants {
    /// How the peer reaches ordinary memory. Dropping it ends that at once.
    segment: Option<Segment>,
    /// By their doors.
    regions: Slab<Arc<Registered>>,
    doors: FxHashMap<RegionId, usize>,
    /// Doors that are shut, and that the peer may still be at.
    closing: Vec<usize>,
    is_this_process: bool,
}

impl Grants {
    pub(crate) fn new(segment: Option<Segment>, is_this_process: bool, gate: &Gate) -> Self {
        is_this_process.then(|| gate.open(MESSAGES, 0));
        Self { segment, regions: Slab::new(), doors: FxHashMap::default(), closing: Vec::new(), is_this_process }
    }

    /// Returns the region's door, unless all are in use.
    pub(crate) fn open(&mut self, region: &Arc<Registered>, gate: &Gate) -> Option<usize> {
        let door = (self.regions.len() < MESSAGES).then(|| self.regions.insert(Arc::clone(region)))?;
        gate.open(door, region.id().0);
        self.doors.insert(region.id(), door);
        Some(door)
    }

    pub(crate) fn shut(&mut self, region: RegionId, gate: &Gate) {
        let door = self.doors.remove(&region);
        gate.shut(door);
        self.closing.extend(door);
        self.release(gate);
    }

    /// Whether a region waits for the peer to finish a copy.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.closing.is_empty()
    }

    /// Lets go of the regions that are shut, and that the peer has left.
    pub(crate) fn release(&mut self, gate: &Gate) {
        for door in self.closing.extract_if(.., |door| gate.visited() != Some(*door)) {
            self.regions.remove(door);
        }
    }

    /// Shuts every door, at the end of the connection.
    pub(crate) fn shut_all(&mut self, gate: &Gate) {
        gate.shut(self.regions.iter().map(|(door, _)| door));
        self.segment = None;
        if self.is_this_process {
            // Ordinary memory cannot be given up. But one thread cannot be stopped either, and its copy is short.
            gate.shut([MESSAGES]);
            while gate.visited().is_some() {
                std::thread::yield_now();
            }
        }
        self.closing = self.regions.iter().map(|(door, _)| door).collect();
        self.release(gate);
    }
}

/// The grants of a past connection, whose peer is in the middle of a copy.
pub(crate) struct Straggler {
    pub(crate) peer: Peer,
    grants: Grants,
    ring: Placed<Ring>,
    until: Instant,
}

impl Straggler {
    pub(crate) fn new(peer: Peer, grants: Grants, ring: Placed<Ring>) -> Self {
        Self { peer, grants, ring, until: Instant::now() + PATIENCE }
    }

    /// Whether the copy has ended, or there is no use in waiting for that any longer.
    pub(crate) fn is_over(&mut self) -> bool {
        self.grants.release(&self.ring.gate);
        !self.grants.is_waiting() || self.until <= Instant::now()
    }
}

/// A region that the peer may still write is given up.
impl Drop for Straggler {
    fn drop(&mut self) {
        self.grants.release(&self.ring.gate);
        self.grants.regions.iter().for_each(|(_, region)| region.forfeit());
    }
}
