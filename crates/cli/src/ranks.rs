//! `nearwire bench pingpong` and `nearwire bench collectives`.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use nearwire::World;
use nearwire_bench::ranks::{self, Collective};
use nearwire_bench::{Length, Sweep, parse_size};

use crate::cells::{Sizes, Timing};
use crate::target::Options;

const SIZES: Sweep = Sweep { least: 4, greatest: 1 << 20, factor: 4 };
const LENGTH: Length = Length::Time(Duration::from_millis(10));

#[derive(Args)]
pub(crate) struct Pingpong {
    /// Leave out longer messages
    #[arg(long, default_value = "8MiB", value_name = "BYTES", value_parser = parse_size)]
    max_bytes: usize,
}

#[derive(Args)]
pub(crate) struct Collectives {
    /// Only these of barrier, broadcast, reduce, allreduce, scan, gather, scatter, allgather and all_to_all
    #[arg(value_name = "COLLECTIVE")]
    only: Vec<Collective>,
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    timing: Timing,
}

impl Pingpong {
    pub(crate) fn run(&self, options: &Options, out: &mut dyn Write) -> Result<ExitCode> {
        anyhow::ensure!(self.max_bytes >= 16, "the shortest message has 16 bytes: raise --max-bytes");
        let sizes = Sweep { greatest: SIZES.greatest.min(self.max_bytes), ..SIZES };
        print(options, out, |world| {
            Ok(format!("{}\n{}", ranks::pingpong(world, self.max_bytes)?, ranks::flood(world, sizes, LENGTH)?))
        })
    }
}

impl Collectives {
    pub(crate) fn run(&self, options: &Options, out: &mut dyn Write) -> Result<ExitCode> {
        self.sizes.or(SIZES).validate("length", "bytes")?;
        let wanted = if self.only.is_empty() { &Collective::ALL[..] } else { &self.only };
        print(options, out, |world| ranks::collectives(world, wanted, self.sizes.or(SIZES), self.timing.or(LENGTH)))
    }
}

/// Runs a benchmark on each transport in turn.
fn print<T: Display>(
    options: &Options,
    out: &mut dyn Write,
    benchmark: impl Fn(&World) -> nearwire::Result<T>,
) -> Result<ExitCode> {
    options.run(true, |target| {
        for transport in target.transports()? {
            let (ranks, figures) = target.with_rank(transport, |rank| Ok((rank.count(), benchmark(&rank.world)?)))?;
            target.is_speaker().then(|| writeln!(out, "{transport}, {ranks}: {figures}")).transpose()?;
        }
        Ok(())
    })
}
