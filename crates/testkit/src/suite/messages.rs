//! Messages are whole, in order and seen once.

use std::panic::{AssertUnwindSafe, catch_unwind};

use nearwire_bench::Session;
use nearwire_bench::check::Plan;

use super::prelude::*;

/// Each side of every power of two up to 4 MiB, twice over and mixed. The connection's counters wrap on the way.
fn sizes() -> Vec<usize> {
    let mut sizes: Vec<_> =
        (0..=22).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]).chain(0..1500).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut sizes);
    sizes.repeat(2)
}

pub fn every_size_arrives_in_order_by_every_call<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        // The first sends are made before the handshake ends.
        let peer = actor.connect(&helper.address()?)?;
        for (tag, len) in (0..).zip(sizes()) {
            actor.room(peer)?;
            match tag % 5 {
                0 if len <= MAX_SEND => actor.send(peer, tag, &pattern::make(len, tag))?,
                1 if len <= MAX_SEND => actor.send_with(peer, tag, len, |body| pattern::fill(body, tag))?,
                0 | 2 => actor.post_pooled(peer, tag, len)?,
                3 => actor.send_owned(peer, tag, Payload::from_owner(pattern::make(len, tag)), Token(tag))?,
                _ => actor.post(peer, tag, len)?,
            }
            if tag % 3 == 0 {
                actor.step()?;
            }
        }
        let (verdict, log) = actor.finish();
        log.sent.into_iter().try_for_each(|(_, done)| done.result).and(verdict)
    });
    let mut actor = stage.actor()?;
    let helper = stage.spawn_for(&actor, 1)?;
    let peer = actor.accept()?;
    actor.ending(peer)?;
    assert_eq!(actor.log.messages.iter().map(|(.., bytes)| bytes.len()).collect::<Vec<_>>(), sizes());
    assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..sizes().len() as u64));
    helper.join()
}

/// Runs the check between two endpoints with this window.
pub(super) fn check<E: Endpoint>(stage: &Stage<E>, window: usize, max_bytes: usize) -> Result<()> {
    stage.helpers(|helper| {
        let actor = stage.actor_with(|config| config.window = window)?;
        helper.channel.send(&actor.address().to_string())?;
        Session::follow(actor.endpoint)
    });
    let mut helper = stage.spawn(1)?;
    let actor = stage.actor_with(|config| config.window = window)?;
    let mut session = Session::lead(actor.endpoint, &helper.channel().receive()?.parse()?)?;
    for seed in 0..3 {
        let tally = session.check(Plan { duration: Duration::from_millis(300), max_bytes, seed })?;
        assert!(tally.verified_bytes >= max_bytes as u64);
    }
    session.finish()?;
    helper.join()
}

pub fn random_traffic_passes_the_check<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    check(stage, Config::DEFAULT_WINDOW, 8 << 20)
}

pub fn an_endpoint_talks_to_itself<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let mut actor = stage.actor()?;
    let address = actor.address().clone();
    let itself = actor.connect(&address)?;
    actor.post(itself, 0, 10)?;
    actor.post(itself, 1, LARGE)?;
    actor.post_pooled(itself, 2, LARGE)?;
    assert_eq!(actor.connect(&address)?, itself);
    let (verdict, log) = actor.finish();
    assert_eq!(log.verified_tags()?, [0, 1, 2]);
    assert!(log.messages.iter().all(|&(from, ..)| from == itself));
    assert_eq!((log.connected, log.sent.len(), log.closed.len()), (vec![itself], 3, 1));
    verdict
}

/// An endpoint that is connected to itself.
pub(super) fn alone<E: Endpoint>(stage: &Stage<E>) -> Result<(Actor<E>, Peer)> {
    let mut actor = stage.actor()?;
    let itself = actor.dial(&actor.address().clone())?;
    Ok((actor, itself))
}

pub fn a_long_send_is_refused_by_name<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let (mut actor, itself) = alone(stage)?;
    names(actor.send(itself, 0, &vec![0; MAX_SEND + 1]), "send_owned");
    names(actor.send_with(itself, 0, usize::MAX, |_| unreachable!()), "MAX_SEND");
    actor.close(itself);
    assert!(matches!(actor.send(itself, 0, b""), Err(Error::Closed(_))));
    actor.ending(itself)?;
    assert!(actor.log.messages.is_empty() && actor.peer(itself).is_none());
    Ok(())
}

pub fn a_failing_or_panicking_callback_loses_nothing<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const COUNT: u64 = 60;
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.connect(&helper.address()?)?;
        for tag in 0..COUNT {
            match tag % 5 {
                0 => actor.post_pooled(peer, tag, LARGE)?,
                1 => actor.post(peer, tag, LARGE)?,
                _ => actor.post(peer, tag, 20)?,
            }
        }
        let (verdict, log) = actor.finish();
        assert_eq!(log.sent.iter().filter(|(_, done)| done.result.is_ok()).count() as u64, COUNT);
        verdict
    });
    let mut actor = stage.actor()?;
    let helper = stage.spawn_for(&actor, 1)?;
    let (mut seen, mut interruptions) = (Vec::new(), 0);
    while seen.len() < COUNT as usize {
        let mut unreliable = from_fn(|_, message| {
            pattern::verify(&message, message.tag).expect("the bytes are right");
            seen.push(message.tag);
            match message.tag % 3 {
                0 => std::panic::resume_unwind(Box::new("on purpose")),
                1 => Err(Error::other("on purpose")),
                _ => Ok(()),
            }
        });
        let outcome = catch_unwind(AssertUnwindSafe(|| actor.wait(&mut unreliable, None)));
        interruptions += u64::from(!matches!(outcome, Ok(Ok(_))));
    }
    assert_eq!((seen, interruptions), (Vec::from_iter(0..COUNT), COUNT / 3 * 2));
    actor.finish().0?;
    helper.join()
}

pub fn a_panicking_fill_sends_nothing<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let mut actor = stage.actor()?;
    let itself = actor.endpoint.connect(&actor.endpoint.address().clone())?;
    for (tag, len) in (0..).zip([0, 8, 100, 5000, MAX_SEND, 8, 8]) {
        let fail = |_: &mut [u8]| std::panic::resume_unwind(Box::new("on purpose"));
        assert!(catch_unwind(AssertUnwindSafe(|| actor.send_with(itself, 99, len, fail))).is_err());
        actor.post(itself, tag, 30)?;
        actor.until(|log| log.messages.len() as u64 > tag)?;
    }
    assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..7));
    actor.finish().0
}

pub fn flush_waits_for_the_handler<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let (mut actor, itself) = alone(stage)?;
    actor.flush(itself, Token(0))?;
    actor.until(|log| log.flushed.len() == 1)?;

    actor.pause(itself);
    actor.log.hold_offers = true;
    actor.post(itself, 1, 8)?;
    actor.flush(itself, Token(1))?;
    actor.post(itself, 2, LARGE)?;
    actor.flush(itself, Token(2))?;
    actor.idle(BRIEFLY)?;
    assert_eq!(actor.log.flushed.len(), 1, "the peer has seen nothing");
    assert!(actor.peer(itself).is_some_and(|info| info.queued_bytes > LARGE as u64));

    actor.resume(itself);
    actor.until(|log| log.flushed.len() == 2)?;
    actor.idle(BRIEFLY)?;
    assert_eq!(actor.log.flushed.len(), 2, "the large message is still on offer");

    let offer = actor.offer()?;
    actor.deliver(offer)?;
    actor.until(|log| log.flushed.len() == 3)?;
    assert!(matches!(actor.log.flushed[..], [(Token(0), Ok(())), (Token(1), Ok(())), (Token(2), Ok(()))]));
    assert_eq!((actor.log.sent.len(), actor.peer(itself).map(|info| info.queued_bytes)), (2, Some(0)));
    Ok(())
}

pub fn counters_follow_the_traffic<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let (mut actor, itself) = alone(stage)?;
    let (stats, transport) = (actor.stats(), actor.peer(itself).expect("it is connected").transport);
    actor.send(itself, 0, &pattern::make(10, 0))?;
    actor.set_class(Class::Collective);
    actor.post(itself, 1, LARGE)?;
    actor.until(|log| log.messages.len() == 2 && log.sent.len() == 1)?;

    let read = |class, counter| stats.get(transport, class, counter);
    for counter in [Counter::SentBytes, Counter::ReceivedBytes] {
        assert_eq!(Class::ALL.map(|class| read(class, counter).value), [10, LARGE as u64]);
    }
    assert_eq!((read(Class::PointToPoint, Counter::InlineMessages).value, stats.total(Counter::Offers)), (1, 1));
    assert!(stats.total(Counter::Headers) > 0 && stats.total(Counter::SystemCalls) > 0);
    stats.reset(transport, Class::Collective, Counter::SentBytes);
    assert_eq!(read(Class::Collective, Counter::SentBytes), Reading { value: 0, generation: 1 });
    assert_eq!(read(Class::PointToPoint, Counter::SentBytes), Reading { value: 10, generation: 0 });
    Ok(())
}

pub fn five_gibibytes_arrive_as_one_message<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 5 << 30;
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.connect(&helper.address()?)?;
        if helper.role == 1 {
            actor.post(peer, 7, LEN)?
        } else {
            actor.post_pooled(peer, 7, LEN)?
        }
        actor.ending(peer)?;
        actor.log.sent.remove(0).1.result
    });
    for role in [1, 2] {
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        let helper = stage.spawn_for(&actor, role)?;
        let offer = actor.offer()?;
        let into = if role == 1 { vec![0u8; LEN].into() } else { Buffer::new(LEN)?.into() };
        actor.receive(offer, into, Token(0))?;
        actor.until(|log| !log.landed.is_empty())?;
        let (_, done) = actor.log.landed.remove(0);
        actor.finish().0.and(done.result)?;
        assert_eq!(done.len, LEN);
        pattern::verify(&done.buffer.expect("the buffer comes back"), 7)?;
        helper.join()?;
    }
    Ok(())
}
