//! One rank: its endpoint, and all that its communicators share. It knows only bytes, and ranks in the world.

mod leaving;
mod operations;
mod partners;
mod receiving;
mod sending;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use nearwire_core::{Address, Endpoint, Error, Peer, Result};
pub(crate) use operations::{Arrived, Memory, Started};
use operations::{Op, Ops, Stage};
use partners::Partners;
use receiving::Body;

use crate::matching::{Label, Posted, Unexpected};
use crate::wire::OpId;

pub(crate) struct Node<E: Endpoint> {
    pub(crate) endpoint: E,
    pub(crate) state: State,
    /// Dropped after the endpoint.
    pub(crate) attachments: Vec<Box<dyn Any>>,
}

/// The endpoint's handler.
pub(crate) struct State {
    pub(crate) partners: Partners,
    ops: Ops,
    posted: Posted,
    unexpected: Unexpected<Body>,
    /// Something has been sent that the endpoint may hold until its next progress.
    has_unpushed: bool,
    /// Connections that have been sent to, and may not be up yet.
    opening: Vec<Peer>,
    /// Once the rank is leaving: how many messages it has not received.
    unreceived: Option<usize>,
}

impl<E: Endpoint> Node<E> {
    pub(crate) fn new(endpoint: E, rank: usize, addresses: Arc<[Address]>) -> Self {
        let (ops, posted, unexpected) = Default::default();
        let partners = Partners::new(rank, addresses);
        let state =
            State { partners, ops, posted, unexpected, has_unpushed: false, opening: Vec::new(), unreceived: None };
        Self { endpoint, state, attachments: Vec::new() }
    }

    /// Makes progress, with no waiting.
    #[inline]
    pub(crate) fn progress(&mut self) {
        self.state.has_unpushed = false;
        if let Err(error) = self.endpoint.progress(&mut self.state) {
            self.break_down(error);
        }
    }

    /// Sees to it that what was sent leaves, since the program may compute next. A first message has to wait for its connection.
    #[inline]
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
        while let Some(peer) = self.state.opening.pop() {
            while self.state.partners.is_unheard(peer) && !self.state.partners.has_news() {
                self.wait(None);
            }
        }
    }

    /// Makes progress until something has happened.
    #[inline]
    pub(crate) fn wait(&mut self, limit: Option<Duration>) {
        self.state.has_unpushed = false;
        if let Err(error) = self.endpoint.wait(&mut self.state, limit) {
            self.break_down(error);
        }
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
            Stage::Lent { peer, objection } => {
                objection.get_or_insert_with(|| (self.endpoint.cancel(*peer, id.into()), error).1);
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
        match self.state.unexpected.peek(pattern) {
            Some((label, body)) => Ok(Some(Arrived::new(*label, body.len()))),
            None => self.state.partners.outlook(&mut self.endpoint, pattern).map(|()| None),
        }
    }
}
