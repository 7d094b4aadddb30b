//! Sessions between pairs of a job's ranks, all at once.

use std::str::FromStr;

use nearwire_comm::Comm;
use nearwire_core::{Endpoint, Error, Result};

use crate::Session;

/// Which ranks work together. A rank that is alone is its own partner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// 0 with 1, 2 with 3, and so on.
    Neighbours,
    /// Each of the first half with its like in the second.
    Halves,
    /// The first with the last. The others rest.
    FirstLast,
}

impl Pairing {
    /// The partner of `rank`, unless it rests.
    pub fn partner(self, rank: usize, size: usize) -> Result<Option<usize>> {
        match self {
            _ if size == 1 => Ok(Some(0)),
            Self::FirstLast => Ok([0, size - 1].contains(&rank).then_some(size - 1 - rank)),
            _ if size % 2 == 1 => Err(Error::invalid(format_args!(
                "{size} ranks cannot all pair off: start an even number, or give --pairing first-last"
            ))),
            Self::Neighbours => Ok(Some(rank ^ 1)),
            Self::Halves => Ok(Some((rank + size / 2) % size)),
        }
    }
}

impl FromStr for Pairing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().replace(['-', '_'], "").trim_end_matches('s') {
            "neighbour" | "neighbor" => Ok(Self::Neighbours),
            "halve" | "half" => Ok(Self::Halves),
            "firstlast" => Ok(Self::FirstLast),
            _ => Err(Error::invalid(format_args!(
                "there is no pairing {text:?}: choose from neighbours, halves, first-last"
            ))),
        }
    }
}

/// Has the lower rank of each pair run `work` as the leader of a session with the higher, on endpoints of their own.
///
/// `work` also gets the communicator of all the leaders, and what it gives is returned on those.
pub fn in_pairs<E: Endpoint, T>(
    world: &Comm<E>,
    partner: Option<usize>,
    open: impl FnOnce() -> Result<E>,
    work: impl FnOnce(&mut Session<E>, &Comm<E>) -> Result<T>,
) -> Result<Option<T>> {
    let leaders = world.split(partner.filter(|&partner| partner >= world.rank()).and(Some(0)), 0)?;
    let outcome = match (partner, leaders) {
        (None, _) => None,
        (Some(leader), None) => {
            let endpoint = open()?;
            world.send(leader, 0, endpoint.address().to_string().as_bytes())?;
            Session::follow(endpoint).map(|()| None)?
        }
        (Some(follower), Some(leaders)) => {
            let mut session = if follower == world.rank() {
                Session::alone(open()?)?
            } else {
                Session::lead(open()?, &String::from_utf8_lossy(&world.recv_vec(follower, 0)?.1).parse()?)?
            };
            let outcome = work(&mut session, &leaders)?;
            session.finish().map(|()| Some(outcome))?
        }
    };
    world.barrier().map(|()| outcome)
}
