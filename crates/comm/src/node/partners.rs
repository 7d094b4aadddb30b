//! The other ranks: the connection to each that is in use, and what waits to go by it.

use std::collections::VecDeque;
use std::sync::Arc;

use nearwire_core::{Address, Error, Operations, Peer, Result, Token};

use crate::group::Group;
use crate::matching::ANY;
use crate::wire::{Header, OpId};

/// How much of one sender's messages may wait for their receives. Past it, the sender sends only envelopes.
pub(super) const BUDGET: usize = 1 << 20;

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
    /// Whether the connection is known to be up, so that what is sent leaves with no more work at this end. No send is over before.
    pub(super) is_ready: bool,
    /// Why nothing more will come from it, once all its connections are over.
    fate: Option<Error>,
}

impl Partner {
    pub(super) fn has_something_due(&self) -> bool {
        self.outbox.front().is_some_and(|first| self.is_ready || matches!(first, Outgoing::Control(..)))
    }
}

#[derive(Clone, Copy, Debug)]
struct Connection {
    peer: Peer,
    rank: u32,
    /// Until something has come by it, the other rank may not know of it. So its failure shows only that that is not there, as
    /// after it has left.
    is_heard: bool,
}

pub(crate) struct Partners {
    pub(crate) own_rank: usize,
    addresses: Arc<[Address]>,
    by_rank: Vec<Option<Box<Partner>>>,
    /// By the index of their peer.
    connections: Vec<Option<Connection>>,
    /// Ranks whose outboxes have been added to, and not looked at since.
    pub(super) stirred: Vec<u32>,
    /// What every partner is told, the later ones too.
    bulletin: Vec<(Header, Vec<u8>)>,
    /// Whether any partner has a fate.
    has_losses: bool,
    /// The one that was last found to be there for a receive from any source.
    witness: usize,
}

impl Partners {
    pub(super) fn new(own_rank: usize, addresses: Arc<[Address]>) -> Self {
        let (by_rank, (connections, stirred, bulletin)) =
            (addresses.iter().map(|_| None).collect(), Default::default());
        Self { own_rank, addresses, by_rank, connections, stirred, bulletin, has_losses: false, witness: 0 }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, rank: u32) -> Option<&mut Partner> {
        self.by_rank.get_mut(rank as usize)?.as_deref_mut()
    }

    /// Whether the rank has a connection that has not ended; or for [`ANY`], whether all still have that had one.
    #[inline]
    pub(super) fn is_there(&self, rank: u32) -> bool {
        match self.by_rank.get(rank as usize) {
            Some(partner) => partner.as_ref().is_some_and(|it| it.fate.is_none()),
            None => rank == ANY && !self.has_losses,
        }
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

    /// The peer has greeted this rank, or has confirmed its greeting.
    pub(super) fn on_ready(&mut self, peer: Peer) {
        let Some(rank) = self.hear(peer) else { return };
        self.get_mut(rank).into_iter().for_each(|partner| partner.is_ready |= partner.peer == peer);
        self.stirred.push(rank);
    }

    pub(super) fn peers(&self) -> Vec<Peer> {
        self.connections.iter().flatten().map(|connection| connection.peer).collect()
    }

    pub(crate) fn has_losses(&self) -> bool {
        self.has_losses
    }

    pub(super) fn has_news(&self) -> bool {
        !self.bulletin.is_empty()
    }

    /// Whether anything waits to be sent that still can be.
    pub(super) fn has_unsent(&self) -> bool {
        self.by_rank.iter().flatten().any(|partner| !partner.outbox.is_empty())
    }

    /// Connects to a rank if need be, and fails if it has gone.
    pub(super) fn reach(&mut self, ops: &mut impl Operations, rank: u32) -> Result<()> {
        if self.get_mut(rank).is_none() {
            self.dial(ops, rank)?;
        }
        self.get_mut(rank).and_then(|partner| partner.fate.clone()).map_or(Ok(()), Err)
    }

    /// Sees to it that there is a connection to some other rank of a group, and fails if all have gone.
    pub(super) fn reach_any(&mut self, ops: &mut impl Operations, group: &Group) -> Result<()> {
        let own = self.own_rank;
        let others = || group.members().filter(|&rank| rank != own);
        let last = Some(self.witness).filter(|&rank| rank != own && group.rank_of(rank).is_some());
        let connected = last.into_iter().chain(others()).find(|&rank| self.is_there(rank as u32));
        let Some(witness) = connected.or_else(|| others().find(|&rank| self.by_rank[rank].is_none())) else {
            return Err(Error::invalid("no message can come from any source: every other rank has left"));
        };
        self.witness = witness;
        self.reach(ops, witness as u32)
    }

    fn dial(&mut self, ops: &mut impl Operations, rank: u32) -> Result<()> {
        let peer = ops.connect(&self.addresses[rank as usize])?;
        // If the connection is over already, its end follows.
        let _ = ops.send(peer, Header::Hello(self.own_rank).encode(), &[]).and_then(|()| ops.flush(peer, Token(0)));
        self.add(Connection { peer, rank, is_heard: false });
        Ok(())
    }

    /// Returns false if there is no such rank.
    pub(super) fn on_hello(&mut self, peer: Peer, rank: usize) -> bool {
        (rank < self.by_rank.len()).then(|| self.add(Connection { peer, rank: rank as u32, is_heard: true })).is_some()
    }

    fn add(&mut self, connection @ Connection { peer, rank, .. }: Connection) {
        self.connections.resize(self.connections.len().max(peer.index() + 1), None);
        self.connections[peer.index()] = Some(connection);
        if self.get_mut(rank).is_none() {
            let outbox = self.bulletin.iter().map(|(header, body)| Outgoing::Control(*header, body.clone())).collect();
            self.by_rank[rank as usize] =
                Some(Box::new(Partner { peer, outbox, budget: BUDGET, owed: 0, is_ready: false, fate: None }));
            self.stirred.push(rank);
        }
    }

    /// Returns the rank and the reason, if that has failed.
    pub(super) fn on_close(&mut self, peer: Peer, result: Result<()>) -> Option<(usize, Arc<str>)> {
        let Connection { rank, is_heard, .. } = self.connections.get_mut(peer.index())?.take()?;
        let reason = Arc::from(match &result {
            Ok(()) => "it has left the job".to_owned(),
            Err(error) if !is_heard => format!("it cannot be reached, and may have left the job: {error}"),
            Err(error) => format!("it has failed: {error}"),
        });
        let is_last = self.connections.iter().flatten().all(|other| other.rank != rank);
        if let Some(partner) = self.get_mut(rank).filter(|_| is_last) {
            partner.fate = Some(Error::Rank { rank: rank as usize, reason: Arc::clone(&reason) });
            partner.outbox = VecDeque::new();
            self.has_losses = true;
        }
        (is_heard && result.is_err()).then_some((rank as usize, reason))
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

    pub(super) fn tell_all(&mut self, header: Header, body: Vec<u8>) {
        for connection in self.connections.clone().into_iter().flatten() {
            self.post(connection.rank, Outgoing::Control(header, body.clone()));
        }
        self.bulletin.push((header, body));
    }

    pub(super) fn forget_connections(&mut self) {
        self.connections.clear();
        self.by_rank.iter_mut().flatten().for_each(|partner| partner.outbox.clear());
    }
}
