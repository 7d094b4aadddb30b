//! The `nearwire` command.

#![forbid(unsafe_code)]

mod bench;
mod cells;
mod check;
mod info;
mod measure;
mod one_sided;
mod ranks;
mod run;
mod target;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Benchmarks, checks and inspects nearwire's transports, and runs jobs.
#[derive(Parser)]
#[command(name = "nearwire", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the msg_comm suite between two processes, on every transport that works here
    Bench(bench::Arguments),
    /// Send random traffic of every kind both ways, with collectives if there are ranks, and verify every byte
    Check(check::Arguments),
    /// Say which transports and mechanisms work here, and what to do about those that do not
    Info,
    /// Start a program as the ranks of a job on this host
    Run(run::Arguments),
}

fn main() -> ExitCode {
    match run() {
        Ok(code) => code,
        // Whoever was reading, such as `head`, has had enough.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::FAILURE
        }
        Err(error) => {
            // In one write, since the ranks of a job share the stream.
            let _ = io::stderr().write_all(format!("nearwire: {error:#}\n").as_bytes());
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<ExitCode> {
    if nearwire_bench::partner::serve_if_asked(nearwire::open)? {
        return Ok(ExitCode::SUCCESS);
    }
    let out = &mut io::stdout();
    match Arguments::parse().command {
        Command::Bench(arguments) => bench::run(&arguments, out),
        Command::Check(arguments) => check::run(&arguments, out),
        Command::Info => info::run(out).map(|()| ExitCode::SUCCESS),
        Command::Run(arguments) => run::run(arguments),
    }
}
