//! Counters that are always on, by transport and class of traffic.
//!
//! With `NEARWIRE_STATS=1`, a process prints its totals to standard error when it exits.

mod counter;
mod exit;
mod table;

use std::io;
use std::sync::{Arc, Mutex};

pub use counter::{Class, Counter, Path};
pub use table::Counters;
use table::Table;

use crate::{Transport, sys};

/// A live view of one endpoint's counters. It can go to another thread, and outlive the endpoint.
///
/// ```
/// # use nearwire_core::{Class, Counter, Endpoint, Transport};
/// # fn report(endpoint: &impl Endpoint) -> std::io::Result<()> {
/// let stats = endpoint.stats();
/// let sent = stats.get(Transport::SHM, Class::PointToPoint, Counter::SentBytes).value;
/// stats.print("after warm-up: ", &mut std::io::stderr())?;
/// stats.reset_all();
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Stats(Arc<Mutex<Vec<Arc<Table>>>>);

/// The state of one counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The count since the last reset.
    pub value: u64,
    /// How often the counter was reset. Two readings can be subtracted only if this is the same in both.
    pub generation: u64,
}

/// Whether a counter counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It does.
    Supported,
    /// This endpoint does not have the transport, or the transport has no such path. It reads as zero.
    Unsupported,
    /// The counter is not kept by class: ask for [`Class::PointToPoint`]. It reads as zero.
    Undefined,
}

impl Stats {
    /// Reads one counter.
    pub fn get(&self, transport: Transport, class: Class, counter: Counter) -> Reading {
        self.table(transport).map(|table| table.read(class, counter)).unwrap_or_default()
    }

    /// The sum of a counter over all transports and classes.
    pub fn total(&self, counter: Counter) -> u64 {
        self.tables().iter().flat_map(|table| Class::ALL.map(|class| table.read(class, counter).value)).sum()
    }

    /// Says whether a counter counts.
    pub fn support(&self, transport: Transport, class: Class, counter: Counter) -> Support {
        match self.table(transport) {
            _ if !counter.is_kept_for(class) => Support::Undefined,
            Some(table) if table.supports(counter) => Support::Supported,
            _ => Support::Unsupported,
        }
    }

    /// Sets one counter to zero, and starts its next generation.
    pub fn reset(&self, transport: Transport, class: Class, counter: Counter) {
        if let Some(table) = self.table(transport) {
            table.take(class, counter);
        }
    }

    /// Resets every counter.
    pub fn reset_all(&self) {
        self.rows(Table::take);
    }

    /// Writes a line for each counter that is not zero: the prefix, then the transport, class, name and value.
    pub fn print(&self, prefix: &str, out: &mut impl io::Write) -> io::Result<()> {
        print(&self.rows(|table, class, counter| table.read(class, counter).value), prefix, out)
    }

    /// Prints and resets in one step, so that nothing counted in between is missed.
    pub fn print_and_reset(&self, prefix: &str, out: &mut impl io::Write) -> io::Result<()> {
        print(&self.rows(Table::take), prefix, out)
    }

    /// For implementations of `Endpoint`: adds a transport. Of the counters that only some have, it has `particular`.
    pub fn register(&self, transport: Transport, particular: &'static [Counter]) -> Counters {
        let table = Arc::new(Table::new(transport, particular));
        sys::lock(&self.0).push(Arc::clone(&table));
        exit::track(&table);
        Counters::new(table)
    }

    fn tables(&self) -> Vec<Arc<Table>> {
        sys::lock(&self.0).clone()
    }

    fn table(&self, transport: Transport) -> Option<Arc<Table>> {
        sys::lock(&self.0).iter().find(|table| table.transport == transport).cloned()
    }

    fn rows(&self, value: impl Fn(&Table, Class, Counter) -> u64) -> Rows {
        let mut rows = Rows::new();
        self.tables().iter().for_each(|table| add_rows(&mut rows, table, &value));
        rows
    }
}

type Rows = std::collections::BTreeMap<(Transport, Class, Counter), u64>;

fn add_rows(rows: &mut Rows, table: &Table, value: impl Fn(&Table, Class, Counter) -> u64) {
    for class in Class::ALL {
        for &counter in Counter::ALL {
            *rows.entry((table.transport, class, counter)).or_default() += value(table, class, counter);
        }
    }
}

/// One write, so that the lines of processes that share a terminal do not mix.
fn print(rows: &Rows, prefix: &str, out: &mut impl io::Write) -> io::Result<()> {
    let lines = rows.iter().filter(|(_, value)| **value != 0).map(|((transport, class, counter), value)| {
        format!("{prefix}{transport} {:<14} {:<20} {value}\n", class.name(), counter.name())
    });
    out.write_all(lines.collect::<String>().as_bytes())
}
