//! Non-blocking sends and receives.

#![expect(unsafe_code, reason = "a request hides its buffer for as long as its operation uses that")]

use std::any::Any;
use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};

use nearwire_core::provider::without_unwinding;
use nearwire_core::{Endpoint, Result};
use zerocopy::IntoBytes;

use crate::matching::Label;
use crate::node::{Arrived, Memory, Node, Started};
use crate::{Comm, Element, Status, Wanted};

/// A send or a receive that is under way, with its buffer `B`: a `Vec`, or in a [`scope`](Comm::scope) a slice.
///
/// If it is dropped, a send still goes. So does a scope's receive; any other that has not been matched is cancelled.
pub struct Request<'c, E: Endpoint, B> {
    comm: &'c Comm<E>,
    started: Started,
    element: usize,
    /// It is initialised, but the operation has its bytes.
    buffer: MaybeUninit<B>,
    /// Keeps a buffer that is owned, if the request is dropped. With none, a scope waits for the operation.
    boxed: Option<fn(B) -> Box<dyn Any>>,
}

/// Any [`Request`]. To wait for several kinds together, pass a slice of `&dyn Pending`.
pub trait Pending: sealed::Sealed {}

pub(crate) mod sealed {
    use crate::node::Started;

    #[derive(Debug)]
    pub struct Handle(pub(crate) Started, pub(crate) usize);

    pub trait Sealed {
        /// The operation, and the address of the rank that has it.
        fn handle(&self) -> Handle;
    }
}

impl<E: Endpoint, B> Pending for Request<'_, E, B> {}
impl<P: Pending + ?Sized> Pending for &P {}

impl<E: Endpoint, B> sealed::Sealed for Request<'_, E, B> {
    fn handle(&self) -> sealed::Handle {
        sealed::Handle(self.started, self.comm.identity())
    }
}

impl<P: Pending + ?Sized> sealed::Sealed for &P {
    fn handle(&self) -> sealed::Handle {
        (**self).handle()
    }
}

impl<'c, E: Endpoint, B> Request<'c, E, B> {
    /// # Safety
    ///
    /// `B` is a `Vec` or a reference, so its elements stay where they are. With no `boxed`, the operation is completed while
    /// they are still borrowed.
    #[inline(always)]
    pub(crate) unsafe fn send<T: Element>(
        comm: &'c Comm<E>,
        label: Label,
        data: B,
        is_synchronous: bool,
        boxed: Option<fn(B) -> Box<dyn Any>>,
    ) -> Result<Self>
    where
        B: AsRef<[T]>,
    {
        // SAFETY: the request keeps the buffer untouched, or else leaks it, or hands it over, or the caller waits.
        Self::start(comm, data, 1, boxed, |node, data| unsafe {
            node.start_send(label, Memory::source(data.as_ref().as_bytes()), is_synchronous)
        })
    }

    /// # Safety
    ///
    /// As for [`send`](Self::send).
    #[inline(always)]
    pub(crate) unsafe fn receive<T: Element>(
        comm: &'c Comm<E>,
        pattern: Label,
        into: B,
        boxed: Option<fn(B) -> Box<dyn Any>>,
    ) -> Result<Self>
    where
        B: AsMut<[T]>,
    {
        // SAFETY: as above.
        Self::start(comm, into, size_of::<T>(), boxed, |node, into| unsafe {
            node.start_receive(pattern, Memory::room(into.as_mut().as_mut_bytes()))
        })
    }

    #[inline(always)]
    fn start(
        comm: &'c Comm<E>,
        buffer: B,
        element: usize,
        boxed: Option<fn(B) -> Box<dyn Any>>,
        start: impl FnOnce(&mut Node<E>, &mut B) -> Result<Started>,
    ) -> Result<Self> {
        let mut hidden = MaybeUninit::uninit();
        let node = &mut *comm.node();
        match without_unwinding(|| start(node, hidden.write(buffer))) {
            Ok(started) => Ok(Self { comm, started, element, buffer: hidden, boxed }),
            // SAFETY: it was just written, and no operation has it.
            Err(error) => Err((unsafe { hidden.assume_init() }, error).1),
        }
    }

    /// One that is over already.
    #[inline(always)]
    pub(crate) fn done(comm: &'c Comm<E>, arrived: Arrived, buffer: B) -> Self {
        Self { comm, started: Started::Done(arrived), element: 1, buffer: MaybeUninit::new(buffer), boxed: None }
    }

    #[inline]
    pub(crate) fn started(&self) -> Started {
        self.started
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.comm.test_all(&[self])
    }

    /// Waits until it is over, and gives the buffer back.
    #[inline]
    pub fn wait(self) -> Result<(Status, B)> {
        self.comm.call("wait", || self.finish())
    }

    #[inline(always)]
    pub(crate) fn finish(self) -> Result<(Status, B)> {
        let this = ManuallyDrop::new(self);
        let node = &mut *this.comm.node();
        let outcome = node.complete(this.started);
        node.push();
        // SAFETY: the operation is over, and the request is not dropped.
        let buffer = unsafe { this.buffer.assume_init_read() };
        Ok((this.comm.status(outcome?, this.element)?, buffer))
    }
}

impl<E: Endpoint, B> Drop for Request<'_, E, B> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it is initialised, and this is its last use. Moving a `Vec` leaves its elements alone.
        let buffer = || unsafe { self.buffer.assume_init_read() };
        match (self.started, self.boxed) {
            (Started::Done(_), _) => drop(buffer()),
            (Started::Open(id), Some(boxed)) => self.comm.node().detach(id, boxed(buffer())),
            (Started::Open(_), None) => {}
        }
    }
}

impl<E: Endpoint, B> fmt::Debug for Request<'_, E, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

fn boxed<B: 'static>(buffer: B) -> Box<dyn Any> {
    Box::new(buffer)
}

impl<E: Endpoint> Comm<E> {
    /// Starts a [`send`](Self::send). It leaves, at the latest, with the next call that waits or tests.
    #[inline]
    pub fn isend<T: Element>(&self, to: usize, tag: u32, data: Vec<T>) -> Result<Request<'_, E, Vec<T>>> {
        if let Some(sent) = self.isend_quickly(to, tag, data.as_bytes()) {
            return Ok(Request::done(self, sent, data));
        }
        // SAFETY: it is a `Vec`, and can be handed over.
        self.call("isend", || unsafe { Request::send(self, self.label(to, tag)?, data, false, Some(boxed)) })
    }

    #[inline(always)]
    pub(crate) fn isend_quickly(&self, to: usize, tag: u32, bytes: &[u8]) -> Option<Arrived> {
        let (label, mut node) = self.quickly(Some(to), Some(tag))?;
        node.send_quickly(label, bytes).then(|| Arrived::new(label, bytes.len()))
    }

    /// Starts a [`send_sync`](Self::send_sync).
    pub fn isend_sync<T: Element>(&self, to: usize, tag: u32, data: Vec<T>) -> Result<Request<'_, E, Vec<T>>> {
        // SAFETY: as above.
        self.call("isend_sync", || unsafe { Request::send(self, self.label(to, tag)?, data, true, Some(boxed)) })
    }

    /// Starts a [`recv`](Self::recv) into the elements that `into` has.
    #[inline]
    pub fn irecv<T: Element>(
        &self,
        from: impl Into<Wanted<usize>>,
        tag: impl Into<Wanted<u32>>,
        into: Vec<T>,
    ) -> Result<Request<'_, E, Vec<T>>> {
        // SAFETY: as above.
        self.call("irecv", || unsafe {
            Request::receive(self, self.pattern(from.into().only(), tag.into().only())?, into, Some(boxed))
        })
    }

    /// Waits for every request, and then returns what each gave, or the first error.
    pub fn wait_all<'c, B>(&self, requests: impl IntoIterator<Item = Request<'c, E, B>>) -> Result<Vec<(Status, B)>>
    where
        E: 'c,
    {
        Vec::from_iter(Vec::from_iter(requests).into_iter().map(Request::wait)).into_iter().collect()
    }

    /// Waits until one is over, and returns its index; unless there are none. Take it out, and [`wait`](Request::wait) for it.
    ///
    /// # Panics
    ///
    /// This and its relatives panic if a request is of another endpoint's communicator.
    pub fn wait_any(&self, requests: &[impl Pending]) -> Option<usize> {
        self.find_over("wait_any", requests, 1, true).pop()
    }

    /// Like [`wait_any`](Self::wait_any), but returns the indices of all that are over.
    pub fn wait_some(&self, requests: &[impl Pending]) -> Vec<usize> {
        self.find_over("wait_some", requests, usize::MAX, true)
    }

    /// Makes progress, and says whether all are over.
    pub fn test_all(&self, requests: &[impl Pending]) -> bool {
        self.find_over("test_all", requests, usize::MAX, false).len() == requests.len()
    }

    /// Like [`wait_any`](Self::wait_any), with no waiting.
    pub fn test_any(&self, requests: &[impl Pending]) -> Option<usize> {
        self.find_over("test_any", requests, 1, false).pop()
    }

    /// Like [`wait_some`](Self::wait_some), with no waiting.
    pub fn test_some(&self, requests: &[impl Pending]) -> Vec<usize> {
        self.find_over("test_some", requests, usize::MAX, false)
    }

    fn find_over(&self, name: &'static str, requests: &[impl Pending], most: usize, waits: bool) -> Vec<usize> {
        let find = || {
            let node = &mut *self.node();
            node.progress();
            loop {
                let is_over = |&at: &usize| match requests[at].handle() {
                    sealed::Handle(_, rank) if rank != self.identity() => panic!("the request is another endpoint's"),
                    sealed::Handle(Started::Done(_), _) => true,
                    sealed::Handle(Started::Open(id), _) => node.is_over(id),
                };
                let over = Vec::from_iter((0..requests.len()).filter(is_over).take(most));
                if !over.is_empty() || !waits || requests.is_empty() {
                    return Ok(over);
                }
                node.wait(None);
            }
        };
        self.call(name, find).unwrap_or_default()
    }
}
