//! Pairing messages with receives, the oldest first.
//!
//! What is sought is nearly always near the front of a plain queue. A search that gets further than that files the whole queue
//! in an index, so each entry is passed over a bounded number of times however many there are.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use crate::wire::{Context, OpId};

/// Matches every source, or every tag.
pub(crate) const ANY: u32 = u32::MAX;
const NEAR: usize = 8;

/// What a message is matched on. A receive's may have [`ANY`] for its rank, which is one in the world, and for its tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Label {
    pub(crate) context: Context,
    pub(crate) rank: u32,
    pub(crate) tag: u32,
}

impl Label {
    #[inline]
    pub(crate) fn accepts(self, message: Self) -> bool {
        self.context == message.context
            && (self.rank == message.rank || self.rank == ANY)
            && (self.tag == message.tag || self.tag == ANY)
    }

    /// The labels of all receives that accept a message with this one.
    fn patterns(self) -> [Self; 4] {
        [self, Self { tag: ANY, ..self }, Self { rank: ANY, ..self }, Self { rank: ANY, tag: ANY, ..self }]
    }

    fn entries(self) -> std::ops::RangeInclusive<(Self, u64)> {
        (self, 0)..=(self, u64::MAX)
    }
}

/// Receives that wait for a message. Those that are filed are older than the rest.
#[derive(Debug, Default)]
pub(crate) struct Posted {
    queue: VecDeque<(Label, OpId, u64)>,
    filed: BTreeMap<(Label, u64), OpId>,
    serial: u64,
}

impl Posted {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.filed.is_empty()
    }

    /// The number by which the next to be pushed can be removed.
    #[inline]
    pub(crate) fn next_serial(&self) -> u64 {
        self.serial
    }

    #[inline]
    pub(crate) fn push(&mut self, pattern: Label, receive: OpId) {
        self.queue.push_back((pattern, receive, self.serial));
        self.serial += 1;
    }

    #[inline]
    pub(crate) fn take(&mut self, message: Label) -> Option<OpId> {
        match self.queue.front() {
            Some(&(first, receive, _)) if self.filed.is_empty() && first.accepts(message) => {
                self.queue.pop_front().and(Some(receive))
            }
            None if self.filed.is_empty() => None,
            _ => self.search(message),
        }
    }

    #[inline(never)]
    fn search(&mut self, message: Label) -> Option<OpId> {
        let candidates =
            message.patterns().map(|pattern| self.filed.range(pattern.entries()).next().map(|(&key, _)| key));
        if let Some(oldest) = candidates.into_iter().flatten().min_by_key(|&(_, serial)| serial) {
            return self.filed.remove(&oldest);
        }
        match self.queue.iter().take(NEAR).position(|(pattern, ..)| pattern.accepts(message)) {
            Some(at) => self.queue.remove(at).map(|(_, receive, _)| receive),
            None if self.queue.len() <= NEAR => None,
            None => {
                self.file();
                self.search(message)
            }
        }
    }

    fn file(&mut self) {
        self.filed.extend(self.queue.drain(..).map(|(pattern, receive, serial)| ((pattern, serial), receive)));
    }

    pub(crate) fn remove(&mut self, pattern: Label, serial: u64) {
        match self.queue.iter().take(NEAR).position(|&(.., other)| other == serial) {
            Some(at) => drop(self.queue.remove(at)),
            None => {
                self.file();
                self.filed.remove(&(pattern, serial));
            }
        }
    }
}

/// Messages that wait for a receive. Those that are filed are older than the rest.
#[derive(Debug)]
pub(crate) struct Unexpected<M> {
    queue: VecDeque<(Label, M)>,
    filed: FxHashMap<u64, (Label, M)>,
    /// Each is there under all of its patterns.
    index: BTreeSet<(Label, u64)>,
    serial: u64,
}

enum Place {
    Queued(usize),
    Filed(u64),
}

impl<M> Default for Unexpected<M> {
    fn default() -> Self {
        Self { queue: VecDeque::new(), filed: FxHashMap::default(), index: BTreeSet::new(), serial: 0 }
    }
}

impl<M> Unexpected<M> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.index.is_empty()
    }

    #[inline]
    pub(crate) fn push(&mut self, label: Label, message: M) {
        self.queue.push_back((label, message));
    }

    pub(crate) fn peek(&mut self, pattern: Label) -> Option<&(Label, M)> {
        match self.search(pattern)? {
            Place::Queued(at) => self.queue.get(at),
            Place::Filed(serial) => self.filed.get(&serial),
        }
    }

    #[inline]
    pub(crate) fn take(&mut self, pattern: Label) -> Option<(Label, M)> {
        match self.queue.front() {
            Some(&(first, _)) if self.index.is_empty() && pattern.accepts(first) => self.queue.pop_front(),
            None if self.index.is_empty() => None,
            _ => self.take_further(pattern),
        }
    }

    #[inline(never)]
    fn take_further(&mut self, pattern: Label) -> Option<(Label, M)> {
        match self.search(pattern)? {
            Place::Queued(at) => self.queue.remove(at),
            Place::Filed(serial) => self.filed.remove(&serial).inspect(|(label, _)| {
                for pattern in label.patterns() {
                    self.index.remove(&(pattern, serial));
                }
            }),
        }
    }

    fn search(&mut self, pattern: Label) -> Option<Place> {
        if let Some(&(_, serial)) = self.index.range(pattern.entries()).next() {
            return Some(Place::Filed(serial));
        }
        let near = self.queue.iter().take(NEAR).position(|&(label, _)| pattern.accepts(label));
        if near.is_some() || self.queue.len() <= NEAR {
            return near.map(Place::Queued);
        }
        for (label, message) in self.queue.drain(..) {
            self.serial += 1;
            self.index.extend(label.patterns().map(|pattern| (pattern, self.serial)));
            self.filed.insert(self.serial, (label, message));
        }
        self.search(pattern)
    }

    pub(crate) fn into_messages(self) -> impl Iterator<Item = (Label, M)> {
        self.filed.into_values().chain(self.queue)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_queues_agree_with_a_search_from_the_front() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let (mut receives, mut messages) = (Vec::<(Label, OpId)>::new(), Vec::<(Label, u64)>::new());
            let (variety, wildness) = (rng.u32(1..12), rng.u8(..120));
            for step in 0..2000 {
                let context = if rng.bool() { Context::WORLD } else { Context::ALONE };
                let label = Label { context, rank: rng.u32(..variety), tag: rng.u32(..variety) };
                // Now receives run ahead, and now messages do.
                if rng.u8(..4) < if step / 200 % 2 == 0 { 1 } else { 3 } {
                    let expected =
                        receives.iter().position(|(it, _)| it.accepts(label)).map(|at| receives.remove(at).1);
                    assert_eq!(posted.take(label), expected);
                    expected.is_none().then(|| (messages.push((label, step)), unexpected.push(label, step)));
                } else if rng.u8(..16) == 0 && !receives.is_empty() {
                    let (pattern, receive) = receives.remove(rng.usize(..receives.len()));
                    posted.remove(pattern, receive.0);
                } else {
                    let pattern = if rng.u8(..) < wildness { label.patterns()[rng.usize(..4)] } else { label };
                    let expected =
                        messages.iter().position(|&(it, _)| pattern.accepts(it)).map(|at| messages.remove(at));
                    assert!(rng.bool() || unexpected.peek(pattern) == expected.as_ref());
                    assert_eq!(unexpected.take(pattern), expected);
                    let id = OpId(posted.next_serial());
                    expected.is_none().then(|| (receives.push((pattern, id)), posted.push(pattern, id)));
                }
            }
        }
    }
}
