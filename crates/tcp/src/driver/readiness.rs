//! An edge-triggered epoll set, for where io_uring is denied or too old, and for outside event loops.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nearwire_core::sys::Epoll;

use super::{Bulletin, Interest, News};
use crate::socket::Socket;

pub(crate) struct Readiness(Epoll);

impl Readiness {
    pub(super) fn new() -> io::Result<Self> {
        Epoll::new().map(Self)
    }

    pub(super) fn add(&self, lane: usize, socket: &Socket) -> io::Result<()> {
        self.0.add(socket.as_fd(), libc::EPOLLIN | libc::EPOLLOUT | libc::EPOLLET, lane as u64)
    }

    pub(super) fn mute(&self, lane: usize, socket: &Socket, is_muted: bool) -> io::Result<()> {
        let reading = if is_muted { 0 } else { libc::EPOLLIN };
        self.0.modify(socket.as_fd(), reading | libc::EPOLLOUT | libc::EPOLLET, lane as u64)
    }

    pub(super) fn remove(&self, socket: &Socket) {
        self.0.remove(socket.as_fd());
    }

    pub(super) fn reap(&self, bulletin: &mut Bulletin) -> io::Result<()> {
        let mut add = |lane, events| {
            let wanted = [(libc::EPOLLIN, Interest::Read), (libc::EPOLLOUT, Interest::Write)];
            let ready = wanted.into_iter().filter(|(event, _)| events & (event | libc::EPOLLERR) != 0);
            bulletin.extend(ready.map(|(_, interest)| (lane as usize, News::Ready(interest))));
        };
        while self.0.poll(&mut add) {}
        Ok(())
    }
}

impl AsFd for Readiness {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
