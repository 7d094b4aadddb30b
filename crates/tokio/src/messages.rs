//! A connection as a `Stream` and a `Sink` of messages.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use futures_sink::Sink;
use nearwire_core::{Error, Rejected, Result};

use crate::shared::{Seat, Shared};
use crate::state::Topic;
use crate::{Connection, Message};

/// A [`Stream`] and a [`Sink`] of one connection's messages, made by [`Connection::into_messages`].
///
/// The stream ends with the connection, after an error if that failed. Flushing the sink hands its messages to the endpoint,
/// and waits for no reply. Closing it is [`Connection::close`], and so ends both directions. Dropping it unflushed
/// aborts the connection, if a message still waits for room.
pub struct Messages {
    reading: Seat<Arc<Shared>>,
    writing: Seat<Arc<Shared>>,
    closing: Seat<Arc<Shared>>,
    /// A message whose room another handle took, between `poll_ready` and `start_send`.
    held: Option<Message>,
    has_ended: bool,
    connection: Connection,
}

impl Connection {
    /// The connection as a [`Stream`] and a [`Sink`]. For one of each, call it on two clones.
    pub fn into_messages(self) -> Messages {
        let [reading, writing, closing] = [Topic::Message, Topic::Room, Topic::News].map(|topic| self.seat(topic));
        Messages { reading, writing, closing, held: None, has_ended: false, connection: self }
    }
}

impl Messages {
    /// The connection underneath.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.writing.poll(cx, |state| state.poll_room(self.connection.peer))
    }

    fn send_or_hold(&mut self, message: Message) -> Result<()> {
        let (tag, Connection { shared, peer }) = (message.tag, &self.connection);
        match shared.with(|state| state.send_owned(*peer, message, None)) {
            Err(Rejected { error: Error::NoRoom(_), value }) => self.held = Some(Message::new(tag, value)),
            outcome => outcome?,
        }
        Ok(())
    }
}

impl Stream for Messages {
    type Item = Result<Message>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { reading, has_ended, connection, .. } = self.get_mut();
        if *has_ended {
            return Poll::Ready(None);
        }
        reading.poll(cx, |state| {
            *has_ended = state.board.line(connection.peer).is_spent();
            state.poll_recv(connection.peer).map(Result::transpose)
        })
    }
}

impl FusedStream for Messages {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl Sink<Message> for Messages {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        ready!(self.as_mut().poll_flush(cx))?;
        self.poll_room(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, message: Message) -> Result<()> {
        if self.held.is_some() {
            return Err(Error::invalid("the sink is full: call poll_ready before each start_send"));
        }
        self.send_or_hold(message)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while self.held.is_some() {
            ready!(self.poll_room(cx))?;
            self.held.take().map_or(Ok(()), |message| self.send_or_hold(message))?;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let peer = self.connection.peer;
        self.closing.poll(cx, |state| state.poll_close(peer))
    }
}

/// The message would otherwise be missed by nobody.
impl Drop for Messages {
    fn drop(&mut self) {
        if self.held.is_some() {
            let cause = Error::invalid("a sink was dropped with a message that waited for room: flush it first");
            self.connection.shared.with(|state| state.abort(self.connection.peer, cause));
        }
    }
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Messages").field(&self.connection.peer).finish()
    }
}
