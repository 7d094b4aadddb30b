//! `nearwire bench`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand};
use nearwire::Transport;
use nearwire_bench::msg_comm::{self, Options};
use nearwire_bench::{Cell, parse_size, partner};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Measure only this transport
    #[arg(long, global = true, value_parser = nearwire::transport)]
    transport: Option<Transport>,
    /// Samples of each test; the two long tests take a fifth as many [default: 20]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    samples: Option<usize>,
    /// The message length of the two long tests [default: 1MiB]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    long_bytes: Option<usize>,
}

#[derive(Subcommand)]
enum Command {
    /// Time workloads between two pinned processes, and print a line `WORKLOAD BYTES VALUE UNIT` for each
    Measure {
        /// A workload (pingpong, rate, stream, mapped or touch) and a message length, such as stream:1MiB
        #[arg(required = true, value_name = "WORKLOAD:BYTES")]
        cells: Vec<Cell>,
    },
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let has_suite_options = arguments.samples.or(arguments.long_bytes).is_some();
    ensure!(arguments.command.is_none() || !has_suite_options, "--samples and --long-bytes are for `bench` alone");
    warn_if_unoptimised();
    let transports = crate::chosen_or_working(arguments.transport)?;
    match &arguments.command {
        Some(Command::Measure { cells }) => measure(transports[0], cells, out),
        None => suite(&transports, arguments, out),
    }
}

fn warn_if_unoptimised() {
    if cfg!(debug_assertions) {
        eprintln!("nearwire: this is a debug build, so its figures mean little: build with --release");
    }
}

fn suite(transports: &[Transport], arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let Options { samples, long_bytes } = Options::default();
    let options = Options {
        samples: arguments.samples.unwrap_or(samples),
        long_bytes: arguments.long_bytes.unwrap_or(long_bytes),
    };
    let mut reports = Vec::new();
    for transport in transports {
        let report = partner::with_session(nearwire::open, transport.name(), |session| session.msg_comm(options));
        reports.push((transport.to_string(), report.context(*transport)?));
    }
    if arguments.transport.is_none() {
        match partner::msg_comm_on_std_net(options) {
            Ok(report) => reports.push(("std::net".to_owned(), report)),
            Err(error) => eprintln!("nearwire: leaving out the std::net baseline: {error}"),
        }
    }
    Ok(write!(out, "{}", msg_comm::table(&reports))?)
}

fn measure(transport: Transport, cells: &[Cell], out: &mut dyn Write) -> Result<()> {
    let work = |session: &mut nearwire_bench::Session<_>| {
        cells.iter().try_for_each(|&cell| Ok(writeln!(out, "{}", session.measure(cell)?)?))
    };
    partner::with_session(nearwire::open, transport.name(), work).context(transport)
}
