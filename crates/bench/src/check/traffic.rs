//! One end of a check: it acts at random, and holds every event to the contract.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use nearwire_core::{Buffer, Bytes, Done, Error, Handler, Message, Offer, Operations};
use nearwire_core::{Payload, PayloadMut, Peer, Result, Token};

use super::reach::{Outcome, REACH, Reach};
use super::script::{LONGEST, Script, Scripts, Sending, Taking};
use crate::pattern;

/// The tag of the last message. The others' tags count from 0.
const END: u64 = 1 << 61;
/// No new message is started while this many bytes have not completed.
const MAX_OPEN: usize = 64 << 20;
const MAX_KEPT: usize = 8;

/// What one end of a check has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Messages sent.
    pub sent: u64,
    /// Messages that arrived, and were verified.
    pub verified: u64,
    /// The bytes of those messages.
    pub verified_bytes: u64,
    /// Sends that were declined or cancelled, as planned.
    pub stopped: u64,
    /// Flushes completed.
    pub flushes: u64,
    /// Puts, gets and atomics completed.
    pub accesses: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Running,
    WindingDown,
    Ended,
}

/// One end of a check, as a [`Handler`]. Call [`act`](Self::act) between calls to `progress`.
#[derive(Debug)]
pub struct Traffic {
    peer: Peer,
    rng: Rng,
    stage: Stage,
    tally: Tally,

    outgoing: Scripts,
    /// One end starts with its longest message and the other ends with it, so that both need not fit in memory.
    longest_first: bool,
    longest_sent: bool,
    /// The numbers of the sends that have not completed, and their total length.
    open: BTreeSet<u64>,
    open_bytes: usize,
    to_revoke: Vec<u64>,
    /// For each open flush, the number of the first message after it.
    flushes: VecDeque<u64>,

    incoming: Scripts,
    next_in_order: u64,
    peer_ended: bool,
    paused: bool,
    held: Vec<Offer>,
    /// Offers that were passed to `deliver`, in that order; and those passed to `receive`.
    delivering: VecDeque<u64>,
    landing: BTreeSet<u64>,
    kept: VecDeque<(u64, Payload)>,

    reach: Reach,
}

fn ensure(holds: bool, tag: u64, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::other(format!("message {}: {otherwise}", number(tag)))) }
}

fn number(tag: u64) -> u64 {
    tag & !(LONGEST | END)
}

impl Traffic {
    /// End `rank`, which is 0 or 1, of a check whose longest message has `max_bytes`.
    pub fn new(peer: Peer, rank: u64, max_bytes: usize, seed: u64) -> Self {
        let scripts = |rank: u64| Scripts { seed: Rng::with_seed(seed.wrapping_mul(2) ^ rank).u64(..), max_bytes };
        Self {
            peer,
            rng: Rng::with_seed(scripts(rank).seed),
            stage: Stage::Running,
            tally: Tally::default(),
            outgoing: scripts(rank),
            longest_first: rank == 0,
            longest_sent: false,
            open: BTreeSet::new(),
            open_bytes: 0,
            to_revoke: Vec::new(),
            flushes: VecDeque::new(),
            incoming: scripts(1 - rank),
            next_in_order: 0,
            peer_ended: false,
            paused: false,
            held: Vec::new(),
            delivering: VecDeque::new(),
            landing: BTreeSet::new(),
            kept: VecDeque::new(),
            reach: Reach::new(peer, max_bytes),
        }
    }

    /// What has been done so far.
    pub fn tally(&self) -> Tally {
        Tally { accesses: self.reach.verified, ..self.tally }
    }

    /// Starts no more messages, but for those that end the check.
    pub fn wind_down(&mut self) {
        if self.stage == Stage::Running {
            self.stage = Stage::WindingDown;
        }
    }

    /// Whether both ends have sent everything, and all of it is accounted for here.
    pub fn is_over(&self) -> bool {
        let sent_all = self.stage == Stage::Ended && self.open.is_empty() && self.flushes.is_empty();
        let has_all = self.landing.is_empty() && self.delivering.iter().all(|&tag| self.incoming.get(tag).revoked);
        sent_all && self.peer_ended && has_all && !self.has_chores()
    }

    fn has_chores(&self) -> bool {
        self.paused || !self.held.is_empty() || !self.kept.is_empty()
    }

    /// Does a few things at random. Returns false if there is nothing to do before the next callback.
    pub fn act(&mut self, ops: &mut impl Operations) -> Result<bool> {
        for tag in self.to_revoke.extract_if(.., |_| self.rng.bool()) {
            ops.cancel(self.peer, Token(tag));
        }
        if !self.held.is_empty() && self.rng.bool() {
            let offer = self.held.swap_remove(self.rng.usize(..self.held.len()));
            self.take(ops, offer)?;
        }
        if self.peer_ended || self.rng.u8(..8) == 0 {
            self.drop_kept()?;
        }
        if self.rng.u8(..if self.paused { 4 } else { 64 }) == 0 && (self.paused || !self.peer_ended) {
            self.paused = !self.paused;
            if self.paused { ops.pause(self.peer) } else { ops.resume(self.peer) }
        }
        if self.stage == Stage::Running && ops.has_room(self.peer) {
            self.reach.open(ops, &mut self.rng)?;
        }
        let started = self.tally.flushes + self.flushes.len() as u64;
        if self.stage == Stage::Running && self.rng.bool() && ops.has_room(self.peer) {
            self.reach.act(ops, &mut self.rng, started)?;
        }
        let is_due =
            if self.stage == Stage::Running { self.rng.u8(..16) == 0 } else { self.reach.needs_flush(started) };
        if is_due && self.flushes.len() < 4 {
            ops.flush(self.peer, Token(self.tally.sent))?;
            self.flushes.push_back(self.tally.sent);
        }
        let mut blocked = false;
        for _ in 0..=self.rng.u8(..16) {
            blocked = blocked || !self.send_next(ops)?;
        }
        Ok(!blocked || self.has_chores())
    }

    /// Returns false if there is nothing that can be sent now.
    fn send_next(&mut self, ops: &mut impl Operations) -> Result<bool> {
        if self.stage == Stage::Ended || self.open_bytes > MAX_OPEN || !ops.has_room(self.peer) {
            return Ok(false);
        }
        let mut tag = self.tally.sent;
        if !self.longest_sent && (self.longest_first || self.stage == Stage::WindingDown) {
            if !self.longest_first && (self.next_in_order == 0 || !self.landing.is_empty()) {
                return Ok(false);
            }
            (tag, self.longest_sent) = (tag | LONGEST, true);
        } else if self.stage == Stage::WindingDown {
            if !self.reach.is_idle() {
                return Ok(false);
            }
            self.stage = Stage::Ended;
            return ops.send(self.peer, tag | END, &[]).map(|()| false);
        }
        self.tally.sent += 1;
        self.send(ops, tag).map(|()| true)
    }

    fn send(&mut self, ops: &mut impl Operations, tag: u64) -> Result<()> {
        let Script { len, pattern, sending, revoked, .. } = self.outgoing.get(tag);
        let mut pooled = |lead: usize| {
            let mut buffer = ops.alloc(lead + len)?;
            pattern::fill(&mut buffer[lead..], pattern);
            Ok::<Buffer, Error>(buffer)
        };
        let ordinary = || {
            let mut bytes = pattern::zeros(len)?;
            pattern::fill(&mut bytes, pattern);
            Ok::<Vec<u8>, Error>(bytes)
        };
        let payload = match sending {
            Sending::Buffer => pooled(0)?.into(),
            Sending::Frozen => pooled(3)?.freeze().slice(3..).into(),
            Sending::Vec => ordinary()?.into(),
            Sending::Bytes => Bytes::from(ordinary()?).into(),
            Sending::Copy => return ops.send(self.peer, tag, &ordinary()?),
            Sending::InPlace => return ops.send_with(self.peer, tag, len, |body| pattern::fill(body, pattern)),
        };
        ops.send_owned(self.peer, tag, payload, Token(tag))?;
        self.open.insert(number(tag));
        self.open_bytes += len;
        self.to_revoke.extend(revoked.then_some(tag));
        Ok(())
    }

    /// Checks that `tag` is next, but for messages that their sender has revoked.
    fn in_order(&mut self, tag: u64) -> Result<()> {
        ensure(!self.paused, tag, "arrived during a pause")?;
        ensure(!self.peer_ended && number(tag) >= self.next_in_order, tag, "arrived twice, or out of order")?;
        let lost = (self.next_in_order..number(tag)).find(|&skipped| !self.incoming.get(skipped).revoked);
        ensure(lost.is_none(), lost.unwrap_or(0), "was lost, or overtaken")?;
        let overtaken = self.delivering.drain(..).find(|&earlier| !self.incoming.get(earlier).revoked);
        ensure(overtaken.is_none(), tag, "overtook a message that was being delivered")?;
        self.next_in_order = number(tag) + 1;
        Ok(())
    }

    fn take(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        let (tag, taking) = (offer.tag(), self.incoming.get(offer.tag()).taking);
        let into = match taking {
            Taking::Deliver | Taking::Keep => {
                self.delivering.push_back(tag);
                return ops.deliver(offer);
            }
            Taking::Decline => {
                ops.decline(offer);
                return Ok(());
            }
            Taking::Drop => return Ok(()),
            Taking::IntoVec => PayloadMut::from(pattern::zeros(offer.len() + 1)?),
            Taking::IntoBuffer | Taking::Cancel => ops.alloc(offer.len())?.into(),
        };
        // The token differs from every send's, so that cancelling one does not cancel the other.
        ops.receive(offer, into, Token(!tag))?;
        self.landing.insert(tag);
        if taking == Taking::Cancel {
            ops.cancel(self.peer, Token(!tag));
        }
        Ok(())
    }

    fn verify(&mut self, tag: u64, bytes: &[u8]) -> Result<()> {
        let script = self.incoming.get(tag);
        ensure(bytes.len() == script.len, tag, "has the wrong length")?;
        pattern::verify(bytes, script.pattern).or_else(|error| ensure(false, tag, &error.to_string()))?;
        self.tally.verified += 1;
        self.tally.verified_bytes += bytes.len() as u64;
        Ok(())
    }

    fn drop_kept(&mut self) -> Result<()> {
        let Some((tag, payload)) = self.kept.pop_front() else { return Ok(()) };
        ensure(pattern::verify(&payload, self.incoming.get(tag).pattern).is_ok(), tag, "changed while it was kept")
    }
}

impl Handler for Traffic {
    fn on_recv(&mut self, _: &mut impl Operations, message: Message<'_>) -> Result<()> {
        let tag = message.tag;
        if tag & REACH != 0 {
            return self.reach.on_message(tag, &message);
        }
        if tag & END != 0 {
            return self.in_order(tag).map(|()| self.peer_ended = true);
        }
        let script = self.incoming.get(tag);
        if script.is_offered() {
            while self.delivering.front().is_some_and(|&first| first != tag && self.incoming.get(first).revoked) {
                self.delivering.pop_front();
            }
            ensure(!self.paused && self.delivering.pop_front() == Some(tag), tag, "was delivered out of turn")?;
        } else {
            self.in_order(tag)?;
        }
        self.verify(tag, &message)?;
        if script.taking == Taking::Keep {
            self.kept.push_back((tag, message.keep()));
        }
        if self.kept.len() > MAX_KEPT { self.drop_kept() } else { Ok(()) }
    }

    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        let (tag, script) = (offer.tag(), self.incoming.get(offer.tag()));
        self.in_order(tag)?;
        ensure(script.is_offered() && offer.len() == script.len, tag, "was offered with the wrong length")?;
        if script.held {
            self.held.push(offer);
            return Ok(());
        }
        self.take(ops, offer)
    }

    fn on_landed(&mut self, _: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        let (tag, script) = (done.tag, self.incoming.get(done.tag));
        ensure(token == Token(!tag) && self.landing.remove(&tag), tag, "landed twice, or unasked")?;
        match (done.result, done.buffer) {
            (Ok(()), Some(buffer)) => self.verify(tag, &buffer[..done.len]),
            (Err(Error::Cancelled), Some(_)) if script.revoked || script.taking == Taking::Cancel => Ok(()),
            (result, _) => result.and(ensure(false, tag, "its receive buffer did not come back")),
        }
    }

    fn on_send(&mut self, _: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        let (tag, script) = (done.tag, self.outgoing.get(done.tag));
        ensure(token == Token(tag) && self.open.remove(&number(tag)), tag, "completed twice, or unasked")?;
        self.open_bytes -= script.len;
        match done.result {
            Ok(()) => ensure(!script.must_be_declined(), tag, "succeeded though it was declined")?,
            Err(Error::Declined) if script.may_be_declined() => self.tally.stopped += 1,
            Err(Error::Cancelled) if script.revoked => self.tally.stopped += 1,
            Err(error) => return Err(error),
        }
        let intact = |buffer: Payload| buffer.len() == script.len && pattern::verify(&buffer, script.pattern).is_ok();
        ensure(done.buffer.map_or(script.taking == Taking::Keep, intact), tag, "its buffer did not come back intact")
    }

    fn on_put(&mut self, _: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        done.result.and_then(|()| self.reach.on_done(token, Outcome::Put))
    }

    fn on_get(&mut self, _: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        done.result.and_then(|()| self.reach.on_done(token, Outcome::Get(done.buffer)))
    }

    fn on_atomic(&mut self, _: &mut impl Operations, token: Token, _: Peer, old: Result<u64>) -> Result<()> {
        self.reach.on_done(token, Outcome::Atomic(old?))
    }

    fn on_flush(&mut self, _: &mut impl Operations, token: Token, _: Peer, result: Result<()>) -> Result<()> {
        result?;
        ensure(self.flushes.pop_front() == Some(token.0), token.0, "the flush before it completed out of turn")?;
        self.tally.flushes += 1;
        self.reach.on_flushed(self.tally.flushes);
        ensure(self.open.first().is_none_or(|&oldest| oldest >= token.0), token.0, "the flush before it came too early")
    }
}
