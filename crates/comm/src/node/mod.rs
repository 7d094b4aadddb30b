//! One rank: its endpoint, and all that its communicators share. It knows only bytes, and ranks in the world.

mod leaving;
mod operations;
mod partners;
mod quick;
mod receiving;
mod recent;
mod sending;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nearwire_core::{Address, Endpoint, Error, Peer, Result};
pub(crate) use operations::{Arrived, Memory, Started};
use operations::{Op, Ops, Stage};
use partners::Partners;
use quick::Awaited;
use receiving::Body;
use recent::Recent;

use crate::matching::{Label, Posted, Unexpected};
use crate::wire::{Context, OpId};

/// After a failure, how long this rank waits for the others to do their part in ending what is open, before it aborts.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Node<E: Endpoint> {
    pub(crate) endpoint: E,
    pub(crate) state: State,
    /// Operations that a failure has doomed while another rank can reach their memory, and how long that has to let go.
    recalled: VecDeque<(Instant, OpId)>,
    /// Dropped after the endpoint.
    pub(crate) attachments: Vec<Box<dyn Any>>,
}

/// The endpoint's handler.
pub(crate) struct State {
    pub(crate) partners: Partners,
    ops: Ops,
    awaited: Awaited,
    posted: Posted,
    /// Messages that wait for a receive. The `recent` ones are newer than all the others.
    unexpected: Unexpected<Body>,
    recent: Recent,
    /// Something has been sent that the endpoint may hold until its next progress.
    has_unpushed: bool,
    /// Connections that have been sent to, and may not be up yet; and in which context.
    opening: Vec<(Peer, Context)>,
    /// Once the rank is leaving: how many messages it has not received.
    unreceived: Option<usize>,
}

impl<E: Endpoint> Node<E> {
    pub(crate) fn new(endpoint: E, rank: usize, addresses: Arc<[Address]>) -> Self {
        let (ops, posted, unexpected, recent) = Default::default();
        let partners = Partners::new(rank, addresses);
        let state = State {
            partners,
            ops,
            awaited: Awaited::Nothing,
            posted,
            unexpected,
            recent,
            has_unpushed: false,
            opening: Vec::new(),
            unreceived: None,
        };
        Self { endpoint, state, recalled: VecDeque::new(), attachments: Vec::new() }
    }

    /// Makes progress, with no waiting.
    #[inline(never)]
    pub(crate) fn progress(&mut self) {
        self.state.has_unpushed = false;
        if !self.recalled.is_empty() {
            self.enforce_recalls();
        }
        if let Err(error) = self.endpoint.progress(&mut self.state) {
            self.break_down(error);
        }
    }

    /// Sees to it that what was sent leaves, since the program may compute next. A first message has to wait for its connection.
    #[inline(always)]
    pub(crate) fn push(&mut self) {
        if !self.state.opening.is_empty() {
            self.finish_opening();
        }
        if self.state.has_unpushed {
            self.progress();
        }
    }

    #[cold]
    fn finish_opening(&mut self) {
        while let Some((peer, context)) = self.state.opening.pop() {
            while self.state.partners.is_unheard(peer) && self.state.partners.check(context).is_ok() {
                self.wait(None);
            }
        }
    }

    /// Makes progress until something has happened.
    #[inline(never)]
    pub(crate) fn wait(&mut self, mut limit: Option<Duration>) {
        self.state.has_unpushed = false;
        if !self.recalled.is_empty() {
            limit = limit.into_iter().chain(self.enforce_recalls()).min();
        }
        if let Err(error) = self.endpoint.wait(&mut self.state, limit) {
            self.break_down(error);
        }
    }

    /// Aborts the connections of recalled operations whose time is up. Returns how long the next has left.
    #[cold]
    fn enforce_recalls(&mut self) -> Option<Duration> {
        while let Some(&(deadline, id)) = self.recalled.front() {
            if let Some(&Op { stage: Stage::Lent { peer, .. }, .. }) = self.state.ops.get(id) {
                match deadline.checked_duration_since(Instant::now()) {
                    None => self.endpoint.abort(peer),
                    left => return left,
                }
            }
            self.recalled.pop_front();
        }
        None
    }

    /// Tells all ranks that a communicator is spoilt, unless it is already. Returns the error that came first.
    #[cold]
    pub(crate) fn spoil(&mut self, context: Context, collective: &str, error: Error) -> Error {
        let partners = &mut self.state.partners;
        match partners.check(context) {
            Err(Error::Rank { rank, .. }) if rank == partners.own_rank => {}
            Err(news) => return news,
            Ok(()) => partners.spread(Some(context), partners.own_rank, &format!("its {collective} failed: {error}")),
        }
        self.send_posted();
        error
    }

    /// Ends every connection, so that every operation ends in bounded time and the other ranks see a failure.
    #[cold]
    pub(crate) fn break_down(&mut self, error: Error) {
        if let Error::Forked = error {
            // An inherited endpoint completes nothing, and touches nothing.
            self.state.ops.iter_mut().for_each(|(_, op)| op.stage = Stage::Done(Err(Error::Forked)));
            self.state.partners.forget_connections();
        }
        self.state.partners.give_up(&mut self.endpoint, error);
    }

    /// Whether an operation is over, or has been ended here because it no longer can succeed.
    #[inline]
    pub(crate) fn is_over(&mut self, id: OpId) -> bool {
        let Some(op) = self.state.ops.get(id) else { return true };
        if let Stage::Done(_) = op.stage {
            return true;
        }
        match self.state.partners.outlook(&mut self.endpoint, op.label) {
            Ok(()) => false,
            Err(error) => self.cancel(id, error),
        }
    }

    /// Ends an operation with `error`, or if the endpoint has its memory, asks for that back. Returns whether it is over.
    #[cold]
    pub(crate) fn cancel(&mut self, id: OpId, error: Error) -> bool {
        let Some(op) = self.state.ops.get_mut(id) else { return true };
        match &mut op.stage {
            Stage::Done(_) => return true,
            Stage::Lent { peer, objection, is_recalled } => {
                if objection.is_none() {
                    self.endpoint.cancel(*peer, id.into());
                    *objection = Some(error);
                }
                // The other rank may have had its own error already, and make no more calls.
                if self.state.partners.check(op.label.context).is_err() && !std::mem::replace(is_recalled, true) {
                    self.recalled.push_back((Instant::now() + GRACE, id));
                }
                return false;
            }
            Stage::Posted => self.state.posted.remove(op.label, id),
            Stage::Queued { .. } | Stage::Announced | Stage::Matched(_) => {}
        }
        self.state.ops.finish(id, Err(error));
        true
    }

    /// Waits for an operation, and forgets it. One that has been forgotten counts as a send that went well.
    #[inline]
    pub(crate) fn complete(&mut self, started: Started) -> Result<Arrived> {
        let id = match started {
            Started::Done(arrived) => return Ok(arrived),
            Started::Open(id) => id,
        };
        while !self.is_over(id) {
            self.wait(None);
        }
        self.state.ops.remove(id)
    }

    /// Whether an operation has been forgotten.
    pub(crate) fn has_forgotten(&self, id: OpId) -> bool {
        self.state.ops.get(id).is_none()
    }

    /// Lets an operation end by itself, and then drops the `owner` of its memory. A receive that is unmatched ends now.
    pub(crate) fn detach(&mut self, id: OpId, owner: Box<dyn Any>) {
        if let Some(Op { stage: Stage::Posted, .. }) = self.state.ops.get(id) {
            self.cancel(id, Error::Cancelled);
            return drop(self.state.ops.remove(id));
        }
        self.state.ops.detach(id, owner);
    }

    /// The oldest message that a receive would get, if one has come.
    pub(crate) fn probe(&mut self, pattern: Label) -> Result<Option<Arrived>> {
        self.state.partners.check(pattern.context)?;
        match self.state.all_unexpected().peek(pattern) {
            Some((label, body)) => Ok(Some(Arrived::new(*label, body.len()))),
            None => self.state.partners.outlook(&mut self.endpoint, pattern).map(|()| None),
        }
    }
}
