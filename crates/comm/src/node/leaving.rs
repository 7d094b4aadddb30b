//! The end of a rank: what it has sent is delivered, and what it has not received is refused.

use std::time::{Duration, Instant};

use nearwire_core::{Endpoint, Error, Result};

use super::Node;
use super::failing::GRACE;
use super::operations::Stage;
use crate::matching::Label;

const SLICE: Duration = Duration::from_millis(100);

impl<E: Endpoint> Node<E> {
    /// Closes every connection, and reports what went unseen. Like a send, it waits for ranks that are busy.
    pub(crate) fn leave(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.state.is_leaving, true) {
            return Ok(());
        }
        for (label, body) in std::mem::take(self.state.all_unexpected(&mut self.endpoint)).into_messages() {
            self.state.refuse(&mut self.endpoint, label, body);
        }
        // What is open now was detached, or its request was forgotten.
        let mut open =
            Vec::from_iter(self.state.ops.iter_mut().map(|(id, op)| (id, matches!(op.stage, Stage::Posted(_)))));
        open.retain(|&(id, is_posted)| !(is_posted && self.cancel(id, Error::Cancelled)));
        let mut troubled_since = None;
        self.linger(&mut troubled_since, |node| {
            while open.pop_if(|(id, _)| node.is_over(*id)).is_some() {}
            open.is_empty() && !node.state.partners.has_unsent()
        });
        self.linger(&mut troubled_since, |node| {
            let peers = node.state.partners.peers();
            peers.iter().for_each(|&peer| node.endpoint.close(peer));
            peers.is_empty()
        });
        let failure =
            self.state.ops.unheard.take().or(self.state.communicators.check(crate::wire::Context::WORLD).err());
        self.state.communicators.stop(Error::invalid("this rank has left its job"));
        match (failure, self.state.unreceived) {
            (Some(error), _) => Err(error),
            (None, Some((Label { rank, tag, .. }, count))) => Err(Error::invalid(format_args!(
                "rank {} has left with messages not received: {count}, the first from rank {rank} with tag {tag}",
                self.state.partners.own_rank
            ))),
            _ => Ok(()),
        }
    }

    fn linger(&mut self, troubled_since: &mut Option<Instant>, mut is_done: impl FnMut(&mut Self) -> bool) {
        while !is_done(self) {
            let has_news = self.state.partners.has_news() || self.state.communicators.are_troubled();
            if has_news && troubled_since.get_or_insert_with(Instant::now).elapsed() > GRACE {
                self.break_down(Error::TimedOut(GRACE));
            }
            self.wait(has_news.then_some(SLICE));
        }
    }
}

impl<E: Endpoint> Drop for Node<E> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.confess("it has panicked");
            self.progress();
            self.break_down(Error::other("this rank has panicked"));
        }
        // There is nobody to tell. The other ranks see for themselves whatever concerns them.
        let _ = self.leave();
        if self.is_victim {
            std::thread::sleep(self.deference);
        }
    }
}
