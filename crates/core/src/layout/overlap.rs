//! Whether a layout names any byte twice.

use zerocopy::FromZeros;

use super::{Form, Layout, Level};

pub(super) fn is_disjoint(layout: &Layout, form: &Form) -> bool {
    if layout.len > layout.span.len() {
        return false;
    }
    match form {
        Form::Strided { chunk, levels, .. } => nests(*chunk, levels) || marks_once(layout, *chunk, levels),
        Form::Indexed { chunk, offsets } => {
            let mut offsets = offsets.clone();
            offsets.sort_unstable();
            offsets.windows(2).all(|pair| pair[0] + chunk <= pair[1])
        }
        Form::Vector(_) => {
            let mut chunks = Vec::from_iter(layout.chunks(0));
            chunks.sort_unstable_by_key(|chunk| chunk.start);
            chunks.windows(2).all(|pair| pair[0].end <= pair[1].start)
        }
    }
}

/// Whether each stride, from the shortest up, clears all that the shorter ones cover. So it is with any part of an array.
fn nests(chunk: usize, levels: &[Level]) -> bool {
    let mut levels = Vec::from_iter(levels.iter().map(|level| (level.stride.unsigned_abs(), level.count)));
    levels.sort_unstable();
    let widen = |covered, (stride, count)| (stride >= covered).then(|| covered + stride * (count - 1));
    levels.into_iter().try_fold(chunk, widen).is_some()
}

/// Levels that interleave may still miss each other, and no formula tells. This takes a bit for each unit of the span, in
/// pages that are there only if touched. A span too wide for that is no real memory's.
fn marks_once(layout: &Layout, chunk: usize, levels: &[Level]) -> bool {
    let unit = levels.iter().fold(chunk, |unit, level| greatest_common_divisor(unit, level.stride.unsigned_abs()));
    let Ok(mut marks) = u64::new_vec_zeroed((layout.span.len() / unit).div_ceil(64)) else { return false };
    let units = |start: usize| (start - layout.span.start) / unit..(start + chunk - layout.span.start) / unit;
    layout.chunks(0).flat_map(|chunk| units(chunk.start)).all(|unit| {
        let (word, bit) = (&mut marks[unit / 64], 1 << (unit % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    })
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
