//! What comes off the completion queues, and waiting for it.

use nearwire_core::{Counter, Error, Peer, Result};
use nearwire_engine::link::Event;

use super::{Inbox, VerbsLink};
use crate::credit::{Kind, Stamp};
use crate::lane::{Phase, fault};
use crate::outbox::Serial;
use crate::sys::{Completion, Slot};

impl VerbsLink {
    /// Takes back the packet in the inbox, and puts the next in its place.
    #[inline]
    pub(super) fn next_packet(&mut self, inbox: &mut Inbox) -> Option<Peer> {
        if let Some(slot) = inbox.slot.take() {
            self.on_read(inbox.lane, Some(slot));
            // A reply must not wait for another look at the queues.
            if self.arrived.is_empty() {
                self.post(inbox.lane);
            }
        }
        if self.arrived.is_empty() {
            self.reap();
        }
        while let Some(packet) = self.arrived.pop_front() {
            let lane = self.lanes[packet.lane].as_ref().expect("a lane outlasts its packets");
            match (lane.phase, &packet.slot) {
                (Phase::Closing(_), _) => {}
                (_, None) => self.events.push_back(Event::Ended(lane.peer)),
                (_, Some(_)) => {
                    *inbox = packet;
                    return Some(lane.peer);
                }
            }
            self.on_read(packet.lane, packet.slot);
        }
        None
    }

    #[inline]
    fn on_read(&mut self, index: usize, slot: Option<Slot>) {
        let (lane, _) = self.list(index);
        lane.unread -= 1;
        if let Some(slot) = slot {
            lane.outbox.credits.on_release();
            let group = lane.group;
            self.repost(group, slot);
        }
    }

    #[inline]
    fn repost(&mut self, group: usize, slot: Slot) {
        if let Err(error) = self.groups[group].release(slot) {
            self.fail_group(group, &Error::system("post receives", error));
        }
    }

    /// Acts on one batch from each completion queue. Returns whether there may be more.
    #[inline]
    pub(super) fn reap(&mut self) -> bool {
        let mut more = false;
        for key in 0..self.groups.capacity() {
            match self.groups.get_mut(key).map(|group| group.queues.poll()) {
                Some(Ok(was_full)) => more |= was_full,
                Some(Err(error)) => self.fail_group(key, &error.into()),
                None => continue,
            }
            while let Some(completion) = self.groups[key].queues.next() {
                self.on_completion(key, completion);
            }
        }
        more
    }

    /// It ends, because no credit goes back meanwhile.
    pub(super) fn drain_completions(&mut self) {
        while self.reap() {}
    }

    #[inline(never)]
    fn on_completion(&mut self, group: usize, mut completion: Completion) {
        self.moved = true;
        if let Some(&index) = self.groups[group].lanes.get(&completion.pair()) {
            let result = if completion.succeeded() {
                self.on_success(index, &mut completion)
            } else {
                // If the request was only flushed, the cause is among these.
                self.read_incidents();
                Err(fault(completion.failure()))
            };
            if let (Err(error), Some(lane)) = (result, &mut self.lanes[index]) {
                lane.fail(error, &mut self.events);
            }
        }
        completion.slot.into_iter().for_each(|slot| self.repost(group, slot));
    }

    /// Takes the completion's slot if the engine is to read it.
    #[inline]
    fn on_success(&mut self, index: usize, completion: &mut Completion) -> Result<()> {
        self.list(index);
        let Some(lane) = self.lanes[index].as_mut().filter(|lane| matches!(lane.phase, Phase::Opening | Phase::Open))
        else {
            return Ok(());
        };
        let Some(nic) = &mut self.nics[lane.exit.device] else { return Ok(()) };
        (lane.phase, lane.is_heard) = (Phase::Open, true);
        let Some(slot) = &completion.slot else {
            lane.outbox.on_completed(Serial(completion.id()), nic);
            lane.reads.on_completed(lane.peer, Serial(completion.id()), &mut self.events);
            lane.accesses.on_completed(lane.peer, Serial(completion.id()), &mut self.events);
            return Ok(());
        };
        let (len, stamp) = completion.contents().ok_or(Error::Protocol("a packet has no immediate data"))?;
        lane.outbox.credits.on_packet(Stamp(stamp), |more| self.groups[lane.group].try_promise(more, nic))?;
        match Stamp(stamp).kind() {
            Kind::Stream => {
                lane.unread += 1;
                self.arrived.push_back(Inbox { lane: index, slot: completion.slot.take(), len });
            }
            Kind::Credits => {}
            kind => {
                lane.outbox.credits.on_release();
                lane.on_relayed(kind, &slot.bytes()[..len], &mut self.events)?;
            }
        }
        Ok(())
    }

    pub(super) fn ask_for_notifications(&mut self) {
        for key in 0..self.groups.capacity() {
            let Some(group) = self.groups.get_mut(key).filter(|group| !group.is_armed) else { continue };
            group.is_armed = true;
            if let Err(error) = group.queues.notify() {
                self.fail_group(key, &Error::system("ask for a notification", error));
            }
        }
    }

    pub(super) fn take_notifications(&mut self) {
        for (device, nic) in self.nics.iter().enumerate().filter_map(|(device, nic)| Some((device, nic.as_ref()?))) {
            let armed = self.groups.iter().filter(|(_, group)| group.device == device && group.is_armed).count();
            // Which of them fired does not matter, since asking twice does no harm.
            let taken = (0..armed).take_while(|_| nic.channel.take()).count();
            self.counters.add(Counter::SystemCalls, armed.min(taken + 1) as u64);
            self.groups.iter_mut().for_each(|(_, group)| group.is_armed &= group.device != device || taken == 0);
        }
    }
}
