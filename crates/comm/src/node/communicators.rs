//! The communicators that this rank is in, and which of them have failed.

use std::sync::Arc;

use nearwire_core::{Error, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Group;
use crate::wire::Context;

#[derive(Default)]
pub(crate) struct Communicators {
    /// Each with its failure, if it has one.
    live: FxHashMap<Context, (Group, Option<Error>)>,
    /// How many have been numbered, here or by ranks with which this one has made any.
    pub(crate) numbered: u32,
    /// What has been heard: a rank, with the one communicator that it has spoilt unless it has failed altogether.
    heard: FxHashSet<(Option<Context>, usize)>,
    /// The same in its order, as far as it concerns communicators that are still to be made.
    pending: Vec<(Option<Context>, usize, Arc<str>)>,
    /// Why this rank itself can do nothing more.
    breakdown: Option<Error>,
    /// How many live ones have failed, and one more after a breakdown.
    troubles: usize,
}

impl Communicators {
    pub(crate) fn add(&mut self, context: Context, group: Group) {
        if self.live.contains_key(&context) {
            return;
        }
        let concerns = |(only, rank, _): &&(_, _, _)| concerns(*only, *rank, context, &group);
        let failure = self.pending.iter().find(concerns).map(|(_, rank, reason)| failure(*rank, reason));
        self.pending.retain(|(only, ..)| only.is_none_or(|only| only > context));
        self.troubles += usize::from(failure.is_some());
        self.live.insert(context, (group, failure));
    }

    pub(super) fn remove(&mut self, context: Context) {
        self.troubles -= usize::from(matches!(self.live.remove(&context), Some((_, Some(_)))));
    }

    pub(super) fn group(&self, context: Context) -> Option<&Group> {
        self.live.get(&context.plain()).map(|(group, _)| group)
    }

    /// Whether it has been dropped, so that nothing can receive its messages any more.
    pub(super) fn is_gone(&self, context: Context) -> bool {
        Context::numbered(self.numbered).is_none_or(|next| context < next) && self.group(context).is_none()
    }

    /// Whether any has failed.
    #[inline]
    pub(super) fn are_troubled(&self) -> bool {
        self.troubles > 0
    }

    /// Fails if this one has.
    #[inline]
    pub(crate) fn check(&self, context: Context) -> Result<()> {
        if self.are_troubled() { self.check_closely(context.plain()) } else { Ok(()) }
    }

    #[cold]
    fn check_closely(&self, context: Context) -> Result<()> {
        let own = self.live.get(&context).and_then(|(_, failure)| failure.as_ref());
        self.breakdown.as_ref().or(own).cloned().map_or(Ok(()), Err)
    }

    /// Notes that a rank has failed, or has spoilt `only` one communicator. Returns whether that is news.
    pub(super) fn hear(&mut self, only: Option<Context>, rank: usize, reason: Arc<str>) -> bool {
        if self.breakdown.is_some() || !self.heard.insert((only, rank)) {
            return false;
        }
        for (&context, (group, known)) in &mut self.live {
            if known.is_none() && concerns(only, rank, context, group) {
                (*known, self.troubles) = (Some(failure(rank, &reason)), self.troubles + 1);
            }
        }
        if only.is_none_or(|only| self.group(only).is_none() && !self.is_gone(only)) {
            self.pending.push((only, rank, reason));
        }
        true
    }

    /// Fails all of them with `error`.
    pub(super) fn stop(&mut self, error: Error) {
        self.troubles += usize::from(self.breakdown.is_none());
        self.breakdown.get_or_insert(error);
    }
}

/// Communicators that have no rank in common may have the same context.
fn concerns(only: Option<Context>, rank: usize, context: Context, group: &Group) -> bool {
    only.is_none_or(|only| only == context) && group.rank_of(rank).is_some()
}

fn failure(rank: usize, reason: &Arc<str>) -> Error {
    Error::Rank { rank, reason: Arc::clone(reason) }
}
