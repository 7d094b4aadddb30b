//! Many ranks, on the simulated link.

use std::sync::Arc;
use std::thread;

use nearwire_comm::{Comm, Sum};
use nearwire_core::{Address, Config, Counter, Endpoint, Key, Result};
use nearwire_testkit::os::{self, Limit};
use nearwire_testkit::sim::{Modes, Network};

fn allreduce_is_logarithmic(ranks: usize) -> Result<()> {
    os::set_limit(Limit::Descriptors, None)?;
    let (network, mut config) = (Network::new(1, Modes::default()), Config::default().with_key(Key::random()?));
    config.failure_timeout *= 100;
    let steps = u64::from(ranks.ilog2()) + 1;
    let endpoints = (0..ranks).map(|_| network.open(&config)).collect::<Result<Vec<_>>>()?;
    let addresses: Arc<[Address]> = endpoints.iter().map(|endpoint| endpoint.address().clone()).collect();
    // `threads` would start with a barrier, which has connections of its own.
    let run = |(rank, endpoint)| {
        let (world, mut sum) = (Comm::world(endpoint, rank, Arc::clone(&addresses))?, [rank]);
        world.allreduce_in_place(&mut sum, Sum)?;
        let connections = (0..ranks).filter(|&rank| world.connection(rank).is_some()).count() as u64;
        // Each connection also has a greeting.
        let messages = world.stats().total(Counter::SentMessages);
        assert!(connections <= steps && messages <= 2 * steps, "{connections} connections, {messages} messages");
        assert_eq!(sum[0], ranks * (ranks - 1) / 2);
        world.leave()
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter(endpoints.into_iter().enumerate().map(|it| scope.spawn(move || run(it))));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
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
