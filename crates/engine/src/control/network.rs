//! Control sockets between hosts: which addresses to give out and to try, and how soon a silent host is gone.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use nearwire_core::sys::Descriptor;
use nearwire_core::{Config, Place};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};

use super::interfaces;

#[derive(Debug)]
pub(super) struct Network {
    pub(super) interface: Option<String>,
    failure_timeout: Duration,
}

impl Network {
    pub(super) fn new(config: &Config) -> Self {
        let interface = config.interface.as_deref().map(|name| name.trim().to_owned());
        Self { interface, failure_timeout: config.network_timeout() }
    }

    /// Listens where it is told to; otherwise on the chosen interface; otherwise on this host only. Returns the place
    /// to give to peers.
    pub(super) fn listen(&self, told: &[SocketAddr]) -> io::Result<(Descriptor, Place)> {
        let own = self.own_addresses()?;
        // A host's name often leads to a loopback address too, which no peer can use.
        let mine = told
            .iter()
            .filter(|told| own.contains(&told.ip()))
            .min_by_key(|told| (told.ip().is_loopback(), told.is_ipv6()));
        let fallback = if self.interface.is_some() { own[0] } else { Ipv4Addr::LOCALHOST.into() };
        let wanted = mine.or(told.first()).copied().unwrap_or((fallback, 0).into());

        let socket = self.socket(wanted)?;
        let listener = SockRef::from(&socket);
        listener.set_reuse_address(true)?;
        if wanted.is_ipv6() {
            listener.set_only_v6(false)?;
        }
        listener.bind(&wanted.into())?;
        listener.listen(libc::SOMAXCONN)?;
        let bound = listener.local_addr()?.as_socket().unwrap_or(wanted);
        if !bound.ip().is_unspecified() {
            return Ok((socket, Place::Net(vec![bound])));
        }
        let reachable = own.into_iter().filter(|own| !own.is_loopback() && (own.is_ipv4() || bound.is_ipv6()));
        let mut hosts: Vec<_> = reachable.take(Place::MAX_HOSTS).map(|host| (host, bound.port()).into()).collect();
        if hosts.is_empty() {
            hosts.push((Ipv4Addr::LOCALHOST, bound.port()).into());
        }
        Ok((socket, Place::Net(hosts)))
    }

    fn own_addresses(&self) -> io::Result<Vec<IpAddr>> {
        let own = interfaces::addresses(self.interface.as_deref())?;
        match &self.interface {
            Some(name) if own.is_empty() => Err(io::Error::other(format!(
                "there is no interface {name:?} that is up and has an address: see `ip address`"
            ))),
            _ => Ok(own),
        }
    }

    /// Starts to connect.
    pub(super) fn dial(&self, to: SocketAddr) -> io::Result<Descriptor> {
        let socket = self.socket(to)?;
        match SockRef::from(&socket).connect(&to.into()) {
            Err(e) if e.raw_os_error() != Some(libc::EINPROGRESS) => Err(e),
            _ => Ok(socket),
        }
    }

    /// A listener passes these options on to the sockets that it accepts.
    fn socket(&self, address: SocketAddr) -> io::Result<Descriptor> {
        let descriptor =
            Descriptor::open(|| Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None))?;
        let socket = SockRef::from(&descriptor);
        socket.set_tcp_nodelay(true)?;
        // The peer's kernel answers these probes however busy its process is, and the window never fills.
        let pause = (self.failure_timeout / 8).max(Duration::from_secs(1));
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(pause).with_interval(pause))?;
        socket.set_tcp_user_timeout(Some(self.failure_timeout))?;
        if let Some(name) = &self.interface {
            socket.bind_device(Some(name.as_bytes()))?;
        }
        Ok(descriptor)
    }
}

/// Those of a host's addresses that lead to it from here. If any is not this host's own, it is another host, and
/// those that are must be ones that both have, such as a container bridge's.
pub(super) fn routes(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    if addresses.len() < 2 {
        return addresses.to_vec();
    }
    let foreign = foreign(addresses);
    if foreign.is_empty() { addresses.to_vec() } else { foreign }
}

/// Those that are not this host's own.
pub(super) fn foreign(addresses: &[SocketAddr]) -> Vec<SocketAddr> {
    let own = interfaces::addresses(None).unwrap_or_default();
    let is_own = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified() || own.contains(&ip);
    addresses.iter().filter(|address| !is_own(address.ip().to_canonical())).copied().collect()
}
