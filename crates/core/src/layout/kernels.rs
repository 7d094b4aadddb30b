//! The loops that copy between layouts. Short chunks move by fixed-size loads and stores, with no call and no branch.
//!
//! They make no reference to either memory, and own nothing: another thread, process or device may be writing the bytes,
//! and a fault may abandon them midway.

#![expect(unsafe_code, reason = "copies memory that others may be using")]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use super::cursor::{Cursor, Places, Run};
use super::{Entry, Form, Layout};

/// Layouts that are cut differently, into chunks shorter than this, are packed and unpacked through a buffer. Two passes
/// of a tight loop are faster than one that stops at every cut.
const BOUNCE_BELOW: usize = 128;
const BOUNCE: usize = 4 << 10;
/// From here the C library's copy, with the widest registers that the processor has, is worth its call.
const CALL_FROM: usize = 256;

/// Some memory, and a position in a layout over it.
pub(super) struct Walk<'a> {
    start: *mut u8,
    cursor: Cursor<'a>,
}

impl<'a> Walk<'a> {
    #[inline]
    pub(super) fn new(start: *mut u8, layout: &'a Layout, skip: usize) -> Self {
        Self { start, cursor: Cursor::new(layout, skip) }
    }
}

/// Copies some `bytes` along one layout to the same along another. Both have them, and they are not none.
///
/// # Safety
///
/// The span of the first can be read at `source`, and that of the second written at `destination`.
pub(super) unsafe fn transfer(source: *mut u8, from: &Layout, destination: *mut u8, to: &Layout, bytes: Range<usize>) {
    let (mut reading, mut writing) = (Walk::new(source, from, bytes.start), Walk::new(destination, to, bytes.start));
    if are_alike(from, to) || from.mean_chunk().max(to.mean_chunk()) >= BOUNCE_BELOW {
        // SAFETY: the caller's promise.
        return unsafe { copy(&mut reading, &mut writing, bytes.len()) };
    }
    let (mut buffer, whole) = (MaybeUninit::<[u8; BOUNCE]>::uninit(), Layout::from(0..BOUNCE));
    for done in (0..bytes.len()).step_by(BOUNCE) {
        let (len, buffer) = (BOUNCE.min(bytes.len() - done), buffer.as_mut_ptr().cast());
        // SAFETY: the caller's promise; and the first copy fills what the second reads.
        unsafe {
            copy(&mut reading, &mut Walk::new(buffer, &whole, 0), len);
            copy(&mut Walk::new(buffer, &whole, 0), &mut writing, len);
        }
    }
}

/// Whether one has no cuts, or both seem to have the same. Being wrong costs only time.
fn are_alike(a: &Layout, b: &Layout) -> bool {
    match (a.form(), b.form()) {
        (Some(Form::Vector(a)), Some(Form::Vector(b))) => {
            a.len() == b.len() && a.iter().zip(b).step_by(a.len().div_ceil(4)).all(|(a, b)| a.through == b.through)
        }
        (Some(a), Some(b)) => a.chunk() == b.chunk(),
        _ => true,
    }
}

/// Copies the next `len` bytes.
///
/// # Safety
///
/// Both layouts have that many left. The span of the first can be read, and that of the second written.
pub(super) unsafe fn copy(from: &mut Walk<'_>, to: &mut Walk<'_>, mut len: usize) {
    let (source, destination, from, to) = (from.start, to.start, &mut from.cursor, &mut to.cursor);
    while len > 0 {
        // SAFETY: the cursors give only offsets of chunks, which are in the spans.
        len -= unsafe {
            if let Some((chunk, count, origins, targets)) = equal_chunks(from, to, len) {
                copy_equal(source, origins, destination, targets, chunk, count);
                chunk * count
            } else if let Some((count, len)) = copy_paired(source, from, destination, to, len) {
                (from.pass(count), to.pass(count), len).2
            } else if let Some((entries, before, room)) = fitting_entries(from, to, len) {
                let packed = destination.add(to.take(0));
                let (count, len) =
                    each_entry(entries, before, room, |at, to, len| bytes(source.add(at), packed.add(to), len));
                (from.pass(count), to.take(len), len).2
            } else if let Some((entries, before, room)) = fitting_entries(to, from, len) {
                let packed = source.add(from.take(0));
                let (count, len) = each_entry(entries, before, room, |at, from, len| {
                    bytes(packed.add(from), destination.add(at), len)
                });
                (to.pass(count), from.take(len), len).2
            } else {
                let len = len.min(from.ahead()).min(to.ahead());
                bytes(source.add(from.take(len)), destination.add(to.take(len)), len);
                len
            }
        };
    }
}

/// Passes as many chunks of one length as both sides have next, where a long chunk counts as several. Returns that length,
/// their number, and where they are on each side.
#[inline(always)]
fn equal_chunks<'a, 'b>(
    from: &mut Cursor<'a>,
    to: &mut Cursor<'b>,
    len: usize,
) -> Option<(usize, usize, Places<'a>, Places<'b>)> {
    let (origins, targets) = (from.run(), to.run());
    let chunk = [origins, targets].iter().flatten().map(|run| run.chunk).min().filter(|&chunk| chunk <= len)?;
    let (origins, targets) = (origins.filter(|run| run.chunk == chunk), targets.filter(|run| run.chunk == chunk));
    let room = |cursor: &mut Cursor<'_>, run: Option<Run>| run.map_or_else(|| cursor.ahead(), |run| run.count * chunk);
    let count = Some(len.min(room(from, origins)).min(room(to, targets)) / chunk).filter(|&count| count > 0)?;
    Some((chunk, count, from.take_equal(origins, chunk, count), to.take_equal(targets, chunk, count)))
}

/// Copies the next entries of two vectors for as long as they are cut alike. Returns their number and length, if any are.
#[inline(always)]
unsafe fn copy_paired(
    source: *mut u8,
    from: &Cursor<'_>,
    destination: *mut u8,
    to: &Cursor<'_>,
    room: usize,
) -> Option<(usize, usize)> {
    let ((passed, origins), (before, targets), mut count, mut done) = (from.entries()?, to.entries()?, 0, 0);
    for (origin, target) in origins.iter().zip(targets) {
        let through = origin.through - passed;
        if through != target.through - before || through > room {
            break;
        }
        // SAFETY: the caller's promise.
        unsafe { bytes(source.add(origin.offset), destination.add(target.offset), through - done) };
        (count, done) = (count + 1, through);
    }
    (count > 0).then_some((count, done))
}

/// The entries of a vector, the bytes before them, and how many bytes the other side has with no gap; if the first fits.
#[inline(always)]
fn fitting_entries<'a>(vector: &Cursor<'a>, other: &mut Cursor<'_>, len: usize) -> Option<(&'a [Entry], usize, usize)> {
    let (before, entries) = vector.entries()?;
    let room = len.min(other.ahead());
    (entries[0].through - before <= room).then_some((entries, before, room))
}

/// Calls `copy` with the offset, the packed offset and the length of each entry that fits. Returns their number and length.
#[inline(always)]
fn each_entry(entries: &[Entry], before: usize, room: usize, copy: impl Fn(usize, usize, usize)) -> (usize, usize) {
    let (mut count, mut done) = (0, 0);
    for entry in entries.iter().take_while(|entry| entry.through - before <= room) {
        copy(entry.offset, done, entry.through - before - done);
        (count, done) = (count + 1, entry.through - before);
    }
    (count, done)
}

/// Runs `$body` with `$copy` bound to the best way to copy `$len` bytes.
macro_rules! by_length {
    ($len:expr, $copy:ident => $body:expr; $($exact:literal)*) => {
        match $len {
            $($exact => by_length!(exactly::<$exact>, $copy => $body),)*
            1 => by_length!(exactly::<1>, $copy => $body),
            2..4 => by_length!(ends::<2>, $copy => $body),
            4..8 => by_length!(ends::<4>, $copy => $body),
            8..=16 => by_length!(ends::<8>, $copy => $body),
            17..=32 => by_length!(ends::<16>, $copy => $body),
            33..=64 => by_length!(ends::<32>, $copy => $body),
            65..CALL_FROM => by_length!(blocks, $copy => $body),
            _ => by_length!(call, $copy => $body),
        }
    };
    ($way:path, $copy:ident => $body:expr) => {{
        let $copy = $way;
        $body
    }};
}

/// Copies `len` bytes. If the two ranges overlap, what they then hold is unspecified.
#[inline(always)]
#[allow(clippy::match_overlapping_arm, reason = "exact lengths come before their ranges")]
pub(super) unsafe fn bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and each way takes the lengths that it is chosen for.
    unsafe { by_length!(len, copy => copy(from, to, len);) }
}

#[inline(always)]
unsafe fn copy_equal(source: *mut u8, from: Places, destination: *mut u8, to: Places, chunk: usize, count: usize) {
    let even = |start: *mut u8, first, stride: isize| {
        (0..count).map(move |at| start.wrapping_add(first).wrapping_offset(stride.wrapping_mul(at.cast_signed())))
    };
    fn listed(start: *mut u8, offsets: &[usize]) -> impl Iterator<Item = *mut u8> {
        offsets.iter().map(move |&offset| start.wrapping_add(offset))
    }
    // SAFETY: the caller's promise.
    unsafe {
        match (from, to) {
            (Places::Even { first, stride }, Places::Even { first: target, stride: step }) => {
                copy_each(even(source, first, stride), even(destination, target, step), chunk);
            }
            (Places::Even { first, stride }, Places::Listed(targets)) => {
                copy_each(even(source, first, stride), listed(destination, targets), chunk);
            }
            (Places::Listed(origins), Places::Even { first, stride }) => {
                copy_each(listed(source, origins), even(destination, first, stride), chunk);
            }
            (Places::Listed(origins), Places::Listed(targets)) => {
                copy_each(listed(source, &origins[..count]), listed(destination, targets), chunk);
            }
        }
    }
}

#[inline(always)]
#[allow(clippy::match_overlapping_arm, reason = "exact lengths come before their ranges")]
unsafe fn copy_each(from: impl Iterator<Item = *mut u8>, to: impl Iterator<Item = *mut u8>, len: usize) {
    // SAFETY: as in `bytes`.
    unsafe { by_length!(len, copy => from.zip(to).for_each(|(from, to)| copy(from, to, len)); 4 8 16 32 64) }
}

#[inline(always)]
unsafe fn exactly<const N: usize>(from: *const u8, to: *mut u8, _: usize) {
    // SAFETY: the caller has `N` bytes on each side.
    unsafe { ptr::copy(from, to, N) }
}

/// From `N` to twice as many bytes, as two blocks that may overlap.
#[inline(always)]
unsafe fn ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller has `len` bytes on each side, and both blocks are among them.
    unsafe {
        exactly::<N>(from, to, N);
        exactly::<N>(from.add(len - N), to.add(len - N), N);
    }
}

/// More than 64 bytes.
#[inline(always)]
unsafe fn blocks(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: as in `ends`.
    unsafe {
        (0..(len - 1) / 64).for_each(|block| exactly::<64>(from.add(64 * block), to.add(64 * block), 64));
        exactly::<64>(from.add(len - 64), to.add(len - 64), 64);
    }
}

#[inline(always)]
unsafe fn call(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller has `len` bytes on each side.
    unsafe { ptr::copy(from, to, len) }
}
