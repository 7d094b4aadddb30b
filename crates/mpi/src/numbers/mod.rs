//! Which predefined operations each family of types has, and the types of C that Rust lacks.
//!
//! A kernel works on bytes, so that the collectives are compiled once and not for each type and operation.

mod complex;
mod long_double;
mod pair;

pub(crate) use complex::Complex;
pub(crate) use long_double::LongDouble;
use nearwire::comm::{And, BitAnd, BitOr, BitXor, BulkReduction, Element, Max, MaxAt, Min, MinAt, Or, Product};
use nearwire::comm::{Reduction, Sum, Xor};
pub(crate) use pair::Pair;
use zerocopy::{FromBytes, Unalign};

use crate::abi::*;

/// [`BulkReduction::combine_all`], for one type and one operation.
pub(crate) type Kernel = fn(&mut [u8], &[u8], bool);

#[inline(always)]
fn apply<T: Element>(reduction: impl Reduction<T>, results: &mut [u8], others: &[u8], results_are_lower: bool) {
    let (Ok(results), Ok(others)) = (<[_]>::mut_from_bytes(results), <[_]>::ref_from_bytes(others)) else {
        unreachable!("slices are cut between elements")
    };
    let combine = |lower: Unalign<T>, higher: Unalign<T>| Unalign::new(reduction.combine(lower.get(), higher.get()));
    combine.combine_all(results, others, results_are_lower);
}

macro_rules! families {
    ($($family:ident { $($op:ident => $reduction:ident),* })+) => {$(
        #[allow(clippy::extra_unused_type_parameters, reason = "one family has no operations")]
        pub(crate) fn $family<T: Element>(op: MPI_Op) -> Option<Kernel>
        where
            $($reduction: Reduction<T>,)*
        {
            let kernels: &[(MPI_Op, Kernel)] =
                &[$(($op, |results, others, order| apply::<T>($reduction, results, others, order))),*];
            kernels.iter().find_map(|&(other, kernel)| (other == op).then_some(kernel))
        }
    )+};
}

families! {
    integer {
        MPI_SUM => Sum, MPI_MAX => Max, MPI_MIN => Min, MPI_PROD => Product, MPI_LAND => And, MPI_LOR => Or,
        MPI_LXOR => Xor, MPI_BAND => BitAnd, MPI_BOR => BitOr, MPI_BXOR => BitXor
    }
    real { MPI_SUM => Sum, MPI_MAX => Max, MPI_MIN => Min, MPI_PROD => Product }
    arithmetic { MPI_SUM => Sum, MPI_PROD => Product }
    logical { MPI_LAND => And, MPI_LOR => Or, MPI_LXOR => Xor }
    bitwise { MPI_BAND => BitAnd, MPI_BOR => BitOr, MPI_BXOR => BitXor }
    located { MPI_MINLOC => MinAt, MPI_MAXLOC => MaxAt }
    opaque {}
}
