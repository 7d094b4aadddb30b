//! The handle to a connection: messages, flushing and closing.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use nearwire_core::{Address, Buffer, Error, MAX_SEND, Payload, Peer, Rejected, Result};
use tokio::sync::oneshot;

use crate::Message;
use crate::shared::{Seat, Shared};
use crate::state::{Reply, Topic, Yield};

/// One peer of a [`Node`](crate::Node). Its clones share the connection, and each message goes to one of those that receive.
///
/// Dropping the last handle closes it, after all that was sent. If that leaves a message unread, the peer sees a failure.
pub struct Connection {
    pub(crate) shared: Arc<Shared>,
    pub(crate) peer: Peer,
}

impl Connection {
    /// The handle that the state has just counted.
    pub(crate) fn counted(shared: &Arc<Shared>, peer: Peer) -> Self {
        Self { shared: Arc::clone(shared), peer }
    }

    pub(crate) fn seat(&self, topic: fn(Peer) -> Topic) -> Seat<Arc<Shared>> {
        Seat::new(Arc::clone(&self.shared), topic(self.peer))
    }

    /// Names the connection. It is the same for all its handles, and for no other.
    pub fn peer(&self) -> Peer {
        self.peer
    }

    /// The peer's [address](nearwire_core::PeerInfo::address).
    pub fn peer_address(&self) -> Address {
        self.shared.lock().board.line(self.peer).address.clone()
    }

    /// Waits for the next message. After the last comes `None` if the connection closed cleanly, and otherwise its failure.
    ///
    /// A message longer than [`Config::max_message`](nearwire_core::Config::max_message) is declined. An error takes its
    /// place, and the connection goes on.
    ///
    /// If the future is dropped, it has taken no message.
    pub async fn recv(&self) -> Result<Option<Message>> {
        self.shared.until(Topic::Message(self.peer), |state| state.poll_recv(self.peer)).await
    }

    /// Waits for room, and sends a copy of `bytes`, of any length. It leaves at the latest when this task next yields.
    ///
    /// If the future is dropped, it has sent nothing. To know that the message has arrived, [`flush`](Self::flush).
    pub async fn send(&self, tag: u64, bytes: &[u8]) -> Result<()> {
        let peer = self.peer;
        if bytes.len() <= MAX_SEND {
            let room = Topic::Room(peer);
            return self.shared.until(room, |state| state.poll_start(peer, |ops| ops.send(peer, tag, bytes))).await;
        }
        // Senders that are held back should hold no copies.
        self.ready().await?;
        let mut copy = Buffer::new(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(self.send_owned(tag, copy).await.map(drop)?)
    }

    /// Like [`send`](Self::send), but with the fewest copies. The receipt gives the buffer back, and need not be awaited.
    ///
    /// If the future is dropped, it has sent nothing, and `data` is dropped with it. To keep that instead, use
    /// [`ready`](Self::ready) and [`try_send_owned`](Self::try_send_owned).
    pub async fn send_owned(&self, tag: u64, data: impl Into<Payload>) -> Result<Receipt, Rejected<Payload>> {
        let mut data = data.into();
        loop {
            // The attempt reports any failure, and with the buffer.
            let _ = self.ready().await;
            match self.try_send_owned(tag, data) {
                Err(Rejected { error: Error::NoRoom(_), value }) => data = value,
                outcome => return outcome,
            }
        }
    }

    /// Waits until there is room for a message of any length. Another handle may take it first.
    pub async fn ready(&self) -> Result<()> {
        self.shared.until(Topic::Room(self.peer), |state| state.poll_room(self.peer)).await
    }

    /// Like [`send_owned`](Self::send_owned), but fails with [`NoRoom`](Error::NoRoom) where that would wait.
    pub fn try_send_owned(&self, tag: u64, data: impl Into<Payload>) -> Result<Receipt, Rejected<Payload>> {
        let (message, (reply, receipt)) = (Message::new(tag, data), Receipt::new());
        self.shared.with(|state| state.send_owned(self.peer, message, Some(reply))).map(|()| receipt)
    }

    /// Waits until the peer's node has every earlier message, and every earlier put, get and atomic has completed.
    ///
    /// A peer that is paused has no room for them until its program receives. It fails if the peer has declined a message since the last flush.
    pub async fn flush(&self) -> Result<()> {
        let mark = self.shared.lock().board.line(self.peer).accepted;
        self.shared.until(Topic::News(self.peer), |state| state.poll_flush(self.peer, mark)).await
    }

    /// Closes both directions, for all handles, and waits for the end. `Ok` means that each node has all that the other sent.
    ///
    /// What has arrived can still be received. Once the future has been polled, the close goes on without it.
    pub async fn close(&self) -> Result<()> {
        self.shared.until(Topic::News(self.peer), |state| state.poll_close(self.peer)).await
    }

    /// Ends the connection now, with no help from the peer, which sees a failure. Every open operation completes.
    pub fn abort(&self) {
        self.shared.with(|state| state.abort(self.peer, Error::Aborted));
    }
}

impl Clone for Connection {
    fn clone(&self) -> Self {
        self.shared.lock().hold_connection(self.peer);
        Self::counted(&self.shared, self.peer)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.release(|state| state.release_connection(self.peer));
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.peer).finish()
    }
}

/// A future for the buffer of a message that is on its way. There is none if the peer has kept a pool buffer.
///
/// Dropping it changes nothing for the message: the buffer is freed when it would have come back.
#[derive(Debug)]
pub struct Receipt(oneshot::Receiver<Result<Yield>>);

impl Receipt {
    pub(crate) fn new() -> (Reply, Self) {
        let (reply, receiver) = oneshot::channel();
        (reply, Self(receiver))
    }

    pub(crate) fn poll_yield(&mut self, cx: &mut Context<'_>) -> Poll<Result<Yield>> {
        Pin::new(&mut self.0).poll(cx).map(|reply| reply.unwrap_or(Err(Error::Aborted)))
    }
}

impl Future for Receipt {
    type Output = Result<Option<Payload>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_yield(cx).map_ok(|given| given.buffer)
    }
}
