//! What is particular to shared memory: its routes, its addresses, and the walls that a host can put in its way.

nearwire_testkit::scenarios!(nearwire_shm::open; cases:
    each_kind_of_buffer_takes_its_route,
    a_busy_sender_does_not_hold_up_its_receiver,
    denied_cross_memory_attach_falls_back_to_copying,
    each_kind_of_region_takes_its_route,
    regions_past_the_last_door_are_served,
    xpmem_that_is_out_of_reach_is_named_or_done_without,
    a_buffer_that_was_taken_back_is_not_received,
    a_retired_chunk_is_unmapped_by_the_peer,
    threads_talk_and_endpoints_move_between_them,
    idle_peers_are_parked_and_come_back,
    a_path_is_taken_only_from_the_dead,
    killing_both_sides_at_random_leaves_nothing,
    #[ignore = "needs namespaces"] namespaces_need_only_a_shared_directory,
);

mod cases {
    use std::path::Path;
    use std::time::Duration;
    use std::{fs, thread};

    use nearwire_shm::*;
    use nearwire_testkit::{Actor, Helper, meter, names, os, pattern, step_until};

    type Stage = nearwire_testkit::Stage<ShmEndpoint>;

    const LARGE: usize = (3 << 20) + 5;

    fn at_path(path: &Path) -> Address {
        format!("shm://{}", path.display()).parse().unwrap()
    }

    fn land(actor: &mut Actor<ShmEndpoint>, into: PayloadMut) -> Result<()> {
        let offer = actor.offer()?;
        actor.receive(offer, into, Token(0))?;
        actor.until(|log| !log.landed.is_empty())?;
        let (_, done) = actor.log.landed.remove(0);
        done.result.and_then(|()| pattern::verify(&done.buffer.unwrap(), done.tag))
    }

    pub(crate) fn each_kind_of_buffer_takes_its_route(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let peer = actor.dial(&helper.address()?)?;
            (0..3).try_for_each(|tag| actor.post_pooled(peer, tag, LARGE))?;
            actor.post_pooled(peer, 3, 20_000)?;
            actor.post_pooled(peer, 4, 100)?;
            actor.until(|log| log.sent.len() == 5)?;
            let counters =
                [Counter::ZeroCopyBytes, Counter::SingleCopyBytes, Counter::InlineBytes, Counter::CopiedBytes];
            let expected = [LARGE + 20_000, 2 * LARGE, 100, 0];
            assert_eq!(counters.map(|counter| actor.stats().total(counter) as usize), expected);
            Ok(())
        });
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        let helper = stage.spawn_for(&actor, 1)?;
        land(&mut actor, vec![0u8; LARGE].into())?;
        land(&mut actor, Buffer::new(LARGE)?.into())?;
        let offer = actor.offer()?;
        actor.deliver(offer)?;
        actor.until(|log| !log.closed.is_empty())?;
        assert_eq!(actor.log.verified_tags()?.len(), 3);
        assert_eq!(actor.stats().total(Counter::CrossMemoryBytes), 0);
        helper.join()
    }

    /// Offers one ordinary buffer and one from the pool, and makes no more progress.
    fn offer_and_freeze(stage: &Stage, helper: &mut Helper) -> Result<()> {
        let mut actor = stage.actor()?;
        let peer = actor.dial(&helper.address()?)?;
        actor.post(peer, 0, LARGE)?;
        actor.post_pooled(peer, 1, LARGE)?;
        actor.step()?;
        helper.freeze()
    }

    pub(crate) fn a_busy_sender_does_not_hold_up_its_receiver(stage: &Stage) -> Result<()> {
        // The receiver is the parent, which Yama's default lets read its children.
        stage.helpers(|helper| offer_and_freeze(stage, helper));
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        let mut helper = stage.spawn_for(&actor, 1)?;
        actor.hear(helper.channel())?;
        land(&mut actor, vec![0u8; LARGE].into())?;
        land(&mut actor, Buffer::new(LARGE)?.into())?;
        assert_eq!(actor.stats().total(Counter::CrossMemoryBytes), LARGE as u64);
        Ok(())
    }

    pub(crate) fn denied_cross_memory_attach_falls_back_to_copying(stage: &Stage) -> Result<()> {
        const COUNT: u64 = 8;
        let exchange = |actor: &mut Actor<ShmEndpoint>, peer| {
            (0..COUNT).try_for_each(|tag| actor.post(peer, tag, LARGE))?;
            actor.until(|log| log.messages.len() as u64 == COUNT && log.sent.len() as u64 == COUNT)?;
            assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..COUNT));
            Ok::<_, Error>([Counter::CrossMemoryBytes, Counter::Fallbacks].map(|counter| actor.stats().total(counter)))
        };
        stage.helpers(|helper| {
            os::deny(libc::SYS_process_vm_readv, libc::EPERM)?;
            let denied = probe().into_iter().find(|probe| probe.mechanism == "cross-memory attach");
            assert!(denied.unwrap().outcome.unwrap_err().contains("seccomp"));
            let mut actor = stage.actor()?;
            let peer = actor.dial(&helper.address()?)?;
            assert_eq!(exchange(&mut actor, peer)?, [0, 1]);
            Ok(())
        });
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        let [across, fallbacks] = exchange(&mut actor, peer)?;
        assert!(across > 0 && fallbacks == 0, "the other direction is not affected");
        assert_eq!(actor.stats().total(Counter::CopiedMessages), COUNT);
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn each_kind_of_region_takes_its_route(stage: &Stage) -> Result<()> {
        const LEN: usize = 100_000;
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let peer = actor.dial(&helper.address()?)?;
            let regions = [true, false].map(|it| actor.expose(&pattern::make(LEN, 1), it, Rights::ALL).unwrap());
            regions.iter().try_for_each(|region| actor.send_key(peer, region))?;
            // It never sleeps, until it is told to; and then wakes only for the test's next word.
            loop {
                while !helper.channel.is_ready()? {
                    actor.step()?;
                }
                helper.channel.receive()?;
                while !actor.step().and_then(|_| actor.arm())? {}
                helper.channel.send("asleep").and(helper.channel.receive())?;
                actor.step().and(helper.channel.send("awake"))?;
            }
        });
        let mut actor = stage.actor()?;
        let mut helper = stage.spawn_for(&actor, 1)?;
        let (peer, pooled, ordinary) = (actor.accept()?, actor.key()?, actor.key()?);
        let mut get = |key: RemoteKey, is_asleep: bool| {
            let mut tell =
                || is_asleep.then(|| helper.channel().send("next").and(helper.channel().receive())).transpose();
            actor.stats().reset_all();
            tell()?;
            actor.get(peer, key.into(), vec![0u8; LEN].into(), Some(Token(0)))?;
            tell().and(actor.until(|log| !log.got.is_empty()))?;
            pattern::verify(&actor.log.got.remove(0).1.buffer.unwrap(), 1)?;
            let counters = [Counter::ServedBytes, Counter::CrossMemoryBytes, Counter::Fallbacks];
            Ok::<_, Error>(counters.map(|counter| actor.stats().total(counter) as usize))
        };
        assert_eq!(get(pooled, true)?, [0, 0, 0]);
        assert_eq!(get(ordinary, false)?, [LEN, 0, 0]);
        assert_eq!(get(ordinary, true)?, [0, LEN, 0]);
        let denied = || os::deny(libc::SYS_process_vm_readv, libc::EPERM).map(|()| get(ordinary, true));
        assert_eq!(thread::scope(|scope| scope.spawn(denied).join().unwrap())??, [LEN, 0, 1]);

        // Within one process, ordinary memory is at hand.
        let (itself, own) = (actor.dial(&actor.address().clone())?, actor.expose(&[0; 8], false, Rights::ALL)?);
        actor.send_key(itself, &own).and(actor.key())?;
        actor.stats().reset_all();
        actor.atomic(itself, own.key(), 0, Atomic::FetchAdd(3), None)?;
        assert_eq!((own.load(0)?, actor.stats().total(Counter::ServedOperations)), (3, 0));
        Ok(())
    }

    pub(crate) fn regions_past_the_last_door_are_served(stage: &Stage) -> Result<()> {
        let mut actor = stage.actor()?;
        let itself = actor.dial(&actor.address().clone())?;
        for _ in 0..2 {
            let regions = Vec::from_iter((0..4100).map(|_| actor.expose(&[0; 8], true, Rights::ALL).unwrap()));
            regions.iter().try_for_each(|region| actor.grant(region, itself).map(drop))?;
            actor.send(itself, 0, b"").and_then(|()| actor.settle(itself))?;
            actor.stats().reset_all();
            regions.iter().try_for_each(|region| actor.atomic(itself, region.key(), 0, Atomic::FetchAdd(3), None))?;
            actor.settle(itself)?;
            assert!(regions.iter().all(|region| region.load(0).is_ok_and(|word| word == 3)));
            assert_eq!(actor.stats().total(Counter::ServedOperations), 5);
        }
        Ok(())
    }

    pub(crate) fn xpmem_that_is_out_of_reach_is_named_or_done_without(stage: &Stage) -> Result<()> {
        let open = |xpmem| {
            let mut settings = Settings::default();
            settings.xpmem = xpmem;
            open_with(&stage.config(), &settings).map(Actor::new)
        };
        stage.helpers(|helper| {
            if helper.role == 2 {
                let mut actor = open(Xpmem::Off)?;
                let peer = actor.connect(&helper.address()?)?;
                return actor.post(peer, 1, LARGE).and(actor.finish().0);
            }
            // So it is, even on a host that has it.
            os::deny(libc::SYS_ioctl, libc::EPERM)?;
            let probe = probe().into_iter().find(|probe| probe.mechanism == "XPMEM");
            assert!(probe.unwrap().outcome.unwrap_err().contains("instead"));
            names(open(Xpmem::Forced), "XPMEM is forced, but");
            Ok(())
        });
        stage.spawn(1)?.join()?;
        // One end has it on, and the other has not.
        let mut actor = open(Xpmem::On)?;
        let helper = stage.spawn_for(&actor, 2)?;
        pattern::verify(&actor.message()?.2, 1)?;
        assert_eq!([Counter::XpmemBytes, Counter::Fallbacks].map(|counter| actor.stats().total(counter)), [0, 1]);
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn a_buffer_that_was_taken_back_is_not_received(stage: &Stage) -> Result<()> {
        fn take_back(sender: &mut Actor<ShmEndpoint>, peer: Peer) -> Vec<u8> {
            sender.abort(peer);
            assert!(sender.ending(peer).is_err());
            let mut reused: Vec<u8> = sender.log.sent.remove(0).1.buffer.unwrap().into_vec().unwrap();
            reused.fill(0);
            reused
        }
        let is_lost =
            |receiver: &mut _| matches!(land(receiver, vec![0u8; 100_000].into()), Err(Error::Connection { .. }));
        stage.helpers(|helper| {
            let mut sender = stage.actor()?;
            let peer = sender.connect(&helper.address()?)?;
            sender.post(peer, 0, 100_000).and(sender.hear(&mut helper.channel))?;
            let _reused = take_back(&mut sender, peer);
            helper.freeze()
        });
        let mut pair = [stage.actor()?, stage.actor()?];
        pair[1].log.hold_offers = true;
        let mut helper = stage.spawn_for(&pair[1], 1)?;
        pair[1].until(|log| !log.offers.is_empty())?;
        helper.channel().send("take it back").and(helper.channel().receive())?;
        assert!(is_lost(&mut pair[1]));

        // The same from another thread, whose memory is at hand.
        let address = pair[1].address().clone();
        let peer = pair[0].connect(&address)?;
        pair[0].post(peer, 0, 100_000)?;
        step_until(&mut pair, |pair| !pair[1].log.offers.is_empty())?;
        let _reused = take_back(&mut pair[0], peer);
        assert!(is_lost(&mut pair[1]));
        Ok(())
    }

    pub(crate) fn a_retired_chunk_is_unmapped_by_the_peer(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| {
            let mut actor = stage.actor_with(|config| config.max_message = usize::MAX)?;
            let peer = actor.dial(&helper.address()?)?;
            let mut most = 0;
            while actor.peer(peer).is_some() {
                let mut count = from_fn(|_, _| {
                    most = most.max(meter::mappings("nearwire-pool"));
                    Ok(())
                });
                actor.wait(&mut count, None)?;
            }
            assert!((1..=2).contains(&most), "{most} chunks were mapped at once");
            Ok(())
        });
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        for _ in 0..10 {
            // Too large for the pool to keep. Its pages are never touched, and so cost nothing.
            actor.send_owned(peer, 0, Buffer::new(512 << 20)?.into(), Token(0))?;
            actor.until(|log| !log.sent.is_empty())?;
            actor.log.sent.remove(0).1.result?;
        }
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn threads_talk_and_endpoints_move_between_them(stage: &Stage) -> Result<()> {
        let mut hub = stage.actor()?;
        let address = hub.address().clone();
        let spoke = |tag| {
            let (mut actor, address) = (stage.actor()?, address.clone());
            let peer = actor.connect(&address)?;
            Ok(thread::spawn(move || {
                actor.post(peer, tag, LARGE)?;
                actor.post_pooled(peer, tag, LARGE)?;
                actor.finish().0
            }))
        };
        let spokes = (0..4).map(spoke).collect::<Result<Vec<_>>>()?;
        hub.until(|log| log.closed.len() == 4)?;
        let mut tags = hub.log.verified_tags()?;
        tags.sort_unstable();
        assert_eq!(tags, [0, 0, 1, 1, 2, 2, 3, 3]);
        spokes.into_iter().try_for_each(|spoke| spoke.join().unwrap())
    }

    pub(crate) fn idle_peers_are_parked_and_come_back(stage: &Stage) -> Result<()> {
        const PEERS: usize = 40;
        let mut hub = stage.actor()?;
        let mut spokes = Vec::new();
        for _ in 0..PEERS {
            let mut spoke = stage.actor()?;
            let peer = spoke.connect(&hub.address().clone())?;
            while spoke.log.connected.is_empty() {
                spoke.step().and(hub.step())?;
            }
            spokes.push((spoke, peer));
        }
        for round in 1..=3 {
            // It never sleeps, so only the doorbell can bring a parked peer back.
            (0..20_000).try_for_each(|_| hub.step().map(drop))?;
            for (spoke, peer) in &mut spokes {
                spoke.post(*peer, 0, 8).and(spoke.step())?;
            }
            (0..100).try_for_each(|_| hub.step().map(drop))?;
            assert_eq!(hub.log.messages.len(), round * PEERS);
        }
        Ok(())
    }

    pub(crate) fn a_path_is_taken_only_from_the_dead(stage: &Stage) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let (path, entries) = (folder.path().join("socket"), || fs::read_dir(folder.path()).unwrap().count());
        let refusal = || stage.actor_at(&at_path(&path)).unwrap_err().to_string();

        let owner = stage.actor_at(&at_path(&path))?;
        assert!(refusal().contains("in use"));
        drop(owner);
        assert_eq!(entries(), 0);

        let foreign = std::os::unix::net::UnixListener::bind(&path)?;
        assert!(refusal().contains("in use"));
        drop(foreign);
        // A child that another test is just starting may hold the socket for a moment.
        while stage.actor_at(&at_path(&path)).is_err() {}

        fs::write(&path, "precious")?;
        assert!(refusal().contains("not a socket"));
        assert_eq!((fs::read_to_string(&path)?.as_str(), entries()), ("precious", 1));
        Ok(())
    }

    pub(crate) fn killing_both_sides_at_random_leaves_nothing(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| {
            let (own, other) = (helper.address()?, helper.address()?);
            let mut actor = stage.actor_at(&own)?;
            helper.channel.send("listening")?;
            loop {
                let peer = actor.connect(&other)?;
                // Whatever fails, the other side has just been killed, or is not there yet.
                let _ = actor.post(peer, 0, 100_000).and(actor.post_pooled(peer, 1, 100_000));
                actor.idle(Duration::from_micros(200))?;
                actor.log.verified_tags()?;
                (actor.log.messages, actor.log.sent) = Default::default();
            }
        });
        let folder = tempfile::tempdir()?;
        let named = stage.actor()?.address().to_string() + "-killed";
        let addresses = [at_path(&folder.path().join("socket")), named.parse()?];
        let (mut rng, mut sides) = (fastrand::Rng::with_seed(16), [None, None]);
        for _ in 0..200 {
            for side in [0, 1].into_iter().filter(|&side| sides[side].is_none()).collect::<Vec<_>>() {
                let helper = sides[side].insert(stage.spawn(1)?);
                helper.channel().send(&addresses[side].to_string())?;
                helper.channel().send(&addresses[1 - side].to_string())?;
                // Some are killed while they are still claiming their name.
                if rng.u8(..4) > 0 {
                    helper.channel().receive()?;
                    assert!(stage.actor_at(&addresses[side]).is_err(), "a live owner's name was taken");
                }
            }
            thread::sleep(Duration::from_micros(rng.u64(..4000)));
            for side in [&[0][..], &[1], &[0, 1]][rng.usize(..3)] {
                assert_eq!(sides[*side].take().unwrap().status()?, None, "a side failed by itself");
            }
            assert!(fs::read_dir(folder.path())?.count() <= 2);
        }
        drop(sides);
        addresses.iter().try_for_each(|address| stage.actor_at(address).map(drop))?;
        assert_eq!(fs::read_dir(folder.path())?.count(), 0);
        Ok(())
    }

    pub(crate) fn namespaces_need_only_a_shared_directory(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| {
            assert_eq!(std::process::id(), 1, "each is the first process of its namespace, so a PID would name itself");
            let address = helper.address()?;
            let mut actor = if helper.role == 1 { stage.actor_at(&address)? } else { stage.actor()? };
            helper.channel.send("ready")?;
            let peer = if helper.role == 1 { actor.accept()? } else { actor.dial(&address)? };
            (0..4).try_for_each(|tag| actor.post(peer, tag, LARGE))?;
            actor.post_pooled(peer, 4, LARGE)?;
            actor.until(|log| log.messages.len() == 5 && log.sent.len() == 5)?;
            assert_eq!(actor.log.verified_tags()?, [0, 1, 2, 3, 4]);
            let counters = [Counter::CrossMemoryBytes, Counter::Fallbacks, Counter::ZeroCopyMessages];
            assert_eq!(counters.map(|counter| actor.stats().total(counter)), [0, 1, 1]);
            actor.finish().0
        });
        let folder = tempfile::tempdir()?;
        let walls = ["unshare", "--user", "--map-root-user", "--pid", "--ipc", "--net", "--fork", "--kill-child"];
        let start = |role| {
            let mut helper = stage.spawn_under(&walls, role)?;
            helper.channel().send(&at_path(&folder.path().join("socket")).to_string())?;
            helper.channel().receive().map(|_| helper)
        };
        let (listener, dialler) = (start(1)?, start(2)?);
        listener.join().and(dialler.join())
    }
}
