//! All that is behind a node's lock: the endpoint, and what its callbacks have left for futures.
//!
//! Each method here is one attempt at what a future wants. It happens whole or not at all, which is why a future can be dropped.

mod board;
mod inbox;
mod lifecycle;
mod line;
mod waiters;

use std::task::{Poll, Waker, ready};

pub(crate) use board::Board;
pub(crate) use lifecycle::shut_down;
pub(crate) use line::Mark;
use nearwire_core::{Error, Payload, Peer, Rejected, Result, Token};
pub(crate) use waiters::{Due, Reply, Topic, Yield};

use crate::Message;
use crate::erased::Erased;

pub(crate) struct State {
    pub(crate) slot: Slot,
    pub(crate) board: Board,
}

/// The endpoint, and the driver's claim on it.
pub(crate) struct Slot {
    /// Or why there is none any more.
    pub(crate) endpoint: Result<Box<dyn Erased>>,
    /// Whether a handle has used it since the driver's last turn.
    pub(crate) is_touched: bool,
    pub(crate) driver: Option<Waker>,
}

impl Slot {
    /// The endpoint, for a handle. Whatever that starts needs a turn of the driver.
    pub(crate) fn touch(&mut self) -> Result<&mut dyn Erased> {
        self.is_touched = true;
        self.endpoint.as_deref_mut().map(|endpoint| endpoint as _).map_err(|error| error.clone())
    }
}

impl State {
    pub(crate) fn new(endpoint: Box<dyn Erased>) -> Self {
        let slot = Slot { endpoint: Ok(endpoint), is_touched: false, driver: None };
        Self { slot, board: Board::default() }
    }

    pub(crate) fn driver_to_wake(&mut self) -> Option<Waker> {
        self.slot.driver.take_if(|_| self.slot.is_touched)
    }

    pub(crate) fn poll_recv(&mut self, peer: Peer) -> Poll<Result<Option<Message>>> {
        let line = self.board.line(peer);
        let was_paused = line.is_paused();
        let polled = line.poll_recv();
        if was_paused
            && !line.is_paused()
            && let Ok(endpoint) = self.slot.touch()
        {
            endpoint.resume(peer);
        }
        polled
    }

    pub(crate) fn poll_room(&mut self, peer: Peer) -> Poll<Result<()>> {
        let line = self.board.line(peer);
        line.check_open()?;
        if line.has_room(self.slot.touch()?) { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    /// Once there is room, has `start` give the endpoint one operation.
    pub(crate) fn poll_start<T>(
        &mut self,
        peer: Peer,
        start: impl FnOnce(&mut dyn Erased) -> Result<T>,
    ) -> Poll<Result<T>> {
        ready!(self.poll_room(peer))?;
        let output = start(self.slot.touch()?)?;
        self.board.line(peer).note_accepted();
        Poll::Ready(Ok(output))
    }

    /// The token for the next operation, which must be followed by [`expect`](Self::expect) if that is accepted.
    pub(crate) fn next_token(&self) -> Token {
        Token(self.board.operations.vacant_key() as u64)
    }

    pub(crate) fn expect(&mut self, reply: Option<Reply>) {
        self.board.operations.insert(reply);
    }

    pub(crate) fn send_owned(
        &mut self,
        peer: Peer,
        message: Message,
        reply: Option<Reply>,
    ) -> Result<(), Rejected<Payload>> {
        let (token, len) = (self.next_token(), message.len());
        let room = match self.poll_room(peer) {
            Poll::Ready(room) => room,
            Poll::Pending => Err(Error::NoRoom(peer)),
        };
        match room.and_then(|()| self.slot.touch()) {
            Ok(endpoint) => endpoint.send_owned(peer, message.tag, message.data, token)?,
            Err(error) => return Err(Rejected { error, value: message.data }),
        }
        self.expect(reply);
        let line = self.board.line(peer);
        line.note_accepted();
        line.in_flight += len;
        Ok(())
    }

    pub(crate) fn poll_flush(&mut self, peer: Peer, mark: Mark) -> Poll<Result<()>> {
        let line = self.board.line(peer);
        if !self.slot.touch().is_ok_and(|endpoint| line.flush_to(endpoint, mark)) {
            line.failed_flush.clone().map_or(Ok(()), Err)?;
            ready!(line.poll_end())?;
        }
        Poll::Ready(line.failed_send.take().map_or(Ok(()), Err))
    }
}
