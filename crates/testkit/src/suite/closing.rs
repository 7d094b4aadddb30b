//! However a connection ends, both sides learn the truth, and every operation completes.

use super::prelude::*;

/// Small, large and pooled, in turn.
fn post_some<E: Endpoint>(actor: &mut Actor<E>, peer: Peer) -> Result<()> {
    actor.post(peer, 0, 100)?;
    actor.post(peer, 1, LARGE)?;
    actor.post_pooled(peer, 2, LARGE)?;
    actor.post(peer, 3, 0)
}

pub fn a_late_receiver_gets_everything_and_a_clean_close<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.connect(&helper.address()?)?;
        post_some(&mut actor, peer)?;
        helper.channel.send("leaving")?;
        // The other role just drops its endpoint.
        if helper.role == 1 { actor.finish().0 } else { Ok(()) }
    });
    for role in [1, 2] {
        let mut actor = stage.actor()?;
        let mut helper = stage.spawn_for(&actor, role)?;
        helper.channel().receive()?;
        sleep(2 * BRIEFLY);
        let peer = actor.accept()?;
        actor.ending(peer).and(helper.join())?;
        assert_eq!(actor.log.verified_tags()?, [0, 1, 2, 3]);
    }
    Ok(())
}

pub fn past_the_limit_both_sides_fail<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.dial(&helper.address()?)?;
        actor.hear(&mut helper.channel)?;
        if helper.role == 1 {
            post_some(&mut actor, peer)?
        } else {
            actor.post(peer, 0, 100)?
        }
        actor.flush(peer, Token(0))?;
        let Actor { mut log, endpoint } = actor;
        assert!(matches!(endpoint.shutdown(&mut log, BRIEFLY), Err(Error::TimedOut(BRIEFLY))));
        assert_eq!(log.sent.len(), if helper.role == 1 { 4 } else { 1 });
        assert!(matches!((&log.flushed[..], &log.closed[..]), ([(_, Err(_))], [(_, Err(_))])));
        Ok(())
    });
    for role in [1, 2] {
        let mut actor = stage.actor()?;
        let (mut helper, peer) = (stage.spawn_for(&actor, role)?, actor.accept()?);
        actor.idle(BRIEFLY)?;
        helper.channel().send("go").and(helper.join())?;
        assert!(actor.ending(peer).is_err());
        assert!([0, 1, 2, 3].starts_with(&actor.log.verified_tags()?), "what did arrive is right, and has no gap");
    }
    Ok(())
}

pub fn unread_messages_are_not_a_clean_close<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.dial(&helper.address()?)?;
        actor.pause(peer);
        helper.channel.send("paused")?;
        actor.hear(&mut helper.channel)?;
        post_some(&mut actor, peer)
    });
    for len in [8, LARGE] {
        let mut actor = stage.actor()?;
        let (mut helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
        actor.hear(helper.channel())?;
        actor.post(peer, 0, len)?;
        actor.flush(peer, Token(0))?;
        helper.channel().send("leave")?;
        names(actor.ending(peer), "unread");
        assert!(matches!(actor.log.flushed[..], [(_, Err(_))]));
        assert_eq!(actor.log.verified_tags()?, [0, 1, 2, 3], "what the peer sent still arrives");
        helper.join()?;
    }
    Ok(())
}

pub fn a_receive_that_nobody_sees_is_not_a_clean_close<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        actor.connect(&helper.address()?)?;
        let offer = actor.offer()?;
        Ok(actor.receive(offer, vec![0u8; LARGE].into(), Token(0))?)
    });
    let mut actor = stage.actor()?;
    let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    actor.post_pooled(peer, 0, LARGE)?;
    names(actor.ending(peer), "unread");
    assert!(matches!(actor.log.sent[..], [(_, Done { result: Err(_), .. })]));
    helper.join()
}

pub fn a_reply_to_the_last_message_still_arrives<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| echo_server(stage, helper));
    let mut actor = stage.actor()?;
    let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    actor.post_pooled(peer, 0, 10)?;
    actor.post(peer, 1, LARGE)?;
    actor.close(peer);
    actor.ending(peer).and(helper.join())?;
    assert_eq!(actor.log.verified_tags()?, [0, 1]);
    Ok(())
}

pub fn a_killed_peer_fails_alone<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        if helper.role == 0 {
            return echo_server(stage, helper);
        }
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        let peer = actor.dial(&helper.address()?)?;
        if helper.role > 1 {
            actor.post(peer, 0, 64 * LARGE)?;
            actor.post_pooled(peer, 1, 64 * LARGE)?;
        }
        actor.idle(PATIENCE)
    });
    let mut actor = stage.actor()?;
    let (bystander, other) = (stage.spawn_for(&actor, 0)?, actor.accept()?);
    actor.log.hold_offers = true;

    // The survivor is only waiting.
    let (victim, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    let killer = std::thread::spawn(move || (sleep(BRIEFLY), drop(victim)));
    assert!(actor.ending(peer).is_err() && killer.join().is_ok());

    // It has every kind of operation open, and two receives under way.
    let (victim, peer) = (stage.spawn_for(&actor, 2)?, actor.accept()?);
    let offers = [actor.offer()?, actor.offer()?];
    actor.post(peer, 0, LARGE)?;
    actor.post_pooled(peer, 1, LARGE)?;
    actor.flush(peer, Token(0))?;
    for offer in offers {
        actor.receive(offer, Buffer::new(64 * LARGE)?.into(), Token(0))?;
    }
    actor.step()?;
    drop(victim);
    assert!(actor.ending(peer).is_err());
    assert!(matches!(actor.log.flushed[..], [(_, Err(_))]));
    assert!(actor.log.sent.len() == 2 && actor.log.sent.iter().all(|(_, done)| done.result.is_err()));
    assert_eq!(actor.log.landed.len(), 2);
    for (_, done) in actor.log.landed.iter().filter(|(_, done)| done.result.is_ok()) {
        pattern::verify(done.buffer.as_ref().expect("a message that landed has a buffer"), done.tag)?;
    }

    actor.post(other, 5, 100)?;
    actor.until(|log| !log.messages.is_empty())?;
    actor.finish().0.and(bystander.join())
}

pub fn abort_needs_no_help<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        let peer = actor.dial(&helper.address()?)?;
        actor.post(peer, 0, 64 * LARGE)?;
        assert!(actor.ending(peer).is_err(), "the peer sees a failure");
        assert_eq!(actor.log.sent.len(), 1);
        Ok(())
    });
    let mut actor = stage.actor()?;
    actor.log.hold_offers = true;
    let (helper, offer) = (stage.spawn_for(&actor, 1)?, actor.offer()?);
    let peer = offer.from();
    os::signal(helper.id(), libc::SIGSTOP)?;
    post_some(&mut actor, peer)?;
    actor.receive(offer, vec![0u8; 64 * LARGE].into(), Token(0))?;
    actor.flush(peer, Token(0))?;
    actor.abort(peer);
    assert!(matches!(actor.ending(peer), Err(Error::Aborted)));
    assert_eq!((actor.log.sent.len(), actor.log.flushed.len()), (4, 1));
    assert!(matches!(actor.log.landed[..], [(_, Done { result: Err(Error::Aborted), buffer: Some(_), .. })]));
    os::signal(helper.id(), libc::SIGCONT)?;
    helper.join()
}

pub fn a_dismissed_peer_gets_everything_and_then_a_failure<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let mut both = [stage.actor()?, stage.actor()?];
    let address = both[1].address().clone();
    let peer = both[0].connect(&address)?;
    both[0].post(peer, 0, 8)?;
    crate::step_until(&mut both, |both| !both[1].log.messages.is_empty())?;
    let caller = both[1].log.connected[0];
    both[1].post(caller, 1, LARGE)?;
    both[1].dismiss(caller);
    both[0].post(peer, 2, LARGE)?;
    both[0].flush(peer, Token(0))?;
    crate::step_until(&mut both, |both| both.iter().all(|it| !it.log.closed.is_empty()))?;

    assert_eq!((both[0].log.verified_tags()?, both[1].log.verified_tags()?), (vec![1], vec![0]));
    names(both[0].log.flushed[0].1.clone(), "unread");
    names(both[0].ending(peer), "unread");
    both[1].ending(caller)
}
