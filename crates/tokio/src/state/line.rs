//! What a node knows of one connection. It outlasts the connection for as long as the program has a handle.

use std::task::Poll;

use nearwire_core::{Address, Error, Operations, Peer, Result, Token};

use super::inbox::{Flow, Inbox, MAX_SPILL};
use super::waiters::{Due, Waiters};
use crate::Message;

/// The window counts a large message, a put or a get as a few bytes. So these also wait while this many bytes of them are in flight.
const MAX_IN_FLIGHT: usize = 8 << 20;

pub(super) enum Phase {
    Dialling,
    Open,
    Closing,
    Ended(Result<()>),
}

/// How many operations a connection has accepted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u64);

pub(crate) struct Line {
    peer: Peer,
    pub(crate) address: Address,
    pub(super) phase: Phase,
    /// The program's handles. The queue of callers counts as one.
    pub(super) handles: usize,
    pub(crate) is_byte_stream: bool,

    inbox: Inbox,
    /// Whether a message, or part of one, has been thrown away.
    pub(crate) has_missed: bool,
    /// Whether the program has ever had a handle, other than inside a `connect`; and whether the peer is known to have dialled.
    pub(crate) is_claimed: bool,
    pub(super) is_caller: bool,
    /// Whether the next arrival is a large message that the endpoint is still to bring.
    pub(super) is_delivering: bool,
    /// Why this side aborted, if the program did not ask for it.
    grievance: Option<Error>,

    pub(crate) accepted: Mark,
    flushed: Mark,
    /// There is one flush at a time, so futures that are dropped pile nothing up.
    is_flushing: bool,
    pub(super) failed_flush: Option<Error>,
    pub(crate) in_flight: usize,
    /// Why a send failed, until a flush or the close has said so.
    pub(super) failed_send: Option<Error>,

    pub(super) readers: Waiters,
    pub(super) writers: Waiters,
    pub(super) watchers: Waiters,
}

impl Line {
    pub(super) fn new(peer: Peer, address: Address, phase: Phase) -> Self {
        Self {
            peer,
            address,
            phase,
            handles: 0,
            is_byte_stream: false,
            inbox: Inbox::default(),
            has_missed: false,
            is_claimed: false,
            is_caller: false,
            is_delivering: false,
            grievance: None,
            accepted: Mark::default(),
            flushed: Mark::default(),
            is_flushing: false,
            failed_flush: None,
            in_flight: 0,
            failed_send: None,
            readers: Waiters::default(),
            writers: Waiters::default(),
            watchers: Waiters::default(),
        }
    }

    pub(crate) fn poll_open(&self) -> Poll<Result<()>> {
        match &self.phase {
            Phase::Dialling => Poll::Pending,
            // The peer may have said its piece and gone already.
            Phase::Ended(result) if result.is_ok() || !self.inbox.is_empty() => Poll::Ready(Ok(())),
            _ => Poll::Ready(self.check_open()),
        }
    }

    pub(super) fn poll_end(&self) -> Poll<Result<()>> {
        if let Phase::Ended(result) = &self.phase { Poll::Ready(result.clone()) } else { Poll::Pending }
    }

    /// Whether the connection has ended, and its last message has been taken.
    pub(crate) fn is_spent(&self) -> bool {
        self.inbox.is_empty() && matches!(self.phase, Phase::Ended(_))
    }

    /// Fails unless the connection takes new operations.
    pub(super) fn check_open(&self) -> Result<()> {
        match &self.phase {
            Phase::Dialling | Phase::Open => Ok(()),
            Phase::Closing | Phase::Ended(Ok(())) => Err(Error::Closed(self.peer)),
            Phase::Ended(Err(error)) => Err(error.clone()),
        }
    }

    pub(super) fn has_room(&self, ops: &mut dyn Operations) -> bool {
        self.in_flight < MAX_IN_FLIGHT && ops.has_room(self.peer)
    }

    pub(super) fn note_accepted(&mut self) {
        self.accepted.0 += 1;
    }

    pub(super) fn on_connect(&mut self, due: &mut Due) {
        if matches!(self.phase, Phase::Dialling) {
            self.phase = Phase::Open;
            self.watchers.wake(due);
        }
    }

    /// An operation that moved `len` bytes has completed.
    pub(super) fn on_done(&mut self, len: usize, due: &mut Due) {
        if self.in_flight >= MAX_IN_FLIGHT {
            self.writers.wake(due);
        }
        self.in_flight = self.in_flight.saturating_sub(len);
    }

    pub(super) fn on_arrival(&mut self, ops: &mut dyn Operations, item: Result<Message>, due: &mut Due) {
        self.is_delivering = false;
        if self.handles == 0 {
            self.discard(&item);
            return self.wind_up(ops);
        }
        if matches!(self.inbox.flow(), Flow::Paused(spill) if spill > MAX_SPILL) {
            let (name, cure) = ("what may wait on a connection that is closing", "receive while it closes");
            return self.abort(ops, Error::TooLarge { len: self.inbox.bytes(), limit: MAX_SPILL, name, cure });
        }
        if self.inbox.is_empty() {
            self.readers.wake(due);
        }
        self.inbox.push(item);
        if self.is_paused() {
            ops.pause(self.peer);
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.inbox.flow() != Flow::Open
    }

    pub(super) fn poll_recv(&mut self) -> Poll<Result<Option<Message>>> {
        match self.inbox.pop() {
            Some(item) => Poll::Ready(item.map(Some)),
            None => self.poll_end().map_ok(|()| None),
        }
    }

    /// Whether the peer has all up to `mark`. If not, sees to it that a flush is under way.
    pub(super) fn flush_to(&mut self, ops: &mut dyn Operations, mark: Mark) -> bool {
        if self.flushed < mark && !self.is_flushing {
            // It is refused only if the connection is ending, which then says why.
            self.is_flushing = ops.flush(self.peer, Token(self.accepted.0)).is_ok();
        }
        self.flushed >= mark
    }

    pub(super) fn on_flush(&mut self, token: Token, result: Result<()>, due: &mut Due) {
        match result {
            Ok(()) => (self.flushed, self.is_flushing) = (Mark(token.0), false),
            Err(error) => self.failed_flush = Some(self.grievance.clone().unwrap_or(error)),
        }
        self.watchers.wake(due);
    }

    pub(super) fn close(&mut self, ops: &mut dyn Operations, due: &mut Due) {
        if matches!(self.phase, Phase::Dialling | Phase::Open) {
            self.phase = Phase::Closing;
            self.writers.wake(due);
            ops.close(self.peer);
        }
    }

    pub(super) fn abort(&mut self, ops: &mut dyn Operations, cause: Error) {
        self.grievance.get_or_insert(cause);
        ops.abort(self.peer);
    }

    /// Returns whether all went well, with the sends too.
    pub(super) fn on_end(&mut self, result: Result<()>, due: &mut Due) -> Result<()> {
        let result = result.map_err(|error| self.grievance.take().unwrap_or(error));
        self.phase = Phase::Ended(result.clone());
        [&mut self.readers, &mut self.writers, &mut self.watchers].into_iter().for_each(|waiters| waiters.wake(due));
        result.and(self.failed_send.clone().map_or(Ok(()), Err))
    }

    /// Whether it is one that `accept` would have given, but for a `connect` that was dropped.
    pub(super) fn is_orphan(&self) -> bool {
        !self.is_claimed && (self.is_caller || !self.inbox.is_empty())
    }

    /// The last handle has gone.
    pub(super) fn abandon(&mut self, ops: &mut dyn Operations) {
        while let Some(item) = self.inbox.pop() {
            self.discard(&item);
        }
        self.wind_up(ops);
    }

    fn discard(&mut self, item: &Result<Message>) {
        self.has_missed |= !item.as_ref().is_ok_and(Message::ends_stream);
    }

    fn wind_up(&mut self, ops: &mut dyn Operations) {
        match self.phase {
            Phase::Dialling => ops.abort(self.peer),
            _ if self.has_missed => ops.dismiss(self.peer),
            _ => ops.close(self.peer),
        }
    }
}
