//! The contract that every transport keeps.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::{Address, Atomic, Buffer, Class, Handler, Local, Offer, Payload, PayloadMut, Peer, PeerInfo, Region};
use crate::{Rejected, Remote, RemoteKey, Result, Rights, Stats, Token, Waker};

/// The longest message that [`send`](Operations::send) and [`send_with`](Operations::send_with) take, on every
/// transport. A longer one goes by [`send_owned`](Operations::send_owned), and is first offered to its receiver.
pub const MAX_SEND: usize = 32 << 10;

/// One thread's connections to many peers.
///
/// Nothing happens behind the program's back: messages move, and callbacks run, only inside
/// [`progress`](Self::progress), [`wait`](Self::wait) and [`shutdown`](Self::shutdown). Dropping an endpoint shuts it
/// down under [`Config::linger`](crate::Config::linger), so sending and then returning from `main` delivers.
pub trait Endpoint: Operations {
    /// Where peers can dial this endpoint.
    fn address(&self) -> &Address;

    /// Sends what is queued, and runs a callback for each event that is ready. Never blocks.
    ///
    /// Returns the number of callbacks. An error from one ends the call, and the next call goes on with the next event.
    fn progress(&mut self, handler: &mut impl Handler) -> Result<usize>;

    /// Makes progress until a callback has run, the [`Waker`] is used or `limit` passes; the last two return 0.
    ///
    /// It spins briefly while that pays, and then sleeps.
    fn wait(&mut self, handler: &mut impl Handler, limit: Option<Duration>) -> Result<usize>;

    /// Closes every connection, and runs callbacks until all have ended. After `limit`, the rest are aborted.
    ///
    /// Every accepted operation completes before this returns, even if a callback fails. It returns the first error:
    /// a callback's, or that of a connection that did not close cleanly.
    fn shutdown(self, handler: &mut impl Handler, limit: Duration) -> Result<()>
    where
        Self: Sized;

    /// A descriptor for an outside event loop: after [`arm`](Self::arm), it becomes readable when there is work.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Prepares for a sleep on the [`descriptor`](Self::descriptor). Returns false if there is work already.
    ///
    /// The loop is: `progress`; `arm`; if that returned true, sleep until readable; repeat. From the first call on, any
    /// thread may do the sleeping, whatever the one that made the last call is doing. So make that call before connecting.
    fn arm(&mut self) -> Result<bool>;

    /// A handle with which another thread can end this endpoint's sleep.
    fn waker(&self) -> Waker;

    /// A live view of this endpoint's counters.
    fn stats(&self) -> Stats;
}

/// What a program can ask of an endpoint, both outside and inside a callback.
pub trait Operations {
    /// Starts a connection, or returns the open one to that address. Never blocks, and sends may follow at once.
    ///
    /// [`on_connect`](Handler::on_connect) reports success, and [`on_close`](Handler::on_close) failure.
    fn connect(&mut self, to: &Address) -> Result<Peer>;

    /// Sends a copy of `bytes`, at most [`MAX_SEND`] of them. It has no completion.
    ///
    /// The message leaves, at the latest, with the next `progress`, `wait` or `flush`. It is refused with
    /// [`NoRoom`](crate::Error::NoRoom) while the peer's window is full.
    fn send(&mut self, to: Peer, tag: u64, bytes: &[u8]) -> Result<()>;

    /// Like [`send`](Self::send), but `fill` writes the message in place. It must write all `len` bytes: they start as
    /// whatever this endpoint sent earlier, to any peer.
    fn send_with(&mut self, to: Peer, tag: u64, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()>
    where
        Self: Sized;

    /// Sends a message of any length with the fewest copies. [`on_send`](Handler::on_send) gives the buffer back.
    fn send_owned(&mut self, to: Peer, tag: u64, data: Payload, token: Token) -> Result<(), Rejected<Payload>>;

    /// Whether `to` has room for the next send or one-sided operation, whatever its length.
    ///
    /// After a false, as after a `NoRoom`, [`on_room`](Handler::on_room) or the peer's end follows.
    fn has_room(&mut self, to: Peer) -> bool;

    /// Lands an offered message at the start of `into`. [`on_landed`](Handler::on_landed) gives the buffer back.
    ///
    /// It is rejected only if `into` is too short or the endpoint is not the offer's. If the sender has withdrawn the
    /// offer or failed, the completion says so.
    fn receive(&mut self, offer: Offer, into: PayloadMut, token: Token) -> Result<(), Rejected<(Offer, PayloadMut)>>;

    /// Has an offered message brought to [`on_recv`](Handler::on_recv), in place if the transport can. The peer's later
    /// messages wait for it.
    ///
    /// A message longer than [`Config::max_message`](crate::Config::max_message) is declined, with an error.
    fn deliver(&mut self, offer: Offer) -> Result<()>;

    /// Refuses an offered message. Its sender's completion says [`Declined`](crate::Error::Declined).
    fn decline(&mut self, offer: Offer);

    /// Takes a buffer from the pool, as [`Buffer::new`] does.
    fn alloc(&mut self, len: usize) -> Result<Buffer> {
        Buffer::new(len)
    }

    /// Withholds the peer's messages and offers, so that it soon runs out of room. Other peers are not affected.
    fn pause(&mut self, peer: Peer);

    /// Undoes [`pause`](Self::pause).
    fn resume(&mut self, peer: Peer);

    /// What is known of a peer, until its [`on_close`](Handler::on_close) has returned.
    fn peer(&self, peer: Peer) -> Option<PeerInfo>;

    /// Tries to stop the large sends and receives with `peer` that carry `token`. Each still completes, with
    /// [`Cancelled`](crate::Error::Cancelled) if it was stopped in time. Only [`abort`](Self::abort) stops a put or a get.
    fn cancel(&mut self, peer: Peer, token: Token);

    /// Sends what is queued. [`on_flush`](Handler::on_flush) follows once the peer's handler has seen every earlier
    /// message, and every earlier large message and one-sided operation has completed.
    fn flush(&mut self, peer: Peer, token: Token) -> Result<()>;

    /// Closes the connection in both directions, after all that either side has sent. It ends any pause.
    ///
    /// Messages may still arrive, until [`on_close`](Handler::on_close).
    fn close(&mut self, peer: Peer);

    /// Like [`close`](Self::close), for a program that has thrown one of the peer's messages away. The rest are thrown away too,
    /// and the peer's flushes and close fail. It still gets all that was sent to it.
    fn dismiss(&mut self, peer: Peer);

    /// Ends the connection now, with no help from the peer, which sees a failure. Every open operation completes.
    fn abort(&mut self, peer: Peer);

    /// Exposes memory to peers that have its key: a pool buffer, which they reach fastest, or any other.
    fn register(&mut self, memory: PayloadMut, rights: Rights) -> Result<Region, Rejected<PayloadMut>>;

    /// Like [`register`](Self::register) with [`Rights::READ`], for memory that cannot be written.
    fn register_read_only(&mut self, memory: Payload) -> Result<Region, Rejected<Payload>>;

    /// Returns the region's key, and prepares the way for `peer`. If that then gets the key in a message, even its first
    /// operation needs no help from this endpoint, wherever the transport allows that.
    ///
    /// A peer that has the key without this is granted the region when its first operation arrives here.
    fn grant(&mut self, region: &Region, peer: Peer) -> Result<RemoteKey>;

    /// Shuts every peer out of the region. [`on_revoke`](Handler::on_revoke) gives the memory back once nothing can touch it.
    /// That waits for this endpoint's own operations on it, but for no peer's: one that goes on with the key loses its connection.
    fn revoke(&mut self, region: Region, token: Token) -> Result<(), Rejected<Region>>;

    /// Writes to a peer's region. With a token, [`on_put`](Handler::on_put) follows once the bytes are there. With or without,
    /// a [`flush`](Self::flush) waits for it, and the peer sees later messages only after the bytes. A source in a region
    /// may be read until then, so leave it alone.
    ///
    /// It is rejected, with no byte moved, if the layouts differ in length or are out of range, the destination overlaps
    /// itself, the key lacks the right, or there is [no room](Self::has_room). Once accepted, it fails only if the connection
    /// does, which a wrong or revoked key causes.
    fn put<'a>(
        &mut self,
        peer: Peer,
        from: Local<'a, Payload>,
        to: Remote,
        token: Option<Token>,
    ) -> Result<(), Rejected<Local<'a, Payload>>>;

    /// A [`put`](Self::put) that the peer hears of. Its [`on_recv`](Handler::on_recv) gets an empty message with this tag, once
    /// the bytes of this put and of all before it are in place, and never if one of them failed.
    fn put_and_notify<'a>(
        &mut self,
        peer: Peer,
        from: Local<'a, Payload>,
        to: Remote,
        tag: u64,
        token: Option<Token>,
    ) -> Result<(), Rejected<Local<'a, Payload>>>;

    /// Reads from a peer's region. With a token, [`on_get`](Handler::on_get) follows. Otherwise it is like [`put`](Self::put),
    /// but is in no order with anything until it completes. A get into a buffer needs a token, to give that back.
    fn get<'a>(
        &mut self,
        peer: Peer,
        from: Remote,
        into: Local<'a, PayloadMut>,
        token: Option<Token>,
    ) -> Result<(), Rejected<Local<'a, PayloadMut>>>;

    /// Changes the word at `offset`, a multiple of 8, in a peer's region. It is atomic with every other such call on that
    /// region, from any peer. With a token, [`on_atomic`](Handler::on_atomic) brings what the word held before.
    fn atomic(&mut self, peer: Peer, key: RemoteKey, offset: usize, atomic: Atomic, token: Option<Token>)
    -> Result<()>;

    /// Sets the class under which later sends are counted, here and at their receivers.
    fn set_class(&mut self, class: Class);
}
