//! Where to listen, or to call.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;
use std::{fmt, io};

use nearwire_core::sys::Descriptor;
use nearwire_core::{Error, Result};
use socket2::{SockAddr, SockRef, Socket, Type};

use crate::wire::Wire;

#[derive(Debug)]
pub(crate) enum Spot {
    /// The name of an abstract Unix socket.
    Local(String),
    /// A host's name or address, and a TCP port.
    Net(String, u16),
}

impl Spot {
    pub(crate) fn net(host: &str, port: u16) -> Self {
        Self::Net(host.trim_matches(['[', ']']).to_owned(), port)
    }

    /// Parses the `host:port` that was found in `variable`.
    pub(crate) fn parse(variable: &str, text: &str) -> Result<Self> {
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(port @ 1..))) if !host.is_empty() && !host.contains('/') => Ok(Self::net(host, port)),
            _ => Err(Error::invalid(format_args!(
                "{variable} is {text:?}: set it to a host and a port above 0, such as node1:29400"
            ))),
        }
    }

    pub(crate) fn dial(&self, limit: Duration) -> io::Result<Wire> {
        first_that_works(self.addresses()?, |address| Wire::dial(address, limit))
    }

    /// A listener that does not block.
    pub(super) fn listen(&self) -> io::Result<Descriptor> {
        let addresses = match self {
            // What a host's own name means to itself, often loopback, is not what it means to the others.
            Self::Net(host, port) if host != "localhost" && host.parse::<IpAddr>().is_err() => {
                let any = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
                any.map(|any| SocketAddr::new(any, *port).into()).into()
            }
            _ => self.addresses()?,
        };
        first_that_works(addresses, |address| {
            let listener = Descriptor::open(|| Socket::new(address.domain(), Type::STREAM.nonblocking(), None))?;
            let socket = SockRef::from(&listener);
            if address.is_ipv6() {
                socket.set_only_v6(false)?;
            }
            socket.set_reuse_address(true)?;
            socket.bind(address)?;
            socket.listen(i32::MAX)?;
            Ok(listener)
        })
    }

    fn addresses(&self) -> io::Result<Vec<SockAddr>> {
        match self {
            Self::Local(name) => Ok(vec![SockAddr::unix(format!("\0{name}"))?]),
            Self::Net(host, port) => Ok((host.as_str(), *port).to_socket_addrs()?.map(SockAddr::from).collect()),
        }
    }
}

fn first_that_works<T>(addresses: Vec<SockAddr>, attempt: impl Fn(&SockAddr) -> io::Result<T>) -> io::Result<T> {
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for address in &addresses {
        match attempt(address) {
            // If one is taken, callers would go on finding whoever has it, and never the next.
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => failure = error,
            settled => return settled,
        }
    }
    Err(failure)
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(name) => write!(f, "@{name}"),
            Self::Net(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Net(host, port) => write!(f, "{host}:{port}"),
        }
    }
}
