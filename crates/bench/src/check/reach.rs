//! The one-sided part of a check.
//!
//! Each end exposes a pool region and an ordinary one, cut into plots. Only the other end writes them, with at most one
//! operation on a plot at a time, so it knows what every byte must be.

use fastrand::Rng;
use nearwire_core::{
    Atomic, Error, Local, Operations, Payload, PayloadMut, Peer, Region, RemoteKey, Result, Rights, Token,
};

use crate::pattern;
use crate::shapes::{self, SPREAD, Shape};

/// Marks the tags of this module's messages: the keys, or with more bits set, a notification.
pub(super) const REACH: u64 = 1 << 60;
const PLOTS: usize = 6;
const LONGEST: usize = 192 << 10;

/// What a plot waits for.
#[derive(Debug)]
enum Task {
    Put,
    /// What the local side must then hold.
    Get(Vec<u8>),
    /// What the plot's word held.
    Atomic(u64),
    /// The end of more than this many flushes: after a put with no token, or one that the other end has to look at.
    Flush(u64),
}

#[derive(Debug)]
pub(super) struct Reach {
    peer: Peer,
    longest: usize,
    /// Each plot is a word and then room for a shape. Those with even numbers are in the first region.
    own: Vec<Region>,
    theirs: Option<[RemoteKey; 2]>,
    /// For each plot, the local side of half of its operations.
    scratch: Vec<Region>,
    model: [Vec<u8>; 2],
    tasks: [Option<Task>; PLOTS],
    pub(super) verified: u64,
}

fn wrong(plot: usize, what: &str) -> Error {
    Error::other(format!("one-sided access to plot {plot}: {what}"))
}

impl Reach {
    pub(super) fn new(peer: Peer, max_bytes: usize) -> Self {
        let (longest, own, scratch) = (LONGEST.min(max_bytes / SPREAD).next_multiple_of(8), Vec::new(), Vec::new());
        let mut reach = Self {
            peer,
            longest,
            own,
            theirs: None,
            scratch,
            model: Default::default(),
            tasks: Default::default(),
            verified: 0,
        };
        reach.model = [(); 2].map(|()| vec![0; reach.word(PLOTS)]);
        reach
    }

    /// The offset of a plot, and so of its word.
    fn word(&self, plot: usize) -> usize {
        plot / 2 * (8 + SPREAD * self.longest)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.tasks.iter().all(Option::is_none)
    }

    /// Whether a plot needs one more flush than have been started.
    pub(super) fn needs_flush(&self, started: u64) -> bool {
        self.tasks.iter().any(|task| matches!(task, Some(Task::Flush(before)) if *before == started))
    }

    /// Registers the regions and sends their keys, unless that has been done. There must be room.
    pub(super) fn open(&mut self, ops: &mut impl Operations, rng: &mut Rng) -> Result<()> {
        if !self.own.is_empty() {
            return Ok(());
        }
        let mut register = |len: usize, is_pooled: bool, rights| {
            let mut memory = if is_pooled { PayloadMut::from(ops.alloc(len)?) } else { vec![0u8; len].into() };
            memory.fill(0);
            Ok(ops.register(memory, rights)?)
        };
        let (len, room) = (self.model[0].len(), SPREAD * self.longest);
        self.own =
            [true, false].into_iter().map(|is_pooled| register(len, is_pooled, Rights::ALL)).collect::<Result<_>>()?;
        self.scratch = (0..PLOTS).map(|plot| register(room, plot < PLOTS / 2, Rights::NONE)).collect::<Result<_>>()?;
        let mut key = |region: &Region| if rng.bool() { ops.grant(region, self.peer) } else { Ok(region.key()) };
        let keys = [key(&self.own[0])?.to_bytes(), key(&self.own[1])?.to_bytes()];
        ops.send(self.peer, REACH, keys.as_flattened())
    }

    /// The shape at the target and the bytes of the put that `seed` names.
    fn planned(&self, plot: usize, seed: u64, is_source: bool) -> Result<(Shape, Vec<u8>)> {
        let mut rng = Rng::with_seed(seed);
        let len = shapes::length(&mut rng, self.longest);
        Ok((Shape::random(&mut rng, len, self.word(plot) + 8, is_source)?, pattern::make(len, seed)))
    }

    /// Starts an operation on a random plot, if that is free. There must be room.
    pub(super) fn act(&mut self, ops: &mut impl Operations, rng: &mut Rng, flushes: u64) -> Result<()> {
        let plot = rng.usize(..PLOTS);
        let (Some(keys), None) = (self.theirs, &self.tasks[plot]) else { return Ok(()) };
        self.tasks[plot] = Some(match rng.u8(..5) {
            0 => self.atomic(ops, rng, plot, keys[plot % 2])?,
            1 | 2 => self.get(ops, rng, plot, keys[plot % 2])?,
            _ => self.put(ops, rng, plot, keys[plot % 2], flushes)?,
        });
        Ok(())
    }

    fn atomic(&mut self, ops: &mut impl Operations, rng: &mut Rng, plot: usize, key: RemoteKey) -> Result<Task> {
        let offset = self.word(plot);
        let word = self.model[plot % 2][offset..].first_chunk_mut().expect("a plot starts with a word");
        let (old, operand) = (u64::from_ne_bytes(*word), rng.u64(..));
        let (atomic, new) = match rng.u8(..3) {
            0 => (Atomic::FetchAdd(operand), old.wrapping_add(operand)),
            1 => (Atomic::CompareSwap { expected: old, new: operand }, operand),
            _ => (Atomic::CompareSwap { expected: !old, new: operand }, old),
        };
        *word = new.to_ne_bytes();
        ops.atomic(self.peer, key, offset, atomic, Some(Token(plot as u64))).map(|()| Task::Atomic(old))
    }

    fn put(
        &mut self,
        ops: &mut impl Operations,
        rng: &mut Rng,
        plot: usize,
        key: RemoteKey,
        flushes: u64,
    ) -> Result<Task> {
        let seed = rng.u64(1..1 << 48);
        let (remote, bytes) = self.planned(plot, seed, false)?;
        let near = Shape::random(rng, bytes.len(), 0, false)?;
        let mut source = vec![0; SPREAD * bytes.len()];
        near.bytes().zip(&bytes).for_each(|(at, &byte)| source[at] = byte);
        near.copy(&source, &remote, &mut self.model[plot % 2]);

        let (from, to): (Local<'_, Payload>, _) = (self.local(ops, rng, plot, &near, source)?, key.at(remote.layout));
        match rng.u8(..3) {
            0 => ops.put_and_notify(self.peer, from, to, REACH | (plot as u64) << 48 | seed, None)?,
            1 => ops.put(self.peer, from, to, None)?,
            _ => return Ok(ops.put(self.peer, from, to, Some(Token(plot as u64))).map(|()| Task::Put)?),
        }
        Ok(Task::Flush(flushes))
    }

    fn get(&mut self, ops: &mut impl Operations, rng: &mut Rng, plot: usize, key: RemoteKey) -> Result<Task> {
        let (remote, bytes) = self.planned(plot, rng.u64(..), true)?;
        let (near, poison) = (Shape::random(rng, bytes.len(), 0, false)?, vec![0xa5; SPREAD * bytes.len()]);
        let mut expected = poison.clone();
        remote.copy(&self.model[plot % 2], &near, &mut expected);
        let into = self.local(ops, rng, plot, &near, poison)?;
        ops.get(self.peer, key.at(remote.layout), into, Some(Token(plot as u64)))?;
        Ok(Task::Get(expected))
    }

    /// A shape of memory of any kind that holds `contents`.
    fn local<P: Side>(
        &self,
        ops: &mut impl Operations,
        rng: &mut Rng,
        plot: usize,
        shape: &Shape,
        contents: Vec<u8>,
    ) -> Result<Local<'_, P>> {
        let buffer = match rng.u8(..4) {
            0 => PayloadMut::from(contents),
            1 => {
                let mut buffer = ops.alloc(contents.len())?;
                buffer.copy_from_slice(&contents);
                buffer.into()
            }
            _ => return self.scratch[plot].write(0, &contents).map(|()| self.scratch[plot].at(&shape.layout)),
        };
        Ok(P::of(buffer, shape))
    }

    /// The keys have come, or the other end says that a put is in place.
    pub(super) fn on_message(&mut self, tag: u64, bytes: &[u8]) -> Result<()> {
        let (plot, seed) = (((tag ^ REACH) >> 48) as usize, tag % (1 << 48));
        if tag == REACH {
            let (first, second) = bytes.split_at(bytes.len() / 2);
            self.theirs = Some([RemoteKey::from_bytes(first)?, RemoteKey::from_bytes(second)?]);
            return Ok(());
        }
        let region = self.own.get(plot % 2).filter(|_| plot < PLOTS).ok_or_else(|| wrong(plot, "it is not there"))?;
        let ((shape, sent), mut found) = (self.planned(plot, seed, false)?, vec![0; SPREAD * self.longest]);
        region.read(self.word(plot) + 8, &mut found)?;
        let is_right = shape.bytes().map(|at| found[at - self.word(plot) - 8]).eq(sent);
        is_right.then_some(()).ok_or_else(|| wrong(plot, "corrupt data, or a notification came before its bytes"))
    }

    pub(super) fn on_flushed(&mut self, done: u64) {
        let freed = self
            .tasks
            .iter_mut()
            .filter_map(|it| it.take_if(|task| matches!(task, Task::Flush(before) if *before < done)));
        self.verified += freed.count() as u64;
    }

    /// An operation has completed well, and has brought this.
    pub(super) fn on_done(&mut self, token: Token, outcome: Outcome) -> Result<()> {
        let plot = token.0 as usize;
        let is_right = match (self.tasks.get_mut(plot).and_then(Option::take), outcome) {
            (Some(Task::Put), Outcome::Put) => true,
            (Some(Task::Atomic(expected)), Outcome::Atomic(old)) => old == expected,
            (Some(Task::Get(expected)), Outcome::Get(Some(buffer))) => *buffer == expected,
            (Some(Task::Get(expected)), Outcome::Get(None)) => {
                let mut found = vec![0; expected.len()];
                self.scratch[plot].read(0, &mut found).map(|()| found == expected)?
            }
            _ => return Err(wrong(plot, "an operation completed twice, or unasked")),
        };
        self.verified += 1;
        is_right.then_some(()).ok_or_else(|| wrong(plot, "corrupt data: it does not hold what was put there"))
    }
}

pub(super) enum Outcome {
    Put,
    Get(Option<PayloadMut>),
    Atomic(u64),
}

/// The owned memory of a put or of a get.
trait Side: Sized {
    fn of(buffer: PayloadMut, shape: &Shape) -> Local<'static, Self>;
}

impl Side for Payload {
    fn of(buffer: PayloadMut, shape: &Shape) -> Local<'static, Self> {
        Self::from(buffer).at(&shape.layout)
    }
}

impl Side for PayloadMut {
    fn of(buffer: PayloadMut, shape: &Shape) -> Local<'static, Self> {
        buffer.at(&shape.layout)
    }
}
