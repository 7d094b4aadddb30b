//! For a link whose medium is one stream of bytes: records, which keep the engine's stream apart from the relay's.

use nearwire_core::{Error, Result};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Imports, Label, Request};
use crate::link::{Backlog, Space};

const HEADER: usize = size_of::<Header>();

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// `len` bytes of the engine's stream follow.
    Stream = 1,
    /// A [`Request`] follows.
    Request = 2,
    /// A [`Label`] follows, and then `len` bytes.
    Piece = 3,
    /// `len` bytes follow that mean nothing.
    Padding = 4,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    kind: U32,
    len: U32,
}

impl Header {
    #[inline]
    fn new(kind: Kind, len: usize) -> Self {
        Self { kind: U32::new(kind as u32), len: U32::new(len as u32) }
    }
}

/// Gathers records.
#[derive(Debug, Default)]
pub struct Writer {
    /// Whole records, once the writer has been [sealed](Self::seal).
    pub buffer: Backlog,
    /// The length of the stream record at the end of the buffer, while it can grow. Otherwise zero.
    open: usize,
}

impl Writer {
    /// Whether `len` more bytes of the stream would join the last record, and keep the buffer within `limit`.
    #[inline]
    pub fn fits(&self, len: usize, limit: usize) -> bool {
        self.open > 0 && self.buffer.len() + len <= limit
    }

    /// Room for bytes of the engine's stream.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> impl Space {
        Reserved(self, len)
    }

    /// Gives the last record its header.
    #[inline]
    pub fn seal(&mut self) {
        if self.open > 0 {
            let (len, bytes) = (std::mem::take(&mut self.open), self.buffer.bytes_mut());
            let at = bytes.len() - len - HEADER;
            bytes[at..at + HEADER].copy_from_slice(Header::new(Kind::Stream, len).as_bytes());
        }
    }

    /// Appends the requests that are due, and seals the buffer.
    #[inline]
    pub fn ask(&mut self, imports: &mut Imports) {
        imports.ask(|request| {
            self.record(Header::new(Kind::Request, 0), request.as_bytes());
            true
        });
        self.seal();
    }

    /// Appends the header of a piece. Its `len` bytes must follow, from wherever they are.
    pub fn start_piece(&mut self, label: Label, len: usize) {
        self.record(Header::new(Kind::Piece, len), label.as_bytes());
    }

    /// Pads the buffer, so that a piece that is started next has the same place in a cache line as `address`.
    pub fn align_piece(&mut self, address: usize) {
        const LINE: usize = 64;
        let start = self.buffer.len() + 2 * HEADER + size_of::<Label>();
        let padding = &[0; LINE][..address.wrapping_sub(start + 1) % LINE + 1];
        self.record(Header::new(Kind::Padding, padding.len()), padding);
    }

    fn record(&mut self, header: Header, rest: &[u8]) {
        self.seal();
        [header.as_bytes(), rest].iter().for_each(|part| self.buffer.push(part.len(), |to| to.copy_from_slice(part)));
    }
}

struct Reserved<'a>(&'a mut Writer, usize);

impl Space for Reserved<'_> {
    #[inline(always)]
    fn write(self, fill: impl FnOnce(&mut [u8])) {
        let Self(writer, len) = self;
        let header = if writer.open == 0 { HEADER } else { 0 };
        writer.buffer.push(header + len, |bytes| fill(&mut bytes[header..]));
        writer.open += len;
    }
}

/// What some bytes were.
#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// All or part of a header, or padding.
    Nothing,
    /// Bytes of the engine's stream.
    Stream,
    /// The end of this request.
    Request(Request),
    /// Bytes of a piece, which have this label.
    Piece(Label),
}

/// Where in a record a stream is. A body's count of the bytes that are left is never zero.
#[derive(Clone, Copy, Debug)]
pub enum Parser {
    /// In a header, with how many of these bytes have come.
    Header([u8; HEADER + size_of::<Label>()], usize),
    /// In the engine's stream.
    Stream(usize),
    /// In a piece, with the label of what is left.
    Piece(Label, usize),
    /// In padding.
    Padding(usize),
}

impl Default for Parser {
    fn default() -> Self {
        Self::Header(Default::default(), 0)
    }
}

impl Parser {
    /// Takes some bytes off the start of `input`, which is not empty. Returns how many, and what they were.
    #[inline]
    pub fn next(&mut self, input: &[u8]) -> Result<(usize, Item)> {
        let Self::Header(bytes, have) = self else { return Ok(self.skip(input.len())) };
        let wanted = if *have < HEADER {
            HEADER
        } else if bytes[0] == Kind::Request as u8 {
            HEADER + size_of::<Request>()
        } else {
            bytes.len()
        };
        let len = input.len().min(wanted - *have);
        bytes[*have..*have + len].copy_from_slice(&input[..len]);
        *have += len;

        let Ok((header, rest)) = Header::read_from_prefix(&bytes[..*have]) else { return Ok((len, Item::Nothing)) };
        let (mut item, body) = (Item::Nothing, header.len.get() as usize);
        match (header.kind.get(), body, Request::read_from_bytes(rest), Label::read_from_bytes(rest)) {
            (1, 1.., ..) => *self = Self::Stream(body),
            (2, 0, Ok(request), _) => (*self, item) = (Self::default(), Item::Request(request)),
            (3, 1.., _, Ok(label)) => *self = Self::Piece(label, body),
            (4, 1.., ..) => *self = Self::Padding(body),
            (2, 0, ..) | (3, 1.., ..) => {}
            _ => return Err(Error::Protocol("a record is malformed")),
        }
        Ok((len, item))
    }

    /// Passes over up to `most` bytes of a record's body.
    #[inline]
    pub fn skip(&mut self, most: usize) -> (usize, Item) {
        let (left, item) = match *self {
            Self::Header(..) => return (0, Item::Nothing),
            Self::Stream(left) => (left, Item::Stream),
            Self::Padding(left) => (left, Item::Nothing),
            Self::Piece(label, left) => (left, Item::Piece(label)),
        };
        *self = match item {
            _ if most >= left => Self::default(),
            Item::Piece(label) => Self::Piece(label.after(most), left - most),
            Item::Stream => Self::Stream(left - most),
            _ => Self::Padding(left - most),
        };
        (most.min(left), item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_can_be_cut_anywhere() {
        let label = Label::read_from_bytes(&[1; 16]).unwrap();
        let [stream, request, piece] =
            [(Kind::Stream, 3), (Kind::Request, 0), (Kind::Piece, 5)].map(|(a, b)| Header::new(a, b));
        let bytes =
            [stream.as_bytes(), b"abc", request.as_bytes(), &[9; 8], piece.as_bytes(), label.as_bytes(), b"defgh"];
        let bytes = bytes.concat().repeat(2);
        for cut in 1..bytes.len() {
            let (mut parser, mut seen) = (Parser::default(), Vec::new());
            for mut input in bytes.chunks(cut) {
                while !input.is_empty() {
                    let (len, item) = parser.next(input).unwrap();
                    match item {
                        Item::Nothing => {}
                        Item::Stream => seen.extend(&input[..len]),
                        Item::Request(request) => seen.push(request.as_bytes()[7]),
                        Item::Piece(at) => {
                            assert_eq!(at, label.after(usize::from(input[0] - b'd')));
                            seen.extend(input[..len].to_ascii_uppercase());
                        }
                    }
                    input = &input[len..];
                }
            }
            assert_eq!(seen, b"abc\tDEFGH".repeat(2));
        }
    }

    #[test]
    fn rubbish_is_refused_or_consumed() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..64).map(|at| if at % 4 == 0 { rng.u8(..5) } else { rng.u8(..40) / 39 }).collect();
            let (mut parser, mut input) = (Parser::default(), &bytes[..]);
            while let (false, Ok((len, _))) =
                (input.is_empty(), parser.next(if input.is_empty() { &[0] } else { input }))
            {
                assert!(len > 0);
                input = &input[len..];
            }
        }
    }
}
