//! A data socket, and the calls on it that do not block or raise SIGPIPE.

#![expect(unsafe_code, reason = "system calls")]

use std::io::{self, IoSlice};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;
use std::{mem, ptr};

use nearwire_core::sys::{Descriptor, check};
use socket2::{Domain, SockRef, TcpKeepalive, Type};

pub(crate) const SEND_FLAGS: i32 = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;

#[derive(Debug)]
pub(crate) struct Socket(Descriptor);

impl Socket {
    /// Takes over a connected socket that has a control socket's options.
    pub(crate) fn adopt(descriptor: Descriptor, is_local: bool, buffer: Option<usize>) -> io::Result<Self> {
        let socket = SockRef::from(&descriptor);
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        // It would end the connection to a live peer whose window stays closed. The control socket watches for death.
        socket.set_tcp_user_timeout(None)?;
        // Only so that a firewall does not forget the connection.
        let pause = Duration::from_secs(60);
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(pause).with_interval(pause))?;
        if is_local {
            // Within a host nothing is congested, and BBR's pacing would halve the speed. Anyone may choose Reno.
            let _ = socket.set_tcp_congestion(b"reno");
        }
        if let Some(size) = buffer {
            socket.set_send_buffer_size(size)?;
            // With a window that is smaller than a segment, each would wait for a timer.
            socket.set_recv_buffer_size(size.max(2 * socket.tcp_mss()? as usize))?;
        }
        Ok(Self(descriptor))
    }

    /// A socket that is connected to itself.
    pub(crate) fn looped() -> io::Result<Descriptor> {
        let descriptor = Descriptor::open(|| socket2::Socket::new(Domain::IPV4, Type::STREAM, None))?;
        let socket = SockRef::from(&descriptor);
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        socket.connect(&socket.local_addr()?)?;
        Ok(descriptor)
    }

    #[inline]
    pub(crate) fn raw(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }

    /// With `more`, the bytes wait for those that follow.
    #[inline]
    pub(crate) fn send(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        SockRef::from(&self.0).send_with_flags(bytes, SEND_FLAGS | if more { libc::MSG_MORE } else { 0 })
    }

    pub(crate) fn send_both(&self, first: &[u8], second: &[u8]) -> io::Result<usize> {
        SockRef::from(&self.0).send_vectored_with_flags(&[IoSlice::new(first), IoSlice::new(second)], SEND_FLAGS)
    }

    /// Sends a file's own pages. They must not change before the peer has read them.
    pub(crate) fn send_pages(&self, file: BorrowedFd<'_>, offset: usize, len: usize) -> io::Result<usize> {
        let (mut offset, now) = (offset as libc::off_t, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: all pointers are to live values, and a signal set is plain integers.
        unsafe {
            // This call has no flag against SIGPIPE, and can raise it even after it has sent something.
            let (mut pipe, mut before): (libc::sigset_t, libc::sigset_t) = mem::zeroed();
            libc::sigaddset(&mut pipe, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut before);
            let sent = check(libc::sendfile(self.raw(), file.as_raw_fd(), &mut offset, len)).map(|sent| sent as usize);
            if sent.as_ref().map_or_else(|e| e.kind() == io::ErrorKind::BrokenPipe, |&sent| sent < len) {
                libc::sigtimedwait(&pipe, ptr::null_mut(), &now);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            sent
        }
    }

    /// The end of the stream is an error.
    #[inline]
    pub(crate) fn receive(&self, into: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the slice is live and exclusive.
        match check(unsafe { libc::recv(self.raw(), into.as_mut_ptr().cast(), into.len(), libc::MSG_DONTWAIT) })? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            len => Ok(len as usize),
        }
    }

    /// Unlike a `receive` that finds nothing, this does not take the socket's lock from a sender that is filling it.
    pub(crate) fn is_readable(&self) -> bool {
        let mut watched = libc::pollfd { fd: self.raw(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`.
        unsafe { libc::poll(&mut watched, 1, 0) != 0 }
    }

    /// Whether the peer's kernel has acknowledged every byte.
    pub(crate) fn is_drained(&self) -> bool {
        let mut queued: libc::c_int = 0;
        // SAFETY: the request writes one integer.
        unsafe { libc::ioctl(self.raw(), libc::TIOCOUTQ, &mut queued) == 0 && queued == 0 }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// What has not gone by now never will, and the kernel must let go of any pages that it was lent.
impl Drop for Socket {
    fn drop(&mut self) {
        if !self.is_drained() {
            let _ = SockRef::from(&self.0).set_linger(Some(Duration::ZERO));
        }
    }
}
