//! How a job ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// How a [`Run`](crate::Run) ended. It prints as one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every rank succeeded.
    Succeeded,
    /// A rank failed, and the others were ended.
    Failed {
        /// The first to fail.
        rank: usize,
        /// How it ended.
        status: ExitStatus,
    },
    /// The launcher got this signal, and ended the ranks.
    Stopped(i32),
}

impl Ending {
    /// The status to pass on. As in a shell, a signal gives 128 plus its number.
    pub fn code(self) -> u8 {
        match self {
            Self::Succeeded => 0,
            Self::Failed { status, .. } => code(status),
            Self::Stopped(signal) => code(ExitStatus::from_raw(signal)),
        }
    }
}

pub(super) fn code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(u8::MAX, |code| code as u8)
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Succeeded => f.write_str("every rank succeeded"),
            Self::Failed { rank, status } => write!(f, "rank {rank} ended with {status}"),
            Self::Stopped(signal) => write!(f, "the job was stopped by {}", ExitStatus::from_raw(signal)),
        }
    }
}
