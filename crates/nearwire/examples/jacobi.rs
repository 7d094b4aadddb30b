//! Relaxes a heated plate by Jacobi's method, on a grid of ranks that exchange halos. Its answer is the one-rank answer, bit
//! for bit, which it checks.
//!
//! `nearwire run -n 4 -- target/release/examples/jacobi [CELLS [SWEEPS]]`, or under `mpiexec`, or alone.

use std::env;
use std::ops::Range;

use nearwire::comm::{BitXor, Cart, Max, balanced_dims};
use nearwire::{AnyEndpoint, Error, Result, World};

/// This rank's cells, with a halo of one all round.
struct Block {
    rows: Range<usize>,
    columns: Range<usize>,
    cells: Vec<Vec<f64>>,
}

impl Block {
    fn new(grid: &Cart<AnyEndpoint>, side: usize) -> Self {
        let share = |dim: usize| {
            let (nth, of) = (grid.coords()[dim], grid.dims()[dim]);
            nth * side / of..(nth + 1) * side / of
        };
        let (rows, columns) = (share(0), share(1));
        let mut cells = vec![vec![0.0; columns.len() + 2]; rows.len() + 2];
        if rows.start == 0 {
            cells[0].fill(100.0);
        }
        Self { rows, columns, cells }
    }

    /// Sends its four edges, and fills the halo wherever there is a neighbour.
    fn exchange(&mut self, grid: &Cart<AnyEndpoint>) -> Result<()> {
        let (height, width) = (self.rows.len(), self.columns.len());
        let ((up, down), (left, right)) = (grid.shift(0, 1), grid.shift(1, 1));
        let column = |at: usize| Vec::from_iter(self.cells.iter().map(|row| row[at]));
        let (edges, mut sides) = ([column(1), column(width)], [column(0), column(width + 1)]);
        let ([top, inner @ .., bottom], [west, east]) = (&mut self.cells[..], &mut sides) else { unreachable!() };
        grid.scope(|scope| {
            let faces = [
                (up, &inner[0], top),
                (down, &inner[height - 1], bottom),
                (left, &edges[0], west),
                (right, &edges[1], east),
            ];
            for (face, (neighbour, edge, halo)) in (0..).zip(faces) {
                if let Some(neighbour) = neighbour {
                    scope.recv(neighbour, face ^ 1, halo)?;
                    scope.send(neighbour, face, edge)?;
                }
            }
            Ok(())
        })?;
        for (at, row) in self.cells.iter_mut().enumerate() {
            (row[0], row[width + 1]) = (sides[0][at], sides[1][at]);
        }
        Ok(())
    }

    /// Returns the greatest change.
    fn sweep(&mut self) -> f64 {
        let (old, mut change) = (self.cells.clone(), 0.0f64);
        for (y, x) in self.inside() {
            self.cells[y][x] = (old[y - 1][x] + old[y + 1][x] + old[y][x - 1] + old[y][x + 1]) / 4.0;
            change = change.max((self.cells[y][x] - old[y][x]).abs());
        }
        change
    }

    fn inside(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (height, width) = (self.rows.len(), self.columns.len());
        (1..=height).flat_map(move |y| (1..=width).map(move |x| (y, x)))
    }

    /// Depends on every bit of every cell, and on where it is.
    fn checksum(&self, side: usize) -> u64 {
        let place = |y: usize, x: usize| ((self.rows.start + y) * side + self.columns.start + x) as u64;
        self.inside().fold(0, |sum, (y, x)| sum ^ self.cells[y][x].to_bits().wrapping_mul(2 * place(y, x) + 1))
    }
}

/// Returns the last sweep's greatest change, and the plate's checksum.
fn solve(comm: &World, side: usize, sweeps: usize) -> Result<(f64, u64)> {
    let dims = balanced_dims(comm.size(), 2);
    if side < dims[0] {
        return Err(Error::invalid(format_args!("a side of {side} cells is too short for {dims:?} ranks")));
    }
    let grid = comm.cart(&dims, &[false; 2])?.expect("the grid has every rank");
    let (mut block, mut change) = (Block::new(&grid, side), [0.0]);
    for _ in 0..sweeps {
        block.exchange(&grid)?;
        grid.allreduce(&[block.sweep()], &mut change, Max)?;
    }
    let mut checksum = [block.checksum(side)];
    grid.allreduce_in_place(&mut checksum, BitXor).map(|()| (change[0], checksum[0]))
}

fn main() -> Result<()> {
    let number = |nth, default| env::args().nth(nth).map_or(Ok(default), |text| text.parse().map_err(Error::other));
    let (side, sweeps, world) = (number(1, 96)?, number(2, 200)?, nearwire::join()?);
    let (change, checksum) = solve(&world, side, sweeps)?;
    if world.rank() == 0 {
        assert_eq!(solve(&world.alone(), side, sweeps)?, (change, checksum), "one rank finds another answer");
        println!("{} ranks: last change {change:.6}, checksum {checksum:016x}, as on one rank", world.size());
    }
    world.leave()
}
