//! How offers, kept messages and regions that are dropped, on any thread, reach their endpoint.

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};

use nearwire_core::provider::{OfferId, OfferSink, RegionId, RegionSink};
use nearwire_core::sys::{self, Bell, Origin};
use nearwire_core::{Payload, Peer, Result};

use crate::link::TransferId;

#[derive(Debug)]
pub(super) enum Letter {
    Declined(Peer, TransferId),
    /// With the message's length.
    Released(Peer, TransferId, usize),
    Revoked(RegionId),
}

const EMPTY: u8 = 0;
/// Empty, and the endpoint may be asleep.
const WATCHED: u8 = 1;
const FULL: u8 = 2;

#[derive(Debug)]
pub(super) struct Mailbox {
    /// Becomes `FULL`, and stops being so, only while `letters` is locked.
    state: AtomicU8,
    letters: Mutex<VecDeque<Letter>>,
    bell: Bell,
    origin: Origin,
}

impl Mailbox {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { state: AtomicU8::new(EMPTY), letters: Mutex::default(), bell: Bell::new()?, origin: Origin::here() })
    }

    fn post(&self, letter: Letter) {
        // In a forked child, the lock may belong to a thread that is not there.
        if !self.origin.is_inherited() {
            let mut letters = sys::lock(&self.letters);
            letters.push_back(letter);
            if self.state.swap(FULL, Ordering::Relaxed) == WATCHED {
                self.bell.ring();
            }
        }
    }

    #[inline]
    pub(super) fn has_mail(&self) -> bool {
        self.state.load(Ordering::Relaxed) == FULL
    }

    pub(super) fn take(&self) -> Option<Letter> {
        let mut letters = sys::lock(&self.letters);
        letters.pop_front().or_else(|| {
            self.state.store(EMPTY, Ordering::Relaxed);
            None
        })
    }

    /// Asks for the bell with the next letter. Returns false if there is one already.
    pub(super) fn arm(&self) -> bool {
        self.state.compare_exchange(EMPTY, WATCHED, Ordering::Relaxed, Ordering::Relaxed) != Err(FULL)
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl OfferSink for Mailbox {
    fn dropped(&self, from: Peer, id: OfferId) {
        self.post(Letter::Declined(from, TransferId(id.0)));
    }
}

impl RegionSink for Mailbox {
    fn region_dropped(&self, region: RegionId) {
        self.post(Letter::Revoked(region));
    }
}

/// A message in its sender's memory, for the length of one callback.
#[derive(Debug)]
pub(super) struct Loan<V> {
    pub(super) peer: Peer,
    pub(super) id: TransferId,
    pub(super) view: V,
    keepable: bool,
    kept: Cell<bool>,
}

impl<V: AsRef<[u8]> + Clone + Send + 'static> Loan<V> {
    pub(super) fn new(peer: Peer, id: TransferId, view: V, keepable: bool) -> Self {
        Self { peer, id, view, keepable, kept: Cell::new(false) }
    }

    /// Extends the loan until the payload is dropped, if the peer's cap allows.
    pub(super) fn keep(&self, mailbox: &Arc<Mailbox>) -> Option<Payload> {
        self.kept.set(self.keepable);
        let kept = || Kept { peer: self.peer, id: self.id, view: self.view.clone(), mailbox: Arc::clone(mailbox) };
        self.keepable.then(|| Payload::from_owner(kept()))
    }

    /// The length of the message, if it was kept.
    pub(super) fn kept(&self) -> Option<usize> {
        self.kept.get().then(|| self.view.as_ref().len())
    }
}

struct Kept<V: AsRef<[u8]>> {
    peer: Peer,
    id: TransferId,
    view: V,
    mailbox: Arc<Mailbox>,
}

impl<V: AsRef<[u8]>> AsRef<[u8]> for Kept<V> {
    fn as_ref(&self) -> &[u8] {
        self.view.as_ref()
    }
}

impl<V: AsRef<[u8]>> Drop for Kept<V> {
    fn drop(&mut self) {
        self.mailbox.post(Letter::Released(self.peer, self.id, self.view.as_ref().len()));
    }
}
