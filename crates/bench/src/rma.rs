//! Contiguous put and get by size, and atomics: the latency of one at a time, and the throughput of many.

use std::time::Duration;

use nearwire_core::{Endpoint, Error, Result};

use crate::trial::{Geometry, Operation, Pace, Side, Trial};
use crate::{Length, Memory, Session, Sweep, Table};

/// The words that compare-swaps in flight are spread over: so many that a flush for each lap costs little.
const COUNTER_BYTES: usize = 32 << 10;

/// What to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The lengths of the puts and gets: by default from 8 bytes to 4 MiB, doubling.
    pub sizes: Sweep,
    /// How long each figure is timed: 50 ms by default.
    pub length: Length,
    /// The initiator's memory: the pool by default.
    pub local_memory: Memory,
    /// The target's memory: the pool by default.
    pub remote_memory: Memory,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            sizes: Sweep { least: 8, greatest: 4 << 20, factor: 2 },
            length: Length::Time(Duration::from_millis(50)),
            local_memory: Memory::Pool,
            remote_memory: Memory::Pool,
        }
    }
}

impl Options {
    /// Refuses options that contradict each other.
    pub fn validate(&self) -> Result<()> {
        self.sizes.validate("size", "bytes")
    }

    fn trial(&self, operation: Operation, pace: Pace, bytes: usize) -> Trial {
        let geometry = Geometry::contiguous(bytes);
        let [local, remote] = [self.local_memory, self.remote_memory].map(|memory| Side { memory, geometry });
        let area = self.sizes.greatest.max(COUNTER_BYTES);
        Trial { operation, pace, length: self.length, is_duplex: false, area, local, remote }
    }
}

impl<E: Endpoint> Session<E> {
    /// Measures puts and gets, and then atomics, and gives each table to `report` as it is finished.
    pub fn rma(&mut self, options: &Options, mut report: impl FnMut(&Table) -> Result<()>) -> Result<()> {
        options.validate()?;
        // The microseconds for one at a time, and then the millions a second of something that each has `units` of.
        let mut measure = |label: &str, operation, bytes, units: f64| {
            let mut rate = |pace| match self.lead_trial(&options.trial(operation, pace, bytes)) {
                Ok(timing) => Ok(timing.per_second()),
                Err(error) => Err(Error::other(format!("{label}: {error}"))),
            };
            Ok::<_, Error>([Some(1e6 / rate(Pace::OneAtATime)?), Some(rate(Pace::BackToBack)? * units / 1e6)])
        };

        let mut table = heading("put and get", &["bytes", "put us", "put MB/s", "get us", "get MB/s"]);
        for bytes in options.sizes.sizes() {
            let put = measure(&format!("put of {bytes} bytes"), Operation::Put, bytes, bytes as f64)?;
            let get = measure(&format!("get of {bytes} bytes"), Operation::Get, bytes, bytes as f64)?;
            table.rows.push((bytes.to_string(), [put, get].concat()));
        }
        report(&table)?;

        let mut table = heading("atomics", &["operation", "us", "Mop/s"]);
        for (name, operation) in [("fetch-add", Operation::FetchAdd), ("compare-swap", Operation::CompareSwap)] {
            table.rows.push((name.to_owned(), measure(name, operation, COUNTER_BYTES, 1.0)?.to_vec()));
        }
        report(&table)
    }
}

fn heading(title: &str, headings: &[&str]) -> Table {
    Table { title: title.to_owned(), headings: headings.iter().map(|&it| it.to_owned()).collect(), rows: Vec::new() }
}
