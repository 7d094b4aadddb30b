//! What the two ends of a link say to each other, beside the engine's stream.

use nearwire_engine::link::TransferId;
use zerocopy::little_endian::U64;

use crate::chunks::Spot;
use crate::shared::ring::INLINE;

/// A part of an exposed payload, which the receiver brings over in one go and by one route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leg {
    /// Tells it from the legs before, whose notes may still be about. Never zero.
    pub(crate) serial: u64,
    pub(crate) id: TransferId,
    pub(crate) offset: usize,
    pub(crate) len: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    /// Asks the sender to pass a leg through the ring, instead of any earlier one.
    Pull(Leg),
    /// The next bytes of the leg with this serial are attached.
    Piece(u64),
    /// Invites the sender to claim a leg, and copy it to a spot of the receiver's.
    Help(Leg, Spot),
    /// The sender has copied the leg with this serial.
    Helped(u64),
    /// The chunk with this id has gone from its owner's pool.
    Retire(u64),
}

type Words = [U64; INLINE / 8];

impl Note {
    pub(crate) fn encode(self) -> [u8; INLINE] {
        let with_leg = |kind, leg: Leg, spot: Spot| {
            [kind, leg.serial, leg.id.0, leg.offset as u64, leg.len as u64, spot.chunk, spot.offset as u64]
        };
        let words = match self {
            Self::Pull(leg) => with_leg(1, leg, Spot::default()),
            Self::Piece(serial) => [2, serial, 0, 0, 0, 0, 0],
            Self::Help(leg, spot) => with_leg(3, leg, spot),
            Self::Helped(serial) => [4, serial, 0, 0, 0, 0, 0],
            Self::Retire(chunk) => [5, chunk, 0, 0, 0, 0, 0],
        };
        let words: Words = words.map(U64::new);
        zerocopy::transmute!(words)
    }

    pub(crate) fn decode(bytes: [u8; INLINE]) -> Option<Self> {
        let words: Words = zerocopy::transmute!(bytes);
        let [kind, first, id, offset, len, chunk, spot] = words.map(U64::get);
        let leg = Leg { serial: first, id: TransferId(id), offset: offset as usize, len: len as usize };
        Some(match kind {
            1 => Self::Pull(leg),
            2 => Self::Piece(first),
            3 => Self::Help(leg, Spot { chunk, offset: spot as usize }),
            4 => Self::Helped(first),
            5 => Self::Retire(first),
            _ => return None,
        })
    }
}
