//! The suite's results, and their table.

use std::time::Duration;

use super::suite::{JACOBI_LONG, ONE_WAY_LONG, ONE_WAY_SHORT, TIMER, Test};
use crate::size::significant;

/// A percentile is shown when it is this factor away from the median.
const STRAY: f64 = 1.25;

/// One test's result, in seconds a message, less the timer's cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// The test.
    pub name: &'static str,
    /// The length of its message, if it measures bandwidth.
    pub long_bytes: Option<usize>,
    /// The 10th percentile.
    pub fast: f64,
    /// The median.
    pub median: f64,
    /// The 90th percentile.
    pub slow: f64,
}

/// The results of one run of the suite.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// In the order in which the tests ran.
    pub rows: Vec<Row>,
}

impl Report {
    /// The timer's own test comes first.
    pub(super) fn new<'a>(samples: impl Iterator<Item = (&'a Test, &'a [Duration])>) -> Self {
        let mut timer = 0.0;
        let row = |(test, times): (&Test, &[Duration])| {
            let mut times = times.to_vec();
            times.sort_unstable();
            let [fast, median, slow] = [10, 50, 90].map(|percent| {
                (times[times.len() * percent / 100].as_secs_f64() - timer).max(0.0) / test.messages() as f64
            });
            if test.name == TIMER {
                timer = median;
            }
            Row { name: test.name, long_bytes: test.long.then_some(test.bytes), fast, median, slow }
        };
        Self { rows: samples.map(row).collect() }
    }

    fn row(&self, name: &str) -> &Row {
        self.rows.iter().find(|row| row.name == name).expect("the suite has this test")
    }

    /// Microseconds for each of many short messages sent one way.
    pub fn microseconds_per_message(&self) -> f64 {
        let row = self.row(ONE_WAY_SHORT);
        row.in_unit(row.median)
    }

    /// The bandwidth of one long message, in millions of bytes a second.
    pub fn megabytes_per_second(&self) -> f64 {
        let row = self.row(ONE_WAY_LONG);
        row.in_unit(row.median)
    }

    /// The percentage of a long exchange's time that is due to the traffic in the other direction.
    pub fn contention(&self) -> f64 {
        100.0 * (1.0 - self.row(ONE_WAY_LONG).median / self.row(JACOBI_LONG).median)
    }

    /// Its column of the table.
    fn column(&self) -> Vec<String> {
        let summary = [significant(self.microseconds_per_message(), 3), significant(self.megabytes_per_second(), 3)];
        let rows = self.rows.iter().map(Row::cell).chain([String::new()]);
        rows.chain(summary).chain([format!("{:.0}", self.contention())]).collect()
    }
}

impl Row {
    fn in_unit(&self, seconds: f64) -> f64 {
        self.long_bytes.map_or(seconds * 1e6, |bytes| bytes as f64 / seconds / 1e6)
    }

    fn cell(&self) -> String {
        let [fast, median, slow] = [self.fast, self.median, self.slow].map(|time| significant(self.in_unit(time), 3));
        let (low, high) = if self.long_bytes.is_some() { (slow, fast) } else { (fast, slow) };
        let strays = self.fast * STRAY < self.median || self.slow > self.median * STRAY;
        if strays { format!("{median} ({low} to {high})") } else { median }
    }
}

/// One table, with a column for each named report: medians, and the 10th to 90th percentiles where they stray.
pub fn table(reports: &[(String, Report)]) -> String {
    let Some((_, first)) = reports.first() else { return String::new() };
    let tests = first.rows.iter().map(|row| (row.name, if row.long_bytes.is_some() { "MB/s" } else { "us" }));
    let summary = [("", ""), ("per message", "us"), ("bandwidth", "MB/s"), ("contention", "%")];
    let labels = [("test", "unit")].into_iter().chain(tests).chain(summary);
    let mut lines: Vec<_> = labels.map(|(name, unit)| format!("{name:<14} {unit:<5}")).collect();
    for (name, report) in reports {
        let cells: Vec<_> = [name.clone()].into_iter().chain(report.column()).collect();
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        lines.iter_mut().zip(cells).for_each(|(line, cell)| *line += &format!("  {cell:<width$}"));
    }
    lines.iter().map(|line| line.trim_end().to_owned() + "\n").collect()
}
