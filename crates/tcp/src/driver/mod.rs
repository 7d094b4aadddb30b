//! The two ways to watch many sockets, behind one interface.
//!
//! A ring can receive for a socket by itself. Both can say when a socket is ready, and the link then makes the call.

mod buffers;
mod readiness;
mod ring;

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

pub(crate) use buffers::Filled;
use nearwire_core::stats::Counters;
use nearwire_core::{Counter, Error, Result};
use nearwire_engine::link::TransferId;
use readiness::Readiness;
pub(crate) use ring::Ring;

use crate::Backend;
use crate::socket::Socket;

/// Something that happened to a lane's socket.
#[derive(Debug)]
pub(crate) enum News {
    Received(Filled),
    /// The ring no longer receives for it: it was asked to stop or ran out of buffers, or else the stream has ended.
    Stopped(Option<io::Error>),
    Ready(Interest),
    /// The kernel is done with a zero-copy send of this transfer, and says whether it copied it after all.
    Released(TransferId, bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    Read,
    Write,
}

/// News for the lanes with these indices, in order.
pub(crate) type Bulletin = VecDeque<(usize, News)>;

pub(crate) enum Driver {
    Ring(Box<Ring>),
    Readiness(Readiness),
}

impl Driver {
    pub(crate) fn new(backend: Option<Backend>, counters: &Counters) -> Result<Self> {
        if backend != Some(Backend::Epoll) {
            match Ring::new() {
                Ok(ring) => return Ok(Self::Ring(Box::new(ring))),
                Err(error) if backend.is_some() => return Err(error),
                Err(error) => tracing::debug!(%error, "using readiness polling"),
            }
            counters.add(Counter::Fallbacks, 1);
        }
        Readiness::new().map(Self::Readiness).map_err(|e| Error::system("make an epoll set", e))
    }

    #[inline]
    pub(crate) fn ring(&mut self) -> Option<&mut Ring> {
        if let Self::Ring(ring) = self { Some(ring) } else { None }
    }

    pub(crate) fn add(&mut self, lane: usize, socket: &Socket) -> io::Result<()> {
        if let Self::Readiness(set) = self { set.add(lane, socket) } else { Ok(()) }
    }

    /// Has everything that concerns the socket end soon.
    pub(crate) fn remove(&mut self, lane: usize, socket: &Socket) {
        match self {
            Self::Ring(ring) => ring.cancel_all(lane),
            Self::Readiness(set) => set.remove(socket),
        }
    }

    /// Asks for [`News::Ready`], after a call on the socket has found that it is not.
    pub(crate) fn watch(&mut self, lane: usize, socket: &Socket, interest: Interest) {
        self.ring().into_iter().for_each(|ring| ring.watch(lane, socket, interest));
    }

    /// Whether the kernel has no request of the lane's.
    pub(crate) fn is_done_with(&mut self, lane: usize) -> bool {
        self.ring().is_none_or(|ring| ring.is_done_with(lane))
    }

    /// Starts what was asked for, and adds what has happened.
    #[inline]
    pub(crate) fn reap(&mut self, bulletin: &mut Bulletin, counters: &Counters) -> io::Result<()> {
        match self {
            Self::Ring(ring) => ring.reap(bulletin, counters),
            Self::Readiness(set) => {
                counters.add(Counter::SystemCalls, 1);
                set.reap(bulletin)
            }
        }
    }
}

/// It is signalled when there is news.
impl AsFd for Driver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Ring(ring) => ring.as_fd(),
            Self::Readiness(set) => set.as_fd(),
        }
    }
}
