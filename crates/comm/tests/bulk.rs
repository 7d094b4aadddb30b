//! Reductions whose operands are several elements wide.

use nearwire_comm::{BulkReduction, threads};
use nearwire_core::{Config, Key, Result};

/// An operand is a row that starts with its length. The rest of it is the last rank's.
struct LastRow(usize);

impl BulkReduction<u32> for LastRow {
    fn width(&self) -> usize {
        self.0
    }

    fn combine_all(&self, results: &mut [u32], others: &[u32], results_are_lower: bool) {
        assert!(others.chunks(self.0).all(|row| row[0] as usize == row.len()), "a row was cut");
        if results_are_lower {
            results.copy_from_slice(others);
        }
    }
}

#[test]
fn long_reductions_are_cut_only_between_operands() -> Result<()> {
    let config = Config::default().with_key(Key::random()?);
    for (width, rows) in [(7, 1001), (5000, 1), (3001, 3)] {
        let data_of = |rank: usize| [vec![width as u32], vec![rank as u32; width - 1]].concat().repeat(rows);
        let results = threads(
            5,
            || nearwire_shm::open(&config),
            |world| {
                let mut data = data_of(world.rank());
                world.allreduce_in_place(&mut data, LastRow(width)).map(|()| data)
            },
        )?;
        assert!(results.iter().all(|data| *data == data_of(4)));
    }
    Ok(())
}
