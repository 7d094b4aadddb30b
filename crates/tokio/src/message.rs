//! A message that owns its bytes.

use std::ops::Deref;

use nearwire_core::Payload;

/// A tag and some bytes, to which it dereferences.
///
/// A large one that has arrived is where the transport left it, which on shared memory may be its sender's own pool buffer.
#[derive(Debug)]
pub struct Message {
    /// The sender's tag.
    pub tag: u64,
    /// The bytes. They can be sent on, or turned `into` [`Bytes`](nearwire_core::Bytes), with no copy.
    pub data: Payload,
}

impl Message {
    /// A message to send through a [`Sink`](futures_sink::Sink).
    pub fn new(tag: u64, data: impl Into<Payload>) -> Self {
        Self { tag, data: data.into() }
    }

    /// Whether it is the mark with which a [`ByteStream`](crate::ByteStream) ends.
    pub(crate) fn ends_stream(&self) -> bool {
        self.tag == crate::ByteStream::END && self.is_empty()
    }
}

impl Deref for Message {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.data
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
