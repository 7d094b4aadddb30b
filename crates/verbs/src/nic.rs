//! What all of an endpoint's connections on one device share.

use std::os::fd::AsFd;
use std::sync::Arc;

use nearwire_core::stats::Counters;
use nearwire_core::{MAX_SEND, Result};
use nearwire_engine::link::Signals;

use crate::group::PACKET;
use crate::pinning::{Pinning, refusal};
use crate::sys::{Chain, Channel, Device, Domain, Slot};

/// A send block holds the longest frame, in whole packets.
pub(crate) const BLOCK: usize = MAX_SEND + PACKET;
const BLOCKS_PER_SLAB: usize = 4;

pub(crate) struct Nic {
    pub(crate) domain: Arc<Domain>,
    pub(crate) channel: Arc<Channel>,
    pub(crate) pinning: Pinning,
    /// Send blocks that no lane has, the warmest last.
    pub(crate) blocks: Vec<Slot>,
    pub(crate) chain: Chain,
    pub(crate) counters: Counters,
}

impl Nic {
    pub(crate) fn new(device: &Arc<Device>, signals: &Signals, counters: &Counters) -> Result<Self> {
        let domain = Arc::new(Domain::new(device).map_err(|e| refusal("make a protection domain", e))?);
        let channel = Arc::new(Channel::new(device).map_err(|e| refusal("make a completion channel", e))?);
        signals.watch(channel.as_fd())?;
        let blocks = Slot::slab(&domain, BLOCKS_PER_SLAB, BLOCK)?.collect();
        let pinning = Pinning::new(&domain, counters.clone());
        Ok(Self { domain, channel, pinning, blocks, chain: Chain::default(), counters: counters.clone() })
    }

    /// A send block, unless all are in use and no more can be pinned. Each comes back with a completion.
    #[inline]
    pub(crate) fn block(&mut self) -> Option<Slot> {
        if self.blocks.is_empty() && self.pinning.budget.allows(BLOCKS_PER_SLAB * BLOCK) {
            self.blocks.extend(self.pinning.slab(BLOCKS_PER_SLAB, BLOCK));
        }
        self.blocks.pop()
    }
}
