//! `nearwire check`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use nearwire::Transport;
use nearwire_bench::check::{self, JobTally, Plan, Tally};
use nearwire_bench::parse_size;

use crate::target::{Options, Target};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    target: Options,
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

pub(crate) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<ExitCode> {
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let plan = Plan { duration: arguments.seconds, max_bytes: arguments.max_bytes, seed };
    arguments.target.run(false, |target| {
        for transport in target.transports()? {
            let check = if target.ranks().is_some() { among_ranks } else { between_two };
            let verdict = check(target, transport, plan)?;
            target.is_speaker().then(|| writeln!(out, "{transport} ok with {verdict}")).transpose()?;
        }
        Ok(())
    })
}

fn blame(Plan { seed, .. }: Plan) -> impl Fn(nearwire::Error) -> nearwire::Error {
    move |error| nearwire::Error::other(format!("FAILED with --seed {seed}: {error}"))
}

fn between_two(target: &mut Target<'_>, transport: Transport, plan: Plan) -> Result<String> {
    let tally = target.with_session(transport, |session| session.check(plan).map_err(blame(plan)))?;
    let Tally { sent, verified, verified_bytes, stopped, flushes, accesses } = tally.unwrap_or_default();
    Ok(format!(
        "--seed {}: out, {sent} messages ({stopped} declined or cancelled on purpose), {accesses} puts, gets and atomics, \
         and {flushes} flushes; in, {verified} messages of {verified_bytes} bytes in all; both ends verified every byte",
        plan.seed
    ))
}

fn among_ranks(target: &mut Target<'_>, transport: Transport, plan: Plan) -> Result<String> {
    target.with_rank(transport, |rank| {
        let plan = Plan { seed: rank.world.once(|| plan.seed)?, ..plan };
        let JobTally { pairs, messages, accesses, collectives } =
            check::job(&rank.world, || rank.open(), plan).map_err(blame(plan))?;
        let all = rank.world.size() * (rank.world.size() - 1) / 2;
        Ok(format!(
            "--seed {} on {}: {collectives} collectives; {messages} messages and {accesses} puts, gets and atomics \
             between pairs, {pairs} of {all}; every rank verified every byte",
            plan.seed,
            rank.count()
        ))
    })
}
