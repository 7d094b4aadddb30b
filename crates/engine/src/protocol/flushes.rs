//! Flushes, each of which waits for the operations before it and for the receiver's credit.

use std::collections::VecDeque;

use nearwire_core::Token;

use super::credit::{Credits, Position};

/// How many flushes came before an operation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Epoch(usize);

#[derive(Debug)]
struct Flush {
    token: Token,
    position: Position,
    /// How many operations between the previous flush and this one are open.
    open: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Flushes {
    waiting: VecDeque<Flush>,
    done: usize,
    /// How many open operations came after the last flush.
    unflushed: usize,
}

impl Flushes {
    /// Notes an operation that later flushes must wait for.
    pub(crate) fn begin(&mut self) -> Epoch {
        self.unflushed += 1;
        Epoch(self.done + self.waiting.len())
    }

    pub(crate) fn end(&mut self, epoch: Epoch) {
        *self.waiting.get_mut(epoch.0 - self.done).map_or(&mut self.unflushed, |flush| &mut flush.open) -= 1;
    }

    /// Returns whether no open flush waits for `position` already.
    pub(crate) fn start(&mut self, token: Token, position: Position) -> bool {
        let is_new = self.waiting.back().is_none_or(|last| last.position != position);
        self.waiting.push_back(Flush { token, position, open: std::mem::take(&mut self.unflushed) });
        is_new
    }

    /// The oldest flush, if all that went before it is done.
    pub(crate) fn pop_done(&mut self, credits: &Credits) -> Option<Token> {
        self.waiting.front().filter(|flush| flush.open == 0 && credits.has_confirmed(flush.position))?;
        self.done += 1;
        self.waiting.pop_front().map(|flush| flush.token)
    }

    /// The flushes that will never be done. Call it when no operation is open.
    pub(crate) fn abandon(&mut self) -> impl Iterator<Item = Token> {
        self.waiting.drain(..).map(|flush| flush.token)
    }
}
