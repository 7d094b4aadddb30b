//! The [`Link`]: lanes, the groups and devices that they share, and what the engine asks of them.

mod completing;
mod lifecycle;

use std::collections::VecDeque;
use std::fmt;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nearwire_core::provider::{Access, Registered};
use nearwire_core::stats::Counters;
use nearwire_core::{Config, Counter, Error, Payload, PayloadMut, Peer, Result, Stats, Transport, pool};
use nearwire_engine::link::{
    Attempt, Event, Grant, Job, Limits, Link, Meeting, Parameters, Pass, Signals, Sleep, Source, Space, Ticket,
    TransferId,
};
use slab::Slab;

use crate::Settings;
use crate::accesses::{PACK_BELOW, Target};
use crate::credit::Kind;
use crate::fabric::Fabric;
use crate::group::{Group, PACKET};
use crate::lane::{Lane, Phase};
use crate::nic::Nic;
use crate::outbox::Outbox;
use crate::reads;
use crate::sys::{Purpose, Slot};

/// A long burst is posted in chains of this many packets, so that the device starts before it ends.
const CHAIN: usize = 4;
/// A device may acknowledge a packet before it has written its completion.
const LAST_COMPLETION: Duration = Duration::from_millis(1);
/// Most replies come sooner than this many turns of a spin.
const TURNS_PER_YIELD: u32 = 16;

const COUNTERS: &[Counter] = {
    use Counter::*;
    &[ZeroCopyMessages, ZeroCopyBytes, DataBuffers, Doorbells, SignalledSends, Registrations]
};

/// The verbs [`Link`]. [`open`](crate::open) makes an endpoint of it.
pub struct VerbsLink {
    /// By the index of their peer. They are dropped first, so that no device uses what follows.
    lanes: Vec<Option<Lane>>,
    groups: Slab<Group>,
    /// By the index of their device, from its first connection on.
    nics: Vec<Option<Nic>>,
    fabric: Fabric,
    /// Lanes that may have something to post, and lanes that are closing.
    listed: Vec<usize>,
    closing: Vec<usize>,
    /// Lanes whose peers have hung up, and when all that they sent will have completed here.
    hung_up: Vec<(Instant, usize)>,
    /// Packets of the engine's streams, in order of arrival. One with no slot marks the end of a stream.
    arrived: VecDeque<Inbox>,
    events: VecDeque<Event>,
    moved: bool,
    /// Whether anything was posted since the last attempt to sleep, which may have freed a block.
    posted: bool,
    /// Half the failure timeout: how often quiet lanes are probed, and how long a request may go unanswered.
    patience: Duration,
    next_probe: Option<Instant>,
    retirements: u64,
    pack_below: usize,
    /// Whether peers reach this endpoint's regions through one device, and in no other way.
    is_only_way: bool,
    signals: Signals,
    counters: Counters,
}

/// A packet, in the buffer that it was received into.
#[derive(Debug, Default)]
pub struct Inbox {
    lane: usize,
    slot: Option<Slot>,
    len: usize,
}

impl AsRef<[u8]> for Inbox {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self.slot.as_ref().map_or(&[], |slot| &slot.bytes()[..self.len])
    }
}

struct Reserved<'a>(&'a mut Outbox, usize);

impl Space for Reserved<'_> {
    #[inline(always)]
    fn write(self, fill: impl FnOnce(&mut [u8])) {
        let Self(outbox, len) = self;
        if outbox.fits(len) { outbox.append(len, fill) } else { outbox.write(Kind::Stream, len, fill) }
    }
}

impl VerbsLink {
    /// For a link that is one of several. An endpoint of its own comes from [`open`](crate::open).
    pub fn new(config: &Config, settings: &Settings, stats: &Stats, signals: &Signals) -> Result<Self> {
        let fabric = Fabric::open(settings, config.interface.is_some())?;
        fabric.devices.iter().try_for_each(|device| signals.watch(device.as_fd()))?;
        Ok(Self {
            lanes: Vec::new(),
            groups: Slab::new(),
            nics: fabric.devices.iter().map(|_| None).collect(),
            is_only_way: fabric.devices.len() == 1,
            fabric,
            listed: Vec::new(),
            closing: Vec::new(),
            hung_up: Vec::new(),
            arrived: VecDeque::new(),
            events: VecDeque::new(),
            moved: false,
            posted: false,
            patience: config.network_timeout() / 2,
            next_probe: None,
            retirements: pool::retirements(),
            pack_below: settings.pack_below.unwrap_or(PACK_BELOW),
            signals: signals.clone(),
            counters: stats.register(Transport::VERBS, COUNTERS),
        })
    }

    #[inline]
    fn lane(&mut self, index: usize) -> Option<(&mut Lane, &mut Nic)> {
        let lane = self.lanes.get_mut(index)?.as_mut()?;
        let nic = self.nics[lane.exit.device].as_mut()?;
        Some((lane, nic))
    }

    /// The lane, after noting that the next flush must look at it.
    #[inline]
    fn list(&mut self, index: usize) -> (&mut Lane, &mut Nic) {
        if self.lanes[index].as_mut().is_some_and(|lane| !std::mem::replace(&mut lane.is_listed, true)) {
            self.listed.push(index);
        }
        self.lane(index).expect("the engine prepares first")
    }

    #[inline(never)]
    fn make_room(&mut self, index: usize, len: usize) -> bool {
        if self.list(index).0.outbox.unposted() >= CHAIN {
            self.post(index);
        }
        self.lane(index).is_some_and(|(lane, nic)| lane.make_room(len, nic))
    }

    fn post(&mut self, index: usize) {
        let Some(lane) = self.lanes[index].as_mut().filter(|lane| lane.phase == Phase::Open) else { return };
        let Some(nic) = &mut self.nics[lane.exit.device] else { return };
        match lane.outbox.post(nic) {
            Ok(posted) => self.posted |= posted,
            Err(error) => lane.fail(Error::system("post a request", error), &mut self.events),
        }
    }

    #[inline(never)]
    fn flush_listed(&mut self) {
        let mut listed = std::mem::take(&mut self.listed);
        listed.retain(|&index| {
            let Some((lane, nic)) = self.lane(index) else { return false };
            let stays = lane.phase == Phase::Open && lane.advance_transfers(nic);
            lane.is_listed = stays;
            self.post(index);
            stays
        });
        self.listed = listed;
    }
}

impl Link for VerbsLink {
    type Inbox = Inbox;
    /// Never made: a peer's memory cannot be read in place.
    type View = [u8; 0];

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn share_regions(&mut self) {
        self.is_only_way = false;
    }

    fn prepare(&mut self, peer: Peer, meeting: Meeting<'_>) -> Result<Parameters> {
        self.add_lane(peer, meeting)
    }

    fn establish(&mut self, peer: Peer, theirs: Parameters) -> Result<Limits> {
        let patience = self.patience;
        self.list(peer.index()).0.connect(&theirs.bytes, patience)?;
        self.next_probe.get_or_insert_with(|| Instant::now() + patience);
        Ok(Limits { largest_write: PACKET, window: usize::MAX, lend_from: usize::MAX, counters: self.counters.clone() })
    }

    #[inline(always)]
    fn reserve(&mut self, peer: Peer, len: usize) -> Option<impl Space> {
        if !self.lanes.get(peer.index())?.as_ref()?.outbox.fits(len) && !self.make_room(peer.index(), len) {
            return None;
        }
        Some(Reserved(&mut self.lanes.get_mut(peer.index())?.as_mut()?.outbox, len))
    }

    #[inline]
    fn flush(&mut self) {
        if !self.listed.is_empty() {
            self.flush_listed();
        }
    }

    fn is_drained(&mut self, peer: Peer) -> bool {
        let (lane, nic) = self.list(peer.index());
        let is_drained = lane.outbox.is_idle();
        if !is_drained && lane.phase == Phase::Open && !lane.outbox.awaits_completion() {
            lane.outbox.probe(nic);
            self.post(peer.index());
        }
        is_drained
    }

    #[inline]
    fn receive(&mut self, inbox: &mut Inbox) -> Option<Peer> {
        self.next_packet(inbox)
    }

    fn expose(&mut self, peer: Peer, id: TransferId, payload: Payload) -> Ticket {
        let (lane, nic) = self.list(peer.index());
        let region = nic.pinning.pin_whole(&payload, payload.location(), Purpose::Expose);
        let ticket = reads::ticket(&payload, region.as_deref());
        lane.exports.expose(id, payload, region);
        ticket
    }

    fn retract(&mut self, peer: Peer, id: TransferId) {
        let returned = self.list(peer.index()).0.exports.retract(peer, id);
        self.events.push_back(returned);
    }

    fn fetch(&mut self, peer: Peer, source: Source, into: PayloadMut) {
        self.list(peer.index()).0.reads.fetch(source, into);
    }

    fn cancel(&mut self, peer: Peer, id: TransferId) {
        let (lane, _) = self.list(peer.index());
        let stopped = lane.imports.cancel(peer, id).or_else(|| lane.reads.cancel(peer, id));
        self.events.extend(stopped);
    }

    fn view(&mut self, _: Peer, _: Source) -> Option<Self::View> {
        None
    }

    fn grant(&mut self, peer: Peer, region: &Arc<Registered>) -> Option<Grant> {
        let is_only_way = self.is_only_way;
        let (_, nic) = self.lane(peer.index())?;
        // Two devices' atomics are not atomic with each other either, so with several they are left to the processor.
        let device = &nic.domain.device;
        let owns_atomics = is_only_way && device.has_atomics() && !device.has_global_atomics();
        let has_atomics = owns_atomics || device.has_global_atomics();
        nic.pinning
            .pin_region(region)
            .map(|region| Grant { pass: Target::new(&region, has_atomics).into(), owns_atomics })
    }

    fn withdraw(&mut self, region: &Registered, _: &[Peer]) {
        self.nics.iter_mut().flatten().for_each(|nic| nic.pinning.unpin_region(region.id()));
    }

    fn attempt(&mut self, peer: Peer, pass: &Pass, access: Access<'_>) -> Attempt {
        let Some(lane) = &mut self.lanes[peer.index()] else { return Attempt::Declined };
        let Some(nic) = &mut self.nics[lane.exit.device] else { return Attempt::Declined };
        let suits = lane.accesses.suits(pass.into(), access, self.pack_below, nic).unwrap_or_else(|error| {
            lane.fail(error, &mut self.events);
            false
        });
        if suits { Attempt::Deferred } else { Attempt::Declined }
    }

    fn start(&mut self, peer: Peer, pass: &Pass, job: Job) {
        let (lane, nic) = self.list(peer.index());
        lane.accesses.start(pass.into(), job, &mut lane.outbox, nic);
    }

    #[inline]
    fn poll(&mut self) -> bool {
        if self.retirements != pool::retirements() {
            self.retirements = pool::retirements();
            self.nics.iter_mut().flatten().for_each(|nic| nic.pinning.unpin_retired());
        }
        if !self.hung_up.is_empty() {
            self.end_streams();
        }
        if !self.closing.is_empty() {
            self.remove_closed();
        }
        std::mem::take(&mut self.moved)
    }

    #[inline]
    fn event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn hang_up(&mut self, peer: Peer) {
        self.hung_up.push((Instant::now() + LAST_COMPLETION, peer.index()));
    }

    fn disconnect(&mut self, peer: Peer) {
        self.stop_lane(peer);
    }

    fn tick(&mut self) {
        self.take_notifications();
        self.read_incidents();
        self.probe_quiet_lanes();
    }

    /// A software device's thread may be waiting for this very processor, and would otherwise wait out a time slice.
    #[inline]
    fn spin(&mut self, turns: u32) {
        if turns.is_multiple_of(TURNS_PER_YIELD)
            && self.nics.iter().flatten().any(|nic| nic.domain.device.is_software())
        {
            self.counters.add(Counter::SystemCalls, 1);
            std::thread::yield_now();
        }
    }

    fn arm(&mut self) -> Sleep {
        self.ask_for_notifications();
        // What completed before that brings none.
        self.reap();
        if self.poll() | std::mem::take(&mut self.posted) || !self.arrived.is_empty() || !self.events.is_empty() {
            return Sleep::Busy;
        }
        self.deadline().map_or(Sleep::Indefinitely, Sleep::Until)
    }
}

impl fmt::Debug for VerbsLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerbsLink").finish_non_exhaustive()
    }
}
