//! The workloads that are compared with other libraries, through tag matching.

use std::time::Duration;

use nearwire_comm::{Comm, Sum};
use nearwire_core::{Endpoint, Error, Result};
use zerocopy::FromBytes;

use super::slowest;
use crate::pattern::{self, POISON};
use crate::workload::{WINDOW, median_of_rounds};
use crate::{Cell, Figure, Memory, Workload};

const DATA: u32 = 0;
const REPLY: u32 = 1;

/// Measures a cell as [`Session::measure`](crate::Session::measure) does: between the first rank and the last, or for an
/// allreduce among all.
pub fn measure<E: Endpoint>(comm: &Comm<E>, cell: Cell) -> Result<Figure> {
    cell.validate_for_ranks()?;
    if comm.size() < 2 {
        return Err(Error::invalid(format_args!("{} needs at least 2 ranks", cell.workload)));
    }
    let mut buffers = [Memory::Ordinary.allocate(cell.bytes)?, Memory::Ordinary.allocate(cell.bytes)?];
    let ([source, destination], mut round) = (&mut buffers, 0);
    median_of_rounds(cell, |steps| {
        round += 1;
        destination.fill(POISON);
        match cell.workload {
            Workload::Allreduce => sum(comm, doubles(source), doubles(destination), round, steps),
            workload => exchange(comm, workload, source, destination, round, steps),
        }
    })
}

fn exchange<E: Endpoint>(
    comm: &Comm<E>,
    workload: Workload,
    source: &mut [u8],
    destination: &mut [u8],
    round: u64,
    steps: u64,
) -> Result<Duration> {
    let (rank, last) = (comm.rank(), comm.size() - 1);
    if ![0, last].contains(&rank) {
        return slowest(comm, || Ok(()));
    }
    let other = last - rank;
    pattern::fill(source, round + rank as u64);
    let (source, mut steps) = (&*source, 0..steps);
    let mut receive = || comm.recv(other, DATA, destination).map(drop);
    let took = slowest(comm, || match (workload, rank) {
        (Workload::Pingpong, 0) => steps.try_for_each(|_| comm.send(other, DATA, source).and_then(|()| receive())),
        (Workload::Pingpong, _) => steps.try_for_each(|_| receive().and_then(|()| comm.send(other, DATA, source))),
        (_, 0) => steps.try_for_each(|_| {
            comm.scope(|scope| (0..WINDOW).try_for_each(|_| scope.send(other, DATA, source).map(drop)))?;
            comm.recv::<u8>(other, REPLY, &mut []).map(drop)
        }),
        _ => steps.try_for_each(|_| {
            (0..WINDOW).try_for_each(|_| receive())?;
            comm.send::<u8>(other, REPLY, &[])
        }),
    })?;
    if rank == last || workload == Workload::Pingpong {
        pattern::verify(destination, round + other as u64)?;
    }
    Ok(took)
}

fn doubles(bytes: &mut [u8]) -> &mut [f64] {
    <[f64]>::mut_from_bytes(bytes).expect("it starts at a page, and its length has been checked")
}

fn sum<E: Endpoint>(comm: &Comm<E>, data: &mut [f64], sums: &mut [f64], round: u64, steps: u64) -> Result<Duration> {
    let (rank, size) = (comm.rank() as u64, comm.size() as u64);
    (round..).zip(&mut *data).for_each(|(nth, element)| *element = (nth + rank) as f64);
    let took = slowest(comm, || (0..steps).try_for_each(|_| comm.allreduce(data, sums, Sum)))?;
    let is_right = (round..).zip(sums).all(|(nth, sum)| *sum == (size * nth + size * (size - 1) / 2) as f64);
    if is_right { Ok(took) } else { Err(Error::other("corrupt data: an allreduce has given a wrong sum")) }
}
