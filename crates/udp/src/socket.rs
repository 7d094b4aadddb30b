//! A data socket, which serves every peer that this host reaches from one address.

#![expect(unsafe_code, reason = "two socket options that no library has")]

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nearwire_core::sys::{Descriptor, check};
use quinn_udp::{EcnCodepoint, RecvMeta, Transmit, UdpSocketState};
use socket2::{Domain, SockRef, Type};

use crate::protocol::Burst;

/// What is asked for each way. The net.core.rmem_max and wmem_max sysctls cap it.
pub(crate) const BUFFER: usize = 4 << 20;

#[derive(Debug)]
pub(crate) struct Socket {
    descriptor: Descriptor,
    state: UdpSocketState,
    pub(crate) address: SocketAddr,
    /// How many bytes of datagrams it holds for certain. The kernel doubles the size, and counts its own overhead.
    pub(crate) buffer: usize,
}

impl Socket {
    /// Binds `address`, or any port there if that one is taken.
    pub(crate) fn bind(mut address: SocketAddr, interface: Option<&str>) -> io::Result<Self> {
        let descriptor = Descriptor::open(|| socket2::Socket::new(Domain::for_address(address), Type::DGRAM, None))?;
        let socket = SockRef::from(&descriptor);
        interface.map_or(Ok(()), |name| socket.bind_device(Some(name.trim().as_bytes())))?;
        socket.set_recv_buffer_size(BUFFER).and_then(|()| socket.set_send_buffer_size(BUFFER))?;
        socket.bind(&address.into()).or_else(|_| {
            address.set_port(0);
            socket.bind(&address.into())
        })?;
        let state = UdpSocketState::new((&descriptor).into())?;
        // The library turns timestamps on, which costs each datagram a clock read. Nothing here uses them.
        // SAFETY: the pointer is to a live integer of the size given.
        unsafe {
            libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_TIMESTAMPNS, (&raw const OFF).cast(), 4)
        };
        let (address, buffer) = (socket.local_addr()?.as_socket().unwrap_or(address), socket.recv_buffer_size()? / 2);
        Ok(Self { descriptor, state, address, buffer })
    }

    /// How many datagrams one call can send. It falls to 1 for good if the kernel ever refuses more.
    #[inline]
    pub(crate) fn most_segments(&self) -> usize {
        self.state.max_gso_segments()
    }

    pub(crate) fn coalesces(&self) -> bool {
        self.state.gro_segments() > 1
    }

    #[inline]
    pub(crate) fn send(&self, destination: SocketAddr, bytes: &[u8], Burst { len, size }: Burst) -> io::Result<()> {
        let (ecn, segment_size) = (Some(EcnCodepoint::Ect0), (len > size).then_some(size));
        let transmit = Transmit { destination, ecn, contents: &bytes[..len], segment_size, src_ip: None };
        self.state.try_send((&self.descriptor).into(), &transmit)
    }

    /// Returns how many buffers were filled, each with one or more datagrams.
    #[inline]
    pub(crate) fn receive(&self, buffers: &mut [IoSliceMut<'_>], found: &mut [RecvMeta]) -> usize {
        self.state.recv((&self.descriptor).into(), buffers, found).unwrap_or(0)
    }
}

static OFF: libc::c_int = 0;

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// The longest datagram that the route from `from` to `to` takes whole.
pub(crate) fn route_mtu(socket: &Socket, to: SocketAddr) -> io::Result<usize> {
    let scout = Descriptor::open(|| socket2::Socket::new(Domain::for_address(to), Type::DGRAM, None))?;
    let (scout, mut from) = (SockRef::from(&scout), socket.address);
    from.set_port(0);
    scout.bind_device(SockRef::from(&socket.descriptor).device()?.as_deref()).ok();
    scout.bind(&from.into()).and_then(|()| scout.connect(&to.into()))?;
    let (level, name, headers) =
        if to.is_ipv4() { (libc::SOL_IP, libc::IP_MTU, 28) } else { (libc::SOL_IPV6, libc::IPV6_MTU, 48) };
    let (mut mtu, mut size): (libc::c_int, libc::socklen_t) = (0, 4);
    // SAFETY: the pointers are to a live integer and its size.
    check(unsafe { libc::getsockopt(scout.as_raw_fd(), level, name, (&raw mut mtu).cast(), &mut size) })?;
    Ok((mtu as usize).min(u16::MAX.into()).saturating_sub(headers))
}
