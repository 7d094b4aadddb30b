//! Which tables to make, and the trial behind each cell.

use std::time::Duration;

use nearwire_core::{Error, Result};

use super::Section;
use crate::trial::{Geometry, Pace, Side, Trial};
use crate::{Length, Memory, Sweep};

/// The length of each region. A cell whose chunks span more is left out.
const AREA: usize = 16 << 20;
/// Columns are headed by whole percentages.
const MOST_DENSITIES: usize = 100;
/// A level repeats at least twice, so the area has room for no more.
const MOST_LEVELS: usize = AREA.ilog2() as usize;

/// What to measure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// All six by default.
    pub sections: Vec<Section>,
    /// A table for each: by default from 8 bytes to 256 KiB, by a factor of 8.
    pub chunks: Sweep,
    /// A row for each: by default up to 2 MiB, doubling. A table starts at its chunk if that is more than the least.
    pub payloads: Sweep,
    /// How many columns, at densities that fall evenly from 100%: 4 by default.
    pub densities: usize,
    /// How many levels a strided layout has: 2 by default.
    pub stride_levels: usize,
    /// Whether to disturb the layouts so that they do not normalise to simpler ones.
    pub is_irregular: bool,
    /// Whether both ends issue operations at once. A figure is still that of one direction.
    pub is_duplex: bool,
    /// How long each cell is timed: 5 ms by default.
    pub length: Length,
    /// The initiator's side.
    pub local: Placement,
    /// The target's side.
    pub remote: Placement,
}

/// Where one side's bytes are. By default they are in chunks, in the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// What the region is made of.
    pub memory: Memory,
    /// Whether they are in one piece, whatever the chunk and the density.
    pub is_contiguous: bool,
}

impl Default for Options {
    fn default() -> Self {
        let placement = Placement { memory: Memory::Pool, is_contiguous: false };
        Self {
            sections: Section::ALL.to_vec(),
            chunks: Sweep { least: 8, greatest: 256 << 10, factor: 8 },
            payloads: Sweep { least: 1, greatest: 2 << 20, factor: 2 },
            densities: 4,
            stride_levels: 2,
            is_irregular: false,
            is_duplex: false,
            length: Length::Time(Duration::from_millis(5)),
            local: placement,
            remote: placement,
        }
    }
}

impl Options {
    /// Refuses options that contradict each other, or leave nothing to measure.
    pub fn validate(&self) -> Result<()> {
        self.chunks.validate("chunk", "chunk")?;
        self.payloads.validate("payload", "payload")?;
        let (chunk, payload) = (self.chunks.least, self.payloads.greatest);
        let refusal = if chunk > payload {
            format!("the least chunk, {chunk} bytes, exceeds the greatest payload, {payload}: raise --max-payload")
        } else if chunk.max(self.payloads.least) > AREA {
            format!("no cell fits the area, which has {AREA} bytes: lower --min-chunk or --min-payload")
        } else if !(1..=MOST_DENSITIES).contains(&self.densities) {
            format!("there must be 1 to {MOST_DENSITIES} density steps, not {}", self.densities)
        } else if !(1..=MOST_LEVELS).contains(&self.stride_levels) {
            format!("there must be 1 to {MOST_LEVELS} stride levels, not {}", self.stride_levels)
        } else if self.sections.is_empty() {
            "no section is left to run: A, C and E put, and B, D and F get".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::invalid(refusal))
    }

    /// How many chunks each row of a table has.
    pub(super) fn counts(&self, chunk: usize) -> impl Iterator<Item = usize> {
        Sweep { least: self.payloads.least.max(chunk), ..self.payloads }.sizes().map(move |payload| payload / chunk)
    }

    /// The density of each column, as so many shares out of [`densities`](Self::densities).
    pub(super) fn shares(&self) -> impl Iterator<Item = usize> {
        (1..=self.densities).rev()
    }

    /// The trial of one cell, unless it does not fit in the area.
    pub(super) fn trial(&self, section: Section, chunk: usize, count: usize, shares: usize) -> Option<Trial> {
        let Self { stride_levels: levels, is_irregular, is_duplex, length, .. } = *self;
        let stride = chunk.checked_mul(self.densities)? / shares;
        let chunks = Geometry { kind: section.kind, chunk, count, stride, levels, is_irregular };
        let side = |Placement { memory, is_contiguous }| {
            let geometry = if is_contiguous { Geometry::contiguous(chunks.payload()) } else { chunks };
            (geometry.span() <= AREA).then_some(Side { memory, geometry })
        };
        let (local, remote) = (side(self.local)?, side(self.remote)?);
        Some(Trial {
            operation: section.operation,
            pace: Pace::BackToBack,
            length,
            is_duplex,
            area: AREA,
            local,
            remote,
        })
    }
}
