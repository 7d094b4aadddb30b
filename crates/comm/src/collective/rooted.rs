//! Collectives between one rank and all: broadcast, gather and scatter, on a binomial tree.

use std::ops::Range;

use nearwire_core::{Endpoint, Result};
use zerocopy::IntoBytes;

use super::{Round, even, expect_len, parts, split};
use crate::{Comm, Element};

/// From this many bytes for each rank, a broadcast is a scatter and an allgather, in which no rank sends all of it twice.
const SCATTERED_FROM: usize = 64 << 10;
/// From this many, a part goes straight between its rank and the root. Copying it on through the tree would cost more than
/// the steps that that saves.
const DIRECT_FROM: usize = 8 << 10;

/// This rank's place in a tree whose ranks are numbered from its root. Each subtree has consecutive numbers.
struct Tree {
    root: usize,
    size: usize,
    /// This rank, and those below it.
    own: Range<usize>,
}

impl Tree {
    fn new<E: Endpoint>(round: &Round<'_, E>, root: usize) -> Result<Self> {
        round.comm.group.checked(root)?;
        let (size, number) = (round.size, (round.rank + round.size - root) % round.size);
        let reach = if number == 0 { size } else { 1 << number.trailing_zeros() };
        Ok(Self { root, size, own: number..size.min(number + reach) })
    }

    fn rank(&self, number: usize) -> usize {
        (number + self.root) % self.size
    }

    fn parent(&self) -> Option<usize> {
        self.own.start.checked_sub(1).map(|before| self.rank(self.own.start & before))
    }

    /// Each child's rank and subtree, the smallest first.
    fn children(&self) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> {
        let Range { start, end } = self.own;
        let widths = (0..self.own.len().next_power_of_two().ilog2()).map(|power| 1 << power);
        widths.map(move |width| (self.rank(start + width), start + width..end.min(start + 2 * width)))
    }

    /// Where a subtree's parts of `len` bytes each are among this rank's.
    fn among_own(&self, subtree: Range<usize>, len: usize) -> Range<usize> {
        (subtree.start - self.own.start) * len..(subtree.end - self.own.start) * len
    }
}

impl<E: Endpoint> Round<'_, E> {
    /// Passes the bytes that `place` gives for each subtree down the tree.
    fn descend(&self, tree: &Tree, bytes: &mut [u8], place: impl Fn(Range<usize>) -> Range<usize>) -> Result<()> {
        tree.parent().map(|parent| self.receive(parent, &mut bytes[place(tree.own.clone())])).transpose()?;
        let mut sends = tree.children().rev().map(|(child, subtree)| (child, &bytes[place(subtree)]));
        if bytes.len() < DIRECT_FROM {
            sends.try_for_each(|(child, bytes)| self.send(child, bytes))
        } else {
            self.all(sends, [])
        }
    }

    /// Passes parts of `len` bytes up the tree. `bytes` has room for this rank's subtree, and starts with its own.
    fn ascend(&self, tree: &Tree, bytes: &mut [u8], len: usize) -> Result<()> {
        tree.children()
            .try_for_each(|(child, subtree)| self.receive(child, &mut bytes[tree.among_own(subtree, len)]))?;
        tree.parent().map_or(Ok(()), |parent| self.send(parent, bytes))
    }

    fn gather_directly(&self, root: usize, own: &[u8], all: &mut [u8], parts: &[Range<usize>]) -> Result<()> {
        if self.rank != root {
            return self.send(root, own);
        }
        all[parts[root].clone()].copy_from_slice(own);
        self.all([], (0..).zip(split(all, parts)).filter(|&(rank, _)| rank != root))
    }

    fn scatter_directly(&self, root: usize, all: &[u8], parts: &[Range<usize>], own: &mut [u8]) -> Result<()> {
        if self.rank != root {
            return self.receive(root, own);
        }
        own.copy_from_slice(&all[parts[root].clone()]);
        self.all((0..).zip(parts).filter(|&(rank, _)| rank != root).map(|(rank, part)| (rank, &all[part.clone()])), [])
    }
}

impl<E: Endpoint> Comm<E> {
    /// Gives every rank the root's `data`, which is only read.
    pub fn broadcast<T: Element>(&self, root: usize, data: &mut [T]) -> Result<()> {
        let bytes = data.as_mut_bytes();
        let len = bytes.len();
        self.collective("broadcast", (root, len), |round| {
            let tree = Tree::new(round, root)?;
            if round.size <= 2 || len / round.size < SCATTERED_FROM {
                return round.descend(&tree, bytes, |_| 0..len);
            }
            let start = |number: usize| len.min(number * len.div_ceil(round.size).next_multiple_of(64));
            round.descend(&tree, bytes, |subtree| start(subtree.start)..start(subtree.end))?;
            let parts = Vec::from_iter((0..round.size).map(|number| start(number)..start(number + 1)));
            round.circulate(split(bytes, &parts), tree.own.start, Some(root))
        })
    }

    /// Brings every rank's `data` to the root's `all`, in the order of the ranks. Elsewhere `all` is not used.
    pub fn gather<T: Element>(&self, root: usize, data: &[T], all: &mut [T]) -> Result<()> {
        let (own, len) = (data.as_bytes(), size_of_val(data));
        self.collective("gather", (root, len), |round| {
            let tree = Tree::new(round, root)?;
            (round.rank == root)
                .then(|| expect_len("the root's buffer", all.len(), round.size * data.len()))
                .transpose()?;
            let all = all.as_mut_bytes();
            if len >= DIRECT_FROM {
                round.ascend(&tree, &mut [], 0)?;
                return round.gather_directly(root, own, all, &even(round.size, len));
            }
            round.with_scratch(tree.own.len() * len, |subtree: &mut [u8]| {
                subtree[..len].copy_from_slice(own);
                round.ascend(&tree, subtree, len)?;
                if round.rank == root {
                    all.copy_from_slice(subtree);
                    all.rotate_right(root * len);
                }
                Ok(())
            })
        })
    }

    /// Like [`gather`](Self::gather), where rank `i` has `counts[i]` elements. Only the root's `counts` are used.
    pub fn gather_varying<T: Element>(&self, root: usize, data: &[T], all: &mut [T], counts: &[usize]) -> Result<()> {
        self.collective("gather_varying", root, |round| {
            let parts = round.parts_at(root, counts, all, data.len())?;
            round.gather_directly(root, data.as_bytes(), all.as_mut_bytes(), &parts)
        })
    }

    /// Deals the root's `all` out, in the order of the ranks. Elsewhere `all` is not used.
    pub fn scatter<T: Element>(&self, root: usize, all: &[T], into: &mut [T]) -> Result<()> {
        let len = size_of_val(into);
        self.collective("scatter", (root, len), |round| {
            let tree = Tree::new(round, root)?;
            (round.rank == root)
                .then(|| expect_len("the root's buffer", all.len(), round.size * into.len()))
                .transpose()?;
            let (all, own) = (all.as_bytes(), into.as_mut_bytes());
            if len >= DIRECT_FROM {
                round.descend(&tree, &mut [], |_| 0..0)?;
                return round.scatter_directly(root, all, &even(round.size, len), own);
            }
            round.with_scratch(tree.own.len() * len, |subtree: &mut [u8]| {
                if round.rank == root {
                    subtree.copy_from_slice(all);
                    subtree.rotate_left(root * len);
                }
                round.descend(&tree, subtree, |below| tree.among_own(below, len))?;
                own.copy_from_slice(&subtree[..len]);
                Ok(())
            })
        })
    }

    /// Like [`scatter`](Self::scatter), where rank `i` gets `counts[i]` elements. Only the root's `counts` are used.
    pub fn scatter_varying<T: Element>(&self, root: usize, all: &[T], counts: &[usize], into: &mut [T]) -> Result<()> {
        self.collective("scatter_varying", root, |round| {
            let parts = round.parts_at(root, counts, all, into.len())?;
            round.scatter_directly(root, all.as_bytes(), &parts, into.as_mut_bytes())
        })
    }
}

impl<E: Endpoint> Round<'_, E> {
    /// The root's parts, of which its own must have `own` elements. Other ranks have none.
    fn parts_at<T>(&self, root: usize, counts: &[usize], all: &[T], own: usize) -> Result<Vec<Range<usize>>> {
        self.comm.group.checked(root)?;
        if self.rank != root {
            return Ok(Vec::new());
        }
        let parts = parts(counts, self.size, all)?;
        expect_len("the root's own part", own, counts[root]).map(|()| parts)
    }
}
