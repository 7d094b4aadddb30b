//! The other ranks: the connection to each that is in use, and the news of those that have failed.
//!
//! Whoever learns of a failure tells all of its partners, and any later ones. A rank that waits for another has a connection
//! to it, so the news reaches everyone whom it could leave waiting.

use std::collections::VecDeque;
use std::sync::Arc;

use nearwire_core::{Address, Error, Operations, Peer, Result};
use rustc_hash::FxHashMap;

use crate::group::Group;
use crate::matching::{ANY, Label};
use crate::wire::{Context, Header, OpId};

/// How much of one sender's messages may wait for their receives. Past it, the sender sends only envelopes.
pub(super) const BUDGET: usize = 1 << 20;
const LONGEST_REASON: usize = 1000;

/// What a message of `len` bytes takes of the [`BUDGET`].
#[inline]
pub(super) const fn cost(len: usize) -> usize {
    len + 80
}

/// It waits for room.
#[derive(Debug)]
pub(super) enum Outgoing {
    Send(OpId),
    /// The bytes of a send, for the receive that its envelope has matched.
    Data(OpId, OpId),
    Control(Header, Vec<u8>),
}

#[derive(Debug)]
pub(super) struct Partner {
    /// All goes by this one, even if the partner has dialled by another way too.
    pub(super) peer: Peer,
    pub(super) outbox: VecDeque<Outgoing>,
    /// What is left of this rank's budget there, and what it owes the partner of the partner's here.
    pub(super) budget: usize,
    pub(super) owed: usize,
    pub(super) has_been_sent_to: bool,
    /// Why nothing more will come from it, once all its connections are over.
    fate: Option<Error>,
}

#[derive(Clone, Copy, Debug)]
struct Connection {
    peer: Peer,
    rank: u32,
    /// A dial that fails shows only that its rank is not there, as after it has left.
    has_opened: bool,
    /// Once anything has come by it, what is sent leaves with no more work at this end.
    is_heard: bool,
}

#[derive(Debug)]
struct News {
    /// With none, it is every communicator that has the rank.
    context: Option<Context>,
    rank: usize,
    reason: Arc<str>,
}

pub(crate) struct Partners {
    pub(crate) own_rank: usize,
    addresses: Arc<[Address]>,
    by_rank: Vec<Option<Box<Partner>>>,
    /// By the index of their peer.
    connections: Vec<Option<Connection>>,
    /// Ranks whose outboxes have been added to, and not looked at since.
    pub(super) stirred: Vec<u32>,
    groups: FxHashMap<Context, Group>,
    pub(crate) next_context: u32,
    news: Vec<News>,
    /// Why this rank itself can do nothing more.
    breakdown: Option<Error>,
    /// Whether there is news, a breakdown, or a partner with a fate.
    is_troubled: bool,
}

impl Partners {
    pub(super) fn new(own_rank: usize, addresses: Arc<[Address]>) -> Self {
        Self {
            own_rank,
            by_rank: addresses.iter().map(|_| None).collect(),
            addresses,
            connections: Vec::new(),
            stirred: Vec::new(),
            groups: FxHashMap::default(),
            next_context: Context::FIRST_FREE,
            news: Vec::new(),
            breakdown: None,
            is_troubled: false,
        }
    }

    pub(crate) fn add_communicator(&mut self, context: Context, group: Group) {
        self.groups.insert(context, group);
    }

    pub(crate) fn remove_communicator(&mut self, context: Context) {
        self.groups.remove(&context);
    }

    #[inline]
    pub(super) fn get_mut(&mut self, rank: u32) -> Option<&mut Partner> {
        self.by_rank.get_mut(rank as usize)?.as_deref_mut()
    }

    /// Whether anything has happened that could fail an operation.
    #[inline]
    pub(super) fn is_troubled(&self) -> bool {
        self.is_troubled
    }

    /// The partner, unless it has.
    #[inline]
    pub(super) fn untroubled(&mut self, rank: u32) -> Option<&mut Partner> {
        if self.is_troubled { None } else { self.get_mut(rank) }
    }

    /// The connection that is in use to a rank, if there is one.
    pub(crate) fn peer(&self, rank: usize) -> Option<Peer> {
        self.by_rank.get(rank)?.as_ref().map(|partner| partner.peer)
    }

    #[inline]
    pub(super) fn rank_of(&self, peer: Peer) -> Option<u32> {
        self.connections.get(peer.index())?.filter(|it| it.peer == peer).map(|it| it.rank)
    }

    /// The same, for a peer that has just sent or confirmed something.
    #[inline]
    pub(super) fn hear(&mut self, peer: Peer) -> Option<u32> {
        let connection = self.connections.get_mut(peer.index())?.as_mut().filter(|it| it.peer == peer)?;
        connection.is_heard = true;
        Some(connection.rank)
    }

    /// Whether it is a connection that is open, and by which nothing has come.
    pub(super) fn is_unheard(&self, peer: Peer) -> bool {
        self.connections.get(peer.index()).copied().flatten().is_some_and(|it| it.peer == peer && !it.is_heard)
    }

    pub(super) fn peers(&self) -> Vec<Peer> {
        self.connections.iter().flatten().map(|connection| connection.peer).collect()
    }

    pub(super) fn has_news(&self) -> bool {
        !self.news.is_empty() || self.breakdown.is_some()
    }

    /// Whether anything waits to be sent that still can be.
    pub(super) fn has_unsent(&self) -> bool {
        self.by_rank.iter().flatten().any(|partner| !partner.outbox.is_empty())
    }

    /// Fails if the communicator is spoilt.
    #[inline]
    pub(crate) fn check(&self, context: Context) -> Result<()> {
        if self.is_troubled { self.check_news(context.plain()) } else { Ok(()) }
    }

    #[cold]
    fn check_news(&self, context: Context) -> Result<()> {
        let has = |rank| self.groups.get(&context).is_some_and(|group| group.rank_of(rank).is_some());
        let news = self.news.iter().find(|news| news.context.is_none_or(|only| only == context) && has(news.rank));
        let error = news.map(|news| Error::Rank { rank: news.rank, reason: news.reason.clone() });
        self.breakdown.clone().or(error).map_or(Ok(()), Err)
    }

    /// Fails if an operation with this label can no longer succeed. It connects to the rank, so as to hear of its end.
    #[inline]
    pub(super) fn outlook(&mut self, ops: &mut impl Operations, label: Label) -> Result<()> {
        let is_known = label.rank == ANY || self.by_rank[label.rank as usize].is_some();
        if is_known && !self.is_troubled { Ok(()) } else { self.look_closely(ops, label) }
    }

    #[inline(never)]
    fn look_closely(&mut self, ops: &mut impl Operations, label: Label) -> Result<()> {
        self.check(label.context)?;
        if label.rank != ANY {
            if self.get_mut(label.rank).is_none() {
                self.dial(ops, label.rank)?;
            }
            return self.get_mut(label.rank).and_then(|partner| partner.fate.clone()).map_or(Ok(()), Err);
        }
        let Some(group) = self.groups.get(&label.context.plain()).filter(|group| group.size() > 1) else {
            return Ok(());
        };
        let may_send = |rank: usize| self.by_rank[rank].as_ref().map_or(rank != self.own_rank, |it| it.fate.is_none());
        let deserted = || Error::invalid("no message can come from any source: every other rank has left");
        group.members().any(may_send).then_some(()).ok_or_else(deserted)
    }

    fn dial(&mut self, ops: &mut impl Operations, rank: u32) -> Result<()> {
        let peer = ops.connect(&self.addresses[rank as usize])?;
        let has_opened = ops.peer(peer).is_some_and(|info| info.connected);
        // If the connection is over already, its end follows.
        let _ = ops.send(peer, Header::Hello(self.own_rank).encode(), &[]);
        self.add(Connection { peer, rank, has_opened, is_heard: false });
        Ok(())
    }

    /// Returns false if there is no such rank.
    pub(super) fn on_hello(&mut self, peer: Peer, rank: usize) -> bool {
        (rank < self.by_rank.len())
            .then(|| self.add(Connection { peer, rank: rank as u32, has_opened: true, is_heard: true }))
            .is_some()
    }

    fn add(&mut self, connection @ Connection { peer, rank, .. }: Connection) {
        self.connections.resize(self.connections.len().max(peer.index() + 1), None);
        self.connections[peer.index()] = Some(connection);
        if self.get_mut(rank).is_none() {
            let outbox = self.news.iter().map(News::message).collect();
            self.by_rank[rank as usize] =
                Some(Box::new(Partner { peer, outbox, budget: BUDGET, owed: 0, has_been_sent_to: false, fate: None }));
            self.stirred.push(rank);
        }
    }

    pub(super) fn on_connect(&mut self, peer: Peer) {
        self.connections.get_mut(peer.index()).into_iter().flatten().for_each(|it| it.has_opened = true);
    }

    pub(super) fn on_close(&mut self, peer: Peer, result: Result<()>) {
        let Some(Connection { rank, has_opened, .. }) = self.connections.get_mut(peer.index()).and_then(Option::take)
        else {
            return;
        };
        let reason = match result {
            Ok(()) => "it has left the job".to_owned(),
            Err(error) if !has_opened => format!("it cannot be reached, and may have left the job: {error}"),
            Err(error) => {
                let reason = format!("it has failed: {error}");
                self.spread(None, rank as usize, &reason);
                reason
            }
        };
        let is_last = self.connections.iter().flatten().all(|other| other.rank != rank);
        if let Some(partner) = self.get_mut(rank).filter(|_| is_last) {
            (partner.fate, partner.outbox) =
                (Some(Error::Rank { rank: rank as usize, reason: reason.into() }), VecDeque::new());
            self.is_troubled = true;
        }
    }

    /// Names the rank in the error of an operation that its connection has failed.
    pub(super) fn blame(&self, peer: Peer, result: Result<()>) -> Result<()> {
        result.map_err(|error| match (self.rank_of(peer), &error) {
            (Some(rank), Error::Connection { .. }) => {
                Error::Rank { rank: rank as usize, reason: error.to_string().into() }
            }
            _ => error,
        })
    }

    pub(super) fn post(&mut self, rank: u32, outgoing: Outgoing) {
        if let Some(partner) = self.get_mut(rank).filter(|partner| partner.fate.is_none()) {
            partner.outbox.push_back(outgoing);
            self.stirred.push(rank);
        }
    }

    /// Notes that a rank has failed, or has spoilt one communicator, and passes that on unless it is known.
    #[cold]
    pub(crate) fn spread(&mut self, context: Option<Context>, rank: usize, reason: &str) {
        let is_known = |news: &News| news.context == context && news.rank == rank;
        if self.news.iter().any(is_known) || self.breakdown.is_some() {
            return;
        }
        let news = News { context, rank, reason: reason.chars().take(LONGEST_REASON).collect::<String>().into() };
        for connection in self.connections.clone().into_iter().flatten() {
            self.post(connection.rank, news.message());
        }
        self.news.push(news);
        self.is_troubled = true;
    }

    /// Fails all that follows with `error`.
    pub(super) fn stop(&mut self, error: Error) {
        self.breakdown.get_or_insert(error);
        self.is_troubled = true;
    }

    /// The same, and aborts every connection.
    pub(super) fn give_up(&mut self, ops: &mut impl Operations, error: Error) {
        self.stop(error);
        self.peers().into_iter().for_each(|peer| ops.abort(peer));
    }

    pub(super) fn forget_connections(&mut self) {
        self.connections.clear();
        self.by_rank.iter_mut().flatten().for_each(|partner| partner.outbox.clear());
    }
}

impl News {
    fn message(&self) -> Outgoing {
        Outgoing::Control(Header::News(self.context, self.rank), self.reason.as_bytes().to_vec())
    }
}
