//! Lines of text on a socket, of limited length and with limited waits.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nearwire_core::sys::{self, Descriptor};
use socket2::{SockAddr, SockRef, Socket, Type};

use crate::deadline::Deadline;
use crate::sys::socket::poll;

/// More than any line of the protocols. It bounds the memory that a stranger can take.
const MAX_LINE: usize = 4096;

/// A connected stream socket, and what has been read from it but not yet taken.
#[derive(Debug)]
pub(crate) struct Wire {
    socket: Descriptor,
    unread: Vec<u8>,
}

impl Wire {
    pub(crate) fn new(socket: Descriptor) -> Self {
        // Only TCP has the option, and only speed depends on it.
        let _ = SockRef::from(&socket).set_tcp_nodelay(true);
        Self { socket, unread: Vec::new() }
    }

    pub(crate) fn dial(address: &SockAddr, limit: Duration) -> io::Result<Self> {
        let socket = Descriptor::open(|| Socket::new(address.domain(), Type::STREAM, None))?;
        SockRef::from(&socket).connect_timeout(address, limit)?;
        Ok(Self::new(socket))
    }

    /// Sends `text` and a line break.
    pub(crate) fn send(&mut self, text: &str, deadline: Deadline) -> io::Result<()> {
        let line = format!("{text}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            match sys::send(self.as_fd(), rest, &[]) {
                Ok(sent) => rest = &rest[sent..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait(libc::POLLOUT, deadline)?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Waits for a line.
    pub(crate) fn receive(&mut self, deadline: Deadline) -> io::Result<String> {
        loop {
            match self.try_receive()? {
                Some(line) => return Ok(line),
                None => self.wait(libc::POLLIN, deadline)?,
            }
        }
    }

    /// A line, if a whole one has come.
    pub(crate) fn try_receive(&mut self) -> io::Result<Option<String>> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line = Vec::from_iter(self.unread.drain(..=end).take(end));
                return String::from_utf8(line).map(Some).map_err(|_| io::Error::other("it sent what is not text"));
            }
            if self.unread.len() > MAX_LINE {
                return Err(io::Error::other("it sent too long a line"));
            }
            let mut bytes = [0; MAX_LINE];
            match sys::receive(self.as_fd(), &mut bytes) {
                Ok((0, _)) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "it has hung up")),
                Ok((len, _)) => self.unread.extend(&bytes[..len]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    fn wait(&self, events: libc::c_short, deadline: Deadline) -> io::Result<()> {
        if deadline.has_passed() {
            return Err(ErrorKind::TimedOut.into());
        }
        poll(&[self.as_fd()], events, deadline.left()).map(drop)
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
