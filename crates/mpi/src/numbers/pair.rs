//! The structs of a value and an index, for `MPI_MINLOC` and `MPI_MAXLOC`.

use std::ffi::c_int;

use nearwire::comm::{Located, MaxAt, MinAt, Reduction};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// `struct { T value; int index; }`, with the padding that C puts after each.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(crate) struct Pair<T, const GAP: usize, const TAIL: usize> {
    value: T,
    gap: [u8; GAP],
    index: c_int,
    tail: [u8; TAIL],
}

impl<T: Copy, const GAP: usize, const TAIL: usize> Pair<T, GAP, TAIL> {
    fn better(self, other: Self, reduction: impl Reduction<Located<T>>) -> Self {
        // Counted from the least, so that negative ones keep their order.
        let locate = |pair: Self| Located { value: pair.value, at: pair.index.abs_diff(c_int::MIN).into() };
        let Located { value, at } = reduction.combine(locate(self), locate(other));
        Self { value, index: c_int::MIN.wrapping_add_unsigned(at as u32), ..self }
    }
}

impl<T: Copy + PartialOrd, const GAP: usize, const TAIL: usize> Reduction<Pair<T, GAP, TAIL>> for MinAt {
    fn combine(&self, lower: Pair<T, GAP, TAIL>, higher: Pair<T, GAP, TAIL>) -> Pair<T, GAP, TAIL> {
        lower.better(higher, Self)
    }
}

impl<T: Copy + PartialOrd, const GAP: usize, const TAIL: usize> Reduction<Pair<T, GAP, TAIL>> for MaxAt {
    fn combine(&self, lower: Pair<T, GAP, TAIL>, higher: Pair<T, GAP, TAIL>) -> Pair<T, GAP, TAIL> {
        lower.better(higher, Self)
    }
}
