//! Vector, indexed and strided put and get, by chunk, payload and density, after GASNet's `testvisperf`.
//!
//! The [`Options`] decide the cells and know nothing of who runs them. A session is one pair of ends.

mod options;
mod section;

use nearwire_core::{Endpoint, Error, Result};
pub use options::{Options, Placement};
pub use section::Section;

use crate::{Session, Table};

const MIB: f64 = (1 << 20) as f64;

impl<E: Endpoint> Session<E> {
    /// Measures a table for each section and chunk size, and gives each to `report` as it is finished.
    pub fn vis(&mut self, options: &Options, mut report: impl FnMut(&Table) -> Result<()>) -> Result<()> {
        options.validate()?;
        for &section in &options.sections {
            for chunk in options.chunks.sizes().take_while(|&chunk| chunk <= options.payloads.greatest) {
                report(&self.vis_table(options, section, chunk)?)?;
            }
        }
        Ok(())
    }

    fn vis_table(&mut self, options: &Options, section: Section, chunk: usize) -> Result<Table> {
        let (name, mut rows) = (format!("{section}, chunks of {chunk} bytes"), Vec::new());
        let density = |shares| format!("{:.0}%", (100 * shares) as f64 / options.densities as f64);
        for count in options.counts(chunk) {
            let payload = count * chunk;
            let cell = |shares| {
                let timing = options.trial(section, chunk, count, shares).map(|trial| self.lead_trial(&trial));
                let blame = |error| Error::other(format!("{name}, {payload} in all at {}: {error}", density(shares)));
                Ok(timing.transpose().map_err(blame)?.map(|timing| timing.per_second() * payload as f64 / MIB))
            };
            rows.push((payload.to_string(), options.shares().map(cell).collect::<Result<_>>()?));
        }
        let headings = ["payload".to_owned()].into_iter().chain(options.shares().map(density)).collect();
        Ok(Table {
            title: format!("{name}, MiB/s{}", if options.is_duplex { " each way" } else { "" }),
            headings,
            rows,
        })
    }
}
