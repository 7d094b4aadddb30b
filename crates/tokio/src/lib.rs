//! async/await on tokio, over any nearwire endpoint.
//!
//! ```
//! use nearwire::{Config, Result};
//! use nearwire_tokio::Node;
//!
//! #[tokio::main]
//! async fn main() -> Result<()> {
//!     let config = Config::transport("shm"); // or Config::listen("tcp://0.0.0.0:7000")?
//!     let (server, client) = (Node::new(nearwire::open(&config)?)?, Node::new(nearwire::open(&config)?)?);
//!     let connection = client.connect(server.address()).await?;
//!
//!     let echo = tokio::spawn(async move {
//!         let caller = server.accept().await?;
//!         while let Some(message) = caller.recv().await? {
//!             caller.send_owned(message.tag, message.data).await?;
//!         }
//!         Ok(())
//!     });
//!
//!     connection.send(7, b"hello").await?;
//!     let reply = connection.recv().await?.expect("the server replies before it closes");
//!     assert_eq!((reply.tag, &reply[..]), (7, &b"hello"[..]));
//!     connection.close().await?;
//!     echo.await.expect("the server panicked")
//! }
//! ```
//!
//! Start with [`Node`] and [`Connection`]. A connection also comes as a `Stream` and a `Sink`, which is [`Messages`], and as
//! `AsyncRead` and `AsyncWrite`, which is [`ByteStream`].
//!
//! One task for each node drives its endpoint. Futures only start operations and collect what that task has left for them, so
//! any of them can be dropped at any time: it owns no message and no buffer that is in flight.

#![forbid(unsafe_code)]

mod access;
mod byte_stream;
mod connection;
mod driver;
mod erased;
mod message;
mod messages;
mod node;
mod pace;
mod retiree;
mod shared;
mod state;

pub use byte_stream::ByteStream;
pub use connection::{Connection, Receipt};
pub use message::Message;
pub use messages::Messages;
pub use node::Node;
