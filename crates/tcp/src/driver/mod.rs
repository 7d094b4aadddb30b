//! The two ways to watch many sockets, behind one interface.
//!
//! A ring can receive for a socket by itself. Both can say when a socket is ready, and the link then makes the call.

mod buffers;
mod readiness;
mod ring;

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;

pub(crate) use buffers::Filled;
use nearwire_core::stats::Counters;
use nearwire_core::{Counter, Error, Result};
use nearwire_engine::link::{Signals, TransferId};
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

/// It has a ring, an epoll set, or both. With both, the set watches the sockets and the ring only sends.
pub(crate) struct Driver {
    ring: Option<Box<Ring>>,
    set: Option<Readiness>,
    signals: Signals,
}

impl Driver {
    pub(crate) fn new(backend: Option<Backend>, signals: &Signals, counters: &Counters) -> Result<Self> {
        let mut driver = Self { ring: None, set: None, signals: signals.clone() };
        if backend != Some(Backend::Epoll) {
            match Ring::new() {
                Ok(ring) => return signals.watch(driver.ring.insert(Box::new(ring)).as_fd()).map(|()| driver),
                Err(error) if backend.is_some() => return Err(error),
                Err(error) => tracing::debug!(%error, "using readiness polling"),
            }
            counters.add(Counter::Fallbacks, 1);
        }
        driver.open_set().map(|()| driver)
    }

    /// Leaves the watching to an epoll set from now on. Sockets that are open must be [added](Self::add) again.
    pub(crate) fn open_set(&mut self) -> Result<()> {
        let set = Readiness::new().map_err(|e| Error::system("make an epoll set", e))?;
        self.signals.watch(set.as_fd())?;
        self.set = Some(set);
        Ok(())
    }

    #[inline]
    pub(crate) fn ring(&mut self) -> Option<&mut Ring> {
        self.ring.as_deref_mut()
    }

    /// The ring, if it is what watches the sockets.
    #[inline]
    pub(crate) fn watching_ring(&mut self) -> Option<&mut Ring> {
        self.ring.as_deref_mut().filter(|_| self.set.is_none())
    }

    pub(crate) fn add(&mut self, lane: usize, socket: &Socket) -> io::Result<()> {
        self.set.as_ref().map_or(Ok(()), |set| set.add(lane, socket))
    }

    /// Stops or resumes the news that a socket is readable. A ring gives that only when asked.
    pub(crate) fn mute(&mut self, lane: usize, socket: &Socket, is_muted: bool) -> io::Result<()> {
        self.set.as_ref().map_or(Ok(()), |set| set.mute(lane, socket, is_muted))
    }

    /// Has everything that concerns the socket end soon.
    pub(crate) fn remove(&mut self, lane: usize, socket: &Socket) {
        self.ring().into_iter().for_each(|ring| ring.cancel_all(lane));
        self.set.iter().for_each(|set| set.remove(socket));
    }

    /// Asks for [`News::Ready`], after a call on the socket has found that it is not.
    pub(crate) fn watch(&mut self, lane: usize, socket: &Socket, interest: Interest) {
        self.watching_ring().into_iter().for_each(|ring| ring.watch(lane, socket, interest));
    }

    /// Whether the kernel has no request of the lane's.
    pub(crate) fn is_done_with(&mut self, lane: usize) -> bool {
        self.ring().is_none_or(|ring| ring.is_done_with(lane))
    }

    /// Starts what was asked for, and adds what has happened.
    #[inline]
    pub(crate) fn reap(&mut self, bulletin: &mut Bulletin, counters: &Counters) -> io::Result<()> {
        self.ring().map_or(Ok(()), |ring| ring.reap(bulletin, counters))?;
        self.set.as_ref().map_or(Ok(()), |set| {
            counters.add(Counter::SystemCalls, 1);
            set.reap(bulletin)
        })
    }
}
