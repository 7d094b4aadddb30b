//! The time of each collective, by size.

use std::fmt;
use std::str::FromStr;

use nearwire_comm::{Comm, Sum};
use nearwire_core::{Endpoint, Error, Result};

use super::{microseconds, slowest};
use crate::{Length, Sweep, Table};

/// A cell is left out if a rank would need a longer buffer.
const LONGEST_BUFFER: usize = 64 << 20;
const POISON: u32 = 0xdead_beef;

/// A collective that can be timed. It prints and parses as the name of its method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the method of that name")]
pub enum Collective {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Scan,
    Gather,
    Scatter,
    Allgather,
    AllToAll,
}

use Collective::*;

impl Collective {
    /// All of them.
    pub const ALL: [Self; 9] = [Barrier, Broadcast, Reduce, Allreduce, Scan, Gather, Scatter, Allgather, AllToAll];

    /// How many parts a rank gives, and how many it gets. Rank 0 is the root.
    fn parts(self, rank: usize, size: usize) -> (usize, usize) {
        let at_root = |parts| if rank == 0 { parts } else { 0 };
        match self {
            Barrier => (0, 0),
            Broadcast | Allreduce | Scan => (1, 1),
            Reduce => (1, at_root(1)),
            Gather => (1, at_root(size)),
            Scatter => (at_root(size), 1),
            Allgather => (1, size),
            AllToAll => (size, size),
        }
    }

    fn call<E: Endpoint>(self, comm: &Comm<E>, data: &[u32], into: &mut [u32]) -> Result<()> {
        match self {
            Barrier => comm.barrier(),
            Broadcast => comm.broadcast(0, into),
            Reduce => comm.reduce(0, data, into, Sum),
            Allreduce => comm.allreduce(data, into, Sum),
            Scan => comm.scan(data, into, Sum),
            Gather => comm.gather(0, data, into),
            Scatter => comm.scatter(0, data, into),
            Allgather => comm.allgather(data, into),
            AllToAll => comm.all_to_all(data, into),
        }
    }

    /// What a rank must get at `at`, where parts have `count` elements.
    fn expected(self, rank: usize, size: usize, count: usize, at: usize) -> u32 {
        let sum = |ranks| (0..ranks).fold(0u32, |sum, from| sum.wrapping_add(element(from, at)));
        match self {
            Barrier | Broadcast => element(0, at),
            Reduce | Allreduce => sum(size),
            Scan => sum(rank + 1),
            Gather | Allgather => element(at / count, at % count),
            Scatter | AllToAll => element(at / count, rank * count + at % count),
        }
    }

    /// The microseconds of one call, on parts of `count` elements.
    fn time<E: Endpoint>(self, comm: &Comm<E>, count: usize, length: Length) -> Result<Option<f64>> {
        let (rank, size, (given, got)) = (comm.rank(), comm.size(), self.parts(0, comm.size()));
        if given.max(got).saturating_mul(count) > LONGEST_BUFFER / size_of::<u32>() {
            return Ok(None);
        }
        let (given, got) = self.parts(rank, size);
        let (data, mut into) = (Vec::from_iter((0..given * count).map(|at| element(rank, at))), vec![0; got * count]);
        let time = microseconds(length, |steps| {
            if (self, rank) == (Broadcast, 0) {
                into.copy_from_slice(&data)
            } else {
                into.fill(POISON)
            }
            slowest(comm, || (0..steps).try_for_each(|_| self.call(comm, &data, &mut into)))
        })?;
        match (0..).zip(into).find(|&(at, found)| found != self.expected(rank, size, count, at)) {
            Some((at, _)) => Err(Error::other(format!("corrupt data: element {at} of a {self}, on rank {rank}"))),
            None => Ok(Some(time)),
        }
    }
}

/// What a rank gives.
fn element(rank: usize, at: usize) -> u32 {
    (rank as u32).wrapping_mul(0x9e37_79b9).wrapping_add(at as u32)
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").replace("To", "_to_").to_lowercase())
    }
}

impl FromStr for Collective {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = text.trim().to_lowercase().replace(['-', '_'], "").replace("bcast", "broadcast");
        Self::ALL.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(&plain)).ok_or_else(|| {
            let known = Self::ALL.map(|it| it.to_string()).join(", ");
            Error::invalid(format_args!("there is no collective {text:?}: choose from {known}"))
        })
    }
}

/// Times each of the `wanted`, called back to back on 32-bit integers, and checks what they give. The sizes are those of one
/// rank's part, rounded up to whole elements. A barrier has a row of its own, of no bytes.
pub fn collectives<E: Endpoint>(comm: &Comm<E>, wanted: &[Collective], sizes: Sweep, length: Length) -> Result<Table> {
    sizes.validate("length", "bytes")?;
    let fits = |collective: Collective, count: usize| (collective == Barrier) == (count == 0);
    let counts = [0].into_iter().chain(sizes.sizes().map(|bytes| bytes.div_ceil(size_of::<u32>())));
    let row = |count: usize| {
        let cell = |&it: &Collective| if fits(it, count) { it.time(comm, count, length) } else { Ok(None) };
        Ok(((count * size_of::<u32>()).to_string(), wanted.iter().map(cell).collect::<Result<_>>()?))
    };
    Ok(Table {
        title: "collectives, us a call".to_owned(),
        headings: ["bytes".to_owned()].into_iter().chain(wanted.iter().map(Collective::to_string)).collect(),
        rows: counts.filter(|&count| wanted.iter().any(|&it| fits(it, count))).map(row).collect::<Result<_>>()?,
    })
}
