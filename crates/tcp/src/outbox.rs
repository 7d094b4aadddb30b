//! What a lane has to send: records that were gathered in a buffer, and pieces that leave from where they are.

use std::io;
use std::os::fd::AsFd;

use nearwire_core::stats::Counters;
use nearwire_core::{Counter, Payload, Peer};
use nearwire_engine::link::{Event, TransferId};
use nearwire_engine::relay::record::Writer;
use nearwire_engine::relay::{Exports, Label};

use crate::driver::Ring;
use crate::loans::{Loans, ZeroCopy};
use crate::socket::Socket;

/// Gathering more would only keep the kernel waiting.
pub(crate) const GATHERED: usize = 64 << 10;
/// The longest piece, behind which small messages may have to wait, and the most of a message that is sent unasked.
/// Each further call for a mebibyte costs a few percent.
const PIECE: usize = 1 << 20;
/// From here, lending a socket pages costs less than copying them.
const LEND_FROM: usize = 32 << 10;

/// A piece whose header is in the buffer, and whose bytes must follow it.
struct Piece {
    /// How many bytes of the buffer go first.
    behind: usize,
    label: Label,
    left: usize,
}

pub(crate) struct Outbox {
    pub(crate) writer: Writer,
    piece: Option<Piece>,
    pub(crate) exports: Exports,
    pub(crate) loans: Loans,
}

impl Outbox {
    pub(crate) fn new(loans: Loans) -> Self {
        Self { writer: Writer::default(), piece: None, exports: Exports::new(PIECE), loans }
    }

    pub(crate) fn has_piece(&self) -> bool {
        self.piece.is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.writer.buffer.is_empty() && self.piece.is_none()
    }

    /// Starts the next piece, if one is due and none is under way.
    #[inline]
    pub(crate) fn start_piece(&mut self) {
        if let Some((label, bytes)) = self.exports.due(PIECE).filter(|_| self.piece.is_none()) {
            let (address, left) = (bytes.as_ptr().addr(), bytes.len());
            self.exports.advance(label, left);
            // The kernel's copy is 6% faster if the bytes keep their place within a cache line.
            self.writer.align_piece(address);
            self.writer.start_piece(label, left);
            self.piece = Some(Piece { behind: self.writer.buffer.len(), label, left });
        }
    }

    /// Makes one system call. Returns whether the socket took all that it was given.
    #[inline]
    pub(crate) fn send(
        &mut self,
        lane: usize,
        socket: &Socket,
        ring: Option<&mut Ring>,
        counters: &Counters,
    ) -> io::Result<bool> {
        self.writer.seal();
        counters.add(Counter::SystemCalls, 1);
        counters.add(Counter::Headers, 1);
        if self.piece.is_none() {
            return socket.send(self.writer.buffer.bytes(), false).map(|sent| self.on_sent(sent));
        }
        self.send_piece(lane, socket, ring, counters)
    }

    /// Some of the buffer has gone. Returns whether that was all.
    #[inline]
    pub(crate) fn on_sent(&mut self, len: usize) -> bool {
        self.writer.buffer.consume(len);
        self.writer.buffer.is_empty()
    }

    fn send_piece(
        &mut self,
        lane: usize,
        socket: &Socket,
        ring: Option<&mut Ring>,
        counters: &Counters,
    ) -> io::Result<bool> {
        /// Takes the place of a payload that was retracted in mid-piece. The peer throws it away.
        static FILLER: [u8; 16 << 10] = [0; 16 << 10];
        let Some(Piece { behind, label, left }) = &mut self.piece else { return Ok(true) };
        let (id, payload, first) = (label.id(), self.exports.get(label.id()), &self.writer.buffer.bytes()[..*behind]);
        let bytes = payload.map_or(&FILLER[..FILLER.len().min(*left)], |payload| &payload[label.offset()..][..*left]);
        let lendable = payload.filter(|_| bytes.len() >= LEND_FROM);
        let pooled = lendable.and_then(Payload::location).filter(|location| !location.is_inherited());
        let ring = ring.filter(|_| lendable.is_some() && self.loans.zero_copy != ZeroCopy::Never);
        let pooled = pooled.filter(|_| self.loans.splices(id));

        let (given, sent) = match (pooled, ring) {
            (None, None) => (first.len() + bytes.len(), socket.send_both(first, bytes)?),
            _ if !first.is_empty() => (first.len(), socket.send(first, true)?),
            (Some(location), _) => {
                let sent =
                    socket.send_pages(location.chunk().as_fd(), location.offset() + label.offset(), bytes.len())?;
                counters.add(Counter::SplicedBytes, sent as u64);
                // A signal can cut it short too, so only a refusal shows that the socket is full.
                (sent.max(1), sent)
            }
            (None, Some(ring)) => {
                let (sent, is_lent) = ring.send_zero_copy(lane, id, socket, bytes);
                is_lent.then(|| self.loans.on_lent(id));
                match sent {
                    // The pages count as locked memory, and some kinds cannot be pinned at all.
                    Err(e)
                        if matches!(
                            e.raw_os_error(),
                            Some(libc::ENOMEM | libc::ENOBUFS | libc::EFAULT | libc::EOPNOTSUPP)
                        ) =>
                    {
                        counters.add(Counter::Fallbacks, 1);
                        (bytes.len(), socket.send(bytes, false)?)
                    }
                    sent => (bytes.len(), sent.inspect(|&sent| counters.add(Counter::SplicedBytes, sent as u64))?),
                }
            }
        };
        let of_buffer = sent.min(*behind);
        self.writer.buffer.consume(of_buffer);
        (*behind, *label, *left) = (*behind - of_buffer, label.after(sent - of_buffer), *left - (sent - of_buffer));
        self.piece.take_if(|piece| piece.left == 0);
        Ok(sent == given)
    }

    /// The peer is done with a payload. Returns its event, unless the kernel is not.
    pub(crate) fn retract(&mut self, peer: Peer, id: TransferId) -> Option<Event> {
        let sent = self.exports.sent(id);
        self.loans.on_finish(id, sent, self.exports.retract(peer, id))
    }

    pub(crate) fn abandon(&mut self, peer: Peer) -> Vec<Event> {
        self.loans.abandon(peer, std::mem::replace(&mut self.exports, Exports::new(0)).abandon(peer))
    }
}
