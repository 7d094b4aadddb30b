//! `nearwire bench`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand};
use nearwire::{Config, Endpoint};
use nearwire_bench::msg_comm::{self, Options};
use nearwire_bench::{Session, parse_size, partner};

use crate::measure::Measure;
use crate::one_sided::{Rma, Vis};
use crate::ranks::{Collectives, Pingpong};
use crate::target::{self, Target};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    target: target::Options,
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
    Measure(Measure),
    /// Time ping-pong between every pair of ranks, name the slowest and the fastest, and flood the ring of all
    Pingpong(Pingpong),
    /// Tabulate the time of each collective by size
    Collectives(Collectives),
    /// Tabulate the bandwidth of vector, indexed and strided put and get, by chunk, payload and density
    Vis(Vis),
    /// Tabulate the latency and throughput of contiguous put and get by size, and of atomics
    Rma(Rma),
    /// Be the other end of `bench --connect` and `check --connect`, for one client after another
    Serve {
        /// Where to listen, such as verbs://0.0.0.0:7000; port 0 is any free port
        #[arg(long, value_name = "URL", value_parser = Config::listen)]
        listen: Config,
    },
}

pub(crate) fn run(arguments: &Arguments, out: &mut (dyn Write + Send)) -> Result<ExitCode> {
    let has_suite_options = arguments.samples.or(arguments.long_bytes).is_some();
    ensure!(arguments.command.is_none() || !has_suite_options, "--samples and --long-bytes are for `bench` alone");
    if cfg!(debug_assertions) && std::env::var_os("NEARWIRE_RANK").is_none() {
        eprintln!("nearwire: this is a debug build, so its figures mean little: build with --release");
    }
    let options = &arguments.target;
    match &arguments.command {
        Some(Command::Measure(measure)) => measure.run(options, out),
        Some(Command::Pingpong(pingpong)) => pingpong.run(options, out),
        Some(Command::Collectives(collectives)) => collectives.run(options, out),
        Some(Command::Vis(vis)) => options.run(false, |target| vis.run(target, out)),
        Some(Command::Rma(rma)) => options.run(false, |target| rma.run(target, out)),
        Some(Command::Serve { listen }) => serve(options, listen.clone(), out),
        None => options.run(false, |target| suite(arguments, target, out)),
    }
}

fn suite(arguments: &Arguments, target: &mut Target<'_>, out: &mut dyn Write) -> Result<()> {
    let Options { samples, long_bytes } = Options::default();
    let options = Options {
        samples: arguments.samples.unwrap_or(samples),
        long_bytes: arguments.long_bytes.unwrap_or(long_bytes),
    };
    let mut reports = Vec::new();
    for transport in target.transports()? {
        let report = target.with_session(transport, |session| session.msg_comm(options))?;
        reports.extend(report.map(|report| (transport.to_string(), report)));
    }
    if arguments.target.named_transport()?.is_none() && arguments.target.connect.is_none() && target.ranks().is_none() {
        match partner::msg_comm_on_std_net(options) {
            Ok(report) => reports.push(("std::net".to_owned(), report)),
            Err(error) => eprintln!("nearwire: leaving out the std::net baseline: {error}"),
        }
    }
    target.is_speaker().then(|| write!(out, "{}", msg_comm::table(&reports))).transpose()?;
    Ok(())
}

fn serve(target: &target::Options, mut config: Config, out: &mut dyn Write) -> Result<ExitCode> {
    ensure!(target.connect.is_none(), "`serve` takes --listen, and its clients --connect");
    ensure!(target.ranks.is_none(), "`serve` is one process, and takes no --ranks");
    if let Some(transport) = target.transport {
        ensure!(config.allows(transport), "--transport and --listen name different transports");
        config.transport = Some(transport.to_string());
    }
    config.interface.clone_from(&target.interface);
    let endpoint = nearwire::open(&config)?;
    writeln!(out, "listening at {}", endpoint.address())?;
    match Session::serve(endpoint, |client, outcome| match outcome {
        None => eprintln!("nearwire: serving {client}"),
        Some(Ok(())) => eprintln!("nearwire: {client} has finished"),
        Some(Err(error)) => eprintln!("nearwire: the run of {client} failed: {error}"),
    })? {}
}
