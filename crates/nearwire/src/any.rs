//! One type for the endpoints of all transports.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use nearwire_core::provider::forward_operations;
use nearwire_core::{Address, Endpoint, Handler, Operations, Result, Stats, Waker};

/// An [`Endpoint`] on whichever transport [`open`](crate::open) chose.
///
/// Each call costs one predictable branch more than on the transport's own type. Calls inside callbacks cost none.
#[derive(Debug)]
pub struct AnyEndpoint(pub(crate) Kind);

#[derive(Debug)]
pub(crate) enum Kind {
    #[cfg(feature = "shm")]
    Shm(nearwire_shm::ShmEndpoint),
    #[cfg(feature = "verbs")]
    Verbs(nearwire_verbs::VerbsEndpoint),
    #[cfg(feature = "tcp")]
    Tcp(nearwire_tcp::TcpEndpoint),
    #[cfg(feature = "udp")]
    Udp(nearwire_udp::UdpEndpoint),
    Auto(Box<crate::auto::AutoEndpoint>),
}

macro_rules! with_inner {
    ($any:ident, $inner:ident => $call:expr) => {
        match $any {
            #[cfg(feature = "shm")]
            AnyEndpoint(Kind::Shm($inner)) => $call,
            #[cfg(feature = "verbs")]
            AnyEndpoint(Kind::Verbs($inner)) => $call,
            #[cfg(feature = "tcp")]
            AnyEndpoint(Kind::Tcp($inner)) => $call,
            #[cfg(feature = "udp")]
            AnyEndpoint(Kind::Udp($inner)) => $call,
            AnyEndpoint(Kind::Auto($inner)) => $call,
        }
    };
}

impl Operations for AnyEndpoint {
    forward_operations!(with_inner);
}

impl Endpoint for AnyEndpoint {
    fn address(&self) -> &Address {
        with_inner!(self, inner => inner.address())
    }

    #[inline]
    fn progress(&mut self, handler: &mut impl Handler) -> Result<usize> {
        with_inner!(self, inner => inner.progress(handler))
    }

    #[inline]
    fn wait(&mut self, handler: &mut impl Handler, limit: Option<Duration>) -> Result<usize> {
        with_inner!(self, inner => inner.wait(handler, limit))
    }

    fn shutdown(self, handler: &mut impl Handler, limit: Duration) -> Result<()> {
        with_inner!(self, inner => inner.shutdown(handler, limit))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        with_inner!(self, inner => inner.descriptor())
    }

    fn arm(&mut self) -> Result<bool> {
        with_inner!(self, inner => inner.arm())
    }

    fn waker(&self) -> Waker {
        with_inner!(self, inner => inner.waker())
    }

    fn stats(&self) -> Stats {
        with_inner!(self, inner => inner.stats())
    }
}
