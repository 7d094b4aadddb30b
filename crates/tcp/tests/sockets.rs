//! What is particular to TCP: its two back ends, its routes, and what sockets and rings can do to it.

nearwire_testkit::scenarios!(nearwire_tcp::open; cases:
    denied_io_uring_gives_way_to_epoll,
    tiny_buffers_keep_the_framing_and_a_reset_is_an_error,
    a_dry_buffer_ring_loses_nothing,
    endpoints_that_are_dropped_while_armed_leave_nothing,
    a_crowd_does_not_starve_a_newcomer,
    signals_do_not_disturb_a_splice,
    large_messages_land_in_place,
    lent_pages_come_back_only_when_they_are_free,
    an_endpoint_outlives_the_thread_that_armed_it,
    an_outside_loop_needs_nothing_of_the_thread_that_armed_it,
    #[ignore = "needs 9,000 descriptors"] four_thousand_idle_peers_cost_little,
);

mod cases {
    use std::net::{Ipv4Addr, Shutdown};
    use std::thread;
    use std::time::Duration;

    use nearwire_tcp::*;
    use nearwire_testkit::os::{self, Limit};
    use nearwire_testkit::{Actor, meter, names, pattern, step_until};

    type Stage = nearwire_testkit::Stage<TcpEndpoint>;

    const LARGE: usize = (3 << 20) + 5;

    fn with_settings(stage: &Stage, adjust: impl FnOnce(&mut Settings)) -> Result<Actor<TcpEndpoint>> {
        let mut settings = Settings::from_environment()?;
        adjust(&mut settings);
        open_with(&stage.config(), &settings).map(Actor::new)
    }

    fn has_ring() -> bool {
        probe()[1].outcome.is_ok()
    }

    /// Sleeps in `wait`, which leaves the ring receiving for every lane. `arm` would take them from it.
    fn nap(actor: &mut Actor<TcpEndpoint>) -> Result<()> {
        actor.idle(Duration::from_millis(1))
    }

    pub(crate) fn denied_io_uring_gives_way_to_epoll(stage: &Stage) -> Result<()> {
        let denials = [
            (libc::SYS_io_uring_setup, libc::EPERM),
            (libc::SYS_io_uring_setup, libc::ENOSYS),
            (libc::SYS_io_uring_register, libc::EINVAL),
            (libc::SYS_io_uring_enter, libc::EPERM),
        ];
        stage.helpers(|helper| {
            os::deny(denials[helper.role].0, denials[helper.role].1)?;
            assert!(probe()[1].outcome.as_ref().is_err_and(|why| why.contains("epoll")));
            names(with_settings(stage, |settings| settings.backend = Some(Backend::IoUring)), "io_uring");
            let mut actor = with_settings(stage, |settings| settings.backend = None)?;
            let peer = actor.dial(&helper.address()?)?;
            actor.post(peer, 0, 8).and_then(|()| actor.post(peer, 1, LARGE))?;
            let (stats, (verdict, _)) = (actor.stats(), actor.finish());
            assert_eq!([Counter::Fallbacks, Counter::RingCompletions].map(|counter| stats.total(counter)), [1, 0]);
            verdict
        });
        for role in 0..denials.len() {
            let mut actor = stage.actor()?;
            let (helper, peer) = (stage.spawn_for(&actor, role)?, actor.accept()?);
            actor.ending(peer).and(helper.join())?;
            assert_eq!(actor.log.verified_tags()?, [0, 1]);
            assert_eq!(actor.stats().total(Counter::RingCompletions) > 0, has_ring());
        }
        Ok(())
    }

    /// This process's one data socket, which is the one with small buffers.
    fn data_socket() -> socket2::Socket {
        os::own_sockets().into_iter().find(|socket| socket.send_buffer_size().is_ok_and(|size| size == 8192)).unwrap()
    }

    pub(crate) fn tiny_buffers_keep_the_framing_and_a_reset_is_an_error(stage: &Stage) -> Result<()> {
        const COUNT: u64 = 60;
        let tiny = || with_settings(stage, |settings| settings.socket_buffer = Some(4096));
        stage.helpers(|helper| {
            let mut actor = tiny()?;
            let peer = actor.dial(&helper.address()?)?;
            os::default_action(libc::SIGPIPE);
            (0..COUNT).try_for_each(|tag| actor.post(peer, tag, [3, 1000, 30_001, 70_003][tag as usize % 4]))?;
            actor.until(|log| log.sent.len() as u64 == COUNT)?;
            if helper.role == 1 {
                actor.post(peer, 0, 20 * LARGE)?
            } else {
                actor.post_pooled(peer, 0, 20 * LARGE)?
            }
            actor.idle(Duration::from_millis(50))?;
            // The data socket alone breaks, in mid-message.
            data_socket().shutdown(Shutdown::Both)?;
            names(actor.ending(peer), "data socket broke");
            assert!(actor.log.sent.pop().is_some_and(|(_, done)| done.len == 20 * LARGE && done.result.is_err()));
            Ok(())
        });
        for role in [1, 2] {
            let mut actor = tiny()?;
            let (helper, peer) = (stage.spawn_for(&actor, role)?, actor.accept()?);
            while actor.log.messages.len() < COUNT as usize {
                nap(&mut actor)?;
                thread::sleep(Duration::from_micros(300));
            }
            helper.join()?;
            assert!(actor.ending(peer).is_err());
            assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..COUNT));
        }
        Ok(())
    }

    /// One of many addresses of an endpoint that listens on all, so that each dial makes a connection of its own.
    fn alias(address: &Address, number: u32) -> Address {
        let Place::Net(places) = address.place() else { unreachable!() };
        let host = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + 1 + number);
        Address::new(Transport::TCP, Place::Net(vec![(host, places[0].port()).into()]))
    }

    fn on_all_addresses(stage: &Stage) -> Result<Actor<TcpEndpoint>> {
        let (place, interface) = (Config::listen("0.0.0.0:0")?.place, Some("lo".into()));
        stage.actor_with(|config| (config.place, config.interface) = (place, interface))
    }

    pub(crate) fn a_dry_buffer_ring_loses_nothing(stage: &Stage) -> Result<()> {
        const PEERS: u32 = 64;
        // More in all than the ring's buffers hold, and less than a window each.
        const EACH: u64 = 100;
        stage.helpers(|helper| {
            let (mut actor, address) = (stage.actor()?, helper.address()?);
            let peers = (0..PEERS).map(|number| actor.dial(&alias(&address, number))).collect::<Result<Vec<_>>>()?;
            for _ in 0..3 {
                actor.hear(&mut helper.channel)?;
                (0..EACH).try_for_each(|tag| peers.iter().try_for_each(|&peer| actor.post(peer, tag, 2000)))?;
                actor.idle(Duration::from_millis(100))?;
                helper.channel.send("sent")?;
            }
            actor.finish().0
        });
        let mut actor = on_all_addresses(stage)?;
        let mut helper = stage.spawn_for(&actor, 1)?;
        actor.until(|log| log.connected.len() == PEERS as usize)?;
        for _ in 0..3 {
            actor.idle(Duration::from_millis(50))?;
            actor.stats().reset_all();
            helper.channel().send("go").and(helper.channel().receive())?;
            actor.until(|log| log.messages.len() as u64 == u64::from(PEERS) * EACH)?;
            assert!(actor.stats().total(Counter::SystemCalls) < 100_000, "that is spinning");
            actor.log.messages.sort_by_key(|&(peer, ..)| peer);
            assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..EACH).repeat(PEERS as usize));
            actor.log.messages.clear();
        }
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn endpoints_that_are_dropped_while_armed_leave_nothing(stage: &Stage) -> Result<()> {
        stage.helpers(|_| {
            let hasty = |place: Option<&Address>| {
                stage.actor_with(|config| {
                    (config.linger, config.place) = (Duration::ZERO, place.map(|it| it.place().clone()))
                })
            };
            let (address, mut usage) = (stage.lasting_address()?, Vec::new());
            for round in 0..100 {
                let mut pair = [hasty(None)?, hasty(Some(&address))?];
                let peer = pair[0].connect(&address)?;
                pair[0].post(peer, round, 100)?;
                step_until(&mut pair, |pair| !pair[1].log.messages.is_empty())?;
                assert_eq!(pair[1].log.verified_tags()?, [round], "nothing of an earlier round came");
                // Both have receives armed, and bytes on their way, when they go.
                pair[0].post(peer, 1000, 5000).and_then(|()| pair[0].post(peer, 1001, LARGE))?;
                pair.iter_mut().rev().try_for_each(nap)?;
                drop(pair);
                usage.push((meter::descriptors(), meter::mappings("io_uring") + meter::mappings("nearwire-tcp")));
            }
            assert_eq!(usage[1], usage[99]);
            Ok(())
        });
        stage.spawn(1)?.join()
    }

    pub(crate) fn a_crowd_does_not_starve_a_newcomer(stage: &Stage) -> Result<()> {
        const CROWD: u32 = 100;
        let (mut server, mut crowd) = (on_all_addresses(stage)?, stage.actor()?);
        let mut echo = from_fn(|ops, message| ops.send(message.from, message.tag, &message));
        for number in 0..CROWD {
            let peer = crowd.connect(&alias(server.address(), number))?;
            crowd.send(peer, 0, b"")?;
        }
        // The server gets one turn for several of the crowd's, and so always has more waiting than a turn takes.
        let mut newcomer = stage.actor()?;
        for round in 0.. {
            if round == 2000 {
                let peer = newcomer.connect(&alias(server.address(), CROWD))?;
                newcomer.send(peer, 1, b"")?;
            }
            (0..4).try_for_each(|_| crowd.progress(&mut echo).map(drop))?;
            server.progress(&mut echo).and(newcomer.step())?;
            if !newcomer.log.messages.is_empty() {
                break;
            }
            assert!(round < 20_000, "the newcomer was never heard");
        }
        Ok(())
    }

    pub(crate) fn signals_do_not_disturb_a_splice(stage: &Stage) -> Result<()> {
        const COUNT: u64 = 100;
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let (peer, buffer) = (actor.dial(&helper.address()?)?, Buffer::new(LARGE)?.freeze());
            os::pester();
            for tag in 0..COUNT {
                actor.send_owned(peer, tag, buffer.clone().into(), Token(tag))?;
                actor.until(|log| log.sent.len() as u64 > tag)?;
            }
            assert!(actor.stats().total(Counter::SplicedBytes) > 0);
            actor.finish().0
        });
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        let mut count = std::mem::take(&mut actor.log.messages).len() as u64;
        while actor.log.ending(peer).is_none() {
            actor.until(|log| !log.messages.is_empty() || !log.closed.is_empty())?;
            count += actor.log.messages.drain(..).count() as u64;
        }
        assert_eq!(count, COUNT);
        actor.ending(peer).and(helper.join())
    }

    pub(crate) fn large_messages_land_in_place(stage: &Stage) -> Result<()> {
        const COUNT: u64 = 20;
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let peer = actor.dial(&helper.address()?)?;
            (0..COUNT).try_for_each(|tag| {
                if tag < 4 { actor.post(peer, tag, LARGE) } else { actor.post_pooled(peer, tag, LARGE) }
            })?;
            actor.until(|log| log.sent.len() as u64 == COUNT)?;
            assert!(actor.stats().total(Counter::SplicedBytes) > 0, "splicing has had its trial");
            Ok(())
        });
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        actor.ending(peer).and(helper.join())?;
        assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..COUNT));
        // The ring may have taken the heads of the first few, before it knew what was coming.
        assert!(actor.stats().total(Counter::StagedBytes) < COUNT * LARGE as u64 / 8);
        Ok(())
    }

    pub(crate) fn lent_pages_come_back_only_when_they_are_free(stage: &Stage) -> Result<()> {
        let mut pair = [with_settings(stage, |settings| settings.zero_copy = Some(true))?, stage.actor()?];
        let address = pair[1].address().clone();
        let peer = pair[0].connect(&address)?;
        (0..4).try_for_each(|tag| pair[0].post(peer, tag, LARGE))?;
        step_until(&mut pair, |pair| pair[0].log.sent.len() == 4)?;
        assert_eq!(pair[1].log.verified_tags()?, [0, 1, 2, 3]);
        assert_eq!(pair[0].stats().total(Counter::SplicedBytes) > 0, probe()[2].outcome.is_ok());

        // The sender gives up with pages in the sockets, and overwrites whatever it gets back.
        for pooled in [false, true] {
            let mut pair = [with_settings(stage, |settings| settings.zero_copy = Some(!pooled))?, stage.actor()?];
            let address = pair[1].address().clone();
            let peer = pair[0].connect(&address)?;
            // Within a host, pool pages are spliced only now and then.
            for tag in 0.. {
                let before = pair[0].stats().total(Counter::SplicedBytes);
                if pooled {
                    pair[0].post_pooled(peer, tag, 100_000)?
                } else {
                    pair[0].post(peer, tag, 100_000)?
                }
                pair[0].step()?;
                if tag > 2 && (!pooled || pair[0].stats().total(Counter::SplicedBytes) > before) {
                    break;
                }
                step_until(&mut pair, |pair| pair[0].log.sent.len() as u64 > tag)?;
            }
            pair[0].abort(peer);
            names(pair[0].ending(peer), "aborted");
            let returned = pair[0].log.sent.pop().and_then(|(_, done)| done.buffer);
            assert_eq!(returned.is_none(), pooled);
            returned.into_iter().flat_map(Payload::into_vec::<u8>).for_each(|mut bytes| bytes.fill(0));
            Buffer::new(100_000)?.fill(0);
            pair[1].until(|log| !log.closed.is_empty())?;
            pair[1].log.verified_tags()?;
        }
        Ok(())
    }

    pub(crate) fn an_endpoint_outlives_the_thread_that_armed_it(stage: &Stage) -> Result<()> {
        let mut pair = [stage.actor()?, stage.actor()?];
        let address = pair[1].address().clone();
        let peer = pair[0].connect(&address)?;
        for tag in 0..50 {
            let round = || -> Result<()> {
                pair[0].post(peer, tag, if tag % 10 == 9 { LARGE } else { 8 })?;
                step_until(&mut pair, |pair| pair[1].log.messages.len() as u64 > tag)?;
                pair.iter_mut().try_for_each(nap)
            };
            thread::scope(|scope| scope.spawn(round).join().unwrap())?;
        }
        assert_eq!(pair[1].log.verified_tags()?, Vec::from_iter(0..50));
        Ok(())
    }

    /// A ring's receive runs on the thread that started it, so there must be none.
    pub(crate) fn an_outside_loop_needs_nothing_of_the_thread_that_armed_it(stage: &Stage) -> Result<()> {
        let mut pair = [stage.actor()?, stage.actor()?];
        let address = pair[1].address().clone();
        let peer = pair[0].connect(&address)?;
        let mut completions = Vec::new();
        for tag in 0..20 {
            pair[0].post(peer, tag, 8)?;
            step_until(&mut pair, |pair| pair[1].log.messages.len() as u64 > tag)?;
            while !pair[1].arm()? {
                pair[1].step()?;
            }
            completions.push(pair[1].stats().total(Counter::RingCompletions));
        }
        assert_eq!(completions[0] > 0, has_ring(), "the ring received until the first `arm`");
        assert_eq!(completions[1], completions[19]);
        assert_eq!(pair[1].log.verified_tags()?, Vec::from_iter(0..20));
        Ok(())
    }

    pub(crate) fn four_thousand_idle_peers_cost_little(stage: &Stage) -> Result<()> {
        const PEERS: usize = 4000;
        os::set_limit(Limit::Descriptors, None)?;
        stage.helpers(|helper| {
            let mut actor = on_all_addresses(stage)?;
            let before = meter::status("VmRSS");
            helper.channel.send(&actor.address().to_string())?;
            let mut echo = from_fn(|ops, message| ops.send(message.from, message.tag, &message));
            while !helper.channel.is_ready()? {
                actor.wait(&mut echo, Some(Duration::from_millis(2)))?;
            }
            let each = (meter::status("VmRSS") - before) / PEERS;
            assert!(each < 32 << 10, "each takes {each} bytes");
            std::process::exit(0)
        });
        let (mut actor, mut helper) = (stage.actor()?, stage.spawn(1)?);
        let address = helper.channel().receive()?.parse()?;
        // Each has been busy, with messages that take all the buffers that a connection can have.
        for number in 0..PEERS {
            let peer = actor.connect(&alias(&address, number as u32))?;
            (0..4).try_for_each(|tag| actor.send(peer, tag, &pattern::make(MAX_SEND, tag)))?;
            actor.until(|log| log.messages.len() == 4)?;
            actor.log.messages.clear();
        }
        assert!(actor.log.connected.len() == PEERS && actor.log.closed.is_empty());
        helper.channel().send("measure").and(helper.join())
    }
}
