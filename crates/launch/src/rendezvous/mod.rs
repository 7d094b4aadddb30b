//! Exchanges through rank 0, the hub, for launchers that offer no way of their own.
//!
//! ```text
//! hub:   nearwire-join/1 JOB NONCE      A spoke of another job hangs up, and tries again later.
//! spoke: RANK SIZE NONCE PROOF
//! hub:   PROOF, or wrong-key
//! ```
//!
//! Then, in each round, every spoke sends one [`Frame::Line`] and gets one for each rank.

mod door;
mod hub;
mod spoke;
mod spot;

use std::time::Duration;
use std::{fmt, thread};

use nearwire_core::{Key, Result};

pub(crate) use self::hub::Hub;
pub(crate) use self::spoke::Spoke;
pub(crate) use self::spot::Spot;
use crate::deadline::Deadline;
use crate::run::Departures;
use crate::seat::Seat;

const GREETING: &str = "nearwire-join/1";
const WRONG_KEY: &str = "wrong-key";
/// Each side's proof names its role, so that neither can be played back as the other's.
const HUB: &str = "nearwire rendezvous hub";
const SPOKE: &str = "nearwire rendezvous spoke";
/// How often to try again what cannot be waited for. It adds to the time that a job takes to start.
const TICK: Duration = Duration::from_millis(20);
/// How long a process that is there takes to answer, on a busy host and with a packet or two lost.
const PROMPT: Duration = Duration::from_secs(5);

/// What a rank knows before it has met the others.
#[derive(Debug)]
pub(crate) struct Meeting {
    pub(crate) job: String,
    pub(crate) seat: Seat,
    pub(crate) key: Key,
    pub(crate) spot: Spot,
    pub(crate) departures: Option<Departures>,
}

impl Meeting {
    /// Fails if a rank is known to have ended. It is for the time until all have come, when none can have finished.
    fn check_departures(&self) -> Result<()> {
        self.departures.as_ref().map_or(Ok(()), |departures| departures.check(self.seat.size))
    }

    /// Waits before another attempt, unless it is time to give up on `whom`.
    fn pause(&self, deadline: Deadline, whom: fmt::Arguments<'_>) -> Result<()> {
        self.check_departures()?;
        if deadline.has_passed() {
            return Err(deadline.missed(whom));
        }
        thread::sleep(TICK);
        Ok(())
    }
}

/// What is sent once both sides have proved themselves.
enum Frame<'a> {
    /// One rank's part of a round.
    Line(&'a str),
    /// From a spoke: its time is up, and it wants to know who is missing.
    Late,
    /// From the hub: why the round will not end.
    Failed(&'a str),
}

impl<'a> Frame<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        match text.split_once(' ') {
            Some(("line", line)) => Some(Self::Line(line)),
            Some(("failed", why)) => Some(Self::Failed(why)),
            _ => (text == "late").then_some(Self::Late),
        }
    }
}

impl fmt::Display for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Late => f.write_str("late"),
            Self::Failed(why) => write!(f, "failed {why}"),
        }
    }
}
