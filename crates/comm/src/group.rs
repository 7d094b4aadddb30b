//! Ordered sets of ranks.

use std::fmt;
use std::sync::Arc;

use nearwire_core::{Error, Result};
use rustc_hash::FxHashMap;

/// An ordered set of a job's ranks. It is cheap to clone.
#[derive(Clone)]
pub struct Group {
    size: usize,
    /// Absent if they are the world's first `size`, in order.
    listed: Option<Arc<Listed>>,
}

struct Listed {
    members: Vec<usize>,
    ranks: FxHashMap<usize, usize>,
}

/// How two groups or communicators compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// They are one communicator, or groups with the same ranks in the same order.
    Identical,
    /// They are two communicators with identical groups.
    Congruent,
    /// They have the same ranks, in another order.
    Similar,
    /// They have other ranks.
    Unequal,
}

impl Group {
    pub(crate) fn first(size: usize) -> Self {
        Self { size, listed: None }
    }

    /// `members` are ranks in the world, and all differ.
    pub(crate) fn of(members: Vec<usize>) -> Self {
        let size = members.len();
        if members.iter().copied().eq(0..size) {
            return Self::first(size);
        }
        let ranks = members.iter().copied().zip(0..).collect();
        Self { size, listed: Some(Arc::new(Listed { members, ranks })) }
    }

    /// How many ranks it has.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The rank in the world of its rank `rank`, if it has so many.
    #[inline]
    pub fn world_rank(&self, rank: usize) -> Option<usize> {
        self.listed.as_ref().map_or((rank < self.size).then_some(rank), |listed| listed.members.get(rank).copied())
    }

    /// Its rank for this rank of the world, if that is in it.
    #[inline]
    pub fn rank_of(&self, world_rank: usize) -> Option<usize> {
        let Some(listed) = &self.listed else { return (world_rank < self.size).then_some(world_rank) };
        listed.ranks.get(&world_rank).copied()
    }

    /// The ranks in the world of all its ranks, in order.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        (0..self.size).filter_map(|rank| self.world_rank(rank))
    }

    /// The group of these of its ranks, in this order.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let members = ranks.into_iter().map(|rank| self.checked(rank)).collect::<Result<Vec<_>>>()?;
        let group = Self::of(members);
        let are_distinct = group.listed.as_ref().is_none_or(|listed| listed.ranks.len() == group.size);
        are_distinct.then_some(group).ok_or_else(|| Error::invalid("a group cannot have one rank twice"))
    }

    /// [`Identical`](Likeness::Identical), [`Similar`](Likeness::Similar) or [`Unequal`](Likeness::Unequal).
    pub fn compare(&self, other: &Self) -> Likeness {
        if self.members().eq(other.members()) {
            Likeness::Identical
        } else if self.size == other.size && self.members().all(|member| other.rank_of(member).is_some()) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    /// Like [`world_rank`](Self::world_rank), with an error for the program.
    #[inline]
    pub(crate) fn checked(&self, rank: usize) -> Result<usize> {
        #[cold]
        fn absent(rank: usize, size: usize) -> Error {
            Error::invalid(format_args!("there is no rank {rank} among {size}"))
        }
        self.world_rank(rank).ok_or_else(|| absent(rank, self.size))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members()).finish()
    }
}
