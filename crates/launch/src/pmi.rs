//! A client of PMI-1: a store of keys and values with a barrier, which the launcher serves in lines of `name=value`.

use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::str::FromStr;

use nearwire_core::provider::variable;
use nearwire_core::{Error, Result};

use crate::deadline::Deadline;
use crate::rendezvous::Spot;
use crate::seat::{Seat, number};
use crate::sys::socket::inherit;
use crate::text;
use crate::wire::Wire;

/// Servers read a request into 1,024 bytes, which must also hold the command, the store's name and the key.
const MAX_PIECE: usize = 512;
/// Follows the last piece of a line, which is otherwise hexadecimal: a value can hold neither a space nor `=`.
const END: char = '.';

#[derive(Debug)]
pub(crate) struct Pmi {
    server: Server,
    seat: Seat,
    store: String,
    piece: usize,
    /// Part of every key, since a key can be written only once.
    round: u64,
}

impl Pmi {
    /// `marks` are the variables that the launcher has set.
    pub(crate) fn open(marks: &[&str], deadline: Deadline) -> Result<Self> {
        let (mut server, seat) = if marks.contains(&"PMI_FD") {
            let cure = "use the launcher's socket in PMI_FD (a wrapper must leave it open; unset it to run alone)";
            let socket = inherit(number("PMI_FD")?).map_err(|e| Error::system(cure, e))?;
            (Server(ManuallyDrop::new(Wire::new(socket))), Seat::from_variables("PMI_RANK", "PMI_SIZE")?)
        } else {
            Server::dial(deadline)?
        };
        server.ask("init pmi_version=1 pmi_subversion=1", "response_to_init", deadline)?;
        let longest: usize = server.ask("get_maxes", "maxes", deadline)?.get("vallen_max")?;
        let store = server.ask("get_my_kvsname", "my_kvsname", deadline)?.get("kvsname")?;
        // The server's limit counts a terminating zero.
        Ok(Self { server, seat, store, piece: longest.saturating_sub(1).clamp(1, MAX_PIECE), round: 0 })
    }

    pub(crate) fn seat(&self) -> Seat {
        self.seat
    }

    pub(crate) fn exchange(&mut self, own: &str, deadline: Deadline) -> Result<Vec<String>> {
        self.round += 1;
        let encoded = format!("{}{END}", text::hex(own.as_bytes()));
        for (index, piece) in encoded.as_bytes().chunks(self.piece).enumerate() {
            let request = format!("put {} value={}", self.entry(self.seat.rank, index), piece.escape_ascii());
            self.server.ask(&request, "put_result", deadline)?;
        }
        self.server.ask("barrier_in", "barrier_out", deadline)?;
        (0..self.seat.size).map(|rank| self.fetch(rank, deadline.renewed())).collect()
    }

    fn fetch(&mut self, rank: usize, deadline: Deadline) -> Result<String> {
        let (mut encoded, mut index) = (String::new(), 0);
        while !encoded.ends_with(END) {
            let request = format!("get {}", self.entry(rank, index));
            encoded += &self.server.ask(&request, "get_result", deadline)?.get::<String>("value")?;
            index += 1;
        }
        let line = text::unhex(encoded.trim_end_matches(END)).and_then(|bytes| String::from_utf8(bytes).ok());
        line.ok_or(Error::Protocol("its value in the PMI store is malformed"))
    }

    fn entry(&self, rank: usize, index: usize) -> String {
        format!("kvsname={} key=nw-{}-{rank}-{index}", self.store, self.round)
    }

    pub(crate) fn finalize(mut self, deadline: Deadline) -> Result<()> {
        self.server.ask("finalize", "finalize_ack", deadline).map(drop)
    }
}

/// The socket stays open until the process ends. A launcher that sees it close early kills the job, before this rank
/// can say what went wrong.
#[derive(Debug)]
struct Server(ManuallyDrop<Wire>);

impl Server {
    /// A server at a port asks who is calling, and answers with the rank and the size.
    fn dial(deadline: Deadline) -> Result<(Self, Seat)> {
        let spot = Spot::parse("PMI_PORT", &variable("PMI_PORT").unwrap_or_default())?;
        let wire = spot.dial(deadline.left()).map_err(|e| Error::system(format_args!("reach PMI_PORT {spot}"), e))?;
        let mut server = Self(ManuallyDrop::new(wire));
        let id: usize = number(if variable("PMI_ID").is_some() { "PMI_ID" } else { "PMI_RANK" })?;
        server.ask(&format!("initack pmiid={id}"), "initack", deadline)?;
        let size = server.hear("set", deadline)?.get("size")?;
        let rank = server.hear("set", deadline)?.get("rank")?;
        // The third setting is a level of debugging.
        server.hear("set", deadline)?;
        Ok((server, Seat::new(rank, size, "the PMI server's answers")?))
    }

    fn ask(&mut self, request: &str, expected: &str, deadline: Deadline) -> Result<Answer> {
        self.0.send(&format!("cmd={request}"), deadline).map_err(lost)?;
        self.hear(expected, deadline)
    }

    fn hear(&mut self, expected: &str, deadline: Deadline) -> Result<Answer> {
        let answer = Answer(self.0.receive(deadline).map_err(|error| match (error.kind(), expected) {
            (ErrorKind::TimedOut, "barrier_out") => deadline.missed("the other ranks (PMI does not say which is late)"),
            (ErrorKind::TimedOut, _) => deadline.missed(format_args!("the launcher's PMI server to send {expected}")),
            _ => lost(error),
        })?);
        if answer.field("cmd") != Some(expected) || answer.field("rc").is_some_and(|code| code != "0") {
            return Err(answer.lacks(&format!("a successful {expected}")));
        }
        Ok(answer)
    }
}

fn lost(error: io::Error) -> Error {
    Error::system("talk to the launcher's PMI server", error)
}

struct Answer(String);

impl Answer {
    fn field(&self, name: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    fn get<T: FromStr>(&self, name: &str) -> Result<T> {
        self.field(name).filter(|value| !value.is_empty()).and_then(|v| v.parse().ok()).ok_or_else(|| self.lacks(name))
    }

    fn lacks(&self, what: &str) -> Error {
        Error::other(format!("the launcher's PMI server sent {:?}, where {what} was due", self.0))
    }
}
