//! One descriptor that stands for all that an endpoint can be woken by: an epoll set, with a timer in it.

#![expect(unsafe_code, reason = "system calls")]

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nearwire_core::sys::{Descriptor, Epoll};
use nearwire_core::{Error, Result};

/// The key of what only ends a sleep, and is not reported.
const SIGNAL: u64 = u64::MAX;

/// Lets a link end its endpoint's sleep.
#[derive(Clone, Debug)]
pub struct Signals(Arc<Epoll>);

impl Signals {
    /// Ends a sleep each time that `source` is signalled, whether or not it is ever read, until it is closed.
    pub fn watch(&self, source: BorrowedFd<'_>) -> Result<()> {
        self.add(source, libc::EPOLLIN | libc::EPOLLET, SIGNAL)
    }

    fn add(&self, source: BorrowedFd<'_>, events: i32, key: u64) -> Result<()> {
        self.0.add(source, events, key).map_err(|e| Error::system("watch a descriptor", e))
    }
}

#[derive(Debug)]
pub(super) struct Poller {
    pub(super) signals: Signals,
    timer: Descriptor,
    /// When the timer was last set to fire.
    alarm: Option<Instant>,
}

impl Poller {
    pub(super) fn new() -> Result<Self> {
        let make = || {
            // SAFETY: it takes no pointer, and returns a new descriptor.
            let timer =
                unsafe { Descriptor::from_call(|| libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC)) }?;
            Ok(Self { signals: Signals(Arc::new(Epoll::new()?)), timer, alarm: None })
        };
        let poller = make().map_err(|e| Error::system("make an epoll set and a timer", e))?;
        poller.signals.watch(poller.timer.as_fd())?;
        Ok(poller)
    }

    /// Reports `key` for as long as `socket` is readable.
    pub(super) fn watch(&self, socket: BorrowedFd<'_>, key: usize) -> Result<()> {
        self.signals.add(socket, libc::EPOLLIN, key as u64)
    }

    /// Reports `key` once `socket` has connected, or has failed to.
    pub(super) fn watch_dial(&self, socket: BorrowedFd<'_>, key: usize) -> Result<()> {
        self.signals.add(socket, libc::EPOLLOUT, key as u64)
    }

    pub(super) fn forget(&self, socket: BorrowedFd<'_>) {
        self.signals.0.remove(socket);
    }

    /// Appends the keys that are ready, with no waiting. Returns whether the batch was full.
    pub(super) fn poll(&self, ready: &mut Vec<usize>) -> bool {
        self.signals.0.poll(|key, _| ready.extend((key != SIGNAL).then_some(key as usize)))
    }

    /// Makes the descriptor readable at `deadline`, or earlier.
    pub(super) fn wake_by(&mut self, deadline: Instant) {
        let now = Instant::now();
        if self.alarm.is_some_and(|alarm| now < alarm && alarm <= deadline) {
            return;
        }
        // Zero would turn the timer off.
        let delay = deadline.saturating_duration_since(now).max(Duration::from_nanos(1));
        let setting = libc::itimerspec { it_interval: timespec(Duration::ZERO), it_value: timespec(delay) };
        // SAFETY: the setting is live, and the old one is not asked for.
        unsafe { libc::timerfd_settime(self.timer.as_fd().as_raw_fd(), 0, &setting, ptr::null_mut()) };
        self.alarm = Some(deadline);
    }

    /// Sleeps until something is ready, a signal is handled or `limit` passes.
    pub(super) fn sleep(&self, limit: Option<Duration>) {
        let mut watched = libc::pollfd { fd: self.as_fd().as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let limit = limit.map(timespec);
        // SAFETY: the pointers are to one live `pollfd`, and to a live `timespec` or null.
        unsafe { libc::ppoll(&mut watched, 1, limit.as_ref().map_or(ptr::null(), ptr::from_ref), ptr::null()) };
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.0.as_fd()
    }
}

fn timespec(span: Duration) -> libc::timespec {
    libc::timespec { tv_sec: span.as_secs().try_into().unwrap_or(i64::MAX), tv_nsec: span.subsec_nanos().into() }
}

/// The time of the kernel's last tick, which is a few milliseconds old at most and costs only a load.
pub(super) fn coarse_now() -> Duration {
    let mut now = timespec(Duration::ZERO);
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}
