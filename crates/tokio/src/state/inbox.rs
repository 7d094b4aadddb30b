//! The messages of one peer that no task has taken yet, and how much room is left for more.

use std::collections::VecDeque;

use nearwire_core::Result;

use crate::Message;

/// With this many bytes waiting, the peer is paused until half have been taken. A default window fits.
const CAPACITY: usize = 256 << 10;
/// What a message costs beyond its bytes, so that empty ones fill the inbox too.
const OVERHEAD: usize = size_of::<Result<Message>>();
/// An endpoint does not pause a connection that it is closing. This is how much more may then pile up.
pub(super) const MAX_SPILL: usize = 64 << 20;

/// What the peer should do next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Flow {
    #[default]
    Open,
    /// This many bytes have come in spite of the pause.
    Paused(usize),
}

/// An error in it stands for a message that was refused.
#[derive(Default)]
pub(super) struct Inbox {
    queue: VecDeque<Result<Message>>,
    bytes: usize,
    flow: Flow,
}

impl Inbox {
    pub(super) fn flow(&self) -> Flow {
        self.flow
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn push(&mut self, item: Result<Message>) {
        self.bytes += cost(&item);
        self.flow = match self.flow {
            Flow::Open if self.bytes < CAPACITY => Flow::Open,
            Flow::Open => Flow::Paused(0),
            Flow::Paused(spill) => Flow::Paused(spill + cost(&item)),
        };
        self.queue.push_back(item);
    }

    pub(super) fn pop(&mut self) -> Option<Result<Message>> {
        let item = self.queue.pop_front()?;
        self.bytes -= cost(&item);
        self.flow = match self.flow {
            Flow::Paused(spill) if self.bytes > CAPACITY / 2 => Flow::Paused(spill.min(self.bytes)),
            _ => Flow::Open,
        };
        Some(item)
    }
}

fn cost(item: &Result<Message>) -> usize {
    OVERHEAD + item.as_ref().map_or(0, |message| message.len())
}
