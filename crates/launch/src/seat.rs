//! A rank's number, and the size of its job.

use std::str::FromStr;

use nearwire_core::provider::variable;
use nearwire_core::{Error, Result};

/// A rank that is less than the size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat {
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

impl Seat {
    pub(crate) const ALONE: Self = Self { rank: 0, size: 1 };
    /// Tables are made for the whole job, so a wild size must not be believed.
    pub(crate) const MAX_SIZE: usize = 1 << 20;

    /// `source` says where the numbers came from.
    pub(crate) fn new(rank: usize, size: usize, source: &str) -> Result<Self> {
        if rank >= size || size > Self::MAX_SIZE {
            return Err(Error::invalid(format_args!(
                "{source} make this rank {rank} of {size}: the rank must be below the size, and that at most {}",
                Self::MAX_SIZE
            )));
        }
        Ok(Self { rank, size })
    }

    pub(crate) fn from_variables(rank: &str, size: &str) -> Result<Self> {
        Self::new(number(rank)?, number(size)?, &format!("{rank} and {size}"))
    }
}

/// A number that a launcher has put in the environment.
pub(crate) fn number<T: FromStr>(name: &str) -> Result<T> {
    let text = variable(name).unwrap_or_default();
    let cure = "correct it, or unset it to run alone";
    text.parse().map_err(|_| Error::invalid(format_args!("{name} is {text:?}, which is not a fitting number: {cure}")))
}
