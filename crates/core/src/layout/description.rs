//! Part of a layout on the wire. Each description stands alone, so its reader keeps nothing from one to the next.

use zerocopy::little_endian::{I32, I64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Form, Layout, Level};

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
                let near = offsets.iter().take_while(|&&offset| distance(offset, offsets[0]).is_some()).count();
                out.resize(size_of::<Head>() + near * size_of::<I32>(), 0);
                for (entry, offset) in out[size_of::<Head>()..].as_chunks_mut().0.iter_mut().zip(offsets) {
                    *entry = I32::new(offset.wrapping_sub(offsets[0]) as i32).to_bytes();
                }
                (INDEXED, offsets[0], *chunk, skip, most.min(near * chunk - skip))
            }
            Form::Vector(entries) => {
                let first = entries.partition_point(|entry| entry.through <= skip);
                let (base, mut through) =
                    (entries[first].offset, first.checked_sub(1).map_or(0, |it| entries[it].through));
                let within = skip - through;
                for entry in entries[first..].iter().take(room / size_of::<WireChunk>()) {
                    let fields = distance(entry.offset, base).zip(u32::try_from(entry.through - through).ok());
                    let Some((distance, len)) = fields.filter(|_| through < skip + most) else { break };
                    out.extend_from_slice(WireChunk { distance: distance.into(), len: len.into() }.as_bytes());
                    through = entry.through;
                }
                (VECTOR, base, 0, within, most.min(through.saturating_sub(skip)))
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
        let offset = |distance: I32| base.wrapping_add_signed(distance.get() as isize);
        let layout = match head.kind.get() {
            STRIDED => {
                let levels = <[WireLevel]>::ref_from_bytes(rest).ok()?.iter();
                Self::strided(base, chunk, levels.map(|it| Level::new(size(&it.count), it.stride.get() as isize)))
            }
            INDEXED => Self::indexed(chunk, <[I32]>::ref_from_bytes(rest).ok()?.iter().copied().map(offset)),
            VECTOR => {
                let chunks = <[WireChunk]>::ref_from_bytes(rest).ok()?.iter();
                Self::vector(chunks.map(|it| (offset(it.distance), it.len.get() as usize)))
            }
            _ => return None,
        };
        Some((layout.ok()?, size(&head.skip), size(&head.len)))
    }
}

fn word(size: usize) -> U64 {
    U64::new(size as u64)
}

fn size(word: &U64) -> usize {
    word.get() as usize
}
