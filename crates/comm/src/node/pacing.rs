//! When a send leaves that nobody waits for: at once, unless it is one of a stream.

use nearwire_core::Endpoint;

use super::Node;

/// So many sends in a row to one rank leave one by one, as those of a halo exchange should.
const PROMPT_SENDS: u32 = 2;
/// A longer message gains too little from company to wait for it.
const LONGEST_HELD: usize = 1 << 10;

/// The sends in a row to one rank, since the last call that waited, tested or pushed.
#[derive(Clone, Copy, Default)]
pub(super) struct Streak {
    rank: u32,
    sends: u32,
}

impl<E: Endpoint> Node<E> {
    /// Follows a send of `len` bytes to that rank of the world.
    #[inline(always)]
    pub(crate) fn pace(&mut self, rank: u32, len: usize) {
        let earlier = if self.streak.rank == rank { self.streak.sends } else { 0 };
        if earlier < PROMPT_SENDS || len > LONGEST_HELD {
            self.progress();
            self.streak = Streak { rank, sends: PROMPT_SENDS.min(earlier + 1) };
        }
    }
}
