//! The workloads of `nearwire bench measure`, on every transport that works here, under criterion's statistics.
//!
//! If `NEARWIRE_BENCH_SERVER` has the URL of a `nearwire bench serve`, they run against that instead.

use std::env;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use nearwire::{Address, AnyEndpoint, Config, Result};
use nearwire_bench::{Cell, Session, Workload, partner};

const CELLS: [&str; 12] = [
    "pingpong:8",
    "pingpong:2k",
    "pingpong:1MiB",
    "rate:8",
    "rate:512",
    "stream:1MiB",
    "mapped:1MiB",
    "touch:64k",
    "strided:8",
    "strided:64",
    "indexed:64",
    "vector:64",
];

fn main() -> Result<()> {
    if partner::serve_if_asked(nearwire::open)? {
        return Ok(());
    }
    let brisk = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    let mut criterion = brisk.sample_size(30).configure_from_args();
    if let Some(url) = env::var("NEARWIRE_BENCH_SERVER").ok().filter(|url| !url.trim().is_empty()) {
        let server = Address::resolve(&url)?;
        let work = |session: &mut _| measure(&mut criterion, &format!("{}-remote", server.scheme()), session);
        partner::with_server(nearwire::open, &Config::default(), &server, work)?;
    } else {
        for transport in nearwire::transports() {
            let name = transport.name();
            match nearwire::probe(transport)?.swap_remove(0).outcome {
                Ok(_) => partner::with_session(nearwire::open, name, |session| measure(&mut criterion, name, session))?,
                Err(reason) => eprintln!("leaving out {transport}: {reason}"),
            }
        }
    }
    criterion.final_summary();
    Ok(())
}

/// An iteration is a round trip of ping-pong, one put, or 64 messages of any other workload.
fn measure(criterion: &mut Criterion, group: &str, session: &mut Session<AnyEndpoint>) -> Result<()> {
    let mut group = criterion.benchmark_group(group);
    for name in CELLS {
        let cell: Cell = name.parse()?;
        group.throughput(match cell.workload {
            Workload::Pingpong | Workload::Rate => Throughput::Elements(cell.messages_per_step()),
            _ => Throughput::BytesDecimal(cell.bytes_per_step()),
        });
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|steps| session.time(cell, steps).expect("a round failed"));
        });
    }
    group.finish();
    Ok(())
}
