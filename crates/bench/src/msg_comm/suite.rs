//! The tests, as steps for each rank.

use std::fmt;
use std::str::FromStr;

use nearwire_core::{Error, Result};

use crate::session::unexpected;

/// How much to measure. Both ranks must have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Samples of each test: 20 by default. The two long tests take a fifth as many.
    pub samples: usize,
    /// The length of the long tests' messages: 1 MiB by default.
    pub long_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { samples: 20, long_bytes: 1 << 20 }
    }
}

/// For telling the other rank.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} samples, long messages of {} bytes", self.samples, self.long_bytes)
    }
}

impl FromStr for Options {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split(' ').filter_map(|word| word.parse().ok()).collect::<Vec<_>>()[..] {
            [samples, long_bytes] => Ok(Self { samples, long_bytes }),
            _ => Err(unexpected(text)),
        }
    }
}

/// Operations that are open at once: how many sends and receives, and of what length.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub(super) sends: (usize, usize),
    pub(super) receives: (usize, usize),
}

const NONE: (usize, usize) = (0, 0);
const ONE_EMPTY: (usize, usize) = (1, 0);
pub(super) const BARRIER: Step = Step { sends: ONE_EMPTY, receives: ONE_EMPTY };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Nothing,
    /// Both send, then receive.
    Exchange,
    RoundTrips(usize),
    /// This many sends open at once, then one empty reply.
    OneWay(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Test {
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    pub(super) bytes: usize,
    pub(super) samples: usize,
    /// Whether its result is a bandwidth.
    pub(super) long: bool,
}

pub(super) const TIMER: &str = "timer only";
pub(super) const ONE_WAY_SHORT: &str = "one-way short";
pub(super) const ONE_WAY_LONG: &str = "one-way long";
pub(super) const JACOBI_LONG: &str = "jacobi long";

pub(super) fn tests(options: Options) -> Vec<Test> {
    let samples = options.samples.max(1);
    let short = |name, shape, bytes| Test { name, shape, bytes, samples, long: false };
    let long = |name, shape| Test { name, shape, bytes: options.long_bytes, samples: samples.div_ceil(5), long: true };
    vec![
        short(TIMER, Shape::Nothing, 0),
        short("barrier", Shape::Exchange, 0),
        short("jacobi 100", Shape::Exchange, 100),
        short("jacobi 1K", Shape::Exchange, 1024),
        short("jacobi 10K", Shape::Exchange, 10240),
        short("pingpong", Shape::RoundTrips(500), 0),
        short(ONE_WAY_SHORT, Shape::OneWay(1000), 0),
        long(ONE_WAY_LONG, Shape::OneWay(1)),
        long(JACOBI_LONG, Shape::Exchange),
    ]
}

impl Test {
    /// What the time of one run is divided by.
    pub(super) fn messages(&self) -> usize {
        match self.shape {
            Shape::Nothing | Shape::Exchange => 1,
            Shape::RoundTrips(trips) => 2 * trips,
            Shape::OneWay(count) => count,
        }
    }

    /// Runs before the first sample: enough to touch every page of a transport's buffers.
    pub(super) fn warm_ups(&self) -> usize {
        if self.messages() > 1 { 2 } else { 40 }
    }

    /// Step `number` of one run, unless the run is over.
    pub(super) fn step(&self, rank: usize, number: usize) -> Option<Step> {
        let one = (1, self.bytes);
        let (sends, receives) = match (self.shape, rank, number) {
            (Shape::Exchange, _, 0) => (one, one),
            (Shape::RoundTrips(trips), 0, _) if number < trips => (one, one),
            (Shape::RoundTrips(trips), 1, _) if number <= trips => {
                (if number == 0 { NONE } else { one }, if number == trips { NONE } else { one })
            }
            (Shape::OneWay(count), 0, 0) => ((count, self.bytes), ONE_EMPTY),
            (Shape::OneWay(count), 1, 0) => (NONE, (count, self.bytes)),
            (Shape::OneWay(_), 1, 1) => (ONE_EMPTY, NONE),
            _ => return None,
        };
        Some(Step { sends, receives })
    }
}
