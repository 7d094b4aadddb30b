//! The regions of this side's that one peer can reach by itself.

use std::sync::Arc;

use nearwire_core::provider::{RegionId, Registered};
use rustc_hash::FxHashMap;
use slab::Slab;

use crate::foreign::xpmem::Segment;
use crate::shared::gate::Gate;

pub(crate) struct Grants {
    /// How the peer reaches ordinary memory. It is dropped first, which ends that at once.
    segment: Option<Segment>,
    /// By their doors.
    regions: Slab<Arc<Registered>>,
    doors: FxHashMap<RegionId, usize>,
    /// Doors that are shut, and that the peer may still be at.
    closing: Vec<usize>,
}

impl Grants {
    pub(crate) fn new(segment: Option<Segment>) -> Self {
        Self { segment, regions: Slab::new(), doors: FxHashMap::default(), closing: Vec::new() }
    }

    /// Returns the region's door, unless all are in use.
    pub(crate) fn open(&mut self, region: &Arc<Registered>, gate: &Gate) -> Option<usize> {
        let door =
            gate.open(self.regions.vacant_key(), region.id().0).then(|| self.regions.insert(Arc::clone(region)))?;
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

    /// Shuts every door. A region that the peer is copying is given up, unless the peer `has_gone`.
    pub(crate) fn abandon(mut self, gate: &Gate, has_gone: bool) {
        gate.shut(self.regions.iter().map(|(door, _)| door));
        drop(self.segment.take());
        gate.visited().filter(|_| !has_gone).and_then(|door| self.regions.get(door)).inspect(|region| region.forfeit());
    }
}
