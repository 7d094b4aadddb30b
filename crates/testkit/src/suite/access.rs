//! Puts, gets and atomics that are in order.

use fastrand::Rng;

use super::prelude::*;
use crate::shapes::{self, SPREAD, Shape};

/// Half is from the pool, and half is not.
const KINDS: [bool; 2] = [true, false];

/// A helper's whole script: exposes a region of each kind, and sends what one holds whenever it is asked, by its number.
pub(super) fn host<E: Endpoint>(stage: &Stage<E>, helper: &mut Helper, len: usize) -> Result<()> {
    let mut actor = stage.actor()?;
    let peer = actor.connect(&helper.address()?)?;
    let regions = KINDS.map(|is_pooled| actor.expose(&pattern::make(len, 0), is_pooled, Rights::ALL).unwrap());
    regions.iter().try_for_each(|region| actor.send_key(peer, region))?;
    loop {
        actor.until(|log| !log.messages.is_empty() || !log.closed.is_empty())?;
        let Some((_, which, _)) = actor.log.messages.pop() else { return actor.ending(peer) };
        actor.send_owned(peer, 0, contents(&regions[which as usize]).into(), Token(0))?;
    }
}

pub fn random_layouts_match_a_byte_by_byte_model<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LONGEST: usize = 300_000;
    const ROOM: usize = SPREAD * LONGEST;
    stage.helpers(|helper| host(stage, helper, ROOM));
    let (mut actor, mut rng) = (stage.actor()?, Rng::with_seed(6));
    let helper = stage.spawn_for(&actor, 1)?;
    let (peer, keys) = (actor.accept()?, [actor.key()?, actor.key()?]);
    let own = KINDS.map(|is_pooled| actor.expose(&vec![0; ROOM], is_pooled, Rights::NONE).unwrap());
    let mut models = KINDS.map(|_| pattern::make(ROOM, 0));
    for case in 0..600 {
        let (len, far, is_put) = (shapes::length(&mut rng, LONGEST), rng.usize(..2), rng.bool());
        let start = rng.usize(..=ROOM - SPREAD * len);
        let (local, remote) = (Shape::random(&mut rng, len, 0, is_put)?, Shape::random(&mut rng, len, start, !is_put)?);
        let (mut expected, there) = (pattern::make(SPREAD * len, case), keys[far].at(&remote.layout));
        let mut buffer =
            if rng.bool() { PayloadMut::from(Buffer::new(expected.len())?) } else { expected.clone().into() };
        buffer.copy_from_slice(&expected);
        let region = own.get(rng.usize(..4)).inspect(|region| region.write(0, &expected).unwrap());
        if is_put {
            local.copy(&expected, &remote, &mut models[far]);
            let from = region.map_or_else(|| Payload::from(buffer).at(&local.layout), |it| it.at(&local.layout));
            actor.put(peer, from, there, Some(Token(case)))?;
        } else {
            remote.copy(&models[far], &local, &mut expected);
            let into = region.map_or_else(|| buffer.at(&local.layout), |it| it.at(&local.layout));
            actor.get(peer, there, into, Some(Token(case)))?;
        }
        actor.until(|log| log.put.len() + log.got.len() == 1)?;
        let got =
            actor.log.got.pop().map(|(token, done)| (token, done.len, done.result, done.buffer.map(Payload::from)));
        let (token, moved, result, buffer) = got
            .or_else(|| actor.log.put.pop().map(|(token, done)| (token, done.len, done.result, done.buffer)))
            .unwrap();
        assert_eq!((token, moved, result?, buffer.is_some()), (Token(case), len, (), region.is_none()));
        let mut found = buffer.map_or_else(|| vec![0; expected.len()], |buffer| buffer.to_vec());
        region.iter().try_for_each(|region| region.read(0, &mut found))?;
        assert!(found == expected, "case {case}: {:?} and {:?}", local.layout, remote.layout);
        if case % 40 == 39 {
            for (which, model) in (0..).zip(&models) {
                actor.send(peer, which, b"")?;
                assert!(*actor.message()?.2 == **model, "a put up to case {case} went wrong");
            }
        }
    }
    actor.finish().0.and(helper.join())
}

pub fn messages_and_notifications_follow_their_puts<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LENS: [usize; 6] = [8, 3 * LARGE, 0, 5000, LARGE, 70_000];
    const ROUNDS: u64 = 24;
    let len = |tag: u64| LENS[tag as usize % LENS.len()];
    let start = |tag: u64| (0..tag).map(len).sum::<usize>();
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        // All of this is sent before the handshake has ended, as far as there is room.
        let peer = actor.connect(&helper.address()?)?;
        let key =
            RemoteKey::from_bytes(&Vec::from_iter(helper.channel.receive()?.split(' ').map(|it| it.parse().unwrap())))?;
        for tag in 0..ROUNDS {
            let (from, to) = (pattern::make(len(tag), tag).into(), key.at(start(tag)..start(tag + 1)));
            actor.room(peer)?;
            if tag % 4 == 0 {
                actor.put_and_notify(peer, from, to, tag, None)?;
            } else {
                actor.put(peer, from, to, None)?;
                actor.post(peer, tag, if tag % 4 == 1 { LARGE } else { 10 })?;
            }
            if tag == ROUNDS / 2 {
                actor.settle(peer)?;
            }
        }
        actor.finish().0
    });
    for is_pooled in KINDS {
        let mut actor = stage.actor()?;
        let region = actor.expose(&vec![0; start(ROUNDS)], is_pooled, Rights::WRITE)?;
        let mut helper = stage.spawn_for(&actor, 1)?;
        helper.channel().send(&region.key().to_bytes().map(|byte| byte.to_string()).join(" "))?;
        let mut next = 0;
        while next < ROUNDS {
            let mut look = from_fn(|_, message| {
                let mut found = vec![0; len(next)];
                region.read(start(next), &mut found)?;
                assert_eq!((message.tag, message.is_empty()), (next, next % 4 == 0));
                pattern::verify(&found, next).map(|()| next += 1)
            });
            actor.wait(&mut look, Some(PATIENCE))?;
        }
        actor.finish().0.and(helper.join())?;
    }
    Ok(())
}

pub fn atomics_from_four_processes_add_up<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const ADDS: u64 = 2000;
    const SWAPS: u64 = 50;
    /// Returns the sum of all that its additions found.
    fn contend<E: Endpoint>(actor: &mut Actor<E>, peer: Peer, key: RemoteKey) -> Result<u64> {
        for _ in 0..ADDS {
            actor.room(peer)?;
            actor.atomic(peer, key, 0, Atomic::FetchAdd(1), Some(Token(0)))?;
        }
        actor.settle(peer)?;
        let sum = actor.log.atomics.drain(..).map(|(_, old)| old).sum();
        let (mut won, mut expected) = (0, 0);
        while won < SWAPS {
            actor.atomic(peer, key, 8, Atomic::CompareSwap { expected, new: expected + 1 }, Some(Token(0)))?;
            actor.until(|log| !log.atomics.is_empty())?;
            let old = actor.log.atomics.remove(0).1?;
            (won, expected) = if old == expected { (won + 1, old + 1) } else { (won, old) };
        }
        sum
    }
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let (peer, key) = (actor.connect(&helper.address()?)?, actor.key()?);
        let sum = contend(&mut actor, peer, key)?;
        actor.send(peer, sum, b"")?;
        actor.finish().0
    });
    for is_pooled in KINDS {
        let mut actor = stage.actor()?;
        let region = actor.expose(&[0; 16], is_pooled, Rights::ATOMIC)?;
        let helpers = (1..4).map(|role| stage.spawn_for(&actor, role)).collect::<Result<Vec<_>>>()?;
        actor.until(|log| log.connected.len() == 3)?;
        // One has no grant, and so starts by another route.
        let [first, second, third] = actor.log.connected[..] else { unreachable!() };
        actor.send_key(first, &region).and(actor.send_key(second, &region))?;
        actor.send(third, 0, &region.key().to_bytes())?;
        let itself = actor.endpoint.connect(&actor.endpoint.address().clone())?;
        let own = contend(&mut actor, itself, region.key())?;
        actor.until(|log| log.messages.len() == 3)?;
        assert_eq!((region.load(0)?, region.load(8)?), (4 * ADDS, 4 * SWAPS));
        assert_eq!(own + actor.log.messages.iter().map(|(_, sum, _)| sum).sum::<u64>(), (0..4 * ADDS).sum());
        actor.finish().0?;
        helpers.into_iter().try_for_each(|helper| helper.join())?;
    }
    Ok(())
}

pub fn one_sided_floods_through_the_smallest_window_end<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const ROUNDS: u64 = 600;
    fn flood<E: Endpoint>(actor: &mut Actor<E>, peer: Peer, is_pooled: bool) -> Result<()> {
        let region = actor.expose(&vec![0; 200_000], is_pooled, Rights::ALL)?;
        actor.send_key(peer, &region)?;
        let (key, scattered) = (actor.key()?, Layout::indexed(8, (1..8000).map(|at| at * at % 8009 * 24))?);
        for round in 0..ROUNDS {
            let (len, token) = (if round % 7 == 0 { 150_000 } else { 8 }, Some(Token(round)));
            actor.room(peer)?;
            match round % 5 {
                0 => actor.put_and_notify(peer, region.at(8..8 + len), key.at(8..8 + len), round, token)?,
                1 => actor.get(peer, key.at(0..len), vec![0u8; len].into(), token)?,
                2 => actor.get(peer, key.at(&scattered), vec![0u8; scattered.len()].into(), token)?,
                3 => actor.atomic(peer, key, 0, Atomic::FetchAdd(1), token)?,
                _ => actor.post(peer, round, len)?,
            }
        }
        actor.settle(peer)?;
        actor.post(peer, ROUNDS, 0)?;
        actor.until(|log| log.messages.len() as u64 == 2 * ROUNDS / 5 + 1)?;
        let Log { put, got, atomics, messages, .. } = &actor.log;
        assert_eq!([put.len(), got.len() / 2, atomics.len(), region.load(0)? as usize], [ROUNDS as usize / 5; 4]);
        assert!(messages.is_sorted_by_key(|(_, tag, _)| tag));
        Ok(())
    }
    let open = |window| stage.actor_with(|config| config.window = window);
    stage.helpers(|helper| {
        let mut actor = open(Config::DEFAULT_WINDOW)?;
        let peer = actor.connect(&helper.address()?)?;
        flood(&mut actor, peer, false).and(actor.finish().0)
    });
    // With the larger, it is the budget for gets that runs out.
    for window in [Config::MIN_WINDOW, Config::DEFAULT_WINDOW] {
        let mut actor = open(window)?;
        let helper = stage.spawn_for(&actor, 1)?;
        let peer = actor.accept()?;
        flood(&mut actor, peer, true).and(actor.finish().0).and(helper.join())?;
    }
    Ok(())
}

pub fn a_close_waits_for_one_sided_operations<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 4 * LARGE;
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let peer = actor.connect(&helper.address()?)?;
        let region = actor.expose(&pattern::make(2 * LEN, 1), helper.role == 1, Rights::ALL)?;
        actor.send_key(peer, &region)?;
        actor.ending(peer)?;
        pattern::verify(&contents(&region)[LEN..], 2)
    });
    for role in [1, 2] {
        let mut actor = stage.actor()?;
        let helper = stage.spawn_for(&actor, role)?;
        let (peer, key) = (actor.accept()?, actor.key()?);
        actor.get(peer, key.at(0..LEN), vec![0u8; LEN].into(), Some(Token(0)))?;
        actor.put(peer, pattern::make(LEN, 2).into(), key.at(LEN..2 * LEN), None)?;
        actor.close(peer);
        assert!(matches!(actor.atomic(peer, key, 0, Atomic::FetchAdd(1), None), Err(Error::Closed(_))));
        actor.ending(peer)?;
        let (_, done) = actor.log.got.pop().expect("the get completed before the close");
        done.result.and(pattern::verify(&done.buffer.unwrap(), 1)).and(helper.join())?;
    }
    Ok(())
}

pub fn a_pause_holds_no_put_or_get<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let (peer, key) = (actor.connect(&helper.address()?)?, actor.key()?);
        actor.put_and_notify(peer, pattern::make(LARGE, 1).into(), key.into(), 1, Some(Token(0)))?;
        actor.until(|log| log.put.len() == 1)?;
        actor.get(peer, key.into(), vec![0u8; LARGE].into(), Some(Token(0)))?;
        actor.until(|log| log.got.len() == 1)?;
        pattern::verify(actor.log.got[0].1.buffer.as_ref().unwrap(), 1)?;
        helper.channel.send("done").and(actor.finish().0)
    });
    let mut actor = stage.actor()?;
    let mut helper = stage.spawn_for(&actor, 1)?;
    let (peer, region) = (actor.accept()?, actor.expose(&vec![0; LARGE], false, Rights::ALL)?);
    actor.pause(peer);
    actor.send_key(peer, &region)?;
    actor.hear(helper.channel())?;
    assert!(actor.log.messages.is_empty());
    actor.resume(peer);
    assert_eq!(actor.message()?.1, 1);
    actor.finish().0.and(helper.join())
}

pub fn an_endpoint_reaches_its_own_regions<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let mut actor = stage.actor()?;
    let itself = actor.dial(&actor.address().clone())?;
    let weights = actor.register_read_only(Bytes::from_static(b"abcdef").into())?;
    for is_pooled in KINDS {
        let region = actor.expose(&[b'.'; 16], is_pooled, Rights::ALL)?;
        let transposed = Layout::strided(0, 1, [Level::new(2, 3), Level::new(3, 1)])?;
        actor.get(itself, weights.key().at(&transposed), region.at(0..6), None)?;
        actor.settle(itself)?;
        actor.put(itself, region.at(0..6), region.key().at(Layout::strided(15, 1, [Level::new(6, -1)])?), None)?;
        actor.settle(itself)?;
        assert_eq!(contents(&region), b"adbecf....fcebda");
    }
    let counted =
        [Counter::Puts, Counter::PutBytes, Counter::Gets, Counter::GetBytes].map(|it| actor.stats().total(it));
    assert_eq!(counted, [2, 12, 2, 12]);
    // Within one region, the source is read before any of it is overwritten.
    for (is_pooled, len) in KINDS.into_iter().flat_map(|it| [(it, 40), (it, 200), (it, LARGE)]) {
        let (mut expected, region) =
            (pattern::make(len, 1), actor.expose(&pattern::make(len, 1), is_pooled, Rights::ALL)?);
        let (key, halves) =
            (actor.grant(&region, itself)?, Layout::vector([(len / 2, len - len / 2), (3, len / 2 - 3)])?);
        actor.put(itself, region.at(0..len - 8), key.at(8..len), None)?;
        actor.settle(itself)?;
        actor.get(itself, key.at(&halves), region.at(0..len - 3), None)?;
        actor.settle(itself)?;
        expected.copy_within(0..len - 8, 8);
        let moved = [&expected[len / 2..], &expected[3..len / 2], &expected[len - 3..]].concat();
        assert!(contents(&region) == moved);
    }
    actor.finish().0
}

pub fn five_gibibytes_go_as_one_put_and_one_get<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 5 << 30;
    let mut actor = stage.actor()?;
    let itself = actor.dial(&actor.address().clone())?;
    let region = actor.register(vec![0u8; LEN].into(), Rights::ALL)?;
    // Neither the distance between these nor the length of the second fits 32 bits.
    let swapped = Layout::vector([(LEN - 100, 100), (0, LEN - 100)])?;
    actor.put(itself, pattern::make(LEN, 5).into(), region.key().at(&swapped), Some(Token(0)))?;
    actor.settle(itself)?;
    let mut buffer: Vec<u8> = actor.log.put.remove(0).1.buffer.unwrap().into_vec().unwrap();
    buffer.fill(0);
    actor.get(itself, region.key().at(&swapped), buffer.into(), Some(Token(0)))?;
    actor.settle(itself)?;
    pattern::verify(actor.log.got[0].1.buffer.as_ref().unwrap(), 5).and(actor.finish().0)
}

/// Does one of each, on the first `LARGE` bytes and on the word after them.
fn one_of_each<E: Endpoint>(actor: &mut Actor<E>, peer: Peer, key: RemoteKey) -> Result<()> {
    let (pages, word) = (Layout::indexed(4096, [9, 2, 100, 7].map(|page| page * 4096))?, LARGE.next_multiple_of(8));
    actor.put(peer, pattern::make(LARGE, 1).into(), key.at(0..LARGE), None)?;
    actor.settle(peer)?;
    actor.put(peer, pattern::make(pages.len(), 2).into(), key.at(&pages), None)?;
    actor.atomic(peer, key, word, Atomic::FetchAdd(5), None)?;
    actor.settle(peer)?;
    actor.get(peer, key.at(&pages), vec![0u8; pages.len()].into(), Some(Token(0)))?;
    actor.atomic(peer, key, word, Atomic::CompareSwap { expected: 5, new: 0 }, Some(Token(0)))?;
    actor.settle(peer)?;
    assert_eq!(actor.log.atomics.remove(0).1?, 5);
    pattern::verify(&actor.log.got.remove(0).1.buffer.unwrap(), 2)
}

pub fn pool_memory_needs_no_help_from_its_owner<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let region = actor.expose(&vec![0; 2 * LARGE], true, Rights::ALL)?;
        let peer = actor.connect(&helper.address()?)?;
        if helper.role == 2 {
            actor.message()?;
        }
        actor.send_key(peer, &region)?;
        actor.hear(&mut helper.channel)?;
        helper.freeze()
    });
    // The first grants before its handshake has ended. The second is asked first, and owes credit for that.
    for role in [1, 2] {
        let mut actor = stage.actor()?;
        let mut helper = stage.spawn_for(&actor, role)?;
        let peer = actor.accept()?;
        if role == 2 {
            actor.send(peer, 0, b"the key, please")?;
        }
        let key = actor.key()?;
        helper.channel().send("freeze").and(helper.channel().receive())?;
        one_of_each(&mut actor, peer, key)?;
        assert_eq!(actor.stats().total(Counter::ServedOperations), 0);
    }
    Ok(())
}

pub fn a_key_that_was_not_granted_needs_help_once<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| {
        let mut actor = stage.actor()?;
        let (region, peer) =
            (actor.expose(&vec![0; 2 * LARGE], true, Rights::ALL)?, actor.connect(&helper.address()?)?);
        actor.send(peer, 0, &region.key().to_bytes())?;
        actor.hear(&mut helper.channel)?;
        helper.freeze()
    });
    let mut actor = stage.actor()?;
    let mut helper = stage.spawn_for(&actor, 1)?;
    let (peer, key) = (actor.accept()?, actor.key()?);
    actor.atomic(peer, key, 0, Atomic::FetchAdd(1), None)?;
    actor.settle(peer)?;
    helper.channel().send("freeze").and(helper.channel().receive())?;
    one_of_each(&mut actor, peer, key)?;
    assert_eq!(actor.stats().total(Counter::ServedOperations), 1);
    Ok(())
}
