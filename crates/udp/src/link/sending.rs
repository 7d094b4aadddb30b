//! Getting what lanes have due into the sockets, and keeping their deadlines.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use nearwire_core::Counter;

use super::{GATHERED, HELD, UdpLink};
use crate::lane::Lane;
use crate::protocol::{Burst, LONGEST_BURST};

/// How soon a full socket is tried again, during a sleep.
pub(super) const RETRY: Duration = Duration::from_micros(100);
/// What one lane may send before acknowledgements are read, and other lanes have their turn.
const BURSTS_PER_FLUSH: usize = 4;
const SPARE_BUFFERS: usize = 16;

/// A burst that waits for room in its socket.
#[derive(Debug)]
pub(super) struct Stuck {
    socket: usize,
    to: SocketAddr,
    burst: Burst,
}

impl UdpLink {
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
        let Lane { outbox, connection, .. } = self.list(index);
        if outbox.end() - connection.sent() >= GATHERED as u64 {
            self.send(index, false, Instant::now());
        }
        self.lane(index).outbox.writer.buffer.len() + len <= HELD
    }

    /// Returns whether the lane may have more to send at once.
    #[inline]
    fn send(&mut self, index: usize, with_pieces: bool, now: Instant) -> bool {
        if self.stuck.take().is_some_and(|stuck| self.put(stuck).is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock))
        {
            return true;
        }
        for _ in 0..BURSTS_PER_FLUSH {
            let Some(Lane { connection, outbox, imports, socket, address, .. }) = &mut self.lanes[index] else { break };
            // Requests wait only behind a peer that keeps causing them and takes nothing.
            if outbox.writer.buffer.len() < 2 * HELD {
                outbox.writer.ask(imports)
            } else {
                outbox.writer.seal()
            }
            if with_pieces {
                outbox.fill_to(connection.sent() + LONGEST_BURST as u64);
            }
            let (most, read) = (self.sockets[*socket].most_segments, |offset, into: &mut _| outbox.read(offset, into));
            let Some(burst) = connection.transmit(&mut self.staging, most, outbox.end(), read, now) else {
                return false;
            };
            let (stuck, is_data) = (Stuck { socket: *socket, to: *address, burst }, burst.size == connection.mtu());
            self.moved |= burst.len > burst.size;
            self.counters.add(Counter::Headers, burst.len.div_ceil(burst.size) as u64);
            // Any other failure is as good as a loss.
            match self.put(stuck) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if is_data && error.raw_os_error() == Some(libc::EMSGSIZE) => {
                    self.lane(index).connection.on_too_long()
                }
                Err(error) => tracing::debug!(%error, "a send failed"),
                Ok(()) => {}
            }
        }
        true
    }

    /// Sends the burst that is staged. If there is no room, it is stuck.
    #[inline]
    fn put(&mut self, stuck: Stuck) -> io::Result<()> {
        self.counters.add(Counter::SystemCalls, 1);
        let sent = self.sockets[stuck.socket].send(stuck.to, &self.staging, stuck.burst);
        if sent.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.counters.add(Counter::LinkStalls, 1);
            self.stuck = Some(stuck);
        }
        sent
    }

    #[inline(never)]
    pub(super) fn flush_listed(&mut self) {
        let (mut listed, now) = (std::mem::take(&mut self.listed), Instant::now());
        listed.retain(|&index| {
            let has_more = self.send(index, true, now);
            let Some(lane) = &mut self.lanes[index] else { return false };
            let tally = lane.connection.take_tally();
            self.counters.add(Counter::Retransmissions, tally.retransmissions);
            self.counters.add(Counter::CongestionEvents, tally.congestion_events);
            lane.watch_silence(now, &mut self.events);
            if let Some(deadline) = lane.connection.deadline() {
                self.next_deadline = Some(self.next_deadline.map_or(deadline, |next| next.min(deadline)));
                self.timed.extend((!std::mem::replace(&mut lane.is_timed, true)).then_some(index));
            }
            if !has_more {
                lane.outbox.writer.buffer.return_to(&mut self.spares, SPARE_BUFFERS);
            }
            lane.is_listed = has_more;
            has_more
        });
        // The lane that filled a socket goes last next time.
        if self.stuck.is_some() && !listed.is_empty() {
            listed.rotate_left(1);
        }
        self.listed = listed;
    }

    /// Lists the lanes whose deadlines have passed, and finds the next of the rest.
    pub(super) fn list_overdue(&mut self) {
        let (mut timed, now) = (std::mem::take(&mut self.timed), Instant::now());
        self.next_deadline = None;
        timed.retain(|&index| {
            let deadline = self.lane(index).connection.deadline();
            match deadline {
                Some(deadline) if deadline <= now => drop(self.list(index)),
                _ => self.next_deadline = self.next_deadline.into_iter().chain(deadline).min(),
            }
            self.lane(index).is_timed = deadline.is_some();
            deadline.is_some()
        });
        self.timed = timed;
    }

    /// Before a sleep, no data will come for an acknowledgement to ride on.
    pub(super) fn acknowledge_all(&mut self) {
        let now = Instant::now();
        for at in 0..self.timed.len() {
            let index = self.timed[at];
            if self.lane(index).connection.hurry(now) {
                self.list(index);
            }
        }
        self.flush_listed();
        self.list_overdue();
    }
}
