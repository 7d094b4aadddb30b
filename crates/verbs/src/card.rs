//! What two ends tell each other in the handshake, and the route that both work out from it.

use std::cmp::Reverse;
use std::time::Duration;

use nearwire_core::{Error, Result};
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::fabric::Exit;
use crate::port::{Gid, GidKind, Mtu};
use crate::sys::Destination;

const MAX_GIDS: usize = 16;
/// Queue pair numbers and sequence numbers have 24 bits.
const FIELD: u32 = (1 << 24) - 1;

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Card {
    pair: U32,
    sequence: U32,
    longest_message: U32,
    lid: U16,
    partition_key: U16,
    mtu: u8,
    reads: u8,
    needs_global_routing: u8,
    count: u8,
    candidates: [Candidate; MAX_GIDS],
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Candidate {
    address: [u8; 16],
    index: u8,
    kind: u8,
    /// Whether the control socket has this address.
    is_proven: u8,
}

/// A connection's route, and the most that one request may move on it.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) destination: Destination,
    pub(crate) longest_message: usize,
}

impl Card {
    /// The first sequence number is random, so that packets of an earlier pair with this number are refused.
    pub(crate) fn new(exit: &Exit, pair: u32, sequence: u32, reads: u8) -> Self {
        let (port, mut candidates) = (&exit.port, [Candidate::default(); MAX_GIDS]);
        for (candidate, gid) in candidates.iter_mut().zip(&port.gids) {
            let is_proven = (Some(gid.ip()) == exit.local).into();
            *candidate = Candidate { address: gid.address.octets(), index: gid.index, kind: gid.kind as u8, is_proven };
        }
        Self {
            pair: pair.into(),
            sequence: (sequence & FIELD).into(),
            longest_message: port.longest_message.into(),
            lid: port.lid.into(),
            partition_key: exit.partition.1.into(),
            mtu: port.mtu.code(),
            reads,
            needs_global_routing: port.needs_global_routing.into(),
            count: port.gids.len().min(MAX_GIDS) as u8,
            candidates,
        }
    }

    fn gids(&self) -> impl Iterator<Item = (Gid, bool)> {
        self.candidates.iter().take(self.count.into()).filter_map(|candidate| {
            let kind = *GidKind::ALL.get(usize::from(candidate.kind))?;
            Some((Gid { address: candidate.address.into(), index: candidate.index, kind }, candidate.is_proven != 0))
        })
    }

    /// The two GIDs likeliest to reach each other, this side's first. Both sides find the same two.
    fn pairing(&self, theirs: &Self) -> Option<(Gid, Gid)> {
        let all = self.gids().flat_map(|own| theirs.gids().map(move |other| (own, other)));
        let best =
            all.filter(|(own, other)| own.0.family() == other.0.family()).max_by_key(|&((own, a), (other, b))| {
                let shared_prefix = (own.address.to_bits() ^ other.address.to_bits()).leading_zeros();
                let unordered = (own.address.min(other.address), own.address.max(other.address));
                (own.is_routable(), a && b, own.family(), shared_prefix, Reverse(unordered))
            });
        best.map(|((own, _), (other, _))| (own, other))
    }

    /// The route to the sender of `theirs`. A request that goes unanswered fails within about `patience`.
    pub(crate) fn route(&self, exit: &Exit, theirs: &[u8], patience: Duration) -> Result<Route> {
        const MALFORMED: Error = Error::Protocol("its verbs parameters are malformed");
        let theirs = Self::ref_from_bytes(theirs).ok().filter(|card| card.reads > 0 && card.longest_message > 0);
        let theirs = theirs.ok_or(MALFORMED)?;
        let (own, other) = self.pairing(theirs).ok_or_else(|| {
            let [own, other] = [self, theirs].map(|card| card.gids().next().map(|(gid, _)| gid.to_string()));
            Error::invalid(format_args!(
                "{} has {}, and the other end has {}, which cannot talk: set NEARWIRE_VERBS_DEVICE or NEARWIRE_VERBS_GID",
                exit.port,
                own.unwrap_or_default(),
                other.unwrap_or_default()
            ))
        })?;
        let keys = [self, theirs].map(|card| card.partition_key.get());
        if (keys[0] ^ keys[1]) << 1 != 0 || (keys[0] | keys[1]) >> 15 == 0 {
            let [own, other] = keys;
            let mismatch = format_args!("partitions {own:#06x} and {other:#06x} cannot talk: set NEARWIRE_VERBS_PKEY");
            return Err(Error::invalid(mismatch));
        }
        let is_global = own.kind != GidKind::InfiniBand
            || own.address.segments()[..4] != other.address.segments()[..4]
            || self.needs_global_routing | theirs.needs_global_routing != 0;
        // A request is tried 7 times.
        let timeout = (patience.as_nanos() / 7 / 4096).max(1).ilog2().clamp(14, 31) as u8;
        let destination = Destination {
            port: exit.port.number,
            pair: theirs.pair.get() & FIELD,
            lid: theirs.lid.get(),
            global: is_global.then_some((own.index, other.address)),
            service_level: exit.service_level,
            traffic_class: exit.traffic_class,
            mtu: Mtu::from_code(theirs.mtu).ok_or(MALFORMED)?.min(exit.port.mtu),
            sequence: (self.sequence.get(), theirs.sequence.get() & FIELD),
            reads: self.reads.min(theirs.reads),
            timeout,
        };
        tracing::debug!(port = %exit.port, %own, %other, mtu = destination.mtu.bytes(), "chose a route");
        Ok(Route { destination, longest_message: self.longest_message.min(theirs.longest_message).get() as usize })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::tests::port;
    use crate::port::Port;

    fn exit(port: Port, local: &str) -> Exit {
        Exit { device: 0, port, local: local.parse().ok(), partition: (0, 0xffff), service_level: 0, traffic_class: 0 }
    }

    fn routes(a: &Exit, b: &Exit) -> Result<[Destination; 2]> {
        let cards = [Card::new(a, 1, 10, 16), Card::new(b, 2, 20, 4)];
        let route = |exit, me: usize| cards[me].route(exit, cards[1 - me].as_bytes(), Duration::from_secs(5));
        Ok([route(a, 0)?.destination, route(b, 1)?.destination])
    }

    #[test]
    fn roce_takes_the_routable_gids_and_the_lesser_limits() {
        let a = port("a", 100, &["fe80::1", "::ffff:172.17.0.1", "::ffff:10.0.0.1"]);
        let b = Port { mtu: Mtu::from_bytes(1024).unwrap(), ..port("b", 100, &["fe80::2", "::ffff:10.0.0.2"]) };
        let [there, back] = routes(&exit(a.clone(), ""), &exit(b.clone(), "")).unwrap();
        assert_eq!((there.global, back.global), (Some((5, b.gids[3].address)), Some((3, a.gids[5].address))));
        assert_eq!([there, back].map(|it| (it.mtu.bytes(), it.reads)), [(1024, 4); 2]);
        assert_eq!((there.sequence, back.sequence, there.pair, there.timeout), ((10, 20), (20, 10), 2, 17));

        let [there, _] = routes(&exit(a, "172.17.0.1"), &exit(b, "10.0.0.2")).unwrap();
        assert_eq!(there.global.unwrap().0, 3, "the control socket has shown that these two reach each other");
    }

    #[test]
    fn infiniband_goes_by_lid_within_a_subnet() {
        let plain = exit(port("a", 100, &[]), "10.0.0.1");
        assert_eq!(routes(&plain, &plain).unwrap().map(|it| (it.lid, it.global)), [(7, None); 2]);
        let virtual_function = exit(Port { needs_global_routing: true, ..plain.port.clone() }, "");
        assert!(routes(&plain, &virtual_function).unwrap().iter().all(|it| it.global.is_some()));
    }

    #[test]
    fn ends_that_cannot_talk_are_told_why() {
        let (infiniband, roce) = (exit(port("a", 100, &[]), ""), exit(port("b", 100, &["fe80::1"]), ""));
        assert!(routes(&infiniband, &roce).unwrap_err().to_string().contains("NEARWIRE_VERBS_DEVICE"));
        let elsewhere = Exit { partition: (1, 0x8001), ..infiniband.clone() };
        assert!(routes(&infiniband, &elsewhere).unwrap_err().to_string().contains("0xffff and 0x8001"));
    }
}
