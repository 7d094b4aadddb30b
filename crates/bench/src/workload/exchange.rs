//! Ping-pong, rate, stream and mapped: bursts from one source buffer into one destination buffer, and a reply to each.

use std::collections::VecDeque;

use nearwire_core::provider::copy;
use nearwire_core::{Buffer, Bytes, Done, Error, Frozen, Handler, MAX_SEND, Message, Offer, Operations};
use nearwire_core::{Payload, PayloadMut, Peer, Result, Token};

use super::{Cell, Role, WINDOW, Work, Workload};
use crate::Memory;
use crate::pattern::{self, POISON, page_aligned};

#[derive(Debug)]
enum Source {
    Ordinary(Bytes),
    Pool(Frozen),
}

#[derive(Debug)]
pub(super) struct Exchange {
    peer: Peer,
    role: Role,
    pooled: bool,
    /// What this end sends in each step, and what it expects: how many messages, of what length.
    sends: (u64, usize),
    expects: (u64, usize),
    source: Source,
    /// Absent while a message is landing in it.
    destination: Option<PayloadMut>,
    offers: VecDeque<Offer>,
    steps_left: u64,
    /// Messages still to be sent, to complete, and to arrive in this step.
    unsent: u64,
    open: u64,
    awaited: u64,
}

impl Exchange {
    pub(super) fn new(Cell { workload, bytes }: Cell, peer: Peer, role: Role) -> Result<Self> {
        let (burst, reply) =
            if workload == Workload::Pingpong { ((1, bytes), (1, bytes)) } else { ((WINDOW, bytes), (1, 0)) };
        let (sends, expects) = if role == Role::Leader { (burst, reply) } else { (reply, burst) };
        let pooled = workload == Workload::Mapped;
        let destination = if pooled { Memory::Pool } else { Memory::Ordinary }.allocate(expects.1)?;
        Ok(Self {
            peer,
            role,
            pooled,
            sends,
            expects,
            source: Source::Ordinary(Bytes::new()),
            destination: Some(destination),
            offers: VecDeque::new(),
            steps_left: 0,
            unsent: 0,
            open: 0,
            awaited: expects.0,
        })
    }

    #[inline]
    fn send(&mut self, ops: &mut impl Operations) -> Result<()> {
        let peer = self.peer;
        let result = match &self.source {
            Source::Ordinary(bytes) if bytes.len() <= MAX_SEND => {
                let bytes: &[u8] = bytes;
                (0..self.unsent).try_for_each(|_| ops.send(peer, 0, bytes).map(|()| self.unsent -= 1))
            }
            source => (0..self.unsent).try_for_each(|_| {
                let payload = match source {
                    Source::Ordinary(bytes) => bytes.clone().into(),
                    Source::Pool(frozen) => frozen.clone().into(),
                };
                ops.send_owned(peer, 0, payload, Token(0))?;
                (self.unsent, self.open) = (self.unsent - 1, self.open + 1);
                Ok(())
            }),
        };
        match result {
            Err(Error::NoRoom(_)) => Ok(()),
            result => result,
        }
    }

    #[inline]
    fn arrived(&mut self, ops: &mut impl Operations) -> Result<()> {
        self.awaited -= 1;
        if self.awaited > 0 { Ok(()) } else { self.next_step(ops) }
    }

    #[inline(never)]
    fn next_step(&mut self, ops: &mut impl Operations) -> Result<()> {
        self.awaited = self.expects.0;
        if self.role == Role::Leader {
            self.steps_left -= 1;
            if self.steps_left == 0 {
                return Ok(());
            }
        }
        self.unsent += self.sends.0;
        self.send(ops)
    }

    fn land(&mut self, ops: &mut impl Operations) -> Result<()> {
        if let Some(destination) = self.destination.take_if(|_| !self.offers.is_empty())
            && let Some(offer) = self.offers.pop_front()
        {
            ops.receive(offer, destination, Token(0))?;
        }
        Ok(())
    }
}

impl Work for Exchange {
    fn prepare(&mut self, seed: u64) -> Result<()> {
        self.destination.iter_mut().for_each(|destination| destination.fill(POISON));
        let len = self.sends.1;
        self.source = Source::Ordinary(Bytes::new());
        if self.pooled && len > 0 {
            let mut buffer = Buffer::new(len)?;
            pattern::fill(&mut buffer, seed);
            self.source = Source::Pool(buffer.freeze());
        } else {
            let (mut memory, start) = page_aligned(len)?;
            pattern::fill(&mut memory[start..][..len], seed);
            self.source = Source::Ordinary(Bytes::from(memory).slice(start..start + len));
        }
        Ok(())
    }

    fn start(&mut self, ops: &mut impl Operations, steps: u64) -> Result<()> {
        (self.steps_left, self.unsent) = (steps, self.sends.0);
        self.send(ops)
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.steps_left == 0 && self.unsent == 0 && self.open == 0
    }

    fn verify(&self, seed: u64) -> Result<()> {
        let whole = self.destination.as_ref().filter(|_| self.awaited == self.expects.0);
        pattern::verify(whole.ok_or_else(|| Error::other("the round ended with messages missing"))?, seed)
    }
}

impl Handler for Exchange {
    #[inline]
    fn on_recv(&mut self, ops: &mut impl Operations, message: Message<'_>) -> Result<()> {
        match &mut self.destination {
            Some(destination) if destination.len() == message.len() => copy(destination, &message),
            _ => return Err(wrong_length(message.len())),
        }
        self.arrived(ops)
    }

    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        if offer.len() != self.expects.1 {
            return Err(wrong_length(offer.len()));
        }
        self.offers.push_back(offer);
        self.land(ops)
    }

    fn on_landed(&mut self, ops: &mut impl Operations, _: Token, done: Done<PayloadMut>) -> Result<()> {
        done.result?;
        self.destination = done.buffer;
        self.land(ops)?;
        self.arrived(ops)
    }

    fn on_send(&mut self, _: &mut impl Operations, _: Token, done: Done<Payload>) -> Result<()> {
        self.open -= 1;
        done.result
    }

    fn on_room(&mut self, ops: &mut impl Operations, _: Peer) -> Result<()> {
        self.send(ops)
    }
}

#[cold]
fn wrong_length(len: usize) -> Error {
    Error::other(format!("a message of {len} bytes arrived, which is not what was sent"))
}
