//! One rank: its endpoint, and all that its communicators share. It knows only bytes, and ranks in the world.

mod communicators;
mod failing;
mod leaving;
mod operations;
mod pacing;
mod partners;
mod quick;
mod raw;
mod receiving;
mod recent;
mod sending;

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use communicators::Communicators;
pub(crate) use failing::Alarm;
use nearwire_core::sys::Origin;
use nearwire_core::{Address, Endpoint, Error, Result};
pub(crate) use operations::{Arrived, Memory, Started};
use operations::{Op, Ops, Stage};
use pacing::Streak;
use partners::Partners;
use quick::Awaited;
use receiving::Body;
use recent::Recent;

use crate::matching::{ANY, Label, Posted, Unexpected};
use crate::wire::{Context, OpId};

pub(crate) struct Node<E: Endpoint> {
    pub(crate) endpoint: E,
    pub(crate) state: State,
    /// Operations that a failure has doomed while another rank can reach their memory, and how long that has to let go.
    recalled: VecDeque<(Instant, OpId)>,
    pub(crate) alarm: Option<Alarm>,
    /// How long to stay after leaving, if a call has failed that another rank may have caused to.
    pub(crate) deference: Duration,
    pub(crate) is_victim: bool,
    origin: Origin,
    streak: Streak,
    /// Dropped after the endpoint.
    pub(crate) attachments: Vec<Box<dyn Any>>,
}

/// The endpoint's handler.
pub(crate) struct State {
    pub(crate) partners: Partners,
    pub(crate) communicators: Communicators,
    ops: Ops,
    awaited: Awaited,
    posted: Posted,
    /// Messages that wait for a receive. The `recent` ones are newer than all the others.
    unexpected: Unexpected<Body>,
    recent: Recent,
    /// Something has been sent that the endpoint may hold until its next progress.
    has_unpushed: bool,
    is_leaving: bool,
    /// The first of the program's messages that has been thrown away, and how many have.
    unreceived: Option<(Label, usize)>,
}

impl<E: Endpoint> Node<E> {
    pub(crate) fn new(endpoint: E, rank: usize, addresses: Arc<[Address]>) -> Self {
        let (ops, posted, unexpected, recent) = Default::default();
        let partners = Partners::new(rank, addresses);
        let state = State {
            partners,
            communicators: Communicators::default(),
            ops,
            awaited: Awaited::Nothing,
            posted,
            unexpected,
            recent,
            has_unpushed: false,
            is_leaving: false,
            unreceived: None,
        };
        Self {
            endpoint,
            state,
            recalled: VecDeque::new(),
            alarm: None,
            deference: Duration::ZERO,
            is_victim: false,
            origin: Origin::here(),
            streak: Streak::default(),
            attachments: Vec::new(),
        }
    }

    /// Makes progress, with no waiting.
    #[inline(never)]
    pub(crate) fn progress(&mut self) {
        self.streak = Streak::default();
        self.state.has_unpushed = false;
        if !self.recalled.is_empty() {
            self.enforce_recalls();
        }
        match self.endpoint.progress(&mut self.state) {
            Ok(0) if self.alarm.is_some() => self.heed_alarm(),
            Ok(_) => {}
            Err(error) => self.break_down(error),
        }
    }

    /// Sees to it that what was sent leaves, since the program may compute next.
    #[inline(always)]
    pub(crate) fn push(&mut self) {
        self.streak = Streak::default();
        if self.state.has_unpushed {
            self.progress();
        }
    }

    /// Makes progress until something has happened.
    #[inline(never)]
    pub(crate) fn wait(&mut self, mut limit: Option<Duration>) {
        self.streak = Streak::default();
        self.state.has_unpushed = false;
        if !self.recalled.is_empty() {
            limit = limit.into_iter().chain(self.enforce_recalls()).min();
        }
        match self.endpoint.wait(&mut self.state, limit) {
            Ok(0) if self.alarm.is_some() => self.heed_alarm(),
            Ok(_) => {}
            Err(error) => self.break_down(error),
        }
    }

    /// Whether an operation is over, or has been ended here because it no longer can succeed.
    #[inline]
    pub(crate) fn is_over(&mut self, id: OpId) -> bool {
        let Some(op) = self.state.ops.get(id) else { return true };
        if let Stage::Done(_) = op.stage {
            return true;
        }
        match self.outlook(op.label) {
            Ok(()) => false,
            Err(error) => self.cancel(id, error),
        }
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
        if let Some(Op { stage: Stage::Posted(_), .. }) = self.state.ops.get(id) {
            self.cancel(id, Error::Cancelled);
            return drop(self.state.ops.remove(id));
        }
        self.state.ops.detach(id, owner);
    }

    /// A communicator has been dropped. What has come for it is thrown away, and so is what comes later.
    pub(crate) fn forget(&mut self, context: Context) {
        self.state.communicators.remove(context);
        for pattern in [context, context.collective()].map(|context| Label { context, rank: ANY, tag: ANY }) {
            while let Some((label, body)) = self.state.all_unexpected(&mut self.endpoint).take(pattern) {
                self.state.refuse(&mut self.endpoint, label, body);
            }
        }
    }

    /// The oldest message that a receive would get, if one has come.
    pub(crate) fn probe(&mut self, pattern: Label) -> Result<Option<Arrived>> {
        self.state.communicators.check(pattern.context)?;
        match self.state.all_unexpected(&mut self.endpoint).peek(pattern) {
            Some((label, body)) => Ok(Some(Arrived::new(*label, body.len()))),
            None => self.outlook(pattern).map(|()| None),
        }
    }
}
