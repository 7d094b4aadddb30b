//! One io_uring for all of an endpoint's sockets.
//!
//! Its work runs cooperatively, not deferred, so that the endpoint can move between threads. Sends never wait, and are
//! over before their call returns. So the kernel is left holding only the ring's own buffers, and zero-copy pages.

#![expect(unsafe_code, reason = "submits requests")]

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

use io_uring::types::Fd;
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use nearwire_core::stats::Counters;
use nearwire_core::sys::Foreign;
use nearwire_core::{Counter, Error, Peer, Result};
use nearwire_engine::link::TransferId;

use super::buffers::{Buffers, Filled, GROUP};
use super::{Bulletin, Interest, News};
use crate::socket::{SEND_FLAGS, Socket};

const SUBMISSIONS: u32 = 128;
/// A full queue ends multishot receives, so there is room for every buffer and as many other completions.
const COMPLETIONS: u32 = 1024;
/// `IORING_SEND_ZC_REPORT_USAGE`.
const REPORT_USAGE: u16 = 1 << 3;

/// What a request is. With its lane's index and a number, that makes its user data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Op {
    Receive,
    Readable,
    Writable,
    /// The number is its place in the batch.
    Send,
    /// The number is the transfer's id.
    ZeroCopy,
    Cancel,
}

impl Op {
    const ALL: [Self; 6] = [Self::Receive, Self::Readable, Self::Writable, Self::Send, Self::ZeroCopy, Self::Cancel];

    fn tag(self, lane: usize, number: u64) -> u64 {
        (number * Peer::MAX as u64 + lane as u64) << 3 | self as u64
    }

    fn untag(tag: u64) -> (Self, usize, u64) {
        (Self::ALL[tag as usize & 7], (tag >> 3) as usize % Peer::MAX, (tag >> 3) / Peer::MAX as u64)
    }
}

pub(crate) struct Ring {
    descriptor: ManuallyDrop<Foreign>,
    kernel: ManuallyDrop<(IoUring, Buffers)>,
    /// By lane: a bit for each of the first three kinds of request that the kernel has.
    open: Vec<u8>,
    /// The results of the sends of the batch in hand, and how many are missing.
    sent: Vec<(i32, bool)>,
    unsent: usize,
    /// What came while a batch was waited for.
    early: Bulletin,
    has_zero_copy: bool,
    /// Once the ring cannot be entered, as under a new seccomp filter, it is never entered or freed.
    failure: Option<i32>,
    enters: u64,
}

impl Ring {
    /// Fails unless all that the link needs has been seen to work.
    pub(crate) fn new() -> Result<Self> {
        let explain = |cause: io::Error| {
            let cure = match cause.raw_os_error() {
                Some(libc::EPERM | libc::ENOSYS) => {
                    " (allow it in the seccomp profile and in kernel.io_uring_disabled)"
                }
                Some(libc::EINVAL) => " (it needs Linux 6.0)",
                _ => "",
            };
            Error::system(format_args!("use io_uring{cure}"), cause)
        };
        let mut builder = IoUring::builder();
        builder.dontfork().setup_cqsize(COMPLETIONS).setup_submit_all().setup_coop_taskrun().setup_taskrun_flag();
        let ring = builder.build(SUBMISSIONS).map_err(explain)?;
        let buffers = Buffers::new(&ring.submitter())?;
        let mut ring = Self {
            // SAFETY: `drop` forgets the descriptor before it closes it, and in a forked child does neither.
            descriptor: ManuallyDrop::new(unsafe { Foreign::new(ring.as_raw_fd()) }),
            kernel: ManuallyDrop::new((ring, buffers)),
            open: Vec::new(),
            sent: Vec::new(),
            unsent: 0,
            early: Bulletin::new(),
            has_zero_copy: false,
            failure: None,
            enters: 0,
        };
        ring.try_out().map_err(explain)?;
        Ok(ring)
    }

    /// Flags cannot be probed but by using them.
    fn try_out(&mut self) -> io::Result<()> {
        let (mut near, far) = UnixStream::pair()?;
        near.write_all(&[0])?;
        // A Unix socket refuses a zero-copy send with one error, and an unknown operation or flag gives another.
        let send = opcode::SendZc::new(Fd(near.as_raw_fd()), c"".as_ptr().cast(), 1).zc_flags(REPORT_USAGE);
        // SAFETY: the byte is static.
        unsafe { self.push_send(send.flags(SEND_FLAGS).build(), Op::Send.tag(0, 0)) };
        let refusal = self.finish_batch()?.find_map(|(sent, _)| sent.err()?.raw_os_error());
        self.has_zero_copy = refusal == Some(libc::EOPNOTSUPP);

        self.start(Op::Receive, 0, far.as_raw_fd());
        self.cancel_all(0);
        self.settle()?;
        let received = self.early.iter().any(|(_, news)| matches!(news, News::Received(_)));
        for (_, news) in std::mem::take(&mut self.early) {
            match news {
                News::Received(buffer) => self.give_back(buffer),
                News::Stopped(Some(error)) => return Err(error),
                _ => {}
            }
        }
        if received { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
    }

    pub(crate) fn has_zero_copy(&self) -> bool {
        self.has_zero_copy
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether a request waits for the next `reap`.
    pub(crate) fn has_unsubmitted(&mut self) -> bool {
        self.failure.is_none() && !self.kernel.0.submission().is_empty()
    }

    /// Receives for the socket, until [`News::Stopped`].
    pub(crate) fn listen(&mut self, lane: usize, socket: &Socket) {
        self.start(Op::Receive, lane, socket.raw());
    }

    /// Hastens [`News::Stopped`].
    pub(crate) fn stop(&mut self, lane: usize) {
        self.cancel(Op::Receive, lane);
    }

    pub(super) fn watch(&mut self, lane: usize, socket: &Socket, interest: Interest) {
        self.start(if interest == Interest::Read { Op::Readable } else { Op::Writable }, lane, socket.raw());
    }

    fn start(&mut self, op: Op, lane: usize, socket: RawFd) {
        if self.open.len() <= lane {
            self.open.resize(lane + 1, 0);
        }
        if self.open[lane] & 1 << op as u8 == 0 {
            self.open[lane] |= 1 << op as u8;
            let request = match op {
                Op::Receive => opcode::RecvMulti::new(Fd(socket), GROUP).build(),
                Op::Readable => opcode::PollAdd::new(Fd(socket), libc::POLLIN as u32).build(),
                _ => opcode::PollAdd::new(Fd(socket), libc::POLLOUT as u32).build(),
            };
            // SAFETY: it uses no memory but the ring's buffers, which `drop` keeps until it has ended.
            unsafe { self.push(request, op.tag(lane, 0)) };
        }
    }

    fn cancel(&mut self, op: Op, lane: usize) {
        if self.open.get(lane).is_some_and(|open| open & 1 << op as u8 != 0) {
            // SAFETY: it uses no memory.
            unsafe { self.push(opcode::AsyncCancel::new(op.tag(lane, 0)).build(), Op::Cancel.tag(lane, op as u64)) };
        }
    }

    pub(super) fn cancel_all(&mut self, lane: usize) {
        Op::ALL[..3].iter().for_each(|&op| self.cancel(op, lane));
    }

    pub(super) fn is_done_with(&self, lane: usize) -> bool {
        self.failure.is_some() || (self.early.is_empty() && self.open.get(lane).is_none_or(|&open| open == 0))
    }

    #[inline]
    pub(crate) fn give_back(&mut self, buffer: Filled) {
        self.kernel.1.give(buffer);
    }

    /// Sends to many sockets with one system call. Adds their results in order.
    pub(crate) fn send_all<'a>(
        &mut self,
        batch: impl Iterator<Item = (&'a Socket, &'a [u8])>,
        results: &mut Vec<io::Result<usize>>,
    ) -> io::Result<()> {
        for (at, (socket, bytes)) in batch.enumerate() {
            let send = opcode::Send::new(Fd(socket.raw()), bytes.as_ptr(), bytes.len() as u32).flags(SEND_FLAGS);
            // SAFETY: the batch is finished below, while the bytes are still borrowed.
            unsafe { self.push_send(send.build(), Op::Send.tag(0, at as u64)) };
        }
        self.finish_batch().map(|batch| results.extend(batch.map(|(sent, _)| sent)))
    }

    /// Also returns whether [`News::Released`] will follow, which it may do even after an error. Until then the kernel
    /// reads the bytes' pages, and sends whatever they hold.
    pub(crate) fn send_zero_copy(
        &mut self,
        lane: usize,
        id: TransferId,
        socket: &Socket,
        bytes: &[u8],
    ) -> (io::Result<usize>, bool) {
        let send = opcode::SendZc::new(Fd(socket.raw()), bytes.as_ptr(), bytes.len() as u32);
        // SAFETY: the batch is finished below. By then the kernel has pinned the pages, and it never writes them.
        unsafe { self.push_send(send.flags(SEND_FLAGS).zc_flags(REPORT_USAGE).build(), Op::ZeroCopy.tag(lane, id.0)) };
        self.finish_batch().map_or_else(|e| (Err(e), false), |mut batch| batch.next().expect("there is one"))
    }

    /// # Safety
    ///
    /// Its bytes stay valid until `finish_batch` has returned.
    unsafe fn push_send(&mut self, request: squeue::Entry, tag: u64) {
        self.sent.push((0, false));
        self.unsent += 1;
        // SAFETY: the caller's promise.
        unsafe { self.push(request, tag) };
    }

    fn finish_batch(&mut self) -> io::Result<impl Iterator<Item = (io::Result<usize>, bool)>> {
        while self.unsent > 0 {
            self.enter(1).inspect_err(|_| self.sent.clear())?;
        }
        Ok(self.sent.drain(..).map(|(result, more)| (outcome(result), more)))
    }

    /// Waits until the kernel has no request.
    fn settle(&mut self) -> io::Result<()> {
        while self.open.iter().any(|&open| open != 0) {
            self.enter(1)?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The memory that it names stays valid until it has completed, or the ring has failed before it was submitted.
    unsafe fn push(&mut self, request: squeue::Entry, tag: u64) {
        let request = request.user_data(tag);
        // SAFETY: the caller's promise.
        while unsafe { self.kernel.0.submission().push(&request) }.is_err() && self.enter(0).is_ok() {}
    }

    /// Submits, runs the kernel's pending work, waits for this many completions, and takes all that there are.
    fn enter(&mut self, wait_for: u32) -> io::Result<()> {
        if self.failure.is_none() {
            let queued = self.kernel.0.submission().len() as u32;
            self.enters += 1;
            // SAFETY: there is no argument.
            let entered =
                unsafe { self.kernel.0.submitter().enter::<()>(queued, wait_for, EnterFlags::GETEVENTS.bits(), None) };
            let is_passing = |code: &i32| matches!(*code, libc::EINTR | libc::EAGAIN | libc::EBUSY | libc::ENOMEM);
            self.failure = entered.err().and_then(|error| error.raw_os_error()).filter(|code| !is_passing(code));
            self.take_completions();
        }
        self.failure.map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
    }

    #[inline]
    pub(super) fn reap(&mut self, bulletin: &mut Bulletin, counters: &Counters) -> io::Result<()> {
        let queue = self.kernel.0.submission();
        let must_enter = !queue.is_empty() || queue.taskrun() || queue.cq_overflow() || self.failure.is_some();
        drop(queue);
        if must_enter {
            self.enter(0)?
        } else {
            self.take_completions()
        }
        counters.add(Counter::SystemCalls, std::mem::take(&mut self.enters));
        counters.add(Counter::RingCompletions, self.early.len() as u64);
        bulletin.append(&mut self.early);
        Ok(())
    }

    #[inline]
    fn take_completions(&mut self) {
        let (ring, buffers) = &mut *self.kernel;
        let mut missed = Vec::new();
        for completion in ring.completion() {
            let ((op, lane, number), result, flags) =
                (Op::untag(completion.user_data()), completion.result(), completion.flags());
            let mut tell = |news| self.early.push_back((lane, news));
            if let Some(id) = cqueue::buffer_select(flags) {
                // SAFETY: this is that completion.
                let buffer = unsafe { buffers.take(id, result.max(0) as usize) };
                if result > 0 { tell(News::Received(buffer)) } else { buffers.give(buffer) }
            }
            match op {
                Op::Receive if cqueue::more(flags) => continue,
                Op::Receive => tell(News::Stopped(match outcome(result) {
                    Ok(0) => Some(io::ErrorKind::UnexpectedEof.into()),
                    result => {
                        result.err().filter(|e| !matches!(e.raw_os_error(), Some(libc::ENOBUFS | libc::ECANCELED)))
                    }
                })),
                Op::Readable => tell(News::Ready(Interest::Read)),
                Op::Writable => tell(News::Ready(Interest::Write)),
                Op::ZeroCopy if cqueue::notif(flags) => tell(News::Released(TransferId(number), result < 0)),
                Op::Send if cqueue::notif(flags) => {}
                Op::Send | Op::ZeroCopy => {
                    self.sent[if op == Op::Send { number as usize } else { 0 }] = (result, cqueue::more(flags));
                    self.unsent -= 1;
                }
                Op::Cancel => missed.extend((result == -libc::EALREADY).then_some((Op::ALL[number as usize], lane))),
            }
            if let Some(open) = self.open.get_mut(lane) {
                *open &= !(1 << op as u8);
            }
        }
        // A request that was running just then may go on.
        missed.into_iter().for_each(|(op, lane)| self.cancel(op, lane));
    }
}

fn outcome(result: i32) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Closing a ring waits for nothing, so its receives are ended first.
impl Drop for Ring {
    fn drop(&mut self) {
        if !self.descriptor.is_inherited() {
            (0..self.open.len()).for_each(|lane| self.cancel_all(lane));
            if self.settle().is_ok() {
                // SAFETY: this is the last use of both.
                unsafe { (ManuallyDrop::drop(&mut self.descriptor), ManuallyDrop::drop(&mut self.kernel)) };
            }
        }
    }
}
