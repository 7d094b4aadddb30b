//! The adapter that makes any endpoint a back end.

use std::collections::VecDeque;

use nearwire_core::{Done, Endpoint, Error, Handler, MAX_SEND, Message, Offer, Operations};
use nearwire_core::{Payload, PayloadMut, Peer, Result, Token};

use super::{Completions, Driver, Interconnect, Options, Report};
use crate::Session;

impl<E: Endpoint> Session<E> {
    /// Runs the msg_comm suite.
    pub fn msg_comm(&mut self, options: Options) -> Result<Report> {
        self.say(&format!("msg_comm {options}"))?;
        // The follower speaks first, so that the suite's messages cannot reach it before it is ready for them.
        run(self, 0, options)
    }
}

pub(crate) fn follow<E: Endpoint>(session: &mut Session<E>, options: &str) -> Result<()> {
    run(session, 1, options.parse()?).map(drop)
}

fn run<E: Endpoint>(session: &mut Session<E>, rank: usize, options: Options) -> Result<Report> {
    let mut queues =
        Queues { peer: session.peer, unsent: VecDeque::new(), hints: VecDeque::new(), early: VecDeque::new() };
    if rank == 0 {
        session.listen_with(&mut queues)?;
    } else {
        session.say("ready")?;
    }
    let driver = Driver::start(&mut Backend { ops: &mut session.endpoint, queues: &mut queues }, rank, options)?;
    let mut adapter = Adapter { driver, queues };
    loop {
        match adapter.driver.report() {
            Some(report) => return Ok(report),
            None => session.wait(&mut adapter, None)?,
        };
    }
}

/// A message that came before it was asked for.
enum Early {
    Small(Payload),
    Large(Offer),
}

struct Queues {
    peer: Peer,
    /// Sends that wait for room.
    unsent: VecDeque<Vec<u8>>,
    hints: VecDeque<Vec<u8>>,
    early: VecDeque<Early>,
}

/// Holds whatever comes.
impl Handler for Queues {
    fn on_recv(&mut self, _: &mut impl Operations, message: Message<'_>) -> Result<()> {
        self.early.push_back(Early::Small(message.keep()));
        Ok(())
    }

    fn on_offer(&mut self, _: &mut impl Operations, offer: Offer) -> Result<()> {
        self.early.push_back(Early::Large(offer));
        Ok(())
    }
}

/// The back end, for as long as some way to start operations is at hand.
struct Backend<'a, O> {
    ops: &'a mut O,
    queues: &'a mut Queues,
}

impl<O: Operations> Backend<'_, O> {
    /// Sends to a peer that has room. Returns the data if the send is complete.
    fn transmit(&mut self, data: Vec<u8>) -> Result<Option<Vec<u8>>> {
        if data.len() <= MAX_SEND {
            return self.ops.send(self.queues.peer, 0, &data).map(|()| Some(data));
        }
        self.ops.send_owned(self.queues.peer, 0, data.into(), Token(0))?;
        Ok(None)
    }
}

impl<O: Operations> Interconnect for Backend<'_, O> {
    fn send(&mut self, data: Vec<u8>, _dest: usize, done: &mut Completions) -> Result<()> {
        if !self.queues.unsent.is_empty() || !self.ops.has_room(self.queues.peer) {
            self.queues.unsent.push_back(data);
            return Ok(());
        }
        self.transmit(data)?.map_or(Ok(()), |data| done.send_complete(data))
    }

    fn recv(&mut self, hint: Vec<u8>, _src: usize, done: &mut Completions) -> Result<()> {
        match self.queues.early.pop_front() {
            Some(Early::Small(message)) => done.recv_complete(hint, Some(&message))?,
            Some(Early::Large(offer)) => self.ops.receive(offer, hint.into(), Token(0))?,
            None => self.queues.hints.push_back(hint),
        }
        Ok(())
    }
}

struct Adapter {
    driver: Driver,
    queues: Queues,
}

fn into_vec(done: Done<impl Into<Payload>>) -> Result<Vec<u8>> {
    done.result?;
    let mut data = done.buffer.and_then(|buffer| buffer.into().into_vec().ok());
    data.take_if(|data| data.len() == done.len).ok_or_else(|| Error::other("a message of the wrong length arrived"))
}

impl Handler for Adapter {
    fn on_recv(&mut self, ops: &mut impl Operations, message: Message<'_>) -> Result<()> {
        let Some(hint) = self.queues.hints.pop_front() else { return self.queues.on_recv(ops, message) };
        self.driver.recv_complete(&mut Backend { ops, queues: &mut self.queues }, hint, Some(&message))
    }

    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        let Some(hint) = self.queues.hints.pop_front() else { return self.queues.on_offer(ops, offer) };
        Ok(ops.receive(offer, hint.into(), Token(0))?)
    }

    fn on_landed(&mut self, ops: &mut impl Operations, _: Token, done: Done<PayloadMut>) -> Result<()> {
        self.driver.recv_complete(&mut Backend { ops, queues: &mut self.queues }, into_vec(done)?, None)
    }

    fn on_send(&mut self, ops: &mut impl Operations, _: Token, done: Done<Payload>) -> Result<()> {
        self.driver.send_complete(&mut Backend { ops, queues: &mut self.queues }, into_vec(done)?)
    }

    fn on_room(&mut self, ops: &mut impl Operations, peer: Peer) -> Result<()> {
        let mut backend = Backend { ops, queues: &mut self.queues };
        while backend.ops.has_room(peer)
            && let Some(data) = backend.queues.unsent.pop_front()
        {
            if let Some(data) = backend.transmit(data)? {
                self.driver.send_complete(&mut backend, data)?;
            }
        }
        Ok(())
    }
}
