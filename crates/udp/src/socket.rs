//! A data socket, which serves every peer that this host reaches from one address.
//!
//! A lone datagram takes the plainest calls that there are, since each option and control message shows in its latency.

#![expect(unsafe_code, reason = "system calls with control messages")]

use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::{io, mem, ptr};

use nearwire_core::sys::{Descriptor, check};
use socket2::{Domain, MsgHdr, SockAddr, SockAddrStorage, SockRef, Type};

use crate::protocol::Burst;

/// What is asked for each way. The net.core.rmem_max and wmem_max sysctls cap it.
pub(crate) const BUFFER: usize = 4 << 20;
/// The kernel cuts what does not fit a slot, and gathers up to this much in one.
pub(crate) const SLOT: usize = 64 << 10;
pub(crate) const SLOTS: usize = 8;
/// What every kernel with GSO allows.
const SEGMENTS: usize = 64;
/// The two bits of the traffic class that say "can be marked", and "was".
const ECT: i32 = 0b10;
const CE: u8 = 0b11;

#[derive(Debug)]
pub(crate) struct Socket {
    descriptor: Descriptor,
    pub(crate) address: SocketAddr,
    /// How many bytes of datagrams it holds for certain. The kernel doubles the size, and counts its own overhead.
    pub(crate) buffer: usize,
    /// How many datagrams one call can send. It falls to 1 if the kernel refuses more.
    pub(crate) most_segments: usize,
    pub(crate) coalesces: bool,
    /// The one peer that it is connected to, while it has no other.
    sole: Option<SocketAddr>,
}

/// What one slot was filled with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Found {
    pub(crate) len: usize,
    /// The length of each datagram but the last.
    pub(crate) size: usize,
    pub(crate) is_marked: bool,
    pub(crate) from: Option<SocketAddr>,
}

/// A control message with one integer, as Linux lays it out.
#[repr(C)]
struct Control<T>(libc::cmsghdr, T);

/// What a header for receiving points to: its slot, the sender's address, and the two control messages asked for.
type Parts = (libc::iovec, libc::sockaddr_in6, [Control<[u8; 8]>; 2]);

fn set_option(socket: RawFd, level: i32, name: i32, value: i32) -> io::Result<()> {
    // SAFETY: the pointer is to a live integer of the size given.
    check(unsafe { libc::setsockopt(socket, level, name, (&raw const value).cast(), 4) }).map(drop)
}

fn open(address: SocketAddr, interface: Option<&[u8]>) -> io::Result<Descriptor> {
    let socket =
        Descriptor::open(|| socket2::Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), None))?;
    interface.map_or(Ok(()), |name| SockRef::from(&socket).bind_device(Some(name))).map(|()| socket)
}

impl Socket {
    /// Binds `address`, or any port there if that one is taken.
    pub(crate) fn bind(mut address: SocketAddr, interface: Option<&str>) -> io::Result<Self> {
        let descriptor = open(address, interface.map(|name| name.trim().as_bytes()))?;
        let (socket, raw) = (SockRef::from(&descriptor), descriptor.as_fd().as_raw_fd());
        socket.set_recv_buffer_size(BUFFER).and_then(|()| socket.set_send_buffer_size(BUFFER))?;
        // A port that the kernel chose would be lost in `share`, so a free one is found first and then asked for by number.
        let mut tries = 0;
        loop {
            tries += 1;
            match if address.port() == 0 { Err(io::ErrorKind::AddrInUse.into()) } else { socket.bind(&address.into()) }
            {
                Err(_) if tries < 8 => address.set_port(0),
                bound => break bound?,
            }
            address = UdpSocket::bind(address)?.local_addr()?;
        }
        let (level, [class, hears_class, discovery]) = match address {
            SocketAddr::V4(_) => (libc::SOL_IP, [libc::IP_TOS, libc::IP_RECVTOS, libc::IP_MTU_DISCOVER]),
            SocketAddr::V6(_) => (libc::SOL_IPV6, [libc::IPV6_TCLASS, libc::IPV6_RECVTCLASS, libc::IPV6_MTU_DISCOVER]),
        };
        // The last forbids fragments, and leaves the size to the protocol.
        let options = [(class, ECT), (hears_class, 1), (discovery, libc::IP_PMTUDISC_PROBE)];
        options.into_iter().try_for_each(|(name, value)| set_option(raw, level, name, value))?;
        Ok(Self {
            address,
            buffer: socket.recv_buffer_size()? / 2,
            most_segments: if set_option(raw, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok() { SEGMENTS } else { 1 },
            coalesces: set_option(raw, libc::SOL_UDP, libc::UDP_GRO, 1).is_ok(),
            sole: None,
            descriptor,
        })
    }

    /// Connects it to its only peer, which spares each datagram a search for its route.
    pub(crate) fn dedicate(&mut self, to: SocketAddr) {
        let socket = SockRef::from(&self.descriptor);
        // Undoing it would also undo the choice of an interface.
        self.sole = Some(to).filter(|&to| matches!(socket.device(), Ok(None)) && socket.connect(&to.into()).is_ok());
    }

    /// Undoes [`dedicate`](Self::dedicate).
    pub(crate) fn share(&mut self) -> io::Result<()> {
        if self.sole.take().is_some() {
            let nowhere = libc::sockaddr { sa_family: libc::AF_UNSPEC as _, sa_data: [0; 14] };
            // SAFETY: the pointer is to a live address of the size given.
            check(unsafe { libc::connect(self.descriptor.as_fd().as_raw_fd(), &nowhere, size_of_val(&nowhere) as _) })?;
        }
        Ok(())
    }

    /// The longest datagram that the route to `to` takes whole.
    pub(crate) fn route_mtu(&self, to: SocketAddr) -> io::Result<usize> {
        let (scout, mut from) = (open(to, SockRef::from(&self.descriptor).device()?.as_deref())?, self.address);
        from.set_port(0);
        SockRef::from(&scout).bind(&from.into()).and_then(|()| SockRef::from(&scout).connect(&to.into()))?;
        let (level, name, headers) =
            if to.is_ipv4() { (libc::SOL_IP, libc::IP_MTU, 28) } else { (libc::SOL_IPV6, libc::IPV6_MTU, 48) };
        let (mut mtu, mut size): (i32, libc::socklen_t) = (0, 4);
        // SAFETY: the pointers are to a live integer and its size.
        check(unsafe { libc::getsockopt(scout.as_fd().as_raw_fd(), level, name, (&raw mut mtu).cast(), &mut size) })?;
        Ok((mtu as usize).min(u16::MAX.into()).saturating_sub(headers))
    }

    #[inline]
    pub(crate) fn send(&mut self, to: SocketAddr, bytes: &[u8], Burst { len, size }: Burst) -> io::Result<()> {
        let (socket, bytes) = (SockRef::from(&self.descriptor), &bytes[..len]);
        if len == size && self.sole == Some(to) {
            return socket.send(bytes).map(drop);
        }
        let to = SockAddr::from(to);
        if len == size {
            return socket.send_to(bytes, &to).map(drop);
        }
        // SAFETY: a header is integers, for which zero is valid. With a `u16`'s room filled up, there is no padding.
        let mut control: Control<[u16; 4]> = unsafe { mem::zeroed() };
        (control.0.cmsg_level, control.0.cmsg_type, control.1[0]) = (libc::SOL_UDP, libc::UDP_SEGMENT, size as u16);
        control.0.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u16>()) as _;
        // SAFETY: as above.
        let control = unsafe { std::slice::from_raw_parts((&raw const control).cast::<u8>(), size_of_val(&control)) };
        let buffers = [io::IoSlice::new(bytes)];
        match socket.sendmsg(&MsgHdr::new().with_addr(&to).with_buffers(&buffers).with_control(control), 0) {
            // Either the size is too large, which a lone datagram is told too, or this route cannot segment.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EIO | libc::EINVAL)) => {
                socket.send_to(&bytes[..size], &to)?;
                self.most_segments = 1;
                bytes[size..].chunks(size).try_for_each(|datagram| socket.send_to(datagram, &to).map(drop))
            }
            sent => sent.map(drop),
        }
    }

    /// Fills up to `N` slots, each with one or more datagrams of one sender. Returns how many.
    #[inline]
    pub(crate) fn receive<const N: usize>(&self, slots: &mut [u8], found: &mut [Found]) -> usize {
        let (slots, raw) = (&mut slots[..N * SLOT], self.descriptor.as_fd().as_raw_fd());
        // SAFETY: all four are integers and raw pointers, for which zero is valid. The headers point to the rest and into
        // `slots`, with the right lengths. The kernel writes a whole address, and at most two control messages.
        unsafe {
            let mut headers: [libc::mmsghdr; N] = mem::zeroed();
            let mut parts: [Parts; N] = mem::zeroed();
            for ((header, (data, from, controls)), slot) in
                headers.iter_mut().zip(&mut parts).zip(slots.chunks_mut(SLOT))
            {
                *data = libc::iovec { iov_base: slot.as_mut_ptr().cast(), iov_len: SLOT };
                let header = &mut header.msg_hdr;
                (header.msg_iov, header.msg_iovlen) = (data, 1);
                (header.msg_namelen, header.msg_name) = (size_of_val(from) as _, ptr::from_mut(from).cast());
                (header.msg_controllen, header.msg_control) =
                    (size_of_val(controls) as _, ptr::from_mut(controls).cast());
            }
            let count = if N > 1 {
                libc::recvmmsg(raw, headers.as_mut_ptr(), N as u32, 0, ptr::null_mut()).max(0) as usize
            } else {
                let len = libc::recvmsg(raw, &mut headers[0].msg_hdr, 0);
                headers[0].msg_len = len as u32;
                usize::from(len >= 0)
            };
            for ((header, (_, from, controls)), found) in headers.iter().zip(&parts).zip(found).take(count) {
                let (len, mut storage) = (header.msg_len as usize, SockAddrStorage::zeroed());
                *storage.view_as() = *from;
                let from = SockAddr::new(storage, header.msg_hdr.msg_namelen).as_socket();
                *found = Found { len, size: len, is_marked: false, from };
                for Control(header, [a, b, c, d, ..]) in controls {
                    let value = u32::from_ne_bytes([*a, *b, *c, *d]);
                    match (header.cmsg_level, header.cmsg_type) {
                        (libc::SOL_UDP, libc::UDP_GRO) => found.size = value as usize,
                        (libc::SOL_IP, libc::IP_TOS) => found.is_marked = a & CE == CE,
                        (libc::SOL_IPV6, libc::IPV6_TCLASS) => found.is_marked = value as u8 & CE == CE,
                        _ => {}
                    }
                }
            }
            count
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}
