//! The receiver's side of large messages.

use std::collections::VecDeque;

use nearwire_core::stats::Path;
use nearwire_core::{PayloadMut, Token};
use rustc_hash::FxHashMap;

use super::frame::Envelope;
use crate::link::{Source, Ticket, TransferId};

/// An offer that has arrived, and that its sender has had no answer to.
#[derive(Debug)]
pub(crate) struct Arrival {
    pub(crate) envelope: Envelope,
    pub(crate) source: Source,
    pub(crate) stage: Stage,
}

#[derive(Debug)]
pub(crate) enum Stage {
    /// It waits for the program to say where it goes.
    Offered,
    /// The link is filling the program's buffer.
    Landing(Token),
    /// It is to go to `on_recv`, after earlier deliveries.
    Due,
    /// The link is filling a buffer for `on_recv`.
    Delivering,
    /// It is ready for `on_recv`.
    Ready(PayloadMut, Path),
}

impl Stage {
    /// Whether the link has a buffer for it, and so owes an event.
    pub(crate) fn is_fetching(&self) -> bool {
        matches!(self, Self::Landing(_) | Self::Delivering)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Arrivals {
    next_to_arrive: TransferId,
    next_to_present: TransferId,
    open: FxHashMap<TransferId, Arrival>,
    /// Messages on their way to `on_recv`, which later ones must not pass. Any but the first may have gone.
    deliveries: VecDeque<TransferId>,
}

impl Arrivals {
    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    #[inline]
    pub(crate) fn is_delivering(&self) -> bool {
        !self.deliveries.is_empty()
    }

    /// Notes an offer as soon as it arrives, so that it can be revoked while it waits its turn.
    pub(crate) fn on_offer(&mut self, envelope: Envelope, ticket: Ticket) {
        let source = Source { id: self.next_to_arrive, len: envelope.len, ticket };
        self.next_to_arrive.0 += 1;
        self.open.insert(source.id, Arrival { envelope, source, stage: Stage::Offered });
    }

    /// The offer whose turn has come, unless it was revoked.
    pub(crate) fn present(&mut self) -> Option<TransferId> {
        let id = self.next_to_present;
        self.next_to_present.0 += 1;
        self.open.contains_key(&id).then_some(id)
    }

    pub(crate) fn get_mut(&mut self, id: TransferId) -> Option<&mut Arrival> {
        self.open.get_mut(&id)
    }

    pub(crate) fn remove(&mut self, id: TransferId) -> Option<Arrival> {
        let arrival = self.open.remove(&id);
        while self.deliveries.front().is_some_and(|first| !self.open.contains_key(first)) {
            self.deliveries.pop_front();
        }
        arrival
    }

    pub(crate) fn deliver(&mut self, id: TransferId) {
        if let Some(arrival) = self.open.get_mut(&id) {
            arrival.stage = Stage::Due;
            self.deliveries.push_back(id);
        }
    }

    /// The message that `on_recv` must get next, if it is a large one. It stays next until it is removed.
    pub(crate) fn next_delivery(&mut self) -> Option<&mut Arrival> {
        self.open.get_mut(self.deliveries.front()?)
    }

    /// The offers whose stage passes `test`.
    pub(crate) fn select(&self, test: impl Fn(&Stage) -> bool) -> Vec<TransferId> {
        self.open.iter().filter(|(_, arrival)| test(&arrival.stage)).map(|(&id, _)| id).collect()
    }
}
