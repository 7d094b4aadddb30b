//! Reductions.
//!
//! The first few ranks pair off, so that a power of two remain. Those combine with partners 1, 2, 4 and so on away, the lower
//! ranks' elements always on the left. Every algorithm here brackets them in just that way, whatever the size and the root.

use std::ops::Range;

use nearwire_core::{Endpoint, Result};
use zerocopy::IntoBytes;

use super::{Round, expect_len};
use crate::{BulkReduction, Comm, Element};

/// From this many bytes, partners each take half of what is left and share the results afterwards. That is twice the steps, but
/// each element is sent twice and combined once, whatever the number of ranks.
const HALVED_FROM: usize = 16 << 10;

/// The ranks that remain once some have paired off.
#[derive(Clone, Copy)]
struct Core {
    size: usize,
    /// So many pairs there are. The odd rank of each stands for both.
    pairs: usize,
}

impl Core {
    #[inline]
    fn of(ranks: usize) -> Self {
        let size = 1 << ranks.ilog2();
        Self { size, pairs: ranks - size }
    }

    #[inline]
    fn seat(self, rank: usize) -> usize {
        if rank < 2 * self.pairs { rank / 2 } else { rank - self.pairs }
    }

    #[inline]
    fn rank(self, seat: usize) -> usize {
        if seat < self.pairs { 2 * seat + 1 } else { seat + self.pairs }
    }
}

/// Where a rank's elements are, and where its results go.
struct Operands<'a, T, R> {
    /// Until the first step has combined them into `results`. Absent if they start there.
    own: Option<&'a [T]>,
    results: &'a mut [T],
    reduction: R,
}

impl<T: Element, R: BulkReduction<T>> Operands<'_, T, R> {
    #[inline(always)]
    fn current(&self) -> &[T] {
        self.own.unwrap_or(self.results)
    }

    /// Sends one range to a rank, if there is one to send, and combines another with what that rank sends.
    #[inline(always)]
    fn meet<E: Endpoint>(
        &mut self,
        round: &Round<'_, E>,
        other: usize,
        given: Option<Range<usize>>,
        kept: Range<usize>,
    ) -> Result<()> {
        let (is_lower, reduction) = (round.rank < other, &self.reduction);
        match self.own.take() {
            Some(own) => {
                round.trade(other, given.map(|given| &own[given]), &mut self.results[kept.clone()])?;
                reduction.combine_all(&mut self.results[kept.clone()], &own[kept], !is_lower);
                Ok(())
            }
            None => round.with_scratch(
                kept.len(),
                #[inline(always)]
                |theirs| {
                    round.trade(other, given.map(|given| &self.results[given]), theirs)?;
                    reduction.combine_all(&mut self.results[kept], theirs, is_lower);
                    Ok(())
                },
            ),
        }
    }
}

/// The half of `range` that a seat keeps at the step with this bit, and the half that it gives up.
fn halves(range: Range<usize>, width: usize, seat: usize, bit: usize) -> [Range<usize>; 2] {
    let middle = range.start + range.len() / width / 2 * width;
    if seat & bit == 0 { [range.start..middle, middle..range.end] } else { [middle..range.end, range.start..middle] }
}

impl<E: Endpoint> Round<'_, E> {
    #[inline(always)]
    fn trade<T: Element>(&self, other: usize, given: Option<&[T]>, room: &mut [T]) -> Result<()> {
        match given {
            Some(given) => self.exchange(other, given.as_bytes(), other, room.as_mut_bytes()),
            None => self.receive(other, room.as_mut_bytes()),
        }
    }

    /// Leaves the results on the `root`, or with none on every rank.
    #[inline(always)]
    fn reduce<T: Element>(
        &self,
        root: Option<usize>,
        mut operands: Operands<'_, T, impl BulkReduction<T>>,
    ) -> Result<()> {
        let (core, all) = (Core::of(self.size), 0..operands.results.len());
        let is_wanted_by = |rank: usize| root.is_none_or(|root| root == rank);
        let is_paired = self.rank < 2 * core.pairs;
        if is_paired && self.rank.is_multiple_of(2) {
            self.send(self.rank + 1, operands.current().as_bytes())?;
            return if is_wanted_by(self.rank) {
                self.receive(self.rank + 1, operands.results.as_mut_bytes())
            } else {
                Ok(())
            };
        }
        if is_paired {
            operands.meet(self, self.rank - 1, None, all.clone())?;
        }
        let (seat, goal) = (core.seat(self.rank), root.map(|root| core.seat(root)));
        if size_of_val(operands.results) >= HALVED_FROM {
            self.reduce_by_halves(core, goal, &mut operands, 1, all)?;
        } else {
            for bit in (0..core.size.ilog2()).map(|power| 1 << power) {
                let other = core.rank(seat ^ bit);
                match goal {
                    Some(goal) if (seat ^ goal) & bit != 0 => return self.send(other, operands.current().as_bytes()),
                    _ => operands.meet(self, other, goal.is_none().then(|| all.clone()), all.clone())?,
                }
            }
        }
        if let Some(own) = operands.own {
            operands.results.copy_from_slice(own);
        }
        if is_paired && is_wanted_by(self.rank - 1) {
            self.send(self.rank - 1, operands.results.as_bytes())
        } else {
            Ok(())
        }
    }

    /// Reduces `range` with the partners from `bit` on. Returns whether this rank has the results for all of it.
    #[inline(never)]
    fn reduce_by_halves<T: Element>(
        &self,
        core: Core,
        goal: Option<usize>,
        operands: &mut Operands<'_, T, impl BulkReduction<T>>,
        bit: usize,
        range: Range<usize>,
    ) -> Result<bool> {
        if bit == core.size {
            return Ok(true);
        }
        let seat = core.seat(self.rank);
        let (other, [kept, given]) = (core.rank(seat ^ bit), halves(range, operands.reduction.width(), seat, bit));
        operands.meet(self, other, Some(given.clone()), kept.clone())?;
        if !self.reduce_by_halves(core, goal, operands, 2 * bit, kept.clone())? {
            return Ok(false);
        }
        let (low, high) = operands.results.split_at_mut(kept.start.max(given.start));
        let (kept, given) = if seat & bit == 0 {
            (&mut low[kept], &mut high[..given.len()])
        } else {
            (&mut high[..kept.len()], &mut low[given])
        };
        match goal {
            None => self.exchange(other, kept.as_bytes(), other, given.as_mut_bytes()).map(|()| true),
            Some(goal) if (seat ^ goal) & bit == 0 => self.receive(other, given.as_mut_bytes()).map(|()| true),
            Some(_) => self.send(other, kept.as_bytes()).map(|()| false),
        }
    }

    /// After each step, `results` covers twice as many ranks below this one.
    fn scan<T: Element>(&self, results: &mut [T], reduction: &impl BulkReduction<T>) -> Result<()> {
        self.with_scratch(results.len(), |lower: &mut [T]| {
            for steps in self.distances() {
                let (to, from) = (Some(self.rank + steps).filter(|&to| to < self.size), self.rank.checked_sub(steps));
                match (to, from) {
                    (Some(to), Some(from)) => self.exchange(to, results.as_bytes(), from, lower.as_mut_bytes())?,
                    (Some(to), None) => self.send(to, results.as_bytes())?,
                    (None, Some(from)) => self.receive(from, lower.as_mut_bytes())?,
                    (None, None) => {}
                }
                from.inspect(|_| reduction.combine_all(results, lower, false));
            }
            Ok(())
        })
    }
}

impl<E: Endpoint> Comm<E> {
    /// Combines the `data` of all ranks, element by element, into every rank's `results`.
    #[inline]
    pub fn allreduce<T: Element>(&self, data: &[T], results: &mut [T], reduction: impl BulkReduction<T>) -> Result<()> {
        self.collective("allreduce", (data.len(), size_of::<T>()), |round| {
            expect_len("the buffer of results", results.len(), data.len())?;
            round.reduce(None, Operands { own: Some(data), results, reduction })
        })
    }

    /// Like [`allreduce`](Self::allreduce), with one buffer for both.
    #[inline]
    pub fn allreduce_in_place<T: Element>(&self, data: &mut [T], reduction: impl BulkReduction<T>) -> Result<()> {
        let terms = (data.len(), size_of::<T>());
        self.collective("allreduce_in_place", terms, |round| {
            round.reduce(None, Operands { own: None, results: data, reduction })
        })
    }

    /// Like [`allreduce`](Self::allreduce), into the root's `results`. Elsewhere those are not used.
    pub fn reduce<T: Element>(
        &self,
        root: usize,
        data: &[T],
        results: &mut [T],
        reduction: impl BulkReduction<T>,
    ) -> Result<()> {
        self.collective("reduce", (root, data.len(), size_of::<T>()), |round| {
            round.reduce_to(root, Some(data), results, reduction)
        })
    }

    /// Like [`reduce`](Self::reduce), where the root's `data` becomes the results. Other ranks' stays as it is.
    pub fn reduce_in_place<T: Element>(
        &self,
        root: usize,
        data: &mut [T],
        reduction: impl BulkReduction<T>,
    ) -> Result<()> {
        self.collective("reduce_in_place", (root, data.len(), size_of::<T>()), |round| match round.rank == root {
            true => round.reduce_to(root, None, data, reduction),
            false => round.reduce_to(root, Some(data), &mut [], reduction),
        })
    }

    /// Gives each rank the combination of the `data` of all ranks up to its own.
    pub fn scan<T: Element>(&self, data: &[T], results: &mut [T], reduction: impl BulkReduction<T>) -> Result<()> {
        self.collective("scan", (data.len(), size_of::<T>()), |round| {
            expect_len("the buffer of results", results.len(), data.len())?;
            results.copy_from_slice(data);
            round.scan(results, &reduction)
        })
    }

    /// Like [`scan`](Self::scan), with one buffer for both.
    pub fn scan_in_place<T: Element>(&self, data: &mut [T], reduction: impl BulkReduction<T>) -> Result<()> {
        self.collective("scan_in_place", (data.len(), size_of::<T>()), |round| round.scan(data, &reduction))
    }
}

impl<E: Endpoint> Round<'_, E> {
    fn reduce_to<T: Element>(
        &self,
        root: usize,
        own: Option<&[T]>,
        results: &mut [T],
        reduction: impl BulkReduction<T>,
    ) -> Result<()> {
        self.comm.group.checked(root)?;
        let count = own.map_or(results.len(), <[T]>::len);
        if self.rank != root {
            return self.with_scratch(count, |results| self.reduce(Some(root), Operands { own, results, reduction }));
        }
        expect_len("the root's buffer of results", results.len(), count)?;
        self.reduce(Some(root), Operands { own, results, reduction })
    }
}
