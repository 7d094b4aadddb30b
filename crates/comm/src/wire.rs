//! What ranks say to each other, in the tags and bodies of an endpoint's messages.

use nearwire_core::Class;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Keeps the messages of one communicator apart from all others, and its collectives apart from its program's receives.
///
/// No two communicators that share a rank ever have the same. The first 31 keep a tag within 40 bits, which is shorter on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Context(u32);

impl Context {
    pub(crate) const WORLD: Self = Self(2);
    pub(crate) const ALONE: Self = Self(4);

    /// Those that are made later are numbered from 0.
    pub(crate) fn numbered(number: u32) -> Option<Self> {
        (number < (1 << 29) - 3).then(|| Self(2 * (number + 3)))
    }

    #[inline]
    pub(crate) fn collective(self) -> Self {
        Self(self.0 | 1)
    }

    /// The communicator's own, whichever of its two this is.
    #[inline]
    pub(crate) fn plain(self) -> Self {
        Self(self.0 & !1)
    }

    #[inline]
    pub(crate) fn class(self) -> Class {
        if self == self.plain() { Class::PointToPoint } else { Class::Collective }
    }
}

/// Names an open send or receive. The same is not used again for a long time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpId(pub(crate) u64);

/// The meaning of a tag, whose lowest 3 bits say which this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Header {
    /// A whole message, or the endpoint's offer of one.
    Message(Context, u32),
    /// An [`Envelope`]: the message follows once it has been matched.
    Envelope(Context, u32),
    /// Answers an envelope. The body is the receive's id, or is empty if the message is not wanted.
    Matched(OpId),
    /// The message, for that receive.
    Data(OpId),
    /// In its place: the send has been cancelled.
    Withdrawn(OpId),
    /// This much of the sender's budget has been matched.
    Refund(usize),
    /// The first message of whoever dialled: its rank.
    Hello(usize),
    /// A rank has failed, or has spoilt just this communicator. The body says how.
    News(Option<Context>, usize),
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Envelope {
    pub(crate) len: U64,
    pub(crate) send: U64,
}

impl Header {
    #[inline]
    pub(crate) fn encode(self) -> u64 {
        let pair = |context: u32, low: u32| u64::from(context) << 31 | u64::from(low);
        let (kind, rest) = match self {
            Self::Message(context, tag) => (0, pair(context.0, tag)),
            Self::Envelope(context, tag) => (1, pair(context.0, tag)),
            Self::Matched(send) => (2, send.0),
            Self::Data(receive) => (3, receive.0),
            Self::Refund(cost) => (4, cost as u64),
            Self::Hello(rank) => (5, rank as u64),
            Self::News(context, rank) => (6, pair(context.map_or(0, |context| context.0), rank as u32)),
            Self::Withdrawn(receive) => (7, receive.0),
        };
        rest << 3 | kind
    }

    #[inline]
    pub(crate) fn decode(tag: u64) -> Self {
        let (rest, context, low) = (tag >> 3, Context((tag >> 34) as u32), (tag >> 3) as u32 & crate::MAX_TAG);
        match tag & 7 {
            0 => Self::Message(context, low),
            1 => Self::Envelope(context, low),
            2 => Self::Matched(OpId(rest)),
            3 => Self::Data(OpId(rest)),
            4 => Self::Refund(rest as usize),
            5 => Self::Hello(rest as usize),
            6 => Self::News((context.0 != 0).then_some(context), low as usize),
            _ => Self::Withdrawn(OpId(rest)),
        }
    }
}
