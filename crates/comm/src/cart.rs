//! Ranks on a grid.

use std::collections::BTreeSet;
use std::ops::Deref;

use nearwire_core::{Endpoint, Error, Result};

use crate::{Comm, Element, Status};

/// A communicator whose ranks lie on a Cartesian grid, with the last dimension varying fastest. It dereferences to that.
#[derive(Debug)]
pub struct Cart<E: Endpoint> {
    comm: Comm<E>,
    dims: Vec<usize>,
    periodic: Vec<bool>,
}

impl<E: Endpoint> Comm<E> {
    /// A grid of these dimensions, each of which may wrap round. All ranks must call it, and those past its size get none.
    pub fn cart(&self, dims: &[usize], periodic: &[bool]) -> Result<Option<Cart<E>>> {
        let size = self.call("cart", || self.grid_size(dims, periodic))?;
        let comm = self.create(&self.group.include(0..size)?)?;
        Ok(comm.map(|comm| Cart { comm, dims: dims.to_vec(), periodic: periodic.to_vec() }))
    }

    /// The rank that this one would have in such a [`cart`](Self::cart), if any.
    pub fn cart_rank(&self, dims: &[usize], periodic: &[bool]) -> Result<Option<usize>> {
        self.call("cart_rank", || {
            self.grid_size(dims, periodic).map(|size| Some(self.rank()).filter(|&rank| rank < size))
        })
    }

    fn grid_size(&self, dims: &[usize], periodic: &[bool]) -> Result<usize> {
        one_each("periodicities", periodic.len(), dims)?;
        let (size, ranks) = (dims.iter().try_fold(1usize, |size, &dim| size.checked_mul(dim)), self.size());
        let refuse = || {
            Error::invalid(format_args!("a grid of {dims:?} must have from 1 to {ranks} ranks, which is all there are"))
        };
        size.filter(|size| (1..=ranks).contains(size)).ok_or_else(refuse)
    }
}

fn one_each(what: &str, count: usize, dims: &[usize]) -> Result<()> {
    let dims = dims.len();
    if count == dims {
        Ok(())
    } else {
        Err(Error::invalid(format_args!("there are {count} {what} for {dims} dimensions")))
    }
}

impl<E: Endpoint> Cart<E> {
    /// How many ranks it has along each dimension.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// Whether each wraps round.
    pub fn periodic(&self) -> &[bool] {
        &self.periodic
    }

    /// Where this rank is.
    pub fn coords(&self) -> Vec<usize> {
        self.coords_of(self.rank()).expect("it is on the grid")
    }

    /// Where a rank is, if there is such a rank.
    pub fn coords_of(&self, rank: usize) -> Option<Vec<usize>> {
        let coord = |dim: usize| rank / self.dims[dim + 1..].iter().product::<usize>() % self.dims[dim];
        (rank < self.size()).then(|| (0..self.dims.len()).map(coord).collect())
    }

    /// The rank at these coordinates, unless they are past an edge that does not wrap round, or are too few or too many.
    pub fn rank_at(&self, coords: &[isize]) -> Option<usize> {
        one_each("coordinates", coords.len(), &self.dims).ok()?;
        coords.iter().zip(&self.dims).zip(&self.periodic).try_fold(0, |rank, ((&coord, &dim), &wraps)| {
            let wrapped = coord.rem_euclid(dim.cast_signed());
            (wraps || wrapped == coord).then(|| rank * dim + wrapped.cast_unsigned())
        })
    }

    /// The ranks that are `steps` back and `steps` on along one dimension: in a shift, the source and the destination.
    ///
    /// # Panics
    ///
    /// If there is no such dimension.
    pub fn shift(&self, dim: usize, steps: isize) -> (Option<usize>, Option<usize>) {
        let moved = |steps: isize| {
            let mut coords = Vec::from_iter(self.coords().into_iter().map(usize::cast_signed));
            coords[dim] = coords[dim].checked_add(steps)?;
            self.rank_at(&coords)
        };
        (steps.checked_neg().and_then(moved), moved(steps))
    }

    /// Sends to the rank `steps` on, and receives from the one as many back, where there are such ranks.
    pub fn send_recv_shift<T: Element>(
        &self,
        dim: usize,
        steps: isize,
        tag: u32,
        data: &[T],
        into: &mut [T],
    ) -> Result<Option<Status>> {
        match self.shift(dim, steps) {
            (Some(from), Some(to)) => self.send_recv(to, tag, data, from, tag, into).map(Some),
            (Some(from), None) => self.recv(from, tag, into).map(Some),
            (None, to) => to.map_or(Ok(()), |to| self.send(to, tag, data)).and(Ok(None)),
        }
    }

    /// The grid of the ranks that differ from this one only in the dimensions that are `kept`. All ranks must call it.
    pub fn sub(&self, kept: &[bool]) -> Result<Self> {
        self.call("sub", || one_each("choices", kept.len(), &self.dims))?;
        let dropped = self.coords().into_iter().zip(&self.dims).zip(kept).filter(|(_, kept)| !**kept);
        let color = dropped.fold(0, |color, ((coord, dim), _)| color * dim + coord);
        let comm = self.split(color as u32, 0)?.expect("it has a color");
        let kept = self.dims.iter().zip(&self.periodic).zip(kept).filter(|(_, kept)| **kept);
        let (dims, periodic) = kept.map(|((&dim, &wraps), _)| (dim, wraps)).unzip();
        Ok(Self { comm, dims, periodic })
    }
}

impl<E: Endpoint> Deref for Cart<E> {
    type Target = Comm<E>;

    fn deref(&self) -> &Comm<E> {
        &self.comm
    }
}

/// The `count` dimensions, as nearly equal as can be and the greatest first, of a grid of just `ranks` ranks.
///
/// ```
/// assert_eq!(nearwire_comm::balanced_dims(12, 2), [4, 3]);
/// assert_eq!(nearwire_comm::balanced_dims(72, 2), [9, 8]);
/// assert_eq!(nearwire_comm::balanced_dims(2_147_483_647, 3), [2_147_483_647, 1, 1]);
/// ```
///
/// # Panics
///
/// If there is no such grid, because `ranks` is zero, or `count` is and `ranks` is not one.
pub fn balanced_dims(ranks: usize, count: usize) -> Vec<usize> {
    fn within(ranks: usize, count: u32, divisors: &[usize]) -> Option<Vec<usize>> {
        if ranks == 1 {
            return Some(vec![1; count as usize]);
        }
        let is_enough =
            |first: usize| ranks.is_multiple_of(first) && first.checked_pow(count).is_none_or(|it| it >= ranks);
        (0..divisors.len()).filter(|&at| is_enough(divisors[at])).find_map(|at| {
            Some([vec![divisors[at]], within(ranks / divisors[at], count - 1, &divisors[..=at])?].concat())
        })
    }
    let lesser = (1..=ranks.isqrt()).filter(|&divisor| ranks.is_multiple_of(divisor));
    let divisors = BTreeSet::from_iter(lesser.flat_map(|it| [it, ranks / it]).filter(|&it| it > 1));
    within(ranks, count as u32, &Vec::from_iter(divisors)).expect("there is no such grid")
}
