//! A second socket to the listener's port, for a link whose medium is a socket.
//!
//! Between the listener's terms and its own, the dialler connects again and shows a pass that only the two can know.
//! Each side's link then finds the socket among the other's descriptors.

use nearwire_core::sys::Descriptor;
use nearwire_core::{Address, Peer};

use super::handshake::{self, Pass, Terms};
use super::line::{Line, Party};
use super::{Control, LineId, News, socket};

impl Control {
    /// On the dialler: holds the listener's terms back until the second socket is there.
    pub(super) fn start_join(&mut self, first: usize, peer: Peer, terms: Terms, pass: Pass) -> Option<News> {
        let address = match socket::far_end(self.socket(LineId(first))) {
            Ok(place) => Address::new(self.transport, place),
            Err(_) => return Some(News::HungUp(peer, None)),
        };
        let mut second = Line::new(Party::dialled(peer, &address));
        second.joining = Some(Box::new((first, terms, pass)));
        let key = self.lines.insert(second);
        self.lines[first].second = Some(key);
        self.redial(key, &address).err().map(|error| News::Failed(peer, error))
    }

    /// On the dialler: the listener has taken the second socket.
    pub(super) fn on_joined(&mut self, key: usize, peer: Peer) -> Option<News> {
        let (first, mut terms, _) = *self.lines[key].joining.take()?;
        terms.parameters.descriptors = self.detach(key).into_iter().collect();
        self.lines[first].second = None;
        Some(News::Terms(peer, terms))
    }

    /// On the listener: a stranger has shown a pass.
    pub(super) fn on_join(&mut self, key: usize, pass: Pass) {
        let Some(&first) = self.passes.get(&pass) else {
            return self.close(LineId(key), Some("the connection that this socket was for has ended"));
        };
        let confirmed = self.lines[key].session.as_ref().is_some_and(|it| it.write(&handshake::joined(), &[]).is_ok());
        if let (Some(socket), Some(session)) = (self.detach(key).filter(|_| confirmed), &mut self.lines[first].session)
        {
            self.passes.remove(&pass);
            session.attach(socket);
        }
    }

    /// Removes a line, and keeps its socket open.
    fn detach(&mut self, key: usize) -> Option<Descriptor> {
        let socket = self.lines[key].take_socket(&self.poller);
        self.remove(key, None);
        socket
    }
}
