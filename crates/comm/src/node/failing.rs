//! Hearing of failures, passing them on, and ending the operations that they doom.
//!
//! Whoever learns of a failure tells all of its partners, and any later ones. A rank that waits for another has a connection
//! to it, so the news reaches everyone whom it could leave waiting.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nearwire_core::{Endpoint, Error, Operations, Result};

use super::operations::{Op, Stage};
use super::{Node, State};
use crate::matching::{ANY, Label};
use crate::wire::{Context, Header, OpId};

/// After a failure, how long this rank waits for the others to do their part in ending what is open, before it aborts.
pub(super) const GRACE: Duration = Duration::from_secs(2);
const LONGEST_REASON: usize = 1000;

/// The first of a process's ranks to fail, and why. It needs no rank in between to pass it on.
pub(crate) type Alarm = Arc<OnceLock<(usize, String)>>;

impl State {
    /// Notes that a rank has failed, or has spoilt `only` one communicator, and passes that on unless it is known.
    #[cold]
    pub(super) fn spread(&mut self, ops: &mut impl Operations, only: Option<Context>, rank: usize, reason: &str) {
        let reason = String::from_iter(reason.chars().take(LONGEST_REASON));
        if self.communicators.hear(only, rank, reason.as_str().into()) {
            self.partners.tell_all(Header::News(only, rank), reason.into_bytes());
            self.send_stirred(ops);
        }
    }
}

impl<E: Endpoint> Node<E> {
    /// Fails if an operation with this label can no longer succeed. It connects to the rank, so as to hear of its end.
    #[inline]
    pub(super) fn outlook(&mut self, label: Label) -> Result<()> {
        let is_calm = !self.state.communicators.are_troubled() && self.state.partners.is_there(label.rank);
        if is_calm { Ok(()) } else { self.look_closely(label) }
    }

    #[inline(never)]
    fn look_closely(&mut self, label: Label) -> Result<()> {
        let State { communicators, partners, .. } = &mut self.state;
        communicators.check(label.context)?;
        match communicators.group(label.context) {
            _ if label.rank != ANY => partners.reach(&mut self.endpoint, label.rank),
            Some(group) if group.size() > 1 => partners.reach_any(&mut self.endpoint, group),
            _ => Ok(()),
        }
    }

    /// Tells every rank that this one has failed.
    pub(crate) fn confess(&mut self, reason: &str) {
        self.state.spread(&mut self.endpoint, None, self.state.partners.own_rank, reason);
    }

    /// Tells every rank that a communicator is spoilt, unless it is already. Returns the error that came first.
    #[cold]
    pub(crate) fn spoil(&mut self, context: Context, collective: &str, error: Error) -> Error {
        let own = self.state.partners.own_rank;
        match self.state.communicators.check(context) {
            Err(Error::Rank { rank, .. }) if rank == own => {}
            Err(news) => return news,
            Ok(()) => {
                self.state.spread(&mut self.endpoint, Some(context), own, &format!("its {collective} failed: {error}"))
            }
        }
        error
    }

    #[inline(never)]
    pub(super) fn heed_alarm(&mut self) {
        if let Some(alarm) = self.alarm.take_if(|alarm| alarm.get().is_some())
            && let Some((rank, reason)) = alarm.get()
        {
            self.state.spread(&mut self.endpoint, None, *rank, reason);
        }
    }

    /// Ends every connection, so that every operation ends in bounded time and the other ranks see a failure.
    #[cold]
    pub(crate) fn break_down(&mut self, error: Error) {
        if self.origin.is_inherited() {
            // An inherited endpoint completes nothing, and touches nothing.
            self.state.ops.iter_mut().for_each(|(_, op)| op.stage = Stage::Done(Err(Error::Forked)));
            self.state.partners.forget_connections();
        }
        self.state.communicators.stop(error);
        self.state.partners.peers().into_iter().for_each(|peer| self.endpoint.abort(peer));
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
                if self.state.communicators.check(op.label.context).is_err() && !std::mem::replace(is_recalled, true) {
                    self.recalled.push_back((Instant::now() + GRACE, id));
                }
                return false;
            }
            Stage::Posted(serial) => self.state.posted.remove(op.label, *serial),
            Stage::Queued { .. } | Stage::Announced | Stage::Matched(_) => {}
        }
        self.state.ops.finish(id, Err(error));
        true
    }

    /// Aborts the connections of recalled operations whose time is up. Returns how long the next has left.
    #[cold]
    pub(super) fn enforce_recalls(&mut self) -> Option<Duration> {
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
}
