//! `nearwire check`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use nearwire_bench::check::{Plan, Tally};
use nearwire_bench::parse_size;

use crate::target::Target;

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Target,
    /// How long to go on, for each transport
    #[arg(long, default_value = "3", value_parser = parse_seconds)]
    seconds: Duration,
    /// The longest message; one of just this length goes each way
    #[arg(long, default_value = "16MiB", value_name = "BYTES", value_parser = parse_size)]
    max_bytes: usize,
    /// Send the same messages as an earlier run, instead of new ones
    #[arg(long)]
    seed: Option<u64>,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.trim().trim_end_matches(['s', 'S']).parse().ok();
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|it| it.as_secs() <= u64::from(u32::MAX)).context("give a number of seconds, such as 10 or 0.5")
}

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let plan = Plan { duration: arguments.seconds, max_bytes: arguments.max_bytes, seed };
    for transport in arguments.target.transports()? {
        let blame = |error| nearwire::Error::other(format!("FAILED with --seed {seed}: {error}"));
        let tally = arguments.target.with_session(transport, |session| session.check(plan).map_err(blame));
        let Tally { sent, verified, verified_bytes, stopped, flushes, accesses } = tally.context(transport)?;
        writeln!(
            out,
            "{transport} ok with --seed {seed}: out, {sent} messages ({stopped} declined or cancelled on purpose), \
             {accesses} puts, gets and atomics, and {flushes} flushes; in, {verified} messages of {verified_bytes} bytes in all; both ends verified every byte"
        )?;
    }
    Ok(())
}
