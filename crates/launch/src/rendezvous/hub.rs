//! Rank 0's side: it collects a line from every rank, and sends all of them to each.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use nearwire_core::{Error, Result};

use super::door::Door;
use super::{Frame, Meeting, PROMPT, TICK};
use crate::deadline::Deadline;
use crate::sys::socket::poll;
use crate::text;
use crate::wire::Wire;

#[derive(Debug)]
pub(crate) struct Hub {
    /// Open until all have come. Then the address is free for another job.
    door: Option<Box<Door>>,
    spokes: BTreeMap<usize, Wire>,
    size: usize,
}

impl Hub {
    /// Starts to listen. The ranks are let in during the first exchange.
    pub(crate) fn open(meeting: Meeting, deadline: Deadline) -> Result<Self> {
        let size = meeting.seat.size;
        Ok(Self { door: Some(Door::open(meeting, deadline)?.into()), spokes: BTreeMap::new(), size })
    }

    pub(crate) fn exchange(&mut self, own: &str, deadline: Deadline) -> Result<Vec<String>> {
        let gathered = self.gather(own, deadline);
        self.door = None;
        let (reply, deadline) = match &gathered {
            Ok(lines) => {
                (Vec::from_iter(lines.iter().map(|line| Frame::Line(line).to_string())).join("\n"), deadline.renewed())
            }
            Err(error) => (Frame::Failed(&error.to_string()).to_string(), Deadline::after(PROMPT)),
        };
        let mut sent = Ok(());
        for (rank, wire) in &mut self.spokes {
            sent =
                sent.and(wire.send(&reply, deadline).map_err(|e| Error::system(format_args!("reach rank {rank}"), e)));
        }
        gathered.and_then(|lines| sent.map(|()| lines))
    }

    fn gather(&mut self, own: &str, deadline: Deadline) -> Result<Vec<String>> {
        let mut lines = vec![None; self.size];
        lines[0] = Some(own.to_owned());
        // The last round may have read ahead, which `poll` cannot know.
        let mut ready = Vec::from_iter(self.spokes.keys().copied());
        loop {
            let mut is_late = deadline.has_passed();
            for rank in ready {
                is_late |= self.hear(rank, &mut lines[rank])?;
            }
            let missing = Vec::from_iter((0..self.size).filter(|&rank| lines[rank].is_none()));
            if missing.is_empty() {
                return Ok(lines.into_iter().flatten().collect());
            }
            if is_late {
                let remark = self.door.as_ref().map(|door| door.remark(&missing)).unwrap_or_default();
                return Err(deadline.missed(text::ranks(&missing) + &remark));
            }
            ready = self.wait(deadline)?;
            ready.extend(self.admit()?);
        }
    }

    /// Takes what `rank` has sent, and says whether it has run out of time.
    fn hear(&mut self, rank: usize, line: &mut Option<String>) -> Result<bool> {
        let wire = self.spokes.get_mut(&rank).expect("only ranks that have come are heard");
        let lost = |e| Error::system(format_args!("hear from rank {rank}"), e);
        while let Some(text) = wire.try_receive().map_err(lost)? {
            match (Frame::parse(&text), &line) {
                (Some(Frame::Line(theirs)), None) => *line = Some(theirs.to_owned()),
                (Some(Frame::Late), Some(_)) => return Ok(true),
                // It crossed with the end of the last round.
                (Some(Frame::Late), None) => {}
                _ => return Err(Error::Protocol("it spoke out of turn at the rendezvous")),
            }
        }
        Ok(false)
    }

    /// Returns the ranks that have something to say.
    fn wait(&self, deadline: Deadline) -> Result<Vec<usize>> {
        let at_door = self.door.iter().flat_map(|door| door.sockets());
        let sockets = Vec::from_iter(self.spokes.values().map(Wire::as_fd).chain(at_door));
        let limit = if self.door.is_some() { TICK } else { deadline.left() };
        let ready = poll(&sockets, libc::POLLIN, limit).map_err(|e| Error::system("wait for the other ranks", e))?;
        Ok(self.spokes.keys().zip(ready).filter_map(|(&rank, is_ready)| is_ready.then_some(rank)).collect())
    }

    /// Returns the ranks that have just come.
    fn admit(&mut self) -> Result<Vec<usize>> {
        let Some(door) = &mut self.door else { return Ok(Vec::new()) };
        door.meeting.check_departures()?;
        let mut new = Vec::new();
        for (rank, wire) in door.admit()? {
            // Nothing tells which of the two belongs here, so the job cannot go on with either.
            if let Some(mut rival) = self.spokes.insert(rank, wire) {
                let why = format!("two processes claim to be rank {rank}: give each job its own NEARWIRE_RENDEZVOUS");
                // If it has gone, it needs no reason.
                let _ = rival.send(&Frame::Failed(&why).to_string(), Deadline::after(PROMPT));
                return Err(Error::invalid(why));
            }
            new.push(rank);
        }
        Ok(new)
    }
}
