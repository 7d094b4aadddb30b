//! Getting datagrams out of the sockets, and their bytes to where they belong.

use std::ops::Range;
use std::time::Instant;

use nearwire_core::{Counter, Peer, Result};
use nearwire_engine::link::Event;
use nearwire_engine::relay::record::Item;

use super::{Question, UdpLink};
use crate::protocol::connection_of;
use crate::socket::{Found, SLOT, SLOTS, Socket};

/// What one read of a socket brought, and the run of the engine's stream that is being read.
#[derive(Debug, Default)]
pub struct Inbox {
    slots: Vec<u8>,
    found: Box<[Found; SLOTS]>,
    /// The slots that have datagrams left, where the next is in the first of them, and when they came.
    unread: Range<usize>,
    at: usize,
    time: Option<Instant>,
    /// The socket that was read last.
    socket: usize,
    /// How many reads in a row have found something. A lone datagram is not worth a look for a second.
    streak: usize,
    /// Whose bytes are being parsed. They are in `released` if they had come early, and otherwise in a slot.
    lane: Option<(usize, Peer)>,
    released: Option<Vec<u8>>,
    unparsed: Range<usize>,
    run: Range<usize>,
}

impl Inbox {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self.released.as_ref().unwrap_or(&self.slots)
    }
}

impl AsRef<[u8]> for Inbox {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.bytes()[self.run.clone()]
    }
}

impl UdpLink {
    #[inline]
    pub(super) fn next_run(&mut self, inbox: &mut Inbox) -> Option<Peer> {
        inbox.run = 0..0;
        while !self.has_landed {
            let current =
                inbox.lane.filter(|&(index, peer)| self.lanes[index].as_ref().is_some_and(|lane| lane.peer == peer));
            if let Some((index, peer)) = current {
                if !inbox.unparsed.is_empty() {
                    match self.parse(index, inbox) {
                        Ok(true) => return Some(peer),
                        Ok(false) => {}
                        Err(error) => {
                            self.events.push_back(Event::Failed(peer, error));
                            (inbox.lane, self.has_landed) = (None, true);
                        }
                    }
                    continue;
                }
                inbox.released = self.lane(index).connection.released();
                if let Some(bytes) = &inbox.released {
                    inbox.unparsed = 0..bytes.len();
                    continue;
                }
            }
            (inbox.lane, inbox.released) = (None, None);
            if !inbox.unread.is_empty() {
                self.open_datagram(inbox);
            } else if self.reads > 0 {
                self.read(inbox);
            } else {
                // All that a peer had drained was acknowledged, and so has been read.
                self.events.extend(self.hung_up.drain(..).map(Event::Ended));
                self.is_behind = inbox.streak > 0;
                if !self.is_behind && !self.questions.is_empty() {
                    self.answer_questions();
                }
                break;
            }
        }
        None
    }

    /// Only with the sockets empty is it certain that a peer's datagrams have not come, and are not merely waiting.
    #[cold]
    fn answer_questions(&mut self) {
        while let Some((peer, question)) = self.questions.pop() {
            let patience = self.patience;
            let answer = match question {
                Question::Theirs => Some(Event::Awake(peer)),
                Question::Ours => self.lanes[peer.index()]
                    .as_mut()
                    .and_then(|lane| lane.on_awake(self.sockets[lane.socket].address, patience)),
            };
            self.events.extend(answer);
        }
    }

    #[inline]
    fn read(&mut self, inbox: &mut Inbox) {
        self.reads -= 1;
        inbox.socket = (inbox.socket + 1) % self.sockets.len();
        if inbox.slots.is_empty() {
            inbox.slots = vec![0; SLOTS * SLOT];
        }
        let (socket, is_streaming) = (&self.sockets[inbox.socket], inbox.streak >= 2 * self.sockets.len());
        let receive = if is_streaming { Socket::receive::<SLOTS> } else { Socket::receive::<1> };
        let count = receive(socket, &mut inbox.slots, &mut *inbox.found);
        self.counters.add(Counter::SystemCalls, 1);
        // It takes a whole round of empty sockets to end a streak.
        let round = self.sockets.len();
        inbox.streak =
            if count > 0 { (inbox.streak + round).min(2 * round) } else { inbox.streak.min(round).saturating_sub(1) };
        if count > 0 {
            (inbox.unread, inbox.at, inbox.time) = (0..count, 0, Some(Instant::now()));
            (self.moved, self.is_behind) = (true, true);
        }
    }

    /// One that is for no connection here, or is malformed, is dropped with no answer.
    #[inline]
    fn open_datagram(&mut self, inbox: &mut Inbox) {
        let (slot, found) = (inbox.unread.start, &inbox.found[inbox.unread.start]);
        let (start, len) = (slot * SLOT + inbox.at, found.size.max(1).min(found.len - inbox.at));
        inbox.at += len;
        if inbox.at == found.len {
            (inbox.unread.start, inbox.at) = (slot + 1, 0);
        }
        let datagram = &inbox.slots[start..start + len];
        let Some((&index, now)) = connection_of(datagram).and_then(|id| self.by_id.get(&id)).zip(inbox.time) else {
            return;
        };
        let is_alone = self.by_id.len() == 1 && self.halves.is_empty();
        let lane = self.list(index);
        let delivered = lane.connection.delivered();
        let Some(fresh) = lane.connection.on_datagram(datagram, found.is_marked, now) else {
            return;
        };
        if lane.connection.delivered() != delivered {
            lane.outbox.on_delivered(lane.connection.delivered());
        }
        (inbox.lane, inbox.unparsed) = (Some((index, lane.peer)), start + fresh.start..start + fresh.end);
        if !std::mem::replace(&mut lane.is_confirmed, true) {
            lane.address = found.from.unwrap_or(lane.address);
            let (socket, address) = (lane.socket, lane.address);
            is_alone.then(|| self.sockets[socket].dedicate(address));
        }
    }

    /// Takes one step through the inbox. Returns whether that has found a run of the stream.
    #[inline]
    fn parse(&mut self, index: usize, inbox: &mut Inbox) -> Result<bool> {
        let (lane, start) = (self.list(index), inbox.unparsed.start);
        let (len, item) = lane.parser.next(&inbox.bytes()[inbox.unparsed.clone()])?;
        inbox.unparsed.start += len;
        match item {
            Item::Nothing => {}
            Item::Stream => inbox.run = start..start + len,
            Item::Request(request) => lane.outbox.exports.on_request(request),
            Item::Piece(label) => {
                let fetched = lane.imports.on_piece(lane.peer, label, &inbox.bytes()[start..start + len])?;
                self.has_landed = fetched.is_some();
                self.events.extend(fetched);
            }
        }
        Ok(matches!(item, Item::Stream))
    }
}
