//! What keeps a region safe: checks, keys and revocation.

use super::access::host;
use super::prelude::*;

pub fn bad_operations_are_rejected_with_no_byte_moved<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 4096;
    let (mut actor, mut other) = (stage.actor()?, stage.actor()?);
    let itself = actor.dial(&actor.address().clone())?;
    let (before, foreign) = (pattern::make(LEN, 1), other.expose(&[0; 8], false, Rights::ALL)?);
    for is_pooled in [true, false] {
        let regions =
            [Rights::ALL, Rights::READ, Rights::WRITE].map(|it| actor.expose(&before, is_pooled, it).unwrap());
        let [all, readable, writable] = regions.each_ref().map(|region| actor.grant(region, itself).unwrap());
        let frozen = actor.register_read_only(before.clone().into())?;
        actor.settle(itself)?;

        let twice = Layout::vector([(0, 5), (4, 3)])?;
        let mut put = |from: Local<'_, Payload>, to| actor.put(itself, from, to, Some(Token(0))).map_err(Error::from);
        let eight = || vec![0u8; 8].into();
        names(put(eight(), all.at(LEN - 7..LEN + 1)), "4089..4097 are outside the remote region, which has 4096");
        names(put(eight(), all.at(usize::MAX - 8..usize::MAX)), "outside the remote region");
        names(put(eight(), all.at(usize::MAX - 3..(usize::MAX - 3).wrapping_add(8))), "ends before it starts");
        names(
            put(eight(), all.at(Layout::strided(0, 4, [Level::new(2, LEN as isize - 3)])?)),
            "outside the remote region",
        );
        names(put(Payload::from(vec![0u8; 8]).at(1..9), all.at(0..8)), "outside the local memory");
        names(put(eight(), all.at(0..9)), "the local layout has 8 bytes, and the remote 9");
        names(put(eight(), all.at(&twice)), "overlap");
        names(put(eight(), readable.at(0..8)), "needs Rights::WRITE, and the key has READ");
        names(put(eight(), frozen.key().at(0..8)), "needs Rights::WRITE");
        names(put(foreign.at(0..8), all.at(0..8)), "another endpoint");

        let mut get =
            |from, into: Local<'_, PayloadMut>| actor.get(itself, from, into, Some(Token(0))).map_err(Error::from);
        names(get(writable.at(0..8), regions[0].at(0..8)), "needs Rights::READ");
        names(get(all.at(0..8), regions[0].at(&twice)), "overlap");
        names(get(all.at(0..8), frozen.at(0..8)), "read-only");
        let mut add = |key, offset| actor.atomic(itself, key, offset, Atomic::FetchAdd(1), Some(Token(0)));
        names(add(writable, 0), "needs Rights::ATOMIC");
        names(add(all, 4), "multiple of 8");
        names(add(all, LEN), "outside the remote region");
        names(add(all, usize::MAX - 7), "overflow");

        let back = actor.put(itself, vec![7u8; 9].into(), all.at(0..8), None).unwrap_err().value;
        assert_eq!(*back.into_buffer().unwrap(), [7; 9]);
        names(actor.get(itself, all.at(0..8), vec![0u8; 8].into(), None).map_err(Error::from), "needs a token");
        assert_eq!(frozen.load(8)?, regions[0].load(8)?);
        names(frozen.write(0, b"x"), "read-only");
        names(regions[0].read(LEN, &mut [0]), "outside the region");
        names(regions[0].load(LEN - 4), "no aligned word");
        actor.settle(itself)?;
        assert!(regions.iter().chain([&frozen]).all(|region| contents(region) == before));
    }
    assert!(actor.log.put.is_empty() && actor.log.got.is_empty() && actor.log.atomics.is_empty());
    names(actor.grant(&foreign, itself), "another endpoint");
    names(actor.revoke(foreign, Token(0)).map_err(Error::from), "another endpoint");
    names(
        actor.register(PayloadMut::from(vec![0u64; 2]).slice(1..), Rights::ALL).map_err(Error::from),
        "multiple of 8",
    );
    names(RemoteKey::from_bytes(&[0; 15]), "has 16 bytes, not 15");
    actor.finish().0
}

pub fn a_wrong_or_revoked_key_fails_its_connection_alone<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 100_000;
    /// Roles up to here change the key: its secret, its rights, its length. Those after use one that was revoked.
    const FORGERS: usize = 3;
    stage.helpers(|helper| {
        if helper.role == 0 {
            return echo_server(stage, helper);
        }
        let mut actor = stage.actor()?;
        let (peer, mut key) = (actor.connect(&helper.address()?)?, actor.key()?.to_bytes());
        if let Some(&(at, bits)) = [(0, 1), (8, 2), (12, 1)].get(helper.role - 1) {
            key[at] ^= bits;
        }
        // It makes no progress meanwhile, and so still has whatever it was granted.
        helper.channel.send("has the key").and(helper.channel.receive())?;
        let (key, token) = (RemoteKey::from_bytes(&key)?, Some(Token(0)));
        match helper.role {
            4 => actor.get(peer, key.at(0..LEN), vec![0u8; LEN].into(), token)?,
            5 => actor.atomic(peer, key, 0, Atomic::FetchAdd(1), token)?,
            _ => actor.put_and_notify(peer, vec![0u8; LEN].into(), key.at(0..LEN), 1, token)?,
        }
        assert!(actor.settle(peer).is_err());
        let ending = actor.ending(peer);
        let Log { put, got, atomics, .. } = actor.log;
        let results = put.into_iter().map(|(_, done)| (done.result, done.buffer.is_some()));
        let results = results.chain(got.into_iter().map(|(_, done)| (done.result, done.buffer.is_some())));
        let results = Vec::from_iter(results.chain(atomics.into_iter().map(|(_, old)| (old.map(drop), true))));
        assert!(matches!(results[..], [(Err(_), true)]));
        names(ending, "key");
        Ok(())
    });
    let (mut actor, before) = (stage.actor()?, pattern::make(LEN, 1));
    let bystander = stage.spawn_for(&actor, 0)?;
    let unaffected = actor.accept()?;
    for (role, is_pooled) in (1..=6).flat_map(|role| [(role, true), (role, false)]) {
        let mut region = actor.expose(&before, is_pooled, if role == 2 { Rights::READ } else { Rights::ALL })?;
        let mut helper = stage.spawn_for(&actor, role)?;
        let peer = actor.accept()?;
        actor.send_key(peer, &region)?;
        actor.hear(helper.channel())?;
        if role > FORGERS {
            // The same memory is exposed again, under another key.
            let memory = actor.take_back(region)?.expect("no peer was using it");
            region = actor.register(memory.into_mut().unwrap(), Rights::ALL)?;
            actor.grant(&region, unaffected)?;
        }
        helper.channel().send("go")?;
        assert!(actor.ending(peer).is_err());
        helper.join()?;
        assert!(contents(&region) == before && actor.log.messages.is_empty());
        actor.post(unaffected, 2, 100)?;
        assert_eq!(actor.message()?.1, 2);
    }
    actor.close(unaffected);
    actor.ending(unaffected).and(bystander.join())
}

fn put_until_failure<E: Endpoint>(stage: &Stage<E>, helper: &mut Helper, len: usize) -> Result<()> {
    let mut actor = stage.actor()?;
    let (peer, key) = (actor.connect(&helper.address()?)?, actor.key()?);
    let source = actor.expose(&vec![1; len], true, Rights::NONE)?;
    while actor.put(peer, source.at(0..len), key.into(), None).is_ok() && actor.settle(peer).is_ok() {}
    Ok(())
}

pub fn revoked_memory_is_never_written_again<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| put_until_failure(stage, helper, LARGE));
    let mut actor = stage.actor()?;
    for round in 0..12 {
        let (is_pooled, is_stopped, aborts) = (round % 2 == 0, round % 3 != 0, round % 3 == 2);
        let region = actor.expose(&vec![0; LARGE], is_pooled, Rights::WRITE)?;
        let helper = stage.spawn_for(&actor, 1)?;
        let peer = actor.accept()?;
        actor.send_key(peer, &region)?;
        while region.load(0)? == 0 {
            actor.idle(Duration::from_millis(1))?;
        }
        let signal = |signal| if is_stopped { os::signal(helper.id(), signal) } else { Ok(()) };
        signal(libc::SIGSTOP)?;
        actor.revoke(region, Token(round))?;
        if aborts {
            actor.abort(peer);
        } else {
            // Only a peer that is stopped in the middle of its own copy holds it up.
            actor.idle(Duration::from_millis(10))?;
            actor.log.revoked.is_empty().then(|| signal(libc::SIGCONT)).transpose()?;
        }
        actor.until(|log| !log.revoked.is_empty())?;
        let (token, memory) = actor.log.revoked.remove(0);
        assert!(token == Token(round) && (memory.is_some() || (is_pooled && aborts)));
        // If it was given up, the pool must not hand it out again.
        let mut memory =
            memory.map_or_else(|| Buffer::new(LARGE).map(PayloadMut::from), |memory| Ok(memory.into_mut().unwrap()))?;
        memory.fill(2);
        signal(libc::SIGCONT)?;
        assert!(actor.ending(peer).is_err());
        helper.join()?;
        assert!(memory.iter().all(|&byte| byte == 2));
    }
    Ok(())
}

pub fn nothing_lands_after_an_abort_has_been_reported<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 32 << 20;
    stage.helpers(|helper| put_until_failure(stage, helper, LEN));
    let mut actor = stage.actor()?;
    let region = actor.expose(&vec![0; LEN], true, Rights::WRITE)?;
    let helper = stage.spawn_for(&actor, 1)?;
    let peer = actor.accept()?;
    actor.send_key(peer, &region)?;
    while region.load(0)? == 0 {
        actor.step()?;
    }
    actor.abort(peer);
    assert!(actor.ending(peer).is_err());
    region.write(0, &vec![2; LEN])?;
    helper.join()?;
    // Only a peer that has had no processor for a long time makes it give the memory up.
    assert!(actor.take_back(region)?.is_none_or(|memory| memory.iter().all(|&byte| byte == 2)));
    Ok(())
}

pub fn a_revoke_waits_for_local_operations<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|helper| host(stage, helper, 4 * LARGE));
    let mut actor = stage.actor()?;
    let helper = stage.spawn_for(&actor, 1)?;
    let peer = actor.accept()?;
    for key in [actor.key()?, actor.key()?] {
        let region = actor.expose(&vec![0; key.len()], true, Rights::NONE)?;
        actor.get(peer, key.into(), region.at(0..key.len()), None)?;
        pattern::verify(&actor.take_back(region)?.expect("no peer had it"), 0)?;
    }
    actor.finish().0.and(helper.join())
}

pub fn a_killed_target_fails_every_operation<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    const LEN: usize = 8 * LARGE;
    stage.helpers(|helper| host(stage, helper, LEN));
    let mut actor = stage.actor()?;
    let own = actor.expose(&vec![0; LEN], false, Rights::NONE)?;
    for round in 0..6 {
        let helper = stage.spawn_for(&actor, 1)?;
        let (peer, key) = (actor.accept()?, [actor.key()?, actor.key()?][round % 2]);
        // It dies while this thread is copying, if copies are what this transport makes.
        let process = helper.id();
        let killer =
            std::thread::spawn(move || (sleep(Duration::from_millis(20)), os::signal(process, libc::SIGKILL)).1);
        let mut accepted = 0;
        while actor.log.ending(peer).is_none() {
            let token = Some(Token(accepted));
            let outcome = match accepted % 3 {
                0 => actor.put(peer, own.at(0..LEN), key.into(), token).map_err(Error::from),
                1 => actor.get(peer, key.into(), own.at(0..LEN), token).map_err(Error::from),
                _ => actor.atomic(peer, key, 0, Atomic::FetchAdd(1), token),
            };
            accepted += u64::from(outcome.is_ok());
            actor.step()?;
        }
        killer.join().expect("it does not panic")?;
        assert!(actor.ending(peer).is_err());
        let Log { put, got, atomics, .. } = &mut actor.log;
        let tokens =
            put.drain(..).map(|it| it.0).chain(got.drain(..).map(|it| it.0)).chain(atomics.drain(..).map(|it| it.0));
        let mut tokens = Vec::from_iter(tokens.map(|token| token.0));
        tokens.sort_unstable();
        assert!(tokens.into_iter().eq(0..accepted));
    }
    assert!(actor.take_back(own)?.is_some());
    Ok(())
}

pub fn memory_outlives_its_endpoint<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    let mut actor = stage.actor()?;
    let itself = actor.dial(&actor.address().clone())?;
    let [kept, revoked] = [(); 2].map(|()| actor.register(vec![0u64; 2].into(), Rights::ALL).unwrap());
    actor.put(itself, vec![7u64].into(), kept.key().at(8..16), None)?;
    actor.grant(&revoked, itself)?;
    actor.revoke(revoked, Token(3))?;
    let kept = kept.into_memory().expect_err("its endpoint is open");
    let (verdict, log) = actor.finish();
    assert!(matches!(log.revoked[..], [(Token(3), Some(_))]));
    assert_eq!(kept.into_memory().unwrap().into_vec::<u64>().unwrap(), [0, 7]);
    verdict
}

pub fn dropped_regions_leave_nothing_behind<E: Endpoint>(stage: &Stage<E>) -> Result<()> {
    stage.helpers(|_| {
        let mut actor = stage.actor()?;
        let (itself, mut usage) = (actor.dial(&actor.address().clone())?, Vec::new());
        for round in 0..300u64 {
            // The allocator maps each afresh, often where the last was.
            let region = actor.expose(&vec![round as u8; 200_000], round % 2 == 0, Rights::ALL)?;
            let key = actor.grant(&region, itself)?;
            actor.settle(itself)?;
            actor.step()?;
            actor.get(itself, key.at(100_000..200_000), region.at(0..100_000), None)?;
            actor.atomic(itself, key, 0, Atomic::FetchAdd(0), Some(Token(0)))?;
            actor.settle(itself)?;
            assert_eq!(actor.log.atomics.remove(0).1?, u64::from_ne_bytes([round as u8; 8]));
            assert!(contents(&region).iter().all(|&byte| byte == round as u8));
            drop(region);
            actor.settle(itself)?;
            usage.push((meter::descriptors(), meter::memory()));
        }
        assert!(usage[299].0 == usage[99].0 && usage[299].1 < usage[99].1 + (4 << 20), "{:?}", [usage[99], usage[299]]);
        actor.finish().0
    });
    stage.spawn(1)?.join()
}
