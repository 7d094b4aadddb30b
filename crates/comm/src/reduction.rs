//! How the elements of several ranks are combined.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// An associative way to combine two elements. Any closure `|lower, higher| ..` is one.
///
/// It need not commute: elements are combined in the order of their ranks. How they are bracketed depends only on the number
/// of ranks, so floats give the same bits on every rank and in every run.
pub trait Reduction<T> {
    /// Combines what lower ranks have come to with what higher ones have.
    fn combine(&self, lower: T, higher: T) -> T;
}

impl<T, F: Fn(T, T) -> T> Reduction<T> for F {
    #[inline(always)]
    fn combine(&self, lower: T, higher: T) -> T {
        self(lower, higher)
    }
}

/// A `bool` that can be received: any byte but zero is true.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Flag(u8);

impl From<bool> for Flag {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Flag> for bool {
    fn from(flag: Flag) -> Self {
        flag.0 != 0
    }
}

/// A value and where it is, for [`MinAt`] and [`MaxAt`].
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
pub struct Located<T> {
    /// What is compared.
    pub value: T,
    /// Any number, such as a rank or an index. Of equal values, that with the least wins.
    pub at: u64,
}

impl<T: Copy + std::fmt::Debug> std::fmt::Debug for Located<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} at {}", { self.value }, { self.at })
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])+ $name:ident { $($($type:ty),+ => |$a:ident, $b:ident| $combined:expr;)+ })+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        $(reductions!(@each $name, |$a, $b| $combined, $($type),+);)+
    )+};
    (@each $name:ident, |$a:ident, $b:ident| $combined:expr, $($type:ty),+) => {$(
        impl Reduction<$type> for $name {
            #[inline(always)]
            fn combine(&self, $a: $type, $b: $type) -> $type {
                $combined
            }
        }
    )+};
}

macro_rules! with_integers {
    ($($integer:ty),+) => {
        reductions! {
            /// Adds numbers. Integers wrap.
            Sum { $($integer),+ => |a, b| a.wrapping_add(b); f32, f64 => |a, b| a + b; }
            /// Multiplies numbers. Integers wrap.
            Product { $($integer),+ => |a, b| a.wrapping_mul(b); f32, f64 => |a, b| a * b; }
            /// The least number. A NaN counts only if all are.
            Min { $($integer),+ , f32, f64 => |a, b| a.min(b); }
            /// The greatest number. A NaN counts only if all are.
            Max { $($integer),+ , f32, f64 => |a, b| a.max(b); }
            /// Whether all are true. An integer is if it is not zero.
            And { $($integer),+ => |a, b| (a != 0 && b != 0).into(); Flag => |a, b| Flag(And.combine(a.0, b.0)); }
            /// Whether any is true.
            Or { $($integer),+ => |a, b| (a != 0 || b != 0).into(); Flag => |a, b| Flag(Or.combine(a.0, b.0)); }
            /// Whether an odd number are true.
            Xor { $($integer),+ => |a, b| ((a != 0) != (b != 0)).into(); Flag => |a, b| Flag(Xor.combine(a.0, b.0)); }
            /// The bits that all integers have.
            BitAnd { $($integer),+ => |a, b| a & b; }
            /// The bits that any has.
            BitOr { $($integer),+ => |a, b| a | b; }
            /// The bits that an odd number have.
            BitXor { $($integer),+ => |a, b| a ^ b; }
        }
    };
}

with_integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

/// The least [`Located`] value.
#[derive(Clone, Copy, Debug)]
pub struct MinAt;

/// The greatest [`Located`] value.
#[derive(Clone, Copy, Debug)]
pub struct MaxAt;

/// `b` if it beats `a`, or ties with it and comes first. A value that is not even equal to itself, as a NaN, loses.
#[inline(always)]
fn better<T: Copy + PartialOrd>(a: Located<T>, b: Located<T>, wanted: std::cmp::Ordering) -> Located<T> {
    let (first, second) = (a.value, b.value);
    let wins = match second.partial_cmp(&first) {
        Some(order) => order == wanted || (order.is_eq() && { b.at } < { a.at }),
        None => second.partial_cmp(&second).is_some(),
    };
    if wins { b } else { a }
}

impl<T: Copy + PartialOrd> Reduction<Located<T>> for MinAt {
    #[inline(always)]
    fn combine(&self, lower: Located<T>, higher: Located<T>) -> Located<T> {
        better(lower, higher, std::cmp::Ordering::Less)
    }
}

impl<T: Copy + PartialOrd> Reduction<Located<T>> for MaxAt {
    #[inline(always)]
    fn combine(&self, lower: Located<T>, higher: Located<T>) -> Located<T> {
        better(lower, higher, std::cmp::Ordering::Greater)
    }
}
