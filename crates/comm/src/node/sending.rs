//! Sends: a small message at once, or its envelope first; a large one by the endpoint's offer, which is an envelope too.

use nearwire_core::{Endpoint, Error, MAX_SEND, Operations, Peer, Rejected, Result};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, IntoBytes};

use super::operations::{Arrived, Memory, Op, Stage, Started};
use super::partners::{Outgoing, cost};
use super::{Node, State};
use crate::matching::Label;
use crate::wire::{Envelope, Header, OpId};

impl<E: Endpoint> Node<E> {
    /// `label` has the destination's rank. A synchronous send is over only once its receive has matched it.
    #[inline(always)]
    pub(crate) fn start_send(&mut self, label: Label, memory: Memory, is_synchronous: bool) -> Result<Started> {
        if !is_synchronous && self.send_quickly(label, memory.bytes()) {
            return Ok(Started::Done(Arrived::new(label, memory.len())));
        }
        self.queue_send(label, memory, is_synchronous).map(Started::Open)
    }

    #[inline(never)]
    fn queue_send(&mut self, label: Label, memory: Memory, is_synchronous: bool) -> Result<OpId> {
        self.outlook(label)?;
        let id = self.state.ops.insert(label, memory, Stage::Queued { is_synchronous });
        self.state.partners.post(label.rank, Outgoing::Send(id));
        self.state.send_stirred(&mut self.endpoint);
        Ok(id)
    }
}

impl State {
    #[inline]
    pub(super) fn send_stirred(&mut self, ops: &mut impl Operations) {
        while let Some(rank) = self.partners.stirred.pop() {
            self.send_outbox(ops, rank);
        }
    }

    #[inline(never)]
    pub(super) fn send_outbox(&mut self, ops: &mut impl Operations, rank: u32) {
        while let Some(partner) =
            self.partners.get_mut(rank).filter(|it| it.has_something_due() && ops.has_room(it.peer))
        {
            let (peer, outgoing) = (partner.peer, partner.outbox.pop_front());
            self.has_unpushed = true;
            match outgoing {
                Some(Outgoing::Send(id)) => self.transmit(ops, peer, id),
                Some(Outgoing::Data(id, receive)) => {
                    let Some(Op { label, memory, stage: Stage::Announced, .. }) = self.ops.get(id) else {
                        partner.outbox.push_front(Outgoing::Control(Header::Withdrawn(receive), Vec::new()));
                        continue;
                    };
                    ops.set_class(label.context.class());
                    let sent = ops.send(peer, Header::Data(receive).encode(), memory.bytes());
                    self.ops.finish(id, sent.map(|()| Arrived::new(*label, memory.len())));
                }
                // There is room, so it can fail only with the connection, whose end follows.
                Some(Outgoing::Control(header, body)) => drop(ops.send(peer, header.encode(), &body)),
                None => {}
            }
        }
    }

    /// Sends a queued send, unless that has been cancelled. There is room.
    fn transmit(&mut self, ops: &mut impl Operations, peer: Peer, id: OpId) {
        let Some(op @ &mut Op { label, stage: Stage::Queued { is_synchronous }, .. }) = self.ops.get_mut(id) else {
            return;
        };
        let Some(partner) = self.partners.get_mut(label.rank) else { return };
        let (len, whole) = (op.memory.len(), Header::Message(label.context, label.tag).encode());
        ops.set_class(label.context.class());
        let outcome = if len > MAX_SEND {
            let offered = ops.send_owned(peer, whole, op.memory.lend(), id.into());
            offered
                .map(|()| Stage::lent(peer))
                .map_err(|Rejected { error, value }| (op.memory.take_back(Some(value)), error).1)
        } else if is_synchronous || cost(len) > partner.budget {
            let envelope = Envelope { len: U64::new(len as u64), send: U64::new(id.0) };
            ops.send(peer, Header::Envelope(label.context, label.tag).encode(), envelope.as_bytes())
                .map(|()| Stage::Announced)
        } else {
            partner.budget -= cost(len);
            ops.send(peer, whole, op.memory.bytes()).map(|()| Stage::Done(Ok(Arrived::new(label, len))))
        };
        match outcome.unwrap_or_else(|error| Stage::Done(Err(error))) {
            Stage::Done(outcome) => self.ops.finish(id, outcome),
            stage => op.stage = stage,
        }
    }

    /// The receiver has answered an envelope.
    pub(super) fn on_matched(&mut self, rank: u32, send: OpId, body: &[u8]) {
        let is_open =
            self.ops.get(send).is_some_and(|op| matches!(op.stage, Stage::Announced) && op.label.rank == rank);
        match U64::read_from_bytes(body).map(|receive| OpId(receive.get())) {
            Ok(receive) if is_open => self.partners.post(rank, Outgoing::Data(send, receive)),
            Ok(receive) => self.partners.post(rank, Outgoing::Control(Header::Withdrawn(receive), Vec::new())),
            Err(_) if is_open => self.ops.finish(send, Err(Error::Declined)),
            Err(_) => {}
        }
    }
}
