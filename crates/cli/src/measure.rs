//! `nearwire bench measure`.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use nearwire::{Config, Launcher};
use nearwire_bench::ranks;
use nearwire_bench::{Cell, Workload};
use nearwire_launch::Core;

use crate::target::{Options, Target};

#[derive(Args)]
pub(crate) struct Measure {
    /// A workload (pingpong, rate, stream, mapped, touch or allreduce) and a message length, such as stream:1MiB; or a put
    /// (strided, indexed or vector) and a chunk length, such as strided:64
    #[arg(required = true, value_name = "WORKLOAD:BYTES")]
    cells: Vec<Cell>,
    /// What the workloads call
    #[arg(long, value_enum, ignore_case = true, default_value_t = Layer::Endpoint)]
    layer: Layer,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Layer {
    /// An endpoint. An allreduce always calls a communicator
    Endpoint,
    /// A communicator of processes, with tag matching
    Comm,
    /// A communicator of threads
    Threads,
}

impl Measure {
    pub(crate) fn run(&self, options: &Options, out: &mut (dyn Write + Send)) -> Result<ExitCode> {
        let mut on_ranks = self.cells.iter().filter(|cell| self.is_on_ranks(cell)).peekable();
        let needs_ranks = on_ranks.peek().is_some();
        on_ranks.try_for_each(|cell| cell.validate_for_ranks())?;
        if self.layer == Layer::Threads {
            return self.on_threads(options, out).map(|()| ExitCode::SUCCESS);
        }
        options.run(needs_ranks, |target| self.on_processes(target, out))
    }

    fn is_on_ranks(&self, cell: &Cell) -> bool {
        self.layer != Layer::Endpoint || cell.workload == Workload::Allreduce
    }

    fn on_processes(&self, target: &mut Target<'_>, out: &mut dyn Write) -> Result<()> {
        let transport = target.transports()?[0];
        for cells in self.cells.chunk_by(|a, b| self.is_on_ranks(a) == self.is_on_ranks(b)) {
            if !self.is_on_ranks(&cells[0]) {
                target.with_session(transport, |session| {
                    cells.iter().try_for_each(|&cell| Ok(writeln!(out, "{}", session.measure(cell)?)?))
                })?;
                continue;
            }
            target.with_rank(transport, |rank| {
                for &cell in cells {
                    let figure = ranks::measure(&rank.world, cell)?;
                    (rank.world.rank() == 0).then(|| writeln!(out, "{figure}")).transpose()?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn on_threads(&self, options: &Options, out: &mut (dyn Write + Send)) -> Result<()> {
        let is_alone = options.connect.is_none() && nearwire::Job::join()?.launcher() == Launcher::Alone;
        ensure!(is_alone, "--layer threads runs in one process: start it with no launcher, and no --connect");
        let mut config =
            options.transport.map_or_else(Config::default, |transport| Config::transport(transport.name()));
        config.interface.clone_from(&options.interface);
        let (size, cores, out) = (options.ranks.unwrap_or(2), Core::available()?, Mutex::new(out));
        nearwire::threads_with(&config, size, |world| {
            (size <= cores.len()).then(|| cores[world.rank()].pin()).transpose()?;
            self.cells.iter().try_for_each(|&cell| match ranks::measure(world, cell)? {
                figure if world.rank() == 0 => Ok(writeln!(out.lock().expect("one thread prints"), "{figure}")?),
                _ => Ok(()),
            })
        })?;
        Ok(())
    }
}
