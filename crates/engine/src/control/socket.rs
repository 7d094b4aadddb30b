//! Control sockets: where an address leads.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};

use nearwire_core::provider::random;
use nearwire_core::sys::Descriptor;
use nearwire_core::{Address, Error, Place, Result, Transport};
use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use super::network::{self, Network};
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
pub(super) enum Visit {
    Accepted(Descriptor),
    /// It was accepted in the spare descriptor's place, and must be closed at once.
    Unaffordable(Descriptor, Error),
    /// Someone may be waiting, but cannot be accepted now.
    Blocked,
    Nobody,
}

impl Listener {
    /// Listens at `place`, or at a fresh one.
    pub(super) fn open(transport: Transport, place: Option<&Place>, network: &Network) -> Result<(Self, Address)> {
        let fresh = Place::Name(format!("{:016x}", u64::from_ne_bytes(random()?)));
        let listen = || {
            let claim = if let Some(Place::Path(path)) = place { Some(PathClaim::take(path)?) } else { None };
            let (socket, place) = match place {
                Some(Place::Net(told)) => network.listen(told)?,
                None if transport.crosses_hosts() => network.listen(&[])?,
                local => {
                    let (socket, place) = (unix_stream()?, local.unwrap_or(&fresh));
                    SockRef::from(&socket).bind(&unix_address(place)?)?;
                    SockRef::from(&socket).listen(libc::SOMAXCONN)?;
                    (socket, place.clone())
                }
            };
            Ok((Self { socket, spare: Some(unix_stream()?), _claim: claim }, Address::new(transport, place)))
        };
        let shown = place.map_or("open an endpoint".into(), |place| format!("listen at {transport}://{place}"));
        listen().map_err(|e| Error::system(shown, e))
    }

    pub(super) fn accept(&mut self) -> Visit {
        let accept = || Descriptor::open(|| Ok(SockRef::from(&self.socket).accept()?.0));
        if self.spare.is_none() {
            self.spare = unix_stream().ok();
        }
        match accept() {
            Ok(socket) => Visit::Accepted(socket),
            Err(e) if matches!(e.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted) => Visit::Nobody,
            Err(e) => {
                self.spare = None;
                match accept() {
                    Ok(socket) => Visit::Unaffordable(socket, Error::system("accept a connection", e)),
                    Err(e) if e.kind() == io::ErrorKind::WouldBlock => {
                        self.spare = unix_stream().ok();
                        Visit::Nobody
                    }
                    Err(_) => Visit::Blocked,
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

/// Starts to connect, by every route at once. Each socket becomes writable when its outcome is known. There are none if
/// the listener's backlog is full.
pub(super) fn dial(to: &Address, network: &Network) -> Result<Vec<Descriptor>> {
    let dialled = match to.place() {
        Place::Net(addresses) => {
            let (mut sockets, mut failure) = (Vec::new(), io::Error::from(io::ErrorKind::AddrNotAvailable));
            for route in network::routes(addresses) {
                network.dial(route).map_or_else(|e| failure = e, |socket| sockets.push(socket));
            }
            if sockets.is_empty() { Err(failure) } else { Ok(sockets) }
        }
        local => unix_stream().and_then(|socket| match SockRef::from(&socket).connect(&unix_address(local)?) {
            Err(e) if e.kind() == io::ErrorKind::WouldBlock => Ok(Vec::new()),
            connected => connected.map(|()| vec![socket]),
        }),
    };
    dialled.map_err(|e| dial_failure(to, e, network))
}

/// Whether a socket has connected yet.
pub(super) fn is_connected(socket: &Descriptor) -> io::Result<bool> {
    let socket = SockRef::from(socket);
    socket.take_error()?.map_or(Ok(()), Err)?;
    let Ok(peer) = socket.peer_addr() else { return Ok(false) };
    // Dialling a free port of this host can, by chance, connect a socket to itself.
    if peer.as_socket().is_some() && peer == socket.local_addr()? {
        Err(io::ErrorKind::ConnectionRefused.into())
    } else {
        Ok(true)
    }
}

pub(super) fn dial_failure(to: &Address, cause: io::Error, network: &Network) -> Error {
    let through = network.interface.as_ref().map(|name| format!(" (through interface {name})")).unwrap_or_default();
    let reason = match cause.kind() {
        io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound => "nothing is listening there",
        io::ErrorKind::TimedOut => "its host does not answer: check the address, and any firewall",
        _ => return Error::system(format_args!("dial {to}{through}"), cause),
    };
    Error::Connection { address: to.clone(), reason: format!("{reason}{through}").into() }
}

/// The places that stand for the same endpoint as `place`, from here.
pub(super) fn aliases(place: &Place) -> Vec<Place> {
    match place {
        Place::Net(addresses) => network::routes(addresses).into_iter().map(|route| Place::Net(vec![route])).collect(),
        local => vec![local.clone()],
    }
}

/// Whether dialling the place that a caller gave would reach that caller.
pub(super) fn leads_back(given: &Place, own: &Place, call: BorrowedFd<'_>) -> bool {
    match (given, own) {
        // Otherwise it listens on loopback, say, or is behind a translation of addresses.
        (Place::Net(addresses), _) => {
            let is_given = |source: SocketAddr| addresses.iter().any(|given| given.ip() == source.ip().to_canonical());
            // One that came to the annex shares this network namespace.
            SockRef::from(&call).peer_addr().is_ok_and(|source| source.as_socket().is_none_or(is_given))
        }
        // One that came through a socket file may have its name in another network namespace.
        (Place::Name(_), Place::Path(_)) => false,
        _ => given != own,
    }
}

/// The one place that a network socket is connected to.
pub(super) fn far_end(socket: BorrowedFd<'_>) -> io::Result<Place> {
    let mut address = SockRef::from(&socket).peer_addr()?.as_socket().ok_or(io::ErrorKind::Unsupported)?;
    address.set_ip(address.ip().to_canonical());
    Ok(Place::Net(vec![address]))
}

fn unix_stream() -> io::Result<Descriptor> {
    Descriptor::open(|| Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None))
}

fn unix_address(place: &Place) -> io::Result<SockAddr> {
    match place {
        Place::Name(name) => SockAddr::unix(format!("\0nearwire/{name}")),
        Place::Path(path) => SockAddr::unix(path),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}
