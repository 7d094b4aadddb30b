//! Getting what lanes have gathered into their sockets.

use std::io;

use nearwire_core::Counter;

use super::TcpLink;
use crate::driver::Interest;
use crate::lane::Lane;
use crate::outbox::GATHERED;

/// As many as a turn can reply to, and some.
const SPARE_BUFFERS: usize = 64;

impl TcpLink {
    /// The lane, with a buffer, after noting that the next flush must look at it.
    #[inline]
    pub(super) fn list(&mut self, index: usize) -> &mut Lane {
        let lane = self.lanes[index].as_mut().expect("the engine establishes first");
        if !std::mem::replace(&mut lane.is_listed, true) {
            lane.outbox.writer.buffer.borrow_from(&mut self.spares);
            self.listed.push(index);
        }
        lane
    }

    #[inline(never)]
    pub(super) fn make_room(&mut self, index: usize, len: usize) -> bool {
        let has_room =
            |lane: &Lane| lane.outbox.writer.buffer.is_empty() || lane.outbox.writer.buffer.len() + len <= GATHERED;
        if !has_room(self.list(index)) {
            self.send(index);
        }
        has_room(self.lane(index))
    }

    /// Sends the buffer and the piece in hand, as far as the socket takes them.
    #[inline]
    fn send(&mut self, index: usize) {
        while let Some(Lane { socket: Some(socket), outbox, is_blocked: false, .. }) = &mut self.lanes[index]
            && !outbox.is_empty()
        {
            self.moved |= outbox.has_piece();
            let outcome = outbox.send(index, socket, self.driver.ring(), &self.counters);
            self.on_sent(index, outcome);
        }
    }

    #[inline]
    fn on_sent(&mut self, index: usize, took_all: io::Result<bool>) {
        let Some(Lane { socket: Some(socket), is_blocked, .. }) = &mut self.lanes[index] else { return };
        *is_blocked = !matches!(took_all, Ok(true));
        match took_all {
            Ok(true) => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => *is_blocked = false,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => self.on_broken(index, &error),
            _ => {
                self.counters.add(Counter::LinkStalls, 1);
                self.driver.watch(index, socket, Interest::Write);
            }
        }
    }

    /// A lane gets one piece in each flush, so that a long transfer starves nothing.
    #[inline(never)]
    pub(super) fn flush_listed(&mut self) {
        let is_batched = self.listed.len() > 1 && self.driver.ring().is_some();
        for at in 0..self.listed.len() {
            let index = self.listed[at];
            let Lane { imports, outbox, is_blocked, .. } = self.lane(index);
            if !*is_blocked {
                outbox.writer.ask(imports);
                outbox.start_piece();
                if is_batched && !outbox.has_piece() && !outbox.is_empty() {
                    self.batch.push(index)
                } else {
                    self.send(index)
                }
            }
        }
        if !self.batch.is_empty() {
            self.send_batch();
        }
        self.listed.retain(|&index| {
            let Some(lane) = &mut self.lanes[index] else { return false };
            lane.is_listed = !lane.is_blocked && lane.outbox.exports.due(1).is_some();
            if !lane.is_listed {
                lane.outbox.writer.buffer.return_to(&mut self.spares, SPARE_BUFFERS);
            }
            lane.is_listed
        });
    }

    fn send_batch(&mut self) {
        let Some(ring) = self.driver.ring() else { return };
        self.counters.add(Counter::Headers, self.batch.len() as u64);
        let lanes = self.batch.iter().filter_map(|&index| self.lanes[index].as_ref());
        let sends = lanes.filter_map(|lane| Some((lane.socket.as_ref()?, lane.outbox.writer.buffer.bytes())));
        if let Err(error) = ring.send_all(sends, &mut self.results) {
            self.fail_all(error);
        }
        while let (Some(index), Some(sent)) = (self.batch.pop(), self.results.pop()) {
            let took_all = sent.map(|sent| self.lane(index).outbox.on_sent(sent));
            self.on_sent(index, took_all);
        }
        self.batch.clear();
    }
}
