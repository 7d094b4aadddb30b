//! The regions on which trials run, and where their memory comes from.

use std::fmt;
use std::str::FromStr;

use nearwire_core::{Buffer, Error, Operations, PayloadMut, Region, Result, Rights};

use super::Trial;
use crate::pattern;
use crate::session::Role;

/// Where a benchmark's memory comes from. It prints and parses as `pool` or `ordinary`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// The library's pool, which peers reach fastest.
    Pool,
    /// A `Vec`, from a page boundary on.
    Ordinary,
}

impl Memory {
    pub(crate) fn allocate(self, len: usize) -> Result<PayloadMut> {
        match self {
            Self::Pool => Ok(Buffer::new(len)?.into()),
            Self::Ordinary => {
                let (memory, start) = pattern::page_aligned(len)?;
                Ok(PayloadMut::from(memory).slice(start..start + len))
            }
        }
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Pool { "pool" } else { "ordinary" })
    }
}

impl FromStr for Memory {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found =
            [Self::Pool, Self::Ordinary].into_iter().find(|it| it.to_string().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| Error::invalid(format_args!("there is no memory {text:?}: choose from pool, ordinary")))
    }
}

/// One end's regions, which last from trial to trial so that their pages are warm.
#[derive(Debug, Default)]
pub(crate) struct Regions {
    local: Slot,
    target: Slot,
}

impl Regions {
    /// The region that this end's operations use and the one that the other end's reach, if the trial has such operations.
    pub(super) fn renew(
        &mut self,
        ops: &mut impl Operations,
        trial: &Trial,
        role: Role,
    ) -> Result<(Option<&Region>, Option<&Region>)> {
        let (mut local, mut target) = (None, None);
        if role == Role::Leader || trial.is_duplex {
            local = Some(self.local.renew(ops, trial.local.memory, trial.area, Rights::NONE)?);
        }
        if role == Role::Follower || trial.is_duplex {
            target = Some(self.target.renew(ops, trial.remote.memory, trial.area, Rights::ALL)?);
        }
        Ok((local, target))
    }
}

#[derive(Debug, Default)]
struct Slot(Option<(Memory, Region)>);

impl Slot {
    fn renew(&mut self, ops: &mut impl Operations, memory: Memory, len: usize, rights: Rights) -> Result<&Region> {
        let region = match self.0.take().filter(|(last, region)| *last == memory && region.len() == len) {
            Some((_, region)) => region,
            None => ops.register(memory.allocate(len)?, rights)?,
        };
        Ok(&self.0.insert((memory, region)).1)
    }
}
