//! The outgoing stream: frames go to the link if it has room, and otherwise wait for it.

use nearwire_core::Peer;
use nearwire_core::stats::Path;
use zerocopy::IntoBytes;

use super::connection::Connection;
use super::hub::Hub;
use super::regions::Regions;
use crate::link::{Backlog, Link, Space};
use crate::protocol::frame::{Header, Signal};
use crate::protocol::order::{Sizes, Stream};

const SPARE_BACKLOGS: usize = 8;
/// Bounds the packing that one connection does at a time, so that a long put starves nothing.
const BYTES_PER_PUSH: usize = 512 << 10;

/// The end of one connection's stream.
pub(super) struct Outlet<'a, L> {
    link: &'a mut L,
    peer: Peer,
    /// Zero until the link is up.
    largest_write: usize,
    backlog: &'a mut Backlog,
    spares: &'a mut Vec<Backlog>,
    written: usize,
}

impl<'a, L> Outlet<'a, L> {
    #[inline]
    fn new(
        link: &'a mut L,
        peer: Peer,
        largest_write: usize,
        backlog: &'a mut Backlog,
        spares: &'a mut Vec<Backlog>,
    ) -> Self {
        Self { link, peer, largest_write, backlog, spares, written: 0 }
    }
}

impl<L: Link> Stream for Outlet<'_, L> {
    #[inline]
    fn append(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.written += len;
        if self.backlog.is_empty()
            && len <= self.largest_write
            && let Some(space) = self.link.reserve(self.peer, len)
        {
            return space.write(fill);
        }
        self.backlog.borrow_from(self.spares);
        self.backlog.push(len, fill);
    }
}

impl<L: Link> Hub<L> {
    /// Has `write` append frames that may pass those that wait for a request. Returns how they went.
    #[inline]
    pub(super) fn write(&mut self, peer: Peer, write: impl FnOnce(&mut Outlet<'_, L>)) -> Path {
        let Some(Connection { limits, backlog, .. }) = self.connections.live(peer) else { return Path::Copied };
        write(&mut Outlet::new(&mut self.link, peer, limits.largest_write, backlog, &mut self.spare_backlogs));
        if backlog.is_empty() {
            return Path::Inline;
        }
        self.wait_on_link(peer);
        Path::Copied
    }

    pub(super) fn signal(&mut self, peer: Peer, signal: Signal) {
        let header = Header::from(signal);
        self.write(peer, |outlet| outlet.append(size_of::<Header>(), |frame| frame.copy_from_slice(header.as_bytes())));
    }

    /// Appends a frame that the peer must see after every earlier put. Returns how it went.
    #[inline]
    pub(super) fn append_in_order(&mut self, peer: Peer, len: usize, fill: impl FnOnce(&mut [u8])) -> Path {
        let Some(held) = self.connections.live(peer).and_then(|connection| connection.requests.held()) else {
            return self.write(peer, |outlet| outlet.append(len, fill));
        };
        held.borrow_from(&mut self.spare_backlogs);
        held.push(len, fill);
        Path::Copied
    }

    #[inline]
    pub(super) fn post_in_order(&mut self, peer: Peer, frame: &[u8]) {
        self.append_in_order(peer, frame.len(), |space| space.copy_from_slice(frame));
    }

    /// Has every [`push`](Self::push) look at the connection, until the link has all it needs to.
    #[inline]
    pub(super) fn wait_on_link(&mut self, peer: Peer) {
        if let Some(connection) = self.connections.get_mut(peer).filter(|it| it.has_link() && !it.listed) {
            connection.listed = true;
            self.waiting.push(peer);
        }
    }

    /// Sends all that can be sent.
    #[inline]
    pub(super) fn push(&mut self) {
        if !self.waiting.is_empty() {
            self.push_backlogs();
        }
        self.link.flush();
    }

    #[inline(never)]
    fn push_backlogs(&mut self) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|&peer| self.push_backlog(peer));
        self.waiting = waiting;
    }

    /// Returns whether the connection still waits on the link.
    fn push_backlog(&mut self, peer: Peer) -> bool {
        if (!self.choices.is_empty() && !self.send_leg(peer)) || self.write_what_waits(peer) {
            return true;
        }
        self.review_close(peer);
        let Some(connection) = self.connections.live(peer) else { return false };
        connection.backlog.return_to(&mut self.spare_backlogs, SPARE_BACKLOGS);
        connection.requests.return_memory(&mut self.spare_backlogs, SPARE_BACKLOGS);
        if !connection.farewell.is_over() {
            connection.listed = false;
            return false;
        }
        self.link.flush();
        let drained = self.link.is_drained(peer);
        if drained {
            self.end(peer, Ok(()));
        }
        !drained
    }

    /// Gives the link the backlog, and then replies and requests in turn. Returns whether any is left that could go.
    #[inline]
    pub(super) fn write_what_waits(&mut self, peer: Peer) -> bool {
        let linked = self.connections.get_mut(peer).filter(|connection| connection.is_linked());
        let Some(Connection { limits, backlog, requests, replies, .. }) = linked else { return false };
        let sizes = Sizes::within(limits.largest_write);
        let mut outlet = Outlet::new(&mut self.link, peer, limits.largest_write, backlog, &mut self.spare_backlogs);
        while outlet.written < BYTES_PER_PUSH {
            while !outlet.backlog.is_empty() {
                let bytes = outlet.backlog.bytes();
                let len = bytes.len().min(outlet.largest_write);
                let Some(space) = outlet.link.reserve(peer, len) else { return true };
                space.write(|space| space.copy_from_slice(&bytes[..len]));
                outlet.backlog.consume(len);
            }
            if replies.is_empty() && !requests.is_due() {
                return false;
            }
            if !replies.write_next(&mut outlet, sizes, &self.regions, Regions::source) {
                self.refuse_key(peer);
                return false;
            }
            if requests.is_due() {
                requests.write_next(&mut outlet, sizes, &mut self.scratch);
            }
        }
        self.has_more_to_write = true;
        true
    }
}
