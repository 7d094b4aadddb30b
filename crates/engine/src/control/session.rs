//! One control socket, and the handshake messages on it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nearwire_core::sys::{self, Descriptor};
use nearwire_core::{Error, Result};

use super::handshake::{self, Handshake, Identity, Objection, Pass, Step, Terms};

#[derive(Debug)]
pub(super) struct Session {
    socket: Descriptor,
    handshake: Handshake,
    /// The start of the next message, and the descriptors that came with it.
    received: Vec<u8>,
    descriptors: Vec<Descriptor>,
}

/// Why a session is over.
pub(super) enum Ending {
    HungUp,
    /// The peer's host has stopped answering.
    Silent,
    Objection(Objection),
    Failed(Error),
}

impl Session {
    pub(super) fn new(socket: Descriptor, handshake: Handshake) -> Self {
        Self { socket, handshake, received: Vec::new(), descriptors: Vec::new() }
    }

    /// Reads at most one message, and takes the handshake a step further with it.
    pub(super) fn read(&mut self, me: &Identity) -> Result<Option<Step>, Ending> {
        loop {
            let (had, wanted) = (self.received.len(), handshake::message_len(&self.received));
            let wanted = wanted.map_err(Ending::Objection)?;
            if had == wanted {
                break;
            }
            self.received.resize(wanted, 0);
            let read = sys::receive(self.socket.as_fd(), &mut self.received[had..]);
            self.received.truncate(had + read.as_ref().map_or(0, |(len, _)| *len));
            match read {
                Err(e) if e.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                Err(e) if e.kind() != io::ErrorKind::ConnectionReset => return Err(Ending::Silent),
                Ok((0, _)) | Err(_) => return Err(Ending::HungUp),
                Ok((_, Err(e))) => return Err(Ending::Failed(Error::system("receive a peer's descriptors", e))),
                // They come with a message's first byte. A stranger's are closed at once.
                Ok((_, Ok(descriptors))) if had == 0 && self.handshake.awaits_terms() => {
                    self.descriptors.extend(descriptors)
                }
                Ok(_) => {}
            }
        }
        let (message, descriptors) = (std::mem::take(&mut self.received), std::mem::take(&mut self.descriptors));
        let mut step = self.handshake.step(me, &message).map_err(Ending::Objection)?;
        if let Step::Terms(terms, _) = &mut step {
            terms.parameters.descriptors = descriptors;
        }
        Ok(Some(step))
    }

    /// Has a second socket come out with the peer's terms.
    pub(super) fn attach(&mut self, socket: Descriptor) {
        self.descriptors = vec![socket];
    }

    pub(super) fn into_socket(self) -> Descriptor {
        self.socket
    }

    /// Returns the pass that a second socket will show.
    pub(super) fn state_terms(&mut self, me: &Identity, terms: &Terms) -> Result<Option<Pass>> {
        let descriptors: Vec<_> = terms.parameters.descriptors.iter().map(AsFd::as_fd).collect();
        let (message, pass) = self.handshake.terms(me, terms);
        self.write(&message, &descriptors).map(|()| pass)
    }

    /// The two sides take turns, with messages far shorter than a socket's buffer, so a write never has to wait.
    pub(super) fn write(&self, message: &[u8], descriptors: &[BorrowedFd<'_>]) -> Result<()> {
        let failure = match sys::send(self.socket.as_fd(), message, descriptors) {
            Ok(len) if len == message.len() => return Ok(()),
            // The peer's last words say more, and are still to be read.
            Err(e) if matches!(e.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => return Ok(()),
            Ok(_) => io::ErrorKind::WriteZero.into(),
            Err(e) => e,
        };
        Err(Error::system("write to a control socket", failure))
    }
}

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
