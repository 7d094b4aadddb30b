//! All that is known of one connection, and the table of them.

use std::sync::Arc;

use nearwire_core::provider::RegionId;
use nearwire_core::stats::Counters;
use nearwire_core::{Address, Config, Error, Payload, Peer, Place, RemoteKey, Result};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::choosing::Choice;
use super::serving::Inflow;
use crate::control::LineId;
use crate::link::{Limits, Pass, TransferId};
use crate::protocol::arrivals::Arrivals;
use crate::protocol::backlog::Backlog;
use crate::protocol::credit::{Credits, Receipts};
use crate::protocol::departures::Departures;
use crate::protocol::farewell::Farewell;
use crate::protocol::flushes::Flushes;
use crate::protocol::frame::Envelope;
use crate::protocol::queue::Queue;
use crate::protocol::replies::Replies;
use crate::protocol::requests::Requests;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// This side waits for the listener's terms.
    Dialling,
    /// This side has stated its terms, and waits for the dialler's.
    Answering,
    /// With a choice of transports: the link is on trial, and carries nothing else.
    Trying,
    /// With a choice of transports: one has failed, and its link is letting go before the next is tried.
    Retreating,
    /// The link is up, but messages wait until the handler has heard so.
    Established,
    Open,
    /// The link is letting go.
    Ending,
}

/// What happens to the peer's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Intake {
    Flowing,
    Paused,
    /// Nobody reads them any more, and the endpoint has had nothing to throw away yet.
    Unwanted,
    /// As above, but it has, and has told the peer.
    Discarding,
}

/// A large message that was sent before the link was up. Its frame waits for a ticket.
#[derive(Debug)]
pub(super) struct EarlyOffer {
    pub(super) id: TransferId,
    pub(super) envelope: Envelope,
    pub(super) payload: Payload,
    /// Where that is, and whether among the frames that requests hold up, or else in the backlog.
    pub(super) frame_at: usize,
    pub(super) is_held: bool,
}

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) peer: Peer,
    pub(super) address: Address,
    /// Dialling any of these finds this connection.
    pub(super) aliases: Vec<Place>,
    pub(super) phase: Phase,
    pub(super) line: Option<LineId>,
    /// Present until one of several transports has been chosen.
    pub(super) choice: Option<Box<Choice>>,
    /// Why it was that one.
    pub(super) why: Option<Arc<str>>,
    pub(super) limits: Limits,
    /// Whether the program has the `Peer`, and so must hear of its end.
    pub(super) known: bool,
    /// Whether the endpoint has dialled its own address.
    pub(super) is_itself: bool,
    /// Why the close cannot be clean, once that is certain.
    pub(super) failure: Option<Error>,
    /// What the peer said as it hung up.
    pub(super) last_words: Option<String>,
    pub(super) farewell: Farewell,

    pub(super) credits: Credits,
    pub(super) backlog: Backlog,
    /// Whether the hub's list of connections that wait on the link has this one.
    pub(super) listed: bool,
    pub(super) departures: Departures,
    pub(super) early_offers: Vec<EarlyOffer>,
    pub(super) flushes: Flushes,

    /// The peer's regions that the link can reach, and this side's operations that the peer has to carry out.
    pub(super) passes: FxHashMap<RegionId, (RemoteKey, Pass)>,
    pub(super) requests: Requests,
    /// This side's regions that the peer has been granted, each with whether the link owns its atomics.
    pub(super) granted: FxHashMap<RegionId, bool>,
    pub(super) replies: Replies,
    pub(super) inflow: Inflow,

    pub(super) intake: Intake,
    pub(super) receipts: Receipts,
    pub(super) queue: Queue,
    pub(super) arrivals: Arrivals,
    /// How many bytes of the peer's memory the program has kept.
    pub(super) kept: usize,
}

impl Connection {
    #[inline]
    pub(super) fn is_linked(&self) -> bool {
        matches!(self.phase, Phase::Established | Phase::Open)
    }

    /// Whether it is linked, or its link is on trial.
    #[inline]
    pub(super) fn has_link(&self) -> bool {
        self.is_linked() || self.phase == Phase::Trying
    }

    #[inline]
    pub(super) fn may_send(&self) -> bool {
        self.phase != Phase::Ending && self.farewell.may_send()
    }

    /// Whether the next bytes can go straight to the link.
    #[inline]
    pub(super) fn writes_through(&self) -> bool {
        self.is_linked() && self.backlog.is_empty()
    }

    /// Whether the next message can: it must also pass no request.
    #[inline]
    pub(super) fn sends_through(&self) -> bool {
        self.writes_through() && self.requests.are_all_written()
    }

    /// Whether the next message can go straight to the handler.
    #[inline]
    pub(super) fn reads_through(&self) -> bool {
        self.phase == Phase::Open
            && self.intake == Intake::Flowing
            && self.farewell.peer_may_send()
            && self.queue.is_empty()
            && !self.inflow.is_open()
            && !self.arrivals.is_delivering()
    }

    /// The error for an operation that the end of the connection cut short.
    pub(super) fn error(&self) -> Error {
        self.failure.clone().unwrap_or(Error::Closed(self.peer))
    }

    pub(super) fn broken(&self, reason: &str) -> Error {
        Error::Connection { address: self.address.clone(), reason: reason.into() }
    }
}

#[derive(Debug, Default)]
pub(super) struct Connections(Slab<Connection>);

impl Connections {
    /// Adds a connection that has not been dialled or answered yet.
    pub(super) fn add(&mut self, address: &Address, window: usize, counters: Counters) -> Result<&mut Connection> {
        let entry = self.0.vacant_entry();
        if entry.key() >= Peer::MAX {
            return Err(Error::invalid(format_args!("an endpoint can have at most {} peers", Peer::MAX)));
        }
        let peer = Peer::unique(entry.key());
        // Until the handshake ends, a sender cannot know its receiver's window, and may use the default.
        Ok(entry.insert(Connection {
            peer,
            address: address.clone(),
            aliases: Vec::new(),
            phase: Phase::Dialling,
            line: None,
            choice: None,
            why: None,
            limits: Limits { largest_write: 0, window, lend_from: usize::MAX, counters },
            known: false,
            is_itself: false,
            failure: None,
            last_words: None,
            farewell: Farewell::default(),
            credits: Credits::new(window.min(Config::DEFAULT_WINDOW)),
            backlog: Backlog::default(),
            listed: false,
            departures: Departures::default(),
            early_offers: Vec::new(),
            flushes: Flushes::default(),
            passes: FxHashMap::default(),
            requests: Requests::default(),
            granted: FxHashMap::default(),
            replies: Replies::default(),
            inflow: Inflow::default(),
            intake: Intake::Flowing,
            receipts: Receipts::new(window),
            queue: Queue::new(window.max(Config::DEFAULT_WINDOW)),
            arrivals: Arrivals::default(),
            kept: 0,
        }))
    }

    #[inline]
    pub(super) fn get(&self, peer: Peer) -> Option<&Connection> {
        self.0.get(peer.index()).filter(|connection| connection.peer == peer)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, peer: Peer) -> Option<&mut Connection> {
        self.0.get_mut(peer.index()).filter(|connection| connection.peer == peer)
    }

    /// The connection, unless it is ending.
    #[inline]
    pub(super) fn live(&mut self, peer: Peer) -> Option<&mut Connection> {
        self.get_mut(peer).filter(|connection| connection.phase != Phase::Ending)
    }

    pub(super) fn remove(&mut self, peer: Peer) {
        self.0.remove(peer.index());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn peers(&self) -> Vec<Peer> {
        self.0.iter().map(|(_, connection)| connection.peer).collect()
    }
}
