//! Listening, dialling, authenticating and watching for a peer's end.
//!
//! Every connection has a control socket. It carries the handshake and then stays idle, because the kernel keeps it
//! open for a busy process and closes it for a dead one.

mod handshake;
mod interfaces;
mod joining;
mod line;
mod network;
mod path;
mod poller;
mod session;
mod socket;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

pub(crate) use handshake::{Call, Caller, Proposal, Terms};
use handshake::{Handshake, Identity, Pass, Step};
use line::{Line, Party};
use nearwire_core::{Address, Config, Error, Key, Peer, Place, Result, Transport};
use network::Network;
use poller::Poller;
pub use poller::Signals;
use rustc_hash::FxHashMap;
use session::{Ending, Session};
use slab::Slab;
use socket::{Listener, Visit};

/// How many callers may be unauthenticated at once. More wait in the listener's backlog, at no cost here.
const MAX_STRANGERS: usize = 128;
/// When there are that many, one that has had this long makes way for the next. An honest one dials again.
const STRANGER_GRACE: Duration = Duration::from_millis(25);
/// After a handshake message the next is likely soon, so for this long every look polls the sockets.
const ALERT: Duration = Duration::from_millis(2);
/// The keys of the listeners, in their order.
const LISTENERS: [usize; 2] = [usize::MAX - 1, usize::MAX - 2];

/// Names a control connection, through any redials, until it is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LineId(usize);

/// Something that the dispatcher must act on before it asks for more.
#[derive(Debug)]
pub(crate) enum News {
    /// Answer with [`Control::admit`], [`Control::defer`] or [`Control::close`].
    Caller(LineId, Caller),
    /// The peer's terms. If this side dialled, answer with its own.
    Terms(Peer, Terms),
    /// The peer's link has asked, or answered.
    Call(Peer, Call),
    /// The peer has closed the line, perhaps with a reason. Close it here too.
    HungUp(Peer, Option<String>),
    /// The handshake went wrong, for a reason that both sides should hear. Close the line.
    Objection(Peer, String),
    /// This side cannot go on. Close the line.
    Failed(Peer, Error),
}

#[derive(Debug)]
pub(crate) struct Control {
    me: Identity,
    transport: Transport,
    /// At the endpoint's address, and then at any annex.
    listeners: Vec<Listener>,
    network: Network,
    /// When to listen again, while the listeners are not watched.
    deaf_until: Option<Instant>,
    poller: Poller,
    lines: Slab<Line>,
    strangers: BTreeSet<(Instant, usize)>,
    /// Those that have not said hello. One that has may be busy for as long as there is room for it.
    silent: BTreeSet<(Instant, usize)>,
    redials: BTreeSet<(Instant, usize)>,
    /// Lines that wait for a second socket.
    passes: FxHashMap<Pass, usize>,
    stranger_timeout: Duration,
    ready: Vec<usize>,
    /// A socket may still be readable since the last poll, in which case an edge-triggered loop would not hear again.
    unsettled: bool,
    /// By the coarse clock: the last poll, and the end of the time in which every look polls.
    polled: Duration,
    alert_until: Duration,
}

impl Control {
    /// With an `annex`, it also listens at a name of this host, for that transport.
    pub(crate) fn open(config: &Config, transport: Transport, annex: Option<Transport>) -> Result<Self> {
        let key = config.key.clone().map_or_else(Key::from_environment, Ok)?;
        let network = Network::new(config);
        let (listener, address) = Listener::open(transport, config.place.as_ref(), &network)?;
        let (second, annex) = annex.map(|annex| Listener::open(annex, None, &network)).transpose()?.unzip();
        let control = Self {
            me: Identity::new(address, annex, key)?,
            transport,
            listeners: [listener].into_iter().chain(second).collect(),
            network,
            deaf_until: None,
            poller: Poller::new()?,
            lines: Slab::new(),
            strangers: BTreeSet::new(),
            silent: BTreeSet::new(),
            redials: BTreeSet::new(),
            passes: FxHashMap::default(),
            stranger_timeout: config.failure_timeout,
            ready: Vec::new(),
            unsettled: false,
            polled: Duration::ZERO,
            alert_until: Duration::ZERO,
        };
        control.start_listening().map(|()| control)
    }

    pub(crate) fn address(&self) -> &Address {
        &self.me.address
    }

    /// Whether this side's dial stands, if it crosses the caller's.
    pub(crate) fn outranks(&self, caller: &Caller) -> bool {
        self.me.id < caller.id
    }

    /// The places that stand for the same endpoint as `address`, from here.
    pub(crate) fn aliases(&self, address: &Address) -> Vec<Place> {
        socket::aliases(address.place())
    }

    /// Whether `address` is on this host, and in its network namespace.
    pub(crate) fn is_here(&self, address: &Address) -> bool {
        if let Place::Net(addresses) = address.place() { network::foreign(addresses).is_empty() } else { true }
    }

    /// The places at which a caller could be dialled from here.
    pub(crate) fn aliases_of_caller(&self, line: LineId, caller: &Caller) -> Vec<Place> {
        let leads_back = socket::leads_back(caller.address.place(), self.me.address.place(), self.socket(line));
        if leads_back { self.aliases(&caller.address) } else { Vec::new() }
    }

    /// The address that a caller gave, unless that is on a network and does not lead to it. Then, where it called from.
    pub(crate) fn address_of_caller(&self, line: LineId, caller: &Caller) -> Address {
        let source =
            socket::far_end(self.socket(line)).ok().filter(|_| self.aliases_of_caller(line, caller).is_empty());
        source.map_or_else(|| caller.address.clone(), |place| Address::new(self.transport, place))
    }

    pub(crate) fn dial(&mut self, peer: Peer, address: &Address, proposal: Option<Proposal>) -> Result<LineId> {
        let key = self.lines.insert(Line { proposal, ..Line::new(Party::dialled(peer, address)) });
        self.redial(key, address).inspect_err(|_| self.remove(key, None))?;
        Ok(LineId(key))
    }

    fn redial(&mut self, key: usize, address: &Address) -> Result<()> {
        let attempts = &mut self.lines[key].attempts;
        *attempts = socket::dial(address, &self.network)?;
        if attempts.is_empty() {
            self.dial_later(key);
            return Ok(());
        }
        attempts.iter().try_for_each(|socket| self.poller.watch_dial(socket.as_fd(), key))?;
        self.alert_until = poller::coarse_now() + ALERT;
        self.greet(key, address)
    }

    /// Starts the handshake on the first route that has connected, if any has. Fails once all have failed.
    fn greet(&mut self, key: usize, address: &Address) -> Result<()> {
        let line = &mut self.lines[key];
        let mut at = 0;
        while let Some(outcome) = line.attempts.get(at).map(socket::is_connected) {
            if matches!(outcome, Ok(false)) {
                at += 1;
                continue;
            }
            let socket = line.attempts.remove(at);
            self.poller.forget(socket.as_fd());
            match outcome {
                Err(cause) if line.attempts.is_empty() => {
                    return Err(socket::dial_failure(address, cause, &self.network));
                }
                Err(_) => {}
                Ok(_) => {
                    line.hang_up(&self.poller);
                    let (handshake, hello) = match line.joining.as_deref() {
                        Some((.., pass)) => Handshake::join(pass),
                        None => Handshake::dial(&self.me, address, line.proposal.as_ref())?,
                    };
                    self.poller.watch(socket.as_fd(), key)?;
                    return line.session.insert(Session::new(socket, handshake)).write(&hello, &[]);
                }
            }
        }
        Ok(())
    }

    fn dial_later(&mut self, key: usize) {
        let line = &mut self.lines[key];
        line.hang_up(&self.poller);
        self.redials.extend(line.party.postpone().map(|again| (again, key)));
    }

    /// Makes a caller the connection `peer`.
    pub(crate) fn admit(&mut self, line: LineId, peer: Peer) {
        if let Party::Stranger { since } = std::mem::replace(&mut self.lines[line.0].party, Party::Answered(peer)) {
            self.strangers.remove(&(since, line.0));
        }
    }

    /// Tells a caller to dial again.
    pub(crate) fn defer(&mut self, line: LineId) {
        self.remove(line.0, Some(handshake::retry()));
    }

    /// The socket of a line that has just brought news.
    pub(crate) fn socket(&self, line: LineId) -> BorrowedFd<'_> {
        self.lines[line.0].session.as_ref().expect("news comes on a socket").as_fd()
    }

    pub(crate) fn state_terms(&mut self, line: LineId, terms: &Terms) -> Result<()> {
        let Line { session, pass, .. } = &mut self.lines[line.0];
        *pass = session.as_mut().expect("news comes on a socket").state_terms(&self.me, terms)?;
        self.passes.extend(pass.map(|pass| (pass, line.0)));
        Ok(())
    }

    pub(crate) fn call(&self, line: LineId, call: Call) {
        // If the socket has failed, reading it says so.
        let _ = self.lines[line.0].session.as_ref().map(|session| session.write(&call.encode(), &[]));
    }

    pub(crate) fn close(&mut self, line: LineId, reason: Option<&str>) {
        self.remove(line.0, reason.map(handshake::refuse));
    }

    fn remove(&mut self, key: usize, last_words: Option<Vec<u8>>) {
        let mut line = self.lines.remove(key);
        line.second.inspect(|&second| self.remove(second, None));
        line.pass.and_then(|pass| self.passes.remove(&pass));
        match line.party {
            Party::Stranger { since } => {
                self.strangers.remove(&(since, key));
                self.silent.remove(&(since, key));
            }
            Party::Dialled { again: Some(again), .. } => drop(self.redials.remove(&(again, key))),
            _ => {}
        }
        if let (Some(session), Some(words)) = (&line.session, last_words) {
            // A courtesy: the peer sees the socket close in any case.
            let _ = session.write(&words, &[]);
        }
        line.hang_up(&self.poller);
    }

    /// Whether the sockets are due a [`poll`](Self::poll): once a kernel tick, and more often during a handshake.
    pub(crate) fn is_due(&self) -> bool {
        let now = poller::coarse_now();
        now != self.polled || now < self.alert_until
    }

    /// Finds out which sockets are ready. Follow it with [`next`](Self::next), until that returns nothing.
    pub(crate) fn poll(&mut self) {
        self.polled = poller::coarse_now();
        self.unsettled = self.poller.poll(&mut self.ready) || !self.ready.is_empty();
        if !self.ready.is_empty() {
            self.alert_until = self.polled + ALERT;
        }
    }

    pub(crate) fn next(&mut self) -> Option<News> {
        while let Some(key) = self.ready.pop() {
            if let Some(nth) = LISTENERS.iter().position(|&listener| listener == key) {
                self.answer(nth);
            } else if let Some(news) = self.read(key) {
                return Some(news);
            }
        }
        self.deadline()?;
        self.expire(Instant::now())
    }

    fn answer(&mut self, nth: usize) {
        let now = Instant::now();
        for _ in 0..MAX_STRANGERS / 4 {
            let crowded = self.strangers.first().filter(|_| self.strangers.len() >= MAX_STRANGERS).copied();
            if let Some((since, _)) = crowded.filter(|&(since, _)| now < since + STRANGER_GRACE) {
                return self.stop_listening(since + STRANGER_GRACE);
            }
            let socket = match self.listeners[nth].accept() {
                Visit::Accepted(socket) => socket,
                Visit::Unaffordable(socket, error) => {
                    // Strangers must not use up the descriptors that a real peer needs.
                    let stranger = self.strangers.first().map(|&(_, key)| LineId(key));
                    let words = stranger.map_or_else(|| handshake::refuse(&error.to_string()), |_| handshake::retry());
                    let _ = Session::new(socket, Handshake::Nothing).write(&words, &[]);
                    stranger.inspect(|&line| self.defer(line));
                    continue;
                }
                Visit::Blocked => return self.stop_listening(now + STRANGER_GRACE),
                Visit::Nobody => return,
            };
            crowded.inspect(|&(_, key)| self.defer(LineId(key)));
            let watched = self.poller.watch(socket.as_fd(), self.lines.vacant_key());
            let session = Some(Session::new(socket, Handshake::Hello { is_at_annex: nth > 0 }));
            let key = self.lines.insert(Line { session, ..Line::new(Party::Stranger { since: now }) });
            self.strangers.insert((now, key));
            self.silent.insert((now, key));
            match watched {
                Ok(()) => self.ready.push(key),
                Err(error) => self.close(LineId(key), Some(&error.to_string())),
            }
        }
    }

    fn start_listening(&self) -> Result<()> {
        self.listeners.iter().zip(LISTENERS).try_for_each(|(listener, key)| self.poller.watch(listener.as_fd(), key))
    }

    fn stop_listening(&mut self, until: Instant) {
        self.listeners.iter().for_each(|listener| self.poller.forget(listener.as_fd()));
        self.deaf_until = Some(until);
    }

    fn read(&mut self, key: usize) -> Option<News> {
        let line = self.lines.get_mut(key)?;
        if let (None, Party::Dialled { peer, address, .. }) = (&line.session, &line.party) {
            let (peer, address) = (*peer, address.clone());
            return self.greet(key, &address).err().map(|error| News::Failed(peer, error));
        }
        let session = line.session.as_mut()?;
        let mut step = session.read(&self.me).transpose()?;
        if let Party::Stranger { since } = line.party {
            self.silent.remove(&(since, key));
        }
        match step {
            Ok(Step::Authenticated(caller)) => return Some(News::Caller(LineId(key), caller)),
            Ok(Step::Join(pass)) => {
                self.on_join(key, pass);
                return None;
            }
            Ok(Step::Reply(reply)) => match session.write(&reply, &[]) {
                Ok(()) => return None,
                Err(error) => step = Err(Ending::Failed(error)),
            },
            _ => {}
        }
        let (Party::Answered(peer) | Party::Dialled { peer, .. }) = line.party else {
            let objection = if let Err(Ending::Objection(objection)) = step { Some(objection) } else { None };
            tracing::debug!(objection, "dropped a caller");
            self.close(LineId(key), objection.as_deref());
            return None;
        };
        Some(match step {
            Ok(Step::Terms(terms, None)) => News::Terms(peer, terms),
            Ok(Step::Terms(terms, Some(pass))) => return self.start_join(key, peer, terms, pass),
            Ok(Step::Call(call)) => News::Call(peer, call),
            Ok(Step::Here(annex)) => {
                line.hang_up(&self.poller);
                line.party = Party::dialled(peer, &annex);
                News::Failed(peer, self.redial(key, &annex).err()?)
            }
            Ok(Step::Joined) => return self.on_joined(key, peer),
            Ok(Step::Refused(reason)) => News::HungUp(peer, Some(reason)),
            Err(Ending::HungUp) => News::HungUp(peer, None),
            Err(Ending::Silent) => News::HungUp(peer, Some("the peer's host has stopped answering".into())),
            Err(Ending::Objection(objection)) => News::Objection(peer, objection),
            Err(Ending::Failed(error)) => News::Failed(peer, error),
            Ok(_retry) => {
                self.dial_later(key);
                return None;
            }
        })
    }

    /// Does what was put off until `now`.
    fn expire(&mut self, now: Instant) -> Option<News> {
        while let Some(&(_, key)) = self.silent.first().filter(|(since, _)| now - *since >= self.stranger_timeout) {
            self.defer(LineId(key));
        }
        if self.deaf_until.take_if(|until| *until <= now).is_some() && self.start_listening().is_err() {
            self.stop_listening(now + STRANGER_GRACE);
        }
        while let Some(&(at, key)) = self.redials.first().filter(|(at, _)| *at <= now) {
            self.redials.remove(&(at, key));
            let Party::Dialled { peer, address, .. } = &self.lines[key].party else { continue };
            let (peer, address) = (*peer, address.clone());
            if let Err(error) = self.redial(key, &address) {
                return Some(News::Failed(peer, error));
            }
        }
        None
    }

    fn deadline(&self) -> Option<Instant> {
        let stranger = self.silent.first().and_then(|(since, _)| since.checked_add(self.stranger_timeout));
        [stranger, self.deaf_until, self.redials.first().map(|&(at, _)| at)].into_iter().flatten().min()
    }

    pub(crate) fn signals(&self) -> &Signals {
        &self.poller.signals
    }

    /// Makes the descriptor readable by `deadline`, and by the time that anything here is due. Returns false if a
    /// [`poll`](Self::poll) must come before any sleep.
    pub(crate) fn arm(&mut self, deadline: Option<Instant>) -> bool {
        if let Some(deadline) = deadline.into_iter().chain(self.deadline()).min() {
            self.poller.wake_by(deadline);
        }
        !self.unsettled
    }

    /// Sleeps on the descriptor.
    pub(crate) fn sleep(&self, limit: Option<Duration>) {
        self.poller.sleep(limit);
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }
}
