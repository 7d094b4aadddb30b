//! Many ranks, on the simulated link.

use nearwire_comm::{Sum, threads};
use nearwire_core::{Config, Counter, Key, Result};
use nearwire_testkit::os::{self, Limit};
use nearwire_testkit::sim::{Modes, Network};

fn allreduce_is_logarithmic(ranks: usize) -> Result<()> {
    os::set_limit(Limit::Descriptors, None)?;
    let (network, mut config) = (Network::new(1, Modes::default()), Config::default().with_key(Key::random()?));
    config.failure_timeout *= 100;
    let steps = u64::from(ranks.ilog2()) + 1;
    let costs = threads(
        ranks,
        || network.open(&config),
        |world| {
            let mut sum = [world.rank()];
            world.stats().reset_all();
            world.allreduce_in_place(&mut sum, Sum)?;
            assert_eq!(sum[0], ranks * (ranks - 1) / 2);
            let connections = (0..ranks).filter(|&rank| world.connection(rank).is_some()).count();
            Ok((world.stats().total(Counter::SentMessages), connections as u64))
        },
    )?;
    // A first message also greets, and the barrier at the start has connections of its own.
    assert!(
        costs.iter().all(|&(messages, connections)| messages <= 2 * steps && connections <= 3 * steps),
        "{costs:?}"
    );
    Ok(())
}

#[test]
fn fifty_ranks_allreduce_in_logarithmic_steps() -> Result<()> {
    allreduce_is_logarithmic(50)
}

#[test]
#[ignore = "needs 20,000 descriptors"]
fn a_thousand_ranks_allreduce_in_logarithmic_steps() -> Result<()> {
    allreduce_is_logarithmic(1024)
}
