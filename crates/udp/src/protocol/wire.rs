//! The format of a datagram: a header, perhaps an acknowledgement, and then bytes of the stream.

use std::ops::Range;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub(super) const HEADER: usize = size_of::<Header>();
/// The most ranges in one acknowledgement.
pub(super) const MAX_RANGES: usize = 64;

/// The sender wants an acknowledgement at once.
pub(super) const URGENT: u8 = 1;
/// An acknowledgement follows the header.
pub(super) const ACK: u8 = 2;
/// The rest is not of the stream, and only tries out a size.
pub(super) const PADDED: u8 = 4;

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Header {
    /// Chosen at random by the receiver.
    pub(super) connection: U64,
    /// Where in the stream its bytes start.
    pub(super) offset: U64,
    /// From the bottom: flags (8 bits), and the datagram's number (56), which is never used twice.
    pub(super) word: U64,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Ack {
    /// Every byte before this has arrived.
    pub(super) delivered: U64,
    /// The highest number that has, and how many microseconds ago.
    pub(super) latest: U64,
    pub(super) delay: U16,
    /// How many datagrams the network has marked as congested. It wraps.
    pub(super) marks: U16,
    /// The size of a padded datagram that has come since the last acknowledgement, or zero.
    pub(super) probed: U16,
    /// How many ranges follow.
    pub(super) ranges: U16,
}

/// The start and the end of bytes that have arrived, counted from `delivered`.
pub(super) type AckRange = [U32; 2];

#[derive(Debug)]
pub(super) struct Datagram<'a> {
    pub(super) number: u64,
    pub(super) flags: u8,
    pub(super) offset: u64,
    pub(super) ack: Option<(&'a Ack, &'a [AckRange])>,
    /// Where in the datagram its bytes of the stream are.
    pub(super) bytes: Range<usize>,
}

impl<'a> Datagram<'a> {
    #[inline]
    pub(super) fn parse(whole: &'a [u8]) -> Option<Self> {
        let (header, mut rest) = Header::ref_from_prefix(whole).ok()?;
        let (flags, mut ack) = (header.word.get() as u8, None);
        if flags & ACK != 0 {
            let (fixed, after) = Ack::ref_from_prefix(rest).ok()?;
            let (ranges, after) = <[AckRange]>::ref_from_prefix_with_elems(after, fixed.ranges.get().into()).ok()?;
            (ack, rest) = (Some((fixed, ranges)), after);
        }
        let bytes = if flags & PADDED == 0 { whole.len() - rest.len()..whole.len() } else { 0..0 };
        Some(Self { number: header.word.get() >> 8, flags, offset: header.offset.get(), ack, bytes })
    }
}

/// The connection that a datagram says it is for.
#[inline]
pub fn connection_of(datagram: &[u8]) -> Option<u64> {
    Header::ref_from_prefix(datagram).ok().map(|(header, _)| header.connection.get())
}
