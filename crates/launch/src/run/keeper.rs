//! Two processes above the ranks, so that if either is killed the other is there to clean up.
//!
//! The front is the one that the user started. Its child, the keeper, starts the ranks and inherits their orphans.

use std::io;
use std::os::unix::process::parent_id;
use std::time::Duration;

use super::ending;
use crate::deadline::Deadline;
use crate::sys::lineage::descendants;
use crate::sys::process::{self, Event, Signals};

/// How long processes get to notice a failure and report it in their own words, or to write out their last output.
pub(super) const GRACE: Duration = Duration::from_secs(1);
/// How long they get to clean up after SIGTERM.
const NOTICE: Duration = Duration::from_secs(2);
/// How long to wait for the killed before looking for processes that they started in the meantime.
const SWEEP: Duration = Duration::from_millis(50);

pub(super) struct Keeper {
    pub(super) signals: Signals,
    front: u32,
}

impl Keeper {
    /// Returns only in the keeper. The front passes signals down to it, and exits as it does.
    pub(super) fn split() -> io::Result<Self> {
        let this = Self { signals: Signals::block()?, front: std::process::id() };
        process::adopt_orphans()?;
        let Some(keeper) = process::fork()? else { return process::adopt_orphans().map(|()| this) };
        loop {
            if let Some(Event::Stop(signal)) = this.signals.wait(None) {
                process::signal(keeper, signal);
            }
            if let Some((_, status)) = process::reap(Some(keeper))? {
                if status.code().is_none() {
                    this.clear(Duration::ZERO);
                }
                std::process::exit(ending::code(status).into());
            }
        }
    }

    /// Whether the front has been killed.
    pub(super) fn is_abandoned(&self) -> bool {
        parent_id() != self.front
    }

    /// Ends and reaps every descendant that has not gone by itself after `grace`.
    pub(super) fn clear(&self, grace: Duration) {
        let signal_all = |signal| descendants().into_iter().filter(|&id| process::signal(id, signal)).count();
        if self.empties_within(grace) {
            return;
        }
        signal_all(libc::SIGTERM);
        let mut limit = NOTICE;
        // A process that has become another user's cannot be killed, and is not waited for.
        while !self.empties_within(limit) && signal_all(libc::SIGKILL) > 0 {
            limit = SWEEP;
        }
    }

    fn empties_within(&self, limit: Duration) -> bool {
        let deadline = Deadline::after(limit);
        loop {
            match process::reap(None) {
                Err(_) => return true,
                Ok(Some(_)) => {}
                Ok(None) if deadline.has_passed() => return false,
                Ok(None) => _ = self.signals.wait(Some(deadline.left())),
            }
        }
    }
}
