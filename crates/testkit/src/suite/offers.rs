//! The receiver decides what becomes of a large message.

use super::messages::alone;
use super::prelude::*;

pub fn a_held_offer_blocks_nothing<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    // Far more than a window's worth, of offers and of messages.
    const OFFERS: u64 = 400;
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.connect(&helper.address()?)?;
        for tag in 0..OFFERS {
            actor.post(peer, tag, MAX_SEND + 1)?;
            actor.post(peer, tag, 4000)?;
        }
        actor.finish().0
    });
    let mut actor = stage.actor()?;
    actor.log.hold_offers = true;
    let helper = stage.spawn_for(&actor, 1)?;
    actor.until(|log| log.messages.len() as u64 == OFFERS)?;
    while let Some(offer) = actor.log.offers.pop_back() {
        let (token, into) = (Token(offer.tag()), vec![0xffu8; offer.len() + 5]);
        actor.receive(offer, into.into(), token)?;
    }
    let (verdict, log) = actor.finish();
    assert_eq!(log.landed.len() as u64, OFFERS);
    for (token, done) in log.landed {
        let bytes: Vec<u8> =
            done.result.map(|()| done.buffer.expect("it comes back").into_vec().expect("as it went"))?;
        pattern::verify(&bytes[..done.len], token.0)?;
        assert_eq!(bytes[done.len..], [0xff; 5], "the rest of the buffer is untouched");
    }
    verdict.and(helper.join())
}

pub fn refusals_reach_the_sender<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.connect(&helper.address()?)?;
        (0..3).try_for_each(|tag| actor.post_pooled(peer, tag, LARGE))?;
        actor.post(peer, 3, 8)?;
        actor.until(|log| log.sent.len() == 4)?;
        for (token, done) in actor.log.sent.drain(..).filter(|(token, _)| token.0 < 3) {
            assert!(matches!(done.result, Err(Error::Declined)));
            pattern::verify(&done.buffer.expect("a declined buffer comes back"), token.0)?;
        }
        Ok(())
    });
    let mut actor = stage.actor_with(|config| config.max_message = LARGE - 1)?;
    actor.log.hold_offers = true;
    let helper = stage.spawn_for(&actor, 1)?;
    let [declined, too_long, dropped] = [actor.offer()?, actor.offer()?, actor.offer()?];
    let peer = declined.from();
    actor.decline(declined);
    names(actor.deliver(too_long), "max_message");
    // The endpoint is asleep by then, and must wake to pass the refusal on.
    let elsewhere = std::thread::spawn(move || (sleep(BRIEFLY), drop(dropped)));
    actor.ending(peer)?;
    assert!(elsewhere.join().is_ok());
    assert_eq!(actor.log.verified_tags()?, [3]);
    helper.join()
}

pub fn a_short_buffer_or_another_endpoint_is_rejected<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let ((mut actor, itself), mut other) = (alone(stage)?, stage.actor()?);
    actor.log.hold_offers = true;
    actor.post(itself, 5, LARGE)?;
    let offer = actor.offer()?;

    let short = actor.receive(offer, vec![0u8; LARGE - 1].into(), Token(0)).expect_err("the buffer is too short");
    names::<()>(Err(short.error), &(LARGE - 1).to_string());
    let foreign = other.receive(short.value.0, vec![0u8; LARGE].into(), Token(0)).expect_err("the offer is not its");
    assert!(matches!(other.send(itself, 0, b""), Err(Error::Closed(_))), "nor is the peer");

    actor.receive(foreign.value.0, foreign.value.1, Token(1))?;
    actor.until(|log| !log.landed.is_empty())?;
    let (token, done) = actor.log.landed.remove(0);
    assert_eq!((token, done.tag, done.len, done.peer), (Token(1), 5, LARGE, itself));
    done.result.and(pattern::verify(&done.buffer.expect("it comes back"), 5))
}

pub fn kept_messages_outlive_their_sender_and_can_be_forwarded<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const COUNT: u64 = 12;
    stage.helpers(|helper| {
        if helper.role == 2 {
            return echo_server(stage, helper);
        }
        let mut actor = stage.actor()?;
        let peer = actor.connect(&helper.address()?)?;
        for tag in 0..COUNT {
            if tag % 4 == 3 {
                actor.post(peer, tag, LARGE)?
            } else {
                actor.post_pooled(peer, tag, LARGE)?
            }
            actor.until(|log| !log.sent.is_empty())?;
            // Whatever comes back is the sender's to overwrite, and so is whatever the pool hands out.
            let returned = actor.log.sent.remove(0).1.buffer.and_then(|payload| payload.into_buffer().ok());
            returned.into_iter().chain(Buffer::new(LARGE)).for_each(|mut buffer| buffer.fill(0));
        }
        actor.finish().0?;
        (0..COUNT).map(|_| Buffer::new(LARGE)).collect::<Result<Vec<_>>>()?.iter_mut().for_each(|it| it.fill(0));
        Ok(())
    });
    // The cap is passed part of the way through.
    let mut actor = stage.actor_with(|config| config.max_kept = 4 * LARGE)?;
    let sender = stage.spawn_for(&actor, 1)?;
    let peer = actor.accept()?;
    actor.ending(peer).and(sender.join())?;
    assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..COUNT));

    let echo = stage.spawn_for(&actor, 2)?;
    let peer = actor.accept()?;
    for (_, tag, kept) in std::mem::take(&mut actor.log.messages) {
        actor.send_owned(peer, tag, kept, Token(tag))?;
    }
    actor.until(|log| log.messages.len() as u64 == COUNT)?;
    assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..COUNT));
    actor.finish().0.and(echo.join())
}

pub fn a_revoked_offer_completes_on_both_sides<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let (mut actor, itself) = alone(stage)?;
    actor.log.hold_offers = true;
    actor.post(itself, 0, LARGE)?;
    let held = actor.offer()?;
    // The second is revoked while it waits behind a pause, and so is never offered.
    actor.pause(itself);
    actor.post_pooled(itself, 1, LARGE)?;
    actor.post(itself, 2, 8)?;
    [0, 1, 2].into_iter().for_each(|tag| actor.cancel(itself, Token(tag)));
    actor.until(|log| log.sent.len() == 3)?;
    for (token, done) in &actor.log.sent {
        assert_eq!(matches!(done.result, Err(Error::Cancelled)), token.0 < 2);
        assert!(done.buffer.is_some());
    }

    actor.resume(itself);
    actor.receive(held, vec![0u8; LARGE].into(), Token(9))?;
    actor.until(|log| log.landed.len() == 1 && log.messages.len() == 1)?;
    assert!(matches!(actor.log.landed[0], (Token(9), Done { result: Err(Error::Cancelled), buffer: Some(_), .. })));
    assert!(actor.log.offers.is_empty());
    actor.finish().0
}
