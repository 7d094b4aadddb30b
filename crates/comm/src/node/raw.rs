//! Operations that are known by their id alone, even if they were over as they started. An id fits a register.

use nearwire_core::{Endpoint, Result};

use super::Node;
use super::operations::{Arrived, Memory, Stage, Started};
use crate::matching::{ANY, Label};
use crate::wire::{Context, OpId};

impl<E: Endpoint> Node<E> {
    /// Posts a receive, if no message is waiting that it might match.
    #[inline(always)]
    pub(crate) fn post_quickly(&mut self, pattern: Label, room: Memory) -> Option<OpId> {
        let state = &mut self.state;
        if state.communicators.are_troubled() || !state.recent.is_empty() || !state.unexpected.is_empty() {
            return None;
        }
        let id = state.ops.insert(pattern, room, Stage::Posted(state.posted.next_serial()));
        state.posted.push(pattern, id);
        Some(id)
    }

    /// The id of an operation, under which its outcome is kept if it has one already.
    pub(crate) fn id_of(&mut self, context: Context, started: Result<Started>) -> OpId {
        let outcome = match started {
            Ok(Started::Open(id)) => return id,
            Ok(Started::Done(arrived)) => Ok(arrived),
            Err(error) => Err(error),
        };
        self.state.ops.insert(Label { context, rank: ANY, tag: ANY }, Memory::none(), Stage::Done(outcome))
    }

    /// Forgets an operation, if it has gone well.
    #[inline(always)]
    pub(crate) fn complete_quickly(&mut self, id: OpId) -> Option<Arrived> {
        self.state.ops.retire(id)
    }
}
