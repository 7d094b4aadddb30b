//! Every collective, with random sizes and roots, held to what one rank would work out by itself.

use fastrand::Rng;
use nearwire_comm::{Comm, Reduction};
use nearwire_core::{Endpoint, Error, Result};

/// The map `x -> self[0] * x + self[1]`. Composing these is associative and does not commute, so any mistake in the order shows.
type Map = [u32; 2];

struct Compose;

impl Reduction<Map> for Compose {
    fn combine(&self, [a, b]: Map, [c, d]: Map) -> Map {
        [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
    }
}

const POISON: Map = [0xdead_beef; 2];
const KINDS: usize = 12;

/// One call, as every rank plans it.
struct Case<'c, E: Endpoint> {
    comm: &'c Comm<E>,
    seed: u64,
    count: usize,
    root: usize,
    is_in_place: bool,
}

impl<E: Endpoint> Case<'_, E> {
    /// `count` elements of what one rank has for another.
    fn data(&self, from: usize, to: usize, count: usize) -> Vec<Map> {
        let mut rng = Rng::with_seed(self.seed ^ ((from as u64) << 32 | to as u64));
        Vec::from_iter((0..count).map(|_| [rng.u32(..) | 1, rng.u32(..)]))
    }

    /// How many elements that is, where it varies. It is often none.
    fn varied(&self, from: usize, to: usize) -> usize {
        let mut rng = Rng::with_seed(!self.seed ^ ((from as u64) << 32 | to as u64));
        rng.usize(..=self.count) * rng.usize(..4).min(1)
    }

    fn each<T>(&self, of: impl Fn(usize) -> T) -> Vec<T> {
        (0..self.comm.size()).map(of).collect()
    }

    fn reduced(&self, ranks: usize) -> Vec<Map> {
        let combine =
            |lower: Vec<Map>, higher| lower.into_iter().zip(higher).map(|(a, b)| Compose.combine(a, b)).collect();
        (0..ranks).map(|rank| self.data(rank, 0, self.count)).reduce(combine).unwrap_or_default()
    }

    /// Returns its name, and whether this rank got what it should.
    fn run(&self, kind: usize) -> Result<(&'static str, bool)> {
        let Self { comm, count, root, is_in_place, .. } = *self;
        let (rank, size) = (comm.rank(), comm.size());
        let (own, is_root) = (self.data(rank, 0, count), rank == root);
        let at_root = |all: Vec<Map>| if is_root { all } else { Vec::new() };
        // `call` gets a buffer as long as what is expected: `start` if it is in place, and otherwise poison.
        let gives = |expected: Vec<Map>, start: Option<&[Map]>, call: &dyn Fn(&mut [Map]) -> Result<()>| {
            let mut found = start.filter(|_| is_in_place).map_or_else(|| vec![POISON; expected.len()], <[Map]>::to_vec);
            call(&mut found).map(|()| found == expected)
        };
        let gathered = || self.each(|from| self.data(from, 0, count)).concat();
        let (counts, varied) = (self.each(|it| self.varied(it, 0)), |it| self.data(it, 0, self.varied(it, 0)));
        let (name, is_right) = match kind {
            0 => ("broadcast", {
                let (expected, mut found) = (self.data(root, 0, count * size), self.data(rank, 0, count * size));
                comm.broadcast(root, &mut found).map(|()| found == expected)
            }),
            1 => ("gather", gives(at_root(gathered()), None, &|all| comm.gather(root, &own, all))),
            2 => ("gather_varying", {
                gives(at_root(self.each(varied).concat()), None, &|all| {
                    comm.gather_varying(root, &varied(rank), all, &counts)
                })
            }),
            3 => ("scatter", gives(own.clone(), None, &|into| comm.scatter(root, &at_root(gathered()), into))),
            4 => ("scatter_varying", {
                gives(varied(rank), None, &|into| {
                    comm.scatter_varying(root, &at_root(self.each(varied).concat()), &counts, into)
                })
            }),
            5 => ("allgather", {
                let start = self.each(|it| if it == rank { own.clone() } else { vec![POISON; count] }).concat();
                gives(gathered(), Some(&start), &|all| {
                    if is_in_place { comm.allgather_in_place(all) } else { comm.allgather(&own, all) }
                })
            }),
            6 => ("allgather_varying", {
                gives(self.each(varied).concat(), None, &|all| comm.allgather_varying(&varied(rank), all, &counts))
            }),
            7 => ("all_to_all", {
                let (sent, expected) =
                    (self.each(|to| self.data(rank, to, count)), self.each(|from| self.data(from, rank, count)));
                let sent = sent.concat();
                gives(expected.concat(), Some(&sent), &|it| {
                    if is_in_place { comm.all_to_all_in_place(it) } else { comm.all_to_all(&sent, it) }
                })
            }),
            8 => ("all_to_all_varying", {
                let (sent, received) =
                    (self.each(|to| self.varied(rank, to)), self.each(|from| self.varied(from, rank)));
                let data = self.each(|to| self.data(rank, to, sent[to])).concat();
                let expected = self.each(|from| self.data(from, rank, received[from])).concat();
                gives(expected, None, &|into| comm.all_to_all_varying(&data, &sent, into, &received))
            }),
            9 => ("reduce", {
                let expected = if is_root || !is_in_place { at_root(self.reduced(size)) } else { own.clone() };
                gives(expected, Some(&own), &|it| {
                    if is_in_place {
                        comm.reduce_in_place(root, it, Compose)
                    } else {
                        comm.reduce(root, &own, it, Compose)
                    }
                })
            }),
            10 => ("allreduce", {
                gives(self.reduced(size), Some(&own), &|it| {
                    if is_in_place { comm.allreduce_in_place(it, Compose) } else { comm.allreduce(&own, it, Compose) }
                })
            }),
            _ => ("scan", {
                gives(self.reduced(rank + 1), Some(&own), &|it| {
                    if is_in_place { comm.scan_in_place(it, Compose) } else { comm.scan(&own, it, Compose) }
                })
            }),
        };
        is_right.map(|is_right| (name, is_right))
    }
}

/// Runs every collective once, on about `bytes` for each rank, and checks what this rank gets. All ranks pass the same numbers.
///
/// Returns how many collectives that was.
pub fn collectives<E: Endpoint>(comm: &Comm<E>, bytes: usize, seed: u64) -> Result<u64> {
    let mut rng = Rng::with_seed(seed);
    for kind in 0..KINDS {
        let (count, root) = (bytes.div_ceil(size_of::<Map>()), rng.usize(..comm.size()));
        let case = Case { comm, seed: rng.u64(..), count, root, is_in_place: rng.bool() };
        if let (name, false) = case.run(kind)? {
            let (rank, size) = (comm.rank(), comm.size());
            return Err(Error::other(format!(
                "corrupt data: {name} of {count} elements, root {root}, on rank {rank} of {size}"
            )));
        }
    }
    comm.barrier().map(|()| KINDS as u64 + 1)
}
