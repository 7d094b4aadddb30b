//! What is known of a port, as plain values.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

#[derive(Clone, Debug)]
pub(crate) struct Port {
    pub(crate) device: String,
    pub(crate) number: u8,
    pub(crate) is_active: bool,
    pub(crate) is_ethernet: bool,
    /// An InfiniBand port, such as a virtual function's, whose LID does not identify it.
    pub(crate) needs_global_routing: bool,
    pub(crate) lid: u16,
    pub(crate) mtu: Mtu,
    pub(crate) longest_message: u32,
    pub(crate) megabits: u32,
    pub(crate) gids: Vec<Gid>,
}

impl Port {
    pub(crate) fn has(&self, ip: IpAddr) -> bool {
        self.gids.iter().any(|gid| gid.ip() == ip)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.device, self.number)
    }
}

/// From the least preferred to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GidKind {
    RoceV1,
    RoceV2,
    InfiniBand,
}

impl GidKind {
    pub(crate) const ALL: [Self; 3] = [Self::RoceV1, Self::RoceV2, Self::InfiniBand];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gid {
    pub(crate) address: Ipv6Addr,
    pub(crate) index: u8,
    pub(crate) kind: GidKind,
}

impl Gid {
    pub(crate) fn ip(self) -> IpAddr {
        self.address.to_canonical()
    }

    pub(crate) fn is_routable(self) -> bool {
        let is_link_local = match self.ip() {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        self.kind == GidKind::RoceV2 && !is_link_local
    }

    /// Two GIDs can talk only if this is the same for both. The greater is the likelier to work.
    pub(crate) fn family(self) -> impl Ord + Copy {
        (self.is_routable(), self.kind, self.ip().is_ipv4())
    }
}

impl fmt::Display for Gid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = ["RoCEv1", "RoCEv2", "InfiniBand"][self.kind as usize];
        write!(f, "GID {} ({kind}, {})", self.index, self.ip())
    }
}

/// The longest payload of a packet on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mtu(u8);

impl Mtu {
    pub(crate) const LEAST: Self = Self(1);

    /// From the number that verbs has for it.
    pub(crate) fn from_code(code: u8) -> Option<Self> {
        (1..=5).contains(&code).then_some(Self(code))
    }

    pub(crate) fn from_bytes(bytes: usize) -> Option<Self> {
        (1..=5).map(Self).find(|mtu| mtu.bytes() == bytes)
    }

    pub(crate) fn code(self) -> u8 {
        self.0
    }

    pub(crate) fn bytes(self) -> usize {
        128 << self.0
    }
}
