//! The workloads on which nearwire is compared with other libraries, and how they are timed.

mod cell;
mod exchange;
mod scatter;
mod touch;

use std::time::{Duration, Instant};

pub use cell::{Cell, Figure, Workload};
use exchange::Exchange;
use nearwire_core::{Endpoint, Error, Handler, Operations, Peer, Result};
use touch::Touch;

use crate::Session;
use crate::session::{Role, unexpected};

/// Messages in one step of every workload that sends bursts.
pub(crate) const WINDOW: u64 = 64;
const ROUNDS: usize = 5;
const SHORTEST_ROUND: Duration = Duration::from_millis(50);

/// One end of a workload.
trait Work: Handler {
    /// Outside the timing: makes the payload one that `seed` names, and poisons the destination.
    fn prepare(&mut self, seed: u64) -> Result<()>;

    /// For the leader: starts `steps` steps.
    fn start(&mut self, ops: &mut impl Operations, steps: u64) -> Result<()>;

    /// Whether every step is over, and every operation has completed.
    fn is_idle(&self) -> bool;

    /// Outside the timing: checks what arrived.
    fn verify(&self, seed: u64) -> Result<()>;
}

/// A cell's buffers, which last from round to round so that their pages are warm.
#[derive(Debug)]
pub(crate) struct Rig {
    cell: Cell,
    work: AnyWork,
}

#[derive(Debug)]
enum AnyWork {
    Exchange(Box<Exchange>),
    Touch(Touch),
}

impl Rig {
    fn for_cell(last: Option<Self>, cell: Cell, peer: Peer, role: Role) -> Result<Self> {
        if let Some(rig) = last.filter(|rig| rig.cell == cell) {
            return Ok(rig);
        }
        let work = match cell.workload {
            Workload::Allreduce => return Err(Error::invalid("an allreduce needs ranks, and a session has none")),
            Workload::Touch => AnyWork::Touch(Touch::new(cell.bytes, peer, role)?),
            _ => AnyWork::Exchange(Box::new(Exchange::new(cell, peer, role)?)),
        };
        Ok(Self { cell, work })
    }
}

/// `time` times a round of so many steps.
pub(crate) fn median_of_rounds(cell: Cell, mut time: impl FnMut(u64) -> Result<Duration>) -> Result<Figure> {
    let mut steps = 1;
    time(steps)?;
    while time(steps)? < SHORTEST_ROUND {
        steps *= 2;
    }
    let mut rounds = (0..ROUNDS).map(|_| time(steps)).collect::<Result<Vec<_>>>()?;
    rounds.sort_unstable();
    Ok(cell.figure(rounds[ROUNDS / 2].as_secs_f64() / steps as f64))
}

impl<E: Endpoint> Session<E> {
    /// Measures a cell: the median of 5 rounds, each of enough steps to last 50 ms, after a warm-up.
    pub fn measure(&mut self, cell: Cell) -> Result<Figure> {
        median_of_rounds(cell, |steps| self.time(cell, steps))
    }

    /// Times one round of `steps` steps, and checks at both ends that the right bytes arrived.
    ///
    /// A step is a round trip of ping-pong, one put and its completion, or 64 messages and a reply.
    pub fn time(&mut self, cell: Cell, steps: u64) -> Result<Duration> {
        if let Some(geometry) = scatter::geometry(cell)? {
            return Ok(self.lead_trial(&scatter::trial(geometry, steps))?.took);
        }
        let (mut rig, seed) = (Rig::for_cell(self.rig.take(), cell, self.peer, Role::Leader)?, fastrand::u64(..));
        self.say(&format!("round {cell} {seed}"))?;
        let took = match &mut rig.work {
            AnyWork::Exchange(work) => self.lead_work(&mut **work, seed, steps.max(1)),
            AnyWork::Touch(work) => self.lead_work(work, seed, steps.max(1)),
        }?;
        self.rig = Some(rig);
        Ok(took)
    }

    fn lead_work(&mut self, work: &mut impl Work, seed: u64, steps: u64) -> Result<Duration> {
        work.prepare(seed)?;
        self.hear()?;
        let start = Instant::now();
        work.start(&mut self.endpoint, steps)?;
        self.settle(work)?;
        let took = start.elapsed();
        work.verify(seed)?;
        self.ask("verify")?;
        Ok(took)
    }

    pub(crate) fn follow_round(&mut self, request: &str) -> Result<()> {
        let parsed = request.split_once(' ').and_then(|(cell, seed)| Some((cell.parse().ok()?, seed.parse().ok()?)));
        let (cell, seed) = parsed.ok_or_else(|| unexpected(request))?;
        let mut rig = Rig::for_cell(self.rig.take(), cell, self.peer, Role::Follower)?;
        match &mut rig.work {
            AnyWork::Exchange(work) => self.follow_work(&mut **work, seed),
            AnyWork::Touch(work) => self.follow_work(work, seed),
        }?;
        self.rig = Some(rig);
        Ok(())
    }

    fn follow_work(&mut self, work: &mut impl Work, seed: u64) -> Result<()> {
        work.prepare(seed)?;
        self.say("ready")?;
        self.listen_with(work)?;
        self.settle(work)?;
        work.verify(seed)?;
        self.say("verified")
    }

    fn settle(&mut self, work: &mut impl Work) -> Result<()> {
        while !work.is_idle() {
            self.wait(work, None)?;
        }
        Ok(())
    }
}
