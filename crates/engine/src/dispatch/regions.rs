//! This endpoint's regions: registering, granting and revoking.

use std::sync::Arc;

use nearwire_core::provider::{Access, Area, RegionId, RegionSink, Registered, Selection};
use nearwire_core::{Error, Peer, Region, Rejected, Result, Rights, Token};
use rustc_hash::{FxHashMap, FxHashSet};

use super::connection::Phase;
use super::hub::{Hub, Notice};
use crate::link::Link;
use crate::protocol::order::{Stream, Stretch};

/// The most that an endpoint has at once. It bounds what a peer must remember of its grants.
pub(super) const MAX_REGIONS: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Regions {
    live: FxHashMap<RegionId, Live>,
    /// Each is given back once this is its only count.
    revoking: Vec<(Token, Arc<Registered>)>,
}

#[derive(Debug)]
struct Live {
    memory: Arc<Registered>,
    granted_to: FxHashSet<Peer>,
}

impl Regions {
    #[inline]
    pub(super) fn are_revoking(&self) -> bool {
        !self.revoking.is_empty()
    }

    /// The memory of a region, if peers have this right to it.
    #[inline]
    pub(super) fn area(&self, region: RegionId, right: Rights) -> Option<Area<'_>> {
        self.live.get(&region).filter(|live| live.memory.key().rights().allow(right)).map(|live| live.memory.area())
    }

    /// The bytes that a get names, if it may have them.
    #[inline]
    pub(super) fn source<'a>(&'a self, stretch: &'a Stretch) -> Option<Selection<'a>> {
        self.area(stretch.region, Rights::READ)?.select(&stretch.layout)
    }

    /// The bytes that a put names, if it may have them.
    #[inline]
    pub(super) fn destination<'a>(&'a self, stretch: &'a Stretch) -> Option<Selection<'a>> {
        self.area(stretch.region, Rights::WRITE)?.select(&stretch.layout)
    }

    /// Does an operation of this endpoint's on one of its own regions, if its two sides may overlap. No link keeps those apart.
    #[inline(never)]
    pub(super) fn move_within(&self, access: Access<'_>) -> bool {
        let own = self.live.get(&access.key.region()).filter(|live| live.memory.key() == access.key);
        own.is_some_and(|live| access.carry_out_within(live.memory.area()))
    }

    pub(super) fn forget_peer(&mut self, region: RegionId, peer: Peer) {
        self.live.get_mut(&region).map(|live| live.granted_to.remove(&peer));
    }
}

impl<L: Link> Hub<L> {
    pub(super) fn add_region<P>(
        &mut self,
        memory: P,
        make: impl FnOnce(P, Arc<dyn RegionSink>) -> Result<Region, Rejected<P>>,
    ) -> Result<Region, Rejected<P>> {
        if let Err(error) = self.origin.check() {
            return Err(Rejected { error, value: memory });
        }
        // Regions that were dropped must not pile up in a program that registers more than it makes progress.
        if self.mailbox.has_mail() {
            self.read_mail();
        }
        if self.regions.live.len() >= MAX_REGIONS {
            let error = Error::invalid(format_args!("an endpoint can have at most {MAX_REGIONS} regions"));
            return Err(Rejected { error, value: memory });
        }
        let region = make(memory, self.mailbox.clone())?;
        let live = Live { memory: Arc::clone(region.registered()), granted_to: FxHashSet::default() };
        self.regions.live.insert(live.memory.id(), live);
        Ok(region)
    }

    fn check_own(&self, region: &Region) -> Result<()> {
        self.origin.check().and_then(|()| region.registered().belongs_to(&*self.mailbox))
    }

    pub(super) fn grant_ahead(&mut self, region: &Region, peer: Peer) -> Result<()> {
        self.check_own(region)?;
        let connection = self.connections.get_mut(peer).ok_or(Error::Closed(peer))?;
        if connection.phase == Phase::Ending {
            return Err(connection.error());
        }
        // The peer's flush must not have to wait for credit for the messages that led up to this.
        connection.receipts.hurry();
        self.notices.push_back(Notice::Unblocked(peer));
        self.grant_once(peer, region.registered().id());
        Ok(())
    }

    /// Grants a live region, unless that has been done. Returns whether the link owns its atomics.
    #[inline]
    pub(super) fn grant_once(&mut self, peer: Peer, region: RegionId) -> bool {
        let known = self.connections.get(peer).and_then(|connection| connection.granted.get(&region));
        known.copied().unwrap_or_else(|| self.send_grant(peer, region))
    }

    #[cold]
    fn send_grant(&mut self, peer: Peer, region: RegionId) -> bool {
        let (Some(connection), Some(live)) = (self.connections.live(peer), self.regions.live.get_mut(&region)) else {
            return false;
        };
        let key = live.memory.key();
        let is_wanted = connection.is_linked() && key.len() > 0 && key.rights() != Rights::NONE;
        let grant = is_wanted.then(|| self.link.grant(peer, &live.memory)).flatten();
        let owns_atomics = grant.is_some_and(|grant| grant.owns_atomics);
        connection.granted.insert(region, owns_atomics);
        live.granted_to.insert(peer);
        grant.map(|grant| self.write(peer, |outlet| outlet.grant(key, grant.pass)));
        owns_atomics
    }

    /// The link is up. What was granted before goes ahead of the messages that may hold its keys.
    pub(super) fn send_early_grants(&mut self, peer: Peer) {
        let Some(connection) = self.connections.live(peer).filter(|it| !it.granted.is_empty()) else { return };
        let messages = std::mem::take(&mut connection.backlog);
        for region in std::mem::take(&mut connection.granted).into_keys() {
            self.send_grant(peer, region);
        }
        if !messages.is_empty() {
            self.write(peer, |outlet| outlet.append(messages.len(), |frames| frames.copy_from_slice(messages.bytes())));
        }
    }

    pub(super) fn start_revoke(&mut self, region: Region, token: Token) -> Result<(), Rejected<Region>> {
        if let Err(error) = self.check_own(&region) {
            return Err(Rejected { error, value: region });
        }
        let memory = self.withdraw(region.registered().id()).expect("a region is live until it is dropped");
        self.regions.revoking.push((token, memory));
        Ok(())
    }

    /// Shuts everyone out of a region, unless that has been done.
    pub(super) fn withdraw(&mut self, region: RegionId) -> Option<Arc<Registered>> {
        let Live { memory, granted_to } = self.regions.live.remove(&region)?;
        let mut peers = Vec::from_iter(granted_to);
        peers.retain(|&peer| {
            self.connections.live(peer).is_some_and(|it| it.granted.remove(&region).is_some() && it.is_linked())
        });
        self.link.withdraw(&memory, &peers);
        for peer in peers {
            self.write(peer, |outlet| outlet.withdraw(region));
        }
        Some(memory)
    }

    /// Completes the revocations that something outside the endpoint still holds up.
    pub(super) fn abandon_revokes(&mut self) {
        self.notices.extend(self.regions.revoking.drain(..).map(|(token, _)| Notice::Revoked(token, None)));
    }

    /// Gives back the memory that no link and no operation has a count of any more.
    #[cold]
    pub(super) fn finish_revokes(&mut self) {
        for (token, memory) in self.regions.revoking.extract_if(.., |(_, memory)| Arc::strong_count(memory) == 1) {
            self.notices.push_back(Notice::Revoked(token, Arc::into_inner(memory).and_then(Registered::into_memory)));
        }
    }
}
