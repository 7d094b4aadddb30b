//! How connections and handles come and go, and the node with them.

use std::mem;
use std::task::{Poll, ready};

use nearwire_core::{Address, Error, Peer, Result};

use super::line::{Line, Phase};
use super::{Due, State};
use crate::erased::Erased;

impl State {
    /// Returns the connection to `to`, with a handle counted.
    pub(crate) fn dial(&mut self, to: &Address) -> Result<Peer> {
        self.check_running()?;
        let endpoint = self.slot.touch()?;
        let peer = endpoint.connect(to)?;
        let phase = if endpoint.peer(peer).is_some_and(|info| info.connected) { Phase::Open } else { Phase::Dialling };
        let line = self.board.lines.entry(peer).or_insert_with(|| Line::new(peer, to.clone(), phase));
        if let Some(at) = self.board.callers.iter().position(|&caller| caller == peer) {
            self.board.callers.remove(at);
            line.handles -= 1;
        }
        self.hold_connection(peer);
        Ok(peer)
    }

    /// Returns the next caller, with a handle counted.
    pub(crate) fn poll_accept(&mut self) -> Poll<Result<Peer>> {
        let Some(peer) = self.board.callers.pop_front() else {
            self.check_running()?;
            return Poll::Pending;
        };
        self.board.connections += 1;
        self.board.line(peer).is_claimed = true;
        Poll::Ready(Ok(peer))
    }

    fn check_running(&self) -> Result<()> {
        self.slot.endpoint.as_ref().map_err(Error::clone)?;
        if self.board.verdict.is_some() { Err(shut_down()) } else { Ok(()) }
    }

    pub(crate) fn poll_close(&mut self, peer: Peer) -> Poll<Result<()>> {
        let line = self.board.lines.get_mut(&peer).expect("a line outlasts its handles");
        if let Ok(endpoint) = self.slot.touch() {
            line.close(endpoint, &mut self.board.due);
        }
        ready!(line.poll_end())?;
        Poll::Ready(line.failed_send.take().map_or(Ok(()), Err))
    }

    pub(crate) fn hold_connection(&mut self, peer: Peer) {
        self.board.connections += 1;
        self.board.line(peer).handles += 1;
    }

    pub(crate) fn release_connection(&mut self, peer: Peer) {
        self.board.connections -= 1;
        let is_accepting = self.board.nodes > 0 && self.board.verdict.is_none();
        let line = self.board.line(peer);
        if is_accepting && line.handles == 1 && line.is_orphan() {
            self.board.callers.push_back(peer);
            self.board.waiters.wake(&mut self.board.due);
            self.slot.is_touched = true;
        } else {
            self.let_go(peer);
        }
    }

    pub(crate) fn hold_node(&mut self) {
        self.board.nodes += 1;
    }

    pub(crate) fn release_node(&mut self) {
        self.board.nodes -= 1;
        if self.board.nodes == 0 {
            self.turn_callers_away();
        }
    }

    fn turn_callers_away(&mut self) {
        mem::take(&mut self.board.callers).into_iter().for_each(|caller| self.let_go(caller));
    }

    fn let_go(&mut self, peer: Peer) {
        let line = self.board.line(peer);
        line.handles -= 1;
        if line.handles == 0 {
            match self.slot.touch() {
                Ok(endpoint) if line.poll_end().is_pending() => line.abandon(endpoint),
                _ => drop(self.board.lines.remove(&peer)),
            }
        }
    }

    /// Closes every connection, and takes no new one.
    pub(crate) fn start_shutdown(&mut self) {
        self.turn_callers_away();
        let board = &mut self.board;
        board.verdict.get_or_insert(Ok(()));
        board.waiters.wake(&mut board.due);
        if let Ok(endpoint) = self.slot.touch() {
            let held = board.lines.values_mut().filter(|line| line.handles > 0);
            held.for_each(|line| line.close(endpoint, &mut board.due));
        }
    }

    pub(crate) fn poll_shutdown(&self) -> Poll<Result<()>> {
        let is_over = self.open_peers().next().is_none();
        self.board.verdict.clone().filter(|_| is_over).map_or(Poll::Pending, Poll::Ready)
    }

    pub(crate) fn abort(&mut self, peer: Peer, cause: Error) {
        self.slot.touch().into_iter().for_each(|endpoint| self.board.line(peer).abort(endpoint, cause.clone()));
    }

    pub(crate) fn abort_all(&mut self, cause: &Error) {
        if let Ok(endpoint) = self.slot.touch() {
            self.board.lines.values_mut().for_each(|line| line.abort(endpoint, cause.clone()));
        }
    }

    fn open_peers(&self) -> impl Iterator<Item = Peer> {
        self.board.lines.iter().filter(|(_, line)| line.poll_end().is_pending()).map(|(&peer, _)| peer)
    }

    /// Takes the endpoint out, unless that has been done, and fails all that is open.
    pub(crate) fn retire(&mut self, cause: Error) -> Option<(Box<dyn Erased>, Due)> {
        self.slot.touch().ok()?;
        let endpoint = mem::replace(&mut self.slot.endpoint, Err(cause.clone())).ok()?;
        Vec::from_iter(self.open_peers()).into_iter().for_each(|peer| self.board.end(peer, Err(cause.clone())));
        let board = &mut self.board;
        board.due.completions.extend(board.operations.drain().map(|reply| (reply, Err(cause.clone()))));
        board.waiters.wake(&mut board.due);
        Some((endpoint, mem::take(&mut board.due)))
    }
}

pub(crate) fn shut_down() -> Error {
    Error::invalid("the node has been shut down")
}
