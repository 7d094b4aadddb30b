//! The end of a trial that issues the operations, as fast as its pace and the peer's room allow.

use std::ops::Range;
use std::time::{Duration, Instant};

use nearwire_core::{Atomic, Done, Endpoint, Error, Handler, Layout, Message, Operations};
use nearwire_core::{Payload, PayloadMut, Peer, Region, RemoteKey, Result, Token};

use super::{Image, Length, Operation, Pace, Trial};
use crate::Session;
use crate::session::unexpected;

/// A warm-up that must find the number of operations goes on until a burst lasts this fraction of the time.
const PROBE_SHARE: u32 = 4;

#[derive(Debug)]
pub(super) struct Initiator<'a> {
    operation: Operation,
    pace: Pace,
    region: &'a Region,
    key: RemoteKey,
    local: Layout,
    remote: Layout,
    /// Since the trial began, the warm-up's too.
    issued: u64,
}

impl<'a> Initiator<'a> {
    pub(super) fn new(trial: &Trial, image: &Image<'a>, key: RemoteKey) -> Result<Self> {
        let (local, remote) = Image::layouts(trial)?;
        Ok(Self { operation: trial.operation, pace: trial.pace, region: image.region, key, local, remote, issued: 0 })
    }

    pub(super) fn issued(&self) -> u64 {
        self.issued
    }

    /// Returns how many operations to time. They are counted beforehand so that no timed loop reads the clock.
    pub(super) fn warm_up<E: Endpoint>(&mut self, session: &mut Session<E>, length: Length) -> Result<u64> {
        self.run(session, 1)?;
        let time = match length {
            Length::Iterations(count) => return Ok(count.max(1)),
            Length::Time(time) => time,
        };
        let mut steps = 1;
        loop {
            let start = Instant::now();
            self.run(session, steps)?;
            let took = start.elapsed().max(Duration::from_nanos(1));
            if took >= time / PROBE_SHARE {
                return Ok(((steps as f64 * time.div_duration_f64(took)) as u64).max(1));
            }
            steps *= 2;
        }
    }

    /// Issues `steps` operations, and returns once all have completed at the target.
    pub(super) fn run<E: Endpoint>(&mut self, session: &mut Session<E>, steps: u64) -> Result<()> {
        let Self { pace, region, key, ref local, ref remote, issued, .. } = *self;
        let (peer, mut numbers) = (session.peer, issued..issued.saturating_add(steps));
        self.issued = numbers.end;
        match self.operation {
            Operation::Put => repeat(session, pace, numbers, |ops, _, token| {
                Ok(ops.put(peer, region.at(local), key.at(remote), token)?)
            }),
            Operation::Get => repeat(session, pace, numbers, |ops, _, token| {
                Ok(ops.get(peer, key.at(remote), region.at(local), token)?)
            }),
            Operation::FetchAdd => {
                repeat(session, pace, numbers, |ops, _, token| ops.atomic(peer, key, 0, Atomic::FetchAdd(1), token))
            }
            Operation::CompareSwap if pace == Pace::OneAtATime => {
                repeat(session, pace, numbers, |ops, number, token| ops.atomic(peer, key, 0, swap_from(number), token))
            }
            // Atomics in flight together are in no promised order, and a swap that overtook another on its word would
            // fail. So each has a word to itself, and a flush comes before the words are used again.
            Operation::CompareSwap => {
                let words = remote.len().div_ceil(8) as u64;
                while !numbers.is_empty() {
                    let lap = numbers.start / words;
                    let (first, end) = (lap * words, numbers.end.min((lap + 1) * words));
                    repeat(session, pace, numbers.start..end, |ops, number, token| {
                        ops.atomic(peer, key, 8 * (number - first) as usize, swap_from(lap), token)
                    })?;
                    numbers.start = end;
                }
                Ok(())
            }
        }
    }
}

fn swap_from(expected: u64) -> Atomic {
    Atomic::CompareSwap { expected, new: expected + 1 }
}

/// Has `issue` start an operation for each of the `numbers`, and waits as the pace requires.
fn repeat<E: Endpoint>(
    session: &mut Session<E>,
    pace: Pace,
    numbers: Range<u64>,
    issue: impl Fn(&mut E, u64, Option<Token>) -> Result<()>,
) -> Result<()> {
    for number in numbers {
        let token = (pace == Pace::OneAtATime).then_some(Token(number));
        loop {
            match issue(&mut session.endpoint, number, token) {
                // The call of `on_room` ends the wait.
                Err(Error::NoRoom(_)) => session.wait(&mut Completion::default(), None)?,
                outcome => break outcome?,
            };
        }
        if token.is_some() {
            Completion::await_in(session)?;
        }
    }
    if pace == Pace::BackToBack {
        session.endpoint.flush(session.peer, Token(0))?;
        Completion::await_in(session)?;
    }
    Ok(())
}

/// Hears of the one operation or flush that has a token.
#[derive(Debug, Default)]
struct Completion {
    has_come: bool,
}

impl Completion {
    #[inline]
    fn await_in<E: Endpoint>(session: &mut Session<E>) -> Result<()> {
        let mut completion = Self::default();
        while !completion.has_come {
            session.wait(&mut completion, None)?;
        }
        Ok(())
    }

    #[inline]
    fn come(&mut self, result: Result<()>) -> Result<()> {
        self.has_come = true;
        result
    }
}

impl Handler for Completion {
    fn on_recv(&mut self, _: &mut impl Operations, _: Message<'_>) -> Result<()> {
        Err(unexpected("a stray message"))
    }

    fn on_put(&mut self, _: &mut impl Operations, _: Token, done: Done<Payload>) -> Result<()> {
        self.come(done.result)
    }

    fn on_get(&mut self, _: &mut impl Operations, _: Token, done: Done<PayloadMut>) -> Result<()> {
        self.come(done.result)
    }

    /// An atomic's token is the number of those before it, each of which added one to the same word.
    fn on_atomic(&mut self, _: &mut impl Operations, Token(number): Token, _: Peer, old: Result<u64>) -> Result<()> {
        match old? {
            old if old == number => self.come(Ok(())),
            old => Err(Error::other(format!("corrupt data: an atomic found {old} where {number} was due"))),
        }
    }

    fn on_flush(&mut self, _: &mut impl Operations, _: Token, _: Peer, result: Result<()>) -> Result<()> {
        self.come(result)
    }
}
