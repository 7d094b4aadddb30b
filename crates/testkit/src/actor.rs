//! An endpoint with a handler that writes everything down.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use nearwire_bench::pattern;
use nearwire_core::{Address, Buffer, Done, Endpoint, Handler, Message, Offer, Operations};
use nearwire_core::{Payload, PayloadMut, Peer, Region, RemoteKey, Result, Rights, Token};
use nearwire_launch::Channel;

/// How long a test waits for anything. It is a guard against hangs, not a measure of speed.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Every callback so far. It passes no failure on.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "each field lists the arguments of the callback that it is named for")]
pub struct Log {
    /// Whether offers are put in `offers`, instead of being delivered.
    pub hold_offers: bool,
    /// The sender, the tag and the kept bytes.
    pub messages: Vec<(Peer, u64, Payload)>,
    pub offers: VecDeque<Offer>,
    pub sent: Vec<(Token, Done<Payload>)>,
    pub landed: Vec<(Token, Done<PayloadMut>)>,
    pub put: Vec<(Token, Done<Payload>)>,
    pub got: Vec<(Token, Done<PayloadMut>)>,
    pub atomics: Vec<(Token, Result<u64>)>,
    pub revoked: Vec<(Token, Option<Payload>)>,
    pub flushed: Vec<(Token, Result<()>)>,
    pub connected: Vec<Peer>,
    pub rooms: Vec<Peer>,
    pub closed: Vec<(Peer, Result<()>)>,
}

impl Log {
    /// How the connection to `peer` ended, if it has.
    pub fn ending(&self, peer: Peer) -> Option<Result<()>> {
        self.closed.iter().find(|(closed, _)| *closed == peer).map(|(_, result)| result.clone())
    }

    /// The tags of the messages, after checking that each holds the pattern for its tag.
    pub fn verified_tags(&self) -> Result<Vec<u64>> {
        self.messages.iter().map(|(_, tag, bytes)| pattern::verify(bytes, *tag).map(|()| *tag)).collect()
    }
}

impl Handler for Log {
    fn on_recv(&mut self, _: &mut impl Operations, message: Message<'_>) -> Result<()> {
        assert!(self.connected.contains(&message.from), "a message came before on_connect");
        assert!(self.ending(message.from).is_none(), "a message came after on_close");
        self.messages.push((message.from, message.tag, message.keep()));
        Ok(())
    }

    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        if !self.hold_offers {
            return ops.deliver(offer);
        }
        self.offers.push_back(offer);
        Ok(())
    }

    fn on_send(&mut self, _: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        assert!(self.ending(done.peer).is_none(), "a send completed after on_close");
        self.sent.push((token, done));
        Ok(())
    }

    fn on_landed(&mut self, _: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        self.landed.push((token, done));
        Ok(())
    }

    fn on_put(&mut self, _: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        assert!(self.ending(done.peer).is_none(), "a put completed after on_close");
        self.put.push((token, done));
        Ok(())
    }

    fn on_get(&mut self, _: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        assert!(self.ending(done.peer).is_none(), "a get completed after on_close");
        self.got.push((token, done));
        Ok(())
    }

    fn on_atomic(&mut self, _: &mut impl Operations, token: Token, peer: Peer, old: Result<u64>) -> Result<()> {
        assert!(self.ending(peer).is_none(), "an atomic completed after on_close");
        self.atomics.push((token, old));
        Ok(())
    }

    fn on_revoke(&mut self, _: &mut impl Operations, token: Token, memory: Option<Payload>) -> Result<()> {
        self.revoked.push((token, memory));
        Ok(())
    }

    fn on_flush(&mut self, _: &mut impl Operations, token: Token, peer: Peer, result: Result<()>) -> Result<()> {
        assert!(self.ending(peer).is_none(), "a flush completed after on_close");
        self.flushed.push((token, result));
        Ok(())
    }

    fn on_connect(&mut self, _: &mut impl Operations, peer: Peer) -> Result<()> {
        assert!(!self.connected.contains(&peer), "on_connect came twice");
        self.connected.push(peer);
        Ok(())
    }

    fn on_room(&mut self, _: &mut impl Operations, peer: Peer) -> Result<()> {
        self.rooms.push(peer);
        Ok(())
    }

    fn on_close(&mut self, ops: &mut impl Operations, peer: Peer, result: Result<()>) -> Result<()> {
        assert!(self.ending(peer).is_none(), "on_close came twice");
        assert!(ops.peer(peer).is_some(), "the peer was forgotten before on_close");
        self.closed.push((peer, result));
        Ok(())
    }
}

/// An endpoint and its [`Log`]. It dereferences to the endpoint.
#[derive(Debug)]
pub struct Actor<E> {
    /// What has happened. It is dropped first, and so holds no offer while the endpoint closes.
    pub log: Log,
    /// The endpoint.
    pub endpoint: E,
}

impl<E: Endpoint> Actor<E> {
    /// With an empty log.
    pub fn new(endpoint: E) -> Self {
        Self { log: Log::default(), endpoint }
    }

    /// One `progress`.
    pub fn step(&mut self) -> Result<usize> {
        self.endpoint.progress(&mut self.log)
    }

    /// Waits until the log passes `test`.
    ///
    /// # Panics
    ///
    /// If that takes minutes. A wake-up that is lost shows itself this way, since nothing here polls.
    #[track_caller]
    pub fn until(&mut self, test: impl Fn(&Log) -> bool) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !test(&self.log) {
            self.endpoint.wait(&mut self.log, Some(deadline.saturating_duration_since(Instant::now())))?;
            assert!(Instant::now() < deadline, "gave up waiting, with {:?}", self.log.closed);
        }
        Ok(())
    }

    /// Makes progress for a time.
    pub fn idle(&mut self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()) {
            self.endpoint.wait(&mut self.log, Some(left))?;
        }
        Ok(())
    }

    /// Makes progress until the other process says something.
    #[track_caller]
    pub fn hear(&mut self, channel: &mut Channel) -> Result<String> {
        let start = Instant::now();
        while !channel.is_ready()? {
            self.endpoint.wait(&mut self.log, Some(Duration::from_millis(2)))?;
            assert!(start.elapsed() < PATIENCE, "the other process said nothing");
        }
        channel.receive()
    }

    /// Waits for the next connection.
    #[track_caller]
    pub fn accept(&mut self) -> Result<Peer> {
        let known = self.log.connected.len();
        self.until(|log| log.connected.len() > known)?;
        Ok(self.log.connected[known])
    }

    /// Connects, and waits until that has worked.
    #[track_caller]
    pub fn dial(&mut self, address: &Address) -> Result<Peer> {
        let peer = self.endpoint.connect(address)?;
        self.until(|log| log.connected.contains(&peer) || log.ending(peer).is_some())?;
        if self.log.connected.contains(&peer) { Ok(peer) } else { self.ending(peer).map(|()| peer) }
    }

    /// Waits for the end of a connection, and returns its result.
    #[track_caller]
    pub fn ending(&mut self, peer: Peer) -> Result<()> {
        self.until(|log| log.ending(peer).is_some())?;
        self.log.ending(peer).expect("it was waited for")
    }

    /// Waits until a send will be accepted, or the connection has ended.
    #[track_caller]
    pub fn room(&mut self, peer: Peer) -> Result<()> {
        while !self.endpoint.has_room(peer) && self.log.ending(peer).is_none() {
            let rooms = self.log.rooms.len();
            self.until(|log| log.rooms.len() > rooms || log.ending(peer).is_some())?;
        }
        Ok(())
    }

    /// Sends `len` bytes of the pattern for `tag`, from a `Vec`, once there is room. The token is the tag.
    #[track_caller]
    pub fn post(&mut self, peer: Peer, tag: u64, len: usize) -> Result<()> {
        self.room(peer)?;
        Ok(self.endpoint.send_owned(peer, tag, pattern::make(len, tag).into(), Token(tag))?)
    }

    /// Like [`post`](Self::post), from the pool.
    #[track_caller]
    pub fn post_pooled(&mut self, peer: Peer, tag: u64, len: usize) -> Result<()> {
        self.room(peer)?;
        let mut buffer = Buffer::new(len)?;
        pattern::fill(&mut buffer, tag);
        Ok(self.endpoint.send_owned(peer, tag, buffer.into(), Token(tag))?)
    }

    /// Flushes, and waits for that.
    #[track_caller]
    pub fn settle(&mut self, peer: Peer) -> Result<()> {
        let before = self.log.flushed.len();
        self.endpoint.flush(peer, Token(0))?;
        self.until(|log| log.flushed.len() > before)?;
        self.log.flushed.remove(before).1
    }

    /// Registers a copy of `contents`, in the pool or in a `Vec`.
    pub fn expose(&mut self, contents: &[u8], is_pooled: bool, rights: Rights) -> Result<Region> {
        let mut memory =
            if is_pooled { PayloadMut::from(Buffer::new(contents.len())?) } else { contents.to_vec().into() };
        memory.copy_from_slice(contents);
        Ok(self.endpoint.register(memory, rights)?)
    }

    /// Grants a region, and sends its key.
    #[track_caller]
    pub fn send_key(&mut self, peer: Peer, region: &Region) -> Result<()> {
        self.room(peer)?;
        let key = self.endpoint.grant(region, peer)?;
        self.endpoint.send(peer, 0, &key.to_bytes())
    }

    /// Waits for the next message, and takes it out of the log.
    #[track_caller]
    pub fn message(&mut self) -> Result<(Peer, u64, Payload)> {
        self.until(|log| !log.messages.is_empty())?;
        Ok(self.log.messages.remove(0))
    }

    /// Waits for what [`send_key`](Self::send_key) sent.
    #[track_caller]
    pub fn key(&mut self) -> Result<RemoteKey> {
        RemoteKey::from_bytes(&self.message()?.2)
    }

    /// Revokes a region, and waits for its memory.
    #[track_caller]
    pub fn take_back(&mut self, region: Region) -> Result<Option<Payload>> {
        self.endpoint.revoke(region, Token(0))?;
        self.until(|log| !log.revoked.is_empty())?;
        Ok(self.log.revoked.remove(0).1)
    }

    /// Waits for the next offer. The log must be [holding](Log::hold_offers) them.
    #[track_caller]
    pub fn offer(&mut self) -> Result<Offer> {
        self.until(|log| !log.offers.is_empty())?;
        Ok(self.log.offers.pop_front().expect("it was waited for"))
    }

    /// Closes every connection, and returns the verdict and the log.
    pub fn finish(mut self) -> (Result<()>, Log) {
        (self.endpoint.shutdown(&mut self.log, PATIENCE), self.log)
    }
}

/// A copy of all that a region holds.
pub fn contents(region: &Region) -> Vec<u8> {
    let mut bytes = vec![0; region.len()];
    region.read(0, &mut bytes).expect("it is the whole");
    bytes
}

/// Steps endpoints of this process, in a random order, until `is_done`.
///
/// # Panics
///
/// If that takes minutes.
#[track_caller]
pub fn step_until<E: Endpoint>(actors: &mut [Actor<E>], is_done: impl Fn(&[Actor<E>]) -> bool) -> Result<()> {
    let start = Instant::now();
    while !is_done(actors) {
        actors[fastrand::usize(..actors.len())].step()?;
        assert!(start.elapsed() < PATIENCE, "gave up waiting");
    }
    Ok(())
}

impl<E> Deref for Actor<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.endpoint
    }
}

impl<E> DerefMut for Actor<E> {
    fn deref_mut(&mut self) -> &mut E {
        &mut self.endpoint
    }
}
