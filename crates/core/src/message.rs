//! What arrives: a message in place, or the offer of a large one.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::{Payload, Peer};

/// A message, lent for the length of one callback. It dereferences to its bytes.
pub struct Message<'a> {
    /// The sender.
    pub from: Peer,
    /// The sender's tag.
    pub tag: u64,
    bytes: &'a [u8],
    owner: Option<&'a dyn Keep>,
}

/// Memory behind a [`Message`] that can outlive the callback.
pub trait Keep {
    /// The message's bytes with no copy, if that is possible now.
    fn keep(&self) -> Option<Payload>;
}

impl<'a> Message<'a> {
    /// For implementations of `Endpoint`, and tests of handlers. With no `owner`, keeping the message copies it.
    #[inline]
    pub fn new(from: Peer, tag: u64, bytes: &'a [u8], owner: Option<&'a dyn Keep>) -> Self {
        Self { from, tag, bytes, owner }
    }

    /// Takes the bytes for as long as the program likes, even past the sender's exit. They can be sent on.
    ///
    /// A large message is kept where it is. A small one is copied, and so is one that would take the sender's pool
    /// past [`Config::max_kept`](crate::Config::max_kept).
    pub fn keep(self) -> Payload {
        self.owner.and_then(Keep::keep).unwrap_or_else(|| self.bytes.to_vec().into())
    }
}

impl Deref for Message<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl AsRef<[u8]> for Message<'_> {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("from", &self.from).field("tag", &self.tag).field("len", &self.len()).finish()
    }
}

/// Tells the offers of one connection apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OfferId(pub u64);

/// Hears of offers that were dropped unanswered, on whichever thread.
pub trait OfferSink: Send + Sync {
    /// Declines the offer.
    fn dropped(&self, from: Peer, id: OfferId);
}

/// A large message that waits for its receiver to say where it goes.
///
/// Holding an offer blocks nothing behind it, except its sender's flushes and the close. Dropping it declines it.
#[must_use = "dropping an offer declines the message"]
pub struct Offer {
    from: Peer,
    id: OfferId,
    tag: u64,
    len: usize,
    sink: Option<Arc<dyn OfferSink>>,
}

impl Offer {
    /// The sender.
    pub fn from(&self) -> Peer {
        self.from
    }

    /// The sender's tag.
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// The length of the message.
    #[expect(clippy::len_without_is_empty, reason = "only large messages are offered")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// For implementations of `Endpoint`.
    #[doc(hidden)]
    pub fn new(from: Peer, id: OfferId, tag: u64, len: usize, sink: Arc<dyn OfferSink>) -> Self {
        Self { from, id, tag, len, sink: Some(sink) }
    }

    /// For implementations of `Endpoint`: takes over the duty to answer, if the offer was made with `sink`.
    #[doc(hidden)]
    pub fn claim(mut self, sink: &impl OfferSink) -> Result<OfferId, Self> {
        match self.sink.take_if(|own| std::ptr::addr_eq(Arc::as_ptr(own), sink)) {
            Some(_) => Ok(self.id),
            None => Err(self),
        }
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        if let Some(sink) = &self.sink {
            sink.dropped(self.from, self.id);
        }
    }
}

impl fmt::Debug for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offer").field("from", &self.from).field("tag", &self.tag).field("len", &self.len).finish()
    }
}
