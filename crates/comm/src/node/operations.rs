//! Open sends and receives, and the memory that they use but do not own.

#![expect(unsafe_code, reason = "an operation outlasts the call that lent it memory")]

use std::any::Any;
use std::ptr::NonNull;

use nearwire_core::provider::copy;
use nearwire_core::{Error, Payload, PayloadMut, Peer, Result, Token};
use slab::Slab;

use crate::matching::Label;
use crate::wire::OpId;

/// The bytes of a send, or the room of a receive.
#[derive(Debug)]
pub(crate) struct Memory {
    bytes: NonNull<[u8]>,
    is_writable: bool,
}

impl Memory {
    pub(super) fn none() -> Self {
        Self { bytes: NonNull::from(&[][..]), is_writable: false }
    }

    /// # Safety
    ///
    /// The bytes stay valid and unchanged until the operation that is given this is over.
    #[inline]
    pub(crate) unsafe fn source(bytes: &[u8]) -> Self {
        Self { bytes: bytes.into(), is_writable: false }
    }

    /// # Safety
    ///
    /// The bytes stay valid and otherwise unused until the operation that is given this is over.
    #[inline]
    pub(crate) unsafe fn room(bytes: &mut [u8]) -> Self {
        Self { bytes: bytes.into(), is_writable: true }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the constructors' promise; only an operation that is not over and not lent looks here.
        unsafe { self.bytes.as_ref() }
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(self.is_writable);
        // SAFETY: as above.
        unsafe { self.bytes.as_mut() }
    }

    /// The operation must be [`Stage::Lent`] until the endpoint has given this [back](Ops::take_back).
    pub(super) fn lend(&self) -> Payload {
        // SAFETY: an operation that is lent is not over.
        unsafe { Payload::borrowed(self.bytes()) }
    }

    /// As for [`lend`](Self::lend).
    pub(super) fn lend_mut(&mut self) -> PayloadMut {
        // SAFETY: as above.
        unsafe { PayloadMut::borrowed(self.bytes_mut()) }
    }

    /// Aborts the process unless `returned` is what was lent. An endpoint that has kept that could use it after it is freed.
    pub(super) fn take_back(&self, returned: Option<Payload>) {
        if returned.is_none_or(|payload| payload.as_ptr() != self.bytes.cast().as_ptr()) {
            std::process::abort();
        }
    }
}

/// What a receive got, or what a send sent.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arrived {
    /// In the world.
    pub(crate) rank: u32,
    pub(crate) tag: u32,
    pub(crate) len: usize,
}

impl Arrived {
    #[inline]
    pub(crate) fn new(label: Label, len: usize) -> Self {
        Self { rank: label.rank, tag: label.tag, len }
    }
}

/// An operation that was accepted.
#[derive(Clone, Copy, Debug)]
#[must_use = "it uses its memory until it is over"]
pub(crate) enum Started {
    Done(Arrived),
    Open(OpId),
}

#[derive(Debug)]
pub(super) enum Stage {
    /// A send that waits for room.
    Queued {
        is_synchronous: bool,
    },
    /// A send whose envelope has gone.
    Announced,
    /// A receive that waits for a message, with its number among those.
    Posted(u64),
    /// One that has the envelope of a message with this length.
    Matched(usize),
    /// The endpoint has its memory. If it has been asked to give that back early, this is why.
    Lent {
        peer: Peer,
        objection: Option<Error>,
        /// Whether the other rank has only so long to let go.
        is_recalled: bool,
    },
    Done(Result<Arrived>),
}

impl Stage {
    pub(super) fn lent(peer: Peer) -> Self {
        Self::Lent { peer, objection: None, is_recalled: false }
    }
}

pub(super) struct Op {
    id: OpId,
    /// A send's has its destination's rank. A receive's is its pattern, and from when it is matched, its message's.
    pub(super) label: Label,
    pub(super) memory: Memory,
    pub(super) stage: Stage,
    /// Present once nobody waits for it.
    owner: Option<Box<dyn Any>>,
}

/// No id on the wire has so many bits.
const RETIRED: OpId = OpId(u64::MAX);

#[derive(Default)]
pub(super) struct Ops {
    open: Slab<Op>,
    /// Places among them that are free. Filling one costs much less than inserting, which moves a whole `Op`.
    retired: Vec<u32>,
    serial: u32,
    /// The first failure of an operation that nobody waited for.
    pub(super) unheard: Option<Error>,
}

impl From<OpId> for Token {
    fn from(id: OpId) -> Self {
        Self(id.0)
    }
}

impl Ops {
    #[inline(always)]
    pub(super) fn insert(&mut self, label: Label, memory: Memory, stage: Stage) -> OpId {
        // An id has 61 bits on the wire.
        self.serial = (self.serial + 1) % (1 << 29);
        let key = self.retired.pop().map_or_else(|| self.open.vacant_key(), |key| key as usize);
        let id = OpId(u64::from(self.serial) << 32 | key as u64);
        match self.open.get_mut(key) {
            Some(op) => {
                (op.id, op.label, op.memory) = (id, label, memory);
                // One that went well has nothing to drop.
                std::mem::forget(std::mem::replace(&mut op.stage, stage));
            }
            None => drop(self.open.insert(Op { id, label, memory, stage, owner: None })),
        }
        id
    }

    #[inline]
    pub(super) fn get(&self, id: OpId) -> Option<&Op> {
        self.open.get(id.0 as u32 as usize).filter(|op| op.id == id)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: OpId) -> Option<&mut Op> {
        self.open.get_mut(id.0 as u32 as usize).filter(|op| op.id == id)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (OpId, &mut Op)> {
        self.open.iter_mut().map(|(_, op)| (op.id, op)).filter(|&(id, _)| id != RETIRED)
    }

    /// Ends an operation that is not lent.
    #[inline]
    pub(super) fn finish(&mut self, id: OpId, outcome: Result<Arrived>) {
        self.finish_with(id, |_| outcome);
    }

    /// The same, unless it has been forgotten, with the outcome of its `last_step`.
    #[inline(always)]
    pub(super) fn finish_with(&mut self, id: OpId, last_step: impl FnOnce(&mut Op) -> Result<Arrived>) {
        let Some(op) = self.get_mut(id) else { return };
        op.stage = Stage::Done(last_step(op));
        if op.owner.is_some() {
            self.reap(id);
        }
    }

    /// Ends a posted receive with this message, if that fits. It changes nothing otherwise.
    #[inline(always)]
    pub(super) fn fill_quickly(&mut self, id: OpId, label: Label, bytes: &[u8]) -> bool {
        let Some(Op { memory, stage: stage @ Stage::Posted(_), owner: None, .. }) = self.get_mut(id) else {
            return false;
        };
        let Some(room) = memory.bytes_mut().get_mut(..bytes.len()) else { return false };
        *stage = Stage::Done(Ok(Arrived::new(label, bytes.len())));
        copy(room, bytes);
        true
    }

    /// Ends an operation whose memory the endpoint has given back, as `returned`.
    pub(super) fn take_back(&mut self, Token(id): Token, returned: Option<Payload>, len: usize, result: Result<()>) {
        let Some(Op { label, memory, stage: Stage::Lent { objection, .. }, .. }) = self.get_mut(OpId(id)) else {
            return;
        };
        memory.take_back(returned);
        let outcome = result.map(|()| Arrived::new(*label, len)).map_err(|error| objection.take().unwrap_or(error));
        self.finish(OpId(id), outcome);
    }

    /// Forgets an operation that is over.
    #[inline]
    pub(super) fn remove(&mut self, id: OpId) -> Result<Arrived> {
        match self.get(id).is_some().then(|| self.open.remove(id.0 as u32 as usize).stage) {
            None => Ok(Arrived::default()),
            Some(Stage::Done(outcome)) => outcome,
            Some(_) => unreachable!("it is over"),
        }
    }

    /// The same, if it has gone well. Its place is kept for the next.
    #[inline(always)]
    pub(super) fn retire(&mut self, id: OpId) -> Option<Arrived> {
        let op = self.get_mut(id)?;
        let Op { stage: Stage::Done(Ok(arrived)), owner: None, .. } = *op else { return None };
        op.id = RETIRED;
        self.retired.push(id.0 as u32);
        Some(arrived)
    }

    pub(super) fn detach(&mut self, id: OpId, owner: Box<dyn Any>) {
        let Some(op) = self.get_mut(id) else { return };
        op.owner = Some(owner);
        if let Stage::Done(_) = op.stage {
            self.reap(id);
        }
    }

    #[cold]
    fn reap(&mut self, id: OpId) {
        self.unheard = self.unheard.take().or(self.remove(id).err());
    }
}
