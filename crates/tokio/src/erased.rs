//! Any endpoint behind one type, so that a program's handles name no transport.

use std::io::IoSlice;

use nearwire_core::{Endpoint, MAX_SEND, Operations, Peer, Result};

use crate::state::Board;

/// The calls of an [`Endpoint`] that `dyn Operations` lacks. Callbacks are still dispatched statically.
pub(crate) trait Erased: Operations + Send {
    fn progress(&mut self, board: &mut Board) -> Result<usize>;

    fn arm(&mut self) -> Result<bool>;

    /// Sends as much of `parts` as one small message holds, and returns how much that is.
    fn send_gathered(&mut self, to: Peer, tag: u64, parts: &[IoSlice<'_>]) -> Result<usize>;
}

impl<E: Endpoint + Send> Erased for E {
    fn progress(&mut self, board: &mut Board) -> Result<usize> {
        Endpoint::progress(self, board)
    }

    fn arm(&mut self) -> Result<bool> {
        Endpoint::arm(self)
    }

    fn send_gathered(&mut self, to: Peer, tag: u64, parts: &[IoSlice<'_>]) -> Result<usize> {
        let len = parts.iter().fold(0, |len, part| MAX_SEND.min(len + part.len()));
        let gather = |mut room: &mut [u8]| {
            for part in parts {
                let (filled, rest) = room.split_at_mut(part.len().min(room.len()));
                filled.copy_from_slice(&part[..filled.len()]);
                room = rest;
            }
        };
        self.send_with(to, tag, len, gather).map(|()| len)
    }
}
