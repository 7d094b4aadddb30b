//! The workloads of `nearwire bench measure`, on every transport that works here, under criterion's statistics.

use std::time::Duration;

use criterion::{Criterion, Throughput};
use nearwire::{Result, Transport};
use nearwire_bench::{Cell, Workload, partner};

const CELLS: [&str; 8] =
    ["pingpong:8", "pingpong:2k", "pingpong:1MiB", "rate:8", "rate:512", "stream:1MiB", "mapped:1MiB", "touch:64k"];

fn main() -> Result<()> {
    if partner::serve_if_asked(nearwire::open)? {
        return Ok(());
    }
    let brisk = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    let mut criterion = brisk.sample_size(30).configure_from_args();
    for transport in nearwire::transports() {
        match nearwire::probe(transport)?.swap_remove(0).outcome {
            Ok(_) => measure(&mut criterion, transport)?,
            Err(reason) => eprintln!("leaving out {transport}: {reason}"),
        }
    }
    criterion.final_summary();
    Ok(())
}

/// An iteration is a round trip of ping-pong, or 64 messages of any other workload.
fn measure(criterion: &mut Criterion, transport: Transport) -> Result<()> {
    partner::with_session(nearwire::open, transport.name(), |session| {
        let mut group = criterion.benchmark_group(transport.name());
        for name in CELLS {
            let cell: Cell = name.parse()?;
            group.throughput(match cell.workload {
                Workload::Pingpong | Workload::Rate => Throughput::Elements(cell.messages_per_step()),
                _ => Throughput::BytesDecimal(cell.messages_per_step() * cell.bytes as u64),
            });
            group.bench_function(name, |bencher| {
                bencher.iter_custom(|steps| session.time(cell, steps).expect("a round failed"));
            });
        }
        group.finish();
        Ok(())
    })
}
