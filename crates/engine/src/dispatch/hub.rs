//! The part of an endpoint that callbacks can reach. Its methods are spread over the modules beside this one.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::BytesMut;
use nearwire_core::provider::copy;
use nearwire_core::sys::Origin;
use nearwire_core::{Address, Atomic, Buffer, Class, Config, Counter, Done, Error, Layout, Local, Offer, Operations};
use nearwire_core::{Payload, PayloadMut, Peer, PeerInfo, Place, Region, Rejected, Remote, RemoteKey, Result, Rights};
use nearwire_core::{Token, Transport, pool};
use rustc_hash::FxHashMap;

use super::connection::{Connections, Intake};
use super::mailbox::{Letter, Mailbox};
use super::regions::Regions;
use crate::control::{Call, Control};
use crate::link::{Backlog, Event, Link, TransferId};
use crate::protocol::frame::{Envelope, Outcome};

/// A callback that is owed.
#[derive(Debug)]
pub(super) enum Notice {
    Connected(Peer),
    /// Messages that had to wait may be able to go on.
    Unblocked(Peer),
    Room(Peer),
    Sent(Token, Done<Payload>),
    /// The sender hears its outcome only when the handler does.
    Landed(Token, Done<PayloadMut>, TransferId, Outcome),
    Put(Token, Done<Payload>),
    Got(Token, Done<PayloadMut>),
    Atomic(Token, Peer, Result<u64>),
    Revoked(Token, Option<Payload>),
    Flushed(Token, Peer, Result<()>),
    Closed(Peer, Result<()>),
}

#[derive(Debug)]
pub(super) struct Hub<L> {
    pub(super) link: L,
    pub(super) control: Control,
    pub(super) transport: Transport,
    /// The transports to try for each peer, in order. There are none if the link is just one.
    pub(super) choices: Vec<Transport>,
    pub(super) connections: Connections,
    /// The latest connection to each place.
    pub(super) by_place: FxHashMap<Place, Peer>,
    /// Connections that wait for the link to take their backlog, or to drain.
    pub(super) waiting: Vec<Peer>,
    /// Whether a connection has stopped packing only to give others their turn.
    pub(super) has_more_to_write: bool,
    pub(super) regions: Regions,
    /// The body of the order that is being read or written.
    pub(super) scratch: Vec<u8>,
    /// Memory that connections have only while they need it.
    pub(super) spare_backlogs: Vec<Backlog>,
    pub(super) spare_queue: BytesMut,
    pub(super) notices: VecDeque<Notice>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) config: Config,
    pub(super) class: Class,
    pub(super) origin: Origin,
    /// Once the endpoint is shutting down: whether every connection so far has closed cleanly.
    pub(super) shutdown: Option<Result<()>>,
}

impl<L: Link> Hub<L> {
    pub(super) fn new(
        link: L,
        control: Control,
        transport: Transport,
        choices: &[Transport],
        config: &Config,
    ) -> Result<Self> {
        let mailbox = Arc::new(Mailbox::new()?);
        control.signals().watch(mailbox.descriptor())?;
        Ok(Self {
            link,
            control,
            transport,
            choices: choices.to_vec(),
            connections: Connections::default(),
            by_place: FxHashMap::default(),
            waiting: Vec::new(),
            has_more_to_write: false,
            regions: Regions::default(),
            scratch: Vec::new(),
            spare_backlogs: Vec::new(),
            spare_queue: BytesMut::new(),
            notices: VecDeque::new(),
            mailbox,
            config: config.clone(),
            class: Class::default(),
            origin: Origin::here(),
            shutdown: None,
        })
    }

    pub(super) fn on_event(&mut self, event: Event) {
        match event {
            Event::Fetched { peer, id, buffer, path } => self.on_fetched(peer, id, buffer, path),
            Event::Returned { peer, id, payload } => self.complete_send(peer, id, payload),
            Event::Accessed { peer, job, outcome } => self.complete_access(peer, job, outcome),
            Event::Ended(peer) => self.on_ended(peer),
            Event::Silent(peer) => self.call(peer, Call::Ping),
            Event::Awake(peer) => self.call(peer, Call::Pong),
            Event::Failed(peer, error) => self.on_link_failed(peer, error),
            Event::Gone(peer) => self.on_gone(peer),
        }
    }

    fn call(&mut self, peer: Peer, call: Call) {
        self.connections
            .live(peer)
            .and_then(|connection| connection.line)
            .inspect(|&line| self.control.call(line, call));
    }

    #[cold]
    pub(super) fn read_mail(&mut self) {
        while let Some(letter) = self.mailbox.take() {
            match letter {
                Letter::Declined(peer, id) => self.answer(peer, id, Outcome::Refused),
                Letter::Released(peer, id, len) => self.release(peer, id, len),
                Letter::Revoked(region) => drop(self.withdraw(region)),
            }
        }
    }
}

impl<L: Link> Operations for Hub<L> {
    fn connect(&mut self, to: &Address) -> Result<Peer> {
        self.dial(to)
    }

    #[inline(always)]
    fn send(&mut self, to: Peer, tag: u64, bytes: &[u8]) -> Result<()> {
        self.send_small(
            to,
            tag,
            bytes.len(),
            #[inline(always)]
            move |body| copy(body, bytes),
        )
    }

    #[inline(always)]
    fn send_with(&mut self, to: Peer, tag: u64, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.send_small(to, tag, len, fill)
    }

    fn send_owned(&mut self, to: Peer, tag: u64, data: Payload, token: Token) -> Result<(), Rejected<Payload>> {
        self.send_payload(to, tag, data, token)
    }

    #[inline]
    fn has_room(&mut self, to: Peer) -> bool {
        self.admit_send(to).is_ok()
    }

    fn receive(&mut self, offer: Offer, into: PayloadMut, token: Token) -> Result<(), Rejected<(Offer, PayloadMut)>> {
        self.land(offer, into, token)
    }

    fn deliver(&mut self, offer: Offer) -> Result<()> {
        self.deliver_offer(offer)
    }

    fn decline(&mut self, offer: Offer) {
        // Another endpoint's offer is declined by being dropped.
        let peer = offer.from();
        if let Ok(id) = self.claim(offer) {
            self.answer(peer, id, Outcome::Refused);
        }
    }

    fn alloc(&mut self, len: usize) -> Result<Buffer> {
        let before = pool::growths();
        let buffer = Buffer::new(len)?;
        self.link.counters().add(Counter::PoolStalls, u64::from(pool::growths() != before));
        Ok(buffer)
    }

    fn pause(&mut self, peer: Peer) {
        if let Some(connection) = self.connections.live(peer).filter(|it| it.intake == Intake::Flowing && it.may_send())
        {
            connection.intake = Intake::Paused;
        }
    }

    fn resume(&mut self, peer: Peer) {
        if let Some(connection) = self.connections.live(peer).filter(|it| it.intake == Intake::Paused) {
            connection.intake = Intake::Flowing;
            self.notices.push_back(Notice::Unblocked(peer));
        }
    }

    fn peer(&self, peer: Peer) -> Option<PeerInfo> {
        let connection = self.connections.get(peer)?;
        let queued = connection.credits.in_flight() + connection.departures.bytes();
        let transport = connection.limits.counters.transport();
        let mut info = PeerInfo::new(connection.address.clone(), transport, connection.is_linked(), queued);
        info.why = connection.why.clone().filter(|_| connection.choice.is_none());
        Some(info)
    }

    fn cancel(&mut self, peer: Peer, token: Token) {
        if !self.origin.is_inherited() {
            self.revoke_offers(peer, token);
            self.cancel_landing(peer, token);
        }
    }

    fn flush(&mut self, peer: Peer, token: Token) -> Result<()> {
        self.start_flush(peer, token)
    }

    fn close(&mut self, peer: Peer) {
        if !self.origin.is_inherited() {
            self.start_close(peer);
        }
    }

    fn dismiss(&mut self, peer: Peer) {
        if !self.origin.is_inherited() {
            self.stop_reading(peer);
            self.discard(peer);
            self.start_close(peer);
        }
    }

    fn abort(&mut self, peer: Peer) {
        if !self.origin.is_inherited() {
            self.end(peer, Err(Error::Aborted));
        }
    }

    fn register(&mut self, memory: PayloadMut, rights: Rights) -> Result<Region, Rejected<PayloadMut>> {
        self.add_region(memory, |memory, sink| Region::new(memory, rights, sink))
    }

    fn register_read_only(&mut self, memory: Payload) -> Result<Region, Rejected<Payload>> {
        self.add_region(memory, Region::read_only)
    }

    fn grant(&mut self, region: &Region, peer: Peer) -> Result<RemoteKey> {
        self.grant_ahead(region, peer).map(|()| region.key())
    }

    fn revoke(&mut self, region: Region, token: Token) -> Result<(), Rejected<Region>> {
        self.start_revoke(region, token)
    }

    #[inline(always)]
    fn put<'a>(
        &mut self,
        peer: Peer,
        from: Local<'a, Payload>,
        to: Remote,
        token: Option<Token>,
    ) -> Result<(), Rejected<Local<'a, Payload>>> {
        self.start_put(peer, from, to, token)
    }

    fn put_and_notify<'a>(
        &mut self,
        peer: Peer,
        from: Local<'a, Payload>,
        to: Remote,
        tag: u64,
        token: Option<Token>,
    ) -> Result<(), Rejected<Local<'a, Payload>>> {
        // A put that fails ends the connection, so a message that follows it is all that a notification needs to be.
        self.put(peer, from, to, token)?;
        self.send_admitted(peer, Envelope { tag, len: 0, class: self.class }, |_| {});
        Ok(())
    }

    #[inline(always)]
    fn get<'a>(
        &mut self,
        peer: Peer,
        from: Remote,
        into: Local<'a, PayloadMut>,
        token: Option<Token>,
    ) -> Result<(), Rejected<Local<'a, PayloadMut>>> {
        self.start_get(peer, from, into, token)
    }

    #[inline(always)]
    fn atomic(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        offset: usize,
        atomic: Atomic,
        token: Option<Token>,
    ) -> Result<()> {
        self.start_atomic(peer, key.at(Layout::contiguous(offset, size_of::<u64>())?), atomic, token)
    }

    fn set_class(&mut self, class: Class) {
        self.class = class;
    }
}
