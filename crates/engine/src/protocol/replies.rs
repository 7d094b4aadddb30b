//! The target's side: the answers that it owes, in the order of their requests.

use std::collections::VecDeque;

use nearwire_core::MAX_SEND;
use nearwire_core::provider::Selection;

use super::Violation;
use super::order::{ATOMIC_COST, Answer, BUDGET, Sizes, Stream, Stretch, cost};

#[derive(Debug)]
enum Reply {
    Ready(Answer),
    /// Its bytes are packed only as the link takes them.
    Get(Stretch),
}

#[derive(Debug, Default)]
pub(crate) struct Replies {
    owed: VecDeque<Reply>,
    /// What their requests cost. Puts are free, since a run of them shares one answer.
    spent: usize,
}

impl Replies {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.owed.is_empty()
    }

    #[inline]
    pub(crate) fn on_stored(&mut self) {
        match self.owed.back_mut() {
            Some(Reply::Ready(Answer::Stored(count))) => *count += 1,
            _ => self.owed.push_back(Reply::Ready(Answer::Stored(1))),
        }
    }

    pub(crate) fn on_get(&mut self, stretch: Stretch) -> Result<(), Violation> {
        self.owe(stretch.cost, Reply::Get(stretch))
    }

    pub(crate) fn on_atomic(&mut self, answer: Answer) -> Result<(), Violation> {
        self.owe(ATOMIC_COST, Reply::Ready(answer))
    }

    fn owe(&mut self, price: usize, reply: Reply) -> Result<(), Violation> {
        self.spent += price;
        self.owed.push_back(reply);
        if self.spent > BUDGET + cost(MAX_SEND) { Err(Violation("it asked for more than its budget")) } else { Ok(()) }
    }

    /// Writes one frame. Returns false if it is for a get whose bytes `find` no longer gives.
    #[inline]
    pub(crate) fn write_next<R>(
        &mut self,
        stream: &mut impl Stream,
        sizes: Sizes,
        regions: &R,
        find: impl for<'a> FnOnce(&'a R, &'a Stretch) -> Option<Selection<'a>>,
    ) -> bool {
        let refund = match self.owed.front_mut() {
            None => return true,
            Some(Reply::Ready(answer)) => {
                stream.answer(*answer, |_| {});
                if matches!(answer, Answer::Stored(_)) { 0 } else { ATOMIC_COST }
            }
            Some(Reply::Get(stretch)) => {
                let Some(source) = find(regions, stretch) else { return false };
                let len = stretch.bytes.len().min(sizes.data);
                let refund = if len == stretch.bytes.len() { stretch.cost } else { 0 };
                stream.answer(Answer::Data { len, refund }, |data| source.pack(stretch.bytes.start, data));
                stretch.bytes.start += len;
                if !stretch.bytes.is_empty() {
                    return true;
                }
                refund
            }
        };
        self.spent -= refund;
        self.owed.pop_front();
        true
    }
}
