//! Strided, indexed and vector: one put at a time, at half density on both sides, from ordinary memory to the pool.

use nearwire_core::{Error, Result};

use super::{Cell, Workload};
use crate::trial::{Geometry, Kind, Length, Memory, Operation, Pace, Side, Trial};

/// One put has as many whole chunks as fit in this.
const PAYLOAD: usize = 256 << 10;

/// The chunks of each side, if the cell is of one of these workloads.
pub(super) fn geometry(Cell { workload, bytes: chunk }: Cell) -> Result<Option<Geometry>> {
    let kind = match workload {
        Workload::Strided => Kind::Strided,
        Workload::Indexed => Kind::Indexed,
        Workload::Vector => Kind::Vector,
        _ => return Ok(None),
    };
    if !(1..=PAYLOAD).contains(&chunk) {
        return Err(Error::invalid(format_args!(
            "a chunk of {workload} must have 1 byte to 256 KiB, not {chunk} bytes"
        )));
    }
    let is_irregular = kind != Kind::Strided;
    Ok(Some(Geometry { kind, chunk, count: PAYLOAD / chunk, stride: 2 * chunk, levels: 1, is_irregular }))
}

pub(super) fn trial(geometry: Geometry, steps: u64) -> Trial {
    Trial {
        operation: Operation::Put,
        pace: Pace::OneAtATime,
        length: Length::Iterations(steps),
        is_duplex: false,
        area: 2 * PAYLOAD,
        local: Side { memory: Memory::Ordinary, geometry },
        remote: Side { memory: Memory::Pool, geometry },
    }
}
