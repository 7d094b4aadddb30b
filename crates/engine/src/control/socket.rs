//! Control sockets: where an address leads.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nearwire_core::provider::random;
use nearwire_core::sys::Descriptor;
use nearwire_core::{Address, Error, Place, Result, Transport};
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use super::path::PathClaim;

/// A listening socket.
#[derive(Debug)]
pub(super) struct Listener {
    socket: Descriptor,
    /// Given up when descriptors run out, so that a caller can be told why it is refused.
    spare: Option<Descriptor>,
    _claim: Option<PathClaim>,
}

/// What came of accepting.
pub(super) enum Call {
    Accepted(Descriptor),
    /// It was accepted in the spare descriptor's place, and must be closed at once.
    Unaffordable(Descriptor, Error),
    /// Someone may be waiting, but cannot be accepted now.
    Blocked,
    Nobody,
}

impl Listener {
    /// Listens at `place`, or under a fresh name.
    pub(super) fn open(transport: Transport, place: Option<&Place>) -> Result<(Self, Address)> {
        let fresh = || Ok::<_, Error>(Place::Name(format!("{:016x}", u64::from_ne_bytes(random()?))));
        let address = Address::new(transport, place.cloned().map_or_else(fresh, Ok)?);
        let listen = || {
            let claim = match address.place() {
                Place::Path(path) => Some(PathClaim::take(path)?),
                _ => None,
            };
            let socket = stream()?;
            SockRef::from(&socket).bind(&socket_address(address.place())?)?;
            SockRef::from(&socket).listen(libc::SOMAXCONN)?;
            Ok(Self { socket, spare: Some(stream()?), _claim: claim })
        };
        match listen() {
            Ok(listener) => Ok((listener, address)),
            Err(e) => Err(Error::system(format_args!("listen at {address}"), e)),
        }
    }

    pub(super) fn accept(&mut self) -> Call {
        let accept = || Descriptor::open(|| Ok(SockRef::from(&self.socket).accept()?.0));
        if self.spare.is_none() {
            self.spare = stream().ok();
        }
        match accept() {
            Ok(socket) => Call::Accepted(socket),
            Err(e) if e.kind() == io::ErrorKind::WouldBlock => Call::Nobody,
            Err(e) => {
                self.spare = None;
                match accept() {
                    Ok(socket) => Call::Unaffordable(socket, Error::system("accept a connection", e)),
                    Err(e) if e.kind() == io::ErrorKind::WouldBlock => Call::Nobody,
                    Err(_) => Call::Blocked,
                }
            }
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Connects with no waiting. Returns nothing if the listener's backlog is full.
pub(super) fn connect(to: &Address) -> Result<Option<Descriptor>> {
    let connect = || {
        let socket = stream()?;
        SockRef::from(&socket).connect(&socket_address(to.place())?)?;
        Ok::<_, io::Error>(socket)
    };
    match connect() {
        Ok(socket) => Ok(Some(socket)),
        Err(e) if e.kind() == io::ErrorKind::WouldBlock => Ok(None),
        Err(e) if matches!(e.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) => {
            Err(Error::Connection { address: to.clone(), reason: "nothing is listening there".into() })
        }
        Err(e) => Err(Error::system(format_args!("dial {to}"), e)),
    }
}

fn stream() -> io::Result<Descriptor> {
    Descriptor::open(|| Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None))
}

fn socket_address(place: &Place) -> io::Result<SockAddr> {
    match place {
        Place::Name(name) => SockAddr::unix(format!("\0nearwire/{name}")),
        Place::Path(path) => SockAddr::unix(path),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}
