//! The hub's listener, which lets in the job's ranks and waits for nobody else.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nearwire_core::sys::Descriptor;
use nearwire_core::{Error, Result};
use socket2::SockRef;

use super::{Frame, GREETING, HUB, Meeting, PROMPT, SPOKE, WRONG_KEY};
use crate::deadline::Deadline;
use crate::text;
use crate::wire::Wire;

/// How many callers may be unproven at once. The oldest makes room, and calls again if it is a rank.
const MAX_CALLERS: usize = 128;

#[derive(Debug)]
pub(super) struct Door {
    pub(super) meeting: Meeting,
    listener: Descriptor,
    callers: VecDeque<Caller>,
    /// Ranks in whose name someone called with another key. Anyone can do that, so it only explains a later failure.
    wrong_keys: BTreeSet<usize>,
}

#[derive(Debug)]
struct Caller {
    wire: Wire,
    greeting: String,
    /// After this it makes way, if descriptors are short.
    grace: Deadline,
}

impl Door {
    /// If another job has the address, waits for that one's ranks to have met.
    pub(super) fn open(meeting: Meeting, deadline: Deadline) -> Result<Self> {
        const CURE: &str = "NEARWIRE_RENDEZVOUS can name another address of rank 0's host";
        let spot = &meeting.spot;
        let listener = loop {
            match spot.listen() {
                Err(error) if error.kind() == ErrorKind::AddrInUse => {
                    meeting.pause(deadline, format_args!("another program to leave {spot} ({CURE})"))?;
                }
                other => break other.map_err(|e| Error::system(format_args!("listen at {spot} ({CURE})"), e))?,
            }
        };
        Ok(Self { meeting, listener, callers: VecDeque::new(), wrong_keys: BTreeSet::new() })
    }

    pub(super) fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.callers.iter().map(|caller| caller.wire.as_fd()).chain([self.listener.as_fd()])
    }

    /// Returns the ranks that have proved themselves since the last call. It does not block.
    pub(super) fn admit(&mut self) -> Result<Vec<(usize, Wire)>> {
        let mut admitted = Vec::new();
        for mut caller in std::mem::take(&mut self.callers) {
            match caller.wire.try_receive() {
                Ok(None) => self.callers.push_back(caller),
                Ok(Some(answer)) => admitted.extend(self.judge(&mut caller, &answer).map(|rank| (rank, caller.wire))),
                Err(_) => {}
            }
        }
        // Taking only a few at a time gives each caller several turns before it is the oldest.
        for _ in 0..MAX_CALLERS / 16 {
            match Descriptor::open(|| Ok(SockRef::from(&self.listener).accept()?.0)) {
                Ok(socket) => self.greet(Wire::new(socket))?,
                Err(error) if is_shortage(&error) => {
                    let oldest = self.callers.front().ok_or_else(|| Error::system("accept another rank", error))?;
                    oldest.grace.has_passed().then(|| self.callers.pop_front());
                    break;
                }
                Err(_) => break,
            }
        }
        Ok(admitted)
    }

    fn greet(&mut self, mut wire: Wire) -> Result<()> {
        let greeting = format!("{GREETING} {} {}", self.meeting.job, text::nonce()?);
        if tell(&mut wire, &greeting).is_some() {
            if self.callers.len() == MAX_CALLERS {
                self.callers.pop_front();
            }
            self.callers.push_back(Caller { wire, greeting, grace: Deadline::after(PROMPT) });
        }
        Ok(())
    }

    fn judge(&mut self, Caller { wire, greeting, .. }: &mut Caller, answer: &str) -> Option<usize> {
        let Meeting { key, seat, .. } = &self.meeting;
        let (claim, proof) = answer.rsplit_once(' ')?;
        let mut numbers = claim.split(' ').map(|word| word.parse::<usize>().ok());
        let (rank, size) = (numbers.next()??, numbers.next()??);
        let fits = size == seat.size && (1..size).contains(&rank);
        if !text::verify(key, &[SPOKE, greeting, claim], proof) {
            self.wrong_keys.extend(fits.then_some(rank));
            return tell(wire, WRONG_KEY).and(None);
        }
        tell(wire, &text::prove(key, &[HUB, greeting, claim]))?;
        if !fits {
            let why = format!("its job has {} ranks, not {size}: give each job its own NEARWIRE_RENDEZVOUS", seat.size);
            return tell(wire, &Frame::Failed(&why).to_string()).and(None);
        }
        Some(rank)
    }

    /// What may explain why `missing` have not come.
    pub(super) fn remark(&self, missing: &[usize]) -> String {
        let refused = Vec::from_iter(missing.iter().copied().filter(|rank| self.wrong_keys.contains(rank)));
        let why = if refused.is_empty() { String::new() } else { format!(" ({})", text::different_key(0, &refused)) };
        format!(" at {}{why}", self.meeting.spot)
    }
}

/// The few lines of a handshake fit any socket's buffer, so there is no call to wait.
fn tell(wire: &mut Wire, line: &str) -> Option<()> {
    wire.send(line, Deadline::after(Duration::ZERO)).ok()
}

/// Any other failure to accept is that of one caller.
fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM))
}
