//! Sizes that grow by a factor, from a least to a greatest.

use nearwire_core::{Error, Result};

/// The sizes at which a benchmark runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sweep {
    /// The first size: 1 or more.
    pub least: usize,
    /// No size is greater.
    pub greatest: usize,
    /// Each size is this many times the last: 2 or more.
    pub factor: usize,
}

impl Sweep {
    /// Refuses a sweep that has no size, or no end. `what` says what the sizes are of, and `option` how they are set.
    pub fn validate(self, what: &str, option: &str) -> Result<()> {
        let Self { least, greatest, factor } = self;
        let refusal = if least == 0 {
            format!("the least {what} must be 1 byte or more")
        } else if least > greatest {
            format!(
                "the least {what}, {least} bytes, exceeds the greatest, {greatest}: see --min-{option} and --max-{option}"
            )
        } else if factor < 2 {
            format!("the {what} must grow by a factor of 2 or more, not {factor}")
        } else {
            return Ok(());
        };
        Err(Error::invalid(refusal))
    }

    pub(crate) fn sizes(self) -> impl Iterator<Item = usize> {
        let all = std::iter::successors(Some(self.least), move |size| size.checked_mul(self.factor));
        all.take_while(move |&size| size <= self.greatest)
    }
}
