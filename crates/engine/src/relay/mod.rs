//! For links: large messages that the sender copies to the receiver.
//!
//! The receiver *pulls* a transfer, and the sender answers with its bytes in *pieces*. A link carries [`Request`]s and
//! [`Label`]led pieces reliably and in order, and need not look inside either.
//!
//! Waiting for each pull would idle the medium for a round trip, so a sender may send the *head* of its next transfer
//! unasked. A receiver that has named no buffer by then throws it away and says so, and the sender grows more careful.

mod exports;
mod imports;
pub mod record;

pub use exports::Exports;
pub use imports::Imports;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::link::TransferId;

/// What a receiver tells a sender: a transfer's id, and whether it is pulled or its head was missed.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub struct Request(U64);

impl Request {
    fn new(id: TransferId, is_miss: bool) -> Self {
        Self(U64::new(id.0 << 1 | u64::from(is_miss)))
    }

    fn id(self) -> TransferId {
        TransferId(self.0.get() >> 1)
    }

    fn is_miss(self) -> bool {
        self.0.get() & 1 != 0
    }
}

/// Says whose bytes a piece has, and from where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Label {
    id: U64,
    offset: U64,
}

impl Label {
    /// The transfer.
    pub fn id(self) -> TransferId {
        TransferId(self.id.get())
    }

    /// Where in it the piece starts.
    pub fn offset(self) -> usize {
        self.offset.get() as usize
    }

    /// The label of what follows the first `len` bytes.
    pub fn after(self, len: usize) -> Self {
        Self { offset: U64::new(self.offset.get().wrapping_add(len as u64)), ..self }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use nearwire_core::Peer;

    use super::*;
    use crate::link::{Event, Source, Ticket};

    /// However late or in whatever order buffers are named, each gets its own bytes, and little is sent twice.
    #[test]
    fn every_fetch_gets_its_bytes() {
        for seed in 0..500 {
            let (mut rng, peer) = (fastrand::Rng::with_seed(seed), Peer::unique(0));
            let payloads: Vec<Vec<u8>> =
                (0..40).map(|_| (0..rng.usize(1..300)).map(|_| rng.u8(..)).collect()).collect();
            let (mut exports, mut imports) = (Exports::new(100), Imports::default());
            let (mut pieces, mut requests, mut offered) = (VecDeque::new(), VecDeque::new(), Vec::new());
            let (mut exposed, mut fetched, mut sent, eagerness) = (0, 0, 0, rng.u8(1..));
            for step in 0.. {
                assert!(step < 1_000_000, "seed {seed} stalled");
                match rng.u8(..5) {
                    0 if exposed < payloads.len() => {
                        exports.expose(TransferId(exposed as u64), payloads[exposed].clone().into(), ());
                        offered.push(exposed);
                        exposed += 1;
                    }
                    1 if !offered.is_empty() && rng.u8(..) < eagerness => {
                        let at = offered.remove(if rng.u8(..8) == 0 { rng.usize(..offered.len()) } else { 0 });
                        let source =
                            Source { id: TransferId(at as u64), len: payloads[at].len(), ticket: Ticket::default() };
                        imports.fetch(source, vec![0u8; source.len].into());
                    }
                    2 => {
                        let Some((label, bytes)) = exports.due(rng.usize(1..80)) else { continue };
                        pieces.push_back((label, bytes.to_vec()));
                        sent += bytes.len();
                        exports.advance(label, bytes.len());
                    }
                    3 => {
                        let Some((label, bytes)) = pieces.pop_front() else { continue };
                        let Some(Event::Fetched { id, buffer, .. }) = imports.on_piece(peer, label, &bytes).unwrap()
                        else {
                            continue;
                        };
                        assert_eq!(*buffer.unwrap(), payloads[id.0 as usize], "seed {seed}");
                        requests.push_back(Err(id));
                        fetched += 1;
                    }
                    _ => {
                        imports.ask(|request| (requests.push_back(Ok(request)), true).1);
                        requests
                            .pop_front()
                            .map(|it| it.map(|it| exports.on_request(it)).map_err(|id| exports.retract(peer, id)));
                    }
                }
                if fetched == payloads.len() {
                    break;
                }
            }
            assert!(2 * sent < 3 * payloads.iter().map(Vec::len).sum::<usize>(), "seed {seed}");
        }
    }
}
