//! One connection: its socket, and who is reading it.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use nearwire_core::{Error, Peer};
use nearwire_engine::link::Event;
use nearwire_engine::relay::Imports;
use nearwire_engine::relay::record::Parser;

use crate::outbox::Outbox;
use crate::socket::Socket;

/// When a data socket breaks, the control socket usually follows with the reason. This is how long it has.
const GRACE: Duration = Duration::from_secs(1);
/// A lane counts as bulky until this many reads in a row have had no piece.
const BULK_MEMORY: u8 = 16;

/// Who takes the socket's next bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reader {
    Ring,
    /// The ring, until it has stopped.
    Stopping,
    /// The link, once the driver says that there is something.
    Waiting,
    /// The link, in its turn. The lane is on the list of those that are ready.
    Ready,
    Nobody,
}

pub(crate) struct Lane {
    pub(crate) peer: Peer,
    /// It is closed once the ring has let go of it.
    pub(crate) socket: Option<Socket>,
    pub(crate) outbox: Outbox,
    pub(crate) imports: Imports,
    pub(crate) parser: Parser,
    pub(crate) reader: Reader,
    /// Whether the list of lanes with something to send has it.
    pub(crate) is_listed: bool,
    /// Whether its socket is full, or broken.
    pub(crate) is_blocked: bool,
    /// Whether the driver has been told that the link reads it in every turn.
    pub(crate) is_muted: bool,
    pub(crate) has_hung_up: bool,
    pub(crate) is_closing: bool,
    /// Why the socket broke, and when to say so.
    pub(crate) breakage: Option<Box<(Error, Instant)>>,
    bulk: u8,
}

impl Lane {
    pub(crate) fn new(peer: Peer, socket: Socket, outbox: Outbox) -> Self {
        Self {
            peer,
            socket: Some(socket),
            outbox,
            imports: Imports::default(),
            parser: Parser::default(),
            reader: Reader::Waiting,
            is_listed: false,
            is_blocked: false,
            is_muted: false,
            has_hung_up: false,
            is_closing: false,
            breakage: None,
            bulk: 0,
        }
    }

    /// Whether pieces are likely, which must not be read into any buffer but their own.
    #[inline]
    pub(crate) fn is_bulky(&self) -> bool {
        self.bulk > 0 || !self.imports.is_empty()
    }

    #[inline]
    pub(crate) fn note_read(&mut self, had_piece: bool) {
        self.bulk = if had_piece { BULK_MEMORY } else { self.bulk.saturating_sub(1) };
    }

    /// Returns whether it is the first break.
    pub(crate) fn break_with(&mut self, cause: &io::Error) -> bool {
        let is_first = self.breakage.is_none();
        let error = io::Error::new(cause.kind(), format!("the data socket broke: {cause}")).into();
        self.breakage.get_or_insert_with(|| Box::new((error, Instant::now() + GRACE)));
        is_first
    }

    /// Ends every transfer.
    pub(crate) fn abandon(mut self, events: &mut VecDeque<Event>) {
        self.socket = None;
        events.extend(self.outbox.abandon(self.peer).into_iter().chain(self.imports.abandon(self.peer)));
        events.push_back(Event::Gone(self.peer));
    }
}
