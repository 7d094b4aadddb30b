//! Where an endpoint listens, written as a URL.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use crate::{Error, Result};

/// A kind of transport, named as in a URL's scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Transport {
    name: &'static str,
    crosses_hosts: bool,
}

impl Transport {
    /// Shared memory.
    pub const SHM: Self = Self::local("shm");
    /// TCP.
    pub const TCP: Self = Self::network("tcp");
    /// Reliable UDP.
    pub const UDP: Self = Self::network("udp");
    /// RDMA verbs.
    pub const VERBS: Self = Self::network("verbs");
    /// The best of the others for each peer.
    pub const AUTO: Self = Self::network("auto");

    /// A transport of your own within one host, whose addresses are names and paths. The name is in lower case.
    pub const fn local(name: &'static str) -> Self {
        Self { name, crosses_hosts: false }
    }

    /// A transport of your own between hosts, whose addresses are IP addresses and ports. The name is in lower case.
    pub const fn network(name: &'static str) -> Self {
        Self { name, crosses_hosts: true }
    }

    /// The name, such as `shm`.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// Whether it is a [network](Self::network) transport.
    pub const fn crosses_hosts(self) -> bool {
        self.crosses_hosts
    }

    /// Checks that this transport's control socket can be at `place`.
    #[doc(hidden)]
    pub fn accepts(self, place: &Place) -> Result<()> {
        if self.crosses_hosts == matches!(place, Place::Net(_)) {
            return Ok(());
        }
        let wanted = if self.crosses_hosts { "a host and a port, such as 10.0.0.1:7000" } else { "a name or a path" };
        Err(Error::invalid(format_args!("bad address {self}://{place}: {self} needs {wanted}")))
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

/// The part of an [`Address`] that says where its control socket is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Place {
    /// A name in the network namespace, such as `ticks`. It vanishes with its owner.
    Name(String),
    /// A socket file, such as `/run/app/ticks`, for containers that share a directory. Always absolute.
    Path(PathBuf),
    /// A TCP port, at one or more addresses of one host: `10.0.0.1:7000`, or `10.0.0.1,[fd00::1]:7000`.
    Net(Vec<SocketAddr>),
}

/// Whether host names may be looked up, which blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lookup {
    Allowed,
    Forbidden,
}

impl Place {
    /// The most addresses that a [`Net`](Self::Net) has.
    pub const MAX_HOSTS: usize = 16;
    /// A Unix socket's address has 108 bytes, one of them a zero.
    const MAX_PATH: usize = 107;
    /// Leaves room for the prefix that keeps nearwire's names apart from other programs'.
    const MAX_NAME: usize = 80;

    fn parse(text: &str, lookup: Lookup) -> Result<Self> {
        let refuse = |why: fmt::Arguments<'_>| Error::invalid(format_args!("bad address {text:?}: {why}"));
        if text.is_empty() || text.contains(char::is_control) {
            return Err(refuse(format_args!("give a name, a path, or a host and a port")));
        }
        let bare = text.trim_end_matches('/');
        if let Some((hosts, port)) = bare.rsplit_once(':').filter(|_| !bare.contains('/')) {
            return parse_net(hosts, port, lookup).map(Self::Net).map_err(|why| refuse(format_args!("{why}")));
        }
        let (place, len, limit, what) = if text.contains('/') {
            let path = std::path::absolute(text).map_err(|e| Error::system(format_args!("resolve {text:?}"), e))?;
            let len = path.as_os_str().len();
            (Self::Path(path), len, Self::MAX_PATH, "a socket's absolute path")
        } else {
            (Self::Name(text.to_owned()), text.len(), Self::MAX_NAME, "a name")
        };
        if len > limit {
            return Err(refuse(format_args!("it has {len} bytes, and {what} can have {limit}")));
        }
        Ok(place)
    }
}

fn parse_net(hosts: &str, port: &str, lookup: Lookup) -> Result<Vec<SocketAddr>, String> {
    let port: u16 = port.parse().map_err(|_| "a colon must be followed by a port, from 0 to 65535")?;
    let mut found = Vec::new();
    for host in hosts.split(',').map(str::trim) {
        match format!("{host}:{port}").parse() {
            Ok(address) => found.push(address),
            Err(_) if host.is_empty() => return Err("the host is missing: 0.0.0.0 listens on every address".into()),
            Err(_) if host.contains('%') => return Err("a zone goes by its number, as in [fe80::1%2]:7000".into()),
            Err(_) if host.contains(':') => return Err("an IPv6 address goes in brackets, as in [::1]:7000".into()),
            Err(_) if lookup == Lookup::Forbidden => return Err(format!("use Address::resolve to look {host:?} up")),
            Err(_) => found.extend((host, port).to_socket_addrs().map_err(|e| format!("cannot find {host:?}: {e}"))?),
        }
    }
    found.dedup();
    found.truncate(Place::MAX_HOSTS);
    Ok(found)
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, Lookup::Forbidden)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Path(path) => path.display().fmt(f),
            Self::Net(addresses) => {
                let printed: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
                let hosts: Vec<_> = printed.iter().filter_map(|address| Some(address.rsplit_once(':')?.0)).collect();
                write!(f, "{}:{}", hosts.join(","), addresses.first().map_or(0, SocketAddr::port))
            }
        }
    }
}

/// Where an endpoint can be reached. It prints and parses as a URL.
///
/// ```
/// use nearwire_core::Address;
///
/// let address: Address = " SHM://ticks\n".parse()?;
/// assert_eq!(address.to_string(), "shm://ticks");
/// assert_eq!(Address::resolve("verbs://[::1]:7000")?, "verbs://[::1]:7000".parse()?);
/// # Ok::<(), nearwire_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address(Arc<(String, Place)>);

impl Address {
    /// The address of `place` on `transport`.
    pub fn new(transport: Transport, place: Place) -> Self {
        Self(Arc::new((transport.name().to_owned(), place)))
    }

    /// Parses a URL that may have a host name in it. Unlike `parse`, it may block while it looks that up.
    pub fn resolve(url: &str) -> Result<Self> {
        Self::parse(url, Lookup::Allowed)
    }

    fn parse(url: &str, lookup: Lookup) -> Result<Self> {
        if !url.contains("://") {
            return Err(no_scheme(url));
        }
        let (scheme, place) = split_url(url, lookup)?;
        Ok(Self(Arc::new((scheme.unwrap_or_default(), place))))
    }

    /// The name of the transport, in lower case.
    pub fn scheme(&self) -> &str {
        &self.0.0
    }

    /// Where the control socket is.
    pub fn place(&self) -> &Place {
        &self.0.1
    }
}

/// Parses `[SCHEME://]PLACE`.
pub(crate) fn split_url(text: &str, lookup: Lookup) -> Result<(Option<String>, Place)> {
    let text = text.trim();
    let is_scheme = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    match text.split_once("://") {
        Some((scheme, "")) => Err(Error::invalid(format_args!("bad address {text:?}: give a place after {scheme}://"))),
        Some((scheme, place)) if is_scheme(scheme) => {
            Ok((Some(scheme.to_ascii_lowercase()), Place::parse(place, lookup)?))
        }
        None if !text.split_once(":/").is_some_and(|(word, _)| is_scheme(word)) => {
            Ok((None, Place::parse(text, lookup)?))
        }
        _ => Err(no_scheme(text)),
    }
}

fn no_scheme(text: &str) -> Error {
    Error::invalid(format_args!(
        "bad address {text:?}: it must start with a transport and ://, as shm://ticks and tcp://10.0.0.1:7000 do"
    ))
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, Lookup::Forbidden)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme(), self.place())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
