//! The dispatcher: joins the protocol, the control sockets, a link and the program's handler into an endpoint.

mod accessing;
mod callbacks;
mod choosing;
mod closing;
mod connection;
mod hub;
mod landing;
mod mailbox;
mod opening;
mod receiving;
mod regions;
mod sending;
mod serving;
mod writing;

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use callbacks::Sequel;
use hub::Hub;
use mailbox::Mailbox;
use nearwire_core::provider::{Patience, forward_operations};
use nearwire_core::{
    Address, Config, Counter, Endpoint, Error, Handler, Operations, Peer, Result, Stats, Transport, Waker, from_fn,
};

use crate::control::Control;
use crate::link::{Link, Signals, Sleep};

/// A busy endpoint looks at the coarse clock once in this many calls.
const CALLS_PER_LOOK: u32 = 16;
/// A spinning one looks at the fine clock once in this many turns, which is a microsecond or two on shared memory.
const TURNS_PER_LOOK: u32 = 256;

/// An [`Endpoint`] over any [`Link`].
pub struct Engine<L: Link> {
    hub: Hub<L>,
    // What a callback borrows from is outside the hub, which the callback borrows too.
    inbox: L::Inbox,
    /// Whose run is in the inbox, and how much of it has been read.
    run_of: Option<Peer>,
    run_read: usize,
    sequel: Option<Sequel<L::View>>,
    mailbox: Arc<Mailbox>,
    /// How many the current call has run.
    callbacks: usize,
    /// Calls until the next look at the control sockets.
    countdown: u32,
    /// The descriptor may have fired, and stays readable until the control sockets are polled.
    armed: bool,
    patience: Patience,
    waker: Waker,
    stats: Stats,
}

impl<L: Link> Engine<L> {
    /// Listens as `config` says. `new_link` makes the link, and registers its counters and signals.
    pub fn open(
        config: &Config,
        transport: Transport,
        new_link: impl FnOnce(&Stats, &Signals) -> Result<L>,
    ) -> Result<Self> {
        Self::open_with_choices(config, transport, &[], new_link)
    }

    /// Like [`open`](Self::open), for a [`Mixed`](crate::Mixed) link. Each peer gets the first of the `choices` that connects.
    pub fn open_with_choices(
        config: &Config,
        transport: Transport,
        choices: &[Transport],
        new_link: impl FnOnce(&Stats, &Signals) -> Result<L>,
    ) -> Result<Self> {
        config.validate(transport)?;
        let control = Control::open(config, transport, choices.iter().find(|it| !it.crosses_hosts()).copied())?;
        let (stats, waker) = (Stats::default(), Waker::new()?);
        control.signals().watch(waker.as_fd())?;
        let hub = Hub::new(new_link(&stats, control.signals())?, control, transport, choices, config)?;
        Ok(Self {
            mailbox: Arc::clone(&hub.mailbox),
            hub,
            inbox: L::Inbox::default(),
            run_of: None,
            run_read: 0,
            sequel: None,
            callbacks: 0,
            countdown: 0,
            armed: false,
            patience: Patience::default(),
            waker,
            stats,
        })
    }

    /// What `progress` and `wait` start with.
    #[inline]
    fn enter(&mut self) -> Result<()> {
        self.hub.origin.check()?;
        self.callbacks = 0;
        match self.countdown.checked_sub(1) {
            Some(left) => self.countdown = left,
            None => drop(self.look()),
        }
        Ok(())
    }

    /// Polls the control sockets if they are due, and says whether they were.
    #[inline(never)]
    fn look(&mut self) -> bool {
        self.countdown = CALLS_PER_LOOK;
        let due = std::mem::take(&mut self.armed) || self.hub.control.is_due();
        if due {
            self.hub.poll_control();
        }
        due
    }

    /// Prepares for a sleep. Returns false if there is work.
    fn prepare_sleep(&mut self) -> bool {
        self.hub.push();
        let is_midway =
            self.run_of.is_some() || self.sequel.is_some() || std::mem::take(&mut self.hub.has_more_to_write);
        if is_midway || !self.hub.notices.is_empty() || !self.mailbox.arm() {
            return false;
        }
        let deadline = match self.hub.link.arm() {
            Sleep::Busy => return false,
            Sleep::Until(deadline) => Some(deadline),
            Sleep::Indefinitely => None,
        };
        self.hub.finish_revokes();
        if !self.hub.notices.is_empty() {
            return false;
        }
        (self.armed, self.countdown) = (true, 0);
        self.hub.control.arm(deadline)
    }

    /// Reads the clock for a `wait`, and sleeps if spinning is over. Returns whether `limit` has passed since `start`.
    #[inline(never)]
    fn pass_time(&mut self, silence: &mut Silence, limit: Option<Duration>, start: &mut Option<Instant>) -> bool {
        let now = Instant::now();
        let left = limit.map(|limit| limit.saturating_sub(now - *start.get_or_insert(now)));
        if left.is_some_and(|left| left.is_zero()) {
            return true;
        }
        if let Silence::Spinning(_, since) = silence
            && now - *since.get_or_insert(now) > Patience::SPIN
        {
            self.patience.wasted();
            *silence = Silence::Sleeping;
        }
        if matches!(silence, Silence::Sleeping) && self.prepare_sleep() {
            self.hub.link.counters().add(Counter::Sleeps, 1);
            self.hub.link.counters().add(Counter::SystemCalls, 1);
            self.hub.control.sleep(left);
        }
        self.look();
        false
    }

    /// Closes every connection, and returns when all are over.
    fn drain(&mut self, handler: &mut impl Handler, limit: Duration) -> Result<()> {
        self.hub.origin.check()?;
        self.hub.start_shutdown();
        let (start, mut first_error) = (Instant::now(), None);
        while !self.hub.connections.is_empty() || !self.hub.notices.is_empty() || self.hub.regions.are_revoking() {
            let left = limit.saturating_sub(start.elapsed());
            // Once time is up, only the link is waited for. An unknown connection can end with no callback.
            let slice = if left.is_zero() { Duration::from_millis(1) } else { left.min(Duration::from_millis(20)) };
            first_error = first_error.or(self.wait(handler, Some(slice)).err());
            if left.is_zero() {
                for peer in self.hub.connections.peers() {
                    self.hub.end(peer, Err(Error::TimedOut(limit)));
                }
                if self.hub.connections.is_empty() {
                    self.hub.finish_revokes();
                    self.hub.abandon_revokes();
                }
            }
        }
        first_error.map_or_else(|| self.hub.shutdown.clone().unwrap_or(Ok(())), Err)
    }
}

/// Where a `wait` is in a stretch of time in which nothing moves.
#[derive(Clone, Copy)]
enum Silence {
    Broken,
    /// For this many turns, and since about this time.
    Spinning(u32, Option<Instant>),
    Sleeping,
}

impl<L: Link> Endpoint for Engine<L> {
    fn address(&self) -> &Address {
        self.hub.control.address()
    }

    #[inline]
    fn progress(&mut self, handler: &mut impl Handler) -> Result<usize> {
        self.enter()?;
        let mut looked = false;
        // A turn that finds nothing has time for the control sockets, and another reports what they had.
        while !self.turn(handler)? && self.callbacks == 0 && !looked && self.look() {
            looked = true;
        }
        Ok(self.callbacks)
    }

    #[inline]
    fn wait(&mut self, handler: &mut impl Handler, limit: Option<Duration>) -> Result<usize> {
        self.enter()?;
        let (mut silence, mut start) = (Silence::Broken, None);
        loop {
            let moved = self.turn(handler)?;
            if (moved || self.callbacks > 0) && matches!(silence, Silence::Spinning(..)) {
                self.patience.paid();
            }
            if self.callbacks > 0 || self.waker.take() {
                return Ok(self.callbacks);
            }
            silence = match silence {
                _ if moved => Silence::Broken,
                Silence::Broken if self.patience.should_spin() => Silence::Spinning(1, None),
                Silence::Spinning(turns, since) => {
                    self.hub.link.spin(turns);
                    Silence::Spinning(turns + 1, since)
                }
                Silence::Broken | Silence::Sleeping => Silence::Sleeping,
            };
            // A reply that comes soon costs no clock read.
            let soon = match silence {
                Silence::Broken => limit.is_none(),
                Silence::Spinning(turns, _) => {
                    turns % TURNS_PER_LOOK != 0 && limit.is_none_or(|limit| limit >= Patience::SPIN)
                }
                Silence::Sleeping => false,
            };
            if moved {
                self.enter()?;
            }
            if !soon && self.pass_time(&mut silence, limit, &mut start) {
                return self.progress(handler);
            }
        }
    }

    fn shutdown(mut self, handler: &mut impl Handler, limit: Duration) -> Result<()> {
        self.drain(handler, limit)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.hub.control.as_fd()
    }

    fn arm(&mut self) -> Result<bool> {
        self.hub.origin.check()?;
        self.hub.link.leave_thread()?;
        Ok(!self.waker.take() && self.prepare_sleep())
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    fn stats(&self) -> Stats {
        self.stats.clone()
    }
}

macro_rules! with_hub {
    ($engine:ident, $hub:ident => $call:expr) => {{
        let Engine { hub: $hub, .. } = $engine;
        $call
    }};
}

impl<L: Link> Operations for Engine<L> {
    forward_operations!(with_hub);
}

impl<L: Link> Drop for Engine<L> {
    fn drop(&mut self) {
        if !self.hub.origin.is_inherited() && !self.hub.connections.is_empty() {
            self.hub.connections.peers().into_iter().for_each(|peer| self.hub.stop_reading(peer));
            if let Err(error) = self.drain(&mut from_fn(|_, _| Ok(())), self.hub.config.linger) {
                tracing::warn!(address = %self.address(), %error, "an endpoint was dropped, and did not close cleanly");
            }
        }
    }
}

impl<L: Link> fmt::Debug for Engine<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("address", self.address()).finish_non_exhaustive()
    }
}
