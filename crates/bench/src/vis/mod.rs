//! Vector, indexed and strided put and get, by chunk, payload and density, after GASNet's `testvisperf`.
//!
//! The [`Options`] decide the cells and know nothing of who runs them. A session is one pair of ends.

mod options;
mod section;

use nearwire_comm::{Comm, Sum};
use nearwire_core::{Endpoint, Error, Result};
pub use options::{Options, Placement};
pub use section::Section;

use crate::trial::Trial;
use crate::{Session, Table};

const MIB: f64 = (1 << 20) as f64;

impl<E: Endpoint> Session<E> {
    /// Measures a table for each section and chunk size, and gives each to `report` as it is finished.
    ///
    /// The leaders of several sessions can pass their communicator. Each cell then starts together, and is the mean of all.
    pub fn vis(
        &mut self,
        options: &Options,
        leaders: Option<&Comm<E>>,
        mut report: impl FnMut(&Table) -> Result<()>,
    ) -> Result<()> {
        options.validate()?;
        for &section in &options.sections {
            for chunk in options.chunks.sizes().take_while(|&chunk| chunk <= options.payloads.greatest) {
                report(&self.vis_table(options, leaders.filter(|it| it.size() > 1), section, chunk)?)?;
            }
        }
        Ok(())
    }

    /// Operations a second.
    fn vis_cell(&mut self, trial: &Trial, leaders: Option<&Comm<E>>) -> Result<f64> {
        let mut rate = [self.lead_trial_after(trial, || leaders.map_or(Ok(()), Comm::barrier))?.per_second()];
        leaders.map_or(Ok(()), |leaders| leaders.allreduce_in_place(&mut rate, Sum))?;
        Ok(rate[0] / leaders.map_or(1, Comm::size) as f64)
    }

    fn vis_table(
        &mut self,
        options: &Options,
        leaders: Option<&Comm<E>>,
        section: Section,
        chunk: usize,
    ) -> Result<Table> {
        let (name, mut rows) = (format!("{section}, chunks of {chunk} bytes"), Vec::new());
        let density = |shares| format!("{:.0}%", (100 * shares) as f64 / options.densities as f64);
        for count in options.counts(chunk) {
            let payload = count * chunk;
            let cell = |shares| {
                let rate = options.trial(section, chunk, count, shares).map(|trial| self.vis_cell(&trial, leaders));
                let blame = |error| Error::other(format!("{name}, {payload} in all at {}: {error}", density(shares)));
                Ok(rate.transpose().map_err(blame)?.map(|rate| rate * payload as f64 / MIB))
            };
            rows.push((payload.to_string(), options.shares().map(cell).collect::<Result<_>>()?));
        }
        let headings = ["payload".to_owned()].into_iter().chain(options.shares().map(density)).collect();
        let ways = if options.is_duplex { " each way" } else { "" };
        let pairs = leaders.map(|leaders| format!(", mean of {} pairs", leaders.size())).unwrap_or_default();
        Ok(Table { title: format!("{name}, MiB/s{ways}{pairs}"), headings, rows })
    }
}
