//! The initiator's side of operations that their target carries out.

use std::collections::VecDeque;

use nearwire_core::provider::{Access, Operation, Work};
use nearwire_core::{Class, Token};

use super::Violation;
use super::backlog::Backlog;
use super::flushes::Epoch;
use super::order::{ATOMIC_COST, BUDGET, Sizes, Stream, cost};

const UNASKED: Violation = Violation("it answered a request that was not made");

/// A one-sided operation that has been accepted, and has not completed.
#[derive(Debug)]
pub struct Job {
    /// What is to be done.
    pub operation: Operation,
    pub(crate) token: Option<Token>,
    pub(crate) class: Class,
    pub(crate) epoch: Epoch,
}

#[derive(Debug)]
struct Request {
    job: Job,
    /// How many of its bytes have been sent, or asked for.
    written: usize,
    /// How many bytes of held frames came before it, and after the one before.
    after: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    /// In the order of their answers.
    open: VecDeque<Request>,
    /// How many of the last have more to be written. They are packed only as the link takes them.
    unwritten: usize,
    /// Messages, offers and the close, which must not pass those; and how many bytes of them come before the last.
    held: Backlog,
    held_before_last: usize,
    /// How much of the first has arrived, if it is a get.
    received: usize,
    /// How much of the target's budget is in use.
    spent: usize,
}

impl Requests {
    #[inline]
    pub(crate) fn are_all_written(&self) -> bool {
        self.unwritten == 0
    }

    /// Whether [`write_next`](Self::write_next) has something to write.
    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        let is_free = |request: &Request| matches!(request.job.operation, Operation::Put(..));
        self.unwritten > 0 && (self.spent < BUDGET || is_free(&self.open[self.open.len() - self.unwritten]))
    }

    /// Where a frame that keeps its order goes, if it has to wait.
    #[inline]
    pub(crate) fn held(&mut self) -> Option<&mut Backlog> {
        (self.unwritten > 0).then_some(&mut self.held)
    }

    #[inline]
    pub(crate) fn push(&mut self, job: Job) {
        let after = self.held.len() - std::mem::replace(&mut self.held_before_last, self.held.len());
        self.open.push_back(Request { job, written: 0, after });
        self.unwritten += 1;
    }

    /// Writes one frame of the request that is [due](Self::is_due), and if that is its last, all that waited for it.
    #[inline]
    pub(crate) fn write_next(&mut self, stream: &mut impl Stream, sizes: Sizes, description: &mut Vec<u8>) {
        let at = self.open.len() - self.unwritten;
        let Request { job, written, .. } = &mut self.open[at];
        let (Access { key, remote, work }, skip) = (job.operation.access(), *written);
        let region = key.region();
        match work {
            Work::Put(local) => {
                let len = remote.describe(skip, sizes.data, sizes.description, description);
                stream.put(region, description, skip + len == remote.len(), len, |data| local.pack(skip, data));
                *written += len;
            }
            Work::Get(_) => {
                *written += remote.describe(skip, usize::MAX, sizes.description, description);
                stream.get(region, description);
                self.spent += cost(description.len());
            }
            Work::Atomic(atomic) => {
                stream.atomic(region, remote.span().start, atomic);
                (*written, self.spent) = (remote.len(), self.spent + ATOMIC_COST);
            }
        }
        if *written == remote.len() {
            self.unwritten -= 1;
            self.release(self.open.get(at + 1).map_or(self.held.len(), |next| next.after), stream);
        }
    }

    #[inline]
    fn release(&mut self, len: usize, stream: &mut impl Stream) {
        if len > 0 {
            stream.append(len, |frames| frames.copy_from_slice(&self.held.bytes()[..len]));
            self.held.consume(len);
            self.held_before_last = self.held_before_last.saturating_sub(len);
        }
    }

    /// Gives up the memory for held frames, if there are none.
    pub(crate) fn return_memory(&mut self, spares: &mut Vec<Backlog>, most: usize) {
        self.held.return_to(spares, most);
    }

    /// The oldest put is in place.
    pub(crate) fn on_stored(&mut self) -> Result<Job, Violation> {
        self.pop(|operation| matches!(operation, Operation::Put(..)))
    }

    /// The oldest atomic has been answered.
    pub(crate) fn on_atomic(&mut self) -> Result<Job, Violation> {
        self.refund(ATOMIC_COST);
        self.pop(|operation| matches!(operation, Operation::Atomic(..)))
    }

    pub(crate) fn refund(&mut self, cost: usize) {
        self.spent = self.spent.saturating_sub(cost);
    }

    /// Puts the next bytes of the oldest get in place. Returns it, if they were its last.
    #[inline]
    pub(crate) fn on_data(&mut self, data: &[u8]) -> Result<Option<Job>, Violation> {
        let request = self.open.front_mut().filter(|it| data.len() <= it.written - self.received).ok_or(UNASKED)?;
        let Work::Get(local) = request.job.operation.access().work else { return Err(UNASKED) };
        local.unpack(self.received, data);
        self.received += data.len();
        if self.received < local.layout().len() {
            return Ok(None);
        }
        self.received = 0;
        self.pop(|_| true).map(Some)
    }

    #[inline]
    fn pop(&mut self, is_expected: impl Fn(&Operation) -> bool) -> Result<Job, Violation> {
        let is_answerable = self.open.len() > self.unwritten && is_expected(&self.open[0].job.operation);
        is_answerable.then(|| self.open.pop_front()).flatten().map(|request| request.job).ok_or(UNASKED)
    }

    pub(crate) fn abandon(self) -> impl Iterator<Item = Job> {
        self.open.into_iter().map(|request| request.job)
    }
}
