//! C's complex numbers.

use std::ops::{Add, Mul, Sub};

use nearwire::comm::{Product, Reduction, Sum};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The real part, and the imaginary.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(crate) struct Complex<T>([T; 2]);

impl<T: Add<Output = T>> Reduction<Complex<T>> for Sum {
    fn combine(&self, Complex([a, b]): Complex<T>, Complex([c, d]): Complex<T>) -> Complex<T> {
        Complex([a + c, b + d])
    }
}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Reduction<Complex<T>> for Product {
    fn combine(&self, Complex([a, b]): Complex<T>, Complex([c, d]): Complex<T>) -> Complex<T> {
        Complex([a * c - b * d, a * d + b * c])
    }
}
