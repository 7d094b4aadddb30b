//! One direction of a connection: a ring of one-line slots, and a ring of data for what does not fit a slot.
//!
//! A record is a batch of stream bytes, or a note with an attachment. The reader polls the next slot itself, so a
//! short batch crosses as a single cache line. Batches are gathered in the data ring, where the reader does not look
//! until told to.
//!
//! Each side may stop looking, after raising a flag. The other lowers it and presses the doorbell. Both put a fence
//! between their store and their load, so at least one sees the other's.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::memory::{AtomicU64, Cells, DATA, Placed, SLOTS, Shareable, fence};

const LINE: usize = 64;
/// The bytes of a slot after its head.
pub(crate) const INLINE: usize = 56;
/// The longest write or attachment. With the end of the ring that it may skip, and what the reader has not released,
/// it always fits a ring that has been read.
pub(crate) const LARGEST: usize = DATA / 4;
/// A batch goes as soon as it is this long, so that the reader works while the next is written.
const BATCH: usize = 512;
/// How far ahead the writer takes lines back from the reader's cache.
const RECLAIM: usize = 4 << 10;

/// Just short of wrapping, so that every connection of any length proves that wrapping works. No stamp of the first
/// lap is zero, which an unused slot would match.
const FIRST: Count = Count { records: 0u32.wrapping_sub(2 * SLOTS as u32), bytes: 0u32.wrapping_sub(DATA as u32) };

/// Keeps a value clear of its neighbours, and of the prefetcher that fetches lines in pairs.
#[repr(C, align(128))]
pub(super) struct Apart<T>(pub(super) T);

#[repr(C, align(64))]
pub(super) struct Slot {
    pub(super) head: AtomicU64,
    pub(super) inline: Cells<INLINE>,
}

/// Words that seldom change.
#[repr(C)]
pub(crate) struct Flags {
    pub(super) reader_parked: AtomicU64,
    pub(super) writer_parked: AtomicU64,
    /// Random while the writer stands by the buffers that it has exposed, and zero afterwards.
    pub(crate) pledge: AtomicU64,
}

#[repr(C)]
pub(crate) struct Ring {
    pub(super) flags: Apart<Flags>,
    /// What the reader is done with, counted from `FIRST`.
    pub(super) released: Apart<AtomicU64>,
    /// A share of a copy, which either side may claim.
    pub(super) claim: Apart<AtomicU64>,
    pub(super) slots: [Slot; SLOTS],
    pub(super) data: Cells<DATA>,
}

// SAFETY: its fields are atomics and cells.
unsafe impl Shareable for Ring {}

impl Ring {
    pub(crate) fn flags(&self) -> &Flags {
        &self.flags.0
    }

    pub(crate) fn claim(&self) -> &AtomicU64 {
        &self.claim.0
    }

    #[inline]
    fn slot(&self, at: Count) -> &Slot {
        &self.slots[at.records as usize % SLOTS]
    }
}

/// A position in both rings. Each half wraps.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Count {
    records: u32,
    bytes: u32,
}

impl Count {
    #[inline]
    fn since(self, earlier: Self) -> (usize, usize) {
        (self.records.wrapping_sub(earlier.records) as usize, self.bytes.wrapping_sub(earlier.bytes) as usize)
    }

    #[inline]
    fn plus(self, records: usize, bytes: usize) -> Self {
        Self { records: self.records.wrapping_add(records as u32), bytes: self.bytes.wrapping_add(bytes as u32) }
    }

    #[inline]
    fn offset(self) -> usize {
        self.bytes as usize % DATA
    }
}

/// The first word of a slot: from the top, the record's number (32 bits), its first line of data (14), its length (17)
/// and whether it is a note (1).
#[derive(Clone, Copy)]
struct Head(u64);

impl Head {
    #[inline]
    fn new(at: Count, len: usize, is_note: bool) -> Self {
        Self(u64::from(at.records) << 32 | ((at.offset() / LINE) << 18 | len << 1 | usize::from(is_note)) as u64)
    }

    #[inline]
    fn is_for(self, at: Count) -> bool {
        (self.0 >> 32) as u32 == at.records
    }

    #[inline]
    fn parts(self) -> (usize, usize, bool) {
        let low = self.0 as u32 as usize;
        ((low >> 18) * LINE, low >> 1 & 0x1_ffff, low & 1 != 0)
    }
}

fn lower(flag: &AtomicU64) -> bool {
    flag.load(Relaxed) != 0 && flag.swap(0, Relaxed) != 0
}

pub(crate) struct Writer {
    ring: Placed<Ring>,
    /// Where the next record goes.
    next: Count,
    /// The reader's position when it was last read.
    released: Count,
    /// The length of the batch being gathered, and how long it may grow. There is no room without a free slot.
    gathered: usize,
    room: usize,
    /// Records sent since the last tally, and how many of them had data.
    tally: (u64, u64),
}

impl Writer {
    pub(crate) fn new(ring: Placed<Ring>) -> Self {
        Self { ring, next: FIRST, released: FIRST, gathered: 0, room: 0, tally: (0, 0) }
    }

    pub(crate) fn ring(&self) -> &Ring {
        &self.ring
    }

    /// Adds to the stream, or gives `fill` back if there is no room.
    #[inline]
    pub(crate) fn write<F: FnOnce(&mut [u8])>(&mut self, len: usize, fill: F) -> Result<(), F> {
        if self.gathered + len > self.room && !self.make_room(len) {
            return Err(fill);
        }
        // SAFETY: the reader has released this range, and is not told of it before `publish`.
        fill(unsafe { self.ring.data.to_write(self.next.offset() + self.gathered, len).as_mut() });
        self.gathered += len;
        if self.gathered >= BATCH {
            self.publish();
        }
        Ok(())
    }

    /// Sends the batch that has been gathered, if any.
    pub(crate) fn publish(&mut self) {
        match std::mem::take(&mut self.gathered) {
            0 => {}
            len @ ..=INLINE => {
                // SAFETY: the reader has released the slot, and a whole line of data, which this side just wrote.
                unsafe {
                    let batch = self.ring.data.to_read(self.next.offset(), INLINE);
                    self.ring.slot(self.next).inline.to_write(0, INLINE).as_mut().copy_from_slice(batch.as_ref());
                }
                self.commit(Head::new(self.next, len, false), 0);
            }
            len => {
                self.commit(Head::new(self.next, len, false), len);
                self.ring.data.reclaim(self.next.offset(), self.room.min(len).min(RECLAIM));
            }
        }
    }

    /// Sends a note at once, after all that was written. Returns false if there is no room.
    pub(crate) fn note(&mut self, note: &[u8; INLINE], attachment: &[u8]) -> bool {
        let len = attachment.len();
        if !self.make_room(len.max(1)) {
            return false;
        }
        // SAFETY: the reader has released the slot and this range, and is not told of them before `commit`.
        unsafe {
            self.ring.data.to_write(self.next.offset(), len).as_mut().copy_from_slice(attachment);
            self.ring.slot(self.next).inline.to_write(0, INLINE).as_mut().copy_from_slice(note);
        }
        self.commit(Head::new(self.next, len, true), len);
        true
    }

    #[inline]
    fn commit(&mut self, head: Head, data: usize) {
        self.ring.slot(self.next).head.store(head.0, Release);
        self.next = self.next.plus(1, data.next_multiple_of(LINE));
        self.tally = (self.tally.0 + 1, self.tally.1 + u64::from(data > 0));
        self.measure_room();
    }

    #[inline]
    pub(crate) fn take_tally(&mut self) -> (u64, u64) {
        std::mem::take(&mut self.tally)
    }

    #[inline]
    fn measure_room(&mut self) {
        let (records, bytes) = self.next.since(self.released);
        let free = if records < SLOTS { DATA.saturating_sub(bytes) } else { 0 };
        self.room = free.min(DATA - self.next.offset()) / LINE * LINE;
    }

    /// Ends the batch, and finds room for `len` bytes in a new one.
    #[inline(never)]
    fn make_room(&mut self, len: usize) -> bool {
        self.publish();
        if len <= self.room || len > LARGEST {
            return len <= LARGEST;
        }
        let released = self.ring.released.0.load(Acquire);
        self.released = FIRST.plus((released >> 32) as usize, released as usize);
        let to_end = DATA - self.next.offset();
        if to_end < len {
            self.next = self.next.plus(0, to_end);
        }
        self.measure_room();
        len <= self.room
    }

    /// Asks to be told when the reader releases something. Returns false if `len` bytes fit already.
    pub(crate) fn park(&mut self, len: usize) -> bool {
        self.ring.flags().writer_parked.store(1, Relaxed);
        fence(SeqCst);
        !self.make_room(len)
    }

    /// Whether the reader has to be told of what was published. It is sure only after a `SeqCst` fence.
    #[inline]
    pub(crate) fn reader_needs_telling(&self) -> bool {
        lower(&self.ring.flags().reader_parked)
    }
}

/// Its bytes stay as they are until [`Reader::release`], if the writer keeps to the rules; and stay mapped regardless.
pub(crate) enum Record {
    Batch(NonNull<[u8]>),
    Note([u8; INLINE], NonNull<[u8]>),
    /// It points outside the ring.
    Corrupt,
}

pub(crate) struct Reader {
    ring: Placed<Ring>,
    next: Count,
    released: Count,
}

impl Reader {
    pub(crate) fn new(ring: Placed<Ring>) -> Self {
        Self { ring, next: FIRST, released: FIRST }
    }

    pub(crate) fn ring(&self) -> &Placed<Ring> {
        &self.ring
    }

    #[inline]
    pub(crate) fn read(&mut self) -> Option<Record> {
        let slot = self.ring.slot(self.next);
        let head = Head(slot.head.load(Acquire));
        if !head.is_for(self.next) {
            return None;
        }
        let (offset, len, is_note) = head.parts();
        if !is_note && len <= INLINE {
            self.next = self.next.plus(1, 0);
            return Some(Record::Batch(slot.inline.to_read(0, len)));
        }
        if offset >= DATA || offset + len > DATA {
            return Some(Record::Corrupt);
        }
        let skipped = offset.wrapping_sub(self.next.offset()) % DATA;
        self.next = self.next.plus(1, skipped + len.next_multiple_of(LINE));
        let data = self.ring.data.to_read(offset, len);
        // SAFETY: the slot is this side's until it is released, and any bytes will do.
        let note = || unsafe { slot.inline.to_read(0, INLINE).cast::<[u8; INLINE]>().read() };
        Some(if is_note { Record::Note(note(), data) } else { Record::Batch(data) })
    }

    /// Gives up all that was read. The writer hears only once an eighth of either ring is due; returns whether it did.
    #[inline]
    pub(crate) fn release(&mut self) -> bool {
        let (records, bytes) = self.next.since(self.released);
        let due = records >= SLOTS.div_ceil(8) || bytes >= DATA / 8;
        if due {
            self.released = self.next;
            let (records, bytes) = self.next.since(FIRST);
            self.ring.released.0.store((records << 32 | bytes) as u64, Release);
        }
        due
    }

    /// Asks to be told of the next record. Returns false if it is there already.
    pub(crate) fn park(&mut self) -> bool {
        self.ring.flags().reader_parked.store(1, Relaxed);
        fence(SeqCst);
        !Head(self.ring.slot(self.next).head.load(Relaxed)).is_for(self.next)
    }

    /// Whether the writer has to be told of what was released. It is sure only after a `SeqCst` fence.
    #[inline]
    pub(crate) fn writer_needs_telling(&self) -> bool {
        lower(&self.ring.flags().writer_parked)
    }
}
