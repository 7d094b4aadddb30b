//! Blocking sends, receives and probes.

#![expect(unsafe_code, reason = "lends a slice to operations, and waits for them before it returns or unwinds")]

use std::cell::RefMut;

use nearwire_core::provider::without_unwinding;
use nearwire_core::{Endpoint, Error, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Comm;
use crate::matching::{ANY, Label};
use crate::node::{Arrived, Memory, Node, Started};

/// The greatest tag.
pub const MAX_TAG: u32 = (1 << 31) - 1;

/// What messages are made of: any plain type with no padding, such as a number, an array, or a struct that derives
/// `zerocopy`'s `FromBytes`, `IntoBytes` and `Immutable`. Its bytes go as they are, so all hosts need the same byte order.
pub trait Element: FromBytes + IntoBytes + Immutable + Copy + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + 'static> Element for T {}

/// The source or the tag that a receive asks for: a number, or `Any`.
///
/// It is not an `Option`, so that a neighbour that is not there cannot be passed by mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted<T> {
    /// Every one.
    Any,
    /// Just this.
    Only(T),
}

impl<T> Wanted<T> {
    #[inline(always)]
    pub(crate) fn only(self) -> Option<T> {
        if let Self::Only(only) = self { Some(only) } else { None }
    }
}

impl<T> From<T> for Wanted<T> {
    #[inline(always)]
    fn from(only: T) -> Self {
        Self::Only(only)
    }
}

/// What is known of a message. For a send, the rank is its destination's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender.
    pub rank: usize,
    /// Its tag.
    pub tag: u32,
    /// Its length.
    pub bytes: usize,
}

impl Status {
    /// How many elements it has, if it has a whole number of them.
    #[inline]
    pub fn count<T>(self) -> Option<usize> {
        self.bytes.is_multiple_of(size_of::<T>()).then(|| self.bytes.checked_div(size_of::<T>()).unwrap_or(0))
    }
}

/// Operations on borrowed memory, which are over before the borrow is.
pub(crate) struct Borrowing<'a, E: Endpoint>(pub(crate) &'a mut Node<E>);

impl<E: Endpoint> Borrowing<'_, E> {
    #[inline(always)]
    pub(crate) fn send(self, label: Label, bytes: &[u8], is_synchronous: bool) -> Result<()> {
        // SAFETY: it is completed here. An unwind on the way aborts the process: see `finish`.
        self.finish(|node| unsafe {
            let started = node.start_send(label, Memory::source(bytes), is_synchronous)?;
            node.complete(started).map(drop)
        })
    }

    /// See [`Node::receive_quickly`].
    #[inline(always)]
    pub(crate) fn receive_quickly(self, pattern: Label, room: &mut [u8], element: usize) -> Option<Arrived> {
        // SAFETY: the node has no use for the memory once that returns. An unwind aborts, as above.
        self.finish(
            #[inline(always)]
            |node| node.receive_quickly(pattern, unsafe { Memory::room(room) }, element),
        )
    }

    #[inline(always)]
    pub(crate) fn receive(self, pattern: Label, room: &mut [u8]) -> Result<Arrived> {
        // SAFETY: as above.
        self.finish(|node| unsafe {
            node.start_receive(pattern, Memory::room(room)).and_then(|started| node.complete(started))
        })
    }

    /// The send starts first, since the other rank is probably waiting for it. It is cancelled if `judge` finds what came wrong.
    #[inline(always)]
    pub(crate) fn exchange(
        self,
        (label, bytes): (Label, &[u8]),
        (pattern, room): (Label, &mut [u8]),
        judge: impl FnOnce(&mut Node<E>, Result<Arrived>) -> Result<Arrived>,
    ) -> Result<Arrived> {
        // SAFETY: as above.
        self.finish(|node| unsafe {
            let send = node.start_send(label, Memory::source(bytes), false)?;
            let received = node.start_receive(pattern, Memory::room(room)).and_then(|started| node.complete(started));
            let received = judge(node, received);
            if let (Err(_), Started::Open(id)) = (&received, send) {
                node.cancel(id, Error::Cancelled);
            }
            let sent = node.complete(send);
            received.and_then(|arrived| sent.and(Ok(arrived)))
        })
    }

    /// Runs `work`, which completes all that it starts, and then sends what that has left queued.
    #[inline(always)]
    fn finish<T>(self, work: impl FnOnce(&mut Node<E>) -> T) -> T {
        let outcome = without_unwinding(
            #[inline(always)]
            || work(self.0),
        );
        self.0.push();
        outcome
    }
}

impl<E: Endpoint> Comm<E> {
    /// Sends `data`, and returns once that may be changed. A message of over 32 KiB waits for its receive; so does any, once
    /// 1 MiB of this rank's messages wait there. The first to a rank waits until that has made some call, to connect.
    #[inline(always)]
    pub fn send<T: Element>(&self, to: usize, tag: u32, data: &[T]) -> Result<()> {
        if let Some((label, mut node)) = self.quickly(Some(to), Some(tag))
            && node.send_quickly(label, data.as_bytes())
        {
            node.push();
            return Ok(());
        }
        self.send_bytes("send", to, tag, data.as_bytes(), false)
    }

    /// Like [`send`](Self::send), but always waits until its receive has matched it.
    pub fn send_sync<T: Element>(&self, to: usize, tag: u32, data: &[T]) -> Result<()> {
        self.send_bytes("send_sync", to, tag, data.as_bytes(), true)
    }

    #[inline(never)]
    fn send_bytes(&self, name: &'static str, to: usize, tag: u32, bytes: &[u8], is_synchronous: bool) -> Result<()> {
        self.call(name, || Borrowing(&mut self.node()).send(self.label(to, tag)?, bytes, is_synchronous))
    }

    /// Receives the oldest message from that rank with that tag, at the start of `into`. Either may be [`Any`](Wanted::Any).
    ///
    /// A message that is longer than `into`, or is not a whole number of elements, is an error, and is gone.
    #[inline(always)]
    pub fn recv<T: Element>(
        &self,
        from: impl Into<Wanted<usize>>,
        tag: impl Into<Wanted<u32>>,
        into: &mut [T],
    ) -> Result<Status> {
        let (from, tag, room) = (from.into().only(), tag.into().only(), into.as_mut_bytes());
        if let Some((pattern, mut node)) = self.quickly(from, tag)
            && let Some(arrived) = Borrowing(&mut node).receive_quickly(pattern, room, size_of::<T>())
        {
            return self.status(arrived, 1);
        }
        self.recv_bytes(from, tag, room, size_of::<T>())
    }

    #[inline(never)]
    fn recv_bytes(&self, from: Option<usize>, tag: Option<u32>, room: &mut [u8], element: usize) -> Result<Status> {
        self.call("recv", || self.status(Borrowing(&mut self.node()).receive(self.pattern(from, tag)?, room)?, element))
    }

    /// Like [`recv`](Self::recv), for a message of any length.
    pub fn recv_vec<T: Element>(
        &self,
        from: impl Into<Wanted<usize>>,
        tag: impl Into<Wanted<u32>>,
    ) -> Result<(Status, Vec<T>)> {
        let Status { rank, tag, bytes } = self.probe(from, tag)?;
        let mut data = vec![T::new_zeroed(); bytes.div_ceil(size_of::<T>().max(1))];
        self.recv(rank, tag, &mut data).map(|status| (status, data))
    }

    /// Sends and receives at once, so that ranks in a ring cannot block each other.
    #[inline]
    pub fn send_recv<S: Element, R: Element>(
        &self,
        to: usize,
        send_tag: u32,
        data: &[S],
        from: impl Into<Wanted<usize>>,
        recv_tag: impl Into<Wanted<u32>>,
        into: &mut [R],
    ) -> Result<Status> {
        let wanted = (from.into(), recv_tag.into());
        let (from, recv_tag) = (wanted.0.only(), wanted.1.only());
        if self.valid_pattern(from, recv_tag).is_some()
            && self
                .quickly(Some(to), Some(send_tag))
                .is_some_and(|(label, mut node)| node.send_quickly(label, data.as_bytes()))
        {
            return self.recv(wanted.0, wanted.1, into);
        }
        self.call("send_recv", || {
            let (label, pattern) = (self.label(to, send_tag)?, self.pattern(from, recv_tag)?);
            let (send, receive) = ((label, data.as_bytes()), (pattern, into.as_mut_bytes()));
            let arrived = Borrowing(&mut self.node()).exchange(send, receive, |_, arrived| arrived);
            self.status(arrived?, size_of::<R>())
        })
    }

    /// Waits for the message that [`recv`](Self::recv) would get, and leaves it there.
    pub fn probe(&self, from: impl Into<Wanted<usize>>, tag: impl Into<Wanted<u32>>) -> Result<Status> {
        self.call("probe", || {
            let (pattern, node) = (self.pattern(from.into().only(), tag.into().only())?, &mut *self.node());
            loop {
                match node.probe(pattern)? {
                    Some(arrived) => return self.status(arrived, 1),
                    None => node.wait(None),
                }
            }
        })
    }

    /// Like [`probe`](Self::probe), with no waiting.
    pub fn try_probe(&self, from: impl Into<Wanted<usize>>, tag: impl Into<Wanted<u32>>) -> Result<Option<Status>> {
        self.call("try_probe", || {
            let (pattern, node) = (self.pattern(from.into().only(), tag.into().only())?, &mut *self.node());
            node.progress();
            node.probe(pattern)?.map(|arrived| self.status(arrived, 1)).transpose()
        })
    }

    #[inline(always)]
    pub(crate) fn label(&self, rank: usize, tag: u32) -> Result<Label> {
        self.pattern(Some(rank), Some(tag))
    }

    #[inline(always)]
    pub(crate) fn pattern(&self, rank: Option<usize>, tag: Option<u32>) -> Result<Label> {
        self.valid_pattern(rank, tag).ok_or_else(|| self.refusal(rank, tag))
    }

    #[inline(always)]
    fn valid_pattern(&self, rank: Option<usize>, tag: Option<u32>) -> Option<Label> {
        let rank = rank.map_or(Some(ANY), |rank| self.group.world_rank(rank).map(|rank| rank as u32))?;
        let tag = tag.map_or(Some(ANY), |tag| (tag <= MAX_TAG).then_some(tag))?;
        Some(Label { context: self.context, rank, tag })
    }

    #[cold]
    fn refusal(&self, rank: Option<usize>, tag: Option<u32>) -> Error {
        rank.and_then(|rank| self.group.checked(rank).err()).unwrap_or_else(|| {
            Error::invalid(format_args!("the tag is {}; it must be from 0 to {MAX_TAG}", tag.unwrap_or_default()))
        })
    }

    /// What a call needs to try the quick way, unless it must be profiled or refused.
    #[inline(always)]
    pub(crate) fn quickly(&self, rank: Option<usize>, tag: Option<u32>) -> Option<(Label, RefMut<'_, Node<E>>)> {
        self.valid_pattern(rank, tag).filter(|_| !self.is_profiling()).map(|label| (label, self.node()))
    }

    /// What the program is told of a message that is to be made of elements of this size.
    #[inline(always)]
    pub(crate) fn status(&self, Arrived { rank, tag, len }: Arrived, element: usize) -> Result<Status> {
        #[cold]
        fn ragged(len: usize, element: usize) -> Error {
            Error::invalid(format_args!("a message of {len} bytes is not made of elements of {element} bytes"))
        }
        let Some(rank) = self.group.rank_of(rank as usize) else {
            return Err(Error::Protocol("it sent on a communicator that it is not in"));
        };
        if len.is_multiple_of(element) { Ok(Status { rank, tag, bytes: len }) } else { Err(ragged(len, element)) }
    }
}
