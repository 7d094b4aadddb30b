//! The [`Link`]: lanes, and what the engine asks of them.

mod receiving;
mod sending;

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use std::{fmt, io};

use nearwire_core::stats::Counters;
use nearwire_core::{Counter, Error, Payload, PayloadMut, Peer, Result, Stats, Transport};
use nearwire_engine::link::{
    Backlog, Event, Limits, Link, Meeting, Parameters, Signals, Sleep, Source, Space, Ticket, TransferId,
};
use receiving::{Inbox, Spotlight};
use rustc_hash::FxHashMap;

use crate::Settings;
use crate::driver::{Bulletin, Driver};
use crate::lane::{Lane, Reader};
use crate::loans::{Loans, ZeroCopy};
use crate::outbox::{GATHERED, Outbox};
use crate::socket::Socket;

const COUNTERS: &[Counter] = &[Counter::RingCompletions, Counter::SplicedBytes, Counter::StagedBytes];
/// Nothing signals that a socket has drained, so a close that waits for it looks this often.
const DRAIN_POLL: Duration = Duration::from_millis(1);

/// The TCP [`Link`]. [`open`](crate::open) makes an endpoint of it.
pub struct TcpLink {
    driver: Driver,
    /// By the index of their peer.
    lanes: Vec<Option<Lane>>,
    /// How the two sides of each connection that is not established yet have met.
    halves: FxHashMap<Peer, Half>,
    bulletin: Bulletin,
    /// Lanes to read, to send from, to report as broken, and to forget.
    ready: VecDeque<usize>,
    listed: Vec<usize>,
    broken: Vec<usize>,
    closing: Vec<usize>,
    /// The lanes of the batch of sends in hand, and how each went.
    batch: Vec<usize>,
    results: Vec<io::Result<usize>>,
    /// Buffers that no lane needs.
    spares: Vec<Backlog>,
    spotlight: Spotlight,
    /// How many ready lanes may still be read in this turn. None before the turn's look at the driver.
    visits: Option<usize>,
    /// A fetch has ended in this turn. Its callback may name the buffer for the next piece, so reading waits for it.
    has_landed: bool,
    /// The inbox has bytes that are not parsed yet.
    is_parsing: bool,
    awaits_drain: bool,
    moved: bool,
    events: VecDeque<Event>,
    settings: Settings,
    counters: Counters,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Half {
    Itself,
    SameHost,
    Remote,
}

impl TcpLink {
    /// For a link that is one of several. An endpoint of its own comes from [`open`](crate::open).
    pub fn new(settings: &Settings, stats: &Stats, signals: &Signals) -> Result<Self> {
        let counters = stats.register(Transport::TCP, COUNTERS);
        let driver = Driver::new(settings.backend, signals, &counters)?;
        Ok(Self {
            driver,
            lanes: Vec::new(),
            halves: FxHashMap::default(),
            bulletin: Bulletin::new(),
            ready: VecDeque::new(),
            listed: Vec::new(),
            broken: Vec::new(),
            closing: Vec::new(),
            batch: Vec::new(),
            results: Vec::new(),
            spares: Vec::new(),
            spotlight: Spotlight::default(),
            visits: None,
            has_landed: false,
            is_parsing: false,
            awaits_drain: false,
            moved: false,
            events: VecDeque::new(),
            settings: settings.clone(),
            counters,
        })
    }

    #[inline]
    fn lane(&mut self, index: usize) -> &mut Lane {
        self.lanes[index].as_mut().expect("a lane outlasts all mention of it")
    }

    fn add_lane(&mut self, peer: Peer, half: Half, mut theirs: Parameters) -> io::Result<()> {
        let descriptor = match theirs.descriptors.pop() {
            _ if half == Half::Itself => Socket::looped()?,
            socket => socket.ok_or_else(|| io::Error::other("the peer did not bring one"))?,
        };
        let socket = Socket::adopt(descriptor, half != Half::Remote, self.settings.socket_buffer)?;
        self.driver.add(peer.index(), &socket)?;
        let zero_copy = match self.settings.zero_copy {
            _ if !self.driver.ring().is_some_and(|ring| ring.has_zero_copy()) => ZeroCopy::Never,
            Some(true) => ZeroCopy::Always,
            // Within a host the kernel always copies. And it reports through the thread that sent, like a receive.
            None if half == Half::Remote && self.driver.watching_ring().is_some() => ZeroCopy::UntilCopied,
            _ => ZeroCopy::Never,
        };
        self.lanes.resize_with(self.lanes.len().max(peer.index() + 1), || None);
        self.lanes[peer.index()] =
            Some(Lane::new(peer, socket, Outbox::new(Loans::new(zero_copy, half != Half::Remote))));
        self.make_ready(peer.index());
        Ok(())
    }

    #[cold]
    fn on_broken(&mut self, index: usize, cause: &io::Error) {
        if self.lane(index).break_with(cause) {
            self.broken.push(index);
        }
    }

    /// The ring cannot be entered any more.
    #[cold]
    fn fail_all(&mut self, cause: io::Error) {
        let error = Error::system("enter io_uring", cause);
        let open = self.lanes.iter().flatten().filter(|lane| !lane.is_closing);
        self.events.extend(open.map(|lane| Event::Failed(lane.peer, error.clone())));
    }

    /// Closing a socket cancels nothing, and pages that it was lent come back only once it is closed.
    #[cold]
    fn forget_closed(&mut self) {
        for at in (0..self.closing.len()).rev() {
            let index = self.closing[at];
            if !self.driver.is_done_with(index) || self.bulletin.iter().any(|&(lane, _)| lane == index) {
                continue;
            }
            self.lane(index).socket = None;
            let is_deaf = self.driver.ring().is_some_and(|ring| ring.has_failed());
            if let Some(lane) = self.lanes[index].take_if(|lane| is_deaf || !lane.outbox.loans.is_lending()) {
                self.closing.swap_remove(at);
                lane.abandon(&mut self.events);
            }
        }
    }
}

impl Link for TcpLink {
    type Inbox = Inbox;
    /// Never made: a peer's memory cannot be read in place.
    type View = [u8; 0];

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn prepare(&mut self, peer: Peer, meeting: Meeting<'_>) -> Result<Parameters> {
        let half = match meeting.ip_addresses() {
            _ if matches!(meeting, Meeting::Itself) => Half::Itself,
            Some((own, other)) if own.ip() == other.ip() || other.ip().is_loopback() => Half::SameHost,
            _ => Half::Remote,
        };
        self.halves.insert(peer, half);
        Ok(Parameters { wants_socket: true, ..Parameters::default() })
    }

    fn establish(&mut self, peer: Peer, theirs: Parameters) -> Result<Limits> {
        let half = self.halves.remove(&peer).expect("the engine prepares first");
        self.add_lane(peer, half, theirs).map_err(|e| Error::system("set up a data socket", e))?;
        Ok(Limits {
            largest_write: GATHERED,
            window: usize::MAX,
            lend_from: usize::MAX,
            counters: self.counters.clone(),
        })
    }

    #[inline(always)]
    fn reserve(&mut self, peer: Peer, len: usize) -> Option<impl Space> {
        if !self.lanes.get(peer.index())?.as_ref()?.outbox.writer.fits(len, GATHERED)
            && !self.make_room(peer.index(), len)
        {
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
        self.awaits_drain = true;
        let lane = self.lane(peer.index());
        lane.outbox.is_empty() && lane.socket.as_ref().is_some_and(Socket::is_drained)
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
        let returned = self.list(peer.index()).outbox.retract(peer, id);
        self.events.extend(returned);
    }

    fn fetch(&mut self, peer: Peer, source: Source, into: PayloadMut) {
        self.list(peer.index()).imports.fetch(source, into);
        self.take_over(peer.index());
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
        // A turn that was cut short must not cost the ready lanes their visits.
        (self.visits, self.has_landed) = (self.visits.filter(|&left| left > 0), false);
        if !self.closing.is_empty() {
            self.forget_closed();
        }
        std::mem::take(&mut self.moved)
    }

    #[inline]
    fn event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn hang_up(&mut self, peer: Peer) {
        self.lane(peer.index()).has_hung_up = true;
        match self.lane(peer.index()).reader {
            Reader::Nobody => self.events.push_back(Event::Ended(peer)),
            Reader::Waiting => self.make_ready(peer.index()),
            _ => self.take_over(peer.index()),
        }
    }

    fn disconnect(&mut self, peer: Peer) {
        self.halves.remove(&peer);
        let index = peer.index();
        let Some(Some(lane)) = self.lanes.get_mut(index) else { return self.events.push_back(Event::Gone(peer)) };
        (lane.is_closing, lane.reader) = (true, Reader::Nobody);
        lane.socket.iter().for_each(|socket| self.driver.remove(index, socket));
        self.spotlight.forget(index);
        self.ready.retain(|&other| other != index);
        [&mut self.listed, &mut self.broken].into_iter().for_each(|list| list.retain(|&other| other != index));
        self.closing.push(index);
    }

    fn tick(&mut self) {
        self.broken.retain(|&index| match &self.lanes[index] {
            Some(Lane { peer, breakage: Some(breakage), .. }) if breakage.1 <= Instant::now() => {
                self.events.push_back(Event::Failed(*peer, breakage.0.clone()));
                false
            }
            _ => true,
        });
    }

    /// The kernel does a ring's receives on the thread that started them, and the ring is silent until that thread has.
    fn leave_thread(&mut self) -> Result<()> {
        if self.driver.watching_ring().is_none() {
            return Ok(());
        }
        self.driver.open_set()?;
        for index in 0..self.lanes.len() {
            if let Some(Lane { socket: Some(socket), is_closing: false, .. }) = &self.lanes[index] {
                self.driver.add(index, socket).unwrap_or_else(|error| self.on_broken(index, &error));
                self.take_over(index);
            }
        }
        Ok(())
    }

    fn arm(&mut self) -> Sleep {
        if !self.prepare_sleep() || !self.listed.is_empty() || self.poll() || !self.events.is_empty() {
            return Sleep::Busy;
        }
        let breaks = self.broken.iter().filter_map(|&index| Some(self.lanes[index].as_ref()?.breakage.as_ref()?.1));
        let drain = std::mem::take(&mut self.awaits_drain).then(|| Instant::now() + DRAIN_POLL);
        breaks.chain(drain).min().map_or(Sleep::Indefinitely, Sleep::Until)
    }
}

/// Lanes are left only if a panic cut the endpoint's own drop short.
impl Drop for TcpLink {
    fn drop(&mut self) {
        self.events.extend(self.lanes.iter_mut().flatten().flat_map(|lane| lane.outbox.abandon(lane.peer)));
    }
}

impl fmt::Debug for TcpLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TcpLink").finish_non_exhaustive()
    }
}
