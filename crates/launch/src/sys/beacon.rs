//! A fact that other processes of this host can look up, and that vanishes with the process that stated it.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use nearwire_core::sys::Descriptor;
use nearwire_core::{Error, Result};

/// An abstract socket that carries nothing. Its name is the fact.
#[derive(Debug)]
pub(crate) struct Beacon {
    _socket: Descriptor,
}

impl Beacon {
    pub(crate) fn light(name: &str) -> Result<Self> {
        let socket = Descriptor::open(|| UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?));
        Ok(Self { _socket: socket.map_err(|e| Error::system(format_args!("bind the socket @{name}"), e))? })
    }

    pub(crate) fn is_lit(name: &str) -> bool {
        SocketAddr::from_abstract_name(name).and_then(|name| UnixDatagram::unbound()?.connect_addr(&name)).is_ok()
    }
}
