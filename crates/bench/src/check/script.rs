//! What becomes of each message of a check.

use fastrand::Rng;
use nearwire_core::{Config, MAX_SEND};

/// How the sender passes a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sending {
    Copy,
    InPlace,
    Vec,
    Bytes,
    Buffer,
    /// A slice of a frozen buffer, at an odd offset.
    Frozen,
}

/// What the receiver does with a message, if it is offered. It keeps a small one if this is `Keep`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Taking {
    Deliver,
    Keep,
    IntoVec,
    IntoBuffer,
    /// Receives it, and cancels at once.
    Cancel,
    Decline,
    Drop,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Script {
    pub(super) len: usize,
    pub(super) pattern: u64,
    pub(super) sending: Sending,
    /// The sender cancels it soon after sending.
    pub(super) revoked: bool,
    pub(super) taking: Taking,
    /// The receiver holds the offer for a while first.
    pub(super) held: bool,
}

/// The scripts of one direction.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scripts {
    pub(super) seed: u64,
    pub(super) max_bytes: usize,
}

/// Marks the one message that has the greatest length.
pub(super) const LONGEST: u64 = 1 << 62;

impl Scripts {
    pub(super) fn get(self, tag: u64) -> Script {
        let mut rng = Rng::with_seed(self.seed ^ tag.wrapping_mul(0xd6e8_feb8_6659_fd93));
        let pattern = rng.u64(..);
        if tag & LONGEST != 0 {
            let (sending, taking) = (Sending::Vec, Taking::IntoVec);
            return Script { len: self.max_bytes, pattern, sending, revoked: false, taking, held: false };
        }
        let len = self.len(&mut rng);
        let owned = [Sending::Vec, Sending::Bytes, Sending::Buffer, Sending::Frozen];
        let sending = if len <= MAX_SEND && rng.bool() {
            pick(&mut rng, &[Sending::Copy, Sending::InPlace])
        } else {
            pick(&mut rng, &owned)
        };
        let mut taking = match rng.u8(..8) {
            0 => pick(&mut rng, &[Taking::Cancel, Taking::Decline, Taking::Drop]),
            _ => pick(&mut rng, &[Taking::Deliver, Taking::Keep, Taking::IntoVec, Taking::IntoBuffer]),
        };
        if matches!(taking, Taking::Deliver | Taking::Keep) && len > Config::default().max_message {
            taking = Taking::IntoBuffer;
        }
        Script {
            len,
            pattern,
            sending,
            revoked: owned.contains(&sending) && rng.u8(..16) == 0,
            taking,
            held: rng.u8(..4) == 0,
        }
    }

    /// Mostly short, often beside a power of two, and ever more rarely as the length grows.
    fn len(self, rng: &mut Rng) -> usize {
        let ceiling = match rng.u16(..1000) {
            0 if self.max_bytes > 64 << 20 => self.max_bytes / 4,
            0..20 => 16 << 20,
            20..300 => 256 << 10,
            _ => 1 << 10,
        };
        let power = 1usize << rng.u32(0..=ceiling.min(self.max_bytes).max(1).ilog2());
        let len = if rng.bool() { (power + rng.usize(..3)).saturating_sub(1) } else { rng.usize(..2 * power) };
        len.min(self.max_bytes)
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Script {
    pub(super) fn is_offered(&self) -> bool {
        self.len > MAX_SEND
    }

    /// Whether the receiver may refuse it.
    pub(super) fn may_be_declined(&self) -> bool {
        self.is_offered() && matches!(self.taking, Taking::Cancel | Taking::Decline | Taking::Drop)
    }

    pub(super) fn must_be_declined(&self) -> bool {
        self.may_be_declined() && self.taking != Taking::Cancel
    }
}
