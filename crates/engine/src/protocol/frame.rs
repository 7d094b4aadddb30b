//! The frames that the engine writes to a link's stream: a header, and a body padded to 8 bytes.
//!
//! A header has two words. That of a message whose tag fits 40 bits has only the first, with the tag in it.

use nearwire_core::stats::Path;
use nearwire_core::{Class, MAX_SEND};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Violation;
use super::credit::Position;
use crate::link::{Ticket, TransferId};

pub(crate) const HEADER: usize = size_of::<Header>();
pub(crate) const OFFER: usize = size_of::<OfferFrame>();

pub(crate) const LEAD: usize = size_of::<Lead>();
/// The most bytes that a frame takes in the stream.
pub(crate) const LONGEST: usize = HEADER + MAX_SEND;

#[inline]
pub(super) const fn padded(len: usize) -> usize {
    (len + 7) & !7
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
    pub(super) const BRIEF: u8 = 11;
    pub(super) const ORDER: u8 = 12;
    pub(super) const TRIAL: u8 = 13;
}

/// From the bottom: the body's length (16 bits), the kind (4), a class, an outcome or a verb (4), and a brief message's tag (40).
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub(crate) struct Lead(U64);

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Header {
    lead: Lead,
    /// A tag, a position, a count, or a transfer's or a region's id.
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

impl Envelope {
    #[inline]
    fn is_brief(self) -> bool {
        self.tag >> 40 == 0
    }

    /// Where in its frame the message starts.
    #[inline]
    pub(crate) fn start(self) -> usize {
        if self.is_brief() { LEAD } else { HEADER }
    }

    /// The bytes that its frame takes in the stream.
    #[inline]
    pub(crate) fn size(self) -> usize {
        self.start() + padded(self.len)
    }
}

/// A frame, less the bytes of its message. The first three take effect in order, and so wait while a peer is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    Message(Envelope),
    /// Offers are numbered by their order in the stream.
    Offer(Envelope, Ticket),
    /// No message or offer follows.
    Close,
    Signal(Signal),
    /// About one-sided access, with a body of `len` bytes. [`Order`](super::order::Order) says what it means.
    Order {
        verb: u8,
        word: u64,
        len: usize,
    },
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
    /// The endpoint is throwing messages away.
    Unread,
    /// Answers a close: everything before it has been dealt with.
    Confirm,
    /// One leg of the trial of a link, which comes before all else.
    Trial(u8),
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

impl Lead {
    #[inline]
    const fn new(kind: u8, detail: u8, len: usize, tag: u64) -> Self {
        Self(U64::new(len as u64 | (kind as u64) << 16 | (detail as u64) << 20 | tag << 24))
    }

    #[inline]
    fn len(self) -> usize {
        usize::from(self.0.get() as u16)
    }

    #[inline]
    fn kind(self) -> u8 {
        (self.0.get() >> 16) as u8 & 15
    }

    #[inline]
    fn detail(self) -> u8 {
        (self.0.get() >> 20) as u8 & 15
    }

    /// The size of the whole frame.
    pub(crate) fn frame_size(self) -> Result<usize, Violation> {
        let start = if self.kind() == kind::BRIEF { LEAD } else { HEADER };
        if self.len() > MAX_SEND { Err(Violation("a frame is too long")) } else { Ok(start + padded(self.len())) }
    }

    #[inline]
    fn envelope(self, tag: u64, len: usize) -> Envelope {
        Envelope { tag, len, class: if self.detail() == 0 { Class::PointToPoint } else { Class::Collective } }
    }
}

impl Header {
    pub(crate) const CLOSE: Self = Self::new(kind::CLOSE, 0, 0, 0);

    #[inline]
    pub(super) const fn order(verb: u8, word: u64, len: usize) -> Self {
        Self::new(kind::ORDER, verb, word, len)
    }

    #[inline]
    const fn new(kind: u8, detail: u8, word: u64, len: usize) -> Self {
        Self { lead: Lead::new(kind, detail, len, 0), word: U64::new(word) }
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
            Signal::Trial(leg) => (kind::TRIAL, leg, 0),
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

/// Writes a message into `frame`, which has its [size](Envelope::size).
#[inline(always)]
pub(crate) fn write_message(frame: &mut [u8], envelope: Envelope, fill: impl FnOnce(&mut [u8])) {
    let Envelope { tag, len, class } = envelope;
    if envelope.is_brief() {
        frame[..LEAD].copy_from_slice(Lead::new(kind::BRIEF, class as u8, len, tag).as_bytes());
    } else {
        frame[..HEADER].copy_from_slice(Header::new(kind::MESSAGE, class as u8, tag, len).as_bytes());
    }
    fill(&mut frame[envelope.start()..][..len]);
}

/// The message at the start of `bytes` and its frame's size, if that is what is there and all of it is.
///
/// The header is read once, so a peer that changes it meanwhile gains nothing.
#[inline(always)]
pub(crate) fn whole_message(bytes: &[u8]) -> Option<(Envelope, &[u8], usize)> {
    let (lead, rest) = Lead::read_from_prefix(bytes).ok()?;
    let len = lead.len();
    let message = |tag, start: usize| {
        let size = start + padded(len);
        (len <= MAX_SEND && size <= bytes.len()).then(|| (lead.envelope(tag, len), &bytes[start..start + len], size))
    };
    // A branch each, so that finding the next frame waits only for the length.
    if lead.kind() == kind::BRIEF {
        return message(lead.0.get() >> 24, LEAD);
    }
    let (tag, _) = U64::read_from_prefix(rest).ok().filter(|_| lead.kind() == kind::MESSAGE)?;
    message(tag.get(), HEADER).filter(|(envelope, ..)| !envelope.is_brief())
}

impl Frame {
    /// Reads the frame that starts `bytes`, and is all there.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Violation> {
        const MALFORMED: Violation = Violation("a frame is malformed");
        if let Some((envelope, ..)) = whole_message(bytes) {
            return Ok(Self::Message(envelope));
        }
        let (Header { lead, word }, _) = Header::read_from_prefix(bytes).map_err(|_| MALFORMED)?;
        let word = word.get();
        let signal = match (lead.kind(), lead.len()) {
            (kind::OFFER, len) if HEADER + len == OFFER => {
                let (offer, _) = OfferFrame::read_from_prefix(bytes).map_err(|_| MALFORMED)?;
                let len = isize::try_from(offer.len.get()).ok().filter(|&len| len > 0).ok_or(MALFORMED)?;
                return Ok(Self::Offer(lead.envelope(word, len as usize), Ticket(offer.ticket.map(U64::get))));
            }
            (kind::ORDER, len) => return Ok(Self::Order { verb: lead.detail(), word, len }),
            (kind::CLOSE, 0) => return Ok(Self::Close),
            (kind::CREDIT, 0) => Signal::Credit(Position(word)),
            (kind::ASK, 0) => Signal::Ask(Position(word)),
            (kind::FINISH, 0) => {
                Signal::Finish(TransferId(word), *Outcome::ALL.get(usize::from(lead.detail())).ok_or(MALFORMED)?)
            }
            (kind::RELEASE, 0) => Signal::Release(TransferId(word)),
            (kind::REVOKE, 0) => Signal::Revoke(TransferId(word)),
            (kind::UNREAD, 0) => Signal::Unread,
            (kind::CONFIRM, 0) => Signal::Confirm,
            (kind::TRIAL, 0) => Signal::Trial(lead.detail()),
            _ => return Err(MALFORMED),
        };
        Ok(Self::Signal(signal))
    }

    /// The bytes that it takes in the stream.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Message(envelope) => envelope.size(),
            Self::Offer(..) => OFFER,
            Self::Close | Self::Signal(_) => HEADER,
            Self::Order { len, .. } => HEADER + padded(*len),
        }
    }
}
