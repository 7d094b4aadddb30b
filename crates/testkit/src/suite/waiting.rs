//! An endpoint sleeps when there is nothing to do, and wakes when there is.

use std::os::fd::AsFd;
use std::time::Instant;

use super::prelude::*;

/// Sleeps on the descriptor, as an outside event loop would, until the log passes `test`. Returns how often it woke.
fn sleep_until<E: Endpoint>(actor: &mut Actor<E>, test: impl Fn(&Log) -> bool) -> Result<u64> {
    let mut turns = 0;
    loop {
        actor.step()?;
        turns += 1;
        if test(&actor.log) {
            return Ok(turns);
        }
        assert!(!actor.arm()? || os::is_readable(actor.descriptor(), PATIENCE)?, "a wake-up was lost");
    }
}

pub fn sleepers_miss_no_wake_up<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const COUNT: u64 = 1500;
    let play = |actor: &mut Actor<E>, peer, seed| {
        let (mut rng, mut turns) = (fastrand::Rng::with_seed(seed), 0);
        for tag in 0..COUNT {
            while !actor.has_room(peer) {
                let rooms = actor.log.rooms.len();
                turns += sleep_until(actor, |log| log.rooms.len() > rooms)?;
            }
            actor.post(peer, tag, if rng.u8(..50) == 0 { 300_000 } else { rng.usize(..100) })?;
            if rng.bool() {
                sleep(Duration::from_micros(rng.u64(..150)));
            }
        }
        turns += sleep_until(actor, |log| log.messages.len() as u64 == COUNT && log.sent.len() as u64 == COUNT)?;
        assert!(turns < 30 * COUNT, "{turns} turns is spinning, not sleeping");
        assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..COUNT));
        Ok::<_, Error>(())
    };
    stage.helpers(|helper| {
        let mut actor = stage.actor_with(|config| config.window = Config::MIN_WINDOW)?;
        let peer = actor.dial(&helper.address()?)?;
        play(&mut actor, peer, 1)
    });
    let mut actor = stage.actor_with(|config| config.window = Config::MIN_WINDOW)?;
    let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    play(&mut actor, peer, 2)?;
    actor.finish().0.and(helper.join())
}

pub fn an_idle_endpoint_uses_no_processor<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.dial(&helper.address()?)?;
        actor.post(peer, 0, 8)?;
        actor.settle(peer)?;
        helper.freeze()
    });
    let mut actor = stage.actor()?;
    let (mut helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    actor.hear(helper.channel())?;
    // A peer that takes nothing leaves this side with an offer open and its window full.
    actor.post(peer, 0, LARGE)?;
    while actor.send(peer, 1, &[0; 1000]).is_ok() {}
    actor.idle(BRIEFLY)?;

    let (used, start) = (meter::processor_time(), Instant::now());
    for _ in 0..10 {
        assert_eq!(actor.endpoint.wait(&mut actor.log, Some(2 * BRIEFLY))?, 0);
    }
    let (used, waited) = (meter::processor_time() - used, start.elapsed());
    assert!(waited >= 20 * BRIEFLY && used < waited / 100, "it used {used:?} of {waited:?}");
    Ok(())
}

pub fn the_waker_ends_a_sleep<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let mut actor = stage.actor()?;
    let start = Instant::now();
    for delay in [0, 0, 50, 1000, 30_000] {
        let waker = actor.waker();
        let thread = std::thread::spawn(move || (sleep(Duration::from_micros(delay)), waker.wake()));
        assert_eq!(actor.endpoint.wait(&mut actor.log, Some(PATIENCE))?, 0);
        assert!(thread.join().is_ok() && start.elapsed() < PATIENCE);
    }
    // Each wake is used up, and works for an outside loop too.
    for _ in 0..2 {
        while !actor.arm()? || os::is_readable(actor.descriptor(), Duration::ZERO)? {
            actor.step()?;
            assert!(start.elapsed() < PATIENCE);
        }
        actor.waker().wake();
        assert!(os::is_readable(actor.descriptor(), PATIENCE)?);
    }
    Ok(())
}

pub fn an_outside_event_loop_sleeps_on_the_descriptor<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        sleep(BRIEFLY);
        let peer = actor.connect(&helper.address()?)?;
        actor.post(peer, 0, 8)?;
        actor.idle(BRIEFLY)?;
        actor.post(peer, 1, LARGE)
    });
    let mut actor = stage.actor_with(|config| config.failure_timeout = 2 * BRIEFLY)?;
    let helper = stage.spawn_for(&actor, 1)?;
    let turns = sleep_until(&mut actor, |log| !log.closed.is_empty())?;
    assert!(turns < 100_000, "{turns} turns is spinning, not sleeping");
    assert_eq!(actor.log.verified_tags()?, [0, 1]);

    // It fires for timers too: here, the one that drops a silent stranger.
    let stranger = os::call(actor.address())?;
    while !os::is_readable(stranger.as_fd(), Duration::ZERO)? {
        assert!(!actor.arm()? || os::is_readable(actor.descriptor(), PATIENCE)?, "the timer did not fire");
        actor.step()?;
    }
    actor.log.closed.remove(0).1.and(helper.join())
}

/// An edge-triggered loop hears only of a change, so whatever was ready before `arm` said yes would be missed.
pub fn the_descriptor_is_quiet_once_armed<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let mut actor = stage.actor_with(|config| config.failure_timeout = PATIENCE)?;
    let _callers = (0..100).map(|_| os::call(actor.address())).collect::<Result<Vec<_>, _>>()?;
    sleep(BRIEFLY);
    actor.arm().and(actor.step())?;
    while !actor.arm()? {
        actor.step()?;
    }
    assert!(!os::is_readable(actor.descriptor(), Duration::ZERO)?);
    Ok(())
}
