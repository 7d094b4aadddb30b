//! Operations in which every rank of a communicator takes part.
//!
//! Their messages have a context of their own, and a tag that is a digest of what the sender thinks is being done. Every
//! algorithm of one collective starts with the same exchanges, whatever size it is chosen for. So ranks that disagree on
//! a size are sure to meet, and the one that notices spoils the communicator for all.

mod barrier;
mod exchange;
mod reduce;
mod rooted;

use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use nearwire_core::{Buffer, Endpoint, Error, Result};
use rustc_hash::FxBuildHasher;
use zerocopy::FromBytes;

use crate::matching::{ANY, Label};
use crate::node::{Arrived, Node};
use crate::point::Borrowing;
use crate::{Comm, Element, MAX_TAG, Status};

/// One call of a collective, on one rank.
struct Round<'c, E: Endpoint> {
    comm: &'c Comm<E>,
    name: &'static str,
    digest: u32,
    rank: usize,
    size: usize,
}

impl<E: Endpoint> Comm<E> {
    /// Runs a collective on whose `terms` all ranks must agree.
    #[inline(always)]
    fn collective<T>(
        &self,
        name: &'static str,
        terms: impl Hash,
        run: impl FnOnce(&Round<'_, E>) -> Result<T>,
    ) -> Result<T> {
        // A form in place is the same collective.
        let kind = name.as_bytes().strip_suffix(b"_in_place").unwrap_or(name.as_bytes());
        let digest = (FxBuildHasher.hash_one((kind, terms)) >> 7) as u32 & MAX_TAG;
        self.call(
            name,
            #[inline(always)]
            || {
                self.node().state.communicators.check(self.context)?;
                run(&Round { comm: self, name, digest, rank: self.rank(), size: self.size() })
                    .map_err(|error| self.node().spoil(self.context, name, error))
            },
        )
    }
}

impl<E: Endpoint> Round<'_, E> {
    #[inline(always)]
    fn label(&self, rank: usize, tag: u32) -> Result<Label> {
        Ok(Label { context: self.comm.context.collective(), rank: self.comm.group.checked(rank)? as u32, tag })
    }

    #[inline]
    fn send(&self, to: usize, bytes: &[u8]) -> Result<()> {
        let node = &mut *self.comm.node();
        Borrowing(node).send(self.label(to, self.digest)?, bytes, false).map_err(|error| self.fail(node, to, error))
    }

    #[inline(always)]
    fn receive(&self, from: usize, room: &mut [u8]) -> Result<()> {
        let (pattern, len) = (self.label(from, self.digest)?, room.len());
        let arrived = Borrowing(&mut self.comm.node()).receive_quickly(pattern, room, 1);
        if arrived.is_some_and(|it| it.len == len) { Ok(()) } else { self.receive_slowly(from, room, arrived) }
    }

    #[inline(never)]
    fn receive_slowly(&self, from: usize, room: &mut [u8], arrived: Option<Arrived>) -> Result<()> {
        let (node, pattern, len) = (&mut *self.comm.node(), self.label(from, ANY)?, room.len());
        let outcome = arrived.map_or_else(|| Borrowing(node).receive(pattern, room), Ok);
        self.judge(node, from, len, outcome).map(drop)
    }

    #[inline(always)]
    fn exchange(&self, to: usize, bytes: &[u8], from: usize, room: &mut [u8]) -> Result<()> {
        let is_sent = self.comm.node().send_quickly(self.label(to, self.digest)?, bytes);
        if is_sent { self.receive(from, room) } else { self.exchange_slowly(to, bytes, from, room) }
    }

    #[inline(never)]
    fn exchange_slowly(&self, to: usize, bytes: &[u8], from: usize, room: &mut [u8]) -> Result<()> {
        let (node, len) = (&mut *self.comm.node(), room.len());
        let (send, receive) = ((self.label(to, self.digest)?, bytes), (self.label(from, ANY)?, room));
        let outcome = Borrowing(node).exchange(send, receive, |node, outcome| self.judge(node, from, len, outcome));
        outcome.map(drop).map_err(|error| self.fail(node, to, error))
    }

    /// Sends and receives all at once, each to or from another rank.
    fn all<'a>(
        &self,
        sends: impl IntoIterator<Item = (usize, &'a [u8])>,
        receives: impl IntoIterator<Item = (usize, &'a mut [u8])>,
    ) -> Result<()> {
        let fail = |rank| move |error| self.fail(&mut self.comm.node(), rank, error);
        let (outcome, _) = self.comm.run_scope(|scope| {
            let (mut sent, mut awaited) = (Vec::new(), Vec::new());
            for (to, bytes) in sends {
                sent.push((to, scope.start_send(self.label(to, self.digest)?, bytes, false).map_err(fail(to))?));
            }
            for (from, room) in receives {
                awaited.push((
                    from,
                    room.len(),
                    scope.start_receive(self.label(from, ANY)?, room).map_err(fail(from))?,
                ));
            }
            for (from, len, request) in awaited {
                let outcome =
                    request.finish().map(|(Status { tag, bytes, .. }, _)| Arrived { rank: 0, tag, len: bytes });
                self.judge(&mut self.comm.node(), from, len, outcome)?;
            }
            sent.into_iter().try_for_each(|(to, request)| request.finish().map(drop).map_err(fail(to)))
        });
        outcome
    }

    #[inline(always)]
    fn judge(&self, node: &mut Node<E>, from: usize, len: usize, outcome: Result<Arrived>) -> Result<Arrived> {
        match outcome {
            Ok(arrived) if (arrived.tag, arrived.len) == (self.digest, len) => Ok(arrived),
            outcome => Err(self.fail(node, from, outcome.err().unwrap_or(Error::Declined))),
        }
    }

    /// Spreads the cause before anything is cancelled, so that no rank takes a cancellation for the cause.
    #[cold]
    fn fail(&self, node: &mut Node<E>, other: usize, error: Error) -> Error {
        let Self { rank, name, .. } = self;
        let cause = match error {
            Error::Truncated { .. } | Error::Declined => Error::invalid(format_args!(
                "ranks {rank} and {other} disagree on {name}: its size, its root, or that it is next"
            )),
            error => error,
        };
        node.spoil(self.comm.context, name, cause)
    }

    /// The rank `steps` further round the ring, and the one as many back.
    #[inline]
    fn neighbours(&self, steps: usize) -> (usize, usize) {
        ((self.rank + steps) % self.size, (self.rank + self.size - steps) % self.size)
    }

    /// 1, 2, 4 and so on, below the number of ranks.
    #[inline]
    fn distances(&self) -> impl DoubleEndedIterator<Item = usize> + use<E> {
        (0..self.size.next_power_of_two().ilog2()).map(|power| 1 << power)
    }

    /// Lends `work` room for `count` elements, which hold anything.
    #[inline(always)]
    fn with_scratch<T: Element, R>(&self, count: usize, work: impl FnOnce(&mut [T]) -> Result<R>) -> Result<R> {
        /// As in the pool.
        #[repr(align(64))]
        struct Line([u8; 64]);

        fn elements<T: Element>(bytes: &mut [u8], count: usize) -> &mut [T] {
            <[T]>::mut_from_prefix_with_elems(bytes, count).map_err(drop).expect("it is long and aligned enough").0
        }
        let len = count * size_of::<T>();
        let (mut line, mut own, mut pooled) = (Line([0; 64]), Vec::new(), None);
        let room = if align_of::<T>() > 64 || size_of::<T>() == 0 {
            own.resize(count, T::new_zeroed());
            &mut own[..]
        } else if len <= 64 {
            elements(&mut line.0, count)
        } else {
            let spare = self.comm.scratch().pop().filter(|spare| spare.len() >= len);
            elements(pooled.insert(spare.map_or_else(|| Buffer::new(len), Ok)?), count)
        };
        let outcome = work(room);
        // Short ones are kept to save a lock. The pool itself keeps long ones warm, up to its limit.
        pooled.filter(|buffer| buffer.len() <= 1 << 20).into_iter().for_each(|buffer| self.comm.scratch().push(buffer));
        outcome
    }
}

/// Fails unless a slice has the number of elements that the other arguments call for.
fn expect_len(what: &str, len: usize, wanted: usize) -> Result<()> {
    if len == wanted {
        Ok(())
    } else {
        Err(Error::invalid(format_args!("{what} has {len} elements, and must have {wanted}")))
    }
}

fn expect_parts(what: &str, len: usize, ranks: usize) -> Result<()> {
    let uneven =
        || Error::invalid(format_args!("{what} has a length of {len}, which {ranks} ranks cannot share evenly"));
    len.is_multiple_of(ranks).then_some(()).ok_or_else(uneven)
}

/// Where each rank's part of a slice is, if they lie one after another and have these `counts`.
fn parts<T>(counts: &[usize], ranks: usize, whole: &[T]) -> Result<Vec<Range<usize>>> {
    expect_len("the list of counts", counts.len(), ranks)?;
    expect_len("the buffer of all parts", whole.len(), counts.iter().fold(0, |sum, &count| sum.saturating_add(count)))?;
    let mut last = 0..0;
    let next = |count: &usize| {
        last = last.end..last.end + count * size_of::<T>();
        last.clone()
    };
    Ok(counts.iter().map(next).collect())
}

/// Cuts `bytes` into `parts`, which lie one after another.
fn split<'a>(mut bytes: &'a mut [u8], parts: &[Range<usize>]) -> Vec<&'a mut [u8]> {
    parts.iter().map(|part| bytes.split_off_mut(..part.len()).expect("the parts add up")).collect()
}

/// `ranks` parts of `len` bytes each.
fn even(ranks: usize, len: usize) -> Vec<Range<usize>> {
    (0..ranks).map(|rank| rank * len..(rank + 1) * len).collect()
}
