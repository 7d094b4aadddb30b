//! The protocol alone, in simulated time, over paths that lose, repeat, reorder, delay, mark and shrink.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nearwire_udp::protocol::{BASE_MTU, Connection, LONGEST_BURST, Terms};

const MTU: usize = 1472;

fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

/// What happens to datagrams. Probabilities are in percent.
#[derive(Clone, Copy)]
struct Path {
    loss: u8,
    duplication: u8,
    delay: Duration,
    jitter: Duration,
    mtu: usize,
    /// What all even ends send through: the time that a byte takes, the longest wait, and the wait from which it marks.
    bottleneck: Option<(Duration, Duration, Duration)>,
}

const CLEAR: Path = Path {
    loss: 0,
    duplication: 0,
    delay: Duration::from_micros(10),
    jitter: Duration::ZERO,
    mtu: MTU,
    bottleneck: None,
};

struct End {
    connection: Connection,
    /// Where its stream ends, and how much of the other's it has.
    end: u64,
    received: u64,
    is_busy: bool,
    datagrams: u64,
}

/// The time, the receiver, the datagram, and whether it is marked.
type Arrival = (Instant, usize, Vec<u8>, bool);

/// Ends `2n` and `2n + 1` are connected.
struct World {
    rng: Rng,
    path: Path,
    now: Instant,
    ends: Vec<End>,
    travelling: BinaryHeap<Reverse<Arrival>>,
    bottleneck_free: Instant,
    dropped: u64,
    out: Vec<u8>,
}

fn byte_at(offset: u64) -> u8 {
    (offset.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
}

impl World {
    fn new(seed: u64, path: Path, lengths: &[u64]) -> Self {
        let connection = || Connection::new(Terms { connection: 7, mtu: MTU, buffer: 1 << 20 });
        let end = |&end| End { connection: connection(), end, received: 0, is_busy: false, datagrams: 0 };
        let (now, ends, out) = (Instant::now(), lengths.iter().map(end).collect(), vec![0; LONGEST_BURST]);
        Self {
            rng: Rng::with_seed(seed),
            path,
            now,
            ends,
            travelling: BinaryHeap::new(),
            bottleneck_free: now,
            dropped: 0,
            out,
        }
    }

    fn transmit(&mut self, from: usize) {
        let delivered = self.ends[from].connection.delivered();
        let read = |offset, into: &mut [u8]| {
            assert!(into.is_empty() || offset >= delivered, "those bytes have been given up");
            into.iter_mut().zip(offset..).for_each(|(byte, at)| *byte = byte_at(at));
        };
        while let End { connection, end, is_busy: false, .. } = &mut self.ends[from]
            && let Some(burst) = connection.transmit(&mut self.out, 44, *end, read, self.now)
        {
            for start in (0..burst.len).step_by(burst.size) {
                self.carry(from, self.out[start..burst.len.min(start + burst.size)].to_vec());
            }
        }
    }

    fn carry(&mut self, from: usize, datagram: Vec<u8>) {
        self.ends[from].datagrams += 1;
        let (path, mut leaves, mut is_marked) = (self.path, self.now, false);
        if let Some((per_byte, longest, marking)) = path.bottleneck.filter(|_| from.is_multiple_of(2)) {
            let wait = self.bottleneck_free.saturating_duration_since(self.now);
            if wait > longest {
                return self.dropped += 1;
            }
            self.bottleneck_free = self.now + wait + per_byte * datagram.len() as u32;
            (leaves, is_marked) = (self.bottleneck_free, wait > marking);
        }
        for _ in 0..=u8::from(self.rng.u8(..100) < path.duplication) {
            if self.rng.u8(..100) >= path.loss && datagram.len() <= path.mtu {
                let arrives = leaves + path.delay + path.jitter.mul_f32(self.rng.f32().powi(4));
                self.travelling.push(Reverse((arrives, from ^ 1, datagram.clone(), is_marked)));
            }
        }
    }

    fn deliver(&mut self, to: usize, datagram: &[u8], is_marked: bool) {
        let End { connection, received, is_busy: false, .. } = &mut self.ends[to] else { return };
        let fresh = connection.on_datagram(datagram, is_marked, self.now).expect("it is well formed");
        for bytes in [datagram[fresh].to_vec()].into_iter().chain(std::iter::from_fn(|| connection.released())) {
            assert!(bytes.iter().zip(*received..).all(|(&byte, at)| byte == byte_at(at)), "wrong bytes at {received}");
            *received += bytes.len() as u64;
        }
    }

    /// Runs until nothing more will happen, or for `limit`. Returns how many bytes arrived meanwhile at each end.
    fn run(&mut self, limit: Duration) -> Vec<u64> {
        let (until, before) = (self.now + limit, Vec::from_iter(self.ends.iter().map(|end| end.received)));
        loop {
            (0..self.ends.len()).for_each(|from| self.transmit(from));
            let deadlines = self.ends.iter().filter(|end| !end.is_busy).filter_map(|end| end.connection.deadline());
            let Some(next) = deadlines.chain(self.travelling.peek().map(|next| next.0.0)).min() else { break };
            assert!(next > self.now, "a deadline has passed, and nothing came of it");
            self.now = next.min(until);
            while self.travelling.peek().is_some_and(|next| next.0.0 <= self.now) {
                let Reverse((_, to, datagram, is_marked)) = self.travelling.pop().unwrap();
                self.deliver(to, &datagram, is_marked);
            }
            if self.now == until {
                break;
            }
        }
        self.ends.iter().zip(before).map(|(end, before)| end.received - before).collect()
    }

    fn is_done(&self) -> bool {
        let is_done =
            |(at, end): (usize, &End)| end.connection.delivered() == end.end && self.ends[at ^ 1].received == end.end;
        self.ends.iter().enumerate().all(is_done)
    }
}

#[test]
fn every_schedule_delivers_every_byte_once_and_in_order() {
    for seed in 0..4000 {
        let mut rng = Rng::with_seed(seed);
        let path = Path {
            loss: [0, 1, 5, 20, 50][rng.usize(..5)],
            duplication: [0, 0, 30][rng.usize(..3)],
            delay: micros(1 << rng.u8(..15)),
            jitter: micros([0, 20, 5000][rng.usize(..3)]),
            mtu: if rng.u8(..4) == 0 { rng.usize(BASE_MTU..MTU) } else { MTU },
            bottleneck: None,
        };
        let mut world = World::new(seed, path, &[0, 0]);
        for _ in 0..4 {
            for end in &mut world.ends {
                (end.end, end.is_busy) = (end.end + rng.u64(..1 << rng.clone().u8(1..17)), rng.u8(..6) == 0);
            }
            world.run(micros(1 << rng.u8(..18)));
        }
        world.ends.iter_mut().for_each(|end| end.is_busy = false);
        world.run(Duration::from_secs(3600));
        assert!(world.is_done(), "seed {seed}");
        assert!(world.ends.iter().all(|end| end.connection.deadline().is_none()), "seed {seed} never falls quiet");
    }
}

/// 1 Gbit/s, with 2 ms of buffer and no marks.
const SLOW: Path =
    Path { bottleneck: Some((Duration::from_nanos(8), Duration::from_millis(2), Duration::MAX)), ..CLEAR };
const ENDLESS: [u64; 2] = [u64::MAX / 2, 0];

/// The share of the bottleneck that these bytes took of 100 ms.
fn utilisation(bytes: u64) -> f64 {
    bytes as f64 * 8.0 / 100e6
}

#[test]
fn full_speed_returns_after_a_blackout() {
    let mut world = World::new(0, SLOW, &ENDLESS);
    assert!(utilisation(world.run(micros(100_000))[1]) > 0.9);
    let (before, blackout) = (world.ends[0].datagrams, Path { loss: 100, ..SLOW });
    world.path = blackout;
    world.run(Duration::from_secs(5));
    assert!(world.ends[0].datagrams - before < 400, "it hammers at a dead path");
    world.path = SLOW;
    world.run(micros(300_000));
    assert!(utilisation(world.run(micros(100_000))[1]) > 0.9);
    assert_eq!(world.ends[0].connection.mtu(), MTU);
}

#[test]
fn a_peer_that_is_busy_for_an_hour_gets_few_datagrams() {
    let mut world = World::new(0, CLEAR, &[1000, 0]);
    world.run(micros(1000));
    (world.ends[0].end, world.ends[1].is_busy) = (10 << 20, true);
    world.run(Duration::from_secs(3600));
    assert!(world.ends[0].datagrams < 5 * 3600);
    world.ends[1].is_busy = false;
    world.run(Duration::from_secs(1));
    assert!(world.is_done());
}

#[test]
fn the_size_follows_the_path_and_not_plain_loss() {
    let mut world = World::new(0, Path { loss: 20, ..SLOW }, &ENDLESS);
    for _ in 0..200 {
        world.run(micros(2000));
        assert_eq!(world.ends[0].connection.mtu(), MTU);
    }
    world.path = Path { mtu: 1372, ..SLOW };
    world.run(micros(200_000));
    assert!((1356..=1372).contains(&world.ends[0].connection.mtu()));
    assert!(utilisation(world.run(micros(100_000))[1]) > 0.9);

    // It looks for a larger size now and then.
    (world.path, world.ends[0].end) = (SLOW, world.ends[0].connection.sent());
    world.run(Duration::from_secs(1));
    world.now += Duration::from_secs(30);
    world.ends[0].end += 1 << 20;
    world.run(Duration::from_secs(1));
    assert_eq!(world.ends[0].connection.mtu(), MTU);

    // That success does not vouch for the size when the path shrinks again.
    (world.path.mtu, world.ends[0].end) = (1300, ENDLESS[0]);
    world.run(micros(200_000));
    assert!(utilisation(world.run(micros(100_000))[1]) > 0.9);
}

#[test]
fn a_trickle_of_data_does_not_hide_silence() {
    let mut world = World::new(0, CLEAR, &[1000, 0]);
    world.run(micros(1000));
    world.path.loss = 100;
    for _ in 0..50 {
        world.ends[0].end += 10;
        world.run(micros(10_000));
    }
    assert!(world.ends[0].connection.unanswered() > 10);
}

#[test]
fn a_trickle_of_loss_costs_little() {
    let mut world = World::new(0, Path { loss: 1, ..SLOW }, &ENDLESS);
    assert!(utilisation(world.run(micros(100_000))[1]) > 0.9);
}

#[test]
fn eight_senders_share_a_slow_link() {
    for marking in [Duration::MAX, micros(500)] {
        let path =
            Path { bottleneck: Some((Duration::from_nanos(8), micros(2000), marking)), jitter: micros(30), ..CLEAR };
        let mut world = World::new(1, path, &ENDLESS.repeat(8));
        world.run(micros(100_000));
        world.dropped = 0;
        let shares = Vec::from_iter(world.run(micros(500_000)).chunks(2).map(|pair| utilisation(pair[1]) / 5.0));
        assert!(shares.iter().sum::<f64>() > 0.9 && shares.iter().all(|&share| share > 0.06), "{shares:?}");
        assert!(marking == Duration::MAX || world.dropped == 0, "marks alone keep the queue short");
    }
}

#[test]
fn rubbish_breaks_nothing() {
    let mut world = World::new(0, CLEAR, &[1 << 20, 1 << 20]);
    world.run(micros(25));
    let (mut rng, genuine) = (Rng::with_seed(0), Vec::from_iter(world.travelling.drain().map(|it| it.0.2)));
    let (mut out, End { connection, .. }) = (vec![0; LONGEST_BURST], &mut world.ends[0]);
    for round in 0..100_000 {
        let mut datagram = rng.choice(&genuine).unwrap().clone();
        (0..rng.u8(..4)).for_each(|_| datagram[rng.usize(8..48)] ^= 1 << rng.u8(..8));
        datagram.truncate(rng.usize(..2000));
        let now = world.now + micros(round);
        assert!(connection.on_datagram(&datagram, rng.bool(), now).is_none_or(|fresh| fresh.end <= datagram.len()));
        connection.transmit(&mut out, 44, 1 << 20, |offset, into| assert!(offset + into.len() as u64 <= 1 << 20), now);
        assert!(connection.delivered() <= connection.sent());
    }
}
