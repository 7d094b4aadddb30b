//! One endpoint's side of the simulated network.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nearwire_core::provider::{Access, Operation, Registered, Work};
use nearwire_core::stats::{Counters, Path};
use nearwire_core::sys::lock;
use nearwire_core::{Error, Payload, PayloadMut, Peer, Result};
use nearwire_engine::link::{
    Attempt, Event, Grant, Job, Limits, Link, Meeting, Parameters, Pass, Sleep, Source, Space,
};
use nearwire_engine::link::{Ticket, TransferId};

use super::{Defect, Medium, Network};

/// The simulated [`Link`]. [`Network::open`] makes an endpoint of it.
#[derive(Debug)]
pub struct SimLink {
    network: Network,
    lanes: BTreeMap<Peer, Lane>,
    events: VecDeque<Event>,
    counters: Counters,
    defect: Option<Defect>,
}

#[derive(Debug)]
struct Lane {
    /// Pipes, by their number in the medium.
    outbound: usize,
    inbound: Option<usize>,
    largest_write: usize,
    fetches: Vec<(Source, PayloadMut)>,
    /// Each with its outcome, if it has been carried out.
    jobs: Vec<(Job, Option<u64>)>,
    hung_up: bool,
}

impl Medium {
    /// Whether something that may be delayed happens now.
    fn is_time(&mut self) -> bool {
        !self.modes.delayed || self.rng.u8(..3) == 0
    }

    fn carry_out(&self, pipe: usize, access: Access<'_>) -> Option<u64> {
        access.carry_out(self.pipes[pipe].granted.get(&access.key.region().0)?.area(), 0..access.remote.len())
    }
}

impl SimLink {
    /// For a link that is one of several, or that is not to work.
    pub fn new(network: Network, counters: Counters, defect: Option<Defect>) -> Self {
        Self { network, lanes: BTreeMap::new(), events: VecDeque::new(), counters, defect }
    }

    fn lacks(&self, defect: Defect) -> Result<()> {
        if self.defect == Some(defect) { Err(Error::other(format!("it cannot {defect:?}"))) } else { Ok(()) }
    }

    /// Panics if the engine names a peer that it should not.
    fn lane(&mut self, peer: Peer) -> &mut Lane {
        self.lanes.get_mut(&peer).filter(|lane| lane.inbound.is_some()).expect("the peer is established")
    }
}

struct Write<'a> {
    network: &'a Network,
    pipe: usize,
    len: usize,
}

impl Space for Write<'_> {
    fn write(self, fill: impl FnOnce(&mut [u8])) {
        let mut bytes = vec![0xcc; self.len];
        fill(&mut bytes);
        let Medium { rng, modes, pipes } = &mut *lock(&self.network.0);
        if modes.corrupt_one_in > 0 && rng.u32(..modes.corrupt_one_in) == 0 {
            let reach = if rng.bool() { self.len.min(48) } else { self.len };
            bytes[rng.usize(..reach)] ^= 1 << rng.u8(..8);
        }
        pipes[self.pipe].held += self.len;
        pipes[self.pipe].written.push_back(bytes);
    }
}

impl Link for SimLink {
    type Inbox = Vec<u8>;
    type View = Arc<[u8]>;

    fn counters(&self) -> &Counters {
        &self.counters
    }

    fn prepare(&mut self, peer: Peer, _: Meeting<'_>) -> Result<Parameters> {
        self.lacks(Defect::Prepare)?;
        let medium = &mut *lock(&self.network.0);
        let outbound = medium.pipes.len();
        medium.pipes.push(Default::default());
        let largest_write = if medium.modes.byte_stream { medium.rng.usize(200..5000) } else { 40_000 };
        self.lanes.insert(
            peer,
            Lane { outbound, inbound: None, largest_write, fetches: Vec::new(), jobs: Vec::new(), hung_up: false },
        );
        Ok(outbound.to_le_bytes().to_vec().into())
    }

    fn establish(&mut self, peer: Peer, theirs: Parameters) -> Result<Limits> {
        self.lacks(Defect::Establish)?;
        let lane = self.lanes.get_mut(&peer).expect("the peer is prepared");
        let pipe = theirs.bytes.try_into().map_err(|_| Error::Protocol("it is not a simulated link"))?;
        lane.inbound = Some(usize::from_le_bytes(pipe));
        let lend_from = if lock(&self.network.0).modes.one_sided { 512 } else { usize::MAX };
        Ok(Limits { largest_write: lane.largest_write, window: usize::MAX, lend_from, counters: self.counters.clone() })
    }

    fn reserve(&mut self, peer: Peer, len: usize) -> Option<impl Space> {
        let &mut Lane { outbound: pipe, largest_write, .. } = self.lane(peer);
        let fits = len <= largest_write && lock(&self.network.0).pipes[pipe].held + len <= 3 * largest_write;
        fits.then_some(Write { network: &self.network, pipe, len })
    }

    fn flush(&mut self) {
        let medium = &mut *lock(&self.network.0);
        for (&peer, lane) in &self.lanes {
            let pipe = &mut medium.pipes[lane.outbound];
            if let (Some(_), Err(error)) = (pipe.written.front(), self.lacks(Defect::Deliver)) {
                pipe.written.clear();
                self.events.push_back(Event::Failed(peer, error));
            }
            pipe.travelling.append(&mut pipe.written);
        }
    }

    fn is_drained(&mut self, peer: Peer) -> bool {
        let pipe = self.lane(peer).outbound;
        lock(&self.network.0).pipes[pipe].travelling.is_empty()
    }

    fn receive(&mut self, inbox: &mut Vec<u8>) -> Option<Peer> {
        let medium = &mut *lock(&self.network.0);
        let inbound = self.lanes.iter().filter_map(|(&peer, lane)| Some((peer, lane.inbound?)));
        let ready: Vec<_> = inbound.filter(|&(_, pipe)| !medium.pipes[pipe].arrived.is_empty()).collect();
        let (peer, pipe) = medium.rng.choice(ready)?;
        let pipe = &mut medium.pipes[pipe];
        *inbox = pipe.arrived.drain(..medium.rng.usize(1..=pipe.arrived.len())).collect::<Vec<_>>().concat();
        if medium.modes.byte_stream && inbox.len() > 1 && medium.rng.bool() {
            pipe.arrived.push_front(inbox.split_off(medium.rng.usize(1..inbox.len())));
        }
        pipe.held -= inbox.len();
        Some(peer)
    }

    fn expose(&mut self, peer: Peer, id: TransferId, payload: Payload) -> Ticket {
        let (pipe, pooled) = (self.lane(peer).outbound, payload.location().is_some());
        assert!(lock(&self.network.0).pipes[pipe].exposed.insert(id, payload).is_none(), "an id was used twice");
        Ticket([id.0, pooled.into(), !id.0])
    }

    fn retract(&mut self, peer: Peer, id: TransferId) {
        let pipe = self.lane(peer).outbound;
        let payload = lock(&self.network.0).pipes[pipe].exposed.remove(&id).expect("it is exposed");
        self.events.push_back(Event::Returned { peer, id, payload: Some(payload) });
    }

    fn fetch(&mut self, peer: Peer, source: Source, into: PayloadMut) {
        assert!(source.len > 0 && into.len() >= source.len);
        self.lane(peer).fetches.push((source, into));
    }

    fn cancel(&mut self, peer: Peer, id: TransferId) {
        let in_time = lock(&self.network.0).rng.bool();
        let stopped = self.lane(peer).fetches.extract_if(.., |(source, _)| in_time && source.id == id).next();
        self.events.extend(stopped.map(|(_, into)| Event::Fetched { peer, id, buffer: Some(into), path: None }));
    }

    fn view(&mut self, peer: Peer, source: Source) -> Option<Arc<[u8]>> {
        let pipe = self.lane(peer).inbound?;
        let medium = lock(&self.network.0);
        let payload = medium.pipes[pipe].exposed.get(&source.id).filter(|payload| payload.len() == source.len)?;
        (medium.modes.one_sided && source.ticket.0[1] == 1).then(|| payload[..].into())
    }

    fn grant(&mut self, peer: Peer, region: &Arc<Registered>) -> Option<Grant> {
        let pipe = self.lane(peer).outbound;
        let medium = &mut *lock(&self.network.0);
        region.location().filter(|_| medium.modes.one_sided)?;
        assert!(medium.pipes[pipe].granted.insert(region.id().0, Arc::clone(region)).is_none(), "it was granted twice");
        Some(Grant { pass: Pass::default(), owns_atomics: medium.modes.delayed })
    }

    fn withdraw(&mut self, region: &Registered, peers: &[Peer]) {
        for &peer in peers {
            let pipe = self.lane(peer).outbound;
            lock(&self.network.0).pipes[pipe].granted.remove(&region.id().0);
        }
    }

    fn attempt(&mut self, peer: Peer, _: &Pass, access: Access<'_>) -> Attempt {
        let pipe = self.lane(peer).inbound.expect("it is established");
        let medium = &mut *lock(&self.network.0);
        match access.work {
            Work::Put(_) | Work::Get(_) if medium.rng.u8(..4) == 0 => Attempt::Declined,
            _ if medium.modes.delayed => Attempt::Deferred,
            _ => medium.carry_out(pipe, access).map_or(Attempt::Declined, Attempt::Done),
        }
    }

    /// A put is carried out at once, so that it comes before all that is written later.
    fn start(&mut self, peer: Peer, _: &Pass, mut job: Job) {
        let pipe = self.lane(peer).inbound.expect("it is established");
        let is_put = matches!(job.operation, Operation::Put(..));
        let outcome = is_put.then(|| lock(&self.network.0).carry_out(pipe, job.operation.access())).flatten();
        self.lane(peer).jobs.push((job, outcome));
    }

    fn poll(&mut self) -> bool {
        let medium = &mut *lock(&self.network.0);
        for (&peer, lane) in &mut self.lanes {
            let Some(inbound) = lane.inbound else { continue };
            while !medium.pipes[lane.outbound].travelling.is_empty() && medium.is_time() {
                let pipe = &mut medium.pipes[lane.outbound];
                pipe.arrived.extend(pipe.travelling.pop_front());
            }
            let pipe = &mut medium.pipes[lane.outbound];
            pipe.served.append(&mut pipe.requested);
            self.events.extend(lane.advance_fetch(peer, inbound, medium));
            self.events.extend(lane.advance_job(peer, inbound, medium));
            if medium.pipes[inbound].arrived.is_empty() && std::mem::take(&mut lane.hung_up) {
                self.events.push_back(Event::Ended(peer));
            }
        }
        false
    }

    fn event(&mut self) -> Option<Event> {
        if self.events.is_empty() || !lock(&self.network.0).is_time() { None } else { self.events.pop_front() }
    }

    fn hang_up(&mut self, peer: Peer) {
        self.lane(peer).hung_up = true;
    }

    fn disconnect(&mut self, peer: Peer) {
        if let Some(lane) = self.lanes.remove(&peer) {
            let pipe = &mut lock(&self.network.0).pipes[lane.outbound];
            pipe.travelling.clear();
            pipe.granted.clear();
            self.events.extend(lane.jobs.into_iter().map(|(job, _)| Event::Accessed { peer, job, outcome: None }));
            let exposed = std::mem::take(&mut pipe.exposed).into_iter();
            self.events.extend(exposed.map(|(id, payload)| Event::Returned { peer, id, payload: Some(payload) }));
            let stop =
                |(source, into): (Source, _)| Event::Fetched { peer, id: source.id, buffer: Some(into), path: None };
            self.events.extend(lane.fetches.into_iter().map(stop));
        }
        self.events.push_back(Event::Gone(peer));
    }

    /// It has no signal, and asks to be polled instead.
    fn arm(&mut self) -> Sleep {
        Sleep::Until(Instant::now() + Duration::from_micros(200))
    }
}

impl Lane {
    /// Ends one operation, in no particular order.
    fn advance_job(&mut self, peer: Peer, inbound: usize, medium: &mut Medium) -> Option<Event> {
        let at = medium.rng.choice(0..self.jobs.len()).filter(|_| medium.is_time())?;
        let (job, outcome) = &mut self.jobs[at];
        Some(match outcome.or_else(|| medium.carry_out(inbound, job.operation.access())) {
            None => Event::Failed(peer, Error::other("the region is not there")),
            outcome => Event::Accessed { peer, job: self.jobs.swap_remove(at).0, outcome },
        })
    }

    /// Works on one fetch, in no particular order.
    fn advance_fetch(&mut self, peer: Peer, inbound: usize, medium: &mut Medium) -> Option<Event> {
        let at = medium.rng.choice(0..self.fetches.len()).filter(|_| medium.is_time())?;
        let (Source { id, len, ticket }, pipe) = (self.fetches[at].0, &mut medium.pipes[inbound]);
        // If the sender has gone, the control socket says so.
        let payload = pipe.exposed.get(&id)?;
        if payload.len() != len || (ticket.0[0], ticket.0[2]) != (id.0, !id.0) {
            return Some(Event::Failed(peer, Error::Protocol("an offer does not match what was exposed")));
        }
        if !medium.modes.one_sided && !pipe.served.remove(&id) {
            pipe.requested.insert(id);
            return None;
        }
        let (_, mut into) = self.fetches.swap_remove(at);
        into[..len].copy_from_slice(payload);
        let path = if medium.modes.one_sided { Path::ZeroCopy } else { Path::Copied };
        Some(Event::Fetched { peer, id, buffer: Some(into), path: Some(path) })
    }
}
