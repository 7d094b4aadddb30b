//! Random layouts, each beside a plain list of its bytes to hold it to.

use fastrand::Rng;
use nearwire_core::{Layout, Level, Result};

/// How much room a shape needs for each of its bytes.
pub const SPREAD: usize = 4;

/// A layout, and the chunks that it was made from.
#[derive(Clone, Debug)]
pub struct Shape {
    /// As the library has normalised it.
    pub layout: Layout,
    /// Offsets and lengths, found with no help from the library.
    chunks: Vec<(usize, usize)>,
}

impl Shape {
    /// A shape of any kind that has `len` bytes, within [`SPREAD`] times as many from `start`. Only a source's overlap.
    pub fn random(rng: &mut Rng, len: usize, start: usize, is_source: bool) -> Result<Self> {
        let overlaps = is_source && rng.u8(..4) == 0;
        let chunk = if len == 0 { rng.usize(..2) } else { divisor(rng, len) };
        match rng.u8(..7) {
            0 => {
                let offset = start + rng.usize(..=(SPREAD - 1) * len);
                Ok(Self { layout: Layout::contiguous(offset, len)?, chunks: vec![(offset, len)] })
            }
            1 | 2 => {
                let (longest, mut left, mut lens) = (2 << rng.u32(..=len.max(1).ilog2()), len, Vec::new());
                while left > 0 {
                    lens.push(rng.usize(..=left.min(longest)));
                    left -= lens[lens.len() - 1];
                }
                let chunks = scatter(rng, &lens, start, overlaps);
                Ok(Self { layout: Layout::vector(chunks.iter().copied())?, chunks })
            }
            3 | 4 => {
                let chunks = scatter(rng, &vec![chunk; len.checked_div(chunk).unwrap_or(3)], start, overlaps);
                Ok(Self { layout: Layout::indexed(chunk, chunks.iter().map(|&(offset, _)| offset))?, chunks })
            }
            _ => {
                let levels = levels(rng, chunk, len.checked_div(chunk).unwrap_or(3), overlaps);
                let back = |level: &Level| level.count.saturating_sub(1) * level.stride.min(0).unsigned_abs();
                Self::strided(start + levels.iter().map(back).sum::<usize>(), chunk, &levels)
            }
        }
    }

    /// A strided shape, as [`Layout::strided`] takes it.
    pub fn strided(base: usize, chunk: usize, levels: &[Level]) -> Result<Self> {
        let repeat = |inner: Vec<(usize, usize)>, level: &Level| {
            let shift = |times: usize| level.stride * times.cast_signed();
            let moved = |times| inner.iter().map(move |&(offset, len)| (offset.wrapping_add_signed(shift(times)), len));
            (0..level.count).flat_map(moved).collect()
        };
        let layout = Layout::strided(base, chunk, levels.iter().copied())?;
        Ok(Self { layout, chunks: levels.iter().fold(vec![(base, chunk)], repeat) })
    }

    /// The offset of each of its bytes, in order.
    pub fn bytes(&self) -> impl Iterator<Item = usize> {
        self.chunks.iter().flat_map(|&(offset, len)| offset..offset + len)
    }

    /// What a put or a get between two shapes must do.
    pub fn copy(&self, source: &[u8], to: &Self, destination: &mut [u8]) {
        self.bytes().zip(to.bytes()).for_each(|(from, to)| destination[to] = source[from]);
    }
}

/// A length of up to `most`, with many small factors, and more often short than long. It is sometimes zero.
pub fn length(rng: &mut Rng, most: usize) -> usize {
    if most == 0 || rng.u8(..32) == 0 {
        return 0;
    }
    let (wanted, mut len) = (1 << rng.u32(..=most.ilog2()), 1);
    while let Some(longer) =
        Some(len * [2, 2, 2, 3, 3, 5, 7, 13][rng.usize(..8)]).filter(|&it| len < wanted && it <= most)
    {
        len = longer;
    }
    len
}

fn divisor(rng: &mut Rng, number: usize) -> usize {
    let (mut rest, mut divisor, greed) = (number, 1, rng.u8(..));
    for factor in 2..=13 {
        while rest % factor == 0 {
            rest /= factor;
            divisor *= if rng.u8(..) < greed { factor } else { 1 };
        }
    }
    divisor
}

/// Places chunks of these lengths with gaps between some, in an order that may not be that of their offsets.
fn scatter(rng: &mut Rng, lens: &[usize], start: usize, overlaps: bool) -> Vec<(usize, usize)> {
    let (mut order, tight, mut next) = (Vec::from_iter(0..lens.len()), rng.u8(..), start);
    match rng.u8(..3) {
        0 => rng.shuffle(&mut order),
        1 => order.reverse(),
        _ => {}
    }
    let mut chunks = vec![(0, 0); lens.len()];
    for at in order {
        chunks[at] = (next, lens[at]);
        let gap = if rng.u8(..) < tight { 0 } else { rng.usize(..=2 * lens[at]) };
        next += if overlaps { gap } else { lens[at] + gap };
    }
    chunks
}

/// Up to three levels with `count` chunks in all, nested in any order, and each in either direction.
fn levels(rng: &mut Rng, chunk: usize, mut count: usize, overlaps: bool) -> Vec<Level> {
    let (mut levels, mut covered) = (Vec::new(), chunk);
    for left in (0..rng.usize(usize::from(count != 1)..=3)).rev() {
        let own = if left == 0 || count == 0 { count } else { divisor(rng, count) };
        let stride =
            if overlaps { rng.usize(..=covered) } else { covered + rng.usize(..=covered / 2) * rng.usize(..2) };
        levels.push(Level::new(own, stride.cast_signed() * if rng.u8(..3) == 0 { -1 } else { 1 }));
        (covered, count) = (covered + stride * own.saturating_sub(1), count.checked_div(own).unwrap_or(2));
    }
    if rng.bool() {
        rng.shuffle(&mut levels);
    }
    levels
}
