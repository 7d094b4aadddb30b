//! Naming a measurement, and stating its result.

use std::fmt;
use std::str::FromStr;

use nearwire_core::{Error, Result};

use super::{WINDOW, scatter};
use crate::parse_size;

/// A pattern of traffic between two processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Workload {
    /// One message there and back, between ordinary buffers. Half the round trip, in microseconds.
    Pingpong,
    /// 64 messages, each sent by its own call, then an empty reply. Millions of messages a second.
    Rate,
    /// The same, in GB/s. Every byte ends in the receiver's own ordinary buffer.
    Stream,
    /// `Stream`, with both buffers from the pool.
    Mapped,
    /// 4 messages in flight. The sender writes every word, and the receiver sums every word where it finds it.
    Touch,
    /// One put of 256 KiB in evenly spaced chunks, at half density on both sides, and its remote completion. In GB/s.
    Strided,
    /// `Strided`, with irregular gaps.
    Indexed,
    /// `Indexed`, with chunks whose lengths vary a little.
    Vector,
    /// Sums doubles across all ranks, between ordinary buffers. In microseconds.
    Allreduce,
}

impl Workload {
    const NAMES: [(Self, &str); 9] = [
        (Self::Pingpong, "pingpong"),
        (Self::Rate, "rate"),
        (Self::Stream, "stream"),
        (Self::Mapped, "mapped"),
        (Self::Touch, "touch"),
        (Self::Strided, "strided"),
        (Self::Indexed, "indexed"),
        (Self::Vector, "vector"),
        (Self::Allreduce, "allreduce"),
    ];
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES.iter().find(|(workload, _)| workload == self).map_or("", |(_, name)| name))
    }
}

impl FromStr for Workload {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = text.trim().replace(['-', '_'], "");
        let found = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(&plain));
        found.map(|&(workload, _)| workload).ok_or_else(|| {
            let known = Self::NAMES.map(|(_, name)| name).join(", ");
            Error::invalid(format_args!("there is no workload {text:?}: choose from {known}"))
        })
    }
}

/// A workload at one message size. It prints and parses as `WORKLOAD:BYTES`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// The traffic.
    pub workload: Workload,
    /// The length of each message, or of each chunk of a put.
    pub bytes: usize,
}

impl Cell {
    /// How many messages or puts one step counts.
    pub fn messages_per_step(self) -> u64 {
        match self.workload {
            Workload::Pingpong => 2,
            Workload::Rate | Workload::Stream | Workload::Mapped | Workload::Touch => WINDOW,
            Workload::Strided | Workload::Indexed | Workload::Vector | Workload::Allreduce => 1,
        }
    }

    /// How many bytes one step moves.
    pub fn bytes_per_step(self) -> u64 {
        let each = scatter::geometry(self).ok().flatten().map_or(self.bytes, |geometry| geometry.payload());
        self.messages_per_step().saturating_mul(each as u64)
    }

    /// Refuses a cell that [ranks](crate::ranks::measure) cannot run.
    pub fn validate_for_ranks(self) -> Result<()> {
        let refusal = match self.workload {
            Workload::Allreduce if !self.bytes.is_multiple_of(size_of::<f64>()) => "sums doubles, of 8 bytes each",
            Workload::Pingpong | Workload::Rate | Workload::Stream | Workload::Allreduce => return Ok(()),
            _ => "is for --layer endpoint: ranks run pingpong, rate, stream and allreduce",
        };
        Err(Error::invalid(format_args!("{self} {refusal}")))
    }

    pub(super) fn figure(self, seconds_per_step: f64) -> Figure {
        let per_second = self.messages_per_step() as f64 / seconds_per_step;
        let (value, unit) = match self.workload {
            Workload::Pingpong | Workload::Allreduce => (1e6 / per_second, "us"),
            Workload::Rate => (per_second / 1e6, "Mmsg/s"),
            _ => (self.bytes_per_step() as f64 / seconds_per_step / 1e9, "GB/s"),
        };
        Figure { cell: self, value, unit }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.workload, self.bytes)
    }
}

impl FromStr for Cell {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse =
            || Error::invalid(format_args!("{text:?} is not WORKLOAD:BYTES, such as pingpong:8 or stream:1MiB"));
        let (workload, bytes) = text.split_once(':').ok_or_else(refuse)?;
        let cell = Self { workload: workload.parse()?, bytes: parse_size(bytes)? };
        scatter::geometry(cell).map(|_| cell)
    }
}

/// A measurement. It prints as `WORKLOAD BYTES VALUE UNIT`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    /// What was measured.
    pub cell: Cell,
    /// The result.
    pub value: f64,
    /// Its unit.
    pub unit: &'static str,
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {} {}",
            self.cell.workload,
            self.cell.bytes,
            crate::size::significant(self.value, 4),
            self.unit
        )
    }
}
