//! The callbacks through which an endpoint reports.

use crate::{Message, Offer, Operations, Payload, PayloadMut, Peer, Result, Token};

/// Receives an endpoint's events. Only [`on_recv`](Self::on_recv) is required; the defaults pass failures on, so that
/// they come out of `progress` or `wait`.
///
/// Callbacks are never nested. Each may start new operations through `ops`.
#[expect(unused_variables, reason = "the defaults ignore arguments that the docs should still name")]
pub trait Handler {
    /// A message arrived. It is lent in place for this call; [`Message::keep`] holds on to it.
    fn on_recv(&mut self, ops: &mut impl Operations, message: Message<'_>) -> Result<()>;

    /// A message longer than [`MAX_SEND`](crate::MAX_SEND) is next. Pass the offer, now or later, to
    /// [`receive`](Operations::receive), [`deliver`](Operations::deliver) or [`decline`](Operations::decline).
    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        ops.deliver(offer)
    }

    /// A [`send_owned`](Operations::send_owned) completed: its buffer is free.
    fn on_send(&mut self, ops: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        done.result
    }

    /// A [`receive`](Operations::receive) completed.
    fn on_landed(&mut self, ops: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        done.result
    }

    /// A [`put`](Operations::put) that had a token completed: its bytes are in the peer's memory.
    fn on_put(&mut self, ops: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        done.result
    }

    /// A [`get`](Operations::get) that had a token completed.
    fn on_get(&mut self, ops: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        done.result
    }

    /// An [`atomic`](Operations::atomic) that had a token completed, and found this in the word.
    fn on_atomic(&mut self, ops: &mut impl Operations, token: Token, peer: Peer, old: Result<u64>) -> Result<()> {
        old.map(drop)
    }

    /// A [`revoke`](Operations::revoke) completed. The memory is absent only if it came from the pool, and a connection was
    /// aborted while its peer was stopped in the middle of a copy. [`Payload::into_mut`] makes it fit to register again.
    fn on_revoke(&mut self, ops: &mut impl Operations, token: Token, memory: Option<Payload>) -> Result<()> {
        Ok(())
    }

    /// A [`flush`](Operations::flush) completed.
    fn on_flush(&mut self, ops: &mut impl Operations, token: Token, peer: Peer, result: Result<()>) -> Result<()> {
        result
    }

    /// A handshake ended well, whichever side dialled. This comes before the peer's first message.
    fn on_connect(&mut self, ops: &mut impl Operations, peer: Peer) -> Result<()> {
        Ok(())
    }

    /// A peer that had no room has room again.
    fn on_room(&mut self, ops: &mut impl Operations, peer: Peer) -> Result<()> {
        Ok(())
    }

    /// The connection is over, and its operations have completed. `Ok` means that neither side missed anything.
    fn on_close(&mut self, ops: &mut impl Operations, peer: Peer, result: Result<()>) -> Result<()> {
        result
    }
}

/// The completion of a send, a receive, a put or a get.
#[derive(Debug)]
pub struct Done<P> {
    /// The other end.
    pub peer: Peer,
    /// The message's tag. It is zero for a put or a get.
    pub tag: u64,
    /// How many bytes it moves, which its buffer may exceed.
    pub len: usize,
    /// The operation's buffer, if it owned one. It does not come back if it is from the pool and the peer can still reach
    /// it: because the peer kept the message, or because the connection failed while the peer was using it.
    pub buffer: Option<P>,
    /// How it went. After a failure, the destination's contents are unspecified.
    pub result: Result<()>,
}

/// A handler that passes each message to `on_recv`, and leaves the other callbacks at their defaults.
pub fn from_fn<F>(on_recv: F) -> FromFn<F>
where
    F: FnMut(&mut dyn Operations, Message<'_>) -> Result<()>,
{
    FromFn(on_recv)
}

/// The handler that [`from_fn`] makes.
#[derive(Clone, Copy, Debug)]
pub struct FromFn<F>(F);

impl<F> Handler for FromFn<F>
where
    F: FnMut(&mut dyn Operations, Message<'_>) -> Result<()>,
{
    #[inline]
    fn on_recv(&mut self, ops: &mut impl Operations, message: Message<'_>) -> Result<()> {
        self.0(ops, message)
    }
}
