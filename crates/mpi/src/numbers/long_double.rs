//! C's `long double`, in software, with the rounding that the processor has.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

use nearwire::comm::{Max, Min, Product, Reduction, Sum};
use rustc_apfloat::Float;
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[cfg(target_arch = "x86_64")]
type Format = rustc_apfloat::ieee::X87DoubleExtended;
#[cfg(not(target_arch = "x86_64"))]
type Format = rustc_apfloat::ieee::Quad;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(crate) struct LongDouble(u128);

impl LongDouble {
    /// The bits above the format's are padding, and hold anything.
    fn value(self) -> Format {
        Format::from_bits(self.0 & (u128::MAX >> (128 - Format::BITS)))
    }
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.value().partial_cmp(&other.value())
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl $operator for LongDouble {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.value().$method(other.value()).value.to_bits())
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul);

macro_rules! reductions {
    ($($reduction:ident |$a:ident, $b:ident| $combined:expr;)+) => {$(
        impl Reduction<LongDouble> for $reduction {
            fn combine(&self, $a: LongDouble, $b: LongDouble) -> LongDouble {
                $combined
            }
        }
    )+};
}

reductions! {
    Sum |a, b| a + b;
    Product |a, b| a * b;
    Min |a, b| LongDouble(a.value().min(b.value()).to_bits());
    Max |a, b| LongDouble(a.value().max(b.value()).to_bits());
}
