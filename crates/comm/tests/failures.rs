//! Ranks that die, panic, leave or disagree.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use nearwire_comm::*;
use nearwire_core::{Address, Config, Endpoint, Error, Key, Result};
use nearwire_shm::ShmEndpoint;
use nearwire_testkit::names;

fn on<T: Send>(ranks: usize, work: impl Fn(&Comm<ShmEndpoint>) -> Result<T> + Sync) -> Result<Vec<T>> {
    let config = Config::default().with_key(Key::random()?);
    threads(ranks, || nearwire_shm::open(&config), work)
}

/// Reduces until that fails. Every result before must be right.
fn reduce_until_failure(world: &Comm<impl Endpoint>, count: usize, mut between: impl FnMut(usize)) -> Error {
    let size = world.size();
    for round in 0.. {
        let mut data = vec![world.rank() + round; count];
        match world.allreduce_in_place(&mut data, Sum) {
            Ok(()) => assert!(data.iter().all(|&sum| sum == size * round + size * (size - 1) / 2)),
            Err(error) => return error,
        }
        between(round);
    }
    unreachable!()
}

nearwire_testkit::scenarios!(nearwire_shm::open; cases: no_survivor_of_a_killed_rank_hangs);

mod cases {
    use super::*;

    pub(crate) fn no_survivor_of_a_killed_rank_hangs(stage: &nearwire_testkit::Stage<ShmEndpoint>) -> Result<()> {
        const RANKS: usize = 7;
        stage.helpers(|helper| {
            let endpoint = nearwire_shm::open(&stage.config())?;
            helper.channel.send(&endpoint.address().to_string())?;
            let count = helper.channel.receive()?.parse().unwrap();
            let addresses = (0..RANKS).map(|_| helper.address()).collect::<Result<Vec<_>>>()?;
            let world = Comm::world(endpoint, helper.role, addresses)?;
            world.barrier()?;
            let error = reduce_until_failure(&world, count, |round| {
                (round == 3).then(|| helper.channel.send("running")).map_or((), drop)
            });
            assert!(world.barrier().is_err() && world.recv(Any, Any, &mut [0u8]).is_err());
            // Its own communicator does not have the dead rank. It stays, so that its end tells nobody anything.
            world.alone().barrier().and(helper.channel.send(&error.to_string()))?;
            helper.channel.receive().map(drop)
        });
        for (victim, count) in [(0, 1), (3, 100_000), (6, 3000)] {
            let mut ranks = (0..RANKS).map(|rank| stage.spawn(rank)).collect::<Result<Vec<_>>>()?;
            let addresses = ranks.iter_mut().map(|rank| rank.channel().receive()).collect::<Result<Vec<_>>>()?;
            for rank in &mut ranks {
                [count.to_string()].iter().chain(&addresses).try_for_each(|line| rank.channel().send(line))?;
            }
            ranks.iter_mut().try_for_each(|rank| rank.channel().receive().map(drop))?;
            drop(ranks.remove(victim));
            for survivor in &mut ranks {
                let error = survivor.channel().receive()?;
                assert!(error.starts_with("rank "), "{error}");
            }
            ranks.iter_mut().try_for_each(|rank| rank.channel().send("leave"))?;
            ranks.into_iter().try_for_each(|rank| rank.join())?;
        }
        Ok(())
    }
}

#[test]
fn a_panic_in_one_rank_ends_the_others_with_an_error() {
    let (failed, started) = (AtomicUsize::new(0), Barrier::new(5));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        on(5, |world| {
            let mut room = vec![0u8; 100_000];
            started.wait();
            if world.rank() == 2 {
                return world.scope(|scope| scope.recv(0, 0, &mut room).map(|_| panic!("on purpose")));
            }
            names(world.recv(Any, Any, &mut room), "rank 2: it has failed");
            failed.fetch_add(1, Ordering::Relaxed);
            Ok(())
        })
    }));
    assert_eq!((outcome.unwrap_err().downcast_ref(), failed.into_inner()), (Some(&"on purpose"), 4));
}

#[test]
fn an_error_in_one_rank_ends_the_others_and_is_the_one_returned() {
    names(
        on(4, |world| if world.rank() == 3 { Err(Error::other("no input")) } else { world.recv(Any, 0, &mut [0u8]) }),
        "no input",
    );
    names(on(0, |_| Ok(())), "at least one rank");
}

#[test]
fn ranks_that_disagree_on_a_size_all_get_an_error() {
    type Call = fn(&Comm<ShmEndpoint>, usize) -> Result<()>;
    let calls: [Call; 8] = [
        |world, len| world.broadcast(1, &mut vec![0u8; len * world.size()]),
        |world, len| world.gather(1, &vec![0u8; len], &mut vec![0; len * world.size()]),
        |world, len| world.scatter(1, &vec![0u8; len * world.size()], &mut vec![0; len]),
        |world, len| world.allgather_in_place(&mut vec![0u8; len * world.size()]),
        |world, len| world.all_to_all_in_place(&mut vec![0u8; len * world.size()]),
        |world, len| world.reduce_in_place(1, &mut vec![0u8; len], Sum),
        |world, len| world.allreduce_in_place(&mut vec![0u8; len], Sum),
        |world, len| world.scan_in_place(&mut vec![0u8; len], Sum),
    ];
    for (nth, call) in calls.into_iter().enumerate() {
        // Some of these choose other algorithms than the rest do.
        for (odd_one, own, usual) in [(0, 9, 8), (1, 0, 8), (5, 8, 100_000), (2, 100_000, 8), (4, 100_001, 100_000)] {
            let errors = on(6, |world| {
                let comm = world.duplicate()?;
                let outcome =
                    call(&comm, if comm.rank() == odd_one { own } else { usual }).and_then(|()| comm.barrier());
                // Other communicators are not affected.
                world.barrier().map(|()| outcome.unwrap_err().to_string())
            });
            let errors = errors.unwrap_or_else(|error| panic!("call {nth}, {own} against {usual}: {error}"));
            assert!(errors.iter().all(|error| error.contains("disagree")), "call {nth}: {errors:?}");
        }
    }
}

#[test]
fn a_rank_that_has_left_is_not_waited_for() -> Result<()> {
    on(3, |world| {
        if world.rank() > 0 {
            return world.send(0, 1, &[world.rank()]);
        }
        (1..3).for_each(|rank| names(world.recv(rank, 0, &mut [0u8]), &format!("rank {rank}: it has left")));
        names(world.recv(Any, 0, &mut [0u8]), "every other rank has left");
        (1..3).try_for_each(|rank| world.recv_vec::<usize>(rank, 1).map(|(_, data)| assert_eq!(data, [rank])))
    })?;
    let unwanted = |world: &Comm<ShmEndpoint>| world.send(1, 0, &[0u8]).and_then(|()| world.barrier());
    names(on(2, unwanted), "rank 1 has left with messages not received: 2, the first from rank 0 with tag 0");
    Ok(())
}

#[test]
fn a_rank_that_is_not_there_is_named() -> Result<()> {
    let endpoint = nearwire_shm::open(&Config::default().with_key(Key::random()?))?;
    let addresses: [Address; 2] = [endpoint.address().clone(), "shm://nobody-listens-here".parse()?];
    names(Comm::world(endpoint, 0, addresses)?.barrier(), "rank 1: it cannot be reached");
    Ok(())
}

#[test]
fn a_receive_from_any_source_ends_although_no_rank_is_left_to_pass_the_news_on() {
    // The barrier at the start does not connect ranks 0 and 3.
    for (has_failed, is_watched, words) in [(true, true, "no result"), (false, false, "every other rank has left")] {
        let left = Barrier::new(2);
        let outcome = on(8, |world| match world.rank() {
            0 => {
                for rank in (2..8).filter(|&rank| rank != 3) {
                    names(world.recv(rank, 0, &mut [0u8]), "left");
                }
                left.wait();
                world.recv(Any, 0, &mut [0u8]).map(drop)
            }
            1 if is_watched => world.recv(0, 0, &mut [0u8]).map(drop),
            3 => {
                left.wait();
                if has_failed { Err(Error::other("no result")) } else { Ok(()) }
            }
            _ => Ok(()),
        });
        names(outcome, words);
    }
}

#[test]
fn news_reaches_a_rank_that_is_dialled_later() -> Result<()> {
    on(8, |world| {
        let pair = world.split([0, 3].contains(&world.rank()).then_some(0), 0)?;
        match (world.rank(), pair) {
            (0, Some(pair)) => {
                (1..8).filter(|&rank| rank != 3).for_each(|rank| names(world.recv(rank, 0, &mut [0u8]), "left"));
                names(pair.broadcast(9, &mut [0u8]), "9");
                world.recv(3, 0, &mut [0u8]).map(drop)
            }
            (_, Some(pair)) => {
                names(pair.recv(Any, 0, &mut [0u8]), "its broadcast failed");
                world.send(0, 0, &[0u8])
            }
            _ => Ok(()),
        }
    })
    .map(drop)
}

#[test]
fn a_cancelled_send_fails_the_receive_that_it_matches() -> Result<()> {
    for len in [1, 100_000] {
        on(2, |world| {
            let mut data = vec![7u8; len];
            if world.rank() == 0 {
                names(world.scope(|scope| scope.send_sync(1, 0, &data).and(Err::<(), _>(Error::other("why")))), "why");
                return world.barrier().and_then(|()| world.send_sync(1, 0, &data));
            }
            world.barrier()?;
            names(world.recv(0, 0, &mut data), "cancelled");
            world.recv(0, 0, &mut data).map(drop)
        })?;
    }
    Ok(())
}

#[test]
fn the_messages_of_a_dropped_communicator_hold_up_no_sender() {
    let outcome = on(2, |world| {
        // Together they are several times the sender's budget.
        for _ in 0..200 {
            let comm = world.duplicate()?;
            (world.rank() == 0).then(|| comm.send(1, 0, &[0u8; 30_000])).transpose()?;
        }
        world.barrier()
    });
    names(outcome, "not received: 200");
}
