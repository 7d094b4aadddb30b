//! Puts, gets and atomics as chains of work requests.
//!
//! Each request covers one chunk of the remote layout. Its local bytes are a scatter/gather list if they are registered and
//! come in long chunks. Otherwise they are packed into the stage, or unpacked from it.

#![expect(unsafe_code, reason = "hands the device memory that an operation owns")]

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use nearwire_core::provider::{Access, Operation, Work};
use nearwire_core::{Layout, Peer, Result};
use nearwire_engine::link::{Event, Job, Pass};

use crate::nic::Nic;
use crate::outbox::{Outbox, Serial};
use crate::reads::LONGEST_READ;
use crate::stage::Stage;
use crate::sys::{Purpose, Region, Request, Span};

/// Copying a shorter chunk costs less than having the device fetch it by itself.
const GATHER_FROM: usize = 256;
/// By default, a remote layout of many chunks that are shorter than this is packed, and unpacked by its target. A device
/// takes about ten million requests a second, which at this length is what a processor can pack.
pub(crate) const PACK_BELOW: usize = 512;
/// So few requests take less time than a word with the target would.
const FEW_CHUNKS: usize = 32;

/// Where a peer's region is for its device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    address: u64,
    key: u32,
    has_atomics: bool,
}

impl Target {
    pub(crate) fn new(region: &Region, has_atomics: bool) -> Self {
        Self { address: region.start(), key: region.remote_key, has_atomics }
    }

    fn request(self, work: Work<'_>, offset: usize, inline: bool) -> Request {
        let (address, key) = (self.address.wrapping_add(offset as u64), self.key);
        match work {
            Work::Put(_) => Request::Write { address, key, inline },
            Work::Get(_) => Request::Read { address, key },
            Work::Atomic(atomic) => Request::Atomic { address, key, atomic },
        }
    }
}

impl From<Target> for Pass {
    fn from(target: Target) -> Self {
        Self([target.address, target.key.into(), target.has_atomics.into(), 0])
    }
}

impl From<&Pass> for Target {
    fn from(&Pass([address, key, has_atomics, _]): &Pass) -> Self {
        Self { address, key: key as u32, has_atomics: has_atomics != 0 }
    }
}

struct Task {
    /// Covers the local side, unless that is staged. It is dropped before the job.
    region: Option<Arc<Region>>,
    job: Job,
    target: Target,
    /// How many of its bytes have requests, and the last of those.
    asked: usize,
    last: Serial,
    /// What an atomic found.
    old: u64,
}

/// Part of the stage that requests are using.
struct Staged {
    until: Serial,
    place: Range<usize>,
    /// How many bytes of its task come before it.
    skip: usize,
}

/// The outbox that its requests went to must be dropped before it is.
#[derive(Default)]
pub(crate) struct Accesses {
    /// Tasks that need more requests, and those that only wait for them. Both are in order.
    queued: VecDeque<Task>,
    asked: VecDeque<Task>,
    stage: Option<Stage>,
    staged: VecDeque<Staged>,
    longest: usize,
    spans: Vec<Span>,
}

impl Accesses {
    pub(crate) fn new(longest_message: usize) -> Self {
        Self { longest: longest_message.min(LONGEST_READ), ..Self::default() }
    }

    /// Whether the devices can do this, and are the faster way. It fails if an atomic has nowhere for its result.
    pub(crate) fn suits(
        &mut self,
        target: Target,
        access: Access<'_>,
        pack_below: usize,
        nic: &mut Nic,
    ) -> Result<bool> {
        let Access { remote, work, .. } = access;
        let suits = match work {
            Work::Atomic(_) => target.has_atomics && nic.domain.device.has_atomics(),
            _ => remote.chunk_count() <= FEW_CHUNKS || remote.mean_chunk() >= pack_below,
        };
        if suits && self.stage.is_none() {
            match Stage::new(nic) {
                Ok(stage) => self.stage = Some(stage),
                Err(error) if work.local().is_none() => return Err(error),
                Err(_) => return Ok(false),
            }
        }
        Ok(suits)
    }

    pub(crate) fn start(&mut self, target: Target, mut job: Job, outbox: &mut Outbox, nic: &mut Nic) {
        if let Operation::Put(..) = job.operation {
            outbox.hold_packets();
        }
        // A region is looked up now, since it may have been revoked by its turn.
        let is_gathered = gathered(job.operation.access().work).is_some();
        let region = job.operation.region().filter(|_| is_gathered).and_then(|region| nic.pinning.pin_region(region));
        self.queued.push_back(Task { region, job, target, asked: 0, last: Serial::default(), old: 0 });
    }

    /// Adds the requests that may go now to the chain.
    pub(crate) fn advance(&mut self, outbox: &mut Outbox, nic: &mut Nic) {
        let mut has_asked = false;
        while outbox.access_room() > 0
            && let (Some(task), Some(stage)) = (self.queued.front_mut(), &mut self.stage)
        {
            if task.asked == 0 && task.region.is_none() && task.job.operation.region().is_none() {
                task.pin_buffer(nic);
            }
            if task.region.is_some() {
                task.gather(self.longest, &mut self.spans, outbox, nic);
            } else if stage.room().is_empty() {
                break;
            } else {
                self.staged.push_back(task.stage(stage, self.longest, outbox, nic));
            }
            has_asked = true;
            if task.asked == task.job.operation.len() {
                matches!(task.job.operation, Operation::Put(..)).then(|| outbox.release_packets());
                self.asked.extend(self.queued.pop_front());
            }
        }
        has_asked.then(|| outbox.signal(nic));
    }

    #[inline]
    pub(crate) fn on_completed(&mut self, peer: Peer, serial: Serial, events: &mut VecDeque<Event>) {
        loop {
            let staged = self.staged.front().map(|staged| staged.until).filter(|&until| until <= serial);
            if self
                .asked
                .front()
                .is_some_and(|task| task.last <= serial && staged.is_none_or(|until| task.last < until))
            {
                events.extend(self.asked.pop_front().map(|task| task.end(peer, true)));
            } else if staged.is_some() {
                self.unstage();
            } else {
                return;
            }
        }
    }

    /// The oldest part of the stage is done with, and is the oldest task's.
    fn unstage(&mut self) {
        let task = self.asked.front_mut().or(self.queued.front_mut());
        let (Some(Staged { place, skip, .. }), Some(task), Some(stage)) =
            (self.staged.pop_front(), task, &mut self.stage)
        else {
            unreachable!("what is staged has a task");
        };
        let bytes = stage.slot.part_mut(place.clone());
        match task.job.operation.access().work {
            Work::Put(_) => {}
            Work::Get(local) => local.unpack(skip, bytes),
            Work::Atomic(_) => task.old = bytes.first_chunk().map_or(0, |word| u64::from_ne_bytes(*word)),
        }
        stage.free(place.len());
    }

    pub(crate) fn abandon(self, peer: Peer) -> impl Iterator<Item = Event> {
        self.asked.into_iter().chain(self.queued).map(move |task| task.end(peer, false))
    }
}

/// The address and the layout of the local side, if its chunks are long enough for the device to take one by one.
fn gathered(work: Work<'_>) -> Option<(usize, &Layout)> {
    let local = work.local().filter(|local| local.layout().mean_chunk() >= GATHER_FROM)?;
    Some((local.area().address(), local.layout()))
}

impl Task {
    /// An owned buffer is pinned only in its turn, so that queued tasks pin nothing.
    fn pin_buffer(&mut self, nic: &mut Nic) {
        let work = self.job.operation.access().work;
        let Some((start, layout)) = gathered(work) else { return };
        let (span, len) = (start + layout.span().start..start + layout.span().end, layout.len());
        let purpose = if let Work::Put(_) = work { Purpose::Send } else { Purpose::Land };
        self.region = nic.pinning.pin(span, len, self.job.operation.location(), purpose);
    }

    /// Asks for as much as the queue has room for, straight from or to the local side.
    fn gather(&mut self, longest: usize, spans: &mut Vec<Span>, outbox: &mut Outbox, nic: &mut Nic) {
        let Access { remote, work, .. } = self.job.operation.access();
        let (Some((start, local)), Some(region)) = (gathered(work), &self.region) else {
            unreachable!("it was pinned")
        };
        let mut pieces = remote.pieces(local, self.asked, longest).peekable();
        while outbox.access_room() > 0
            && let Some(&(first, ..)) = pieces.peek()
        {
            let mut len = 0;
            spans.clear();
            while spans.len() < outbox.pair.elements
                && let Some((_, own, more)) =
                    pieces.next_if(|&(theirs, _, more)| theirs == first + len && len + more <= longest)
            {
                spans.push(region.span(start + own, more));
                len += more;
            }
            // SAFETY: the task keeps its memory, and makes no reference to it, until its last request has completed or the
            // outbox has gone.
            self.last = unsafe { outbox.request(self.target.request(work, first, false), spans, nic) };
            self.asked += len;
        }
    }

    /// Asks for one part, through the stage. The queue and the stage must have room.
    fn stage(&mut self, stage: &mut Stage, longest: usize, outbox: &mut Outbox, nic: &mut Nic) -> Staged {
        let (Access { remote, work, .. }, room, skip) = (self.job.operation.access(), stage.room(), self.asked);
        let mut place = room.start..room.start;
        for chunk in remote.chunks(skip).take(outbox.access_room()) {
            let len = chunk.len().min(room.end - place.end).min(longest);
            let request = self.target.request(work, chunk.start, len <= outbox.pair.inline);
            // SAFETY: a put's bytes are packed before the chain is posted. The place is not used again before `until`.
            self.last = unsafe { outbox.request(request, &[stage.slot.span(place.end..place.end + len)], nic) };
            place.end += len;
            if len < chunk.len() || place.end == room.end {
                break;
            }
        }
        if let Work::Put(local) = work {
            local.pack(skip, stage.slot.part_mut(place.clone()));
        }
        stage.take(place.len());
        self.asked += place.len();
        Staged { until: self.last, place, skip }
    }

    fn end(self, peer: Peer, is_done: bool) -> Event {
        drop(self.region);
        Event::Accessed { peer, job: self.job, outcome: is_done.then_some(self.old) }
    }
}
