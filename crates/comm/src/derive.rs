//! Making communicators from others.

use nearwire_core::{Endpoint, Error, Result};

use crate::wire::Context;
use crate::{Comm, Group, Max};

impl<E: Endpoint> Comm<E> {
    /// The communicator of this rank alone.
    pub fn alone(&self) -> Self {
        let own = self.node().state.partners.own_rank;
        self.sibling(Context::ALONE, Group::of(vec![own])).expect("it is in that")
    }

    /// Another with the same ranks, whose messages never meet this one's. All ranks must call it.
    pub fn duplicate(&self) -> Result<Self> {
        Ok(self.create(&self.group)?.expect("it is in its own group"))
    }

    /// One for `group`, which is part of this one's, if this rank is in it. All ranks must call it, with the same group or with
    /// groups that have no rank in common.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        let mut next = [self.next_context()];
        self.allreduce_in_place(&mut next, Max)?;
        self.call("create", || match group.members().find(|&member| self.group.rank_of(member).is_none()) {
            Some(stranger) => {
                Err(Error::invalid(format_args!("the group has world rank {stranger}, and the communicator has not")))
            }
            None => self.derive(next[0], group.clone()),
        })
    }

    /// One for all ranks that give this `color`, in the order of their `key`s and then of their ranks here. All ranks must call
    /// it, and those with no color get none.
    pub fn split(&self, color: impl Into<Option<u32>>, key: i64) -> Result<Option<Self>> {
        let (color, mut all) = (color.into().map_or(-1, i64::from), vec![[0i64; 3]; self.size()]);
        self.allgather(&[[color, key, self.next_context().into()]], &mut all)?;
        let mut ranks = Vec::from_iter((0..self.size()).filter(|&rank| color >= 0 && all[rank][0] == color));
        ranks.sort_by_key(|&rank| all[rank][1]);
        let next = all.iter().map(|&[.., next]| next as u32).max().unwrap_or(0);
        self.call("split", || self.derive(next, self.group.include(ranks)?))
    }

    fn next_context(&self) -> u32 {
        self.node().state.communicators.numbered
    }

    /// No rank of this communicator has used `number` or any after it.
    fn derive(&self, number: u32, group: Group) -> Result<Option<Self>> {
        let context = Context::numbered(number)
            .ok_or_else(|| Error::invalid("a job can make 536 million communicators, and has"))?;
        self.node().state.communicators.numbered = number + 1;
        Ok(self.sibling(context, group))
    }
}
