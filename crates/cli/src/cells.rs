//! The options that say which cells a table has, and how long each is timed.

use std::time::Duration;

use clap::{Args, value_parser};
use nearwire_bench::{Length, Sweep, parse_size};

/// A day.
const MOST_MILLISECONDS: u64 = 86_400_000;

#[derive(Args)]
pub(crate) struct Sizes {
    /// The length in the first row [default: 8 for rma, 4 for collectives]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    min_bytes: Option<usize>,
    /// The greatest length [default: 4MiB for rma, 1MiB for collectives]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    max_bytes: Option<usize>,
    /// How much the length grows from row to row: 2 or more [default: 2 for rma, 4 for collectives]
    #[arg(long)]
    factor: Option<usize>,
}

#[derive(Args)]
pub(crate) struct Timing {
    /// About how long to time each cell [default: 5 for vis, 50 for rma, 10 for collectives]
    #[arg(long, value_parser = value_parser!(u64).range(1..=MOST_MILLISECONDS))]
    milliseconds: Option<u64>,
    /// Time just this many operations in each cell instead
    #[arg(long, conflicts_with = "milliseconds", value_parser = value_parser!(u64).range(1..=1_000_000_000_000))]
    iterations: Option<u64>,
}

impl Sizes {
    pub(crate) fn or(&self, default: Sweep) -> Sweep {
        sweep([self.min_bytes, self.max_bytes, self.factor], default)
    }
}

impl Timing {
    pub(crate) fn or(&self, default: Length) -> Length {
        let time = self.milliseconds.map(Duration::from_millis).map(Length::Time);
        self.iterations.map(Length::Iterations).or(time).unwrap_or(default)
    }
}

pub(crate) fn sweep([least, greatest, factor]: [Option<usize>; 3], default: Sweep) -> Sweep {
    Sweep {
        least: least.unwrap_or(default.least),
        greatest: greatest.unwrap_or(default.greatest),
        factor: factor.unwrap_or(default.factor),
    }
}
