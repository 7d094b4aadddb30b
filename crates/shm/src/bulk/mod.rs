//! Large messages. The receiver brings each over in legs, and chooses a route for every leg:
//!
//! | source | destination | route |
//! | --- | --- | --- |
//! | pool | `on_recv` | none: it is read in place |
//! | pool | pool | one copy, of which the sender may take half |
//! | pool | ordinary | one copy |
//! | any, in this process | any | one copy, of which the sender may take half |
//! | ordinary | any | a pipeline through the ring, or one copy by XPMEM or cross-memory attach: whichever has been faster |

mod exports;
mod imports;

pub(crate) use exports::Exports;
pub(crate) use imports::Imports;
use nearwire_engine::link::Ticket;

use crate::chunks::Spot;

/// Where an exposed payload is: in its owner's address space, and perhaps in its pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Whereabouts {
    pub(crate) address: usize,
    pub(crate) spot: Spot,
}

impl From<Whereabouts> for Ticket {
    fn from(Whereabouts { address, spot }: Whereabouts) -> Self {
        Self([address as u64, spot.chunk, spot.offset as u64])
    }
}

impl From<Ticket> for Whereabouts {
    fn from(Ticket([address, chunk, offset]): Ticket) -> Self {
        Self { address: address as usize, spot: Spot { chunk, offset: offset as usize } }
    }
}
