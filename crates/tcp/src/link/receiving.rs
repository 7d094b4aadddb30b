//! Getting bytes out of the sockets, and to where they belong.
//!
//! The ring receives for most lanes. The link reads a socket itself while pieces are likely, so that they land in place;
//! and while one peer has the endpoint to itself, because polling one socket is faster than hearing from the ring.

use std::io;
use std::ops::Range;

use nearwire_core::{Counter, Peer, Result};
use nearwire_engine::link::Event;
use nearwire_engine::relay::record::{Item, Parser};

use super::TcpLink;
use crate::driver::{Filled, Interest, News};
use crate::lane::{Lane, Reader};

/// The most that the link reads at once into a buffer of its own.
const READ: usize = 64 << 10;
/// What it reads past the known end of a record while pieces are likely: a few short records, and the next header.
const LOOK_AHEAD: usize = 256;
/// A lane gets the spotlight after this many arrivals in a row, and loses it after this many polls in vain.
const STREAK: u32 = 8;
const PATIENCE: u32 = 1024;
/// While a lane has the spotlight, an epoll set is asked about the others in one turn out of this many.
const TURNS_PER_POLL: u32 = 8;

/// Bytes of one lane's socket, and the run of the engine's stream among them that is being read.
#[derive(Debug, Default)]
pub struct Inbox {
    lane: Option<(usize, Peer)>,
    /// They are in the ring's buffer if there is one, and otherwise in `own`.
    provided: Option<Filled>,
    own: Vec<u8>,
    unparsed: Range<usize>,
    run: Range<usize>,
}

impl Inbox {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self.provided.as_ref().map_or(&self.own, Filled::as_ref)
    }
}

impl AsRef<[u8]> for Inbox {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.bytes()[self.run.clone()]
    }
}

/// Which lane, if any, is read in every turn.
#[derive(Debug, Default)]
pub(super) struct Spotlight {
    lane: Option<usize>,
    in_vain: u32,
    turns: u32,
    /// The lane that was heard last, and how often in a row.
    streak: (usize, u32),
}

impl Spotlight {
    pub(super) fn forget(&mut self, index: usize) {
        self.lane.take_if(|lane| *lane == index);
    }

    #[inline]
    fn on_heard(&mut self, index: usize) {
        self.streak = (index, if self.streak.0 == index { self.streak.1.saturating_add(1) } else { 1 });
        if self.streak.1 >= STREAK || self.lane == Some(index) {
            (self.lane, self.in_vain) = (Some(index), 0);
        }
    }

    /// A read has emptied the socket. Returns whether to read it in the next turn all the same.
    #[inline]
    fn stays_on(&mut self, index: usize) -> bool {
        self.in_vain += u32::from(self.lane == Some(index));
        self.lane.take_if(|_| self.in_vain > PATIENCE);
        self.lane == Some(index)
    }
}

impl TcpLink {
    #[inline]
    pub(super) fn next_run(&mut self, inbox: &mut Inbox) -> Option<Peer> {
        let peer = self.find_run(inbox);
        self.is_parsing = !inbox.unparsed.is_empty();
        peer
    }

    #[inline]
    fn find_run(&mut self, inbox: &mut Inbox) -> Option<Peer> {
        inbox.run = 0..0;
        while !self.has_landed {
            if !inbox.unparsed.is_empty() {
                match self.parse(inbox) {
                    Some(peer) => return Some(peer),
                    None => continue,
                }
            }
            if let (Some(buffer), Some(ring)) = (inbox.provided.take(), self.driver.ring()) {
                ring.give_back(buffer);
            }
            if let Some((index, news)) = self.bulletin.pop_front() {
                self.on_news(index, news, inbox);
                continue;
            }
            match self.visits {
                None => self.start_turn(),
                Some(0) => break,
                Some(left) => {
                    self.visits = Some(left - 1);
                    self.ready.pop_front().into_iter().for_each(|index| self.read(index, inbox));
                }
            }
        }
        None
    }

    #[inline]
    fn start_turn(&mut self) {
        self.spotlight.turns = self.spotlight.turns.wrapping_add(1);
        let is_cheap = self.driver.watching_ring().is_some() || self.spotlight.lane.is_none();
        if is_cheap || self.spotlight.turns.is_multiple_of(TURNS_PER_POLL) {
            self.reap();
        }
        self.visits = Some(self.ready.len());
    }

    #[inline]
    fn reap(&mut self) {
        if let Err(error) = self.driver.reap(&mut self.bulletin, &self.counters) {
            self.fail_all(error);
        }
    }

    fn on_news(&mut self, index: usize, news: News, inbox: &mut Inbox) {
        let Some(lane) = &mut self.lanes[index] else { return };
        self.moved = true;
        match news {
            News::Received(buffer) => {
                (inbox.lane, inbox.unparsed) = (Some((index, lane.peer)), 0..buffer.as_ref().len());
                inbox.provided = Some(buffer);
                self.spotlight.on_heard(index);
                if self.spotlight.lane == Some(index) {
                    self.take_over(index);
                }
            }
            News::Released(id, was_copied) => self.events.extend(lane.outbox.loans.on_released(id, was_copied)),
            _ if lane.is_closing => {}
            News::Stopped(Some(error)) => self.on_end(index, &error),
            News::Stopped(None) => self.make_ready(index),
            News::Ready(Interest::Read) if lane.reader == Reader::Waiting => self.make_ready(index),
            News::Ready(Interest::Write) if lane.is_blocked && lane.breakage.is_none() => {
                self.list(index).is_blocked = false
            }
            News::Ready(_) => {}
        }
    }

    pub(super) fn make_ready(&mut self, index: usize) {
        self.lane(index).reader = Reader::Ready;
        self.ready.push_back(index);
        self.visits = self.visits.map(|visits| visits + 1);
    }

    /// Has the ring stop receiving for a lane.
    pub(super) fn take_over(&mut self, index: usize) {
        if let (Some(lane @ Lane { reader: Reader::Ring, .. }), Some(ring)) =
            (&mut self.lanes[index], self.driver.ring())
        {
            lane.reader = Reader::Stopping;
            ring.stop(index);
        }
    }

    /// Leaves a lane whose socket is empty to the driver.
    fn hand_over(&mut self, index: usize) {
        let Some(lane) = &mut self.lanes[index] else { return };
        let Some(socket) = &lane.socket else { return };
        lane.reader = match self.driver.watching_ring().filter(|_| !lane.is_bulky()) {
            Some(ring) => {
                ring.listen(index, socket);
                Reader::Ring
            }
            None => {
                self.driver.watch(index, socket, Interest::Read);
                Reader::Waiting
            }
        };
    }

    /// Nothing more will come from the socket.
    #[cold]
    fn on_end(&mut self, index: usize, cause: &io::Error) {
        self.spotlight.forget(index);
        let lane = self.lanes[index].as_mut().expect("it was just read");
        lane.reader = Reader::Nobody;
        if lane.has_hung_up { self.events.push_back(Event::Ended(lane.peer)) } else { self.on_broken(index, cause) }
    }

    /// Reads a ready lane once: into the buffer of the piece that is under way, or else into the inbox.
    #[inline]
    fn read(&mut self, index: usize, inbox: &mut Inbox) {
        let Some(lane) = &mut self.lanes[index] else { return };
        let (is_bulky, peer) = (lane.is_bulky(), lane.peer);
        let Lane { socket: Some(socket), imports, parser, has_hung_up, .. } = lane else { return };
        let room = match *parser {
            Parser::Piece(label, left) => match imports.room(label, left) {
                Ok(room) => room,
                Err(error) => return self.events.push_back(Event::Failed(peer, error)),
            },
            _ => None,
        };
        let is_landing = room.is_some();
        let room = room.unwrap_or_else(|| {
            inbox.own.resize(READ, 0);
            let known = if let Parser::Stream(left) | Parser::Piece(_, left) = *parser { left } else { 0 };
            &mut inbox.own[..if is_bulky { READ.min(known + LOOK_AHEAD) } else { READ }]
        });
        let is_worth_trying =
            !is_bulky || self.spotlight.in_vain == 0 || self.spotlight.lane != Some(index) || socket.is_readable();
        self.counters.add(Counter::SystemCalls, 1);
        let (wanted, has_hung_up) = (room.len(), *has_hung_up);
        let len = match if is_worth_trying { socket.receive(room) } else { Err(io::ErrorKind::WouldBlock.into()) } {
            Ok(len) => len,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && !has_hung_up => 0,
            Err(error) => return self.on_end(index, &error),
        };
        if len > 0 {
            self.moved = true;
            self.spotlight.on_heard(index);
            if is_landing && let (_, Item::Piece(label)) = parser.skip(len) {
                let fetched = imports.advance(peer, label, len);
                lane.note_read(true);
                self.on_fetched(fetched);
            } else {
                (inbox.lane, inbox.unparsed) = (Some((index, peer)), 0..len);
            }
        }
        if len == wanted || has_hung_up {
            return self.ready.push_back(index);
        }
        let stays_on = self.spotlight.stays_on(index);
        self.mute(index, stays_on);
        if stays_on { self.ready.push_back(index) } else { self.hand_over(index) }
    }

    /// A socket that is read in every turn need not signal. That costs its sender time, and wakes whoever watches the endpoint.
    #[inline]
    fn mute(&mut self, index: usize, wanted: bool) {
        if let Some(Lane { socket: Some(socket), is_muted, .. }) = &mut self.lanes[index]
            && std::mem::replace(is_muted, wanted) != wanted
            && let Err(error) = self.driver.mute(index, socket, wanted)
        {
            self.on_broken(index, &error);
        }
    }

    #[inline]
    fn on_fetched(&mut self, event: Option<Event>) {
        self.has_landed |= event.is_some();
        self.events.extend(event);
    }

    /// Takes one step through the inbox. Returns its peer if that has found a run of the stream.
    #[inline]
    fn parse(&mut self, inbox: &mut Inbox) -> Option<Peer> {
        let (index, peer) = inbox.lane?;
        // The rest of what a past connection sent, or what follows a violation, is thrown away.
        let is_open = self.lanes[index].as_ref().is_some_and(|lane| lane.peer == peer && !lane.is_closing);
        let outcome = if is_open { self.parse_item(index, inbox).map_err(Some) } else { Err(None) };
        outcome.unwrap_or_else(|violation| {
            self.events.extend(violation.map(|error| Event::Failed(peer, error)));
            (inbox.unparsed, self.has_landed) = (0..0, is_open);
            None
        })
    }

    #[inline]
    fn parse_item(&mut self, index: usize, inbox: &mut Inbox) -> Result<Option<Peer>> {
        let (lane, start) = (self.lane(index), inbox.unparsed.start);
        let (len, item) = lane.parser.next(&inbox.bytes()[inbox.unparsed.clone()])?;
        inbox.unparsed.start += len;
        match item {
            Item::Nothing => {}
            Item::Stream => {
                inbox.run = start..start + len;
                lane.note_read(false);
                return Ok(Some(lane.peer));
            }
            Item::Request(request) => self.list(index).outbox.exports.on_request(request),
            Item::Piece(label) => {
                lane.note_read(true);
                let (peer, bytes) = (lane.peer, &inbox.bytes()[start..start + len]);
                let fetched = self.list(index).imports.on_piece(peer, label, bytes)?;
                self.counters.add(Counter::StagedBytes, len as u64);
                self.on_fetched(fetched);
                self.take_over(index);
            }
        }
        Ok(None)
    }

    /// Leaves every lane to the driver. Returns false if there is something to read.
    pub(super) fn prepare_sleep(&mut self) -> bool {
        self.spotlight.streak.1 = 0;
        // It is read once more, since an epoll set tells only of what comes after that.
        self.spotlight.lane = None;
        self.reap();
        let has_unsubmitted = self.driver.ring().is_some_and(|ring| ring.has_unsubmitted());
        self.ready.is_empty() && self.bulletin.is_empty() && !self.is_parsing && !has_unsubmitted
    }
}
