//! Non-blocking operations on borrowed slices.

#![expect(unsafe_code, reason = "a scope outlasts every operation that borrows through it")]

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use nearwire_core::{Endpoint, Error, Result};
use zerocopy::IntoBytes;

use crate::matching::Label;
use crate::node::Started;
use crate::wire::OpId;
use crate::{Comm, Element, Request, Wanted};

/// Starts sends and receives on slices that outlive it. [`Comm::scope`] makes one.
pub struct Scope<'s, 'env: 's, E: Endpoint> {
    comm: &'env Comm<E>,
    /// With the size of their elements. Some may have been waited for already.
    open: RefCell<Vec<(OpId, usize)>>,
    /// Neither lifetime may shrink or grow.
    lifetimes: PhantomData<(&'s mut &'s (), &'env mut &'env ())>,
}

/// Ends a scope's operations if its body panics.
struct Unwinding<'a, E: Endpoint>(&'a Comm<E>, &'a RefCell<Vec<(OpId, usize)>>);

impl<E: Endpoint> Drop for Unwinding<'_, E> {
    fn drop(&mut self) {
        let (mut node, open) = (self.0.node(), self.1.take());
        if open.iter().any(|&(id, _)| !node.is_over(id)) {
            node.break_down(Error::other("this rank has panicked with requests open"));
        }
        open.into_iter().for_each(|(id, _)| drop(node.complete(Started::Open(id))));
    }
}

impl<E: Endpoint> Comm<E> {
    /// Runs `body`, which can start operations on plain slices, and then waits for all of them.
    ///
    /// If `body` or one of them fails, those that can be are cancelled. It returns the first error.
    ///
    /// ```
    /// # fn halo(world: &nearwire_comm::Comm<impl nearwire_core::Endpoint>, row: &mut [f64]) -> nearwire_core::Result<()> {
    /// let (left, right) = ((world.rank() + world.size() - 1) % world.size(), (world.rank() + 1) % world.size());
    /// let [west, inner @ .., east] = row else { return Ok(()) };
    /// world.scope(|scope| {
    ///     scope.recv(left, 0, std::slice::from_mut(west))?;
    ///     scope.recv(right, 1, std::slice::from_mut(east))?;
    ///     scope.send(left, 1, &inner[..1])?;
    ///     scope.send(right, 0, &inner[inner.len() - 1..]).map(drop)
    /// })
    /// # }
    /// ```
    #[inline]
    pub fn scope<'env, T>(&'env self, body: impl for<'s> FnOnce(&'s Scope<'s, 'env, E>) -> Result<T>) -> Result<T> {
        let (made, rest) = self.run_scope(body);
        let rest = self.call("scope", || rest);
        made.and_then(|made| rest.map(|()| made))
    }

    /// Returns what `body` did, and how the operations went that it left open.
    #[inline]
    pub(crate) fn run_scope<'env, T>(
        &'env self,
        body: impl for<'s> FnOnce(&'s Scope<'s, 'env, E>) -> Result<T>,
    ) -> (Result<T>, Result<()>) {
        let scope = Scope { comm: self, open: RefCell::default(), lifetimes: PhantomData };
        let unwinding = Unwinding(self, &scope.open);
        let (made, mut rest) = (body(&scope), Ok(()));
        let node = &mut *self.node();
        for &(id, element) in scope.open.borrow().iter() {
            if node.has_forgotten(id) {
                continue;
            }
            if made.is_err() || rest.is_err() {
                node.cancel(id, Error::Cancelled);
            }
            let outcome = node.complete(Started::Open(id)).and_then(|arrived| self.status(arrived, element));
            rest = if made.is_ok() { rest.and(outcome.map(drop)) } else { rest };
        }
        std::mem::forget(unwinding);
        node.push();
        (made, rest)
    }
}

impl<'s, E: Endpoint> Scope<'s, '_, E> {
    /// Starts a [`send`](Comm::send).
    #[inline(always)]
    pub fn send<T: Element>(&'s self, to: usize, tag: u32, data: &'s [T]) -> Result<Request<'s, E, &'s [T]>> {
        match self.comm.isend_quickly(to, tag, data.as_bytes()) {
            Some(sent) => Ok(Request::done(self.comm, sent, data)),
            None => self.send_as("isend", to, tag, data, false),
        }
    }

    /// Starts a [`send_sync`](Comm::send_sync).
    pub fn send_sync<T: Element>(&'s self, to: usize, tag: u32, data: &'s [T]) -> Result<Request<'s, E, &'s [T]>> {
        self.send_as("isend_sync", to, tag, data, true)
    }

    #[inline(never)]
    fn send_as<T: Element>(
        &'s self,
        name: &'static str,
        to: usize,
        tag: u32,
        data: &'s [T],
        is_synchronous: bool,
    ) -> Result<Request<'s, E, &'s [T]>> {
        self.comm.call(name, || self.start_send(self.comm.label(to, tag)?, data, is_synchronous))
    }

    /// Starts a [`recv`](Comm::recv). Waiting for its request gives the slice back before the scope ends.
    #[inline]
    pub fn recv<T: Element>(
        &'s self,
        from: impl Into<Wanted<usize>>,
        tag: impl Into<Wanted<u32>>,
        into: &'s mut [T],
    ) -> Result<Request<'s, E, &'s mut [T]>> {
        self.comm.call("irecv", || self.start_receive(self.comm.pattern(from.into().only(), tag.into().only())?, into))
    }

    #[inline(always)]
    pub(crate) fn start_send<T: Element>(
        &'s self,
        label: Label,
        data: &'s [T],
        is_synchronous: bool,
    ) -> Result<Request<'s, E, &'s [T]>> {
        // SAFETY: the slice is borrowed for the whole scope, which notes the operation and completes it.
        unsafe { Request::send(self.comm, label, data, is_synchronous, None) }.and_then(|request| self.note(request, 1))
    }

    #[inline(always)]
    pub(crate) fn start_receive<T: Element>(
        &'s self,
        pattern: Label,
        into: &'s mut [T],
    ) -> Result<Request<'s, E, &'s mut [T]>> {
        // SAFETY: as above.
        unsafe { Request::receive(self.comm, pattern, into, None) }
            .and_then(|request| self.note(request, size_of::<T>()))
    }

    #[inline(always)]
    fn note<B>(&self, request: Request<'s, E, B>, element: usize) -> Result<Request<'s, E, B>> {
        let id = match request.started() {
            Started::Done(arrived) => return self.comm.status(arrived, element).map(|_| request),
            Started::Open(id) => id,
        };
        let open = &mut *self.open.borrow_mut();
        if open.len() == open.capacity() {
            let node = self.comm.node();
            open.retain(|&(id, _)| !node.has_forgotten(id));
            open.reserve(open.len());
        }
        open.push((id, element));
        Ok(request)
    }
}

impl<E: Endpoint> fmt::Debug for Scope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}
