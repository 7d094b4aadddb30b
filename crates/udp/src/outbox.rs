//! A lane's outgoing stream until it is delivered: records that were gathered, with pieces that stay where they are.

use std::collections::VecDeque;

use nearwire_engine::relay::record::Writer;
use nearwire_engine::relay::{Exports, Label};

/// The longest piece, behind which small messages may have to wait, and the most of a message that is sent unasked.
const PIECE: usize = 256 << 10;

#[derive(Debug)]
struct Piece {
    /// Where it is in the stream, and how many bytes of pieces the stream has had before it.
    start: u64,
    before: u64,
    label: Label,
    len: usize,
}

#[derive(Debug)]
pub(crate) struct Outbox {
    pub(crate) writer: Writer,
    pub(crate) exports: Exports,
    pieces: VecDeque<Piece>,
    /// How many gathered bytes have left the buffer, and how many bytes of pieces there have been.
    consumed: u64,
    spliced: u64,
}

impl Outbox {
    pub(crate) fn new() -> Self {
        Self {
            writer: Writer::default(),
            exports: Exports::new(PIECE),
            pieces: VecDeque::new(),
            consumed: 0,
            spliced: 0,
        }
    }

    /// Where the stream ends so far.
    #[inline]
    pub(crate) fn end(&self) -> u64 {
        self.consumed + self.writer.buffer.len() as u64 + self.spliced
    }

    /// Adds the pieces that are due, until the stream reaches `wanted`.
    #[inline]
    pub(crate) fn fill_to(&mut self, wanted: u64) {
        while self.end() < wanted
            && let Some((label, len)) = self.exports.due(PIECE).map(|(label, bytes)| (label, bytes.len()))
        {
            self.exports.advance(label, len);
            self.writer.start_piece(label, len);
            self.pieces.push_back(Piece { start: self.end(), before: self.spliced, label, len });
            self.spliced += len as u64;
        }
    }

    /// Copies bytes that are not delivered yet. Those of a retracted payload are zeros, which the peer throws away.
    #[inline]
    pub(crate) fn read(&self, mut offset: u64, mut into: &mut [u8]) {
        while !into.is_empty() {
            let next = self.pieces.get(self.pieces.partition_point(|piece| piece.start + piece.len as u64 <= offset));
            let (bytes, len) = match next {
                Some(piece) if piece.start <= offset => {
                    let at = (offset - piece.start) as usize;
                    (
                        self.exports.get(piece.label.id()).map(|payload| &payload[piece.label.offset() + at..]),
                        piece.len - at,
                    )
                }
                _ => {
                    let (before, len) =
                        next.map_or((self.spliced, usize::MAX), |it| (it.before, (it.start - offset) as usize));
                    (Some(&self.writer.buffer.bytes()[(offset - before - self.consumed) as usize..]), len)
                }
            };
            let part = into.split_off_mut(..len.min(into.len())).expect("it is no longer");
            match bytes {
                Some(bytes) => part.copy_from_slice(&bytes[..part.len()]),
                None => part.fill(0),
            }
            offset += part.len() as u64;
        }
    }

    /// Forgets all before `offset`.
    #[inline]
    pub(crate) fn on_delivered(&mut self, offset: u64) {
        while self.pieces.front().is_some_and(|piece| piece.start + piece.len as u64 <= offset) {
            self.pieces.pop_front();
        }
        let gathered =
            self.pieces.front().map_or_else(|| offset - self.spliced, |piece| offset.min(piece.start) - piece.before);
        self.writer.buffer.consume((gathered - self.consumed) as usize);
        self.consumed = gathered;
    }
}
