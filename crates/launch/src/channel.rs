//! Lines of text between a rank and its parent.

use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use nearwire_core::{Error, Result};

/// One end of a blocking, two-way channel.
#[derive(Debug)]
pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub(crate) fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    /// Sends one line. Line breaks in it become spaces.
    pub fn send(&mut self, line: &str) -> Result<()> {
        let line = line.replace('\n', " ") + "\n";
        io::Write::write_all(self.0.get_mut(), line.as_bytes())
            .map_err(|e| Error::system("write to the other process", e))
    }

    /// Waits for one line. It is an error if the other process ends first.
    pub fn receive(&mut self) -> Result<String> {
        let mut line = String::new();
        let read = self.0.read_line(&mut line).and_then(|_| match line.pop() {
            Some('\n') => Ok(line),
            _ => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it has ended")),
        });
        read.map_err(|e| Error::system("hear from the other process", e))
    }

    /// Whether [`receive`](Self::receive) would find something at once, be it a line or the end.
    pub fn is_ready(&mut self) -> Result<bool> {
        self.0.get_ref().set_nonblocking(true)?;
        let blocked = self.0.fill_buf().is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock);
        self.0.get_ref().set_nonblocking(false)?;
        Ok(!blocked)
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }
}
