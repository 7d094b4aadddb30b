//! How lanes come, fail and go.

use std::time::{Duration, Instant};

use nearwire_core::{Counter, Error, Peer, Result};
use nearwire_engine::link::{Event, Meeting, Parameters};
use zerocopy::IntoBytes;

use super::{Inbox, VerbsLink};
use crate::credit::{FIRST_WINDOW, RESERVE};
use crate::fabric::Exit;
use crate::group::Group;
use crate::lane::{Lane, Phase, fault};
use crate::nic::Nic;
use crate::sys::Incident;

/// Devices say within microseconds that a stopped pair has taken its last receive. Older soft-RoCE never does.
const LAST_RECEIVE: Duration = Duration::from_millis(20);

impl VerbsLink {
    pub(super) fn add_lane(&mut self, peer: Peer, meeting: Meeting<'_>) -> Result<Parameters> {
        let exit = self.fabric.exit(meeting.ip_addresses())?;
        // Old news must not fail the new lane.
        self.read_incidents_of(exit.device);
        let lane = self.make_lane(peer, meeting, exit.clone()).or_else(|_| {
            self.nics.iter_mut().flatten().for_each(|nic| nic.pinning.unpin_idle());
            self.make_lane(peer, meeting, exit)
        });
        self.groups.retain(|_, group| !group.lanes.is_empty());
        let lane = lane?;
        let bytes = lane.card.as_bytes().to_vec();
        self.lanes.resize_with(self.lanes.len().max(peer.index() + 1), || None);
        self.lanes[peer.index()] = Some(lane);
        Ok(bytes.into())
    }

    fn make_lane(&mut self, peer: Peer, meeting: Meeting<'_>, exit: Exit) -> Result<Lane> {
        let device = exit.device;
        let nic = match &mut self.nics[device] {
            Some(nic) => nic,
            none => none.insert(Nic::new(&self.fabric.devices[device], &self.signals, &self.counters)?),
        };
        let on_device = || self.groups.iter().filter(|(_, group)| group.device == device);
        let key = match on_device().find(|(_, group)| group.lanes.len() < group.capacity) {
            Some((key, _)) => key,
            None => self.groups.insert(Group::new(device, nic, on_device().map(|(_, group)| group.capacity).sum())?),
        };
        let group = &mut self.groups[key];
        let lane = Lane::new(peer, meeting, exit, key, group, nic)?;
        group.promise(FIRST_WINDOW + RESERVE, nic)?;
        group.lanes.insert(lane.outbox.pair.number, peer.index());
        Ok(lane)
    }

    #[cold]
    pub(super) fn end_streams(&mut self) {
        let now = Instant::now();
        while let Some(at) = self.hung_up.iter().position(|&(time, _)| time <= now) {
            let (_, lane) = self.hung_up.swap_remove(at);
            self.drain_completions();
            self.list(lane).0.unread += 1;
            self.arrived.push_back(Inbox { lane, slot: None, len: 0 });
        }
    }

    /// Destroying the pair at once could lose receives that it had taken off the shared queue.
    pub(super) fn stop_lane(&mut self, peer: Peer) {
        let Some((lane, _)) = self.lane(peer.index()) else { return self.events.push_back(Event::Gone(peer)) };
        let grace = if lane.outbox.pair.stop().is_ok() && !lane.is_stopped { LAST_RECEIVE } else { Duration::ZERO };
        lane.phase = Phase::Closing(Instant::now() + grace);
        self.hung_up.retain(|&(_, index)| index != peer.index());
        self.closing.push(peer.index());
    }

    #[cold]
    pub(super) fn remove_closed(&mut self) {
        self.read_incidents();
        let now = Instant::now();
        let is_due = |lane: &Lane| lane.unread == 0 && matches!(lane.phase, Phase::Closing(until) if until <= now);
        let due: Vec<_> = self.closing.extract_if(.., |&mut at| self.lanes[at].as_ref().is_some_and(is_due)).collect();
        if !due.is_empty() {
            self.drain_completions();
            self.listed.retain(|index| !due.contains(index));
        }
        for lane in due.into_iter().filter_map(|index| self.lanes[index].take()) {
            let (key, device) = (lane.group, lane.exit.device);
            self.groups[key].lanes.remove(&lane.outbox.pair.number);
            self.groups[key].withdraw(lane.outbox.credits.window() + RESERVE);
            lane.abandon(self.nics[device].as_mut().expect("a lane has a device"), &mut self.events);
            if self.groups[key].lanes.is_empty() {
                self.groups.remove(key);
            }
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let until = |&index: &usize| match self.lanes[index].as_ref()?.phase {
            Phase::Closing(until) => Some(until),
            _ => None,
        };
        self.closing
            .iter()
            .filter_map(until)
            .chain(self.hung_up.iter().map(|&(time, _)| time))
            .chain(self.next_probe)
            .min()
    }

    /// The control socket may run on another network, and so cannot tell that this one is cut.
    pub(super) fn probe_quiet_lanes(&mut self) {
        let now = Instant::now();
        if self.next_probe.is_none_or(|next| now < next) {
            return;
        }
        self.next_probe = (!self.groups.is_empty()).then(|| now + self.patience / 2);
        for index in 0..self.lanes.len() {
            if let Some((lane, nic)) = self.lane(index).filter(|(lane, _)| lane.phase == Phase::Open)
                && !std::mem::take(&mut lane.is_heard)
                && !lane.outbox.awaits_completion()
            {
                lane.outbox.probe(nic);
                self.post(index);
            }
        }
    }

    pub(super) fn read_incidents(&mut self) {
        for device in 0..self.nics.len() {
            if self.nics[device].is_some() {
                self.read_incidents_of(device);
            }
        }
    }

    fn read_incidents_of(&mut self, device: usize) {
        self.counters.add(Counter::SystemCalls, 1);
        while let Some(incident) = self.fabric.devices[device].incident() {
            tracing::debug!(?incident, "a device has news");
            let groups = self.groups.iter_mut().map(|(_, group)| group).filter(|group| group.device == device);
            let concerned: Vec<usize> = match incident {
                Incident::Pair(pair, _) | Incident::LastReceive(pair) => {
                    groups.filter_map(|group| group.lanes.get(&pair).copied()).collect()
                }
                Incident::Port(_) => groups.flat_map(|group| group.lanes.values().copied()).collect(),
                Incident::Fatal(_) => groups.flat_map(Group::condemn).collect(),
            };
            for index in concerned {
                self.lanes[index].iter_mut().for_each(|lane| match &incident {
                    Incident::LastReceive(_) => lane.on_last_receive(),
                    Incident::Port(port) if *port != lane.exit.port.number => {}
                    Incident::Port(_) => lane.fail(fault(format!("{} went down", lane.exit.port)), &mut self.events),
                    Incident::Pair(_, what) | Incident::Fatal(what) => lane.fail(fault(&**what), &mut self.events),
                });
            }
        }
    }

    #[cold]
    pub(super) fn fail_group(&mut self, key: usize, error: &Error) {
        for index in self.groups[key].condemn() {
            self.lanes[index].iter_mut().for_each(|lane| lane.fail(error.clone(), &mut self.events));
        }
    }
}
