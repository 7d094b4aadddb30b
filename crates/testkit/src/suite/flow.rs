//! Memory is bounded, and back-pressure ends.

use super::messages::check;
use super::prelude::*;

pub fn ten_million_tiny_messages_are_held_back<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const COUNT: u64 = 10_000_000;
    const CAP: usize = 4 << 20;
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        if helper.role == 1 {
            let peer = actor.dial(&helper.address()?)?;
            helper.channel.receive()?;
            let before = meter::memory();
            for tag in 0..COUNT {
                actor.room(peer)?;
                actor.log.rooms.clear();
                actor.send(peer, tag, &[tag as u8][..tag as usize % 2])?;
            }
            assert!(meter::memory() < before + CAP, "the sender's memory grew");
            return actor.finish().0;
        }
        helper.channel.send(&actor.address().to_string())?;
        let flooder = actor.accept()?;
        actor.pause(flooder);
        let before = meter::memory();
        helper.channel.send("paused")?;
        // Another peer gets through meanwhile.
        actor.until(|log| !log.messages.is_empty())?;
        assert!(meter::memory() < before + CAP, "the receiver's memory grew");
        assert!(matches!(actor.log.messages[..], [(from, ..)] if from != flooder));

        actor.resume(flooder);
        let mut next = 0;
        while actor.peer(flooder).is_some() {
            let mut count = from_fn(|_, message| {
                assert!(message.tag == next && *message == [next as u8][..next as usize % 2]);
                next += 1;
                Ok(())
            });
            actor.wait(&mut count, None)?;
        }
        assert_eq!(next, COUNT);
        Ok(())
    });
    let (mut sender, mut receiver) = (stage.spawn(1)?, stage.spawn(2)?);
    let address = receiver.channel().receive()?;
    sender.channel().send(&address)?;
    sender.channel().send(&receiver.channel().receive()?)?;
    sleep(3 * BRIEFLY);
    assert!(sender.status()?.is_none(), "the sender is held back");

    let mut other = stage.actor()?;
    let peer = other.connect(&address.parse()?)?;
    other.post(peer, 0, 8)?;
    other.finish().0.and(sender.join()).and(receiver.join())
}

pub fn floods_both_ways_through_the_smallest_window_end<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    check(stage, Config::MIN_WINDOW, 100_000)
}

pub fn pausing_one_peer_affects_no_other<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const COUNT: u64 = 300;
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.dial(&helper.address()?)?;
        actor.hear(&mut helper.channel)?;
        (0..COUNT).try_for_each(|tag| actor.post(peer, tag, [10, 9000, 50_000][tag as usize % 3]))?;
        assert!(helper.role != 1 || actor.stats().total(Counter::WindowStalls) > 0);
        actor.finish().0
    });
    let mut actor = stage.actor()?;
    let (mut first, paused) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    let (mut second, flowing) = (stage.spawn_for(&actor, 2)?, actor.accept()?);
    actor.pause(paused);
    first.channel().send("go").and(second.channel().send("go"))?;
    actor.ending(flowing)?;
    actor.idle(BRIEFLY)?;
    assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..COUNT));

    actor.log.messages.clear();
    actor.resume(paused);
    actor.ending(paused)?;
    assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..COUNT));
    first.join().and(second.join())
}
