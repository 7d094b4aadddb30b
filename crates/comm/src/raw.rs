//! Non-blocking operations that borrow nothing, for bindings to languages in which the program keeps its buffers alive.

#![expect(unsafe_code, reason = "the caller vouches for an operation's memory")]

use nearwire_core::{Endpoint, Error, Result};

use crate::node::{Arrived, Memory, Node, Started};
use crate::request::sealed::{Handle, Sealed};
use crate::wire::OpId;
use crate::{Comm, Pending, Status, Wanted};

/// A send or a receive on memory that the caller vouches for, until it is [finished](Comm::finish_raw). Every error comes then,
/// so it is the same whether a message that is too long arrives before its receive or after.
#[derive(Debug)]
#[must_use = "it uses its memory until it is finished"]
pub struct RawRequest {
    id: OpId,
    identity: usize,
}

impl Pending for RawRequest {}

impl Sealed for RawRequest {
    fn handle(&self) -> Handle {
        Handle(Started::Open(self.id), self.identity)
    }
}

impl<E: Endpoint> Comm<E> {
    /// Starts a [`send`](Self::send), which leaves at once if its connection is up, since the program may compute next. Only
    /// in a rapid stream of short messages to one rank may the last few wait for the next call that waits, tests or pushes.
    ///
    /// There may be no request, if it is over already.
    ///
    /// # Safety
    ///
    /// The bytes stay valid and unchanged until the request is finished or the rank has left.
    #[inline(always)]
    pub unsafe fn send_raw(&self, to: usize, tag: u32, bytes: &[u8]) -> Option<RawRequest> {
        if let Some((label, mut node)) = self.quickly(Some(to), Some(tag))
            && node.send_quickly(label, bytes)
        {
            node.pace(label.rank, bytes.len());
            return None;
        }
        Some(self.start_raw("isend", move |node| {
            // SAFETY: the caller's promise.
            let started = node.start_send(self.label(to, tag)?, unsafe { Memory::source(bytes) }, false);
            node.progress();
            started
        }))
    }

    /// Starts a [`recv`](Self::recv).
    ///
    /// # Safety
    ///
    /// The bytes stay valid and otherwise unused until the request is finished or the rank has left.
    #[inline(always)]
    pub unsafe fn recv_raw(&self, from: Wanted<usize>, tag: Wanted<u32>, room: &mut [u8]) -> RawRequest {
        let (from, tag) = (from.only(), tag.only());
        if let Some((pattern, mut node)) = self.quickly(from, tag)
            // SAFETY: the caller's promise.
            && let Some(id) = node.post_quickly(pattern, unsafe { Memory::room(room) })
        {
            return RawRequest { id, identity: self.identity() };
        }
        // SAFETY: as above; the first try has kept nothing.
        self.start_raw("irecv", move |node| node.start_receive(self.pattern(from, tag)?, unsafe { Memory::room(room) }))
    }

    #[inline(never)]
    fn start_raw(&self, name: &'static str, start: impl FnOnce(&mut Node<E>) -> Result<Started>) -> RawRequest {
        let started = self.call(name, || Ok(start(&mut self.node()))).flatten();
        RawRequest { id: self.node().id_of(self.context, started), identity: self.identity() }
    }

    /// Waits until a request of this communicator's is over. After the last of several, call [`push`](Self::push).
    ///
    /// # Panics
    ///
    /// If the request is of another endpoint's communicator.
    #[inline(always)]
    pub fn finish_raw(&self, request: RawRequest) -> Result<Status> {
        assert!(request.identity == self.identity(), "the request is another endpoint's");
        let arrived = if self.is_profiling() { None } else { self.node().complete_quickly(request.id) };
        let arrived = match arrived {
            Some(arrived) => arrived,
            None => self.wait_raw(request.id)?,
        };
        self.status(arrived, 1)
    }

    #[inline(never)]
    fn wait_raw(&self, id: OpId) -> Result<Arrived> {
        self.call("wait", || self.node().complete(Started::Open(id)))
    }

    /// Has a request end soon, with [`Error::Cancelled`] if it is not too late for that. It must still be finished.
    pub fn cancel_raw(&self, request: &RawRequest) {
        if request.identity == self.identity() {
            self.node().cancel(request.id, Error::Cancelled);
        }
    }

    /// Sees to it that every send that is over has left.
    #[inline]
    pub fn push(&self) {
        self.node().push();
    }
}
