//! Which bytes of some memory a put or a get moves, and in what order.

mod area;
mod cursor;
mod description;
mod kernels;
mod overlap;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use area::{Area, Selection};
use cursor::Cursor;

use crate::{Error, Result};

/// Joining neighbours in a list of shorter chunks than this costs more, by making their lengths differ, than it saves.
const WORTH_JOINING: usize = 256;

/// A sequence of chunks, each given by its offset in bytes from the start of some memory.
///
/// A put or a get moves the bytes of one layout, in order, to those of another. The two may be of different kinds and cut
/// differently, but must have the same [`len`](Self::len). The chunks of a source may overlap; those of a destination
/// may not.
///
/// A layout is normalised when it is made, and is cheap to clone. So make it once, and pass `&layout` each time.
///
/// ```
/// use nearwire_core::{Layout, Level};
///
/// let header = Layout::from(0..64);
/// let pages = Layout::indexed(4096, [3, 17, 4].map(|page| page * 4096))?;
/// let records = Layout::vector([(100, 7), (4000, 12)])?;
/// // The face x = 5 of a grid of 16 × 16 × 16 doubles.
/// let face = Layout::strided(5 * 8, 8, [Level::new(16, 16 * 8), Level::new(16, 16 * 16 * 8)])?;
/// assert_eq!([header.len(), pages.len(), records.len(), face.len()], [64, 12288, 19, 2048]);
/// # Ok::<(), nearwire_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Layout {
    len: usize,
    /// Every chunk is inside it.
    span: Range<usize>,
    /// Absent if there is at most one chunk.
    scatter: Option<Arc<Scatter>>,
}

/// One dimension of a [strided](Layout::strided) layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    /// How often all that is inside this level repeats.
    pub count: usize,
    /// The distance in bytes from the start of one repeat to the start of the next.
    pub stride: isize,
}

impl Level {
    /// `count` repeats, `stride` bytes apart.
    pub const fn new(count: usize, stride: isize) -> Self {
        Self { count, stride }
    }
}

struct Scatter {
    form: Form,
    chunks: usize,
    /// Found when it is first a destination.
    is_disjoint: OnceLock<bool>,
}

/// No chunk is empty, and no level's count is under 2.
enum Form {
    Strided { base: usize, chunk: usize, levels: Vec<Level> },
    Indexed { chunk: usize, offsets: Vec<usize> },
    Vector(Vec<Entry>),
}

#[derive(Clone, Copy)]
struct Entry {
    offset: usize,
    /// The total length of this chunk and those before it, by which a position is found with a binary search.
    through: usize,
}

fn overflow() -> Error {
    Error::invalid("an offset or a total length overflows 64 bits")
}

impl Layout {
    /// `len` bytes at `offset`. A range converts to the same.
    #[inline]
    pub fn contiguous(offset: usize, len: usize) -> Result<Self> {
        Ok(Self::from(offset..offset.checked_add(len).ok_or_else(overflow)?))
    }

    /// Chunks of any lengths, each as its offset and its length.
    pub fn vector(chunks: impl IntoIterator<Item = (usize, usize)>) -> Result<Self> {
        let chunks = chunks.into_iter();
        let mut entries = Vec::<Entry>::with_capacity(chunks.size_hint().0);
        let (mut through, mut lowest, mut highest, mut last_end) = (0usize, usize::MAX, 0, None);
        for (offset, len) in chunks.filter(|&(_, len)| len > 0) {
            let Some((end, total)) = offset.checked_add(len).zip(through.checked_add(len)) else {
                return Err(overflow());
            };
            (through, lowest, highest) = (total, lowest.min(offset), highest.max(end));
            let is_adjacent = last_end.replace(end) == Some(offset);
            match entries.last_mut() {
                Some(last) if is_adjacent => last.through = through,
                _ => entries.push(Entry { offset, through }),
            }
        }
        let chunk = entries.first().map_or(0, |first| first.through);
        if entries.windows(2).all(|pair| pair[1].through - pair[0].through == chunk) {
            return Self::indexed(chunk, entries.iter().map(|entry| entry.offset));
        }
        Ok(Self::scattered(through, lowest..highest, entries.len(), Form::Vector(entries)))
    }

    /// Chunks of `chunk` bytes each, at these offsets.
    pub fn indexed(chunk: usize, offsets: impl IntoIterator<Item = usize>) -> Result<Self> {
        let offsets = Vec::from_iter(offsets);
        let (Some(&first), 1..) = (offsets.first(), chunk) else { return Ok(Self::default()) };
        let (lowest, highest) = offsets.iter().fold((first, first), |(low, high), &at| (low.min(at), high.max(at)));
        let (end, len) = highest.checked_add(chunk).zip(chunk.checked_mul(offsets.len())).ok_or_else(overflow)?;

        let steps = || offsets.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
        let stride = steps().next().unwrap_or(0);
        if isize::try_from(end).is_ok() && steps().all(|step| step == stride) {
            return Self::strided(first, chunk, [Level::new(offsets.len(), stride.cast_signed())]);
        }
        let adjacent = offsets.windows(2).filter(|pair| pair[0] + chunk == pair[1]).count();
        if adjacent > 0 && (chunk >= WORTH_JOINING || adjacent >= offsets.len() / 4 * 3) {
            return Self::vector(offsets.iter().map(|&offset| (offset, chunk)).collect::<Vec<_>>());
        }
        Ok(Self::scattered(len, lowest..end, offsets.len(), Form::Indexed { chunk, offsets }))
    }

    /// Chunks of `chunk` bytes each, the first at `base`, repeated by each level in turn, the innermost first.
    ///
    /// Strides may be negative and in any order, so it can reflect and transpose. With no level it is one chunk, and with
    /// a count of zero, none. Its cost in memory and on the wire does not depend on the counts.
    pub fn strided(base: usize, mut chunk: usize, levels: impl IntoIterator<Item = Level>) -> Result<Self> {
        let given = Vec::from_iter(levels);
        if chunk == 0 || given.iter().any(|level| level.count == 0) {
            return Ok(Self::default());
        }
        let len = given.iter().try_fold(chunk, |len, level| len.checked_mul(level.count)).ok_or_else(overflow)?;
        // The counts multiply to under 2⁶⁴, so these sums fit.
        let reaches = given.iter().map(|level| (level.count - 1) as i128 * level.stride as i128);
        let (back, forth) = reaches.fold((0, 0), |(back, forth), reach| (back + reach.min(0), forth + reach.max(0)));
        let start = usize::try_from(base as i128 + back).map_err(|_| {
            Error::invalid(format_args!("a strided layout reaches {} bytes back from its base, which is {base}", -back))
        })?;
        let end = usize::try_from(forth).ok().and_then(|forth| base.checked_add(forth)?.checked_add(chunk));
        let span = start..end.ok_or_else(overflow)?;

        let mut levels = Vec::<Level>::new();
        for level in given.into_iter().filter(|level| level.count > 1) {
            match levels.last_mut() {
                None if level.stride as i128 == chunk as i128 => chunk *= level.count,
                Some(inner) if level.stride as i128 == inner.count as i128 * inner.stride as i128 => {
                    inner.count *= level.count;
                }
                _ => levels.push(level),
            }
        }
        if levels.is_empty() {
            return Ok(span.into());
        }
        Ok(Self::scattered(len, span, len / chunk, Form::Strided { base, chunk, levels }))
    }

    fn scattered(len: usize, span: Range<usize>, chunks: usize, form: Form) -> Self {
        Self { len, span, scatter: Some(Arc::new(Scatter { form, chunks, is_disjoint: OnceLock::new() })) }
    }

    /// The total length of its chunks.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes. Such an operation does nothing.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// From its lowest byte to just past its highest.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// How many chunks it has, once normalised.
    #[inline]
    pub fn chunk_count(&self) -> usize {
        self.scatter.as_ref().map_or(self.len.min(1), |scatter| scatter.chunks)
    }

    /// The mean length of those chunks.
    #[inline]
    pub fn mean_chunk(&self) -> usize {
        self.scatter.as_ref().map_or(self.len, |scatter| self.len / scatter.chunks)
    }

    /// Its chunks in order, less their first `skip` bytes in all.
    pub fn chunks(&self, skip: usize) -> impl Iterator<Item = Range<usize>> {
        let mut left = self.len.saturating_sub(skip);
        let mut cursor = (left > 0).then(|| Cursor::new(self, skip));
        std::iter::from_fn(move || {
            let cursor = cursor.as_mut().filter(|_| left > 0)?;
            let len = cursor.ahead();
            left -= len;
            let start = cursor.take(len);
            Some(start..start + len)
        })
    }

    /// For transports: cuts two layouts of one length wherever either has a cut. It yields the offset in this one, the offset
    /// in the other and the length of each piece after the first `skip` bytes. None is longer than `longest`.
    #[doc(hidden)]
    pub fn pieces<'a>(
        &'a self,
        other: &'a Self,
        skip: usize,
        longest: usize,
    ) -> impl Iterator<Item = (usize, usize, usize)> + 'a {
        let mut left = self.len.min(other.len).saturating_sub(skip);
        let mut cursors = (left > 0).then(|| (Cursor::new(self, skip), Cursor::new(other, skip)));
        std::iter::from_fn(move || {
            let (own, other) = cursors.as_mut().filter(|_| left > 0)?;
            let len = own.ahead().min(other.ahead()).min(longest);
            left -= len;
            Some((own.take(len), other.take(len), len))
        })
    }

    /// Whether it lies within `size` bytes.
    #[inline]
    pub fn fits(&self, size: usize) -> bool {
        self.span.start <= self.span.end && self.span.end <= size
    }

    /// Whether no byte is in two chunks.
    #[inline]
    pub(crate) fn is_disjoint(&self) -> bool {
        self.scatter.as_ref().is_none_or(|it| *it.is_disjoint.get_or_init(|| overlap::is_disjoint(self, &it.form)))
    }

    #[inline]
    fn form(&self) -> Option<&Form> {
        self.scatter.as_ref().map(|scatter| &scatter.form)
    }
}

impl Form {
    /// The length of each chunk, if they are all alike.
    #[inline]
    fn chunk(&self) -> Option<usize> {
        match *self {
            Self::Strided { chunk, .. } | Self::Indexed { chunk, .. } => Some(chunk),
            Self::Vector(_) => None,
        }
    }
}

impl From<Range<usize>> for Layout {
    #[inline]
    fn from(span: Range<usize>) -> Self {
        Self { len: span.len(), span, scatter: None }
    }
}

impl From<&Layout> for Layout {
    #[inline]
    fn from(layout: &Self) -> Self {
        layout.clone()
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.form() {
            None => return write!(f, "Contiguous({:?})", self.span),
            Some(Form::Strided { base, chunk, levels }) => return write!(f, "Strided({base}, {chunk}, {levels:?})"),
            Some(Form::Indexed { .. }) => "Indexed",
            Some(Form::Vector(_)) => "Vector",
        };
        write!(f, "{kind}({} bytes in {} chunks, within {:?})", self.len, self.chunk_count(), self.span)
    }
}
