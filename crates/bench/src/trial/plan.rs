//! What a trial is, and how the leader tells the follower.

use std::fmt;
use std::str::{FromStr, Split};
use std::time::Duration;

use super::{Geometry, Kind, Memory};

/// One measurement: the same operation many times over, between a region at each end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trial {
    pub(crate) operation: Operation,
    pub(crate) pace: Pace,
    pub(crate) length: Length,
    /// Whether the follower does the same to the leader meanwhile.
    pub(crate) is_duplex: bool,
    /// The length of each region. Trials that agree on it, and on the memory, use the same regions.
    pub(crate) area: usize,
    pub(crate) local: Side,
    pub(crate) remote: Side,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Put,
    Get,
    /// Adds one to a word of the remote side.
    FetchAdd,
    /// The same, by swapping in the next number.
    CompareSwap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// Each has a token, and completes before the next starts.
    OneAtATime,
    /// None has a token. As many are in flight as there is room for, and a flush follows the last.
    BackToBack,
}

/// How long one cell of a benchmark is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// For this many operations, or one if it is zero.
    Iterations(u64),
    /// For as many operations as should take this long, judging by the warm-up.
    Time(Duration),
}

/// The bytes that an operation moves at one end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Side {
    pub(crate) memory: Memory,
    pub(crate) geometry: Geometry,
}

impl Trial {
    /// Reads what `Display` wrote.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut words = Words(text.split(' '));
        Some(Self {
            operation: words.among([Operation::Put, Operation::Get, Operation::FetchAdd, Operation::CompareSwap])?,
            pace: words.among([Pace::OneAtATime, Pace::BackToBack])?,
            length: match words.0.next()? {
                "iterations" => Length::Iterations(words.value()?),
                "nanoseconds" => Length::Time(Duration::from_nanos(words.value()?)),
                _ => return None,
            },
            is_duplex: words.value()?,
            area: words.value()?,
            local: words.side()?,
            remote: words.side()?,
        })
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?} ", self.operation, self.pace)?;
        match self.length {
            Length::Iterations(count) => write!(f, "iterations {count}"),
            Length::Time(time) => write!(f, "nanoseconds {}", time.as_nanos()),
        }?;
        write!(f, " {} {}", self.is_duplex, self.area)?;
        [self.local, self.remote].iter().try_for_each(|Side { memory, geometry }| {
            let Geometry { kind, chunk, count, stride, levels, is_irregular } = geometry;
            write!(f, " {memory} {kind:?} {chunk} {count} {stride} {levels} {is_irregular}")
        })
    }
}

struct Words<'a>(Split<'a, char>);

impl Words<'_> {
    fn value<T: FromStr>(&mut self) -> Option<T> {
        self.0.next()?.parse().ok()
    }

    fn among<T: fmt::Debug, const N: usize>(&mut self, all: [T; N]) -> Option<T> {
        let word = self.0.next()?;
        all.into_iter().find(|it| format!("{it:?}") == word)
    }

    fn side(&mut self) -> Option<Side> {
        let memory = self.value()?;
        let geometry = Geometry {
            kind: self.among([Kind::Vector, Kind::Indexed, Kind::Strided])?,
            chunk: self.value()?,
            count: self.value()?,
            stride: self.value()?,
            levels: self.value()?,
            is_irregular: self.value()?,
        };
        let Geometry { chunk, count, stride, levels, .. } = geometry;
        (count > 0 && levels > 0 && (1..=stride).contains(&chunk)).then_some(Side { memory, geometry })
    }
}
