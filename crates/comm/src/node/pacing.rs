//! When a send leaves that nobody waits for: at once, unless it is one of a stream.

use std::time::{Duration, Instant};

use nearwire_core::Endpoint;

use super::Node;

/// So many sends in a row to one rank leave one by one, as those of a halo exchange should.
const PROMPT_SENDS: u32 = 2;
/// A longer message gains too little from company to wait for it.
const LONGEST_HELD: usize = 1 << 10;
/// After a longer pause the connection counts as idle again.
const PAUSE: Duration = Duration::from_micros(5);

/// The sends in a row to one rank, since the last call that waited, tested or pushed.
#[derive(Clone, Copy, Default)]
pub(super) struct Streak {
    rank: u32,
    sends: u32,
    /// When the latest was made, once the next may be held.
    latest: Option<Instant>,
}

impl<E: Endpoint> Node<E> {
    /// Follows a send of `len` bytes to that rank of the world.
    #[inline(always)]
    pub(crate) fn pace(&mut self, rank: u32, len: usize) {
        let earlier = if self.streak.rank == rank { self.streak.sends } else { 0 };
        let sends = PROMPT_SENDS.min(earlier + 1);
        let now = (sends == PROMPT_SENDS && len <= LONGEST_HELD).then(Instant::now);
        let is_rapid = now.zip(self.streak.latest).is_some_and(|(now, latest)| now < latest + PAUSE);
        if earlier < PROMPT_SENDS || !is_rapid {
            self.progress();
        }
        // What that took was no pause of the program's.
        self.streak = Streak { rank, sends, latest: if is_rapid { now } else { now.map(|_| Instant::now()) } };
    }
}
