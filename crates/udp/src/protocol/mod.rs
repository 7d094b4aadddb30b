//! A reliable, ordered stream of bytes each way, over datagrams. It has no sockets and no clock.
//!
//! Datagrams and the time go in through [`Connection::on_datagram`], and come out of [`Connection::transmit`]. The bytes to
//! be sent stay with the caller, who keeps them until they are [delivered](Connection::delivered).

mod congestion;
mod inbound;
mod mtu;
mod outbound;
mod rtt;
mod wire;

use std::ops::Range;
use std::time::Instant;

use inbound::Inbound;
pub use mtu::BASE_MTU;
use outbound::Outbound;
pub use rtt::LONGEST_PROBE;
pub use wire::connection_of;
use wire::{ACK, Datagram, HEADER, Header, PADDED, URGENT};
use zerocopy::IntoBytes;

/// The most that one call can send, and so the size of a buffer for [`Connection::transmit`].
pub const LONGEST_BURST: usize = 65_507;

/// What a sender knows of its peer and of the path.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// What the peer chose to know this connection by.
    pub connection: u64,
    /// The longest datagram that both hosts' routes allow.
    pub mtu: usize,
    /// How many bytes the peer's socket holds.
    pub buffer: usize,
}

/// What has gone wrong on the way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Datagrams with bytes that were sent before.
    pub retransmissions: u64,
    /// Times that the window shrank.
    pub congestion_events: u64,
}

/// Datagrams that lie one after the other. All have one size, but that the last may be shorter.
#[derive(Clone, Copy, Debug)]
pub struct Burst {
    /// Their total length.
    pub len: usize,
    /// The length of the first.
    pub size: usize,
}

/// One end of a connection.
#[derive(Debug)]
pub struct Connection {
    id: u64,
    inbound: Inbound,
    outbound: Outbound,
    /// Until the peer has been heard, it may not be listening, and only empty probes go.
    has_heard: bool,
}

impl Connection {
    /// A connection whose streams are both at zero.
    pub fn new(terms: Terms) -> Self {
        let outbound = Outbound::new(Terms { mtu: terms.mtu.min(LONGEST_BURST), ..terms });
        Self { id: terms.connection, inbound: Inbound::default(), outbound, has_heard: false }
    }

    /// Takes a datagram, which the network may have marked as congested. Unless it is malformed, returns the part of it
    /// that is next in the stream. Whatever [`released`](Self::released) then has comes after that.
    #[inline]
    pub fn on_datagram(&mut self, whole: &[u8], is_marked: bool, now: Instant) -> Option<Range<usize>> {
        let datagram = Datagram::parse(whole)?;
        if !std::mem::replace(&mut self.has_heard, true) {
            self.outbound.probes = 0;
        }
        if let Some((ack, ranges)) = datagram.ack {
            self.outbound.on_ack(ack, ranges, now);
        }
        Some(self.inbound.on_datagram(&datagram, whole, is_marked, now))
    }

    /// The next bytes of the stream that had come early.
    #[inline]
    pub fn released(&mut self) -> Option<Vec<u8>> {
        self.inbound.released.pop_front()
    }

    /// Writes up to `most` datagrams that are due into `out`. The stream ends at `end` so far, and `read` fills a slice
    /// with its bytes from an offset on.
    #[inline]
    pub fn transmit(
        &mut self,
        out: &mut [u8],
        most: usize,
        end: u64,
        mut read: impl FnMut(u64, &mut [u8]),
        now: Instant,
    ) -> Option<Burst> {
        if self.outbound.loss_time().is_some_and(|time| time <= now) {
            self.outbound.settle(now);
        }
        let (mtu, mut len) = (self.outbound.mtu.current, 0);
        for _ in 0..most.min(out.len() / mtu) {
            let out = &mut out[len..len + mtu];
            // The acknowledgement rides on the first, if there turns out to be one.
            let mut start = HEADER;
            if len == 0 && self.inbound.due.is_some() {
                start += self.inbound.write_ack(&mut out[HEADER..], now);
            }
            let Some(bytes) = self.outbound.next(if self.has_heard { end } else { 0 }, mtu - start) else {
                break;
            };
            let size = self.finish(out, start, bytes, 0, &mut read, now);
            len += size;
            if size < mtu {
                break;
            }
        }
        if len == 0 {
            return self.transmit_lone(out, read, now).map(|len| Burst { len, size: len });
        }
        // Once probes go unanswered, a trickle of new data must not put the next one off.
        if self.outbound.probes == 0 {
            self.outbound.asked = Some(now);
        }
        if self.outbound.is_limited() {
            out[(len - 1) / mtu * mtu + std::mem::offset_of!(Header, word)] |= URGENT;
        }
        Some(Burst { len, size: len.min(mtu) })
    }

    /// A probe for loss, a probe for size, or a bare acknowledgement. The first is small, and so passes any path.
    fn transmit_lone(&mut self, out: &mut [u8], read: impl FnMut(u64, &mut [u8]), now: Instant) -> Option<usize> {
        let outbound = &mut self.outbound;
        let is_probe = outbound.asked.is_none() || outbound.probe_time(self.has_heard).is_some_and(|time| time <= now);
        let is_busy = !is_probe && outbound.probes == 0 && outbound.delivered < outbound.sent;
        let padded = is_busy.then(|| outbound.mtu.probe(now, || outbound.rtt.probe_timeout(1))).flatten();
        if let Some(size) = padded {
            out[..size].fill(0);
            return Some(self.finish(out, HEADER, 0..0, PADDED | URGENT, read, now).max(size));
        }
        if !is_probe && self.inbound.due.is_none_or(|due| now < due) {
            return None;
        }
        let start = HEADER + self.inbound.write_ack(&mut out[HEADER..], now);
        if !is_probe {
            return Some(self.finish(out, start, 0..0, 0, read, now));
        }
        outbound.asked = Some(now);
        let tail = outbound.tail(BASE_MTU - start);
        Some(self.finish(out, start, tail, URGENT, read, now))
    }

    /// Writes the header, and `bytes` from `start` on. Returns the datagram's size.
    #[inline]
    fn finish(
        &mut self,
        out: &mut [u8],
        start: usize,
        bytes: Range<u64>,
        mut flags: u8,
        mut read: impl FnMut(u64, &mut [u8]),
        now: Instant,
    ) -> usize {
        if start > HEADER {
            flags |= ACK;
            self.inbound.on_ack_sent();
        }
        let word = self.outbound.next_number << 8 | u64::from(flags);
        let header = Header { connection: self.id.into(), offset: bytes.start.into(), word: word.into() };
        let size = start + (bytes.end - bytes.start) as usize;
        out[..HEADER].copy_from_slice(header.as_bytes());
        read(bytes.start, &mut out[start..size]);
        self.outbound.on_sent(bytes, size, now);
        size
    }

    /// When [`transmit`](Self::transmit) will next have something, if nothing else happens.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        let (loss, probe) = (self.outbound.loss_time(), self.outbound.probe_time(self.has_heard));
        [self.inbound.due, loss, probe].into_iter().flatten().min()
    }

    /// Makes an acknowledgement that is waiting for data due now. Returns whether there is one.
    pub fn hurry(&mut self, now: Instant) -> bool {
        self.inbound.due.as_mut().map(|due| *due = now).is_some()
    }

    /// This host has refused a datagram as too long.
    pub fn on_too_long(&mut self) {
        self.outbound.mtu.fall();
    }

    /// How much of the stream has been sent at least once.
    #[inline]
    pub fn sent(&self) -> u64 {
        self.outbound.sent
    }

    /// How much of it the peer has.
    #[inline]
    pub fn delivered(&self) -> u64 {
        self.outbound.delivered
    }

    /// How many probes in a row have had no answer.
    pub fn unanswered(&self) -> u32 {
        self.outbound.probes
    }

    /// The size of full datagrams.
    pub fn mtu(&self) -> usize {
        self.outbound.mtu.current
    }

    /// What has gone wrong since the last call.
    #[inline]
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.outbound.tally)
    }
}
