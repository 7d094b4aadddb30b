//! Asking librdmacm which way leads to an IP address.

use std::net::{Ipv6Addr, SocketAddr};
use std::{io, ptr};

use nearwire_core::sys::check;
use rdma_sys as cm;
use socket2::SockAddr;

use super::{Owned, string};
use crate::port::Mtu;

/// The control socket has just used this route, so its neighbour is known, and a subnet manager answers in far less.
const PATIENCE_MS: i32 = 2000;

#[derive(Debug)]
pub(crate) struct Resolved {
    pub(crate) device: String,
    pub(crate) port: u8,
    pub(crate) gid: Ipv6Addr,
    pub(crate) partition_key: u16,
    pub(crate) service_level: u8,
    pub(crate) traffic_class: u8,
    pub(crate) mtu: Option<Mtu>,
}

pub(crate) fn resolve(mut from: SocketAddr, to: SocketAddr) -> io::Result<Resolved> {
    from.set_port(0);
    let (from, to, mut raw) = (SockAddr::from(from), SockAddr::from(to), ptr::null_mut());
    // SAFETY: with no event channel, each call returns only once it has filled in its part of the id. The addresses are
    // only read.
    unsafe {
        check(cm::rdma_create_id(ptr::null_mut(), &mut raw, ptr::null_mut(), cm::rdma_port_space::RDMA_PS_TCP))?;
        let _id = Owned::new(raw, cm::rdma_destroy_id)?;
        check(cm::rdma_resolve_addr(raw, from.as_ptr().cast_mut().cast(), to.as_ptr().cast_mut().cast(), PATIENCE_MS))?;
        check(cm::rdma_resolve_route(raw, PATIENCE_MS))?;
        let id = &*raw;
        let path = id.route.path_rec.as_ref().ok_or_else(|| io::Error::other("there is no path"))?;
        Ok(Resolved {
            device: string(cm::ibv_get_device_name((*id.verbs).device)),
            port: id.port_num,
            gid: id.route.addr.addr.ibaddr.sgid.raw.into(),
            partition_key: u16::from_be(path.pkey),
            service_level: path.sl,
            traffic_class: path.traffic_class,
            mtu: Mtu::from_code(path.mtu),
        })
    }
}
