//! One direction of a connection: a ring of one-line slots, and a ring of data for what does not fit a slot.
//!
//! A record is a batch of stream bytes, or a note with an attachment. The reader polls the next slot itself, so a
//! short batch crosses as a single cache line. Short writes are gathered in private memory and copied out together,
//! so that the lines are all taken from the reader's cache at once, and not one after another.
//!
//! Each side may stop looking, after raising a flag. The other lowers it and presses the doorbell. Both put a fence
//! between their store and their load, so at least one sees the other's.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::gate::Gate;
use super::memory::{AtomicU64, Cells, DATA, Placed, SLOTS, Shareable, fence};

const LINE: usize = 64;
/// The bytes of a slot after its head.
pub(crate) const INLINE: usize = 56;
/// The longest write or attachment. With the end of the ring that it may skip, and what the reader has not released,
/// it always fits a ring that has been read.
pub(crate) const LARGEST: usize = DATA / 4;
/// The most that is gathered in one batch. From about half of this, `memcpy` writes whole lines without first fetching
/// them from the reader's cache, which doubles its speed.
const BATCH: usize = DATA / 24 / LINE * LINE;
/// A batch goes after about this many writes, so that the reader works while the next is written.
/// The first few since a flush are shorter, since the reader idles until it has one.
const WRITES_PER_BATCH: [usize; 3] = [8, 24, 32];
/// How much of a batch the reader fetches at once. The processor keeps ahead by itself after that.
const PREFETCH: usize = 1 << 10;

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
    /// To the writer's regions.
    pub(crate) gate: Gate,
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Stream bytes in the slot.
    Inline,
    /// Stream bytes in the data ring: one write, or several.
    Single,
    Gathered,
    /// A note in the slot, and its attachment in the data ring.
    Note,
}

/// The first word of a slot: from the top, the record's number (32 bits), its first line of data (13), its length (17)
/// and its kind (2).
#[derive(Clone, Copy)]
struct Head(u64);

impl Head {
    #[inline]
    fn new(at: Count, len: usize, kind: Kind) -> Self {
        Self(u64::from(at.records) << 32 | ((at.offset() / LINE) << 19 | len << 2 | kind as usize) as u64)
    }

    #[inline]
    fn is_for(self, at: Count) -> bool {
        (self.0 >> 32) as u32 == at.records
    }

    #[inline]
    fn parts(self) -> (usize, usize, Kind) {
        let low = self.0 as u32 as usize;
        ((low >> 19) * LINE, low >> 2 & 0x1_ffff, [Kind::Inline, Kind::Single, Kind::Gathered, Kind::Note][low & 3])
    }
}

fn lower(flag: &AtomicU64) -> bool {
    flag.load(Relaxed) != 0 && flag.swap(0, Relaxed) != 0
}

#[repr(C, align(64))]
struct Stage([u8; BATCH]);

pub(crate) struct Writer {
    ring: Placed<Ring>,
    /// Where the next record goes.
    next: Count,
    /// The reader's position when it was last read.
    released: Count,
    stage: Box<Stage>,
    /// What the open batch is, and so where: a single write goes straight to its slot or the data ring.
    kind: Kind,
    batch: NonNull<u8>,
    /// Its length, how long it may grow, and how long it may wait to be. All are zero while none is open.
    len: usize,
    room: usize,
    due: usize,
    /// Records sent since the last flush, and how many of them had data.
    tally: (u64, u64),
    /// The length of the first write of the last batch.
    first: usize,
    /// Whether the last flush had one write to send. If so, the next is not made to wait for company.
    lone: bool,
}

// SAFETY: `batch` points into the stage or the ring, which go with the writer.
unsafe impl Send for Writer {}

impl Writer {
    pub(crate) fn new(ring: Placed<Ring>) -> Self {
        let (stage, batch) = (Box::new(Stage([0; BATCH])), NonNull::dangling());
        Self {
            ring,
            next: FIRST,
            released: FIRST,
            stage,
            kind: Kind::Gathered,
            batch,
            len: 0,
            room: 0,
            due: 0,
            tally: (0, 0),
            first: 0,
            lone: true,
        }
    }

    pub(crate) fn ring(&self) -> &Placed<Ring> {
        &self.ring
    }

    /// Whether `len` more bytes fit the open batch.
    #[inline(always)]
    pub(crate) fn fits(&self, len: usize) -> bool {
        len <= self.room - self.len
    }

    /// Sends the open batch, and opens one that `len` bytes fit, if there is room. It is due at once if `urgent`.
    #[inline]
    pub(crate) fn open(&mut self, len: usize, urgent: bool) -> bool {
        self.publish();
        if !self.find_room(len) {
            return false;
        }
        let direct = len > BATCH / 2 || urgent || (self.lone && self.tally.0 == 0);
        let (kind, batch) = match len {
            ..=INLINE if direct => (Kind::Inline, self.ring.slot(self.next).inline.to_write(0, len)),
            _ if direct => (Kind::Single, self.ring.data.to_write(self.next.offset(), len)),
            _ => (Kind::Gathered, NonNull::from(&mut self.stage.0[..])),
        };
        (self.kind, self.batch, self.room, self.first) = (kind, batch.cast(), batch.len(), len);
        self.due = (self.room - len).min(len * WRITES_PER_BATCH[self.tally.0.min(2) as usize]);
        true
    }

    /// Adds bytes that [fit](Self::fits) to the open batch. Returns whether it is time to publish.
    #[inline(always)]
    pub(crate) fn write(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        assert!(self.fits(len));
        // SAFETY: `room` bytes at `batch` are this side's own, or were released and are not yet published.
        fill(unsafe { NonNull::slice_from_raw_parts(self.batch.add(self.len), len).as_mut() });
        self.len += len;
        self.len >= self.due
    }

    /// Sends the open batch, if any.
    #[inline]
    pub(crate) fn publish(&mut self) {
        let len = self.len;
        (self.len, self.room, self.due) = (0, 0, 0);
        if len > 0 {
            self.send_batch(len);
        }
    }

    #[inline]
    fn send_batch(&mut self, len: usize) {
        match self.kind {
            Kind::Inline => self.commit(Kind::Inline, len, 0),
            Kind::Single => {
                self.commit(Kind::Single, len, len);
                // The next is likely to be much the same. A longer one is written with no fetch.
                if len <= BATCH / 2 {
                    self.ring.data.reclaim(self.next.offset(), self.room_ahead().min(len));
                }
            }
            _ => self.send_stage(len),
        }
        self.lone = self.tally.0 == 1 && len == self.first;
    }

    fn send_stage(&mut self, len: usize) {
        let (kind, mut place, data) = match len {
            ..=INLINE => (Kind::Inline, self.ring.slot(self.next).inline.to_write(0, INLINE), 0),
            _ => (Kind::Gathered, self.ring.data.to_write(self.next.offset(), len.next_multiple_of(LINE)), len),
        };
        // SAFETY: the reader has released the place, and is not told of it before `commit`.
        let place = unsafe { place.as_mut() };
        place.copy_from_slice(&self.stage.0[..place.len()]);
        self.commit(kind, len, data);
    }

    /// Whether the last thing sent was a single write, with a flush to itself.
    #[inline]
    pub(crate) fn is_lone(&self) -> bool {
        self.lone
    }

    /// Asks for the next slot's line. While the two sides take turns, doing so between polls lets the line travel at
    /// the same time as the message that it will answer, instead of afterwards.
    #[inline]
    pub(crate) fn reclaim_slot(&self) {
        self.ring.slot(self.next).inline.reclaim(0, 1);
    }

    /// Sends a note at once, after all that was written. Returns false if there is no room.
    pub(crate) fn note(&mut self, note: &[u8; INLINE], attachment: &[u8]) -> bool {
        let len = attachment.len();
        self.publish();
        if !self.find_room(len) {
            return false;
        }
        // SAFETY: the reader has released the slot and this range, and is not told of them before `commit`.
        unsafe {
            self.ring.data.to_write(self.next.offset(), len).as_mut().copy_from_slice(attachment);
            self.ring.slot(self.next).inline.to_write(0, INLINE).as_mut().copy_from_slice(note);
        }
        self.commit(Kind::Note, len, len);
        self.lone = false;
        true
    }

    #[inline]
    fn commit(&mut self, kind: Kind, len: usize, data: usize) {
        self.ring.slot(self.next).head.store(Head::new(self.next, len, kind).0, Release);
        self.next = self.next.plus(1, data.next_multiple_of(LINE));
        self.tally = (self.tally.0 + 1, self.tally.1 + u64::from(data > 0));
    }

    #[inline]
    pub(crate) fn take_tally(&mut self) -> (u64, u64) {
        std::mem::take(&mut self.tally)
    }

    /// The data that the next record could have, as far as is known. There is none without a free slot.
    #[inline]
    fn room_ahead(&self) -> usize {
        let (records, bytes) = self.next.since(self.released);
        let free = if records < SLOTS { DATA.saturating_sub(bytes) } else { 0 };
        free.min(DATA - self.next.offset())
    }

    /// With no batch open: whether a record of `len` bytes fits. It asks for no less than a whole batch, because
    /// batches that were cut short enough to go inline would never move on from a tight spot.
    #[inline]
    fn find_room(&mut self, len: usize) -> bool {
        let needed = len.max(BATCH);
        if self.room_ahead() < needed && len <= LARGEST {
            let released = self.ring.released.0.load(Acquire);
            self.released = FIRST.plus((released >> 32) as usize, released as usize);
            let to_end = DATA - self.next.offset();
            self.next = self.next.plus(0, if to_end < needed { to_end } else { 0 });
        }
        needed <= self.room_ahead().min(LARGEST)
    }

    /// Asks to be told when the reader releases something. Returns false if `len` bytes fit already.
    pub(crate) fn park(&mut self, len: usize) -> bool {
        self.publish();
        self.ring.flags().writer_parked.store(1, Relaxed);
        fence(SeqCst);
        !self.find_room(len)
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
        let (offset, len, kind) = head.parts();
        if kind == Kind::Inline && len <= INLINE {
            self.next = self.next.plus(1, 0);
            return Some(Record::Batch(slot.inline.to_read(0, len)));
        }
        if offset >= DATA || offset + len > DATA {
            return Some(Record::Corrupt);
        }
        let skipped = offset.wrapping_sub(self.next.offset()) % DATA;
        self.next = self.next.plus(1, skipped + len.next_multiple_of(LINE));
        if kind == Kind::Gathered {
            self.ring.data.prefetch(offset, len.min(PREFETCH));
        }
        let data = self.ring.data.to_read(offset, len);
        // SAFETY: the slot is this side's until it is released, and any bytes will do.
        let note = || unsafe { slot.inline.to_read(0, INLINE).cast::<[u8; INLINE]>().read() };
        Some(if kind == Kind::Note { Record::Note(note(), data) } else { Record::Batch(data) })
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
