//! Reductions that work on whole slices, for operands whose size is known only when the program runs.

use crate::Reduction;

/// What the collectives combine with. Every [`Reduction`] is one; implement this where an operand is several elements, or
/// where a call for each would cost too much.
pub trait BulkReduction<T> {
    /// How many elements make one operand. Slices are cut only between operands.
    #[inline(always)]
    fn width(&self) -> usize {
        1
    }

    /// Combines each operand of `results` with that of `others`, which is as long.
    fn combine_all(&self, results: &mut [T], others: &[T], results_are_lower: bool);
}

impl<T: Copy, R: Reduction<T>> BulkReduction<T> for R {
    #[inline(always)]
    fn combine_all(&self, results: &mut [T], others: &[T], results_are_lower: bool) {
        let pairs = results.iter_mut().zip(others);
        if results_are_lower {
            pairs.for_each(|(result, &other)| *result = self.combine(*result, other));
        } else {
            pairs.for_each(|(result, &other)| *result = self.combine(other, *result));
        }
    }
}
