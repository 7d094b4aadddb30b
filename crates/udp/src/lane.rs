//! One connection: its protocol, its stream, and what to make of its peer's silence.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use nearwire_core::{Error, Peer, Result};
use nearwire_engine::link::Event;
use nearwire_engine::relay::Imports;
use nearwire_engine::relay::record::Parser;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::outbox::Outbox;
use crate::protocol::{Connection, LONGEST_PROBE, Terms};

/// After this many probes with no answer, the control socket is asked whether the peer is only busy.
const SUSPICIOUS: u32 = 8;

/// What each side tells the other in the handshake.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Card {
    pub(crate) connection: U64,
    pub(crate) buffer: U32,
    pub(crate) mtu: U16,
    /// Zero if it is the control socket's port, which the peer may know by another number.
    pub(crate) port: U16,
}

/// This side's half of a connection.
#[derive(Debug)]
pub(crate) struct Half {
    pub(crate) card: Card,
    pub(crate) socket: usize,
    /// The other end of the control socket.
    pub(crate) far: SocketAddr,
}

#[derive(Debug)]
pub(crate) struct Lane {
    pub(crate) peer: Peer,
    pub(crate) id: u64,
    pub(crate) socket: usize,
    pub(crate) address: SocketAddr,
    /// Whether a datagram has come, from which `address` was corrected for any translation on the way.
    pub(crate) is_confirmed: bool,
    pub(crate) connection: Connection,
    pub(crate) outbox: Outbox,
    pub(crate) imports: Imports,
    pub(crate) parser: Parser,
    /// Whether the list of lanes that may have something to send has it, and that of lanes with a deadline.
    pub(crate) is_listed: bool,
    pub(crate) is_timed: bool,
    silence: Silence,
}

#[derive(Debug, Default)]
struct Silence {
    /// When the control socket was last asked, and whether the answer is still to come.
    asked: Option<Instant>,
    is_asking: bool,
    /// For about this long, the peer has made progress and heard nothing.
    proven: Duration,
}

impl Lane {
    pub(crate) fn new(peer: Peer, Half { card, socket, mut far }: Half, theirs: &[u8]) -> Result<Self> {
        let theirs = Card::read_from_bytes(theirs).map_err(|_| Error::Protocol("its UDP parameters are malformed"))?;
        if theirs.port != 0 {
            far.set_port(theirs.port.get());
        }
        let (mtu, buffer) = (card.mtu.min(theirs.mtu).get().into(), theirs.buffer.get() as usize);
        Ok(Self {
            peer,
            id: card.connection.get(),
            socket,
            address: far,
            is_confirmed: false,
            connection: Connection::new(Terms { connection: theirs.connection.get(), mtu, buffer }),
            outbox: Outbox::new(),
            imports: Imports::default(),
            parser: Parser::default(),
            is_listed: false,
            is_timed: false,
            silence: Silence::default(),
        })
    }

    /// Asks after the peer if it has been silent for long, once for each probe.
    #[inline]
    pub(crate) fn watch_silence(&mut self, now: Instant, events: &mut VecDeque<Event>) {
        let Silence { asked, is_asking, proven } = &mut self.silence;
        if self.connection.unanswered() < SUSPICIOUS {
            *proven = Duration::ZERO;
        } else if !*is_asking && asked.is_none_or(|asked| now - asked >= LONGEST_PROBE) {
            (*asked, *is_asking) = (Some(now), true);
            events.push_back(Event::Silent(self.peer));
        }
    }

    /// The peer has made progress. If it has heard nothing for `patience` of that, the datagrams are not getting through.
    pub(crate) fn on_awake(&mut self, own: SocketAddr, patience: Duration) -> Option<Event> {
        self.silence.is_asking = false;
        self.silence.proven += LONGEST_PROBE;
        (self.connection.unanswered() >= SUSPICIOUS && self.silence.proven >= patience).then(|| {
            let (address, cure) =
                (self.address, "keep the listener's UDP port free and open it in the firewall, or use tcp");
            let message = format!("the peer answers over TCP, but UDP between {own} and {address} is blocked: {cure}");
            Event::Failed(self.peer, io::Error::other(message).into())
        })
    }

    /// Ends every transfer.
    pub(crate) fn abandon(self, events: &mut VecDeque<Event>) {
        events.extend(self.outbox.exports.abandon(self.peer).chain(self.imports.abandon(self.peer)));
    }
}
