//! Forking, signals and reaping, for a process that does nothing but watch others.

#![expect(unsafe_code, reason = "system calls")]

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{fs, io, mem, ptr};

use libc::c_int;
use nearwire_core::sys::check;

/// What [`Signals::wait`] saw.
pub(crate) enum Event {
    /// Something happened to a child. If it did to several, this was the first.
    Child(u32),
    /// This signal asks the process to stop.
    Stop(c_int),
}

/// Signals that are blocked, to be taken one at a time.
pub(crate) struct Signals {
    awaited: libc::sigset_t,
    blocked_before: libc::sigset_t,
}

impl Signals {
    /// Blocks SIGCHLD and the signals that ask to stop, except those that are ignored, as under `nohup`.
    pub(crate) fn block() -> io::Result<Self> {
        // SAFETY: zero is valid for these C structs, every pointer is to a live one, and no handler is installed.
        unsafe {
            let (mut awaited, mut blocked_before, mut action) = mem::zeroed::<(_, _, libc::sigaction)>();
            libc::sigemptyset(&mut awaited);
            // While it is ignored, the kernel throws the children's statuses away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            for signal in [libc::SIGCHLD, libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
                check(libc::sigaction(signal, ptr::null(), &mut action))?;
                if action.sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(&mut awaited, signal);
                }
            }
            check(libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut blocked_before))?;
            Ok(Self { awaited, blocked_before })
        }
    }

    /// Keeps `command` from inheriting the block.
    pub(crate) fn unblock_in(&self, command: &mut Command) {
        let mask = self.blocked_before;
        // SAFETY: the closure only makes a system call, with a pointer to a set that it owns.
        unsafe {
            command.pre_exec(move || check(libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut())).map(drop))
        };
    }

    /// Takes the next signal, waiting no longer than `limit`.
    pub(crate) fn wait(&self, limit: Option<Duration>) -> Option<Event> {
        let limit = limit.map(|t| libc::timespec { tv_sec: t.as_secs() as _, tv_nsec: t.subsec_nanos().into() });
        // SAFETY: zero is a valid `siginfo_t`, the pointers are live or null, and SIGCHLD comes with a process id.
        unsafe {
            let mut info = mem::zeroed();
            match libc::sigtimedwait(&self.awaited, &mut info, limit.as_ref().map_or(ptr::null(), ptr::from_ref)) {
                -1 => None,
                libc::SIGCHLD => Some(Event::Child(info.si_pid() as u32)),
                signal => Some(Event::Stop(signal)),
            }
        }
    }
}

/// Returns the child's id in the parent, and nothing in the child, which gets SIGCHLD when the parent ends.
pub(crate) fn fork() -> io::Result<Option<u32>> {
    if fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("this process has several threads"));
    }
    // SAFETY: there is no other thread, so the child finds no lock held and nothing half written.
    match check(unsafe { libc::fork() })? {
        // SAFETY: takes no pointers.
        0 => check(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGCHLD) }).map(|_| None),
        child => Ok(Some(child as u32)),
    }
}

/// Makes this process the parent of any descendant that loses its own.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    // SAFETY: takes no pointers.
    check(unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) }).map(drop)
}

/// Sends a signal, and says whether it went.
pub(crate) fn signal(process: u32, signal: c_int) -> bool {
    // SAFETY: takes no pointers.
    unsafe { libc::kill(process as libc::pid_t, signal) == 0 }
}

/// Collects `child`, or else any child, if it has ended. It is an error if there is no such child at all.
pub(crate) fn reap(child: Option<u32>) -> io::Result<Option<(u32, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let ended = check(unsafe { libc::waitpid(child.map_or(-1, |id| id as libc::pid_t), &mut status, libc::WNOHANG) })?;
    Ok((ended != 0).then(|| (ended as u32, ExitStatus::from_raw(status))))
}
