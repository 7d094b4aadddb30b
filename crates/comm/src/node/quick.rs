//! The usual small send and receive, which need no operation. Whatever else happens, they change nothing and say so.

use nearwire_core::provider::copy;
use nearwire_core::{Endpoint, MAX_SEND};

use super::operations::{Arrived, Memory};
use super::partners::cost;
use super::{Node, State};
use crate::matching::Label;
use crate::wire::{Context, Header};

/// The receive that a blocking call waits for, while no other is posted and no message is unexpected.
pub(super) enum Awaited {
    Nothing,
    Message { pattern: Label, room: Memory, element: usize },
    Arrived(Arrived),
}

/// Whether a receive would take a message of this length without an error.
#[inline(always)]
fn fits(len: usize, room: usize, element: usize) -> bool {
    len == room || (len < room && len.is_multiple_of(element))
}

impl<E: Endpoint> Node<E> {
    /// Sends a whole message now, if nothing is in the way. `label` has the destination's rank.
    #[inline(always)]
    pub(crate) fn send_quickly(&mut self, label: Label, bytes: &[u8]) -> bool {
        self.send_whole(label.rank, label.context, label.tag, bytes)
    }

    /// It has the endpoint's `send` in line, and so is kept out of line itself. A label would be passed through memory.
    #[inline(never)]
    fn send_whole(&mut self, rank: u32, context: Context, tag: u32, bytes: &[u8]) -> bool {
        let Some(partner) = self.state.partners.get_mut(rank).filter(|_| !self.state.communicators.are_troubled())
        else {
            return false;
        };
        let cost = cost(bytes.len());
        if !partner.is_ready || !partner.outbox.is_empty() || cost > partner.budget || bytes.len() > MAX_SEND {
            return false;
        }
        self.endpoint.set_class(context.class());
        let Ok(()) = self.endpoint.send(partner.peer, Header::Message(context, tag).encode(), bytes) else {
            return false;
        };
        (partner.budget, self.state.has_unpushed) = (partner.budget - cost, true);
        true
    }

    /// Takes the oldest unexpected message, if it is a recent one and is the one wanted.
    #[inline(always)]
    pub(super) fn take_quickly(&mut self, pattern: Label, room: &mut Memory, element: usize) -> Option<Arrived> {
        let state = &mut self.state;
        let (label, bytes) = state.recent.first()?;
        let len = bytes.len();
        if !pattern.accepts(label)
            || !fits(len, room.len(), element)
            || !state.unexpected.is_empty()
            || state.communicators.are_troubled()
        {
            return None;
        }
        copy(&mut room.bytes_mut()[..len], bytes);
        state.recent.pop(len);
        state.refund(&mut self.endpoint, label.rank, len);
        Some(Arrived::new(label, len))
    }

    /// The same; or if none is unexpected, waits for the next thing to happen, which may be the message.
    #[inline(always)]
    pub(crate) fn receive_quickly(&mut self, pattern: Label, mut room: Memory, element: usize) -> Option<Arrived> {
        let state = &mut self.state;
        if !state.recent.is_empty() {
            return self.take_quickly(pattern, &mut room, element);
        }
        let is_connected = state.partners.is_there(pattern.rank);
        let is_only = state.unexpected.is_empty() && state.posted.is_empty();
        if !is_connected || !is_only || room.len() > MAX_SEND || state.communicators.are_troubled() {
            return None;
        }
        state.awaited = Awaited::Message { pattern, room, element };
        self.wait(None);
        let Awaited::Arrived(arrived) = std::mem::replace(&mut self.state.awaited, Awaited::Nothing) else {
            return None;
        };
        self.state.refund(&mut self.endpoint, arrived.rank, arrived.len);
        Some(arrived)
    }
}

impl State {
    /// Gives a message to the awaited receive, if that takes it. None does that would overtake another.
    #[inline(always)]
    pub(super) fn deliver_quickly(&mut self, label: Label, bytes: &[u8]) -> bool {
        let Awaited::Message { pattern, room, element } = &mut self.awaited else { return false };
        let is_taken = pattern.accepts(label)
            && fits(bytes.len(), room.len(), *element)
            && self.recent.is_empty()
            && self.unexpected.is_empty();
        if is_taken {
            copy(&mut room.bytes_mut()[..bytes.len()], bytes);
            self.awaited = Awaited::Arrived(Arrived::new(label, bytes.len()));
        }
        is_taken
    }
}
