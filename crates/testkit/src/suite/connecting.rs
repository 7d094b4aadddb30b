//! Who gets a connection, and who does not.

use std::io::{Read, Write};
use std::os::fd::AsFd;

use super::prelude::*;
use crate::step_until;

pub fn crossed_dials_yield_one_peer<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    for round in 0..60 {
        let mut actors = [stage.actor()?, stage.actor()?];
        let addresses = [1, 0].map(|other| actors[other].address().clone());
        let mut peers = Vec::new();
        for (me, address) in addresses.iter().enumerate() {
            let peer = actors[me].connect(address)?;
            actors[me].post(peer, 0, 8)?;
            actors[me].post(peer, 1, 50_000)?;
            peers.push(peer);
            // The second dial comes at each stage of the first in turn.
            for turn in 0..round % 8 {
                actors[turn % 2].arm()?;
                actors[turn % 2].step()?;
            }
        }
        step_until(&mut actors, |both| both.iter().all(|it| it.log.messages.len() == 2))?;
        actors[0].close(peers[0]);
        step_until(&mut actors, |both| both.iter().all(|it| !it.log.closed.is_empty()))?;
        for (actor, peer) in actors.iter().zip(peers) {
            assert_eq!((&actor.log.connected[..], actor.log.verified_tags()?), (&[peer][..], vec![0, 1]));
            assert!(matches!(actor.log.closed[..], [(closed, Ok(()))] if closed == peer));
        }
    }
    Ok(())
}

pub fn crossed_dials_survive_a_shutdown<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const ROUNDS: usize = 10;
    let play = |channel: &mut nearwire_launch::Channel| {
        let mut actor = stage.actor()?;
        channel.send(&actor.address().to_string())?;
        let peer = actor.connect(&channel.receive()?.parse()?)?;
        actor.post(peer, 0, 8)?;
        channel.send("dialled").and(channel.receive())?;
        let (verdict, log) = actor.finish();
        assert_eq!(log.verified_tags()?, [0]);
        verdict
    };
    stage.helpers(|helper| (0..ROUNDS).try_for_each(|_| play(&mut helper.channel)));
    let mut helper = stage.spawn(1)?;
    (0..ROUNDS).try_for_each(|_| play(helper.channel())).and(helper.join())
}

pub fn dialling_nobody_fails_by_name<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| helper.channel.send(&stage.lasting_address()?.to_string()));
    let (mut actor, mut helper) = (stage.actor()?, stage.spawn(1)?);
    let vacant: Address = helper.channel().receive()?.parse()?;
    helper.join()?;
    let peer = actor.connect(&vacant)?;
    let accepted = actor.send_owned(peer, 0, Buffer::new(LARGE)?.into(), Token(0));
    let accepted = accepted.map_err(|it| names::<()>(Err(it.error), "nothing is listening")).is_ok();
    names(actor.ending(peer), &format!("{vacant}: nothing is listening"));
    assert_eq!(actor.log.sent.len(), usize::from(accepted));
    assert!(actor.log.connected.is_empty());
    names(actor.connect(&"elsewhere://there".parse()?), "cannot dial");
    Ok(())
}

pub fn a_busy_peer_is_not_dead<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const TIMEOUT: Duration = Duration::from_millis(100);
    let impatient = || stage.actor_with(|config| config.failure_timeout = TIMEOUT);
    stage.helpers(|helper| {
        let mut actor = impatient()?;
        let compute = || sleep(4 * TIMEOUT);
        let peer = if helper.role == 1 {
            actor.connect(&helper.address()?)?
        } else {
            helper.channel.send(&actor.address().to_string())?;
            compute();
            actor.step()?;
            compute();
            actor.accept()?
        };
        compute();
        actor.post(peer, 0, 8)?;
        actor.until(|log| !log.messages.is_empty())?;
        compute();
        actor.post(peer, 1, 8 * LARGE)?;
        actor.step()?;
        compute();
        actor.until(|log| log.messages.len() == 2)?;
        assert_eq!(actor.log.verified_tags()?, [0, 1]);
        Ok(())
    });
    // The busy side dials, and then it listens.
    for role in [1, 2] {
        let (mut actor, mut helper) = (impatient()?, stage.spawn(role)?);
        let peer = if role == 1 {
            helper.channel().send(&actor.address().to_string())?;
            actor.accept()?
        } else {
            actor.connect(&helper.channel().receive()?.parse()?)?
        };
        actor.post(peer, 0, 8)?;
        actor.post(peer, 1, 8 * LARGE)?;
        actor.ending(peer).and(helper.join())?;
        assert_eq!(actor.log.verified_tags()?, [0, 1]);
    }
    Ok(())
}

pub fn a_dialler_that_is_always_busy_gets_in<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const TIMEOUT: Duration = Duration::from_millis(20);
    let (mut listener, mut dialler) = (stage.actor_with(|config| config.failure_timeout = TIMEOUT)?, stage.actor()?);
    dialler.connect(listener.address())?;
    for _ in 0..50 {
        dialler.arm().and(dialler.step())?;
        listener.idle(3 * TIMEOUT)?;
        if !listener.log.connected.is_empty() {
            return Ok(());
        }
    }
    panic!("the handshake never ended");
}

pub fn a_restarted_peer_gets_a_new_connection<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        if helper.role == 2 {
            let mut actor = stage.actor_at(&helper.address()?)?;
            helper.channel.send("listening")?;
            let peer = actor.accept()?;
            return echo(&mut actor, peer);
        }
        let mut actor = stage.actor_at(&stage.lasting_address()?)?;
        helper.channel.send(&actor.address().to_string())?;
        let peer = actor.accept()?;
        actor.post(peer, 0, LARGE)?;
        actor.hear(&mut helper.channel)?;
        helper.freeze()
    });
    let (mut actor, mut first) = (stage.actor()?, stage.spawn(1)?);
    let address: Address = first.channel().receive()?.parse()?;
    actor.log.hold_offers = true;
    let old = actor.connect(&address)?;
    let stale = actor.offer()?;
    first.channel().send("freeze").and(first.channel().receive())?;
    actor.post(old, 1, 100)?;
    drop(first);

    let mut second = stage.spawn(2)?;
    second.channel().send(&address.to_string())?;
    second.channel().receive()?;
    assert!(actor.ending(old).is_err());
    let new = actor.dial(&address)?;
    assert!(new != old && matches!(actor.send(old, 2, b""), Err(Error::Closed(_))));

    actor.receive(stale, vec![0u8; LARGE].into(), Token(0))?;
    actor.post(new, 3, 100)?;
    actor.until(|log| log.landed.len() == 1 && log.messages.len() == 1)?;
    assert!(actor.log.landed[0].1.result.is_err());
    assert_eq!(actor.log.verified_tags()?, [3], "nothing that was sent to the first reached the second");
    actor.finish().0.and(second.join())
}

pub fn a_live_address_is_not_taken<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| echo_server(stage, helper));
    let mut actor = stage.actor()?;
    names(stage.actor_at(actor.address()), "in use");
    let helper = stage.spawn_for(&actor, 1)?;
    actor.accept()?;
    actor.finish().0.and(helper.join())
}

pub fn strangers_do_not_keep_peers_out<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const SILENT: usize = 400;
    stage.helpers(|helper| {
        // Far longer than the test, so it is not by waiting that the listener finds room.
        let mut actor = stage.actor_with(|config| config.failure_timeout = 10 * PATIENCE)?;
        let (descriptors, memory) = (meter::descriptors(), meter::memory());
        helper.channel.send(&actor.address().to_string())?;
        let peer = actor.accept()?;
        assert!(meter::descriptors() < descriptors + SILENT / 2 && meter::memory() < memory + (2 << 20));
        echo(&mut actor, peer)?;
        assert!(actor.log.connected.len() == 1 && actor.log.closed.is_empty(), "the program hears of no stranger");
        Ok(())
    });
    let mut helper = stage.spawn(1)?;
    let address: Address = helper.channel().receive()?.parse()?;
    let mut rng = fastrand::Rng::with_seed(10);
    for start in [
        &b"GET / HTTP/1.1\r\n\r\n"[..],
        b"nearwire\x01\x00\x01\x00\xff\xff\xff\xff",
        b"nearwire\x01\x00\x01\x00\x40\x00\x00\x00",
    ] {
        let mut stranger = os::call(&address)?;
        stranger.write_all(&[start, &std::iter::repeat_with(|| rng.u8(..)).take(500).collect::<Vec<_>>()].concat())?;
        assert!(os::is_readable(stranger.as_fd(), PATIENCE)?, "rubbish is refused at once");
    }
    let _silent = (0..SILENT).map(|_| os::call(&address)).collect::<Result<Vec<_>, _>>()?;

    let mut actor = stage.actor()?;
    let peer = actor.dial(&address)?;
    actor.post(peer, 0, 8)?;
    actor.until(|log| !log.messages.is_empty())?;
    actor.finish().0.and(helper.join())
}

pub fn another_key_or_version_is_named<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        helper.channel.send(&actor.address().to_string())?;
        actor.hear(&mut helper.channel)?;
        assert!(actor.log.connected.is_empty() && actor.log.closed.is_empty());
        Ok(())
    });
    let mut helper = stage.spawn(1)?;
    let address: Address = helper.channel().receive()?.parse()?;

    let key = Key::random()?;
    let mut outsider = stage.actor_with(|config| config.key = Some(key))?;
    let peer = outsider.connect(&address)?;
    outsider.post(peer, 0, LARGE)?;
    names(outsider.ending(peer), "different keys");
    assert!(matches!(outsider.log.sent[..], [(_, Done { result: Err(_), buffer: Some(_), .. })]));

    let (mut future, mut answer) = (os::call(&address)?, Vec::new());
    future.write_all(b"nearwire\xe7\x03\x01\x00\x00\x00\x00\x00")?;
    future.read_to_end(&mut answer)?;
    assert!(String::from_utf8_lossy(&answer).contains("version 1 and the other 999"));
    helper.channel().send("done").and(helper.join())
}
