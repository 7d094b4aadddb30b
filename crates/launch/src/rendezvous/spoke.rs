//! The side of every rank but 0.

use std::io::{self, ErrorKind};

use nearwire_core::{Error, Result};

use super::{Frame, GREETING, HUB, Meeting, PROMPT, SPOKE, WRONG_KEY};
use crate::deadline::Deadline;
use crate::text;
use crate::wire::Wire;

#[derive(Debug)]
pub(crate) struct Spoke {
    wire: Wire,
    size: usize,
}

impl Spoke {
    /// Calls until this job's rank 0 answers.
    pub(crate) fn open(meeting: &Meeting, deadline: Deadline) -> Result<Self> {
        loop {
            match call(meeting, &text::nonce()?, deadline) {
                Ok(Some(wire)) => return Ok(Self { wire, size: meeting.seat.size }),
                Ok(None) => return Err(text::different_key(meeting.seat.rank, &[0])),
                Err(why) => meeting.pause(deadline, format_args!("rank 0 at {} ({why})", meeting.spot))?,
            }
        }
    }

    pub(crate) fn exchange(&mut self, own: &str, deadline: Deadline) -> Result<Vec<String>> {
        // If rank 0 has hung up, what it said before that is the better error.
        let _ = self.wire.send(&Frame::Line(own).to_string(), deadline);
        let first = self.hear(deadline)?;
        let rest = deadline.renewed();
        [Ok(first)].into_iter().chain((1..self.size).map(|_| self.hear(rest))).collect()
    }

    fn hear(&mut self, deadline: Deadline) -> Result<String> {
        let heard = self.wire.receive(deadline).or_else(|error| {
            if error.kind() != ErrorKind::TimedOut {
                return Err(error);
            }
            // Only rank 0 knows who is missing. If it does not say, it is missing itself.
            let prompt = Deadline::after(PROMPT);
            let _ = self.wire.send(&Frame::Late.to_string(), prompt);
            self.wire.receive(prompt)
        });
        match heard.as_deref().map(Frame::parse) {
            Ok(Some(Frame::Line(line))) => Ok(line.to_owned()),
            Ok(Some(Frame::Failed(why))) => Err(Error::other(format!("rank 0 reports: {why}"))),
            Ok(_) => Err(Error::Protocol("rank 0 spoke out of turn at the rendezvous")),
            Err(error) if error.kind() == ErrorKind::TimedOut => Err(deadline.missed("rank 0")),
            Err(error) => Err(Error::system("hear from rank 0", io::Error::new(error.kind(), error.to_string()))),
        }
    }
}

/// One attempt. It gives nothing if rank 0 has another key, and an error if it is worth trying again.
fn call(Meeting { job, seat, key, spot, .. }: &Meeting, nonce: &str, deadline: Deadline) -> io::Result<Option<Wire>> {
    let mut wire = spot.dial(PROMPT)?;
    let greeting = wire.receive(Deadline::after(PROMPT))?;
    if !greeting.starts_with(&format!("{GREETING} {job} ")) {
        return Err(io::Error::other("another job or program is listening there"));
    }
    let claim = format!("{} {} {nonce}", seat.rank, seat.size);
    wire.send(&format!("{claim} {}", text::prove(key, &[SPOKE, &greeting, &claim])), deadline)?;
    match wire.receive(deadline)?.as_str() {
        WRONG_KEY => Ok(None),
        proof if text::verify(key, &[HUB, &greeting, &claim], proof) => Ok(Some(wire)),
        _ => Err(io::Error::other("what is listening there does not have the key")),
    }
}
