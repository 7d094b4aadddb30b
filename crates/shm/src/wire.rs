//! A connection's two rings, and getting the peer's attention.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering, fence};

use nearwire_core::Counter;
use nearwire_core::stats::Counters;
use nearwire_core::sys::Bell;

use nearwire_engine::link::Space;

use crate::note::Note;
use crate::shared::doorbell::Doorbell;
use crate::shared::memory::Placed;
use crate::shared::ring::{Reader, Writer};

/// The way to a peer's endpoint.
pub(crate) struct Door {
    pub(crate) doorbell: Placed<Doorbell>,
    pub(crate) button: usize,
    pub(crate) bell: Bell,
}

pub(crate) struct Wire {
    pub(crate) writer: Writer,
    pub(crate) reader: Reader,
    pub(crate) counters: Counters,
    /// This side has sent one lone write, and nothing has come since. So it may be taking turns with the peer.
    pub(crate) volleying: bool,
    door: Door,
    /// Notes that found the ring full.
    unsent: VecDeque<Note>,
    /// The shortest write that found the ring full, since the last attempt to sleep.
    refused: Option<usize>,
    /// Whether nothing has been sent since then. Retries count as one stall.
    stalled: bool,
}

impl Wire {
    pub(crate) fn new(writer: Writer, reader: Reader, door: Door, counters: Counters) -> Self {
        Self {
            writer,
            reader,
            counters,
            volleying: false,
            door,
            unsent: VecDeque::new(),
            refused: None,
            stalled: false,
        }
    }

    #[inline(never)]
    fn publish(&mut self) {
        self.writer.publish();
        self.tell_peer();
    }

    #[cold]
    pub(crate) fn refuse(&mut self, len: usize) {
        self.counters.add(Counter::LinkStalls, u64::from(!std::mem::replace(&mut self.stalled, true)));
        self.refused = Some(self.refused.map_or(len, |shortest| shortest.min(len)));
    }

    /// Sends a note now, if there is room.
    pub(crate) fn try_send(&mut self, note: Note, attachment: &[u8]) -> bool {
        let sent = self.writer.note(&note.encode(), attachment);
        if sent {
            self.tell_peer()
        } else {
            self.refuse(attachment.len())
        }
        sent
    }

    /// Sends a note now, or once there is room.
    pub(crate) fn send(&mut self, note: Note) {
        self.unsent.push_back(note);
        self.send_unsent();
    }

    pub(crate) fn send_unsent(&mut self) {
        while self.unsent.front().copied().is_some_and(|note| self.try_send(note, &[])) {
            self.unsent.pop_front();
        }
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Publishes, and makes sure that the peer learns of that and of what was released.
    #[inline]
    pub(crate) fn flush(&mut self) {
        self.writer.publish();
        let (records, with_data) = self.writer.take_tally();
        self.volleying |= records > 0 && self.writer.is_lone();
        self.stalled &= records == 0;
        self.counters.add(Counter::Headers, records);
        self.counters.add(Counter::DataBuffers, with_data);
        fence(Ordering::SeqCst);
        self.tell_peer();
    }

    /// Gets the peer's attention if it has asked for that. With no fence before it, this is only a head start.
    #[inline]
    pub(crate) fn tell_peer(&self) {
        if self.writer.reader_needs_telling() | self.reader.writer_needs_telling() {
            self.knock();
        }
    }

    #[cold]
    fn knock(&self) {
        if self.door.doorbell.press(self.door.button) {
            self.counters.add(Counter::SystemCalls, 1);
            self.door.bell.ring();
        }
    }

    pub(crate) fn peer_is_asleep(&self) -> bool {
        self.door.doorbell.is_asleep()
    }

    /// Asks for the doorbell when a refused write would fit. Returns false if it does now.
    pub(crate) fn park_writer(&mut self) -> bool {
        self.refused.take().is_none_or(|len| self.writer.park(len))
    }
}

/// Bytes that are known to fit the open batch.
pub(crate) struct Reserved<'a>(pub(crate) &'a mut Wire, pub(crate) usize);

impl Space for Reserved<'_> {
    #[inline(always)]
    fn write(self, fill: impl FnOnce(&mut [u8])) {
        if self.0.writer.write(self.1, fill) {
            self.0.publish();
        }
    }
}
