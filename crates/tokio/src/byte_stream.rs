//! A connection as `AsyncRead` and `AsyncWrite`.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use nearwire_core::{Error, Result};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use crate::shared::{Seat, Shared};
use crate::state::Topic;
use crate::{Connection, Message};

/// A connection as a stream of bytes each way, on which code written for a `TcpStream` runs. It is made by
/// [`Connection::into_byte_stream`].
///
/// Each write is one message, and reads go through the messages whatever their tags. As with a socket, `flush` has nothing to
/// wait for, and `shutdown` ends only this side's writing. It waits until the peer's node has all of that, since no kernel
/// would go on sending after this process has ended.
pub struct ByteStream {
    reading: Seat<Arc<Shared>>,
    writing: Seat<Arc<Shared>>,
    input: Input,
    flushing: Seat<Arc<Shared>>,
    output: Output,
    connection: Connection,
}

enum Input {
    Empty,
    /// With how much of it has been read, which is never all.
    Reading(Message, usize),
    Ended,
}

/// How far a `shutdown` has got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Open,
    Flushed,
    Marked,
    Ended,
}

impl Connection {
    /// The connection as [`AsyncRead`] and [`AsyncWrite`].
    ///
    /// It fails if another handle has done this: two streams would mix their bytes.
    pub fn into_byte_stream(self) -> Result<ByteStream> {
        if mem::replace(&mut self.shared.lock().board.line(self.peer).is_byte_stream, true) {
            return Err(Error::invalid(format_args!(
                "the connection to {} is a byte stream already: two nodes have one connection, so drop all its handles first, or make another node",
                self.peer_address()
            )));
        }
        let [reading, writing, flushing] = [Topic::Message, Topic::Room, Topic::News].map(|topic| self.seat(topic));
        Ok(ByteStream { reading, writing, flushing, input: Input::Empty, output: Output::Open, connection: self })
    }
}

impl ByteStream {
    /// The tag of the empty message that `shutdown` sends, and that a reader takes for the end. Bytes go with tag 0.
    pub const END: u64 = u64::MAX;

    /// The connection underneath.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }
}

impl AsyncBufRead for ByteStream {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let Self { reading, input, connection, .. } = self.get_mut();
        while let Input::Empty = input {
            *input = match ready!(reading.poll(cx, |state| state.poll_recv(connection.peer))).map_err(to_io)? {
                Some(message) if !message.is_empty() => Input::Reading(message, 0),
                Some(message) if !message.ends_stream() => Input::Empty,
                _ => Input::Ended,
            };
        }
        Poll::Ready(Ok(if let Input::Reading(message, read) = input { &message[*read..] } else { &[] }))
    }

    fn consume(mut self: Pin<&mut Self>, len: usize) {
        if let Input::Reading(message, read) = &mut self.input {
            *read += len;
            if *read >= message.len() {
                self.input = Input::Empty;
            }
        }
    }
}

impl AsyncRead for ByteStream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let bytes = ready!(self.as_mut().poll_fill_buf(cx))?;
        let len = bytes.len().min(into.remaining());
        into.put_slice(&bytes[..len]);
        self.consume(len);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ByteStream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.output != Output::Open {
            return Poll::Ready(Err(io::Error::new(ErrorKind::BrokenPipe, "the stream has been shut down")));
        }
        let peer = self.connection.peer;
        self.writing.poll(cx, |state| state.poll_start(peer, |ops| ops.send_gathered(peer, 0, parts))).map_err(to_io)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let peer = self.connection.peer;
        let flush = |this: &mut Self, cx: &mut Context<'_>| {
            this.flushing.poll(cx, |state| {
                let mark = state.board.line(peer).accepted;
                state.poll_flush(peer, mark)
            })
        };
        // Once the bytes are there, a peer that lets go without the mark has missed nothing.
        loop {
            self.output = match self.output {
                Output::Open => ready!(flush(&mut self, cx)).map(|()| Output::Flushed).map_err(to_io)?,
                Output::Flushed => {
                    let _ = ready!(self.writing.poll(cx, |state| state.poll_start(peer, |ops| ops.send(
                        peer,
                        Self::END,
                        &[]
                    ))));
                    Output::Marked
                }
                Output::Marked => {
                    let _ = ready!(flush(&mut self, cx));
                    Output::Ended
                }
                Output::Ended => return Poll::Ready(Ok(())),
            };
        }
    }
}

impl Drop for ByteStream {
    fn drop(&mut self) {
        if let Input::Reading(..) = self.input {
            self.connection.shared.lock().board.line(self.connection.peer).has_missed = true;
        }
    }
}

/// The kind that a socket would give, around the error itself.
fn to_io(error: Error) -> io::Error {
    let kind = match error {
        Error::Closed(_) => ErrorKind::BrokenPipe,
        Error::Aborted => ErrorKind::ConnectionAborted,
        Error::Connection { .. } => ErrorKind::ConnectionReset,
        Error::TimedOut(_) => ErrorKind::TimedOut,
        Error::Protocol(_) | Error::TooLarge { .. } => ErrorKind::InvalidData,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, error)
}

impl fmt::Debug for ByteStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ByteStream").field(&self.connection.peer).finish()
    }
}
