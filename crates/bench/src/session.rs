//! Two endpoints that run benchmarks together. The leader asks, in lines of text, and the follower obeys.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use nearwire_core::{Address, Done, Endpoint, Error, Handler, Message, Offer, Operations};
use nearwire_core::{Payload, PayloadMut, Peer, PeerInfo, Result, Token, from_fn};

use crate::trial::Regions;
use crate::workload::Rig;
use crate::{check, msg_comm};

/// The tag of the session's own messages. No benchmark uses it.
const TALK: u64 = u64::MAX;
const HELLO: &str = "hello";
const FAILED: &str = "failed: ";
const GREETING: Duration = Duration::from_secs(20);
const LEAVING: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Leader,
    Follower,
}

/// One end of a connection on which benchmarks run.
#[derive(Debug)]
pub struct Session<E> {
    pub(crate) endpoint: E,
    pub(crate) peer: Peer,
    /// Whether that is this same endpoint.
    pub(crate) is_alone: bool,
    heard: VecDeque<String>,
    /// The buffers of the last cell that was timed.
    pub(crate) rig: Option<Rig>,
    /// The regions of the last trial.
    pub(crate) regions: Regions,
}

impl<E: Endpoint> Session<E> {
    fn new(endpoint: E, peer: Peer) -> Self {
        Self { endpoint, peer, is_alone: false, heard: VecDeque::new(), rig: None, regions: Regions::default() }
    }

    /// Is both ends at once, for one-sided operations only.
    pub(crate) fn alone(mut endpoint: E) -> Result<Self> {
        let peer = endpoint.connect(&endpoint.address().clone())?;
        Ok(Self { is_alone: true, ..Self::new(endpoint, peer) })
    }

    /// Leads the follower at `address`.
    pub fn lead(mut endpoint: E, address: &Address) -> Result<Self> {
        let peer = endpoint.connect(address)?;
        let mut session = Self::new(endpoint, peer);
        session.say(HELLO)?;
        let start = Instant::now();
        while session.heard.is_empty() && start.elapsed() < GREETING {
            session.wait(&mut from_fn(|_, _| Err(unexpected("a stray message"))), Some(GREETING / 10))?;
        }
        if session.heard.pop_front().is_none_or(|answer| answer != "ready") {
            session.endpoint.abort(peer);
            return Err(Error::other(format!("{address} does not answer as `nearwire bench serve` does")));
        }
        Ok(session)
    }

    /// Follows the first leader that connects, until it leaves. The leader hears of any failure too.
    pub fn follow(endpoint: E) -> Result<()> {
        Self::await_leader(endpoint)?.obey_and_confess()
    }

    /// Follows one leader after another, and tells `report` of each: when it comes, and then how it went. Any that calls meanwhile is turned away.
    pub fn serve(mut endpoint: E, mut report: impl FnMut(&Address, Option<Result<()>>)) -> Result<Infallible> {
        loop {
            let mut session = Self::await_leader(endpoint)?;
            if let Some(leader) = session.endpoint.peer(session.peer) {
                report(&leader.address, None);
                report(&leader.address, Some(session.obey_and_confess()));
            }
            session.endpoint.close(session.peer);
            endpoint = session.endpoint;
        }
    }

    fn await_leader(mut endpoint: E) -> Result<Self> {
        let mut leader = None;
        loop {
            let mut listen = from_fn(|ops, message| match leader {
                _ if message.tag != TALK || *message != *HELLO.as_bytes() => Ok(()),
                Some(_) => turn_away(ops, message.from),
                None => {
                    leader = Some(message.from);
                    Ok(())
                }
            });
            // Anything else concerns only a leader that has been.
            if let Err(Error::Forked) = endpoint.wait(&mut listen, None) {
                return Err(Error::Forked);
            }
            if let Some(peer) = leader {
                return Ok(Self { heard: [HELLO.to_owned()].into(), ..Self::new(endpoint, peer) });
            }
        }
    }

    fn obey_and_confess(&mut self) -> Result<()> {
        // The connection itself may be what failed.
        self.obey().inspect_err(|error| drop(self.say(&format!("{FAILED}{error}"))))
    }

    fn obey(&mut self) -> Result<()> {
        loop {
            let request = self.hear()?;
            let (verb, rest) = request.split_once(' ').unwrap_or((&request, ""));
            match verb {
                HELLO => self.say("ready")?,
                "round" => self.follow_round(rest)?,
                "trial" => self.follow_trial(rest)?,
                "msg_comm" => msg_comm::follow(self, rest)?,
                "check" => check::follow(self, rest)?,
                "bye" => return self.say("bye"),
                _ => return Err(unexpected(&request)),
            }
        }
    }

    /// Lets the follower go, and closes the endpoint.
    pub fn finish(mut self) -> Result<()> {
        self.ask("bye")?;
        self.endpoint.shutdown(&mut from_fn(|_, _| Ok(())), LEAVING)
    }

    /// The endpoint, for a look at its counters.
    pub fn endpoint(&self) -> &E {
        &self.endpoint
    }

    /// What is known of the other end.
    pub fn partner(&self) -> Option<PeerInfo> {
        self.endpoint.peer(self.peer)
    }

    pub(crate) fn ask(&mut self, request: &str) -> Result<String> {
        self.say(request)?;
        self.hear()
    }

    pub(crate) fn say(&mut self, line: &str) -> Result<()> {
        loop {
            match self.endpoint.send(self.peer, TALK, line.as_bytes()) {
                Err(Error::NoRoom(_)) => self.wait(&mut from_fn(|_, _| Ok(())), None)?,
                sent => return sent,
            };
        }
    }

    /// Like [`say`](Self::say), for an end that may make no progress for a while.
    pub(crate) fn say_at_once(&mut self, line: &str) -> Result<()> {
        self.say(line)?;
        self.wait(&mut from_fn(|_, _| Err(unexpected("a stray message"))), Some(Duration::ZERO)).map(drop)
    }

    pub(crate) fn hear(&mut self) -> Result<String> {
        self.listen_with(&mut from_fn(|_, _| Err(unexpected("a stray message"))))
    }

    /// Runs `handler` until the other end says something.
    pub(crate) fn listen_with(&mut self, handler: &mut impl Handler) -> Result<String> {
        loop {
            match self.heard.pop_front() {
                Some(line) => return Ok(line),
                None => self.wait(handler, None)?,
            };
        }
    }

    /// Like [`Endpoint::wait`], but keeps the session's own messages, and other peers, from `handler`.
    #[inline]
    pub(crate) fn wait(&mut self, handler: &mut impl Handler, limit: Option<Duration>) -> Result<usize> {
        self.endpoint.wait(&mut Filter { handler, peer: self.peer, heard: &mut self.heard }, limit)
    }
}

pub(crate) fn unexpected(what: &str) -> Error {
    Error::other(format!("the other end sent {what:?}, which this end did not expect: are both the same version?"))
}

fn turn_away(ops: &mut (impl Operations + ?Sized), peer: Peer) -> Result<()> {
    // If it has gone already, it need not be told.
    let _ = ops.send(peer, TALK, format!("{FAILED}it is busy with another client").as_bytes());
    Ok(())
}

struct Filter<'a, H> {
    handler: &'a mut H,
    peer: Peer,
    heard: &'a mut VecDeque<String>,
}

impl<H> Filter<'_, H> {
    #[cold]
    fn overhear(&mut self, ops: &mut impl Operations, message: &Message<'_>) -> Result<()> {
        if message.from != self.peer {
            return if message.tag == TALK { turn_away(ops, message.from) } else { Ok(()) };
        }
        let line = String::from_utf8_lossy(message).into_owned();
        if let Some(reason) = line.strip_prefix(FAILED) {
            return Err(Error::other(format!("the other end failed: {reason}")));
        }
        self.heard.push_back(line);
        Ok(())
    }
}

impl<H: Handler> Handler for Filter<'_, H> {
    #[inline]
    fn on_recv(&mut self, ops: &mut impl Operations, message: Message<'_>) -> Result<()> {
        if message.tag == TALK || message.from != self.peer {
            self.overhear(ops, &message)
        } else {
            self.handler.on_recv(ops, message)
        }
    }

    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        if offer.from() == self.peer { self.handler.on_offer(ops, offer) } else { Ok(()) }
    }

    fn on_send(&mut self, ops: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        if done.peer == self.peer { self.handler.on_send(ops, token, done) } else { Ok(()) }
    }

    fn on_landed(&mut self, ops: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        if done.peer == self.peer { self.handler.on_landed(ops, token, done) } else { Ok(()) }
    }

    fn on_put(&mut self, ops: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        if done.peer == self.peer { self.handler.on_put(ops, token, done) } else { Ok(()) }
    }

    fn on_get(&mut self, ops: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        if done.peer == self.peer { self.handler.on_get(ops, token, done) } else { Ok(()) }
    }

    fn on_atomic(&mut self, ops: &mut impl Operations, token: Token, peer: Peer, old: Result<u64>) -> Result<()> {
        if peer == self.peer { self.handler.on_atomic(ops, token, peer, old) } else { Ok(()) }
    }

    fn on_flush(&mut self, ops: &mut impl Operations, token: Token, peer: Peer, result: Result<()>) -> Result<()> {
        if peer == self.peer { self.handler.on_flush(ops, token, peer, result) } else { Ok(()) }
    }

    fn on_room(&mut self, ops: &mut impl Operations, peer: Peer) -> Result<()> {
        if peer == self.peer { self.handler.on_room(ops, peer) } else { Ok(()) }
    }

    fn on_close(&mut self, _: &mut impl Operations, peer: Peer, result: Result<()>) -> Result<()> {
        if peer != self.peer {
            return Ok(());
        }
        // The follower's last line may come in the same turn as its close.
        result.and_then(|()| if self.heard.is_empty() { Err(Error::Closed(peer)) } else { Ok(()) })
    }
}
