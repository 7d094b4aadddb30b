//! An endpoint's lanes, and short lists of those that need something, so that no routine work visits them all.

use crate::lane::Lane;

#[derive(Clone, Copy)]
pub(crate) enum Roster {
    /// Their rings are polled. The others press the doorbell.
    Polled,
    /// They have written or released something since the last flush.
    Unflushed,
    /// They have transfers or notes in hand.
    Working,
    /// They have refused a write since the last attempt to sleep.
    Stalled,
}

pub(crate) const ROSTERS: usize = 4;

#[derive(Default)]
pub(crate) struct Lanes {
    /// By the index of their peer.
    lanes: Vec<Option<Lane>>,
    rosters: [Vec<usize>; ROSTERS],
}

impl Lanes {
    pub(crate) fn insert(&mut self, lane: Lane) {
        let index = lane.peer.index();
        self.lanes.resize_with(self.lanes.len().max(index + 1), || None);
        self.lanes[index] = Some(lane);
    }

    pub(crate) fn remove(&mut self, index: usize) -> Option<Lane> {
        let lane = self.lanes.get_mut(index)?.take()?;
        for (roster, _) in self.rosters.iter_mut().zip(lane.rosters).filter(|&(_, on)| on) {
            roster.retain(|&listed| listed != index);
        }
        Some(lane)
    }

    /// One more than the highest index that there has been.
    pub(crate) fn end(&self) -> usize {
        self.lanes.len()
    }

    #[inline]
    pub(crate) fn get(&mut self, index: usize) -> Option<&mut Lane> {
        self.lanes.get_mut(index)?.as_mut()
    }

    /// The lane, after putting it on a roster.
    #[inline]
    pub(crate) fn enrol(&mut self, roster: Roster, index: usize) -> Option<&mut Lane> {
        let lane = self.lanes.get_mut(index)?.as_mut()?;
        if !lane.rosters[roster as usize] {
            lane.rosters[roster as usize] = true;
            self.rosters[roster as usize].push(index);
        }
        Some(lane)
    }

    #[inline]
    pub(crate) fn on(&self, roster: Roster) -> &[usize] {
        &self.rosters[roster as usize]
    }

    /// Takes the lane at position `at` of a roster off it, and puts the last in its place.
    pub(crate) fn strike(&mut self, roster: Roster, at: usize) {
        let index = self.rosters[roster as usize].swap_remove(at);
        self.lanes[index].iter_mut().for_each(|lane| lane.rosters[roster as usize] = false);
    }

    /// Visits the lanes on a roster, and keeps those for which `visit` returns true.
    #[inline]
    pub(crate) fn retain(&mut self, roster: Roster, mut visit: impl FnMut(&mut Lane) -> bool) {
        self.rosters[roster as usize].retain(|&index| {
            self.lanes[index].as_mut().is_some_and(|lane| {
                lane.rosters[roster as usize] = visit(lane);
                lane.rosters[roster as usize]
            })
        });
    }
}
