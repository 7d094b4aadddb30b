//! Ping-pong between every pair of ranks, and a flood round all of them, after Converse's `commbench`.

use std::collections::VecDeque;
use std::fmt;
use std::time::Instant;

use nearwire_comm::{Comm, Request};
use nearwire_core::{Endpoint, Error, Result};

use super::{microseconds, slowest};
use crate::pattern::{self, POISON};
use crate::size::significant;
use crate::table::write_columns;
use crate::{Length, Sweep, Table};

/// Each length, and how many round trips are timed.
const TRIPS: [(usize, u32); 9] = [
    (16, 1),
    (128, 400),
    (512, 100),
    (2 << 10, 100),
    (8 << 10, 100),
    (32 << 10, 100),
    (128 << 10, 20),
    (1 << 20, 10),
    (8 << 20, 4),
];
/// The same for what comes first, to make the connection and to touch the pages of its buffers.
const WARM_UP: (usize, u32) = (16 << 10, 24);
/// How many messages of a flood circulate.
const FLOOD: usize = 4;

/// The times of every pair. It prints as a line for each length, with the mean, and the slowest and the fastest pair.
#[derive(Clone, Debug, PartialEq)]
pub struct AllPairs {
    /// Every ordered pair of ranks.
    pub pairs: Vec<[usize; 2]>,
    /// Each length, with the microseconds one way of each pair.
    pub rows: Vec<(usize, Vec<f64>)>,
}

fn needs_company<E: Endpoint>(comm: &Comm<E>) -> Result<()> {
    let alone = || Error::invalid("ping-pong needs more than one rank: give --ranks 2, or start it with a launcher");
    (comm.size() > 1).then_some(()).ok_or_else(alone)
}

/// Has each ordered pair of ranks in turn bounce a message of each length up to `max_bytes`, and checks every byte.
pub fn pingpong<E: Endpoint>(comm: &Comm<E>, max_bytes: usize) -> Result<AllPairs> {
    needs_company(comm)?;
    let (rank, size) = (comm.rank(), comm.size());
    let pairs = Vec::from_iter((0..size).flat_map(|a| (0..size).filter(move |&b| a != b).map(move |b| [a, b])));
    let lengths = Vec::from_iter(TRIPS.into_iter().filter(|&(len, _)| len <= max_bytes));
    let mut own = Vec::new();
    for &[first, second] in &pairs {
        comm.barrier()?;
        if ![first, second].contains(&rank) {
            continue;
        }
        bounce(comm, [first, second], WARM_UP.0, WARM_UP.1)?;
        for &(len, trips) in &lengths {
            let blame = |error| Error::other(format!("between ranks {first} and {second}: {error}"));
            let took = bounce(comm, [first, second], len, trips).map_err(blame)?;
            own.extend((rank == first).then_some(took));
        }
    }
    let mut all = vec![0.0; size * own.len()];
    comm.allgather(&own, &mut all)?;
    let column = |nth| all.iter().copied().skip(nth).step_by(lengths.len()).collect();
    Ok(AllPairs { pairs, rows: lengths.iter().enumerate().map(|(nth, &(len, _))| (len, column(nth))).collect() })
}

/// Returns the microseconds one way.
fn bounce<E: Endpoint>(comm: &Comm<E>, [first, second]: [usize; 2], len: usize, trips: u32) -> Result<f64> {
    let seed = (first * comm.size() + second) as u64;
    let (mut source, mut arrived) = (vec![0; len], vec![0; len]);
    let mut time = |trips, seed| {
        pattern::fill(&mut source, seed);
        arrived.fill(POISON);
        // Neither starts while the other is still filling.
        let other = first + second - comm.rank();
        comm.send_recv::<u8, u8>(other, 1, &[], other, 1, &mut [])?;
        let start = Instant::now();
        for _ in 0..trips {
            if comm.rank() == first {
                comm.send(second, 0, &source).and_then(|()| comm.recv(second, 0, &mut arrived))?;
            } else {
                comm.recv(first, 0, &mut arrived).and_then(|_| comm.send(first, 0, &arrived))?;
            }
        }
        let took = start.elapsed();
        pattern::verify(&arrived, seed).map(|()| took)
    };
    time(2, !seed)?;
    time(trips, seed).map(|took| took.as_secs_f64() * 1e6 / f64::from(2 * trips))
}

impl fmt::Display for AllPairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "pingpong between every pair, us one way")?;
        let line = |(len, times): &(usize, Vec<f64>)| {
            let (mean, timed) = (times.iter().sum::<f64>() / times.len() as f64, times.iter().zip(&self.pairs));
            let by_time = |a: &(&f64, _), b: &(&f64, _)| a.0.total_cmp(b.0);
            let extremes = timed.clone().max_by(by_time).into_iter().chain(timed.min_by(by_time));
            let cells =
                extremes.flat_map(|(&time, [first, second])| [significant(time, 4), format!("{first}-{second}")]);
            [len.to_string(), significant(mean, 4)].into_iter().chain(cells).collect()
        };
        let headings = ["bytes", "mean", "slowest", "ranks", "fastest", "ranks"].map(str::to_owned).to_vec();
        write_columns(f, &Vec::from_iter([headings].into_iter().chain(self.rows.iter().map(line))))
    }
}

/// Has four messages of each size circulate round the ring of all ranks, and checks every byte.
pub fn flood<E: Endpoint>(comm: &Comm<E>, sizes: Sweep, length: Length) -> Result<Table> {
    needs_company(comm)?;
    sizes.validate("length", "bytes")?;
    let row = |len| {
        let mut buffers = (0..FLOOD).map(|_| pattern::zeros(len)).collect::<Result<Vec<_>>>()?;
        let lap = microseconds(length, |laps| {
            let seeds = (0..).map(|nth| FLOOD as u64 * laps + nth);
            for (seed, buffer) in seeds.clone().zip(&mut buffers) {
                if comm.rank() == 0 { pattern::fill(buffer, seed) } else { buffer.fill(POISON) }
            }
            let took = slowest(comm, || circulate(comm, &mut buffers, laps))?;
            seeds.zip(&buffers).try_for_each(|(seed, buffer)| pattern::verify(buffer, seed)).map(|()| took)
        })?;
        let message = lap / (FLOOD * comm.size()) as f64;
        Ok((len.to_string(), vec![Some(message), Some(len as f64 / message)]))
    };
    Ok(Table {
        title: format!("flood of {FLOOD} messages round all ranks"),
        headings: ["bytes", "us a hop", "MB/s"].map(str::to_owned).to_vec(),
        rows: sizes.sizes().map(row).collect::<Result<_>>()?,
    })
}

/// Rank 0 starts with the messages, and takes them out after the last lap.
fn circulate<E: Endpoint>(comm: &Comm<E>, buffers: &mut Vec<Vec<u8>>, laps: u64) -> Result<()> {
    let (next, previous) = ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size());
    let (mut sends, is_first) = (VecDeque::new(), comm.rank() == 0);
    for lap in 0..laps + u64::from(is_first) {
        for _ in 0..FLOOD {
            let mut buffer: Vec<u8> = match lap {
                0 => buffers.remove(0),
                _ => sends.pop_front().map(Request::wait).expect("each lap sends them all")?.1,
            };
            if lap > 0 || !is_first {
                comm.recv(previous, 0, &mut buffer)?;
            }
            if lap < laps { sends.push_back(comm.isend(next, 0, buffer)?) } else { buffers.push(buffer) }
        }
    }
    buffers.extend(comm.wait_all(sends)?.into_iter().map(|(_, buffer)| buffer));
    Ok(())
}
