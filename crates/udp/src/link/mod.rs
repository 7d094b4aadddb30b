//! The [`Link`]: lanes, the sockets that they share, and what the engine asks of them.

mod receiving;
mod sending;

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nearwire_core::provider::random;
use nearwire_core::stats::Counters;
use nearwire_core::{Config, Counter, Error, Payload, PayloadMut, Peer, Place, Result, Stats, Transport};
use nearwire_engine::link::{
    Backlog, Event, Limits, Link, Meeting, Parameters, Signals, Sleep, Source, Space, Ticket, TransferId,
};
use receiving::Inbox;
use rustc_hash::FxHashMap;
use sending::Stuck;
use zerocopy::IntoBytes;

use crate::lane::{Card, Half, Lane};
use crate::protocol::{BASE_MTU, LONGEST_BURST};
use crate::socket::Socket;

const COUNTERS: &[Counter] = &[Counter::Retransmissions, Counter::CongestionEvents];
/// The most of the engine's stream that is held until it is delivered: twice the default window.
const HELD: usize = 512 << 10;
/// A long run of writes starts to leave once there is this much of it.
const GATHERED: usize = 60 << 10;

/// The UDP [`Link`]. [`open`](crate::open) makes an endpoint of it.
#[derive(Debug)]
pub struct UdpLink {
    /// One for each of this host's addresses that a connection has used.
    sockets: Vec<Socket>,
    /// By the index of their peer, and that index by their id.
    lanes: Vec<Option<Lane>>,
    by_id: FxHashMap<u64, usize>,
    halves: FxHashMap<Peer, Half>,
    /// Lanes that may have something to send; and lanes with a deadline, of which none is before `next_deadline`.
    listed: Vec<usize>,
    timed: Vec<usize>,
    next_deadline: Option<Instant>,
    hung_up: Vec<Peer>,
    questions: Vec<(Peer, Question)>,
    /// Where a burst is put together, and the one there that its socket has refused for now.
    staging: Vec<u8>,
    stuck: Option<Stuck>,
    spares: Vec<Backlog>,
    /// How many sockets may still be read in this turn, and whether the last read may have left something.
    reads: usize,
    is_behind: bool,
    /// A fetch has ended in this turn. Its callback may name the buffer for the next piece, so reading waits for it.
    has_landed: bool,
    moved: bool,
    events: VecDeque<Event>,
    /// The port that the endpoint was told to listen on, if any.
    port: u16,
    interface: Option<String>,
    patience: Duration,
    signals: Signals,
    counters: Counters,
}

/// Who has asked, on the control socket, why the other is silent.
#[derive(Debug)]
enum Question {
    Theirs,
    /// It has been answered.
    Ours,
}

impl UdpLink {
    /// For a link that is one of several. An endpoint of its own comes from [`open`](crate::open).
    pub fn new(config: &Config, stats: &Stats, signals: &Signals) -> Self {
        let told = if let Some(Place::Net(addresses)) = &config.place { addresses.first() } else { None };
        Self {
            sockets: Vec::new(),
            lanes: Vec::new(),
            by_id: FxHashMap::default(),
            halves: FxHashMap::default(),
            listed: Vec::new(),
            timed: Vec::new(),
            next_deadline: None,
            hung_up: Vec::new(),
            questions: Vec::new(),
            staging: vec![0; LONGEST_BURST],
            stuck: None,
            spares: Vec::new(),
            reads: 0,
            is_behind: false,
            has_landed: false,
            moved: false,
            events: VecDeque::new(),
            port: told.map_or(0, SocketAddr::port),
            interface: config.interface.clone(),
            patience: config.network_timeout(),
            signals: signals.clone(),
            counters: stats.register(Transport::UDP, COUNTERS),
        }
    }

    #[inline]
    fn lane(&mut self, index: usize) -> &mut Lane {
        self.lanes[index].as_mut().expect("the engine establishes first")
    }

    /// The index of the socket at the IP address of `wanted`. A new one takes its port, if it can.
    fn socket_at(&mut self, wanted: SocketAddr) -> Result<usize> {
        if let Some(index) = self.sockets.iter().position(|socket| socket.address.ip() == wanted.ip()) {
            return Ok(index);
        }
        let interface = self.interface.as_deref().filter(|_| !wanted.ip().is_loopback());
        let socket =
            Socket::bind(wanted, interface).map_err(|e| Error::system(format_args!("bind UDP at {wanted}"), e))?;
        self.signals.watch(socket.as_fd())?;
        self.sockets.push(socket);
        Ok(self.sockets.len() - 1)
    }
}

impl Link for UdpLink {
    type Inbox = Inbox;
    /// Never made: a peer's memory cannot be read in place.
    type View = [u8; 0];

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn prepare(&mut self, peer: Peer, meeting: Meeting<'_>) -> Result<Parameters> {
        let itself = SocketAddr::from((Ipv4Addr::LOCALHOST, 1));
        let (near, far) = match meeting.ip_addresses() {
            None if matches!(meeting, Meeting::Itself) => (itself, itself),
            addresses => addresses.ok_or_else(|| std::io::Error::other("the peer hung up in mid-handshake"))?,
        };
        let (has_answered, mut wanted) = (matches!(meeting, Meeting::Answered(_)), near);
        wanted.set_port(if has_answered { near.port() } else { self.port });
        let index = self.socket_at(wanted)?;
        let socket = &mut self.sockets[index];
        socket.share().map_err(|e| Error::system("share a UDP socket", e))?;
        let mtu =
            socket.route_mtu(far).map_err(|e| Error::system(format_args!("find the route to {}", far.ip()), e))?;
        if mtu < BASE_MTU {
            let refusal =
                format_args!("the route to {} takes datagrams of {mtu} bytes, and udp needs {BASE_MTU}", far.ip());
            return Err(Error::invalid(format_args!("{refusal}: raise the MTU to 1280, or use tcp")));
        }
        let card = Card {
            connection: u64::from_ne_bytes(random()?).into(),
            buffer: (socket.buffer as u32).into(),
            mtu: (mtu as u16).into(),
            port: if has_answered && socket.address == near { 0 } else { socket.address.port() }.into(),
        };
        self.halves.insert(peer, Half { card, socket: index, far });
        Ok(card.as_bytes().to_vec().into())
    }

    fn establish(&mut self, peer: Peer, theirs: Parameters) -> Result<Limits> {
        let lane = Lane::new(peer, self.halves.remove(&peer).expect("the engine prepares first"), &theirs.bytes)?;
        self.by_id.insert(lane.id, peer.index());
        self.lanes.resize_with(self.lanes.len().max(peer.index() + 1), || None);
        self.lanes[peer.index()] = Some(lane);
        self.list(peer.index());
        Ok(Limits {
            largest_write: GATHERED,
            window: usize::MAX,
            lend_from: usize::MAX,
            counters: self.counters.clone(),
        })
    }

    #[inline(always)]
    fn reserve(&mut self, peer: Peer, len: usize) -> Option<impl Space> {
        let Lane { outbox, connection, .. } = self.lanes.get(peer.index())?.as_ref()?;
        let fits = outbox.writer.fits(len, HELD) && outbox.end() - connection.sent() < GATHERED as u64;
        if !fits && !self.make_room(peer.index(), len) {
            return None;
        }
        Some(self.lanes.get_mut(peer.index())?.as_mut()?.outbox.writer.reserve(len))
    }

    #[inline]
    fn flush(&mut self) {
        if !self.listed.is_empty() {
            self.flush_listed();
        }
    }

    fn is_drained(&mut self, peer: Peer) -> bool {
        let lane = self.lane(peer.index());
        lane.connection.delivered() == lane.outbox.end()
    }

    #[inline]
    fn receive(&mut self, inbox: &mut Inbox) -> Option<Peer> {
        self.next_run(inbox)
    }

    fn expose(&mut self, peer: Peer, id: TransferId, payload: Payload) -> Ticket {
        self.list(peer.index()).outbox.exports.expose(id, payload, ());
        Ticket::default()
    }

    fn retract(&mut self, peer: Peer, id: TransferId) {
        let returned = self.list(peer.index()).outbox.exports.retract(peer, id);
        self.events.push_back(returned);
    }

    fn fetch(&mut self, peer: Peer, source: Source, into: PayloadMut) {
        self.list(peer.index()).imports.fetch(source, into);
    }

    fn cancel(&mut self, peer: Peer, id: TransferId) {
        let stopped = self.lane(peer.index()).imports.cancel(peer, id);
        self.events.extend(stopped);
    }

    fn view(&mut self, _: Peer, _: Source) -> Option<Self::View> {
        None
    }

    #[inline]
    fn poll(&mut self) -> bool {
        (self.reads, self.has_landed) = (self.sockets.len(), false);
        // An answer that has arrived and is not read yet must not be taken for none.
        if self.next_deadline.is_some_and(|deadline| !self.is_behind && deadline <= Instant::now()) {
            self.list_overdue();
        }
        std::mem::take(&mut self.moved)
    }

    #[inline]
    fn event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn hang_up(&mut self, peer: Peer) {
        self.hung_up.push(peer);
    }

    fn on_asked(&mut self, peer: Peer) {
        self.questions.push((peer, Question::Theirs));
    }

    fn on_awake(&mut self, peer: Peer) {
        self.questions.push((peer, Question::Ours));
    }

    fn disconnect(&mut self, peer: Peer) {
        self.halves.remove(&peer);
        self.hung_up.retain(|&other| other != peer);
        self.questions.retain(|&(other, _)| other != peer);
        if let Some(lane) = self.lanes.get_mut(peer.index()).and_then(Option::take) {
            self.by_id.remove(&lane.id);
            [&mut self.listed, &mut self.timed]
                .into_iter()
                .for_each(|list| list.retain(|&other| other != peer.index()));
            self.stuck.take_if(|_| self.listed.is_empty());
            lane.abandon(&mut self.events);
        }
        self.events.push_back(Event::Gone(peer));
    }

    fn tick(&mut self) {
        self.list_overdue();
        // A socket's signal may just have been used up.
        (self.reads, self.is_behind) = (self.sockets.len(), true);
    }

    fn arm(&mut self) -> Sleep {
        self.acknowledge_all();
        let is_sending = self.stuck.is_none() && !self.listed.is_empty();
        if self.is_behind || is_sending || !self.hung_up.is_empty() || !self.events.is_empty() {
            return Sleep::Busy;
        }
        let retry = self.stuck.as_ref().map(|_| Instant::now() + sending::RETRY);
        self.next_deadline.into_iter().chain(retry).min().map_or(Sleep::Indefinitely, Sleep::Until)
    }
}
