//! `nearwire bench`.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Args, Subcommand};
use nearwire::{Config, Endpoint};
use nearwire_bench::msg_comm::{self, Options};
use nearwire_bench::{Cell, Session, parse_size, partner};

use crate::one_sided::{Rma, Vis};
use crate::target::Target;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    target: Target,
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
        /// A workload (pingpong, rate, stream, mapped or touch) and a message length, such as stream:1MiB; or a put
        /// (strided, indexed or vector) and a chunk length, such as strided:64
        #[arg(required = true, value_name = "WORKLOAD:BYTES")]
        cells: Vec<Cell>,
    },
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

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let has_suite_options = arguments.samples.or(arguments.long_bytes).is_some();
    ensure!(arguments.command.is_none() || !has_suite_options, "--samples and --long-bytes are for `bench` alone");
    warn_if_unoptimised();
    match &arguments.command {
        Some(Command::Measure { cells }) => measure(&arguments.target, cells, out),
        Some(Command::Vis(vis)) => vis.run(&arguments.target, out),
        Some(Command::Rma(rma)) => rma.run(&arguments.target, out),
        Some(Command::Serve { listen }) => serve(&arguments.target, listen.clone(), out),
        None => suite(arguments, out),
    }
}

fn warn_if_unoptimised() {
    if cfg!(debug_assertions) {
        eprintln!("nearwire: this is a debug build, so its figures mean little: build with --release");
    }
}

fn suite(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let Options { samples, long_bytes } = Options::default();
    let options = Options {
        samples: arguments.samples.unwrap_or(samples),
        long_bytes: arguments.long_bytes.unwrap_or(long_bytes),
    };
    let mut reports = Vec::new();
    for transport in arguments.target.transports()? {
        let report = arguments.target.with_session(transport, |session| session.msg_comm(options));
        reports.push((transport.to_string(), report.context(transport)?));
    }
    if arguments.target.transport.is_none() && arguments.target.connect.is_none() {
        match partner::msg_comm_on_std_net(options) {
            Ok(report) => reports.push(("std::net".to_owned(), report)),
            Err(error) => eprintln!("nearwire: leaving out the std::net baseline: {error}"),
        }
    }
    Ok(write!(out, "{}", msg_comm::table(&reports))?)
}

fn measure(target: &Target, cells: &[Cell], out: &mut dyn Write) -> Result<()> {
    let transport = target.transports()?[0];
    let work =
        |session: &mut Session<_>| cells.iter().try_for_each(|&cell| Ok(writeln!(out, "{}", session.measure(cell)?)?));
    target.with_session(transport, work).context(transport)
}

fn serve(target: &Target, mut config: Config, out: &mut dyn Write) -> Result<()> {
    ensure!(target.connect.is_none(), "`serve` takes --listen, and its clients --connect");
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
