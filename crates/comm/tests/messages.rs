//! Point-to-point messages, requests, and communicators made from others.

use std::cell::Cell;
use std::rc::Rc;

use nearwire_comm::*;
use nearwire_core::{Config, Counter, Error, Key, Result};
use nearwire_shm::ShmEndpoint;
use nearwire_testkit::{names, pattern};

const LARGE: usize = (1 << 20) + 13;

fn on(ranks: usize, work: impl Fn(&Comm<ShmEndpoint>) -> Result<()> + Sync) -> Result<()> {
    let config = Config::default().with_key(Key::random()?);
    threads(ranks, || nearwire_shm::open(&config), work).map(drop)
}

#[test]
fn messages_match_in_order_whichever_comes_first() -> Result<()> {
    const LENS: [usize; 7] = [0, 9, 33, LARGE, 20_000, 32 << 10, 40_000];
    on(2, |world| {
        for is_posted_first in [true, false] {
            if world.rank() == 0 {
                is_posted_first.then(|| world.barrier()).transpose()?;
                let send = |(nth, len): (u32, usize)| if nth % 3 == 2 { Comm::isend_sync } else { Comm::isend }(world, 1, nth % 2, pattern::make(len, nth.into()));
                let sends = (0..).zip(LENS).map(send).collect::<Result<Vec<_>>>()?;
                (!is_posted_first).then(|| world.barrier()).transpose()?;
                world.wait_all(sends)?;
                continue;
            }
            (!is_posted_first).then(|| world.barrier()).transpose()?;
            // The odd ones by their tag, and then the rest by none.
            let order = [1, 3, 5, 0, 2, 4, 6];
            let post = |nth: usize| {
                world.irecv(
                    if nth > 2 { 0.into() } else { Any },
                    if nth % 2 == 1 { 1.into() } else { Any },
                    vec![0u8; LARGE],
                )
            };
            let receives = order.into_iter().map(post).collect::<Result<Vec<_>>>()?;
            is_posted_first.then(|| world.barrier()).transpose()?;
            for (nth, (status, bytes)) in order.into_iter().zip(world.wait_all(receives)?) {
                assert_eq!(status, Status { rank: 0, tag: nth as u32 % 2, bytes: LENS[nth] });
                pattern::verify(&bytes[..status.bytes], nth as u64)?;
            }
        }
        Ok(())
    })
}

#[test]
fn ten_thousand_receives_or_messages_match_in_any_order() -> Result<()> {
    const COUNT: u32 = 10_000;
    on(2, |world| {
        if world.rank() == 0 {
            world.barrier()?;
            (0..2 * COUNT).rev().try_for_each(|tag| world.send(1, tag, &[tag]))?;
            return world.barrier();
        }
        let posted = (0..COUNT).map(|tag| world.irecv(Any, tag, vec![0u32])).collect::<Result<Vec<_>>>()?;
        world.barrier().and(world.barrier())?;
        assert!(world.wait_all(posted)?.into_iter().map(|(_, data)| data[0]).eq(0..COUNT));
        (COUNT..2 * COUNT).try_for_each(|tag| world.recv_vec::<u32>(0, tag).map(|(_, data)| assert_eq!(data, [tag])))
    })
}

#[test]
fn past_its_budget_a_sender_sends_only_envelopes() -> Result<()> {
    const COUNT: u64 = 500;
    on(2, |world| {
        if world.rank() == 0 {
            let sends =
                (0..COUNT).map(|nth| world.isend(1, 0, pattern::make(30_000, nth))).collect::<Result<Vec<_>>>()?;
            world.barrier()?;
            assert!((10..40).contains(&world.test_some(&sends).len()));
            return world.barrier().and(world.wait_all(sends).map(drop));
        }
        world.barrier().and(world.barrier())?;
        assert!(world.stats().total(Counter::ReceivedBytes) < 1_200_000);
        (0..COUNT).try_for_each(|nth| pattern::verify(&world.recv_vec(0, 0)?.1, nth))
    })
}

#[test]
fn a_synchronous_send_waits_for_its_receive_and_a_probe_is_none() -> Result<()> {
    on(2, |world| {
        if world.rank() == 0 {
            let send = world.isend_sync(1, 4, vec![1.5f64; 3])?;
            world.barrier()?;
            assert!(!send.test());
            return world.barrier().and(send.wait().map(drop));
        }
        assert_eq!(world.probe(Any, Any)?.count::<f64>(), Some(3));
        assert_eq!((world.try_probe(0, 5)?, world.try_probe(0, 4)?.map(|it| it.bytes)), (None, Some(24)));
        world.barrier().and(world.barrier())?;
        assert_eq!(world.try_probe(Any, Any)?.map(|it| it.tag), Some(4), "collectives are not seen");
        world.recv_vec::<f64>(0, 4).map(|(_, data)| assert_eq!(data, [1.5; 3]))
    })
}

#[test]
fn mistakes_are_named_and_spoil_nothing() -> Result<()> {
    on(2, |world| {
        names(world.send(2, 0, &[0u8]), "no rank 2 among 2");
        names(world.recv(0, MAX_TAG + 1, &mut [0u8]), "tag");
        if world.rank() == 0 {
            world.send(1, 0, &[0u8; 9]).and(world.send_sync(1, 0, &[0u8; 9])).and(world.send(1, 0, &[0u8; 7]))?;
            assert!(matches!(world.send(1, 0, &vec![0u8; LARGE]), Err(Error::Declined)));
            return world.send(1, MAX_TAG, &[5u32]);
        }
        (0..2).for_each(|_| names(world.recv(0, 0, &mut [0u8; 8]), "9 bytes exceeds the receive buffer"));
        names(world.recv(0, 0, &mut [0u32; 2]), "not made of elements of 4 bytes");
        names(world.recv(0, 0, &mut vec![0u8; LARGE - 1]), "exceeds the receive buffer");
        assert_eq!(world.recv(0, Any, &mut [0u32; 2])?, Status { rank: 0, tag: MAX_TAG, bytes: 4 });
        Ok(())
    })
}

#[test]
fn requests_may_be_dropped_or_forgotten() -> Result<()> {
    on(2, |world| {
        if world.rank() == 0 {
            world.barrier()?;
            drop(world.isend(1, 0, pattern::make(LARGE, 0))?);
            std::mem::forget(world.isend(1, 1, pattern::make(LARGE, 1))?);
            let data = pattern::make(LARGE, 2);
            return world.scope(|scope| scope.send(1, 2, &data).map(std::mem::forget));
        }
        drop(world.irecv(0, 0, vec![0u8; LARGE])?);
        std::mem::forget(world.irecv(0, 9, vec![0u8; 8])?);
        let mut room = vec![0; LARGE];
        names(world.scope(|scope| scope.recv(0, 0, &mut room).and(scope.send(7, 0, &[0u8])).map(drop)), "no rank 7");
        world.barrier()?;
        world.scope(|scope| scope.recv(0, 2, &mut room).map(std::mem::forget))?;
        pattern::verify(&room, 2)?;
        (0..2).try_for_each(|tag| pattern::verify(&world.recv_vec(0, tag)?.1, tag.into()))
    })
}

#[test]
fn any_and_some_find_the_requests_that_are_over() -> Result<()> {
    on(3, |world| {
        if world.rank() > 0 {
            return world.recv(0, 0, &mut [0u8; 0]).and_then(|_| world.send(0, 0, &[world.rank()]));
        }
        let mut rooms = [[0usize]; 2];
        let [first, second] = &mut rooms;
        world.scope(|scope| {
            let mut receives = vec![scope.recv(1, 0, first)?, scope.recv(2, 0, second)?];
            assert!(world.test_any(&receives).is_none() && !world.test_all(&receives));
            let send = scope.send_sync(2, 0, &[0u8; 0])?;
            assert_eq!(world.wait_any(&[&receives[0] as &dyn Pending, &send]), Some(1));
            assert_eq!(world.wait_some(&receives), [1]);
            assert_eq!(receives.remove(1).wait()?.1, [2]);
            world.send(1, 0, &[0u8; 0])
        })?;
        assert_eq!((rooms, world.wait_any(&[] as &[&dyn Pending])), ([[1], [2]], None));
        Ok(())
    })
}

#[test]
fn communicators_keep_their_messages_apart() -> Result<()> {
    on(6, |world| {
        let (rank, twin) = (world.rank(), world.duplicate()?);
        let reversed = world.split(0, -(rank as i64))?.unwrap();
        let half = world.split((rank > 0).then_some(rank as u32 % 2), 0)?;
        let pair = world.create(&world.group().include([4, 1])?)?;
        let likenesses = [world, &twin, &reversed, &world.alone()].map(|other| world.compare(other));
        assert_eq!(likenesses, [Likeness::Identical, Likeness::Congruent, Likeness::Similar, Likeness::Unequal]);
        assert_eq!(
            (reversed.rank(), pair.as_ref().map(Comm::rank)),
            (5 - rank, [4, 1].iter().position(|&it| it == rank))
        );
        assert_eq!(half.as_ref().map(Comm::size), (rank > 0).then_some(2 + rank % 2));
        names(world.group().include([1, 1]), "twice");

        let all = Vec::from_iter(
            [Some(world), Some(&twin), Some(&reversed), half.as_ref(), pair.as_ref()].into_iter().enumerate(),
        );
        let all = Vec::from_iter(all.into_iter().filter_map(|(nth, comm)| Some((nth, comm?))));
        all.iter().try_for_each(|(nth, comm)| comm.send((comm.rank() + 1) % comm.size(), 0, &[*nth]))?;
        for (nth, comm) in all.iter().rev() {
            let (status, data) = comm.recv_vec::<usize>(Any, Any)?;
            assert_eq!(((status.rank + 1) % comm.size(), data), (comm.rank(), vec![*nth]));
        }
        // Past the contexts whose tags are short on the wire.
        (0..40).try_for_each(|_| world.duplicate()?.once(|| rank + 7).map(|made| assert_eq!(made, 7)))
    })
}

#[test]
fn a_grid_knows_its_neighbours() -> Result<()> {
    on(7, |world| {
        names(world.cart(&[4, 2], &[true; 2]), "from 1 to 7 ranks");
        assert_eq!(world.cart_rank(&[2, 3], &[false, true])?, (world.rank() < 6).then_some(world.rank()));
        let Some(grid) = world.cart(&[2, 3], &[false, true])? else { return Ok(()) };
        let (y, x) = (grid.rank() / 3, grid.rank() % 3);
        assert_eq!((grid.coords(), grid.rank_at(&[y as isize, x as isize - 6])), (vec![y, x], Some(grid.rank())));
        assert_eq!(grid.shift(0, 1), if y == 0 { (None, Some(x + 3)) } else { (Some(x), None) });
        assert_eq!(grid.shift(1, 1), (Some(3 * y + (x + 2) % 3), Some(3 * y + (x + 1) % 3)));
        let (row, mut sum) = (grid.sub(&[false, true])?, [grid.rank()]);
        row.allreduce_in_place(&mut sum, Sum)?;
        assert_eq!((row.dims(), row.periodic(), row.rank(), sum), (&[3][..], &[true][..], x, [3 + 9 * y]));
        Ok(())
    })
}

#[test]
fn each_reduction_does_what_it_says() -> Result<()> {
    on(3, |world| {
        fn all<T: Element>(world: &Comm<ShmEndpoint>, each: [T; 3], reduction: impl Reduction<T>) -> T {
            let mut value = [each[world.rank()]];
            world.allreduce_in_place(&mut value, reduction).map(|()| value[0]).unwrap()
        }
        let numbers = [6u8, 0, 252];
        assert_eq!([all(world, numbers, Sum), all(world, numbers, Min), all(world, numbers, Max)], [2, 0, 252]);
        assert_eq!([all(world, numbers, And), all(world, numbers, Or), all(world, numbers, Xor)], [0, 1, 0]);
        assert_eq!(
            [all(world, [7, 14, 6], BitAnd), all(world, numbers, BitOr), all(world, numbers, BitXor)],
            [6, 254, 250]
        );
        assert_eq!([all(world, [1.5, -2.0, 4.0], Product), all(world, [f64::NAN, 2.0, 1.0], Min)], [-12.0, 1.0]);
        assert!(bool::from(all(world, [true, true, true].map(Flag::from), Xor)));
        let located = [(f32::NAN, 0), (2.0, 9), (2.0, 4)].map(|(value, at)| Located { value, at });
        assert_eq!([all(world, located, MinAt).at, all(world, located, MaxAt).at], [4, 4]);
        assert_eq!(all(world, [1, 2, 3], |lower: i32, _| lower), 1);
        Ok(())
    })
}

#[test]
fn calls_are_profiled_and_their_errors_observed() -> Result<()> {
    on(1, |world| {
        let (mut comm, seen) = (world.duplicate()?, Rc::new(Cell::new(0)));
        let counter = Rc::clone(&seen);
        comm.set_on_error(OnError::Call(Rc::new(move |name, _| {
            counter.set(counter.get() + usize::from(name == "send"))
        })));
        world.start_profile();
        assert!(comm.duplicate()?.send(1, 0, &[0u8]).is_err() && world.send(1, 0, &[0u8]).is_err());
        let profile = world.take_profile();
        assert_eq!((seen.get(), profile.0["send"].count), (1, 2));
        assert!(profile.to_string().contains("send") && !processor_name()?.is_empty());
        Ok(())
    })
}

#[test]
fn a_shift_stops_at_an_edge_that_does_not_wrap() -> Result<()> {
    on(3, |world| {
        let (line, mut into) = (world.cart(&[3], &[false])?.expect("it has every rank"), [9]);
        let status = line.send_recv_shift(0, 1, 0, &[world.rank()], &mut into)?;
        assert_eq!((status.is_some(), into[0]), [(false, 9), (true, 0), (true, 1)][world.rank()]);
        Ok(())
    })
}

#[test]
fn a_first_send_to_a_busy_rank_is_not_over_and_holds_up_nothing_else() -> Result<()> {
    let busy = std::sync::Barrier::new(2);
    // The barrier at the start does not connect ranks 0 and 3.
    on(8, |world| match world.rank() {
        0 => {
            busy.wait();
            let request = world.isend(3, 0, vec![7u8])?;
            world.recv(1, 0, &mut [0u8])?;
            assert!(!request.test());
            busy.wait();
            request.wait().map(drop)
        }
        1 => world.send(0, 0, &[0u8]),
        3 => {
            busy.wait();
            busy.wait();
            world.recv(0, 0, &mut [0u8]).map(drop)
        }
        _ => Ok(()),
    })
}
