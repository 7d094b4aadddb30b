//! Where the chunks of one side of an operation lie.

use std::ops::Range;

use fastrand::Rng;
use nearwire_core::{Layout, Level, Result};

/// Which constructor makes the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Vector,
    Indexed,
    Strided,
}

/// `count` chunks of `chunk` bytes, one for every `stride` bytes from the start of a region. No number is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub(crate) kind: Kind,
    pub(crate) chunk: usize,
    pub(crate) count: usize,
    pub(crate) stride: usize,
    /// How many levels a strided layout shares the count among.
    pub(crate) levels: usize,
    /// Whether to disturb the chunks just enough that the layout does not normalise to a simpler one.
    pub(crate) is_irregular: bool,
}

impl Geometry {
    pub(crate) fn contiguous(len: usize) -> Self {
        Self { kind: Kind::Strided, chunk: len, count: 1, stride: len, levels: 1, is_irregular: false }
    }

    /// The bytes in its chunks.
    pub(crate) fn payload(self) -> usize {
        self.chunk * self.count
    }

    /// The bytes in its chunks and between them, or `usize::MAX` if they are more.
    pub(crate) fn span(self) -> usize {
        self.stride.saturating_mul(self.count - 1).saturating_add(self.chunk)
    }

    /// The chunks in order, found with no help from the library. The `salt` decides irregular gaps, but not lengths.
    pub(super) fn chunks(self, salt: u64) -> Vec<Range<usize>> {
        let chunk_at = |start| start..start + self.chunk;
        if self.kind == Kind::Strided {
            let (base, levels) = self.nest();
            let repeat = |inner: Vec<usize>, level: &Level| {
                let shifts = (0..level.count).map(|times| level.stride * times.cast_signed());
                shifts.flat_map(|shift| inner.iter().map(move |start| start.wrapping_add_signed(shift))).collect()
            };
            return levels.iter().fold(vec![base], repeat).into_iter().map(chunk_at).collect();
        }
        let mut chunks = Vec::from_iter((0..self.count).map(|index| chunk_at(index * self.stride)));
        if self.is_irregular {
            self.disturb(&mut chunks, salt);
        }
        chunks
    }

    /// The layout of its [`chunks`](Self::chunks).
    pub(super) fn layout(self, salt: u64) -> Result<Layout> {
        match self.kind {
            Kind::Vector => Layout::vector(self.chunks(salt).iter().map(|chunk| (chunk.start, chunk.len()))),
            Kind::Indexed => Layout::indexed(self.chunk, self.chunks(salt).iter().map(|chunk| chunk.start)),
            Kind::Strided => {
                let (base, levels) = self.nest();
                Layout::strided(base, self.chunk, levels)
            }
        }
    }

    /// Changes each pair of neighbours within its own two strides, so that the payload, span and density stay the same.
    fn disturb(self, chunks: &mut [Range<usize>], salt: u64) {
        let (mut lengths, mut gaps) = (Rng::with_seed(u64::MAX), Rng::with_seed(salt));
        let (gap, span) = (self.stride - self.chunk, self.span());
        for [first, second] in chunks.as_chunks_mut().0 {
            if self.kind == Kind::Vector && self.chunk > 1 {
                let traded = lengths.usize(1..=self.chunk.div_ceil(8));
                (first.end, second.start) = (first.end + traded, second.start + traded);
            }
            if gap < 2 {
                // Any shift would make chunks touch, and those are joined. Only the order is left to change.
                std::mem::swap(first, second);
            } else if second.end < span {
                let shift = gaps.usize(1..gap);
                *second = second.start + shift..second.end + shift;
            }
        }
    }

    /// The base and the levels of a strided layout. If it is irregular, every second level runs backwards.
    fn nest(self) -> (usize, Vec<Level>) {
        let (mut base, mut stride, mut levels) = (0, self.stride, Vec::new());
        for (depth, count) in factors(self.count, self.levels).into_iter().enumerate() {
            let is_backwards = self.is_irregular && depth % 2 == 1;
            base += if is_backwards { (count - 1) * stride } else { 0 };
            levels.push(Level::new(count, stride.cast_signed() * if is_backwards { -1 } else { 1 }));
            stride *= count;
        }
        (base, levels)
    }
}

/// Numbers whose product is `number`: its prime factors, dealt out in turn to this many `hands`.
fn factors(mut number: usize, hands: usize) -> Vec<usize> {
    let (mut factors, mut dealt, mut prime) = (vec![1; hands], 0, 2);
    while number > 1 {
        if number.is_multiple_of(prime) {
            factors[dealt % hands] *= prime;
            (number, dealt) = (number / prime, dealt + 1);
        } else {
            prime = if prime * prime > number { number } else { prime + 1 };
        }
    }
    factors
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(kind: Kind, is_irregular: bool) -> impl Iterator<Item = Geometry> {
        let sizes = [2, 8, 12, 1000].into_iter().flat_map(|chunk| [0, 1, 2, chunk].map(|gap| (chunk, chunk + gap)));
        sizes.flat_map(move |(chunk, stride)| {
            [3, 4, 7, 60].map(|count| Geometry { kind, chunk, count, stride, levels: 3, is_irregular })
        })
    }

    #[test]
    fn every_geometry_has_its_payload_and_its_span_and_no_overlap() {
        for kind in [Kind::Vector, Kind::Indexed, Kind::Strided] {
            for geometry in all(kind, false).chain(all(kind, true)) {
                let (layout, mut bytes) =
                    (geometry.layout(1).unwrap(), geometry.chunks(1).into_iter().flatten().collect::<Vec<_>>());
                assert!(layout.chunks(0).flatten().eq(bytes.iter().copied()), "{geometry:?}");
                bytes.sort_unstable();
                bytes.dedup();
                assert_eq!((bytes.len(), layout.span()), (geometry.payload(), 0..geometry.span()), "{geometry:?}");
            }
        }
    }

    #[test]
    fn irregular_lists_keep_their_kind() {
        for geometry in all(Kind::Vector, true).chain(all(Kind::Indexed, true)) {
            let layout = geometry.layout(0).unwrap();
            assert!(format!("{layout:?}").starts_with(&format!("{:?}(", geometry.kind)), "{geometry:?}: {layout:?}");
            assert_eq!(layout.chunk_count(), geometry.count, "{geometry:?}");
        }
    }
}
