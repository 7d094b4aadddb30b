//! This side's puts, gets and atomics: by the link if it can, and otherwise by asking the peer.

use nearwire_core::provider::{Access, Work};
use nearwire_core::stats::Counters;
use nearwire_core::{Class, Counter, Done, Error, Peer, Rejected, Result, Token};

use super::hub::{Hub, Notice};
use crate::link::{Attempt, Job, Link, Pass};
use crate::protocol::Violation;
use crate::protocol::order::Answer;

impl<L: Link> Hub<L> {
    #[inline(always)]
    pub(super) fn access<'a>(
        &mut self,
        peer: Peer,
        mut access: Access<'a>,
        token: Option<Token>,
    ) -> Result<(), Rejected<Work<'a>>> {
        if let Err(error) = access.check(&*self.mailbox).and_then(|()| self.admit_send(peer).map(drop)) {
            return Err(Rejected { error, value: access.work });
        }
        match self.attempt(peer, &mut access) {
            (Attempt::Done(old), _) => self.report(peer, access, token, self.class, Ok(old)),
            (attempt, pass) => {
                self.start_job(peer, access.into_owned(), token, (attempt == Attempt::Deferred).then_some(pass))
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn attempt(&mut self, peer: Peer, access: &mut Access<'_>) -> (Attempt, Pass) {
        let key = access.remote.key;
        // The whole key is compared, since the link relies on its length and its rights.
        match self.connections.get(peer).and_then(|connection| connection.passes.get(&key.region())) {
            _ if access.len() == 0 => (Attempt::Done(0), Pass::default()),
            Some((granted, pass)) if *granted == key => (self.link.attempt(peer, pass, access), *pass),
            _ => (Attempt::Declined, Pass::default()),
        }
    }

    /// Gives an operation to the link if there is a pass, and otherwise to the peer.
    #[inline(never)]
    fn start_job(&mut self, peer: Peer, access: Access<'static>, token: Option<Token>, pass: Option<Pass>) {
        let connection = self.connections.get_mut(peer).expect("the operation was admitted");
        connection.credits.start_access();
        let job = Job { access, token, class: self.class, epoch: connection.flushes.begin() };
        if let Some(pass) = pass {
            return self.link.start(peer, &pass, job);
        }
        connection.limits.counters.add_for(job.class, Counter::ServedOperations, 1);
        connection.limits.counters.add_for(job.class, Counter::ServedBytes, job.access.len() as u64);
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
                let job = connection.requests.on_atomic()?;
                self.redirect(peer, job);
            }
        }
        if self.connections.get(peer).is_some_and(|connection| connection.requests.is_due()) {
            self.wait_on_link(peer);
        }
        Ok(())
    }

    #[cold]
    fn redirect(&mut self, peer: Peer, mut job: Job) {
        match self.attempt(peer, &mut job.access) {
            (Attempt::Done(old), _) => self.complete_access(peer, job, Some(old)),
            (Attempt::Deferred, pass) => self.link.start(peer, &pass, job),
            (Attempt::Declined, _) => {
                let reason = "an atomic must go from device to device, and cannot: its region was revoked, or this \
                              side's device lacks atomics or locked memory (`ulimit -l`)";
                self.end(peer, Err(Error::invalid(reason)));
                self.complete_access(peer, job, None);
            }
        }
    }

    /// With no outcome, the end of the connection has cut it short.
    #[inline]
    pub(super) fn complete_access(&mut self, peer: Peer, job: Job, outcome: Option<u64>) {
        let Some(connection) = self.connections.get_mut(peer) else { return };
        connection.credits.end_access();
        connection.flushes.end(job.epoch);
        let result = outcome.ok_or_else(|| connection.error());
        self.report(peer, job.access, job.token, job.class, result);
        self.review_sends(peer);
        self.review_close(peer);
    }

    #[inline(always)]
    fn report(&mut self, peer: Peer, access: Access<'_>, token: Option<Token>, class: Class, result: Result<u64>) {
        let len = access.len();
        if let (Ok(_), Some(connection)) = (&result, self.connections.get(peer)) {
            count(&connection.limits.counters, class, &access.work, len);
        }
        let Some(token) = token else { return };
        self.notices.push_back(match access.work {
            Work::Put(from) => Notice::Put(token, done(peer, len, from.into_buffer(), result)),
            Work::Get(into) => Notice::Got(token, done(peer, len, into.into_buffer(), result)),
            Work::Atomic(_) => Notice::Atomic(token, peer, result),
        });
    }
}

#[inline(always)]
fn done<P>(peer: Peer, len: usize, buffer: Option<P>, result: Result<u64>) -> Done<P> {
    Done { peer, tag: 0, len, buffer, result: result.map(drop) }
}

#[inline(always)]
fn count(counters: &Counters, class: Class, work: &Work<'_>, len: usize) {
    let (operations, bytes) = match work {
        Work::Put(_) => (Counter::Puts, Counter::PutBytes),
        Work::Get(_) => (Counter::Gets, Counter::GetBytes),
        Work::Atomic(_) => return counters.add_for(class, Counter::Atomics, 1),
    };
    counters.add_for(class, operations, 1);
    counters.add_for(class, bytes, len as u64);
}
