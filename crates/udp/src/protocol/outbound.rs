//! The sending side: what is in flight, what was lost, and what goes next.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::congestion::Congestion;
use super::inbound::WINDOW;
use super::mtu::{BASE_MTU, Mtu};
use super::rtt::Rtt;
use super::wire::{Ack, AckRange};
use super::{Tally, Terms};

/// A datagram is lost once this many later ones have been sent and one of them has arrived.
const OVERTAKEN: u64 = 3;

#[derive(Debug)]
struct Sent {
    number: u64,
    start: u64,
    len: u32,
    is_large: bool,
    at: Instant,
}

impl Sent {
    fn bytes(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.len)
    }
}

#[derive(Debug)]
pub(super) struct Outbound {
    pub(super) next_number: u64,
    /// The stream has been sent up to here, and has arrived whole up to here.
    pub(super) sent: u64,
    pub(super) delivered: u64,
    /// Datagrams with bytes whose fate is open, in the order sent; and how many bytes that is.
    flight: VecDeque<Sent>,
    in_flight: usize,
    lost: VecDeque<Range<u64>>,
    /// From the newest acknowledgement.
    latest: u64,
    arrived: Vec<Range<u64>>,
    marks: u16,
    /// Probes since then, and when the last thing that needs an answer was sent.
    pub(super) probes: u32,
    pub(super) asked: Option<Instant>,
    pub(super) rtt: Rtt,
    pub(super) mtu: Mtu,
    congestion: Congestion,
    pub(super) tally: Tally,
}

impl Outbound {
    pub(super) fn new(terms: Terms) -> Self {
        Self {
            next_number: 1,
            sent: 0,
            delivered: 0,
            flight: VecDeque::new(),
            in_flight: 0,
            lost: VecDeque::new(),
            latest: 0,
            arrived: Vec::new(),
            marks: 0,
            probes: 0,
            asked: None,
            rtt: Rtt::default(),
            mtu: Mtu::new(terms.mtu),
            congestion: Congestion::new(terms.buffer.max(BASE_MTU)),
            tally: Tally::default(),
        }
    }

    /// The next bytes to send, at most `most` of them, out of a stream that ends at `end`. Follow it with `on_sent`.
    #[inline]
    pub(super) fn next(&mut self, end: u64, most: usize) -> Option<Range<u64>> {
        if self.in_flight >= self.congestion.window {
            return None;
        }
        while let Some(lost) = self.lost.front_mut() {
            lost.start = lost.start.max(self.delivered);
            let part = lost.start..lost.end.min(lost.start + most as u64);
            if !part.is_empty() {
                lost.start = part.end;
                self.tally.retransmissions += 1;
                return Some(part);
            }
            self.lost.pop_front();
        }
        let part = self.sent..end.min(self.delivered + WINDOW).min(self.sent + most as u64);
        self.sent = self.sent.max(part.end);
        Some(part).filter(|part| !part.is_empty())
    }

    /// The end of the last datagram, to be sent again as a probe. Its answer shows what else is missing.
    pub(super) fn tail(&mut self, most: usize) -> Range<u64> {
        self.probes += 1;
        // A repeat may still be in flight when the bytes that it stood in for have been delivered after all.
        let Some(last) = self.flight.iter().map(Sent::bytes).rfind(|bytes| bytes.end > self.delivered) else {
            return 0..0;
        };
        self.tally.retransmissions += 1;
        last.start.max(self.delivered).max(last.end.saturating_sub(most as u64))..last.end
    }

    #[inline]
    pub(super) fn on_sent(&mut self, bytes: Range<u64>, size: usize, now: Instant) {
        // Past the first few, probes of a busy peer need no record of their own.
        if !bytes.is_empty() && (self.probes < 16 || self.flight.back().is_none_or(|last| last.bytes() != bytes)) {
            let len = (bytes.end - bytes.start) as u32;
            self.flight.push_back(Sent {
                number: self.next_number,
                start: bytes.start,
                len,
                is_large: size > BASE_MTU,
                at: now,
            });
            self.in_flight += len as usize;
        }
        self.next_number += 1;
    }

    /// Whether the sender would soon have to stop for want of an acknowledgement.
    #[inline]
    pub(super) fn is_limited(&self) -> bool {
        2 * self.in_flight >= self.congestion.window || 2 * (self.sent - self.delivered) >= WINDOW
    }

    /// One that is older than the last, or that claims what was never sent, is ignored.
    #[inline]
    pub(super) fn on_ack(&mut self, ack: &Ack, ranges: &[AckRange], now: Instant) {
        let (delivered, latest) = (ack.delivered.get(), ack.latest.get());
        if !(self.delivered..=self.sent).contains(&delivered) || !(self.latest..self.next_number).contains(&latest) {
            return;
        }
        let at = self.flight.partition_point(|sent| sent.number < latest);
        if let Some(sent) = self.flight.get(at).filter(|sent| sent.number == latest && latest > self.latest) {
            self.rtt.update((now - sent.at).saturating_sub(Duration::from_micros(ack.delay.get().into())));
        }
        if latest > self.latest {
            self.probes = 0;
        }
        (self.delivered, self.latest) = (delivered, latest);
        self.arrived.clear();
        self.arrived.extend(
            ranges.iter().map(|[start, end]| delivered + u64::from(start.get())..delivered + u64::from(end.get())),
        );
        self.mtu.on_probed(ack.probed.get().into());
        self.settle(now);
        if std::mem::replace(&mut self.marks, ack.marks.get()) != ack.marks.get() {
            self.tally.congestion_events +=
                u64::from(self.congestion.on_congested(latest, self.next_number, self.mtu.current));
        }
    }

    fn has_arrived(&self, bytes: &Range<u64>) -> bool {
        let holder = || self.arrived.get(self.arrived.partition_point(|range| range.end < bytes.end));
        bytes.end <= self.delivered || holder().is_some_and(|range| range.start <= bytes.start)
    }

    /// Decides the fate of datagrams from the oldest on, as far as that can be done.
    pub(super) fn settle(&mut self, now: Instant) {
        let (is_limited, mut datagrams, mut bytes, mut large) = (self.is_limited(), 0, 0, (false, false));
        while let Some(sent) = self.flight.front() {
            if self.has_arrived(&sent.bytes()) {
                (datagrams, bytes, large.0) = (datagrams + 1, bytes + sent.len as usize, large.0 | sent.is_large);
            } else if sent.number + OVERTAKEN <= self.latest || self.loss_time().is_some_and(|time| time <= now) {
                large.1 |= sent.is_large;
                match self.lost.back_mut() {
                    Some(last) if (last.start..=last.end).contains(&sent.start) => {
                        last.end = last.end.max(sent.bytes().end)
                    }
                    _ => self.lost.push_back(sent.bytes()),
                }
                let shrank = self.congestion.on_lost(sent.number, self.next_number, self.mtu.current);
                self.tally.congestion_events += u64::from(shrank);
            } else {
                break;
            }
            self.in_flight -= sent.len as usize;
            self.flight.pop_front();
        }
        self.congestion.on_delivered(datagrams, bytes, self.mtu.current, is_limited);
        self.mtu.on_fate(large.0, large.1);
    }

    /// When the oldest datagram counts as lost, if it has been overtaken.
    #[inline]
    pub(super) fn loss_time(&self) -> Option<Instant> {
        self.flight.front().filter(|sent| sent.number <= self.latest).map(|sent| sent.at + self.rtt.reordering())
    }

    /// When to probe, if an answer is awaited.
    #[inline]
    pub(super) fn probe_time(&self, has_heard: bool) -> Option<Instant> {
        let awaits = !has_heard || self.delivered < self.sent;
        self.asked.filter(|_| awaits).map(|asked| asked + self.rtt.probe_timeout(self.probes))
    }
}
