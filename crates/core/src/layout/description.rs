//! Part of a layout on the wire. Each description stands alone, so its reader keeps nothing from one to the next.

use zerocopy::little_endian::{I32, I64, U32, U64};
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
    chunk: U64,
    skip: U64,
    len: U64,
}

/// [`WireLevel`]s follow.
const STRIDED: u64 = 1;
/// Distances from the base follow, as `I32`s.
const INDEXED: u64 = 2;
/// [`WireChunk`]s follow.
const VECTOR: u64 = 3;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct WireLevel {
    count: U64,
    stride: I64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct WireChunk {
    distance: I32,
    len: U32,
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
        let most = most.min(self.len - skip);
        let first = self.chunks(skip).next().expect("there are bytes left");
        out.clear();
        let covered =
            self.form().filter(|_| first.len() < most).map(|it| self.describe_many(it, skip, most, room, out));
        covered.filter(|&len| len > first.len()).unwrap_or_else(|| {
            let len = most.min(first.len());
            out.clear();
            out.extend_from_slice(Single { offset: word(first.start), len: word(len) }.as_bytes());
            len
        })
    }

    fn describe_many(&self, form: &Form, skip: usize, most: usize, room: usize, out: &mut Vec<u8>) -> usize {
        // A list ends early at a chunk that is too far from its first.
        let distance = |offset: usize, base: usize| i32::try_from(offset.wrapping_sub(base).cast_signed()).ok();
        out.resize(size_of::<Head>(), 0);
        let (kind, base, chunk, skip, len) = match form {
            Form::Strided { base, chunk, levels } => {
                for &Level { count, stride } in levels {
                    out.extend_from_slice(WireLevel { count: word(count), stride: I64::new(stride as i64) }.as_bytes());
                }
                (STRIDED, *base, *chunk, skip, most)
            }
            Form::Indexed { chunk, offsets } => {
                let (offsets, skip) = (&offsets[skip / chunk..], skip % chunk);
                let offsets = &offsets[..(skip + most).div_ceil(*chunk).min(room / size_of::<I32>())];
                let base = offsets[0];
                let is_near = |offset: &usize| distance(*offset, base).is_some();
                let all_are = is_near(&self.span.start) && is_near(&self.span.end);
                let near = if all_are { offsets.len() } else { offsets.iter().take_while(|it| is_near(it)).count() };
                out.resize(size_of::<Head>() + near * size_of::<I32>(), 0);
                for (entry, offset) in out[size_of::<Head>()..].as_chunks_mut().0.iter_mut().zip(offsets) {
                    *entry = I32::new(offset.wrapping_sub(base) as i32).to_bytes();
                }
                (INDEXED, base, *chunk, skip, most.min(near * chunk - skip))
            }
            Form::Vector(entries) => {
                let first = entries.partition_point(|entry| entry.through <= skip);
                let (base, before) = (entries[first].offset, first.checked_sub(1).map_or(0, |it| entries[it].through));
                let entries = &entries[first..entries.len().min(first + room / size_of::<WireChunk>())];
                let wanted = entries.len().min(entries.partition_point(|entry| entry.through < skip + most) + 1);
                let (mut through, mut count) = (before, 0);
                out.resize(size_of::<Head>() + wanted * size_of::<WireChunk>(), 0);
                for (wire, entry) in out[size_of::<Head>()..].as_chunks_mut::<8>().0.iter_mut().zip(entries) {
                    let fields = distance(entry.offset, base).zip(u32::try_from(entry.through - through).ok());
                    let Some((distance, len)) = fields else { break };
                    *wire = zerocopy::transmute!(WireChunk { distance: distance.into(), len: len.into() });
                    (through, count) = (entry.through, count + 1);
                }
                out.truncate(size_of::<Head>() + count * size_of::<WireChunk>());
                (VECTOR, base, 0, skip - before, most.min(through.saturating_sub(skip)))
            }
        };
        let head = Head { kind: kind.into(), base: word(base), chunk: word(chunk), skip: word(skip), len: word(len) };
        out[..size_of::<Head>()].copy_from_slice(head.as_bytes());
        len
    }

    /// For the engine: reads what a peer [described](Self::describe), as a layout and a range of its bytes that is not empty.
    #[doc(hidden)]
    #[inline]
    pub fn from_description(bytes: &[u8]) -> Option<(Self, std::ops::Range<usize>)> {
        let (layout, skip, len) = match Single::ref_from_bytes(bytes) {
            Ok(Single { offset, len }) => (Self::contiguous(size(offset), size(len)).ok()?, 0, size(len)),
            Err(_) => Self::from_head(bytes)?,
        };
        let end = skip.checked_add(len).filter(|&end| len > 0 && end <= layout.len)?;
        Some((layout, skip..end))
    }

    fn from_head(bytes: &[u8]) -> Option<(Self, usize, usize)> {
        let (head, rest) = Head::ref_from_prefix(bytes).ok()?;
        let (base, chunk) = (size(&head.base), size(&head.chunk));
        let layout = match head.kind.get() {
            STRIDED => {
                let levels = <[WireLevel]>::ref_from_bytes(rest).ok()?.iter();
                Self::strided(base, chunk, levels.map(|it| Level::new(size(&it.count), it.stride.get() as isize))).ok()
            }
            INDEXED => Self::from_distances(base, chunk, <[I32]>::ref_from_bytes(rest).ok()?),
            VECTOR => Self::from_chunks(base, <[WireChunk]>::ref_from_bytes(rest).ok()?),
            _ => None,
        };
        Some((layout?, size(&head.skip), size(&head.len)))
    }

    // A list was normalised by its sender, so these two only check it.

    fn from_distances(base: usize, chunk: usize, distances: &[I32]) -> Option<Self> {
        let (low, high) =
            distances.iter().fold((i32::MAX, i32::MIN), |(low, high), it| (low.min(it.get()), high.max(it.get())));
        let span =
            base.checked_add_signed(low as isize)?..base.checked_add_signed(high as isize)?.checked_add(chunk)?;
        let len = chunk.checked_mul(distances.len()).filter(|&len| len > 0)?;
        let offsets = distances.iter().map(|distance| base.wrapping_add_signed(distance.get() as isize)).collect();
        Some(Self::scattered(len, span, distances.len(), Form::Indexed { chunk, offsets }))
    }

    fn from_chunks(base: usize, chunks: &[WireChunk]) -> Option<Self> {
        let (mut low, mut high, mut shortest, mut through) = (isize::MAX, isize::MIN, u32::MAX, 0usize);
        let mut entries = vec![Entry { offset: 0, through: 0 }; chunks.len()];
        for (entry, chunk) in entries.iter_mut().zip(chunks) {
            let (distance, len) = (chunk.distance.get() as isize, chunk.len.get());
            (low, high, shortest) = (low.min(distance), high.max(distance + len as isize), shortest.min(len));
            through += len as usize;
            *entry = Entry { offset: base.wrapping_add_signed(distance), through };
        }
        let span = base.checked_add_signed(low)?..base.checked_add_signed(high)?;
        (through > 0 && shortest > 0).then(|| Self::scattered(through, span, chunks.len(), Form::Vector(entries)))
    }
}

fn word(size: usize) -> U64 {
    U64::new(size as u64)
}

fn size(word: &U64) -> usize {
    word.get() as usize
}
