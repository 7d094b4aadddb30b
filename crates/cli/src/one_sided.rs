//! `nearwire bench vis` and `nearwire bench rma`.

use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use nearwire::{AnyEndpoint, World};
use nearwire_bench::ranks::Pairing;
use nearwire_bench::vis::{self, Placement, Section};
use nearwire_bench::{Memory, Session, Table, parse_size, rma};

use crate::cells::{Sizes, Timing, sweep};
use crate::target::Target;

/// To clap, a field that is written as a `Vec` takes many values, and this is one.
type Sections = Vec<Section>;

#[derive(Args)]
pub(crate) struct Vis {
    /// The sections to run: A and B are vector put and get, C and D indexed, and E and F strided
    #[arg(long, default_value = "ABCDEF", value_name = "LETTERS", value_parser = Section::parse_list)]
    sections: Sections,
    /// Leave out the sections that get
    #[arg(long, conflicts_with = "gets_only")]
    puts_only: bool,
    /// Leave out the sections that put
    #[arg(long)]
    gets_only: bool,
    /// The chunk of the first table [default: 8]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    min_chunk: Option<usize>,
    /// The greatest chunk [default: 256KiB]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    max_chunk: Option<usize>,
    /// How much the chunk grows from table to table: 2 or more [default: 8]
    #[arg(long, value_name = "FACTOR")]
    chunk_factor: Option<usize>,
    /// The payload of the first row [default: one chunk]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    min_payload: Option<usize>,
    /// The greatest payload [default: 2MiB]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    max_payload: Option<usize>,
    /// How much the payload grows from row to row: 2 or more [default: 2]
    #[arg(long, value_name = "FACTOR")]
    payload_factor: Option<usize>,
    /// The number of columns, whose densities fall evenly from 100% [default: 4]
    #[arg(long, value_name = "COUNT")]
    density_steps: Option<usize>,
    /// The number of levels in a strided layout [default: 2]
    #[arg(long, value_name = "COUNT")]
    stride_levels: Option<usize>,
    /// Disturb the layouts, which otherwise all normalise to one strided level
    #[arg(long)]
    irregular: bool,
    /// Keep the initiator's bytes in one piece
    #[arg(long)]
    local_contiguous: bool,
    /// Keep the target's bytes in one piece
    #[arg(long)]
    remote_contiguous: bool,
    /// Have both ends issue operations at once
    #[arg(long)]
    duplex: bool,
    /// Which ranks of a job work together: neighbours, halves or first-last [default: neighbours]
    #[arg(long)]
    pairing: Option<Pairing>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(crate) struct Rma {
    #[command(flatten)]
    sizes: Sizes,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    /// The initiator's memory: pool or ordinary
    #[arg(long, default_value = "pool", value_name = "MEMORY")]
    local_memory: Memory,
    /// The target's memory: pool or ordinary
    #[arg(long, default_value = "pool", value_name = "MEMORY")]
    remote_memory: Memory,
    #[command(flatten)]
    timing: Timing,
}

impl Vis {
    pub(crate) fn run(&self, target: &mut Target<'_>, out: &mut dyn Write) -> Result<()> {
        let defaults = vis::Options::default();
        let is_wanted = |section: &Section| if section.is_put() { !self.gets_only } else { !self.puts_only };
        let options = vis::Options {
            sections: self.sections.iter().copied().filter(is_wanted).collect(),
            chunks: sweep([self.min_chunk, self.max_chunk, self.chunk_factor], defaults.chunks),
            payloads: sweep([self.min_payload, self.max_payload, self.payload_factor], defaults.payloads),
            densities: self.density_steps.unwrap_or(defaults.densities),
            stride_levels: self.stride_levels.unwrap_or(defaults.stride_levels),
            is_irregular: self.irregular,
            is_duplex: self.duplex,
            length: self.common.timing.or(defaults.length),
            local: Placement { memory: self.common.local_memory, is_contiguous: self.local_contiguous },
            remote: Placement { memory: self.common.remote_memory, is_contiguous: self.remote_contiguous },
        };
        options.validate()?;
        ensure!(self.pairing.is_none() || target.ranks().is_some(), "--pairing needs --ranks, or a launcher");
        let pairing = self.pairing.unwrap_or(Pairing::Neighbours);
        print_tables(target, pairing, out, |session, leaders, report| session.vis(&options, leaders, report))
    }
}

impl Rma {
    pub(crate) fn run(&self, target: &mut Target<'_>, out: &mut dyn Write) -> Result<()> {
        let defaults = rma::Options::default();
        let options = rma::Options {
            sizes: self.sizes.or(defaults.sizes),
            length: self.common.timing.or(defaults.length),
            local_memory: self.common.local_memory,
            remote_memory: self.common.remote_memory,
        };
        options.validate()?;
        print_tables(target, Pairing::FirstLast, out, |session, _, report| session.rma(&options, report))
    }
}

type Report<'a> = &'a mut dyn FnMut(&Table) -> nearwire::Result<()>;

/// Runs a benchmark on each transport in turn, and prints its tables as they come.
fn print_tables(
    target: &mut Target<'_>,
    pairing: Pairing,
    out: &mut dyn Write,
    benchmark: impl Fn(&mut Session<AnyEndpoint>, Option<&World>, Report<'_>) -> nearwire::Result<()>,
) -> Result<()> {
    let is_speaker = target.is_speaker();
    for transport in target.transports()? {
        let mut report = |table: &Table| if is_speaker { Ok(writeln!(out, "{transport} {table}")?) } else { Ok(()) };
        if target.ranks().is_some() {
            let work = |session: &mut _, leaders: &_| benchmark(session, Some(leaders), &mut report);
            target.with_rank(transport, |rank| Ok(rank.in_pairs(pairing, work)?))?;
        } else {
            target.with_session(transport, |session| benchmark(session, None, &mut report))?;
        }
    }
    Ok(())
}
