//! What a network can do to UDP. The ignored tests change the network of `ci/two-hosts`, and so run one at a time.

nearwire_testkit::scenarios!(nearwire_udp::open; cases:
    a_stray_datagram_is_dropped_with_no_answer,
    #[ignore = "needs ci/two-hosts"] two_hosts_traffic_goes_on_when_segmentation_fails,
    #[ignore = "needs ci/two-hosts"] two_hosts_a_blackout_is_survived,
    #[ignore = "needs ci/two-hosts"] two_hosts_a_shrinking_path_is_followed,
    #[ignore = "needs ci/two-hosts"] two_hosts_marks_slow_a_sender_down,
    #[ignore = "needs ci/two-hosts"] two_hosts_blocked_udp_is_named,
    #[ignore = "needs ci/two-hosts"] two_hosts_eight_senders_share_a_slow_link,
);

mod cases {
    use std::net::UdpSocket;
    use std::os::fd::AsFd;
    use std::time::Duration;

    use nearwire_testkit::{Actor, Helper, names, os};
    use nearwire_udp::*;

    type Stage = nearwire_testkit::Stage<UdpEndpoint>;

    const LARGE: usize = (3 << 20) + 5;

    /// A helper's whole script: takes messages until the test closes, and checks them.
    fn sink(stage: &Stage, helper: &mut Helper) -> Result<()> {
        let mut actor = stage.actor()?;
        let peer = actor.dial(&helper.address()?)?;
        actor.ending(peer)?;
        assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..actor.log.messages.len() as u64));
        Ok(())
    }

    /// Sends the next message, waits until it has arrived, and returns how many datagrams that took.
    fn deliver(actor: &mut Actor<UdpEndpoint>, peer: Peer) -> Result<u64> {
        let (tag, before) = (actor.log.sent.len(), actor.stats().total(Counter::Headers));
        actor.post(peer, tag as u64, LARGE)?;
        actor.until(|log| log.sent.len() > tag)?;
        actor.log.sent[tag].1.result.clone().map(|()| actor.stats().total(Counter::Headers) - before)
    }

    pub(crate) fn a_stray_datagram_is_dropped_with_no_answer(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| sink(stage, helper));
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        let Place::Net(place) = actor.address().place().clone() else { unreachable!() };
        let ports = os::own_sockets().into_iter().filter(|it| it.r#type().is_ok_and(|it| it == socket2::Type::DGRAM));
        let ports = Vec::from_iter(ports.filter_map(|it| it.local_addr().ok()?.as_socket()));
        assert!(!ports.is_empty());
        let (stranger, mut rng) = (UdpSocket::bind((place[0].ip(), 0))?, fastrand::Rng::with_seed(0));
        for (len, port) in (0..200).zip(ports.iter().cycle()) {
            stranger.send_to(&Vec::from_iter((0..len).map(|_| rng.u8(..))), port)?;
        }
        deliver(&mut actor, peer)?;
        assert!(!os::is_readable(stranger.as_fd(), Duration::from_millis(50))?);
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn two_hosts_traffic_goes_on_when_segmentation_fails(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let peer = actor.dial(&helper.address()?)?;
            while actor.stats().total(Counter::SystemCalls) < 2000 {
                deliver(&mut actor, peer)?;
            }
            // The kernel refuses to segment for a socket that sends no checksums.
            os::own_sockets().iter().for_each(|socket| drop(os::set_option(socket.as_fd(), libc::SO_NO_CHECK, 1)));
            deliver(&mut actor, peer)?;
            actor.stats().reset_all();
            assert!(deliver(&mut actor, peer)? <= actor.stats().total(Counter::SystemCalls), "each takes a call now");
            actor.finish().0
        });
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        actor.ending(peer).and(helper.join())?;
        assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..actor.log.messages.len().max(3) as u64));
        Ok(())
    }

    /// While it exists, the far host applies a rule to datagrams.
    struct Filter;

    impl Filter {
        fn new(rule: &str) -> Self {
            os::shell(&format!(
                "ip link set wire gso_max_segs 1
                 ip netns exec far nft 'add table inet test; add chain inet test in {{ type filter hook input priority 0; }}
                     add rule inet test in meta l4proto udp {rule}'"
            ));
            Self
        }
    }

    impl Drop for Filter {
        fn drop(&mut self) {
            os::shell("ip link set wire gso_max_segs 65535; ip netns exec far nft delete table inet test");
        }
    }

    pub(crate) fn two_hosts_a_blackout_is_survived(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| sink(stage, helper));
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        let usual = deliver(&mut actor, peer)?;
        let blackout = Filter::new("drop");
        actor.stats().reset_all();
        actor.post(peer, 1, LARGE)?;
        actor.idle(Duration::from_secs(5))?;
        assert!(actor.stats().total(Counter::Headers) < usual / 4, "it hammers at a dead path");
        drop(blackout);
        actor.until(|log| log.sent.len() == 2)?;
        assert!(deliver(&mut actor, peer)? < usual + usual / 10);
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn two_hosts_a_shrinking_path_is_followed(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| sink(stage, helper));
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        assert!(deliver(&mut actor, peer)? >= LARGE as u64 / 1472, "nothing is fragmented");
        let _narrow = Filter::new("meta length > 1400 drop");
        deliver(&mut actor, peer)?;
        // The size is found again, in the end.
        while deliver(&mut actor, peer)? > LARGE as u64 / 1280 {
            assert!(actor.log.sent.len() < 50);
        }
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn two_hosts_marks_slow_a_sender_down(stage: &Stage) -> Result<()> {
        stage.helpers(|helper| sink(stage, helper));
        let mut actor = stage.actor()?;
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        let _marking = Filter::new("ip ecn ect0 ip ecn set ce");
        deliver(&mut actor, peer)?;
        assert!(actor.stats().total(Counter::CongestionEvents) > 20);
        actor.finish().0.and(helper.join())
    }

    pub(crate) fn two_hosts_blocked_udp_is_named(stage: &Stage) -> Result<()> {
        let impatient = || stage.actor_with(|config| config.failure_timeout = Duration::from_secs(2));
        stage.helpers(|helper| {
            let mut actor = impatient()?;
            let peer = actor.connect(&helper.address()?)?;
            actor.post(peer, 0, 8)?;
            names(actor.ending(peer), "answers over TCP, but UDP");
            Ok(())
        });
        let (mut actor, _blocked) = (impatient()?, Filter::new("drop"));
        let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        names(actor.ending(peer), "answers over TCP, but UDP");
        helper.join()
    }

    pub(crate) fn two_hosts_eight_senders_share_a_slow_link(stage: &Stage) -> Result<()> {
        const SENDERS: usize = 8;
        const EACH: usize = 200;
        const LEN: usize = 10_000;
        stage.helpers(|helper| {
            let mut actor = stage.actor()?;
            let peer = actor.dial(&helper.address()?)?;
            actor.hear(&mut helper.channel)?;
            (0..EACH as u64).try_for_each(|tag| actor.post(peer, tag, LEN))?;
            let (stats, (verdict, _)) = (actor.stats(), actor.finish());
            let [sent, again] = [Counter::Headers, Counter::Retransmissions].map(|counter| stats.total(counter));
            assert!(again < sent / 2, "{again} of {sent} datagrams were repeats");
            verdict
        });
        os::shell(
            "ip -netns far link set wire gso_max_segs 1; tc -netns far qdisc add dev wire root tbf rate 40mbit burst 8k limit 200k",
        );
        let mut actor = stage.actor()?;
        let mut helpers = (0..SENDERS).map(|role| stage.spawn_for(&actor, role)).collect::<Result<Vec<_>>>()?;
        actor.until(|log| log.connected.len() == SENDERS)?;
        helpers.iter_mut().try_for_each(|helper| helper.channel().send("go"))?;
        actor.until(|log| log.closed.len() == SENDERS)?;
        os::shell("ip -netns far link set wire gso_max_segs 65535; tc -netns far qdisc delete dev wire root");

        let first_half = &actor.log.messages[..SENDERS * EACH / 2];
        let shares =
            Vec::from_iter(actor.log.connected.iter().map(|&peer| first_half.iter().filter(|it| it.0 == peer).count()));
        assert!(shares.iter().all(|&share| share > EACH / 8), "{shares:?}");
        assert_eq!(actor.log.verified_tags()?.len(), SENDERS * EACH);
        helpers.into_iter().try_for_each(|helper| helper.join())
    }
}
