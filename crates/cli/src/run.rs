//! `nearwire run`: start a program as the ranks of a job on this host.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use nearwire::Transport;
use nearwire_launch::{Ending, Run};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How many ranks to start
    #[arg(short = 'n', long, value_name = "N")]
    ranks: usize,
    /// The transport between the ranks, or auto
    #[arg(long, value_parser = nearwire::transport)]
    transport: Option<Transport>,
    /// Do not keep each rank on a processor of its own, even if there are enough
    #[arg(long)]
    no_pin: bool,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub(crate) fn run(Arguments { ranks, transport, no_pin, mut command }: Arguments) -> Result<ExitCode> {
    let transport = transport.map(|transport| transport.to_string());
    supervise(&Run { size: ranks, program: command.remove(0), arguments: command, transport, pin: !no_pin })
}

pub(crate) fn supervise(job: &Run) -> Result<ExitCode> {
    let ending = job.supervise()?;
    if ending != Ending::Succeeded {
        // After a hang-up there is no terminal to write to, and the status still counts.
        let _ = writeln!(io::stderr(), "nearwire: {ending}");
    }
    Ok(ending.code().into())
}
