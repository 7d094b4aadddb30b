//! XPMEM against the real module, which no CI machine has. With it loaded and `libxpmem.so.0` on the library path:
//!
//! ```text
//! cargo test -p nearwire-shm --test xpmem -- --ignored
//! NEARWIRE_SHM_XPMEM=forced cargo test -p nearwire-shm --test conformance
//! ```

use nearwire_shm::{Config, Result, Settings, ShmEndpoint, Xpmem};

fn open(config: &Config) -> Result<ShmEndpoint> {
    let mut settings = Settings::default();
    settings.xpmem = Xpmem::Forced;
    nearwire_shm::open_with(config, &settings)
}

nearwire_testkit::scenarios!(open; cases:
    #[ignore = "needs XPMEM"] ordinary_memory_needs_no_help_and_its_owners_death_is_an_error,
    #[ignore = "needs XPMEM"] memory_at_a_reused_address_gives_its_new_bytes,
    #[ignore = "needs XPMEM"] an_abort_shuts_the_peer_out,
);

mod cases {
    use std::time::Duration;

    use nearwire_shm::*;
    use nearwire_testkit::{os, pattern};

    type Stage = nearwire_testkit::Stage<ShmEndpoint>;

    const LARGE: usize = (3 << 20) + 5;

    pub(crate) fn ordinary_memory_needs_no_help_and_its_owners_death_is_an_error(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let (peer, region) = (actor.dial(&helper.address()?)?, actor.expose(&vec![0; LARGE], false, Rights::ALL)?);
            actor.send_key(peer, &region).and(actor.post(peer, 1, LARGE)).and(actor.step())?;
            helper.freeze()
        });
        let mut actor = stage.actor()?;
        let mut helper = stage.spawn_for(&actor, 1)?;
        let (peer, key) = (actor.accept()?, actor.key()?);
        helper.channel().receive()?;
        pattern::verify(&actor.message()?.2, 1)?;
        let (own, stats) = (actor.expose(&pattern::make(LARGE, 2), false, Rights::NONE)?, actor.stats());
        actor.put(peer, own.at(0..LARGE), key.into(), None)?;
        actor.get(peer, key.into(), vec![0u8; LARGE].into(), Some(Token(0)))?;
        actor.settle(peer)?;
        pattern::verify(actor.log.got[0].1.buffer.as_ref().unwrap(), 2)?;
        let counters = [Counter::XpmemBytes, Counter::CrossMemoryBytes, Counter::ServedOperations, Counter::Fallbacks];
        assert_eq!(counters.map(|counter| stats.total(counter) as usize), [3 * LARGE, 0, 0, 0]);

        // With no progress here, only a fault in the middle of a copy can tell of the death.
        let process = helper.id();
        let kill = move || (std::thread::sleep(Duration::from_millis(50)), os::signal(process, libc::SIGKILL)).1;
        let killer = std::thread::spawn(kill);
        while stats.total(Counter::Fallbacks) == 0 {
            actor.put(peer, own.at(0..LARGE), key.into(), None)?;
        }
        assert!(matches!(actor.settle(peer), Err(Error::Connection { .. })));
        Ok(killer.join().unwrap()?)
    }

    pub(crate) fn memory_at_a_reused_address_gives_its_new_bytes(stage: &Stage) -> Result<()> {
        // The allocator maps and unmaps each of these.
        const HUGE: usize = 40 << 20;
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let (peer, mut addresses) = (actor.dial(&helper.address()?)?, Vec::new());
            for tag in 0..4 {
                actor.post(peer, tag, HUGE).and(actor.settle(peer))?;
                addresses.push(actor.log.sent.remove(0).1.buffer.unwrap().as_ptr());
            }
            assert_eq!(addresses[2], addresses[3]);
            Ok(())
        });
        let mut actor = stage.actor()?;
        let helper = stage.spawn_for(&actor, 1)?;
        (0..4).try_for_each(|tag| pattern::verify(&actor.message()?.2, tag))?;
        assert_eq!(actor.stats().total(Counter::XpmemBytes), 4 * HUGE as u64);
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn an_abort_shuts_the_peer_out(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let peer = actor.connect(&helper.address()?)?;
            (0..2).try_for_each(|tag| actor.post(peer, tag, LARGE)).and(actor.hear(&mut helper.channel))?;
            actor.abort(peer);
            helper.freeze()
        });
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        let mut helper = stage.spawn_for(&actor, 1)?;
        actor.until(|log| log.offers.len() == 2)?;
        for token in 0..2 {
            (token == 1).then(|| helper.channel().send("abort").and(helper.channel().receive())).transpose()?;
            let offer = actor.offer()?;
            actor.receive(offer, vec![0u8; LARGE].into(), Token(token))?;
            actor.until(|log| log.landed.len() as u64 > token)?;
        }
        assert!(matches!(actor.log.landed[..], [(_, Done { result: Ok(()), .. }), (_, Done { result: Err(_), .. })]));
        Ok(())
    }
}
