//! The endpoint that chooses for each peer. The contract is kept over shared memory here, and over the network when this runs
//! through `ci/two-hosts`.

use nearwire::{AnyEndpoint, Atomic, Class, Config, Counter, Endpoint, Operations, Peer, Result};
use nearwire::{RemoteKey, Rights, Token, Transport};
use nearwire_testkit::{Actor, Stage, names, step_until};

fn open(config: &Config) -> Result<AnyEndpoint> {
    let mut config = config.clone();
    config.transport = Some("Auto".into());
    nearwire::open(&config)
}

nearwire_testkit::conformance!(open);
nearwire_testkit::scenarios!(open; choice:
    a_peer_on_this_host_gets_shared_memory,
    the_variable_overrides_the_choice_on_this_host,
    #[ignore = "needs ci/two-hosts"] on_two_hosts_each_peer_gets_the_best_there_is,
);

mod choice {
    use super::*;

    const ADDITIONS: u64 = 300;

    /// Returns the transport, and why it is that.
    fn chosen(actor: &Actor<AnyEndpoint>, peer: Peer) -> (Transport, String) {
        let info = actor.peer(peer).expect("it is open");
        (info.transport, info.why.expect("it was chosen").to_string())
    }

    /// A helper's script: dials the test, and adds to the word whose key it is sent.
    fn add(stage: &Stage<AnyEndpoint>) {
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let peer = actor.connect(&helper.address()?)?;
            let key = RemoteKey::from_bytes(&actor.message()?.2)?;
            for nth in 0..ADDITIONS {
                actor.atomic(peer, key, 0, Atomic::FetchAdd(1), Some(Token(nth)))?;
                actor.until(|log| log.atomics.len() as u64 > nth)?;
            }
            actor.close(peer);
            actor.ending(peer)
        });
    }

    /// Starts a helper under each wrapper, and has them all add at once. Returns what each was reached by.
    fn serve(stage: &Stage<AnyEndpoint>, wrappers: &[&[&str]]) -> Result<Vec<(Transport, String)>> {
        let mut actor = stage.actor()?;
        let region = actor.expose(&[0; 8], true, Rights::ALL)?;
        let mut helpers = Vec::new();
        for wrapper in wrappers {
            let mut helper = stage.spawn_under(wrapper, 0)?;
            helper.channel().send(&actor.address().to_string())?;
            helpers.push((actor.accept()?, helper));
        }
        let choices = Vec::from_iter(helpers.iter().map(|&(peer, _)| chosen(&actor, peer)));
        helpers.iter().try_for_each(|&(peer, _)| actor.send_key(peer, &region))?;
        actor.until(|log| log.closed.len() == wrappers.len())?;
        assert_eq!(nearwire_testkit::contents(&region), (ADDITIONS * wrappers.len() as u64).to_ne_bytes());
        for (transport, _) in &choices {
            let peers = choices.iter().filter(|(other, _)| other == transport).count() as u64;
            assert_eq!(actor.stats().get(*transport, Class::PointToPoint, Counter::SentMessages).value, peers);
        }
        helpers.into_iter().try_for_each(|(_, helper)| helper.join()).map(|()| choices)
    }

    pub(crate) fn a_peer_on_this_host_gets_shared_memory(stage: &Stage<AnyEndpoint>) -> Result<()> {
        let mut both = [stage.actor()?, stage.actor()?];
        let address = both[1].address().clone();
        let peer = both[0].connect(&address)?;
        assert!(both[0].peer(peer).is_some_and(|it| it.transport == Transport::AUTO && it.why.is_none()));
        step_until(&mut both, |both| both.iter().all(|it| !it.log.connected.is_empty()))?;
        for actor in &both {
            assert_eq!(chosen(actor, actor.log.connected[0]), (Transport::SHM, "it is the first choice".into()));
        }
        names(both[0].connect(&"tcp://127.0.0.1:1".parse()?), "open one on tcp");
        Ok(())
    }

    pub(crate) fn the_variable_overrides_the_choice_on_this_host(stage: &Stage<AnyEndpoint>) -> Result<()> {
        add(stage);
        let choices = serve(stage, &[&["env", "NEARWIRE_TRANSPORT= TCP"], &["env", "NEARWIRE_TRANSPORT=auto"]])?;
        assert_eq!([choices[0].0, choices[1].0], [Transport::TCP, Transport::SHM]);
        Ok(())
    }

    pub(crate) fn on_two_hosts_each_peer_gets_the_best_there_is(stage: &Stage<AnyEndpoint>) -> Result<()> {
        add(stage);
        let far = format!("--net={}", std::env::var("NEARWIRE_TEST_FAR_HOST").expect("run this through ci/two-hosts"));
        let choices = serve(stage, &[&["nsenter", &far], &["nsenter", &far, "env", "NEARWIRE_VERBS_DEVICE=none"]])?;
        let best = if cfg!(feature = "verbs") { Transport::VERBS } else { Transport::TCP };
        assert_eq!([choices[0].0, choices[1].0], [best, Transport::TCP]);
        assert!(choices[1].1.starts_with("not shm: the peer is on another host; not verbs: "), "{}", choices[1].1);
        Ok(())
    }
}
