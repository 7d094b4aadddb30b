//! The receiving side: putting the stream in order, and saying what has arrived.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use zerocopy::IntoBytes;

use super::wire::{Ack, AckRange, Datagram, MAX_RANGES, PADDED, URGENT};

/// How far past the first missing byte a sender may go, which bounds what is held here.
pub(super) const WINDOW: u64 = 4 << 20;
/// An acknowledgement waits this long for data to ride on.
pub(super) const ACK_DELAY: Duration = Duration::from_micros(40);
/// Past this many, what would open another gap counts as lost.
const MAX_HELD: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Inbound {
    delivered: u64,
    /// Bytes past a gap, by where they start. No two overlap.
    held: BTreeMap<u64, Vec<u8>>,
    /// What was held, and is in order now.
    pub(super) released: VecDeque<Vec<u8>>,
    latest: Option<(u64, Instant)>,
    marks: u16,
    probed: u16,
    /// When an acknowledgement must go, if one is owed.
    pub(super) due: Option<Instant>,
}

impl Inbound {
    /// Returns the part of `whole` that is next in the stream.
    #[inline]
    pub(super) fn on_datagram(
        &mut self,
        datagram: &Datagram<'_>,
        whole: &[u8],
        is_marked: bool,
        now: Instant,
    ) -> Range<usize> {
        let (start, bytes) = (datagram.offset, datagram.bytes.clone());
        let end = start.saturating_add(bytes.len() as u64);
        if end > self.delivered + WINDOW {
            return 0..0;
        }
        if self.latest.is_none_or(|(latest, _)| datagram.number > latest) {
            self.latest = Some((datagram.number, now));
        }
        self.marks = self.marks.wrapping_add(is_marked.into());
        if datagram.flags & PADDED != 0 {
            self.probed = whole.len() as u16;
        }
        let is_irregular = !bytes.is_empty() && (start != self.delivered || !self.held.is_empty());
        if is_marked || is_irregular || datagram.flags & URGENT != 0 {
            self.due = Some(now);
        } else if !bytes.is_empty() {
            self.due.get_or_insert(now + ACK_DELAY);
        }

        if bytes.is_empty() || end <= self.delivered {
            return 0..0;
        }
        if start > self.delivered {
            self.hold(start, &whole[bytes]);
            return 0..0;
        }
        let fresh = bytes.end - (end - self.delivered) as usize..bytes.end;
        self.delivered = end;
        while let Some(entry) = self.held.first_entry().filter(|entry| *entry.key() <= self.delivered) {
            let (start, mut bytes) = entry.remove_entry();
            bytes.drain(..bytes.len().min((self.delivered - start) as usize));
            self.delivered += bytes.len() as u64;
            self.released.extend(Some(bytes).filter(|bytes| !bytes.is_empty()));
        }
        fresh
    }

    #[cold]
    fn hold(&mut self, mut start: u64, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let before_next = self.held.range(start + 1..).next().map_or(u64::MAX, |(&next, _)| next - start);
            let (part, rest) = bytes.split_at(before_next.min(bytes.len() as u64) as usize);
            let has_room = self.held.len() < MAX_HELD;
            match self
                .held
                .range_mut(..=start)
                .next_back()
                .map(|(at, run)| ((at + run.len() as u64).checked_sub(start), run))
            {
                Some((Some(known), run)) => run.extend_from_slice(part.get(known as usize..).unwrap_or_default()),
                _ if has_room => drop(self.held.insert(start, part.to_vec())),
                _ => {}
            }
            (start, bytes) = (start + part.len() as u64, rest);
        }
    }

    /// Writes an acknowledgement at the start of `out`, and returns its length. If it goes, call `on_ack_sent`.
    #[inline]
    pub(super) fn write_ack(&self, out: &mut [u8], now: Instant) -> usize {
        let (mut len, mut ranges, mut held) = (size_of::<Ack>(), 0, self.held.iter().peekable());
        while let Some((&start, run)) = held.next().filter(|_| usize::from(ranges) < MAX_RANGES) {
            let mut end = start + run.len() as u64;
            while let Some((_, run)) = held.next_if(|&(&next, _)| next == end) {
                end += run.len() as u64;
            }
            let range: AckRange = [start, end].map(|at| ((at - self.delivered) as u32).into());
            out[len..][..size_of::<AckRange>()].copy_from_slice(range.as_bytes());
            (len, ranges) = (len + size_of::<AckRange>(), ranges + 1u16);
        }
        let (latest, since) = self.latest.unwrap_or((0, now));
        let ack = Ack {
            delivered: self.delivered.into(),
            latest: latest.into(),
            delay: u16::try_from((now - since).as_micros()).unwrap_or(u16::MAX).into(),
            marks: self.marks.into(),
            probed: self.probed.into(),
            ranges: ranges.into(),
        };
        out[..size_of::<Ack>()].copy_from_slice(ack.as_bytes());
        len
    }

    /// A size is reported once, or it would vouch for a later probe.
    #[inline]
    pub(super) fn on_ack_sent(&mut self) {
        (self.due, self.probed) = (None, 0);
    }
}
