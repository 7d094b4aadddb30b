//! Part of a layout on the wire. Each description stands alone, so its reader keeps nothing from one to the next.

use std::ops::Range;

use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Entry, Form, Layout, Level};

/// The whole description of one chunk.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Single {
    offset: U64,
    len: U64,
}

/// Starts any other. `len` bytes are meant, after the first `skip` of the layout that follows.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Head {
    kind: U64,
    base: U64,
    /// Zero for a vector.
    chunk: U64,
    skip: U64,
    len: U64,
}

/// [`WireLevel`]s follow.
const STRIDED: u64 = 1;
/// A list follows, of 32-bit or of 64-bit words: each chunk's distance from the base, and in a vector then its length.
const NARROW: u64 = 2;
const WIDE: u64 = 3;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct WireLevel {
    count: U64,
    stride: I64,
}

trait Word: FromBytes + IntoBytes + Immutable + Unaligned + Copy {
    fn of(size: usize) -> Self;
    fn size(self) -> usize;
}

impl Word for U32 {
    fn of(size: usize) -> Self {
        Self::new(size as u32)
    }

    fn size(self) -> usize {
        self.get() as usize
    }
}

impl Word for U64 {
    fn of(size: usize) -> Self {
        Self::new(size as u64)
    }

    fn size(self) -> usize {
        self.get() as usize
    }
}

/// Makes room for `count` of something after the head.
fn body<T: FromBytes + IntoBytes + Unaligned>(out: &mut Vec<u8>, count: usize) -> &mut [T] {
    out.resize(size_of::<Head>() + count * size_of::<T>(), 0);
    <[T]>::mut_from_bytes(&mut out[size_of::<Head>()..]).expect("it was made to fit")
}

impl Layout {
    /// For the engine: replaces `out` with a description of up to `most` bytes after the first `skip`, and returns how many
    /// it covers. A list is cut short to keep `out` to about `room` bytes. A strided layout takes at most 1,048.
    ///
    /// # Panics
    ///
    /// If that is no bytes at all.
    #[doc(hidden)]
    #[inline]
    pub fn describe(&self, skip: usize, most: usize, room: usize, out: &mut Vec<u8>) -> usize {
        let bytes = skip..skip + most.min(self.len - skip);
        let first = self.chunks(skip).next().expect("there are bytes left");
        let Some(form) = self.form().filter(|_| first.len() < bytes.len()) else {
            out.clear();
            out.extend_from_slice(Single { offset: U64::of(first.start), len: U64::of(bytes.len()) }.as_bytes());
            return bytes.len();
        };
        let (kind, (base, bytes)) = match u32::try_from(self.span.len()) {
            Ok(_) => (NARROW, self.describe_form::<U32>(form, bytes, room, out)),
            Err(_) => (WIDE, self.describe_form::<U64>(form, bytes, room, out)),
        };
        let kind = if let Form::Strided { .. } = form { STRIDED } else { kind }.into();
        let [base, chunk, skip, len] = [base, form.chunk().unwrap_or(0), bytes.start, bytes.len()].map(U64::of);
        out[..size_of::<Head>()].copy_from_slice(Head { kind, base, chunk, skip, len }.as_bytes());
        bytes.len()
    }

    /// Writes what follows the head. Returns its base, and which of its bytes are among those that were asked for.
    fn describe_form<W: Word>(
        &self,
        form: &Form,
        bytes: Range<usize>,
        room: usize,
        out: &mut Vec<u8>,
    ) -> (usize, Range<usize>) {
        let base = self.span.start;
        let described = match form {
            Form::Strided { base, levels, .. } => {
                for (wire, level) in body(out, levels.len()).iter_mut().zip(levels) {
                    *wire = WireLevel { count: U64::of(level.count), stride: I64::new(level.stride as i64) };
                }
                return (*base, bytes);
            }
            Form::Indexed { chunk, offsets } => {
                let first = bytes.start / chunk;
                let count = (bytes.end.div_ceil(*chunk) - first).min(room / size_of::<W>()).max(1);
                body(out, count)
                    .iter_mut()
                    .zip(&offsets[first..])
                    .for_each(|(wire, offset)| *wire = W::of(offset - base));
                first * chunk..(first + count) * chunk
            }
            Form::Vector(entries) => {
                let first = entries.partition_point(|entry| entry.through <= bytes.start);
                let before = first.checked_sub(1).map_or(0, |last| entries[last].through);
                let entries = &entries[first..entries.len().min(first + (room / size_of::<[W; 2]>()).max(1))];
                let count = entries.len().min(entries.partition_point(|entry| entry.through < bytes.end) + 1);
                let mut through = before;
                for (wire, entry) in body(out, count).iter_mut().zip(entries) {
                    (*wire, through) = ([entry.offset - base, entry.through - through].map(W::of), entry.through);
                }
                before..through
            }
        };
        (base, bytes.start - described.start..bytes.end.min(described.end) - described.start)
    }

    /// For the engine: reads what a peer [described](Self::describe), as a layout and a range of its bytes that is not empty.
    #[doc(hidden)]
    #[inline]
    pub fn from_description(bytes: &[u8]) -> Option<(Self, Range<usize>)> {
        let (layout, skip, len) = match Single::ref_from_bytes(bytes) {
            Ok(Single { offset, len }) => (Self::contiguous(offset.size(), len.size()).ok()?, 0, len.size()),
            Err(_) => Self::from_head(bytes)?,
        };
        let end = skip.checked_add(len).filter(|&end| len > 0 && end <= layout.len)?;
        Some((layout, skip..end))
    }

    fn from_head(bytes: &[u8]) -> Option<(Self, usize, usize)> {
        let (head, rest) = Head::ref_from_prefix(bytes).ok()?;
        let (base, chunk) = (head.base.size(), head.chunk.size());
        let layout = match head.kind.get() {
            STRIDED => {
                let levels = <[WireLevel]>::ref_from_bytes(rest).ok()?.iter();
                Self::strided(base, chunk, levels.map(|it| Level::new(it.count.size(), it.stride.get() as isize))).ok()
            }
            NARROW => Self::from_list::<U32>(base, chunk, rest),
            WIDE => Self::from_list::<U64>(base, chunk, rest),
            _ => None,
        };
        Some((layout?, head.skip.size(), head.len.size()))
    }

    /// Its sender has normalised it, so this only checks it.
    fn from_list<W: Word>(base: usize, chunk: usize, list: &[u8]) -> Option<Self> {
        if chunk > 0 {
            let distances = <[W]>::ref_from_bytes(list).ok()?.iter().map(|distance| distance.size());
            let (end, count) = (base.checked_add(distances.clone().max()?)?.checked_add(chunk)?, distances.len());
            let form = Form::Indexed { chunk, offsets: distances.map(|distance| base + distance).collect() };
            return Some(Self::scattered(chunk.checked_mul(count)?, base..end, count, form));
        }
        let chunks = <[[W; 2]]>::ref_from_bytes(list).ok().filter(|chunks| !chunks.is_empty())?;
        let (mut entries, mut through, mut reach) = (vec![Entry { offset: 0, through: 0 }; chunks.len()], 0usize, 0);
        for (entry, [distance, len]) in entries.iter_mut().zip(chunks.iter().map(|chunk| chunk.map(W::size))) {
            through = through.checked_add(len).filter(|_| len > 0)?;
            (*entry, reach) =
                (Entry { offset: base.wrapping_add(distance), through }, reach.max(distance.checked_add(len)?));
        }
        Some(Self::scattered(through, base..base.checked_add(reach)?, chunks.len(), Form::Vector(entries)))
    }
}
