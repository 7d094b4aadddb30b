//! The frames that the engine writes to a link's stream: a 16-byte header, and a body padded to 8 bytes.

use nearwire_core::stats::Path;
use nearwire_core::{Class, MAX_SEND};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Violation;
use super::credit::Position;
use crate::link::{Ticket, TransferId};

pub(crate) const HEADER: usize = size_of::<Header>();
pub(crate) const OFFER: usize = size_of::<OfferFrame>();

/// The bytes that a frame takes in the stream, if its body has `len`.
#[inline]
pub(crate) const fn size(len: usize) -> usize {
    (HEADER + len + 7) & !7
}

mod kind {
    pub(super) const MESSAGE: u8 = 1;
    pub(super) const OFFER: u8 = 2;
    pub(super) const CLOSE: u8 = 3;
    pub(super) const CREDIT: u8 = 4;
    pub(super) const ASK: u8 = 5;
    pub(super) const FINISH: u8 = 6;
    pub(super) const RELEASE: u8 = 7;
    pub(super) const REVOKE: u8 = 8;
    pub(super) const UNREAD: u8 = 9;
    pub(super) const CONFIRM: u8 = 10;
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Header {
    /// From the bottom: the body's length (32 bits), the kind (8), and a class or an outcome (8).
    lead: U64,
    /// A tag, a position or a transfer's id.
    word: U64,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct OfferFrame {
    header: Header,
    len: U64,
    ticket: [U64; 3],
}

/// What is known of a message besides its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub(crate) tag: u64,
    pub(crate) len: usize,
    pub(crate) class: Class,
}

/// A frame, less the bytes of its message. All but signals take effect in order, and so wait while a peer is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    Message(Envelope),
    /// Offers are numbered by their order in the stream.
    Offer(Envelope, Ticket),
    /// No message or offer follows.
    Close,
    Signal(Signal),
}

/// A frame that needs no credit, and takes effect as soon as it arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    /// The handler has seen everything before this position.
    Credit(Position),
    /// Asks for prompt credit until this position is reached.
    Ask(Position),
    /// Answers an offer.
    Finish(TransferId, Outcome),
    /// A message that was kept in place has been dropped.
    Release(TransferId),
    /// The sender would like its offer back.
    Revoke(TransferId),
    /// The endpoint was dropped, and is throwing messages away.
    Unread,
    /// Answers a close: everything before it has been dealt with.
    Confirm,
}

/// What became of an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Taken(Path),
    /// Taken, and still being read in place. A release follows.
    Kept,
    Refused,
}

impl Outcome {
    /// By their number on the wire.
    const ALL: [Self; 6] = [
        Self::Refused,
        Self::Kept,
        Self::Taken(Path::Inline),
        Self::Taken(Path::Copied),
        Self::Taken(Path::SingleCopy),
        Self::Taken(Path::ZeroCopy),
    ];
}

impl Header {
    pub(crate) const CLOSE: Self = Self::new(kind::CLOSE, 0, 0, 0);

    #[inline]
    const fn new(kind: u8, detail: u8, word: u64, len: usize) -> Self {
        Self { lead: U64::new(len as u64 | (kind as u64) << 32 | (detail as u64) << 40), word: U64::new(word) }
    }

    #[inline]
    fn len(&self) -> usize {
        self.lead.get() as u32 as usize
    }

    #[inline]
    fn kind(&self) -> u8 {
        (self.lead.get() >> 32) as u8
    }

    #[inline]
    fn detail(&self) -> u8 {
        (self.lead.get() >> 40) as u8
    }

    /// The size of the whole frame.
    pub(crate) fn frame_size(&self) -> Result<usize, Violation> {
        let len = self.len();
        if len > MAX_SEND { Err(Violation("a frame is too long")) } else { Ok(size(len)) }
    }

    #[inline]
    fn envelope(&self, len: usize) -> Envelope {
        let class = if self.detail() == 0 { Class::PointToPoint } else { Class::Collective };
        Envelope { tag: self.word.get(), len, class }
    }
}

impl From<Signal> for Header {
    fn from(signal: Signal) -> Self {
        let number = |outcome| Outcome::ALL.iter().position(|&known| known == outcome).expect("all are listed") as u8;
        let (kind, detail, word) = match signal {
            Signal::Credit(position) => (kind::CREDIT, 0, position.0),
            Signal::Ask(position) => (kind::ASK, 0, position.0),
            Signal::Finish(id, outcome) => (kind::FINISH, number(outcome), id.0),
            Signal::Release(id) => (kind::RELEASE, 0, id.0),
            Signal::Revoke(id) => (kind::REVOKE, 0, id.0),
            Signal::Unread => (kind::UNREAD, 0, 0),
            Signal::Confirm => (kind::CONFIRM, 0, 0),
        };
        Self::new(kind, detail, word, 0)
    }
}

impl OfferFrame {
    pub(crate) fn new(envelope: Envelope, ticket: Ticket) -> Self {
        let header = Header::new(kind::OFFER, envelope.class as u8, envelope.tag, OFFER - HEADER);
        Self { header, len: U64::new(envelope.len as u64), ticket: ticket.0.map(U64::new) }
    }
}

/// Writes a message into `frame`, which has the message's [`size`].
#[inline]
pub(crate) fn write_message(frame: &mut [u8], envelope: Envelope, fill: impl FnOnce(&mut [u8])) {
    let (header, body) = frame.split_at_mut(HEADER);
    header.copy_from_slice(Header::new(kind::MESSAGE, envelope.class as u8, envelope.tag, envelope.len).as_bytes());
    fill(&mut body[..envelope.len]);
}

/// The message at the start of `bytes`, if that is what is there and all of it is.
///
/// The header is read once, so a peer that changes it meanwhile gains nothing.
#[inline]
pub(crate) fn whole_message(bytes: &[u8]) -> Option<(Envelope, &[u8])> {
    let (header, body) = Header::read_from_prefix(bytes).ok()?;
    let len = header.len();
    (header.kind() == kind::MESSAGE && len <= MAX_SEND && size(len) <= bytes.len())
        .then(|| (header.envelope(len), &body[..len]))
}

impl Frame {
    /// Reads the frame that starts `bytes`, and is all there.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Violation> {
        const MALFORMED: Violation = Violation("a frame is malformed");
        let (header, _) = Header::read_from_prefix(bytes).map_err(|_| MALFORMED)?;
        let (len, word) = (header.len(), header.word.get());
        let signal = match (header.kind(), len) {
            (kind::MESSAGE, _) => return Ok(Self::Message(header.envelope(len))),
            (kind::OFFER, _) if size(len) == OFFER => {
                let (offer, _) = OfferFrame::read_from_prefix(bytes).map_err(|_| MALFORMED)?;
                let len = isize::try_from(offer.len.get()).ok().filter(|&len| len > 0).ok_or(MALFORMED)?;
                return Ok(Self::Offer(header.envelope(len as usize), Ticket(offer.ticket.map(U64::get))));
            }
            (kind::CLOSE, 0) => return Ok(Self::Close),
            (kind::CREDIT, 0) => Signal::Credit(Position(word)),
            (kind::ASK, 0) => Signal::Ask(Position(word)),
            (kind::FINISH, 0) => {
                Signal::Finish(TransferId(word), *Outcome::ALL.get(usize::from(header.detail())).ok_or(MALFORMED)?)
            }
            (kind::RELEASE, 0) => Signal::Release(TransferId(word)),
            (kind::REVOKE, 0) => Signal::Revoke(TransferId(word)),
            (kind::UNREAD, 0) => Signal::Unread,
            (kind::CONFIRM, 0) => Signal::Confirm,
            _ => return Err(MALFORMED),
        };
        Ok(Self::Signal(signal))
    }

    /// The bytes that it takes in the stream.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Message(envelope) => size(envelope.len),
            Self::Offer(..) => OFFER,
            Self::Close | Self::Signal(_) => HEADER,
        }
    }
}
