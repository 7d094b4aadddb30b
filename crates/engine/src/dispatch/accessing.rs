//! This side's puts, gets and atomics: by the link if it can, and otherwise by asking the peer.
//!
//! One that the link does at once is only looked at where its caller has it, and is never moved.

use nearwire_core::provider::{Access, Operation, Work};
use nearwire_core::stats::Counters;
use nearwire_core::{
    Atomic, Class, Counter, Done, Error, Local, Payload, PayloadMut, Peer, Rejected, Remote, Result, Token,
};

use super::connection::Connection;
use super::hub::{Hub, Notice};
use crate::link::{Attempt, Job, Link};
use crate::protocol::Violation;
use crate::protocol::order::Answer;

impl<L: Link> Hub<L> {
    #[inline(always)]
    pub(super) fn start_put<'a>(
        &mut self,
        peer: Peer,
        from: Local<'a, Payload>,
        to: Remote,
        token: Option<Token>,
    ) -> Result<(), Rejected<Local<'a, Payload>>> {
        match (Access::put(&from, &to, &*self.mailbox).and_then(|access| self.attempt(peer, access)), token) {
            (Err(error), _) => return Err(Rejected { error, value: from }),
            (Ok(Attempt::Done(_)), None) => {}
            (Ok(Attempt::Done(_)), Some(token)) => {
                self.notices.push_back(Notice::Put(token, done(peer, &to, from, Ok(0))));
            }
            (Ok(attempt), _) => self.start_job(peer, Operation::Put(from.into_owned(), to), token, attempt),
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn start_get<'a>(
        &mut self,
        peer: Peer,
        from: Remote,
        mut into: Local<'a, PayloadMut>,
        token: Option<Token>,
    ) -> Result<(), Rejected<Local<'a, PayloadMut>>> {
        if token.is_none() && !into.is_region() {
            let error = Error::invalid("a get into a buffer needs a token, or the buffer could never come back");
            return Err(Rejected { error, value: into });
        }
        match (Access::get(&from, &mut into, &*self.mailbox).and_then(|access| self.attempt(peer, access)), token) {
            (Err(error), _) => return Err(Rejected { error, value: into }),
            (Ok(Attempt::Done(_)), None) => {}
            (Ok(Attempt::Done(_)), Some(token)) => {
                self.notices.push_back(Notice::Got(token, done(peer, &from, into, Ok(0))));
            }
            (Ok(attempt), _) => self.start_job(peer, Operation::Get(from, into.into_owned()), token, attempt),
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn start_atomic(
        &mut self,
        peer: Peer,
        word: Remote,
        atomic: Atomic,
        token: Option<Token>,
    ) -> Result<()> {
        match (self.attempt(peer, Access::atomic(&word, atomic)?)?, token) {
            (Attempt::Done(_), None) => {}
            (Attempt::Done(old), Some(token)) => self.notices.push_back(Notice::Atomic(token, peer, Ok(old))),
            (attempt, _) => self.start_job(peer, Operation::Atomic(word, atomic), token, attempt),
        }
        Ok(())
    }

    #[inline(always)]
    fn attempt(&mut self, peer: Peer, access: Access<'_>) -> Result<Attempt> {
        let connection = Self::admit(&mut self.connections, self.origin, self.class, peer)?;
        let is_done = access.remote.is_empty() || (connection.is_itself && self.regions.move_within(access));
        let attempt = if is_done { Attempt::Done(0) } else { try_link(&mut self.link, connection, access) };
        if let Attempt::Done(_) = attempt {
            count(&connection.limits.counters, self.class, access);
        }
        Ok(attempt)
    }

    /// Gives an operation to the link if that has deferred it, and otherwise to the peer.
    #[inline(never)]
    fn start_job(&mut self, peer: Peer, operation: Operation, token: Option<Token>, attempt: Attempt) {
        let connection = self.connections.get_mut(peer).expect("the operation was admitted");
        connection.credits.start_access();
        let job = Job { operation, token, class: self.class, epoch: connection.flushes.begin() };
        if attempt == Attempt::Deferred {
            return defer(&mut self.link, connection, job);
        }
        connection.limits.counters.add_for(job.class, Counter::ServedOperations, 1);
        connection.limits.counters.add_for(job.class, Counter::ServedBytes, job.operation.len() as u64);
        let is_next = connection.requests.are_all_written();
        connection.requests.push(job);
        if is_next && self.write_what_waits(peer) {
            self.wait_on_link(peer);
        }
    }

    /// Acts on an answer, but for the bytes that may follow it.
    pub(super) fn on_answer(&mut self, peer: Peer, answer: Answer) -> Result<(), Violation> {
        let Some(connection) = self.connections.live(peer) else { return Ok(()) };
        match answer {
            Answer::Stored(count) => {
                for _ in 0..count {
                    let Some(connection) = self.connections.live(peer) else { break };
                    let job = connection.requests.on_stored()?;
                    self.complete_access(peer, job, Some(0));
                }
            }
            Answer::Data { len, refund } => {
                connection.requests.refund(refund);
                connection.inflow.expect_data(len);
            }
            Answer::Value(old) => {
                let job = connection.requests.on_atomic()?;
                self.complete_access(peer, job, Some(old));
            }
            Answer::Redirect => {
                let mut job = connection.requests.on_atomic()?;
                match try_link(&mut self.link, connection, job.operation.access()) {
                    Attempt::Done(old) => self.complete_access(peer, job, Some(old)),
                    Attempt::Deferred => defer(&mut self.link, connection, job),
                    Attempt::Declined => {
                        let reason = "an atomic must go from device to device, and cannot: its key has been revoked, or \
                                      this side's device has no atomics";
                        self.end(peer, Err(Error::invalid(reason)));
                        self.complete_access(peer, job, None);
                    }
                }
            }
        }
        if self.connections.get(peer).is_some_and(|connection| connection.requests.is_due()) {
            self.wait_on_link(peer);
        }
        Ok(())
    }

    /// With no outcome, the end of the connection has cut it short.
    #[inline]
    pub(super) fn complete_access(&mut self, peer: Peer, mut job: Job, outcome: Option<u64>) {
        let Some(connection) = self.connections.get_mut(peer) else { return };
        connection.credits.end_access();
        connection.flushes.end(job.epoch);
        outcome.inspect(|_| count(&connection.limits.counters, job.class, job.operation.access()));
        if let Some(token) = job.token {
            let result = outcome.ok_or_else(|| connection.error());
            self.notices.push_back(match job.operation {
                Operation::Put(from, to) => Notice::Put(token, done(peer, &to, from, result)),
                Operation::Get(from, into) => Notice::Got(token, done(peer, &from, into, result)),
                Operation::Atomic(..) => Notice::Atomic(token, peer, result),
            });
        }
        self.review_sends(peer);
        self.review_close(peer);
    }
}

#[inline(always)]
fn try_link(link: &mut impl Link, connection: &Connection, access: Access<'_>) -> Attempt {
    // The whole key is compared, since the link relies on its length and its rights.
    match connection.passes.get(&access.key.region()) {
        Some((key, pass)) if *key == access.key => link.attempt(connection.peer, pass, access),
        _ => Attempt::Declined,
    }
}

fn defer(link: &mut impl Link, connection: &Connection, mut job: Job) {
    let (_, pass) = &connection.passes[&job.operation.access().key.region()];
    link.start(connection.peer, pass, job);
}

#[inline(always)]
fn done<P>(peer: Peer, remote: &Remote, local: Local<'_, P>, result: Result<u64>) -> Done<P> {
    Done { peer, tag: 0, len: remote.layout.len(), buffer: local.into_buffer(), result: result.map(drop) }
}

#[inline(always)]
fn count(counters: &Counters, class: Class, access: Access<'_>) {
    let (operations, bytes) = match access.work {
        Work::Put(_) => (Counter::Puts, Counter::PutBytes),
        Work::Get(_) => (Counter::Gets, Counter::GetBytes),
        Work::Atomic(_) => return counters.add_for(class, Counter::Atomics, 1),
    };
    counters.add_for(class, operations, 1);
    counters.add_for(class, bytes, access.remote.len() as u64);
}
