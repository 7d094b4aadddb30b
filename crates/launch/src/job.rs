//! Processes that cannot outlive whoever started them.

#![expect(unsafe_code, reason = "system calls between fork and exec")]

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, Child, Command, ExitStatus};
use std::{env, io};

use nearwire_core::sys::check;
use nearwire_core::{Error, Key, Result};

use crate::{Channel, Core};

pub(crate) const RANK: &str = "NEARWIRE_RANK";
/// Tells a rank from a program that a rank has started, which inherits the same environment.
pub(crate) const PARENT: &str = "NEARWIRE_PARENT";

/// A set of ranks that share a key which nobody else has.
#[derive(Clone, Debug)]
pub struct Job {
    key: Key,
}

impl Job {
    /// A job with a fresh key.
    pub fn new() -> Result<Self> {
        Ok(Self { key: Key::random()? })
    }

    /// The key, for the parent's own endpoints.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Starts `command` as a rank, on `core` if one is given. Its standard input is its end of the channel.
    ///
    /// The kernel kills it when the calling thread ends.
    pub fn spawn(&self, rank: usize, mut command: Command, core: Option<Core>) -> Result<Rank> {
        prepare(&mut command, &self.key, rank, core);
        command.env(PARENT, process::id().to_string());
        let spawned = UnixStream::pair().and_then(|(ours, theirs)| {
            Ok(Rank { process: command.stdin(OwnedFd::from(theirs)).spawn()?, channel: Channel::new(ours), rank })
        });
        spawned.map_err(|e| Error::system(format_args!("start {}", command.get_program().display()), e))
    }
}

/// Gives `command` its key, rank and core, and has the kernel kill it when the thread that starts it ends.
pub(crate) fn prepare(command: &mut Command, key: &Key, rank: usize, core: Option<Core>) {
    let parent = process::id();
    let tie = move || {
        // SAFETY: takes no pointers.
        check(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) })?;
        if parent_id() != parent {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        core.map_or(Ok(()), Core::set_affinity)
    };
    // SAFETY: `tie` only makes system calls.
    unsafe { command.pre_exec(tie) };
    command.env(Key::VARIABLE, key.reveal()).env(RANK, rank.to_string());
}

/// A running rank. Dropping it kills and reaps the process.
#[derive(Debug)]
pub struct Rank {
    process: Child,
    channel: Channel,
    rank: usize,
}

impl Rank {
    /// The channel to the rank.
    pub fn channel(&mut self) -> &mut Channel {
        &mut self.channel
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.process.try_wait()?)
    }

    /// Waits for it to end, and fails unless it succeeded.
    pub fn join(mut self) -> Result<()> {
        let status = self.process.wait()?;
        if status.success() { Ok(()) } else { Err(Error::other(format!("rank {} ended with {status}", self.rank))) }
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        // Both fail only if the process has been reaped already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A rank's view of the process that started it.
#[derive(Debug)]
pub struct Parent {
    /// The number that this rank was given.
    pub rank: usize,
    /// The channel to the parent.
    pub channel: Channel,
}

/// The parent, if this process was started by [`Job::spawn`].
pub fn parent() -> Result<Option<Parent>> {
    let number = |name| env::var(name).ok()?.parse::<usize>().ok();
    // A rank that is the first process of a PID namespace cannot see its parent.
    let is_parent = |&pid: &usize| [0, pid].contains(&(parent_id() as usize));
    let Some(rank) = number(PARENT).filter(is_parent).and(number(RANK)) else { return Ok(None) };
    let socket = io::stdin().as_fd().try_clone_to_owned().map_err(|e| Error::system("open the parent's channel", e))?;
    Ok(Some(Parent { rank, channel: Channel::new(socket.into()) }))
}
