//! The newest of the unexpected messages, if they came whole: one after another in one buffer.
//!
//! A receive that takes them in order costs no allocation. Any other first moves them to the queue that can be searched.

use std::ops::Range;

use nearwire_core::provider::copy;

use crate::matching::Label;
use crate::wire::Context;

/// Its pages are touched as they are used.
const ROOM: usize = 1 << 20;
const MOST: usize = 1024;

#[derive(Debug)]
pub(super) struct Recent {
    /// Each with its length.
    labels: Box<[(Label, u32); MOST]>,
    bytes: Box<[u8]>,
    /// Of those that have not been taken: which they are, and where their bytes are.
    numbers: Range<usize>,
    place: Range<usize>,
}

impl Default for Recent {
    fn default() -> Self {
        let unused = (Label { context: Context::WORLD, rank: 0, tag: 0 }, 0);
        Self { labels: Box::new([unused; _]), bytes: vec![0; ROOM].into(), numbers: 0..0, place: 0..0 }
    }
}

impl Recent {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    /// Returns false if there is no room for it.
    #[inline(always)]
    pub(super) fn push(&mut self, label: Label, bytes: &[u8]) -> bool {
        let end = self.place.end + bytes.len();
        let room = self.bytes.get_mut(self.place.end..end);
        let (Some(entry), Some(room)) = (self.labels.get_mut(self.numbers.end), room) else { return false };
        // Moving the label whole would stall, since its fields were only just written one by one.
        (entry.0.context, entry.0.rank, entry.0.tag, entry.1) =
            (label.context, label.rank, label.tag, bytes.len() as u32);
        copy(room, bytes);
        (self.numbers.end, self.place.end) = (self.numbers.end + 1, end);
        true
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<(Label, &[u8])> {
        let &(label, len) = self.labels.get(self.numbers.start).filter(|_| !self.is_empty())?;
        Some((label, self.bytes.get(self.place.start..self.place.start + len as usize)?))
    }

    /// Removes the [`first`](Self::first), whose length is `len`.
    #[inline(always)]
    pub(super) fn pop(&mut self, len: usize) {
        (self.numbers.start, self.place.start) = (self.numbers.start + 1, self.place.start + len);
        if self.is_empty() {
            (self.numbers, self.place) = (0..0, 0..0);
        }
    }
}
