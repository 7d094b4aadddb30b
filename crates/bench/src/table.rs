//! Figures in rows and columns.

use std::fmt;

use crate::size::significant;

/// One table of a benchmark's results. It prints as its title, its headings and a line for each row.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// What was measured.
    pub title: String,
    /// The heading of the rows' labels, and then of each column of figures.
    pub headings: Vec<String>,
    /// Each row's label and figures. One that could not be measured prints as a dash.
    pub rows: Vec<(String, Vec<Option<f64>>)>,
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |figure: &Option<f64>| figure.map_or("-".to_owned(), |value| significant(value, 4));
        let rows =
            self.rows.iter().map(|(label, row)| [label.clone()].into_iter().chain(row.iter().map(text)).collect());
        let lines: Vec<Vec<String>> = [self.headings.clone()].into_iter().chain(rows).collect();
        writeln!(f, "{}", self.title)?;
        write_columns(f, &lines)
    }
}

/// Writes lines of cells that are all equally wide.
pub(crate) fn write_columns(f: &mut fmt::Formatter<'_>, lines: &[Vec<String>]) -> fmt::Result {
    let width = lines.iter().flatten().map(String::len).max().unwrap_or(0) + 2;
    for line in lines {
        line.iter().try_for_each(|cell| write!(f, "{cell:>width$}"))?;
        writeln!(f)?;
    }
    Ok(())
}
