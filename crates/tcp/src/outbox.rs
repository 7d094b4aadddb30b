//! What a lane has to send: records that were gathered in a buffer, and pieces that leave from where they are.

use std::io;
use std::os::fd::AsFd;

use nearwire_core::stats::Counters;
use nearwire_core::{Counter, Payload, Peer};
use nearwire_engine::link::{Backlog, Event, TransferId};
use nearwire_engine::relay::{Exports, Label, Request};
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use crate::driver::Ring;
use crate::record::{HEADER, Header, Kind};
use crate::socket::Socket;

/// Gathering more would only keep the kernel waiting.
pub(crate) const GATHERED: usize = 64 << 10;
/// The longest piece, behind which small messages may have to wait.
const PIECE: usize = 1 << 20;
/// What is sent unasked: a round trip's worth, within a host or a rack.
const HEAD: usize = 256 << 10;
/// From here, lending a socket pages costs less than copying them.
const LEND_FROM: usize = 32 << 10;

/// A piece whose header is in the buffer, and whose bytes must follow it.
struct Piece {
    /// How many bytes of the buffer go first.
    behind: usize,
    label: Label,
    left: usize,
}

/// The kernel has pages of a transfer's payload.
#[derive(Default)]
struct Loan {
    /// Zero-copy sends that have not been released, and the event that waits for them.
    sends: usize,
    returned: Option<Event>,
    /// Pool pages are in use until the peer has read them, which only its answer shows.
    is_spliced: bool,
}

pub(crate) struct Outbox {
    pub(crate) buffer: Backlog,
    /// The length of the stream record at the end of the buffer, while it can grow. Otherwise zero.
    open: usize,
    piece: Option<Piece>,
    pub(crate) exports: Exports,
    loans: FxHashMap<TransferId, Loan>,
    /// Whether to try zero-copy sends, and whether to go on with them even if the kernel copies.
    zero_copy: (bool, bool),
}

impl Outbox {
    pub(crate) fn new(zero_copy: bool, insists: bool) -> Self {
        let (buffer, loans) = Default::default();
        Self { buffer, open: 0, piece: None, exports: Exports::new(HEAD), loans, zero_copy: (zero_copy, insists) }
    }

    /// Whether `len` more bytes fit the open record.
    #[inline]
    pub(crate) fn fits(&self, len: usize) -> bool {
        self.open > 0 && self.buffer.len() + len <= GATHERED
    }

    #[inline]
    pub(crate) fn write(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        let header = if self.open == 0 { HEADER } else { 0 };
        self.buffer.push(header + len, |bytes| fill(&mut bytes[header..]));
        self.open += len;
    }

    /// Gives the open record its header.
    #[inline]
    pub(crate) fn seal(&mut self) {
        if self.open > 0 {
            let (len, bytes) = (std::mem::take(&mut self.open), self.buffer.bytes_mut());
            let at = bytes.len() - len - HEADER;
            bytes[at..at + HEADER].copy_from_slice(Header::new(Kind::Stream, len).as_bytes());
        }
    }

    pub(crate) fn request(&mut self, request: Request) {
        self.record(Header::new(Kind::Request, 0), request.as_bytes());
    }

    fn record(&mut self, header: Header, rest: &[u8]) {
        self.seal();
        [header.as_bytes(), rest].iter().for_each(|part| self.buffer.push(part.len(), |to| to.copy_from_slice(part)));
    }

    pub(crate) fn has_piece(&self) -> bool {
        self.piece.is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.buffer.is_empty() && self.piece.is_none()
    }

    /// Starts the next piece, if one is due and none is under way.
    #[inline]
    pub(crate) fn start_piece(&mut self) {
        if let Some((label, left)) =
            self.exports.due(PIECE).filter(|_| self.piece.is_none()).map(|(it, bytes)| (it, bytes.len()))
        {
            self.exports.advance(label, left);
            self.record(Header::new(Kind::Piece, left), label.as_bytes());
            self.piece = Some(Piece { behind: self.buffer.len(), label, left });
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
        self.seal();
        counters.add(Counter::SystemCalls, 1);
        counters.add(Counter::Headers, 1);
        if self.piece.is_none() {
            return socket.send(self.buffer.bytes(), false).map(|sent| self.on_sent(sent));
        }
        self.send_piece(lane, socket, ring, counters)
    }

    /// Some of the buffer has gone. Returns whether that was all.
    #[inline]
    pub(crate) fn on_sent(&mut self, len: usize) -> bool {
        self.buffer.consume(len);
        self.buffer.is_empty()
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
        let (id, payload, first) = (label.id(), self.exports.get(label.id()), &self.buffer.bytes()[..*behind]);
        let bytes = payload.map_or(&FILLER[..FILLER.len().min(*left)], |payload| &payload[label.offset()..][..*left]);
        let lendable = payload.filter(|_| bytes.len() >= LEND_FROM);
        let pooled = lendable.and_then(Payload::location).filter(|location| !location.is_inherited());
        let ring = ring.filter(|_| lendable.is_some() && self.zero_copy.0);

        let (given, sent) = match (pooled, ring) {
            (None, None) => (first.len() + bytes.len(), socket.send_both(first, bytes)?),
            _ if !first.is_empty() => (first.len(), socket.send(first, true)?),
            (Some(location), _) => {
                self.loans.entry(id).or_default().is_spliced = true;
                let sent =
                    socket.send_pages(location.chunk().as_fd(), location.offset() + label.offset(), bytes.len())?;
                counters.add(Counter::SplicedBytes, sent as u64);
                (bytes.len(), sent)
            }
            (None, Some(ring)) => {
                let (sent, is_lent) = ring.send_zero_copy(lane, id, socket, bytes);
                self.loans.entry(id).or_default().sends += usize::from(is_lent);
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
        self.buffer.consume(of_buffer);
        (*behind, *label, *left) = (*behind - of_buffer, label.after(sent - of_buffer), *left - (sent - of_buffer));
        self.piece.take_if(|piece| piece.left == 0);
        Ok(sent == given)
    }

    /// The peer is done with a payload. Returns its event, unless the kernel is not.
    pub(crate) fn retract(&mut self, peer: Peer, id: TransferId) -> Option<Event> {
        let returned = self.exports.retract(peer, id);
        self.hold_back(id, returned)
    }

    fn hold_back(&mut self, id: TransferId, returned: Event) -> Option<Event> {
        match self.loans.remove(&id).filter(|loan| loan.sends > 0) {
            Some(loan) => self.loans.insert(id, Loan { returned: Some(returned), ..loan }).and(None),
            None => Some(returned),
        }
    }

    /// The kernel is done with one zero-copy send. Returns the event that waited for it.
    pub(crate) fn on_released(&mut self, id: TransferId, was_copied: bool) -> Option<Event> {
        self.zero_copy.0 &= self.zero_copy.1 || !was_copied;
        let loan = self.loans.get_mut(&id)?;
        loan.sends -= 1;
        loan.returned.take().and_then(|returned| self.hold_back(id, returned))
    }

    /// Whether the kernel owes a release.
    pub(crate) fn is_lending(&self) -> bool {
        self.loans.values().any(|loan| loan.sends > 0)
    }

    /// Returns every payload, but for pool pages that may still be in the peer's socket.
    pub(crate) fn abandon(&mut self, peer: Peer) -> impl Iterator<Item = Event> {
        let mut loans = std::mem::take(&mut self.loans);
        let held = Vec::from_iter(loans.values_mut().filter_map(|loan| loan.returned.take()));
        let exposed =
            std::mem::replace(&mut self.exports, Exports::new(0)).abandon(peer).map(move |event| match event {
                Event::Returned { id, payload: Some(payload), .. }
                    if loans.get(&id).is_some_and(|loan| loan.is_spliced) =>
                {
                    payload.location().inspect(|location| location.forfeit());
                    Event::Returned { peer, id, payload: None }
                }
                event => event,
            });
        held.into_iter().chain(exposed)
    }
}
