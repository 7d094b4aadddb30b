//! Collectives in which every rank gets something from every other: allgather and all-to-all.

use std::ops::Range;

use nearwire_core::{Endpoint, Result};
use zerocopy::IntoBytes;

use super::{Round, even, expect_len, expect_parts, parts, split};
use crate::{Comm, Element};

/// From this many bytes for each rank, an allgather goes round the ring, with no copy but the messages.
const RING_FROM: usize = 32 << 10;
/// Below this many for each pair, an all-to-all takes logarithmic steps, though each part then travels several times.
const BUNDLED_BELOW: usize = 512;
/// How many pairs of an all-to-all are under way at once.
const PAIRS_AT_ONCE: usize = 16;

impl<E: Endpoint> Round<'_, E> {
    /// Passes every part round the ring. This rank starts with part `own`, and the next rank with the next. A `root` has
    /// them all already, and its memory is not written.
    pub(super) fn circulate(&self, mut parts: Vec<&mut [u8]>, own: usize, root: Option<usize>) -> Result<()> {
        let (next, previous) = self.neighbours(1 % self.size);
        for step in 1..self.size {
            let [known, new] =
                parts.get_disjoint_mut([step - 1, step].map(|it| (own + it) % self.size)).expect("they differ");
            match root {
                Some(root) if root == self.rank => self.send(previous, known)?,
                Some(root) if root == previous => self.receive(next, new)?,
                _ => self.exchange(previous, known, next, new)?,
            }
        }
        Ok(())
    }

    /// This rank's part is in place already.
    fn allgather(&self, all: &mut [u8], parts: &[Range<usize>]) -> Result<()> {
        if self.size <= 2 || all.len() / self.size >= RING_FROM {
            return self.circulate(split(all, parts), self.rank, None);
        }
        // With its own part first, what a rank has is always one piece, which doubles with each step.
        let (shift, total) = (parts[self.rank].start, all.len());
        let start = |nth: usize| {
            parts.get(self.rank + nth).map_or_else(|| total + parts[self.rank + nth - self.size].start, |it| it.start)
                - shift
        };
        all.rotate_left(shift);
        for steps in self.distances() {
            let ((from, to), count) = (self.neighbours(steps), steps.min(self.size - steps));
            let (known, unknown) = all.split_at_mut(start(steps));
            self.exchange(to, &known[..start(count)], from, &mut unknown[..start(steps + count) - start(steps)])?;
        }
        all.rotate_right(shift);
        Ok(())
    }

    fn all_to_all_directly(
        &self,
        data: &[u8],
        sent: &[Range<usize>],
        into: &mut [u8],
        received: &[Range<usize>],
    ) -> Result<()> {
        let mut rooms = split(into, received);
        rooms[self.rank].copy_from_slice(&data[sent[self.rank].clone()]);
        for first in (1..self.size).step_by(PAIRS_AT_ONCE) {
            let pairs = (first..self.size.min(first + PAIRS_AT_ONCE)).map(|steps| self.neighbours(steps));
            let sends = pairs.clone().map(|(to, _)| (to, &data[sent[to].clone()]));
            self.all(sends, pairs.map(|(_, from)| (from, std::mem::take(&mut rooms[from]))))?;
        }
        Ok(())
    }

    /// A part that has `n` ranks to go takes one step for each bit of `n`, together with all others that have that bit.
    fn all_to_all_in_bundles(&self, data: &[u8], into: &mut [u8], len: usize) -> Result<()> {
        self.with_scratch(2 * data.len(), |scratch: &mut [u8]| {
            let (parts, bundles) = scratch.split_at_mut(data.len());
            parts.copy_from_slice(data);
            parts.rotate_left(self.rank * len);
            for steps in self.distances() {
                let ((to, from), moving) = (self.neighbours(steps), (0..self.size).filter(|nth| nth & steps != 0));
                let (bundle, arrived) =
                    bundles[..2 * moving.clone().count() * len].split_at_mut(moving.clone().count() * len);
                let places =
                    || moving.clone().zip(0..).map(|(nth, at)| (nth * len..(nth + 1) * len, at * len..(at + 1) * len));
                places().for_each(|(part, place)| bundle[place].copy_from_slice(&parts[part]));
                self.exchange(to, bundle, from, arrived)?;
                places().for_each(|(part, place)| parts[part].copy_from_slice(&arrived[place]));
            }
            for nth in 0..self.size {
                into[self.neighbours(nth).1 * len..][..len].copy_from_slice(&parts[nth * len..][..len]);
            }
            Ok(())
        })
    }

    fn all_to_all<T: Element>(&self, data: &[T], into: &mut [T]) -> Result<()> {
        expect_parts("what is sent", data.len(), self.size)?;
        expect_len("the receive buffer", into.len(), data.len())?;
        let (data, into, len) = (data.as_bytes(), into.as_mut_bytes(), size_of_val(data) / self.size);
        if self.size > 4 && len < BUNDLED_BELOW {
            return self.all_to_all_in_bundles(data, into, len);
        }
        let parts = even(self.size, len);
        self.all_to_all_directly(data, &parts, into, &parts)
    }
}

impl<E: Endpoint> Comm<E> {
    /// Gives every rank the `data` of every rank, in their order.
    pub fn allgather<T: Element>(&self, data: &[T], all: &mut [T]) -> Result<()> {
        self.collective("allgather", size_of_val(data), |round| {
            expect_len("the buffer of all parts", all.len(), round.size * data.len())?;
            all[round.rank * data.len()..][..data.len()].copy_from_slice(data);
            round.allgather(all.as_mut_bytes(), &even(round.size, size_of_val(data)))
        })
    }

    /// Like [`allgather`](Self::allgather), where this rank's part of `all` is its data.
    pub fn allgather_in_place<T: Element>(&self, all: &mut [T]) -> Result<()> {
        let len = size_of_val(all) / self.size();
        self.collective("allgather_in_place", len, |round| {
            expect_parts("the buffer of all parts", all.len(), round.size)?;
            round.allgather(all.as_mut_bytes(), &even(round.size, len))
        })
    }

    /// Like [`allgather`](Self::allgather), where rank `i` has `counts[i]` elements.
    pub fn allgather_varying<T: Element>(&self, data: &[T], all: &mut [T], counts: &[usize]) -> Result<()> {
        self.collective("allgather_varying", (counts, size_of::<T>()), |round| {
            let (parts, all) = (parts(counts, round.size, all)?, all.as_mut_bytes());
            expect_len("this rank's part", data.len(), counts[round.rank])?;
            all[parts[round.rank].clone()].copy_from_slice(data.as_bytes());
            round.allgather(all, &parts)
        })
    }

    /// Cuts `data` into a part for each rank, and fills `into` with the part that each rank has for this one.
    pub fn all_to_all<T: Element>(&self, data: &[T], into: &mut [T]) -> Result<()> {
        self.collective("all_to_all", size_of_val(data), |round| round.all_to_all(data, into))
    }

    /// Like [`all_to_all`](Self::all_to_all), with one buffer for both.
    pub fn all_to_all_in_place<T: Element>(&self, data: &mut [T]) -> Result<()> {
        self.collective("all_to_all_in_place", size_of_val(data), |round| {
            round.with_scratch(data.len(), |copy| {
                copy.copy_from_slice(data);
                round.all_to_all(copy, data)
            })
        })
    }

    /// Like [`all_to_all`](Self::all_to_all), where rank `i` is sent `sent[i]` elements, and sends `received[i]`.
    pub fn all_to_all_varying<T: Element>(
        &self,
        data: &[T],
        sent: &[usize],
        into: &mut [T],
        received: &[usize],
    ) -> Result<()> {
        self.collective("all_to_all_varying", size_of::<T>(), |round| {
            let (sent_parts, received_parts) = (parts(sent, round.size, data)?, parts(received, round.size, into)?);
            expect_len("the part that a rank sends itself", sent[round.rank], received[round.rank])?;
            round.all_to_all_directly(data.as_bytes(), &sent_parts, into.as_mut_bytes(), &received_parts)
        })
    }
}
