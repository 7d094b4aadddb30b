//! Fetching a large message by RDMA reads, straight from the sender's buffer into the receiver's.

#![expect(unsafe_code, reason = "hands the device a buffer that the operation owns")]

use std::collections::VecDeque;
use std::sync::Arc;

use nearwire_core::stats::Path;
use nearwire_core::{Payload, PayloadMut, Peer};
use nearwire_engine::link::{Event, Source, Ticket, TransferId};
use nearwire_engine::relay::Imports;

use crate::nic::Nic;
use crate::outbox::{Outbox, Serial};
use crate::sys::{Purpose, Region, Request};

/// The most reads that are outstanding. It is what most devices allow.
pub(crate) const MAX_READS: u8 = 16;
/// Long enough for a request's cost not to show, and short enough that a cancellation waits little.
pub(crate) const LONGEST_READ: usize = 1 << 20;

/// Says where a payload can be read. Without a region, it must be relayed.
pub(crate) fn ticket(payload: &Payload, region: Option<&Region>) -> Ticket {
    region.map_or(Ticket::default(), |region| Ticket([payload.as_ptr().addr() as u64, region.remote_key.into(), 1]))
}

struct Fetch {
    /// Absent until its turn comes, so that queued fetches pin nothing.
    region: Option<Arc<Region>>,
    into: PayloadMut,
    source: Source,
    asked: usize,
    last_read: Serial,
    is_cancelled: bool,
}

/// The outbox that its reads went to must be dropped before it is.
#[derive(Default)]
pub(crate) struct Reads {
    /// Fetches that need more reads, and those that only wait for them. Both are in order.
    queued: VecDeque<Fetch>,
    asked: VecDeque<Fetch>,
    outstanding: VecDeque<Serial>,
    most: usize,
    longest: usize,
}

impl Reads {
    pub(crate) fn new(most: u8, longest_message: usize) -> Self {
        Self { most: most.into(), longest: longest_message.min(LONGEST_READ), ..Self::default() }
    }

    pub(crate) fn fetch(&mut self, source: Source, into: PayloadMut) {
        let last_read = Serial::default();
        self.queued.push_back(Fetch { region: None, into, source, asked: 0, last_read, is_cancelled: false });
    }

    /// A fetch that the device has begun stops with the reads that are outstanding.
    pub(crate) fn cancel(&mut self, peer: Peer, id: TransferId) -> Option<Event> {
        let mut fetch = self.queued.remove(self.queued.iter().position(|fetch| fetch.source.id == id)?)?;
        fetch.is_cancelled = true;
        if self.outstanding.front().is_none_or(|&oldest| fetch.last_read < oldest) {
            return Some(fetch.end(peer));
        }
        self.asked.push_back(fetch);
        None
    }

    /// Adds the reads that may go now to the chain. Fetches that cannot be read go to the `relay`.
    pub(crate) fn advance(&mut self, outbox: &mut Outbox, relay: &mut Imports, nic: &mut Nic) {
        while self.outstanding.len() < self.most
            && outbox.has_queue_room()
            && let Some(mut fetch) = self.queued.pop_front()
        {
            let Source { len, ticket: Ticket([address, key, is_readable]), .. } = fetch.source;
            if fetch.region.is_none() && is_readable != 0 {
                fetch.region = nic.pinning.pin_whole(&fetch.into[..len], fetch.into.location(), Purpose::Land);
            }
            let Some(region) = &fetch.region else {
                relay.fetch(fetch.source, fetch.into);
                continue;
            };
            let part = fetch.into.part_mut(fetch.asked..len.min(fetch.asked + self.longest));
            let into = region.span(part.as_mut_ptr().expose_provenance(), part.len());
            let read = Request::Read { address: address.wrapping_add(fetch.asked as u64), key: key as u32 };
            // SAFETY: the fetch keeps its buffer, untouched, until its last read has completed or the outbox has gone.
            fetch.last_read = unsafe { outbox.request(read, &[into], nic) };
            outbox.signal(nic);
            self.outstanding.push_back(fetch.last_read);
            fetch.asked += into.len;
            if fetch.asked == len { self.asked.push_back(fetch) } else { self.queued.push_front(fetch) }
        }
    }

    #[inline]
    pub(crate) fn on_completed(&mut self, peer: Peer, serial: Serial, events: &mut VecDeque<Event>) {
        while self.outstanding.front().is_some_and(|&oldest| oldest <= serial) {
            self.outstanding.pop_front();
        }
        while self.asked.front().is_some_and(|fetch| fetch.last_read <= serial) {
            events.extend(self.asked.pop_front().map(|fetch| fetch.end(peer)));
        }
    }

    pub(crate) fn abandon(self, peer: Peer) -> impl Iterator<Item = Event> {
        self.asked.into_iter().chain(self.queued).map(move |fetch| Fetch { is_cancelled: true, ..fetch }.end(peer))
    }
}

impl Fetch {
    fn end(self, peer: Peer) -> Event {
        let path = (!self.is_cancelled).then_some(Path::ZeroCopy);
        Event::Fetched { peer, id: self.source.id, buffer: Some(self.into), path }
    }
}
