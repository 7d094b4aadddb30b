//! The engine over the simulated link, in every mode, held to simple models.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use nearwire_bench::check::Traffic;
use nearwire_core::api::*;
use nearwire_testkit::shapes::{SPREAD, Shape};
use nearwire_testkit::sim::{Modes, Network, SimEndpoint, step};
use nearwire_testkit::{Actor, Log, pattern};
use proptest::prelude::*;
use proptest::test_runner::{Config as Settings, RngSeed};

/// Far more than any case needs. Passing it means a deadlock.
const MAX_STEPS: usize = 300_000;
const REGION: usize = 40_000;

#[derive(Clone, Copy, Debug)]
struct World {
    seed: u64,
    modes: Modes,
    windows: [usize; 2],
}

fn worlds() -> impl Strategy<Value = World> {
    let window = || prop::sample::select(vec![Config::MIN_WINDOW, 1000, 50_000, Config::DEFAULT_WINDOW, 1 << 20]);
    (any::<u64>(), any::<[bool; 3]>(), [window(), window()]).prop_map(
        |(seed, [byte_stream, delayed, one_sided], windows)| World {
            seed,
            modes: Modes { byte_stream, delayed, one_sided, ..Modes::default() },
            windows,
        },
    )
}

impl World {
    /// Two endpoints that have dialled each other, and have made no progress yet.
    fn open(self) -> Result<[(SimEndpoint, Peer); 2]> {
        let network = Network::new(self.seed, self.modes);
        let [a, b] = self.windows.map(|window| {
            let mut config = Config::default().with_key("for tests".parse()?);
            (config.window, config.linger, config.max_kept) = (window, Duration::ZERO, 100_000);
            config.max_message = 1 << 20;
            network.open(&config)
        });
        let (mut a, mut b) = (a?, b?);
        let (to_b, to_a) = (a.connect(b.address())?, b.connect(a.address())?);
        Ok([(a, to_b), (b, to_a)])
    }
}

/// The check's own model: order, bytes, outcomes, flushes, pauses and kept messages.
fn run_check(world: World) -> Result<()> {
    let (mut sides, mut rng) = (world.open()?, Rng::with_seed(world.seed));
    let mut traffic = [0, 1].map(|rank| Traffic::new(sides[rank].1, rank as u64, 70_000, world.seed));
    for _ in 0..MAX_STEPS {
        let side = rng.usize(..2);
        if traffic[side].tally().sent > 300 {
            traffic[side].wind_down();
        }
        traffic[side].act(&mut sides[side].0)?;
        step(&mut sides[side].0, &mut traffic[side])?;
        if traffic.iter().all(Traffic::is_over) {
            let [a, b] = traffic.map(|traffic| traffic.tally());
            let adds_up = a.verified + b.stopped == b.sent && b.verified + a.stopped == a.sent;
            return if adds_up { Ok(()) } else { Err(Error::other(format!("{a:?} does not match {b:?}"))) };
        }
    }
    Err(Error::other("deadlock"))
}

/// One side of a connection that may end at any moment, and what it has been promised.
struct Side {
    actor: Actor<SimEndpoint>,
    peer: Peer,
    /// The lengths of the accepted sends, by tag.
    sent: BTreeMap<u64, usize>,
    receives: BTreeSet<u64>,
    flushes: u64,
    /// Its own, and the keys to the other side's.
    regions: [Region; 2],
    keys: Vec<RemoteKey>,
    accesses: u64,
}

impl Side {
    fn act(&mut self, rng: &mut Rng) -> Result<()> {
        let (actor, peer) = (&mut self.actor, self.peer);
        let (tag, len) = (self.sent.len() as u64, [0, 9, 700, 20_000, 40_000][rng.usize(..5)]);
        match rng.u8(..40) {
            0..20 if actor.has_room(peer) => {
                if rng.bool() {
                    actor.post(peer, tag, len)?
                } else {
                    actor.post_pooled(peer, tag, len)?
                }
                self.sent.insert(tag, len);
            }
            20 => self.flushes += u64::from(actor.flush(peer, Token(self.flushes)).is_ok()),
            21 => actor.pause(peer),
            22..26 => actor.resume(peer),
            26..34 if actor.has_room(peer) => {
                let (key, token) = (self.keys[rng.usize(..2)], Some(Token(self.accesses)));
                let shape = Shape::random(rng, len.min(REGION / SPREAD), 0, false)?;
                let (bytes, there) = (vec![0u8; shape.layout.len()], key.at(&shape.layout));
                match rng.u8(..3) {
                    0 => actor.put(peer, bytes.into(), there, token)?,
                    1 => actor.get(peer, there, bytes.into(), token)?,
                    _ => actor.atomic(peer, key, 0, Atomic::FetchAdd(1), token)?,
                }
                self.accesses += 1;
            }
            34 => drop(actor.grant(&self.regions[rng.usize(..2)], peer)),
            _ => {}
        }
        Ok(())
    }

    fn step(&mut self, rng: &mut Rng) -> Result<()> {
        if let Some(offer) = rng.bool().then(|| self.actor.log.offers.pop_front()).flatten() {
            let (tag, into) = (offer.tag(), vec![0u8; offer.len().min(1 << 20)]);
            if self.actor.receive(offer, into.into(), Token(self.receives.len() as u64)).is_ok() {
                self.receives.insert(tag);
            }
        }
        step(&mut self.actor.endpoint, &mut self.actor.log).map(drop)
    }

    fn is_over(&self) -> bool {
        let log = &self.actor.log;
        !log.closed.is_empty() && log.offers.is_empty() && log.landed.len() >= self.receives.len()
    }

    fn assert_each_operation_completed_once(&self) {
        let log = &self.actor.log;
        let mut completed: Vec<_> = log.sent.iter().map(|(token, _)| token.0).collect();
        completed.sort_unstable();
        assert!(completed.iter().eq(self.sent.keys()));
        assert!(log.flushed.iter().map(|(token, _)| token.0).eq(0..self.flushes));
        assert_eq!(log.closed.len(), 1);
        let mut accessed = Vec::from_iter(self.accessed().map(|(token, _)| token.0));
        accessed.sort_unstable();
        assert!(accessed.into_iter().eq(0..self.accesses));
    }

    /// The one-sided operations that have completed, and whether each succeeded.
    fn accessed(&self) -> impl Iterator<Item = (Token, bool)> {
        let Log { put, got, atomics, .. } = &self.actor.log;
        let put =
            put.iter().map(|(token, done)| (*token, done.buffer.as_ref().and(Some(done.result.is_ok())).unwrap()));
        let got =
            got.iter().map(|(token, done)| (*token, done.buffer.as_ref().and(Some(done.result.is_ok())).unwrap()));
        put.chain(got).chain(atomics.iter().map(|(token, old)| (*token, old.is_ok())))
    }

    /// The tags of all that arrived, after checking their bytes.
    fn arrivals(&self, sender: &Self) -> Result<BTreeSet<u64>> {
        let log = &self.actor.log;
        assert!(log.verified_tags()?.is_sorted_by(|a, b| a < b));
        assert_eq!(log.landed.len(), self.receives.len());
        let landed = log.landed.iter().filter(|(_, done)| done.result.is_ok());
        let landed = landed.map(|(_, done)| (done.tag, &done.buffer.as_ref().unwrap()[..]));
        let all = log.messages.iter().map(|(_, tag, bytes)| (*tag, &bytes[..])).chain(landed);
        all.inspect(|(tag, bytes)| assert_eq!(bytes.len(), sender.sent[tag]))
            .map(|(tag, bytes)| pattern::verify(bytes, tag).map(|()| tag))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Close,
    BothClose,
    Abort,
    /// One side closes, and gives up a little later.
    CloseThenAbort,
}

/// Runs random traffic for `busy` steps, ends it, and runs until both sides have heard so.
fn run_to_the_end(world: World, mut busy: usize, ending: Ending) -> Result<[Side; 2]> {
    let mut rng = Rng::with_seed(world.seed);
    let mut sides = world.open()?.map(|(endpoint, peer)| {
        let mut actor = Actor::new(endpoint);
        actor.log.hold_offers = rng.bool();
        let regions = [true, false].map(|is_pooled| actor.expose(&[0; REGION], is_pooled, Rights::ALL).unwrap());
        let (sent, receives, keys) = Default::default();
        Side { actor, peer, sent, receives, flushes: 0, regions, keys, accesses: 0 }
    });
    for (own, other) in [(0, 1), (1, 0)] {
        sides[own].keys = sides[other].regions.iter().map(Region::key).collect();
    }
    // After a corrupt length, a side may wait for ever for bytes that will not come.
    let aborts = matches!(ending, Ending::Abort | Ending::CloseThenAbort);
    let mut give_up = if ending == Ending::CloseThenAbort { busy + rng.usize(..60) } else { usize::MAX };
    for now in 0..MAX_STEPS {
        // A side that aborted before the handshake ended would answer the other's dial as a new connection.
        if now == busy && sides[0].actor.log.connected.is_empty() && aborts {
            (busy, give_up) = (busy + 1, give_up.saturating_add(1));
        }
        let [Side { actor, peer, .. }, other] = &mut sides;
        match ending {
            _ if now == give_up => actor.abort(*peer),
            _ if now != busy => {}
            Ending::Abort => actor.abort(*peer),
            Ending::BothClose => (actor.close(*peer), other.actor.close(other.peer)).0,
            Ending::Close | Ending::CloseThenAbort => actor.close(*peer),
        }
        let side = &mut sides[rng.usize(..2)];
        side.act(&mut rng)?;
        match side.step(&mut rng) {
            Err(Error::TooLarge { .. }) if world.modes.corrupt_one_in > 0 => {}
            result => result?,
        }
        if sides.iter().all(Side::is_over) {
            return Ok(sides);
        }
    }
    Err(Error::other("deadlock"))
}

fn settings(cases: u32) -> Settings {
    let cases = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(cases);
    Settings {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Settings::default()
    }
}

proptest! {
    #![proptest_config(settings(300))]

    #[test]
    fn every_operation_keeps_its_contract(world in worlds()) {
        run_check(world).unwrap();
    }

    #[test]
    fn a_close_delivers_all_that_was_accepted(world in worlds(), busy in 0..300usize, both: bool) {
        let sides = run_to_the_end(world, busy, if both { Ending::BothClose } else { Ending::Close }).unwrap();
        for (side, other) in sides.iter().zip(sides.iter().rev()) {
            side.assert_each_operation_completed_once();
            side.actor.log.ending(side.peer).unwrap().unwrap();
            prop_assert!(side.arrivals(other).unwrap().iter().eq(other.sent.keys()));
            prop_assert!(side.actor.log.sent.iter().all(|(_, done)| done.result.is_ok()));
            prop_assert!(side.accessed().all(|(_, succeeded)| succeeded));
            prop_assert!(side.actor.log.flushed.iter().all(|(_, result)| result.is_ok()));
        }
    }

    #[test]
    fn a_side_that_missed_anything_sees_a_failure(world in worlds(), busy in 0..300usize, close_first: bool) {
        let sides = run_to_the_end(world, busy, if close_first { Ending::CloseThenAbort } else { Ending::Abort }).unwrap();
        let missed = [(0, 1), (1, 0)].map(|(to, from)| sides[to].arrivals(&sides[from]).unwrap().len() < sides[from].sent.len());
        for side in &sides {
            side.assert_each_operation_completed_once();
            prop_assert!(missed == [false; 2] || side.actor.log.ending(side.peer).unwrap().is_err());
        }
    }

    #[test]
    fn no_corruption_panics_or_loses_a_completion(mut world in worlds(), busy in 50..300usize, one_in in 1..40u32) {
        world.modes.corrupt_one_in = one_in;
        run_to_the_end(world, busy, Ending::CloseThenAbort).unwrap().iter().for_each(Side::assert_each_operation_completed_once);
    }
}

#[test]
fn the_check_fails_when_a_byte_is_flipped() {
    // A flip may also break the framing, or fall on bytes that nobody reads.
    let modes = Modes { corrupt_one_in: 20, ..Modes::default() };
    let mut errors =
        (0..500).filter_map(|seed| run_check(World { seed, modes, windows: [Config::DEFAULT_WINDOW; 2] }).err());
    assert!(errors.any(|error| error.to_string().contains("corrupt data")));
}
