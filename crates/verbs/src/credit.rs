//! Never sending a packet for which the peer has no receive posted. No I/O.
//!
//! These credits count packets, and come back as soon as the link has read one. The engine's count bytes, and come back
//! when the handler has.

use nearwire_core::{Error, Result};

/// A peer starts with this many, so that a thousand quiet ones pin little memory.
pub(crate) const FIRST_WINDOW: usize = 4;
/// Half a mebibyte in flight, which is twice the default window of messages.
pub(crate) const LAST_WINDOW: usize = 64;
/// Receives for packets that only return credits, and so cannot need one. Each returns half a window or more, and the
/// window does not grow again before the peer has heard of the last growth. So no more than this are ever unread.
pub(crate) const RESERVE: usize = 2;

/// What a packet holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Bytes of the engine's stream.
    Stream,
    /// A request of the relay's.
    Request,
    /// A label of the relay's, and its piece.
    Piece,
    /// Nothing.
    Credits,
}

/// A packet's immediate data: its kind in 2 bits, whether its sender ran out of credits in 1, and then credits for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp(pub(crate) u32);

impl Stamp {
    #[inline]
    pub(crate) fn kind(self) -> Kind {
        [Kind::Stream, Kind::Request, Kind::Piece, Kind::Credits][self.0 as usize & 3]
    }
}

#[derive(Debug)]
pub(crate) struct Credits {
    available: usize,
    /// A packet was held back since the last one left.
    starved: bool,
    /// What the peer has been granted in all, and how much of that is ready to be returned.
    window: usize,
    owed: usize,
    /// Packets that have arrived and not been released, and those that have arrived since the window grew.
    held: usize,
    since_growth: usize,
}

impl Credits {
    /// Only the side that is established last may send at once. The other waits for its first credits.
    pub(crate) fn new(is_last: bool, peer_waits: bool) -> Self {
        let share = |yes| if yes { FIRST_WINDOW } else { 0 };
        let (available, owed) = (share(is_last), share(peer_waits));
        Self { available, starved: false, window: FIRST_WINDOW, owed, held: 0, since_growth: LAST_WINDOW }
    }

    pub(crate) fn window(&self) -> usize {
        self.window
    }

    #[inline]
    pub(crate) fn has(&mut self, packets: usize) -> bool {
        self.starved |= self.available < packets;
        self.available >= packets
    }

    #[inline]
    pub(crate) fn spend(&mut self, packets: usize) {
        self.available -= packets;
    }

    /// Whether a packet must go for no other reason than to return credits.
    #[inline]
    pub(crate) fn are_due(&self) -> bool {
        self.owed >= self.window / 2
    }

    /// The stamp of a packet that is leaving.
    #[inline]
    pub(crate) fn stamp(&mut self, kind: Kind) -> Stamp {
        let starved = kind != Kind::Credits && std::mem::take(&mut self.starved);
        Stamp(kind as u32 | u32::from(starved) << 2 | (std::mem::take(&mut self.owed) as u32) << 3)
    }

    /// A packet has arrived. If its sender deserves a larger window, `grow` is asked to post that many more receives.
    #[inline]
    pub(crate) fn on_packet(&mut self, stamp: Stamp, grow: impl FnOnce(usize) -> bool) -> Result<()> {
        self.available += stamp.0 as usize >> 3;
        if stamp.kind() != Kind::Credits {
            (self.held, self.since_growth) = (self.held + 1, self.since_growth.saturating_add(1));
        }
        if self.available > LAST_WINDOW || self.held + self.owed > self.window {
            return Err(Error::Protocol("it does not keep to its credits"));
        }
        if stamp.0 & 4 != 0 && self.window < LAST_WINDOW && self.since_growth > self.window / 2 && grow(self.window) {
            (self.owed, self.window, self.since_growth) = (self.owed + self.window, 2 * self.window, 0);
        }
        Ok(())
    }

    /// The receive of a packet that needed a credit is free again.
    #[inline]
    pub(crate) fn on_release(&mut self) {
        (self.held, self.owed) = (self.held - 1, self.owed + 1);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Two ends take random steps. Neither may overrun the other's receives, and all that both have must get through.
    #[test]
    fn packets_never_outrun_receives_and_never_stall() {
        let mut most_unread = 0;
        for seed in 0..3000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut ends = [Credits::new(false, false), Credits::new(true, true)];
            let mut unread = [VecDeque::<Stamp>::new(), VecDeque::new()];
            let mut unsent = [rng.usize(..400), rng.usize(..400)];
            let weights = [(); 8].map(|()| rng.u8(10..));
            for _ in 0..60_000 {
                let (me, action) = (rng.usize(..2), rng.usize(..4));
                let end = &mut ends[me];
                match action {
                    _ if rng.u8(..) > weights[4 * me + action] => continue,
                    0 if unsent[me] > 0 && end.has(1) => {
                        end.spend(1);
                        unsent[me] -= 1;
                        unread[1 - me].push_back(end.stamp(Kind::Stream));
                    }
                    1 if end.are_due() => unread[1 - me].push_back(end.stamp(Kind::Credits)),
                    2 if !unread[me].is_empty() => {
                        end.on_packet(unread[me].pop_front().unwrap(), |_| rng.bool()).unwrap()
                    }
                    3 if end.held > 0 => end.on_release(),
                    _ => continue,
                }
                let free = unread[1 - me].iter().filter(|stamp| stamp.kind() == Kind::Credits).count();
                most_unread = most_unread.max(free);
                assert!(free <= RESERVE && unread[1 - me].len() - free + ends[1 - me].held <= ends[1 - me].window);
                if unsent == [0, 0] {
                    break;
                }
            }
            let is_stuck = |me: usize| unsent[me] > 0 && ends[me].available == 0 && unread[me].is_empty();
            let is_idle = |me: usize| unread[me].is_empty() && ends[me].held == 0 && !ends[me].are_due();
            assert!(!(0..2).any(|me| is_stuck(me) && is_idle(1 - me)), "seed {seed}");
        }
        assert_eq!(most_unread, RESERVE, "the reserve is no larger than it must be");
    }
}
