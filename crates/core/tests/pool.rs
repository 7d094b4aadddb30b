//! Buffers and payloads.

use std::sync::Arc;

use nearwire_core::{Buffer, Bytes, Error, Payload, PayloadMut};

#[test]
fn live_buffers_never_overlap() {
    let churn = |seed: u64| {
        let (mut rng, mut live) = (fastrand::Rng::with_seed(seed), Vec::<(u8, Buffer)>::new());
        for _ in 0..3000 {
            let (mark, bits) = (rng.u8(..), rng.u32(..18));
            let mut buffer = Buffer::new(rng.usize(..1 << bits)).unwrap();
            assert_eq!(buffer.as_ptr().addr() % 64, 0);
            buffer.fill(mark);
            live.push((mark, buffer));
            if live.len() > 100 {
                let (mark, buffer) = live.swap_remove(rng.usize(..100));
                assert!(buffer.iter().all(|&byte| byte == mark));
            }
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|seed| drop(scope.spawn(move || churn(seed)))));
}

#[test]
fn a_frozen_buffer_thaws_only_when_nothing_else_has_it() {
    let mut buffer = Buffer::new(10).unwrap();
    buffer.copy_from_slice(b"0123456789");
    buffer.truncate(8);
    let frozen = buffer.freeze();
    let slice = Payload::from(frozen.slice(2..)).slice(..=2);
    assert_eq!(*slice, *b"234");
    let frozen = frozen.thaw().unwrap_err();
    drop(slice);
    assert_eq!(*frozen.thaw().unwrap(), *b"01234567");
}

#[test]
fn a_forfeited_block_is_not_handed_out_again_and_its_chunk_retires() {
    // No other test uses this size.
    const LEN: usize = 300 << 10;
    let (keeper, lost) = (Buffer::new(LEN).unwrap(), Payload::from(Buffer::new(LEN).unwrap()));
    let (address, chunk) = (lost.as_ptr(), Arc::downgrade(lost.location().unwrap().chunk()));
    lost.location().unwrap().forfeit();
    drop(lost);
    let later: Vec<_> = (0..8).map(|_| Buffer::new(LEN).unwrap()).collect();
    assert!(later.iter().all(|buffer| buffer.as_ptr() != address));
    drop((keeper, later));
    assert_eq!(chunk.strong_count(), 0);
}

#[test]
fn more_than_the_host_has_is_refused() {
    for len in [1 << 60, usize::MAX] {
        assert!(matches!(Buffer::new(len), Err(Error::TooLarge { .. })));
    }
}

#[test]
fn a_payload_gives_back_just_what_it_was_made_from() {
    let mut into = PayloadMut::from(vec![0u32; 3]).slice(4..8);
    into.fill(0xff);
    let into = into.into_vec::<i32>().unwrap_err().into_buffer().unwrap_err();
    assert_eq!(into.into_vec::<u32>().unwrap(), [0, u32::MAX, 0]);

    let mut array = PayloadMut::from_owner([0u8; 4]);
    array[1] = 1;
    assert_eq!(array.into_owner::<Vec<u8>>().unwrap_err().into_owner::<[u8; 4]>().unwrap(), [0, 1, 0, 0]);
}

#[test]
fn an_owner_lives_as_long_as_its_last_bytes() {
    let owner: Arc<[u8]> = Arc::from(&b"hello"[..]);
    let bytes = Bytes::from(Payload::from_owner(Arc::clone(&owner)).slice(1..));
    let again = Bytes::from(Payload::from(bytes.clone()).slice(1..));
    drop(bytes);
    assert_eq!((&again[..], Arc::strong_count(&owner)), (&b"llo"[..], 2));
    drop(again);
    assert_eq!(Arc::strong_count(&owner), 1);
}

#[test]
fn short_copies_are_exact() {
    let from: Vec<u8> = (1..=80).collect();
    for len in 0..80 {
        let mut to = [0; 80];
        nearwire_core::provider::copy(&mut to[..len], &from[..len]);
        assert!(to[..len] == from[..len] && to[len..].iter().all(|&byte| byte == 0));
    }
}
