//! One connection: its queue pair, its transfers, and how far along it is.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nearwire_core::provider::random;
use nearwire_core::{Counter, Error, Peer, Result};
use nearwire_engine::link::{Event, Meeting};
use nearwire_engine::relay::{Exports, Imports, Label, Request};
use zerocopy::{FromBytes, IntoBytes};

use crate::accesses::Accesses;
use crate::card::Card;
use crate::credit::{Credits, Kind};
use crate::fabric::Exit;
use crate::group::{Group, PACKET};
use crate::nic::Nic;
use crate::outbox::{DEPTH, Outbox};
use crate::pinning::refusal;
use crate::reads::{MAX_READS, Reads};
use crate::sys::{QueuePair, Region};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The peer's pair may not be ready, so nothing can be sent to it, not even a probe.
    Opening,
    Open,
    /// The engine has been told why.
    Failed,
    /// The pair has been stopped, and may take receives off the shared queue until the device says otherwise, or until
    /// this time.
    Closing(Instant),
}

pub(crate) struct Lane {
    /// It is dropped before the transfers.
    pub(crate) outbox: Outbox,
    pub(crate) reads: Reads,
    pub(crate) accesses: Accesses,
    pub(crate) imports: Imports,
    pub(crate) exports: Exports<Option<Arc<Region>>>,
    pub(crate) peer: Peer,
    pub(crate) phase: Phase,
    pub(crate) exit: Exit,
    pub(crate) card: Box<Card>,
    /// Its group's key.
    pub(crate) group: usize,
    /// How many of its packets wait for the engine, or are in the inbox.
    pub(crate) unread: usize,
    /// Whether the link's list of lanes with something to post has it.
    pub(crate) is_listed: bool,
    /// Whether anything has completed since the last round of probes.
    pub(crate) is_heard: bool,
    /// Whether the device has said that the pair will take no more receives.
    pub(crate) is_stopped: bool,
    /// Whether a write was refused, and none has been accepted since. Retries count as one stall.
    is_stalled: bool,
    dialled: bool,
}

impl Lane {
    pub(crate) fn new(
        peer: Peer,
        meeting: Meeting<'_>,
        exit: Exit,
        key: usize,
        group: &Group,
        nic: &Nic,
    ) -> Result<Self> {
        let pair = QueuePair::new(&group.queues, DEPTH, exit.port.number, exit.partition.0);
        let pair = pair.map_err(|e| refusal("make a queue pair", e))?;
        let limits = &nic.domain.device.limits;
        let reads = limits.max_qp_rd_atom.min(limits.max_qp_init_rd_atom).clamp(1, MAX_READS.into()) as u8;
        let card = Box::new(Card::new(&exit, pair.number, u32::from_ne_bytes(random()?), reads));
        let dialled = matches!(meeting, Meeting::Dialled(_));
        Ok(Self {
            outbox: Outbox::new(pair, Credits::new(!dialled, matches!(meeting, Meeting::Answered(_)))),
            reads: Reads::default(),
            accesses: Accesses::default(),
            imports: Imports::default(),
            exports: Exports::new(0),
            peer,
            phase: Phase::Opening,
            exit,
            card,
            group: key,
            unread: 0,
            is_listed: false,
            is_heard: true,
            is_stopped: false,
            is_stalled: false,
            dialled,
        })
    }

    pub(crate) fn connect(&mut self, theirs: &[u8], patience: Duration) -> Result<()> {
        let route = self.card.route(&self.exit, theirs, patience)?;
        self.outbox.pair.connect(route.destination).map_err(|e| {
            let action = format_args!("connect from {} (do both ends' GIDs reach each other?)", self.exit.port);
            Error::system(action, e)
        })?;
        self.reads = Reads::new(route.destination.reads, route.longest_message);
        self.accesses = Accesses::new(route.longest_message);
        self.phase = if self.dialled { Phase::Opening } else { Phase::Open };
        Ok(())
    }

    /// Whether new packets with `len` bytes of the stream can be written.
    pub(crate) fn make_room(&mut self, len: usize, nic: &mut Nic) -> bool {
        let has_room = self.phase == Phase::Open && self.outbox.make_room(len, nic);
        nic.counters.add(Counter::LinkStalls, u64::from(!has_room && !self.is_stalled));
        self.is_stalled = !has_room;
        has_room
    }

    /// Makes requests and packets of its transfers. Returns whether it lacked a block, which another lane will free.
    pub(crate) fn advance_transfers(&mut self, nic: &mut Nic) -> bool {
        let outbox = &mut self.outbox;
        self.reads.advance(outbox, &mut self.imports, nic);
        self.accesses.advance(outbox, nic);
        let mut refused = false;
        let mut write = |kind, header: &[u8], bytes: &[u8]| {
            refused = !outbox.make_room(header.len() + bytes.len(), nic);
            if !refused {
                outbox.write(kind, header.len() + bytes.len(), |packet| {
                    packet[..header.len()].copy_from_slice(header);
                    packet[header.len()..].copy_from_slice(bytes);
                });
            }
            !refused
        };
        self.imports.ask(|request| write(Kind::Request, request.as_bytes(), &[]));
        while let Some((label, piece)) = self.exports.due(PACKET - size_of::<Label>())
            && write(Kind::Piece, label.as_bytes(), piece)
        {
            self.exports.advance(label, piece.len());
        }
        refused && nic.blocks.is_empty()
    }

    /// Acts on a request or a piece.
    pub(crate) fn on_relayed(&mut self, kind: Kind, packet: &[u8], events: &mut VecDeque<Event>) -> Result<()> {
        match (kind, Request::read_from_bytes(packet), Label::read_from_prefix(packet)) {
            (Kind::Request, Ok(request), _) => self.exports.on_request(request),
            (Kind::Piece, _, Ok((label, piece))) => events.extend(self.imports.on_piece(self.peer, label, piece)?),
            _ => return Err(Error::Protocol("a packet is malformed")),
        }
        Ok(())
    }

    pub(crate) fn on_last_receive(&mut self) {
        self.is_stopped = true;
        if let Phase::Closing(until) = &mut self.phase {
            *until = Instant::now();
        }
    }

    /// Reports the first cause only.
    #[cold]
    pub(crate) fn fail(&mut self, error: Error, events: &mut VecDeque<Event>) {
        if matches!(self.phase, Phase::Opening | Phase::Open) {
            self.phase = Phase::Failed;
            events.push_back(Event::Failed(self.peer, error));
        }
    }

    /// Destroys the pair, and ends every transfer.
    pub(crate) fn abandon(self, nic: &mut Nic, events: &mut VecDeque<Event>) {
        self.outbox.abandon(nic);
        events.extend(self.exports.abandon(self.peer));
        events.extend(self.reads.abandon(self.peer).chain(self.imports.abandon(self.peer)));
        events.extend(self.accesses.abandon(self.peer));
        events.push_back(Event::Gone(self.peer));
    }
}

/// The error for something that a device reported.
pub(crate) fn fault(what: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    io::Error::other(what).into()
}
