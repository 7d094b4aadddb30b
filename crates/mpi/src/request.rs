//! A send or a receive that is under way, on the program's memory.

#![expect(unsafe_code, reason = "the standard has the program leave a buffer alone until its request is over")]

use std::rc::Rc;

use nearwire::Error;
use nearwire::comm::{self, RawRequest};

use crate::abi::{Envelope, MPI_Request};
use crate::communicator::{Communicator, Label, Pattern, Ranks};
use crate::export::Status;
use crate::failure::Result;

// These need no place in the table.
/// Every send that was over as it started, as most short ones are.
pub(crate) const SENT: MPI_Request = MPI_Request(1 << 32);
/// Every receive from `MPI_PROC_NULL`.
pub(crate) const FROM_NOBODY: MPI_Request = MPI_Request(2 << 32);

pub(crate) struct Request {
    comm: Rc<Ranks>,
    pub(crate) raw: RawRequest,
}

impl Request {
    /// There is none if it is over already.
    #[inline(always)]
    pub(crate) fn send(comm: Communicator, (to, tag): Label, bytes: &'static [u8]) -> Option<Self> {
        // SAFETY: the bytes are borrowed for good.
        Some(Self { raw: unsafe { comm.send_raw(to, tag, bytes) }?, comm: comm.hold() })
    }

    #[inline(always)]
    pub(crate) fn receive(comm: Communicator, pattern: Pattern, room: &'static mut [u8]) -> Self {
        // SAFETY: as above.
        Self { raw: unsafe { comm.recv_raw(pattern.source(), pattern.tag(), room) }, comm: comm.hold() }
    }

    /// Waits until it is over. A failure goes to the handler of its communicator.
    #[inline(always)]
    pub(crate) fn finish(self, status: Status) -> Result<()> {
        match self.comm.finish_raw(self.raw) {
            Ok(message) => Envelope::from(message).tell(status),
            Err(error) => {
                excuse_sender(tell_truncated(&self.comm, error, status)).map_err(|failure| failure.on(self.comm))?
            }
        }
        Ok(())
    }
}

/// Fills the status of a receive that was too short, so that the program can tell whose message that was.
#[cold]
pub(crate) fn tell_truncated(comm: &Ranks, error: Error, status: Status) -> Error {
    if let Error::Truncated { rank, tag, .. } = error {
        comm.group().rank_of(rank).inspect(|&rank| Envelope::from(comm::Status { rank, tag, bytes: 0 }).tell(status));
    }
    error
}

/// A message that is too long for its receive is the receiver's error alone.
#[cold]
pub(crate) fn excuse_sender(error: Error) -> Result<()> {
    if let Error::Declined = error { Ok(()) } else { Err(error.into()) }
}

/// A send of a copy, which nobody waits for.
pub(crate) struct BufferedSend {
    request: Request,
    /// Leaked, until the request is over.
    copy: *mut [u8],
}

impl BufferedSend {
    /// There is none if it is over already.
    pub(crate) fn start(comm: Communicator, label: Label, bytes: &[u8]) -> Option<Self> {
        let copy = Box::into_raw(Box::<[u8]>::from(bytes));
        // SAFETY: it is freed only once no request has it.
        let started = Request::send(comm, label, unsafe { &*copy }).map(|request| Self { request, copy });
        if started.is_none() {
            // SAFETY: it came from a box.
            drop(unsafe { Box::from_raw(copy) });
        }
        started
    }

    pub(crate) fn len(&self) -> usize {
        self.copy.len()
    }

    pub(crate) fn raw(&self) -> &RawRequest {
        &self.request.raw
    }

    pub(crate) fn finish(self) -> Result<()> {
        let outcome = self.request.finish(None);
        // SAFETY: it came from a box, and the request is over.
        drop(unsafe { Box::from_raw(self.copy) });
        outcome
    }
}
