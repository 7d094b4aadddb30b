//! What a transport between hosts must do besides. These tests change the network of `ci/two-hosts`, one at a time.

use std::time::Instant;

use super::prelude::*;
use crate::stage::far_host;
use crate::step_until;

/// The least that holds between hosts.
const TIMEOUT: Duration = Duration::from_secs(2);

fn needs_two_hosts() {
    assert!(far_host().is_some(), "run this through ci/two-hosts");
}

fn listening<E: Endpoint>(stage: &Stage<E>, place: &str, interface: Option<&str>) -> Result<Actor<E>> {
    let place = Config::listen(place)?.place;
    stage.actor_with(|config| (config.place, config.interface) = (place, interface.map(Into::into)))
}

/// Dials `place` from `dialler`, and returns once a message has arrived at `listener`, or the dial has failed.
fn reach<E: Endpoint>(listener: Actor<E>, mut dialler: Actor<E>, place: &str) -> Result<()> {
    let peer = dialler.connect(&Address::resolve(&format!("{}://{place}", listener.address().scheme()))?)?;
    let _ = dialler.send(peer, 0, b"");
    let mut both = [listener, dialler];
    step_until(&mut both, |both| !both[0].log.messages.is_empty() || !both[1].log.closed.is_empty())?;
    both[1].log.ending(peer).unwrap_or(Ok(()))
}

pub fn every_form_of_address_is_reached<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    needs_two_hosts();
    // Each takes the port that the last has only just left.
    for (listen, dial) in [
        ("127.0.0.1:7000", "localhost:7000"),
        ("localhost:7000", "localhost:7000"),
        ("[::1]:7000", "[::1]:7000"),
        ("0.0.0.0:7000", "10.9.0.1:7000"),
        ("[::]:7000", "10.9.0.1:7000"),
        ("[::]:7000", "[fd09::1]:7000"),
    ] {
        reach(listening(stage, listen, None)?, stage.actor()?, dial)?;
    }
    names(listening(stage, "10.9.0.2:7000", None), "listen at");

    let unasked = stage.actor_with(|config| config.place = None)?;
    let place = unasked.address().place().to_string().replace("127.0.0.1", "10.9.0.1");
    names(reach(unasked, stage.actor()?, &place), "nothing is listening");
    Ok(())
}

pub fn a_shared_or_dead_address_is_passed_over<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    needs_two_hosts();
    stage.helpers(|helper| {
        let mut actor = listening(stage, "0.0.0.0:7000", None)?;
        helper.channel.send(&actor.address().to_string())?;
        let peer = actor.accept()?;
        echo(&mut actor, peer)
    });
    // It is not by giving up on the dead address that the dialler finds the good one.
    let place = Config::listen("0.0.0.0:7000")?.place;
    let mut actor = stage.actor_with(|config| (config.place, config.failure_timeout) = (place, 10 * PATIENCE))?;
    let mut helper = stage.spawn(1)?;
    let address = helper.channel().receive()?;
    assert!(["172.17.0.1", "10.8.0.2", "10.9.0.2"].iter().all(|host| address.contains(host)), "{address}");
    let peer = actor.dial(&address.parse()?)?;
    actor.post(peer, 0, LARGE)?;
    actor.until(|log| !log.messages.is_empty())?;
    assert_eq!(actor.log.connected, [peer], "it never reached itself");
    actor.finish().0.and(helper.join())
}

pub fn a_named_interface_is_obeyed<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    needs_two_hosts();
    let only = |name: &str| stage.actor_with(|config| (config.place, config.interface) = (None, Some(name.into())));
    stage.helpers(|helper| {
        let mut actor = only("wire")?;
        helper.channel.send(&actor.address().to_string())?;
        let peer = actor.accept()?;
        echo(&mut actor, peer)
    });
    names(only("absent0"), "no interface \"absent0\"");
    names(
        reach(listening(stage, "0.0.0.0:7000", Some("wire"))?, only("lo")?, "127.0.0.1:7000"),
        "nothing is listening",
    );

    let mut helper = stage.spawn(1)?;
    let address: Address = helper.channel().receive()?.parse()?;
    assert!(address.place().to_string().starts_with("10.9.0.2:"));
    assert!(only("bridge")?.dial(&address).is_err());
    let mut actor = only("wire")?;
    let peer = actor.dial(&address)?;
    actor.post(peer, 0, LARGE)?;
    actor.until(|log| !log.messages.is_empty())?;
    actor.finish().0.and(helper.join())
}

/// Sends until the transport holds all it can for a peer that takes nothing. Returns how many messages that was.
fn fill_up<E: Endpoint>(actor: &mut Actor<E>, peer: Peer) -> Result<u64> {
    let mut tags = 0..;
    while actor.has_room(peer) {
        actor.post(peer, tags.next().unwrap_or(0), MAX_SEND)?;
        actor.step()?;
    }
    Ok(tags.start)
}

/// With a window that is larger than any socket's buffers.
fn impatient<E: Endpoint>(stage: &Stage<E>) -> Result<Actor<E>> {
    stage.actor_with(|config| (config.failure_timeout, config.window) = (TIMEOUT, 32 << 20))
}

pub fn a_busy_peer_with_full_buffers_is_not_dead<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    needs_two_hosts();
    stage.helpers(|helper| {
        let mut actor = impatient(stage)?;
        let peer = actor.dial(&helper.address()?)?;
        actor.hear(&mut helper.channel)?;
        helper.channel.send("busy")?;
        let count: u64 = helper.channel.receive()?.parse().map_err(Error::other)?;
        actor.ending(peer)?;
        assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..count));
        Ok(())
    });
    let mut actor = impatient(stage)?;
    let (mut helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    helper.channel().send("stop").and(actor.hear(helper.channel()))?;
    let count = fill_up(&mut actor, peer)?;
    actor.idle(3 * TIMEOUT)?;
    helper.channel().send(&count.to_string())?;
    actor.finish().0.and(helper.join())
}

pub fn a_cut_link_fails_in_time<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    needs_two_hosts();
    stage.helpers(|helper| {
        let mut actor = impatient(stage)?;
        actor.dial(&helper.address()?)?;
        actor.hear(&mut helper.channel)?;
        helper.freeze()
    });
    let mut actor = impatient(stage)?;
    let (mut first, idle) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    let (mut second, flooded) = (stage.spawn_for(&actor, 2)?, actor.accept()?);
    for helper in [&mut first, &mut second] {
        helper.channel().send("stop").and(actor.hear(helper.channel()))?;
    }
    actor.post_pooled(flooded, 0, LARGE)?;
    fill_up(&mut actor, flooded)?;

    // The far host falls silent, with no sign of it on this one.
    os::shell("ip -netns far route add blackhole 10.9.0.1");
    let start = Instant::now();
    let endings = [actor.ending(idle), actor.ending(flooded)];
    os::shell("ip -netns far route delete blackhole 10.9.0.1");
    assert!(start.elapsed() < 10 * TIMEOUT);
    endings.into_iter().for_each(|ending| names(ending, "stopped answering"));
    assert_eq!(actor.log.sent.iter().filter(|(_, done)| done.result.is_err()).count(), 1);
    Ok(())
}
