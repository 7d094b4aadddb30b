//! What is particular to verbs. It needs a device: run it through `ci/soft-roce`.
//!
//! The ignored tests add devices or change users, and so are for the guest alone, one at a time.

nearwire_testkit::scenarios!(nearwire_verbs::open; cases:
    a_burst_shares_doorbells_and_completions,
    each_kind_of_buffer_takes_its_route,
    each_layout_takes_its_route,
    a_sleeping_receiver_is_never_outrun,
    memory_at_a_reused_address_gives_its_new_bytes,
    many_peers_share_growing_queues,
    settings_are_obeyed_or_named,
    #[cfg(feature = "rdmacm")] #[ignore = "needs the guest"] librdmacm_finds_the_way,
    #[cfg(feature = "rdmacm")] #[ignore = "needs the guest"] librdmacm_is_passed_over_unless_required,
    #[ignore = "needs the guest"] an_ordinary_user_needs_only_the_usual_locked_memory,
    #[ignore = "needs the guest"] too_little_locked_memory_is_named,
    #[ignore = "needs the guest"] two_devices_agree_on_a_route,
    #[ignore = "needs the guest"] a_cut_between_two_devices_is_noticed_by_a_mere_receiver,
    #[ignore = "needs the guest"] a_port_that_goes_down_is_the_cause_given,
);

mod cases {
    use std::time::Duration;
    use std::{fs, thread};

    use nearwire_testkit::os::{self, Limit};
    use nearwire_testkit::{Actor, meter, names, pattern, step_until};
    use nearwire_verbs::*;

    type Stage = nearwire_testkit::Stage<VerbsEndpoint>;
    type Pair = [Actor<VerbsEndpoint>; 2];

    const LARGE: usize = (3 << 20) + 5;

    /// Has the first dial the second. Returns its name for it.
    fn join(pair: &mut Pair) -> Result<Peer> {
        let address = pair[1].address().clone();
        let peer = pair[0].connect(&address)?;
        pair[0].send(peer, 0, b"").and_then(|()| pair[0].flush(peer, Token(0)))?;
        step_until(pair, |pair| !pair[0].log.flushed.is_empty())?;
        pair[1].log.messages.clear();
        pair[0].log.flushed.remove(0).1.map(|()| peer)
    }

    /// Sends a message that is inline, one of many packets, one that is relayed and two that are read.
    fn exercise(pair: &mut Pair, peer: Peer) -> Result<()> {
        (0..).zip([8, 30_000, 100_000, LARGE]).try_for_each(|(tag, len)| pair[0].post(peer, tag, len))?;
        pair[0].post_pooled(peer, 4, LARGE)?;
        step_until(pair, |pair| pair[0].log.sent.len() == 5 || !pair[0].log.closed.is_empty())?;
        pair[0].log.sent.drain(..).try_for_each(|(_, done)| done.result)?;
        assert_eq!(pair[1].log.verified_tags()?, [0, 1, 2, 3, 4]);
        pair[1].log.messages.clear();
        Ok(())
    }

    fn with_settings(stage: &Stage, adjust: impl Fn(&mut Config, &mut Settings)) -> Result<Actor<VerbsEndpoint>> {
        let (mut config, mut settings) = (stage.config(), Settings::from_environment()?);
        // Both ends are on this thread, so neither could answer the other's close.
        config.linger = Duration::ZERO;
        adjust(&mut config, &mut settings);
        open_with(&config, &settings).map(Actor::new)
    }

    pub(crate) fn a_burst_shares_doorbells_and_completions(stage: &Stage) -> Result<()> {
        let mut pair = [stage.actor()?, stage.actor()?];
        let peer = join(&mut pair)?;
        for count in [64, 5000] {
            pair[0].stats().reset_all();
            (0..count).try_for_each(|tag| pair[0].send(peer, tag, &pattern::make(8, tag)))?;
            step_until(&mut pair, |pair| pair[1].log.messages.len() as u64 == count)?;
            let [doorbells, signalled] =
                [Counter::Doorbells, Counter::SignalledSends].map(|it| pair[0].stats().total(it));
            assert!((1..=count / 16).contains(&doorbells) && signalled <= count / 16, "{doorbells}, {signalled}");
            assert_eq!(pair[1].log.verified_tags()?, Vec::from_iter(0..count));
            pair[1].log.messages.clear();
        }
        // Lone messages go inline, so few of them need a completion.
        pair[0].stats().reset_all();
        for tag in 0..320 {
            pair[0].send(peer, tag, &[0; 8])?;
            step_until(&mut pair, |pair| pair[1].log.messages.len() as u64 > tag)?;
        }
        assert!(pair[0].stats().total(Counter::SignalledSends) <= 320 / 16);
        Ok(())
    }

    pub(crate) fn each_kind_of_buffer_takes_its_route(stage: &Stage) -> Result<()> {
        let mut pair = [stage.actor()?, stage.actor()?];
        let peer = join(&mut pair)?;
        let frozen = Buffer::new(LARGE)?.freeze();
        let mut send = |payload: Payload| {
            pair[0].stats().reset_all();
            pair[0].send_owned(peer, 0, payload, Token(0))?;
            step_until(&mut pair, |pair| !pair[0].log.sent.is_empty())?;
            pair[0].log.sent.remove(0).1.result?;
            let counters = [Counter::ZeroCopyBytes, Counter::CopiedBytes, Counter::Registrations];
            Ok::<_, Error>(counters.map(|counter| pair[0].stats().total(counter) as usize))
        };
        assert_eq!(send(frozen.clone().into())?, [LARGE, 0, 1]);
        assert_eq!(send(frozen.slice(7..40_007).into())?, [40_000, 0, 0], "its chunk is registered already");
        assert_eq!(send(vec![0u8; LARGE].into())?, [LARGE, 0, 1]);
        assert_eq!(send(vec![0u8; 40_000].into())?, [0, 40_000, 0]);
        Ok(())
    }

    pub(crate) fn each_layout_takes_its_route(stage: &Stage) -> Result<()> {
        const LEN: usize = 128 << 10;
        let spaced = |chunk: usize| Layout::strided(0, chunk, [Level::new(LEN / chunk, 2 * chunk.cast_signed())]);
        for pack_below in [None, Some(0)] {
            let mut pair =
                [(); 2].map(|()| with_settings(stage, |_, settings| settings.pack_below = pack_below).unwrap());
            let (peer, back) = (join(&mut pair)?, pair[1].log.connected[0]);
            let source = pair[0].expose(&pattern::make(2 * LEN, 1), false, Rights::NONE)?;
            let target = pair[1].expose(&vec![0; 2 * LEN], true, Rights::WRITE)?;
            pair[1].send_key(back, &target)?;
            step_until(&mut pair, |pair| !pair[0].log.messages.is_empty())?;
            let mut put = |from: Layout, to: Layout| {
                pair[0].stats().reset_all();
                pair[0].put(peer, source.at(&from), target.key().at(&to), Some(Token(0)))?;
                step_until(&mut pair, |pair| !pair[0].log.put.is_empty())?;
                let bytes = |region, layout: Layout| {
                    let all = nearwire_testkit::contents(region);
                    Vec::from_iter(layout.chunks(0).flat_map(|chunk| all[chunk].to_vec()))
                };
                assert!(pair[0].log.put.remove(0).1.result.is_ok() && bytes(&source, from) == bytes(&target, to));
                let counters = [Counter::ServedOperations, Counter::Registrations, Counter::Doorbells];
                Ok::<_, Error>(counters.map(|counter| pair[0].stats().total(counter)))
            };
            assert!(matches!(put(spaced(8)?, (0..LEN).into())?, [0, 1, 1..=2]), "it is packed into the stage");
            assert!(
                matches!(put(spaced(1024)?, (7..7 + LEN).into())?, [0, 1, 1..=2]),
                "it is gathered from the region"
            );
            assert!(matches!(put(spaced(4096)?, spaced(2048)?)?, [0, 0, 1..=2]), "64 requests are one chain");
            assert_eq!(put(spaced(1024)?, spaced(64)?)?[0], u64::from(pack_below.is_none()));
        }
        Ok(())
    }

    /// The receiver-not-ready answers that every soft-RoCE device has had.
    fn not_ready() -> Vec<String> {
        let devices = fs::read_dir("/sys/class/infiniband").unwrap().map(|device| device.unwrap().path());
        let counts: Vec<_> =
            devices.flat_map(|it| fs::read_to_string(it.join("ports/1/hw_counters/rcvd_rnr_err"))).collect();
        assert!(!counts.is_empty(), "there is no soft-RoCE device");
        counts
    }

    pub(crate) fn a_sleeping_receiver_is_never_outrun(stage: &Stage) -> Result<()> {
        const COUNT: u64 = 1500;
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let peer = actor.connect(&helper.address()?)?;
            for tag in 0..COUNT {
                actor.post(peer, tag, [8, 8, 300, 9000, 50_000][tag as usize % 5])?;
                actor.step()?;
            }
            assert!(actor.stats().total(Counter::LinkStalls) > 0, "it was held back");
            actor.finish().0
        });
        let (mut actor, before) = (stage.actor()?, not_ready());
        let senders = (0..3).map(|role| stage.spawn_for(&actor, role)).collect::<Result<Vec<_>>>()?;
        while actor.log.closed.len() < senders.len() {
            let seen = actor.log.messages.len();
            actor.until(|log| log.messages.len() > seen + 400 || log.closed.len() == senders.len())?;
            thread::sleep(Duration::from_millis(200));
        }
        assert_eq!(actor.log.verified_tags()?.len(), senders.len() * COUNT as usize);
        assert_eq!(not_ready(), before);
        senders.into_iter().try_for_each(|sender| sender.join())
    }

    pub(crate) fn memory_at_a_reused_address_gives_its_new_bytes(stage: &Stage) -> Result<()> {
        // The allocator maps and unmaps each `Vec` of this length, and the pool each chunk of that.
        const ORDINARY: usize = 33 << 20;
        const POOLED: usize = 257 << 20;
        stage.helpers(|_| {
            os::set_limit(Limit::LockedMemory, None)?;
            let hasty = || stage.actor_with(|config| config.linger = Duration::ZERO);
            let mut pair = [hasty()?, hasty()?];
            let (peer, mut addresses, mut pinned) = (join(&mut pair)?, Vec::new(), Vec::new());
            for tag in 0..6 {
                let memory = if tag < 4 { vec![0u8; ORDINARY].into() } else { PayloadMut::from(Buffer::new(POOLED)?) };
                let mut memory = memory.slice(..LARGE);
                pattern::fill(&mut memory, tag);
                addresses.push(memory.as_ptr());
                pair[0].send_owned(peer, tag, memory.into(), Token(0))?;
                step_until(&mut pair, |pair| !pair[0].log.sent.is_empty())?;
                assert_eq!(pair[1].log.verified_tags()?, [tag]);
                pair[0].log.sent.clear();
                pair[1].log.messages.clear();
                pair.iter_mut().try_for_each(|actor| actor.step().map(drop))?;
                pinned.push(meter::status("VmPin"));
            }
            assert!(addresses[2] == addresses[3] && addresses[4] == addresses[5], "{addresses:?}");
            assert!(pinned[0] > 0 && pinned.iter().all(|&bytes| bytes < pinned[0] + LARGE), "{pinned:?}");
            Ok(())
        });
        stage.spawn(1)?.join()
    }

    pub(crate) fn many_peers_share_growing_queues(stage: &Stage) -> Result<()> {
        const PEERS: usize = 40;
        let mut actors = (0..=PEERS).map(|_| stage.actor()).collect::<Result<Vec<_>>>()?;
        let address = actors[0].address().clone();
        // The second time, every queue of the first has gone.
        for round in 1..=2 {
            for actor in &mut actors[1..] {
                let peer = actor.connect(&address)?;
                (0..3).try_for_each(|tag| actor.post(peer, tag, 20_000 * tag as usize))?;
                actor.close(peer);
            }
            step_until(&mut actors, |all| {
                all.iter().map(|it| it.log.closed.len()).sum::<usize>() == 2 * PEERS * round
            })?;
            assert_eq!(actors[0].log.verified_tags()?.len(), 3 * PEERS * round);
        }
        actors.iter().flat_map(|actor| &actor.log.closed).try_for_each(|(_, result)| result.clone())
    }

    pub(crate) fn settings_are_obeyed_or_named(stage: &Stage) -> Result<()> {
        let refusal =
            |adjust: fn(&mut Settings), words| names(with_settings(stage, |_, settings| adjust(settings)), words);
        refusal(|settings| settings.device = Some("mlx9_9".into()), "no RDMA device \"mlx9_9\"");
        refusal(|settings| settings.port = Some(9), "is not port 9");
        refusal(|settings| settings.gid = Some(200), "has no GID 200");
        refusal(|settings| settings.partition_key = Some(0x8123), "not in partition 0x8123");

        let everything = |_: &mut Config, settings: &mut Settings| {
            (settings.port, settings.gid, settings.mtu) = (Some(1), Some(1), Some(256));
            (settings.partition_key, settings.service_level, settings.traffic_class) =
                (Some(0x7fff), Some(3), Some(106));
        };
        let mut pair = [with_settings(stage, everything)?, stage.actor()?];
        join(&mut pair).and_then(|peer| exercise(&mut pair, peer))?;

        let only = |gid| with_settings(stage, move |_, settings| settings.gid = Some(gid));
        names(join(&mut [only(0)?, only(1)?]), "cannot talk");
        Ok(())
    }

    /// Two soft-RoCE devices on the ends of a veth pair, with different MTUs. Their link-local GIDs lead nowhere.
    struct Cable;

    impl Cable {
        /// Runs `test` in a helper, since a device cannot be removed while a process has it open.
        fn with(stage: &Stage, test: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
            stage.helpers(|_| test(&Self));
            os::shell(
                "test -e /job/command
                 ip link add name end1 mtu 9000 type veth peer name end2 mtu 1500
                 for n in 1 2; do
                     echo 1 >/proc/sys/net/ipv6/conf/end$n/disable_ipv6
                     echo 1 >/proc/sys/net/ipv4/conf/end$n/accept_local
                     ip address add 198.51.100.$n/24 dev end$n
                     ip link set end$n up
                 done
                 for n in 1 2; do rdma link add rxe$n type rxe netdev end$n; done
                 sleep 1",
            );
            let result = stage.spawn(1).and_then(|helper| helper.join());
            os::shell("rdma link delete rxe1; rdma link delete rxe2; ip link delete end1");
            result
        }

        /// The control socket is on loopback, so only the devices can tell what happens to the cable.
        fn ends(&self, stage: &Stage) -> Result<Pair> {
            let end = |device: &'static str| {
                with_settings(stage, move |config, settings| {
                    (config.failure_timeout, settings.device) = (Duration::from_secs(2), Some(device.into()));
                })
            };
            Ok([end("rxe1")?, end("rxe2")?])
        }

        /// Ends that find their devices from their interfaces' addresses.
        fn ends_by_address(&self, stage: &Stage, rdmacm: bool) -> Result<Pair> {
            let end = |interface: &'static str| {
                with_settings(stage, move |config, settings| {
                    (config.interface, *settings) = (Some(interface.into()), Settings::default());
                    settings.rdmacm = Some(rdmacm);
                })
            };
            Ok([end("end1")?, end("end2")?])
        }

        fn packets_from(&self, device: &str) -> u64 {
            thread::sleep(Duration::from_millis(20));
            let counter = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/sent_pkts");
            fs::read_to_string(counter).unwrap().trim().parse().unwrap()
        }
    }

    fn agree_on_a_route(stage: &Stage, cable: &Cable, rdmacm: bool) -> Result<()> {
        let mut pair = cable.ends_by_address(stage, rdmacm)?;
        join(&mut pair).and_then(|peer| exercise(&mut pair, peer))?;
        let packets = cable.packets_from("rxe1") as usize;
        assert!(packets > 2 * LARGE / 1024 && cable.packets_from("rxe2") > 0, "{packets} packets");
        Ok(())
    }

    pub(crate) fn two_devices_agree_on_a_route(stage: &Stage) -> Result<()> {
        Cable::with(stage, |cable| agree_on_a_route(stage, cable, false))
    }

    #[cfg(feature = "rdmacm")]
    pub(crate) fn librdmacm_finds_the_way(stage: &Stage) -> Result<()> {
        Cable::with(stage, |cable| agree_on_a_route(stage, cable, true))
    }

    #[cfg(feature = "rdmacm")]
    pub(crate) fn librdmacm_is_passed_over_unless_required(stage: &Stage) -> Result<()> {
        stage.helpers(|_| {
            os::shell(
                "ip link add name plain type dummy; ip address add 203.0.113.1/24 dev plain; ip link set plain up",
            );
            let end = |rdmacm| {
                with_settings(stage, move |config, settings| {
                    (config.interface, settings.rdmacm) = (Some("plain".into()), rdmacm)
                })
            };
            names(join(&mut [end(Some(true))?, end(None)?]), "with librdmacm");
            join(&mut [end(None)?, end(None)?]).map(drop)
        });
        stage.spawn(1)?.join()
    }

    pub(crate) fn a_cut_between_two_devices_is_noticed_by_a_mere_receiver(stage: &Stage) -> Result<()> {
        Cable::with(stage, |cable| {
            let (mut waiting, mut busy) = (cable.ends(stage)?, cable.ends(stage)?);
            let (_, peer) = (join(&mut waiting)?, join(&mut busy)?);
            let bystander = waiting[1].address().clone();
            let bystander = waiting[1].dial(&bystander)?;
            exercise(&mut busy, peer)?;
            busy[0].post_pooled(peer, 0, 20 * LARGE)?;
            busy[1].stats().reset_all();
            step_until(&mut busy, |pair| pair[1].stats().total(Counter::SignalledSends) > 2)?;

            os::shell("for n in 1 2; do tc qdisc add dev end$n root netem loss 100%; done");
            // The other end of this pair makes no progress, and so cannot help.
            let cut = waiting[1].log.connected[0];
            names(waiting[1].ending(cut), "does not answer");
            waiting[1].post(bystander, 0, 8)?;
            waiting[1].until(|log| !log.messages.is_empty())?;

            step_until(&mut busy, |pair| pair.iter().all(|actor| !actor.log.closed.is_empty()))?;
            busy.iter().for_each(|actor| names(actor.log.closed[0].1.clone(), "does not answer"));
            assert!(matches!(busy[0].log.sent[..], [(_, Done { result: Err(_), buffer: Some(_), .. })]));
            Ok(())
        })
    }

    pub(crate) fn a_port_that_goes_down_is_the_cause_given(stage: &Stage) -> Result<()> {
        Cable::with(stage, |cable| {
            let mut pair = cable.ends(stage)?;
            let peer = join(&mut pair)?;
            pair[0].post_pooled(peer, 0, LARGE)?;
            os::shell("ip link set end1 down");
            names(pair[0].ending(peer), "rxe1:1 went down");
            names(pair[0].log.sent.remove(0).1.result, "rxe1:1 went down");
            names(cable.ends(stage), "rxe1:1 is down");
            Ok(())
        })
    }

    fn as_ordinary_user(locked_memory: usize) -> Result<()> {
        Ok(os::set_limit(Limit::LockedMemory, Some(locked_memory)).and_then(|()| os::become_nobody())?)
    }

    pub(crate) fn an_ordinary_user_needs_only_the_usual_locked_memory(stage: &Stage) -> Result<()> {
        const SIZES: [usize; 6] = [100_000, 1 << 20, LARGE, 20 << 20, 1 << 20, 5000];
        stage.helpers(|helper| {
            as_ordinary_user(8 << 20)?;
            let mut actor = stage.actor()?;
            let peer = actor.dial(&helper.address()?)?;
            for (tag, len) in (0..).step_by(2).zip(SIZES.repeat(2)) {
                actor.post(peer, tag, len).and_then(|()| actor.post_pooled(peer, tag + 1, len))?;
            }
            // All those are pinned as far as they may be, and there is still room for another peer.
            let address = actor.address().clone();
            actor.dial(&address)?;
            actor.until(|log| log.sent.len() == 24 && log.messages.len() == 24)?;
            assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..24));
            assert!([Counter::ZeroCopyBytes, Counter::Fallbacks].iter().all(|&it| actor.stats().total(it) > 0));
            actor.finish().0
        });
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        actor.until(|log| log.messages.len() == 24)?;
        for (_, tag, message) in std::mem::take(&mut actor.log.messages) {
            actor.send_owned(peer, tag, message, Token(0))?;
        }
        actor.ending(peer).and(helper.join())
    }

    pub(crate) fn too_little_locked_memory_is_named(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| {
            as_ordinary_user(64 << 10)?;
            names(stage.actor()?.dial(&helper.address()?), "RLIMIT_MEMLOCK is 65536 bytes");
            Ok(())
        });
        let mut actor = stage.actor()?;
        let mut helper = stage.spawn_for(&actor, 1)?;
        while helper.status()?.is_none() {
            actor.idle(Duration::from_millis(10))?;
        }
        helper.join()
    }
}
