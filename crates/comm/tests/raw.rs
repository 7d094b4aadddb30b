//! Non-blocking operations on memory that the caller vouches for.

#![expect(unsafe_code, reason = "the calls under test are unsafe")]

use std::sync::Barrier;

use nearwire_comm::{Any, Comm, Status, Wanted, threads};
use nearwire_core::{Config, Error, Key, Result};
use nearwire_shm::ShmEndpoint;

fn on_two(work: impl Fn(&Comm<ShmEndpoint>) -> Result<()> + Sync) -> Result<()> {
    let config = Config::default().with_key(Key::random()?);
    threads(2, || nearwire_shm::open(&config), work).map(drop)
}

#[test]
fn a_send_leaves_with_no_further_call_even_after_a_stream() -> Result<()> {
    const STREAM: usize = 100;
    let computing = Barrier::new(2);
    on_two(|world| {
        if world.rank() == 1 {
            (0..STREAM + 2).try_for_each(|_| world.recv(0, 0, &mut [0u8; 5]).map(drop))?;
            computing.wait();
            return Ok(());
        }
        // SAFETY: the bytes are static.
        let start = |count| (0..count).map(|_| unsafe { world.send_raw(1, 0, b"hello") }).collect();
        let finish = |requests: Vec<Option<_>>| {
            requests.into_iter().flatten().try_for_each(|it| world.finish_raw(it).map(drop)).inspect(|()| world.push())
        };
        finish(start(STREAM))?;
        let halo = start(2);
        computing.wait();
        finish(halo)
    })
}

#[test]
fn a_receive_is_matched_or_cancelled() -> Result<()> {
    on_two(|world| {
        let (other, mut rooms) = (1 - world.rank(), [[0; 4]; 2]);
        // SAFETY: the rooms are next used once both are finished, and live until then.
        let start = |tag: u32| unsafe { world.recv_raw(Any, Wanted::Only(tag), &mut rooms[tag as usize]) };
        let requests = [0, 1].map(start);
        world.send(other, 1, b"abc").unwrap();
        assert_eq!(world.wait_any(&requests), Some(1));
        world.cancel_raw(&requests[0]);
        let [cancelled, matched] = requests.map(|request| world.finish_raw(request));
        assert!(matches!(cancelled, Err(Error::Cancelled)));
        assert_eq!((matched?, rooms), (Status { rank: other, tag: 1, bytes: 3 }, [[0; 4], *b"abc\0"]));
        Ok(())
    })
}
