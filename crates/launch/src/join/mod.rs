//! How one unchanged program finds its job.

mod introduction;
mod launcher;
mod venue;

use std::{mem, thread};

use nearwire_core::{Error, Key, Result, sys};

pub use self::launcher::Launcher;
use self::launcher::Trace;
use crate::deadline::Deadline;
use crate::pmi::Pmi;
use crate::rendezvous::{Hub, Meeting, Spoke};
use crate::run::Departures;
use crate::seat::Seat;

/// Finds the launcher from the environment, and waits for the job's other ranks. A process that no launcher started is
/// rank 0 of 1.
///
/// A rank can join once. `NEARWIRE_JOIN_TIMEOUT` limits the wait, in seconds. In a job of several ranks, the soft limit on
/// descriptors is raised to the hard one.
///
/// ```
/// let mut job = nearwire_launch::join()?;
/// let greetings = job.exchange(&format!("hello from {}", job.rank()))?;
/// assert_eq!(greetings[0], "hello from 0");
/// job.finish()?;
/// # Ok::<(), nearwire_core::Error>(())
/// ```
pub fn join() -> Result<Membership> {
    let deadline = Deadline::from_environment()?;
    let (launcher, (seat, mut link)) = match Trace::find()? {
        Some(trace) => (trace.launcher, Link::open(trace, deadline)?),
        None => (Launcher::Alone, (Seat::ALONE, Link::None)),
    };
    let (key, is_local) = match seat.size {
        1 => (Key::random()?, true),
        size => {
            sys::raise_descriptor_limit();
            introduction::make(seat.rank, |own| link.exchange(own, deadline)).map_err(|error| {
                Error::other(format!(
                    "cannot join a job of {size} ranks under {launcher}, as rank {}: {error}",
                    seat.rank
                ))
            })?
        }
    };
    Ok(Membership { launcher, seat, key, is_local, link, deadline })
}

/// This process's place in a job. Dropping it [finishes](Self::finish), unless the thread is panicking.
#[derive(Debug)]
pub struct Membership {
    launcher: Launcher,
    seat: Seat,
    key: Key,
    is_local: bool,
    link: Link,
    deadline: Deadline,
}

impl Membership {
    /// The most bytes that a rank can give to one [`exchange`](Self::exchange).
    pub const MAX_LINE: usize = 1000;

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.seat.rank
    }

    /// How many ranks the job has.
    pub fn size(&self) -> usize {
        self.seat.size
    }

    /// What started the job.
    pub fn launcher(&self) -> Launcher {
        self.launcher
    }

    /// The key for the job's endpoints: the same on all its ranks, and different for every job.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Whether all ranks share one kernel and one network namespace. All get the same answer.
    pub fn is_local(&self) -> bool {
        self.is_local
    }

    /// Gives one line to every rank, and returns each rank's line in order. All ranks must call it equally often.
    ///
    /// Lines are not encrypted. Once an exchange has failed among the ranks, every later one fails in the same way.
    pub fn exchange(&mut self, own: &str) -> Result<Vec<String>> {
        if own.len() > Self::MAX_LINE {
            let (name, cure) = ("Membership::MAX_LINE", "exchange it in parts");
            return Err(Error::TooLarge { len: own.len(), limit: Self::MAX_LINE, name, cure });
        }
        if own.contains('\n') {
            return Err(Error::invalid("a line to exchange has a line break in it: escape or remove that"));
        }
        self.link.exchange(own, self.deadline.renewed())
    }

    /// Tells the launcher that this rank ended well. It does not wait for the other ranks.
    pub fn finish(mut self) -> Result<()> {
        self.leave()
    }

    fn leave(&mut self) -> Result<()> {
        match mem::replace(&mut self.link, Link::None) {
            Link::Pmi(pmi) => pmi.finalize(self.deadline.renewed()),
            Link::Failed(error) => Err(error),
            Link::None | Link::Hub(_) | Link::Spoke(_) => Ok(()),
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if !thread::panicking() {
            // Whoever cares about the outcome calls `finish`.
            let _ = self.leave();
        }
    }
}

/// The way to the other ranks.
#[derive(Debug)]
enum Link {
    None,
    Pmi(Pmi),
    Hub(Hub),
    Spoke(Spoke),
    Failed(Error),
}

impl Link {
    fn open(trace: &Trace, deadline: Deadline) -> Result<(Seat, Self)> {
        trace.claim()?;
        if trace.launcher == Launcher::Pmi {
            return Pmi::open(trace.marks, deadline).map(|pmi| (pmi.seat(), Self::Pmi(pmi)));
        }
        let seat = Seat::from_variables(trace.marks[0], trace.marks[1])?;
        if seat.size == 1 {
            return Ok((seat, Self::None));
        }
        let (job, key) = (trace.job(), Key::from_environment()?);
        let spot = venue::find(trace.launcher, &job, seat.size)?;
        let departures = (trace.launcher == Launcher::Nearwire).then(|| Departures::new(key.clone()));
        let meeting = Meeting { job, seat, key, spot, departures };
        let link = match seat.rank {
            0 => Self::Hub(Hub::open(meeting, deadline)?),
            _ => Self::Spoke(Spoke::open(&meeting, deadline)?),
        };
        Ok((seat, link))
    }

    fn exchange(&mut self, own: &str, deadline: Deadline) -> Result<Vec<String>> {
        let lines = match self {
            Self::None => Ok(vec![own.to_owned()]),
            Self::Pmi(pmi) => pmi.exchange(own, deadline),
            Self::Hub(hub) => hub.exchange(own, deadline),
            Self::Spoke(spoke) => spoke.exchange(own, deadline),
            Self::Failed(error) => Err(error.clone()),
        };
        // The ranks are out of step now, and a further round would mix up their lines.
        lines.inspect_err(|error| *self = Self::Failed(error.clone()))
    }
}
