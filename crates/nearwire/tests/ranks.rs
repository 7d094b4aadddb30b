//! Collectives on every transport in the build. With the feature `verbs`, run the test of that through `ci/soft-roce`.

use std::time::Duration;

use nearwire::comm::Sum;
use nearwire::{Class, Config, Counter, Result, Transport};
use nearwire_bench::check::collectives;

/// Either side of each size at which an algorithm or a protocol changes.
const BYTES: [usize; 9] = [0, 8, 500, 520, 8 << 10, 17_000, 32 << 10, 33_000, 70_000];

fn collectives_agree_with_a_serial_model(transport: Transport, counts: &[usize]) -> Result<()> {
    for &ranks in counts {
        nearwire::threads_with(&Config::transport(transport.name()), ranks, |world| {
            (0..)
                .zip(BYTES)
                .try_for_each(|(seed, bytes)| collectives(world, bytes, seed + 100 * ranks as u64).map(drop))?;
            let sent = |class| world.stats().get(transport, class, Counter::SentMessages).value;
            assert!(ranks == 1 || sent(Class::Collective) > 10 * sent(Class::PointToPoint));
            Ok(())
        })?;
    }
    Ok(())
}

const COUNTS: [usize; 10] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 16];

#[test]
fn collectives_on_shm() -> Result<()> {
    collectives_agree_with_a_serial_model(Transport::SHM, &COUNTS)
}

#[test]
fn collectives_on_tcp() -> Result<()> {
    collectives_agree_with_a_serial_model(Transport::TCP, &COUNTS)
}

#[test]
fn collectives_on_udp() -> Result<()> {
    collectives_agree_with_a_serial_model(Transport::UDP, &COUNTS)
}

#[test]
#[cfg(feature = "verbs")]
fn collectives_on_verbs() -> Result<()> {
    collectives_agree_with_a_serial_model(Transport::VERBS, &COUNTS[..4])
}

#[test]
fn floats_that_cancel_give_the_same_bits_everywhere_and_every_time() -> Result<()> {
    for (ranks, count) in [3, 5, 8].into_iter().flat_map(|ranks| [(ranks, 50), (ranks, 5000)]) {
        let run = || {
            nearwire::threads(ranks, |world| {
                let mut rng = fastrand::Rng::with_seed(world.rank() as u64);
                let data = Vec::from_iter((0..count).map(|_| [1e16, -1e16, 1.0, 0.1][rng.usize(..4)] + rng.f64()));
                let (mut everywhere, mut at_root) = (vec![0.0f64; count], vec![0.0f64; count]);
                std::thread::sleep(Duration::from_micros(fastrand::u64(..3000)));
                world.allreduce(&data, &mut everywhere, Sum)?;
                world.reduce(1, &data, &mut at_root, Sum)?;
                assert!(world.rank() != 1 || at_root == everywhere);
                Ok(Vec::from_iter(everywhere.iter().map(|sum| sum.to_bits())))
            })
        };
        let all = [run()?, run()?, run()?].concat();
        assert!(all.iter().all(|bits| *bits == all[0]));
    }
    Ok(())
}

#[test]
fn threads_copy_large_ordinary_buffers_once() -> Result<()> {
    const LEN: usize = 3 << 20;
    nearwire::threads_with(&Config::transport("shm"), 2, |world| {
        let (other, mut into) = (1 - world.rank(), vec![0u8; LEN]);
        for _ in 0..20 {
            world.send_recv(other, 0, &vec![world.rank() as u8 + 1; LEN], other, 0, &mut into)?;
            assert!(into.iter().all(|&byte| usize::from(byte) == other + 1));
        }
        let counted = [Counter::SingleCopyBytes, Counter::CrossMemoryBytes].map(|it| world.stats().total(it) as usize);
        assert_eq!(counted, [20 * LEN, 0]);
        Ok(())
    })
    .map(drop)
}
