//! A lane's send queue: gathers writes into packets, posts them in chains, and signals few of them.

#![expect(unsafe_code, reason = "hands the device memory that it owns")]

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use nearwire_core::Counter;

use crate::credit::{Credits, Kind};
use crate::group::PACKET;
use crate::nic::{BLOCK, Nic};
use crate::sys::{QueuePair, Request, Slot, Span};

/// Room for a window of packets, the reads, and requests that are done but have had no completion.
pub(crate) const DEPTH: usize = 128;
/// Puts, gets and atomics leave this much of it to packets.
const KEPT_FOR_PACKETS: usize = 32;
/// One request in this many is signalled, if no buffer waits for an earlier one.
const SIGNAL_EVERY: u64 = 32;
/// A lane holds no more blocks than its window could fill.
const MAX_BLOCKS: usize = 16;

/// Counts a lane's requests, from 1. It is also their id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Serial(pub(crate) u64);

struct Block {
    slot: Slot,
    filled: usize,
    /// How many of its packets are not posted yet.
    unposted: usize,
    /// The last request that reads it.
    needed_until: Serial,
}

/// It has its credit, and waits to be posted.
struct Packet {
    kind: Kind,
    range: Range<usize>,
}

pub(crate) struct Outbox {
    /// It is dropped first, so that the device lets go of everything else.
    pub(crate) pair: QueuePair,
    pub(crate) credits: Credits,
    blocks: VecDeque<Block>,
    packets: VecDeque<Packet>,
    /// How many more bytes of the stream the last packet can take.
    open: usize,
    /// How many packets there have ever been; and for each put that needs more requests, how many came before it.
    written: usize,
    holds: VecDeque<usize>,
    pushed: Serial,
    signalled: Serial,
    pub(crate) completed: Serial,
}

impl Outbox {
    pub(crate) fn new(pair: QueuePair, credits: Credits) -> Self {
        let (blocks, packets, none) = (VecDeque::new(), VecDeque::new(), Serial::default());
        Self {
            pair,
            credits,
            blocks,
            packets,
            open: 0,
            written: 0,
            holds: VecDeque::new(),
            pushed: none,
            signalled: none,
            completed: none,
        }
    }

    /// Whether `len` more bytes of the stream fit the last packet.
    #[inline]
    pub(crate) fn fits(&self, len: usize) -> bool {
        len <= self.open
    }

    /// Appends to the last packet, which [`fits`](Self::fits).
    #[inline]
    pub(crate) fn append(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        let (Some(block), Some(packet)) = (self.blocks.back_mut(), self.packets.back_mut()) else { unreachable!() };
        fill(&mut block.slot.bytes_mut()[block.filled..][..len]);
        (block.filled, packet.range.end, self.open) = (block.filled + len, block.filled + len, self.open - len);
    }

    /// Whether new packets of `len` bytes in all have credits and a block.
    pub(crate) fn make_room(&mut self, len: usize, nic: &mut Nic) -> bool {
        if len > BLOCK || !self.credits.has(len.div_ceil(PACKET)) {
            return false;
        }
        if self.blocks.back().is_some_and(|block| block.filled + len <= BLOCK) {
            return true;
        }
        let Some(slot) = (self.blocks.len() < MAX_BLOCKS).then(|| nic.block()).flatten() else { return false };
        self.blocks.push_back(Block { slot, filled: 0, unposted: 0, needed_until: Serial::default() });
        self.open = 0;
        true
    }

    /// Adds the packets for which there is [room](Self::make_room).
    pub(crate) fn write(&mut self, kind: Kind, len: usize, fill: impl FnOnce(&mut [u8])) {
        let block = self.blocks.back_mut().expect("room was made");
        let (start, end, count) = (block.filled, block.filled + len, len.div_ceil(PACKET));
        fill(&mut block.slot.bytes_mut()[start..end]);
        self.packets.extend((start..end).step_by(PACKET).map(|at| Packet { kind, range: at..end.min(at + PACKET) }));
        self.credits.spend(count);
        self.written += count;
        (block.filled, block.unposted) = (end, block.unposted + count);
        self.open = if kind == Kind::Stream { (count * PACKET - len).min(BLOCK - end) } else { 0 };
    }

    pub(crate) fn unposted(&self) -> usize {
        self.packets.len()
    }

    pub(crate) fn has_queue_room(&self) -> bool {
        self.pushed.0 - self.completed.0 < DEPTH as u64
    }

    /// Whether the peer's device has confirmed every request.
    pub(crate) fn is_idle(&self) -> bool {
        self.packets.is_empty() && self.completed == self.pushed
    }

    /// Whether a completion is on its way.
    pub(crate) fn awaits_completion(&self) -> bool {
        self.completed < self.signalled
    }

    /// How many more requests puts, gets and atomics may make now.
    pub(crate) fn access_room(&self) -> usize {
        (DEPTH - KEPT_FOR_PACKETS).saturating_sub((self.pushed.0 - self.completed.0) as usize)
    }

    /// Keeps the packets that are written from now on behind a put, until the [release](Self::release_packets) for it.
    pub(crate) fn hold_packets(&mut self) {
        self.holds.push_back(self.written);
        self.open = 0;
    }

    /// The oldest put has all its requests.
    pub(crate) fn release_packets(&mut self) {
        self.holds.pop_front();
    }

    /// Adds a request to the chain. The queue must have room.
    ///
    /// # Safety
    ///
    /// As for [`Chain::push`](crate::sys::Chain::push), where the pair goes with the outbox.
    #[inline]
    pub(crate) unsafe fn request(&mut self, request: Request, bytes: &[Span], nic: &mut Nic) -> Serial {
        self.pushed.0 += 1;
        // SAFETY: the caller's promise.
        unsafe { nic.chain.push(self.pushed.0, request, bytes) };
        if self.pushed.0 - self.signalled.0 >= SIGNAL_EVERY {
            self.signal(nic);
        }
        self.pushed
    }

    /// Adds a request that the peer's device answers by itself, once it has all that went before.
    pub(crate) fn probe(&mut self, nic: &mut Nic) {
        if self.has_queue_room() {
            // SAFETY: it has no bytes, and so no key is checked either.
            unsafe { self.request(Request::Read { address: 0, key: 0 }, &[], nic) };
            self.signal(nic);
        }
    }

    fn send(&mut self, kind: Kind, bytes: Span, nic: &mut Nic) {
        let request = Request::Send { immediate: self.credits.stamp(kind).0, inline: bytes.len <= self.pair.inline };
        // SAFETY: the bytes are in a block, which is not given up before the chain is posted.
        unsafe { self.request(request, &[bytes], nic) };
        nic.counters.add(Counter::Headers, 1);
    }

    /// Asks for a completion of the last request, which is in the chain.
    pub(crate) fn signal(&mut self, nic: &mut Nic) {
        if std::mem::replace(&mut self.signalled, self.pushed) != self.pushed {
            nic.chain.signal();
            nic.counters.add(Counter::SignalledSends, 1);
        }
    }

    /// Posts the chain, and with it all packets that the queue has room for. Returns whether there was anything.
    pub(crate) fn post(&mut self, nic: &mut Nic) -> io::Result<bool> {
        let (mut at, mut needed_until) = (0, Serial::default());
        while self.has_queue_room()
            && self.holds.front().is_none_or(|&before| self.written - self.packets.len() < before)
            && let Some(Packet { kind, range }) = self.packets.pop_front()
        {
            while self.blocks[at].unposted == 0 {
                at += 1;
            }
            let bytes = self.blocks[at].slot.span(range);
            self.send(kind, bytes, nic);
            self.blocks[at].unposted -= 1;
            if bytes.len > self.pair.inline {
                (self.blocks[at].needed_until, needed_until) = (self.pushed, self.pushed);
                nic.counters.add(Counter::DataBuffers, 1);
            }
        }
        self.open = 0;
        if self.credits.are_due() && self.has_queue_room() {
            self.send(Kind::Credits, Span::default(), nic);
        }
        if needed_until > self.signalled {
            self.signal(nic);
        }
        let is_due = !nic.chain.is_empty();
        if is_due {
            nic.counters.add(Counter::Doorbells, 1);
            self.pair.post(&mut nic.chain)?;
        }
        self.on_completed(self.completed, nic);
        Ok(is_due)
    }

    #[inline]
    pub(crate) fn on_completed(&mut self, serial: Serial, nic: &mut Nic) {
        self.completed = serial;
        while self.blocks.front().is_some_and(|block| block.unposted == 0 && block.needed_until <= serial) {
            nic.blocks.extend(self.blocks.pop_front().map(|block| block.slot));
        }
    }

    /// Destroys the pair, and gives the blocks back.
    pub(crate) fn abandon(self, nic: &mut Nic) {
        drop(self.pair);
        nic.blocks.extend(self.blocks.into_iter().map(|block| block.slot));
    }
}
