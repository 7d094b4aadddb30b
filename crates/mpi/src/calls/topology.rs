//! Cartesian topologies.

use nearwire::comm::balanced_dims;

use super::prelude::*;
use crate::communicator::{Shape, rank_among};

/// A number of dimensions, or the ranks along one.
fn dimension(value: c_int, name: &'static str) -> Result<usize> {
    value.try_into().or_else(|_| fail!(MPI_ERR_DIMS, "{name} is {value}, and cannot be negative"))
}

fn flags(flags: &[c_int]) -> Vec<bool> {
    flags.iter().map(|&flag| flag != 0).collect()
}

fn read_grid(ndims: c_int, dims: Array<c_int>, periods: Array<c_int>) -> Result<(Vec<usize>, Vec<bool>)> {
    let count = dimension(ndims, "ndims")?;
    let dims = dims.slice(count, "dims")?.iter().map(|&dim| dimension(dim, "one of dims"));
    Ok((dims.collect::<Result<_>>()?, flags(periods.slice(count, "periods")?)))
}

/// Writes a value for each dimension, to an array that has room for `maxdims`.
fn tell<T: Copy + Into<usize>>(
    values: &[T],
    maxdims: c_int,
    array: Array<Cell<c_int>>,
    name: &'static str,
) -> Result<()> {
    let count = values.len();
    if dimension(maxdims, "maxdims")? < count {
        return fail!(MPI_ERR_ARG, "maxdims is {maxdims}, and the grid has {count} dimensions");
    }
    array.slice(count, name)?.iter().zip(values).for_each(|(place, &value)| place.set(value.into() as c_int));
    Ok(())
}

calls!(
    fn MPI_Dims_create(nnodes: c_int, ndims: c_int, dims: Array<Cell<c_int>>) -> Result<()> {
        let dims = dims.slice(dimension(ndims, "ndims")?, "dims")?;
        let (open, fixed): (Vec<_>, Vec<_>) = dims.iter().partition(|dim| dim.get() == 0);
        let mut left = dimension(nnodes, "nnodes")?;
        for dim in fixed {
            let dim = dimension(dim.get(), "one of dims")?;
            left = if left.is_multiple_of(dim) { left / dim } else { 0 };
        }
        if left == 0 || (open.is_empty() && left > 1) {
            return fail!(MPI_ERR_DIMS, "no grid of {nnodes} ranks has the dimensions that are given");
        }
        open.iter().zip(balanced_dims(left, open.len())).for_each(|(place, dim)| place.set(dim as c_int));
        Ok(())
    }

    /// Ranks keep their order, whatever reorder is.
    fn MPI_Cart_create(
        comm_old: Communicator,
        ndims: c_int,
        dims: Array<c_int>,
        periods: Array<c_int>,
        _reorder: bool,
        comm_cart: Out<MPI_Comm>,
    ) -> Result<()> {
        let (dims, periodic) = read_grid(ndims, dims, periods)?;
        comm_old
            .adopt(comm_old.cart(&dims, &periodic)?.map(|grid| Shape::Grid(grid.into())))
            .map(|handle| comm_cart.set(handle))
    }

    fn MPI_Cart_map(
        comm: Communicator,
        ndims: c_int,
        dims: Array<c_int>,
        periods: Array<c_int>,
        newrank: Out<c_int>,
    ) -> Result<()> {
        let (dims, periodic) = read_grid(ndims, dims, periods)?;
        newrank.set(comm.cart_rank(&dims, &periodic)?.map_or(MPI_UNDEFINED, |rank| rank as c_int));
        Ok(())
    }

    fn MPI_Cart_sub(comm: Communicator, remain_dims: Array<c_int>, newcomm: Out<MPI_Comm>) -> Result<()> {
        let grid = comm.grid()?;
        let made = grid.sub(&flags(remain_dims.slice(grid.dims().len(), "remain_dims")?))?;
        comm.adopt(Some(Shape::Grid(made.into()))).map(|handle| newcomm.set(handle))
    }

    fn MPI_Topo_test(comm: Communicator, status: Out<c_int>) -> Result<()> {
        status.set(comm.grid().map_or(MPI_UNDEFINED, |_| MPI_CART));
        Ok(())
    }

    fn MPI_Cartdim_get(comm: Communicator, ndims: Out<c_int>) -> Result<()> {
        comm.grid().map(|grid| ndims.set(grid.dims().len() as c_int))
    }

    fn MPI_Cart_get(
        comm: Communicator,
        maxdims: c_int,
        dims: Array<Cell<c_int>>,
        periods: Array<Cell<c_int>>,
        coords: Array<Cell<c_int>>,
    ) -> Result<()> {
        let grid = comm.grid()?;
        tell(grid.dims(), maxdims, dims, "dims")?;
        tell(grid.periodic(), maxdims, periods, "periods")?;
        tell(&grid.coords(), maxdims, coords, "coords")
    }

    fn MPI_Cart_rank(comm: Communicator, coords: Array<c_int>, rank: Out<c_int>) -> Result<()> {
        let grid = comm.grid()?;
        let coords = Vec::from_iter(coords.slice(grid.dims().len(), "coords")?.iter().map(|&coord| coord as isize));
        let Some(found) = grid.rank_at(&coords) else {
            return fail!(MPI_ERR_ARG, "{coords:?} is past an edge of the grid of {:?}", grid.dims());
        };
        rank.set(found as c_int);
        Ok(())
    }

    fn MPI_Cart_coords(comm: Communicator, rank: c_int, maxdims: c_int, coords: Array<Cell<c_int>>) -> Result<()> {
        let found = comm.grid()?.coords_of(rank_among(comm.size(), rank, MPI_ERR_RANK)?);
        tell(&found.expect("it is on the grid"), maxdims, coords, "coords")
    }

    fn MPI_Cart_shift(
        comm: Communicator,
        direction: c_int,
        disp: c_int,
        rank_source: Out<c_int>,
        rank_dest: Out<c_int>,
    ) -> Result<()> {
        let grid = comm.grid()?;
        let count = grid.dims().len();
        if direction as usize >= count {
            return fail!(MPI_ERR_ARG, "direction is {direction}, and the grid has {count} dimensions");
        }
        let (source, dest) = grid.shift(direction as usize, disp as isize);
        rank_source.set(source.map_or(MPI_PROC_NULL, |rank| rank as c_int));
        rank_dest.set(dest.map_or(MPI_PROC_NULL, |rank| rank as c_int));
        Ok(())
    }
);
