//! The sender's side: payloads that the peer may read, and the copying that it asks for.

use std::sync::atomic::Ordering;

use nearwire_core::{Error, Payload, Result};
use nearwire_engine::link::{Ticket, TransferId};
use rustc_hash::FxHashMap;

use super::Whereabouts;
use crate::chunks::{Chunks, Spot};
use crate::foreign::Foreign;
use crate::note::{Leg, Note};
use crate::wire::Wire;

/// Short enough that the receiver starts soon, and long enough that a slot's round trip does not show.
const PIECE: usize = 32 << 10;
/// A leg's first pieces grow from this, since the receiver idles until the first is written.
const FIRST_PIECE: usize = 8 << 10;
/// Bounds one call's work, when the receiver keeps up.
const PIECES_PER_POLL: usize = 32;

struct Exposed {
    payload: Payload,
    /// Whether the peer was given the memory itself.
    mapped: bool,
}

#[derive(Default)]
pub(crate) struct Exports {
    exposed: FxHashMap<TransferId, Exposed>,
    /// What is left of the leg that the peer has pulled, and the length of its next piece.
    relay: Option<(Leg, usize)>,
}

impl Exports {
    pub(crate) fn expose(&mut self, id: TransferId, payload: Payload, chunks: &mut Chunks) -> Ticket {
        let spot = payload.location().and_then(|location| chunks.give(location));
        let whereabouts = Whereabouts { address: payload.as_ptr().expose_provenance(), spot: spot.unwrap_or_default() };
        self.exposed.insert(id, Exposed { payload, mapped: spot.is_some() });
        whereabouts.into()
    }

    pub(crate) fn retract(&mut self, id: TransferId) -> Option<Payload> {
        self.relay.take_if(|(leg, _)| leg.id == id);
        self.exposed.remove(&id).map(|exposed| exposed.payload)
    }

    /// Takes everything back, but for what the peer has mapped and may go on reading.
    pub(crate) fn abandon(self) -> impl Iterator<Item = (TransferId, Option<Payload>)> {
        let mut exposed: Vec<_> = self.exposed.into_iter().collect();
        exposed.sort_unstable_by_key(|&(id, _)| id);
        exposed.into_iter().map(|(id, Exposed { payload, mapped })| {
            payload.location().filter(|_| mapped).inspect(|location| location.forfeit());
            (id, (!mapped).then_some(payload))
        })
    }

    /// The bytes of a leg, unless its transfer is over: a note can be overtaken by the stream.
    fn bytes(&self, leg: Leg) -> Result<Option<&[u8]>> {
        let Some(exposed) = self.exposed.get(&leg.id) else { return Ok(None) };
        let bytes = exposed.payload.get(leg.offset..).and_then(|rest| rest.get(..leg.len));
        bytes.map(Some).ok_or(Error::Protocol("it asked for bytes outside a message"))
    }

    pub(crate) fn on_pull(&mut self, leg: Leg) -> Result<()> {
        self.relay = self.bytes(leg)?.map(|_| (leg, FIRST_PIECE));
        Ok(())
    }

    pub(crate) fn on_help(
        &self,
        leg: Leg,
        spot: Spot,
        wire: &mut Wire,
        chunks: &mut Chunks,
        foreign: &Foreign,
    ) -> Result<()> {
        let Some(bytes) = self.bytes(leg)? else { return Ok(()) };
        let claim = wire.writer.ring().claim();
        let claim = || claim.compare_exchange(leg.serial, 0, Ordering::Acquire, Ordering::Relaxed).is_ok();
        let has_helped = match spot.address() {
            Some(address) => foreign.fill(address, bytes, claim),
            None => chunks.view(spot, leg.len).filter(|_| claim()).map(|destination| destination.fill(bytes)).is_some(),
        };
        if has_helped {
            wire.send(Note::Helped(leg.serial));
        }
        Ok(())
    }

    pub(crate) fn is_relaying(&self) -> bool {
        self.relay.is_some()
    }

    /// Puts what fits of the pulled leg in the ring. Returns whether any did.
    pub(crate) fn relay(&mut self, wire: &mut Wire) -> bool {
        let Some((leg, piece)) = &mut self.relay else { return false };
        let (payload, before) = (&self.exposed[&leg.id].payload, leg.len);
        for _ in 0..PIECES_PER_POLL {
            let len = leg.len.min(*piece);
            if len == 0 || !wire.try_send(Note::Piece(leg.serial), &payload[leg.offset..][..len]) {
                break;
            }
            (leg.offset, leg.len, *piece) = (leg.offset + len, leg.len - len, PIECE.min(2 * len));
        }
        let left = leg.len;
        self.relay.take_if(|_| left == 0);
        left < before
    }
}
