//! Who waits for what, and what is owed to them once the lock is free.

use std::task::Waker;

use nearwire_core::{Payload, Peer, Result};
use slab::Slab;
use tokio::sync::oneshot;

/// What a future can wait for. The end of a connection is an event of all its topics.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    /// A caller has connected; or the node is shutting down, and a connection has ended.
    Node,
    Message(Peer),
    Room(Peer),
    /// The connection has opened, or a flush has completed.
    News(Peer),
}

/// The futures that wait for one topic. All are woken, since any may never be polled again.
#[derive(Default)]
pub(crate) struct Waiters {
    seats: Slab<Option<Waker>>,
    /// Whoever runs first may take all that there is, so they take turns at it.
    rounds: usize,
}

impl Waiters {
    pub(crate) fn enter(&mut self, key: &mut Option<usize>, waker: &Waker) {
        let key = *key.get_or_insert_with(|| self.seats.insert(None));
        self.seats[key] = Some(waker.clone());
    }

    pub(crate) fn leave(&mut self, key: &mut Option<usize>) {
        key.take().map(|key| self.seats.remove(key));
    }

    pub(super) fn wake(&mut self, due: &mut Due) {
        let start = due.wakers.len();
        due.wakers.extend(self.seats.iter_mut().filter_map(|(_, waker)| waker.take()));
        if let woken @ [_, _, ..] = &mut due.wakers[start..] {
            self.rounds = self.rounds.wrapping_add(1);
            woken.rotate_left(self.rounds % woken.len());
        }
    }
}

/// What an operation gives back: its buffer, or for an atomic the word that it found.
#[derive(Debug, Default)]
pub(crate) struct Yield {
    pub(crate) buffer: Option<Payload>,
    pub(crate) word: u64,
}

pub(crate) type Reply = oneshot::Sender<Result<Yield>>;

/// Waking a task and dropping a buffer both run the program's code, which may take the lock. So they wait here.
#[derive(Default)]
pub(crate) struct Due {
    wakers: Vec<Waker>,
    pub(super) completions: Vec<(Option<Reply>, Result<Yield>)>,
}

impl Due {
    pub(crate) fn deliver(&mut self) {
        for (reply, outcome) in self.completions.drain(..) {
            // If nobody waits for it any more, the buffer is freed here: after its completion.
            reply.map(|reply| reply.send(outcome));
        }
        self.wakers.drain(..).for_each(Waker::wake);
    }
}
