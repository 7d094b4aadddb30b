//! Memory stays safe through cancellation, abandonment and `fork`.

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;

use super::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Interruption {
    Cancel,
    Abort,
    Drop,
    Forget,
}

/// Never drops `value`, and keeps it where a leak checker sees that this was meant.
fn forget<T>(value: T) {
    static FORGOTTEN: Mutex<Vec<AtomicPtr<()>>> = Mutex::new(Vec::new());
    nearwire_core::sys::lock(&FORGOTTEN).push(AtomicPtr::new(Box::into_raw(Box::new(value)).cast()));
}

pub fn returned_memory_is_never_written_again<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 8 * LARGE;
    stage.helpers(|helper| {
        // It offers one message to each caller, and works on it for as long as it can.
        let mut actor = stage.actor_with(|config| config.linger = Duration::ZERO)?;
        helper.channel.send(&actor.address().to_string())?;
        loop {
            actor.until(|log| !log.messages.is_empty())?;
            let (peer, tag, _) = actor.log.messages.remove(0);
            actor.log.sent.clear();
            if tag == 0 { actor.post(peer, 7, LEN)? } else { actor.post_pooled(peer, 7, LEN)? }
        }
    });
    let mut helper = stage.spawn(1)?;
    let address: Address = helper.channel().receive()?.parse()?;
    let interruptions = [Interruption::Cancel, Interruption::Abort, Interruption::Drop, Interruption::Forget];
    for (interruption, pooled, steps) in interruptions.iter().flat_map(|&it| (0..8).map(move |n| (it, n % 2, n / 2))) {
        let mut actor = stage.actor()?;
        actor.log.hold_offers = true;
        let peer = actor.connect(&address)?;
        actor.send(peer, pooled, b"")?;
        let offer = actor.offer()?;
        actor.receive(offer, if pooled == 0 { vec![0u8; LEN].into() } else { Buffer::new(LEN)?.into() }, Token(0))?;
        (0..steps * steps).try_for_each(|_| actor.step().map(drop))?;
        // The sender is stopped wherever it happens to be, and goes on only once the buffer has been reused.
        if interruption != Interruption::Cancel {
            os::signal(helper.id(), libc::SIGSTOP)?;
        }
        let Actor { mut log, mut endpoint } = actor;
        match interruption {
            Interruption::Drop => drop(endpoint),
            Interruption::Forget => forget(endpoint),
            Interruption::Cancel | Interruption::Abort => {
                if interruption == Interruption::Cancel {
                    endpoint.cancel(peer, Token(0))
                } else {
                    endpoint.abort(peer)
                }
                while log.landed.is_empty() {
                    endpoint.wait(&mut log, None)?;
                }
            }
        }
        let returned = log.landed.pop().and_then(|(_, done)| done.buffer);
        let mut reused: Vec<_> =
            returned.into_iter().chain([vec![0u8; LEN].into(), Buffer::new(LEN)?.into()]).collect();
        reused.iter_mut().for_each(|memory| pattern::fill(memory, 1));
        os::signal(helper.id(), libc::SIGCONT)?;
        sleep(BRIEFLY / 5);
        reused.iter().try_for_each(|memory| pattern::verify(memory, 1))?;
    }
    Ok(())
}

/// Memory whose owner panics when it is dropped.
struct Bomb;

impl AsRef<[u8]> for Bomb {
    fn as_ref(&self) -> &[u8] {
        &[]
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        resume_unwind(Box::new("on purpose"));
    }
}

pub fn a_panic_during_a_drop_frees_nothing_in_use<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.dial(&helper.address()?)?;
        actor.post_pooled(peer, 0, LARGE)?;
        actor.hear(&mut helper.channel)?;
        actor.send_owned(peer, 1, Payload::from_owner(Bomb), Token(1))?;
        assert!(catch_unwind(AssertUnwindSafe(|| drop(actor))).is_err());
        (0..4).map(|_| Buffer::new(LARGE)).collect::<Result<Vec<_>>>()?.iter_mut().for_each(|it| it.fill(0));
        Ok(())
    });
    let mut actor = stage.actor()?;
    let mut helper = stage.spawn_for(&actor, 1)?;
    actor.until(|log| !log.messages.is_empty())?;
    helper.channel().send("go").and(helper.join())?;
    pattern::verify(&actor.log.messages[0].2, 0)
}

pub fn a_forked_child_can_do_no_harm<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const ROUNDS: u64 = 20;
    stage.helpers(|helper| {
        let mut actor = Some(stage.actor()?);
        let peer = actor.as_mut().expect("it is there").dial(&helper.address()?)?;
        let mut buffer = Buffer::new(LARGE)?;
        pattern::fill(&mut buffer, 99);
        for round in 0..ROUNDS {
            let parent = actor.as_mut().expect("only the child takes it");
            parent.post(peer, 2 * round, 100)?;
            parent.post_pooled(peer, 2 * round + 1, LARGE)?;
            let child = os::fork(|| {
                let mut inherited = actor.take().expect("the child has its own copy");
                assert!(matches!(inherited.send(peer, 0, b""), Err(Error::Forked)));
                assert!(matches!(inherited.step(), Err(Error::Forked)));
                inherited.close(peer);
                inherited.abort(peer);
                drop(inherited);
                buffer.fill(0);
                Buffer::new(LARGE).expect("the child has a pool of its own").fill(0);
                super::messages::an_endpoint_talks_to_itself(stage).expect("and can open endpoints of its own");
            })?;
            assert!(child.succeeded()? && Command::new("true").status()?.success());
        }
        pattern::verify(&buffer, 99).and(actor.expect("it is still there").finish().0)
    });
    let mut actor = stage.actor()?;
    let (helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    actor.ending(peer).and(helper.join())?;
    assert_eq!(actor.log.verified_tags()?, Vec::from_iter(0..2 * ROUNDS));
    Ok(())
}

pub fn a_child_does_not_hide_its_parents_death<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        actor.dial(&helper.address()?)?;
        actor.idle(BRIEFLY)?;
        // Both children live until the test lets go of the channel, which is their standard input.
        os::fork(|| drop(std::io::stdin().read(&mut [0])))?;
        let _spawned = Command::new("cat").spawn()?;
        helper.freeze()
    });
    let mut actor = stage.actor()?;
    let (mut helper, peer) = (stage.spawn_for(&actor, 1)?, actor.accept()?);
    actor.hear(helper.channel())?;
    os::signal(helper.id(), libc::SIGKILL)?;
    assert!(actor.ending(peer).is_err());
    Ok(())
}
