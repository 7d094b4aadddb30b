//! Publishes each frame to several subscribers from one buffer. A slow one misses frames, and holds up nobody.
//!
//! `cargo run --release --example fanout [TRANSPORT]`

use std::time::Duration;
use std::{env, thread};

use nearwire::{Address, Config, Endpoint, Operations, Result, Token, from_fn};

const FRAMES: u64 = 200;
const FRAME: usize = 256 << 10;
/// A subscriber that is this far behind is passed over.
const MAX_BEHIND: u64 = 8 * FRAME as u64;

fn publish(config: &Config, subscribers: &[Address]) -> Result<()> {
    let mut endpoint = nearwire::open(config)?;
    let peers = subscribers.iter().map(|address| endpoint.connect(address)).collect::<Result<Vec<_>>>()?;
    let mut nothing_to_hear = from_fn(|_, _| Ok(()));
    for number in 0..FRAMES {
        let mut frame = endpoint.alloc(FRAME)?;
        frame.fill(number as u8);
        let frame = frame.freeze();
        for &peer in &peers {
            if endpoint.peer(peer).is_some_and(|info| info.queued_bytes < MAX_BEHIND) && endpoint.has_room(peer) {
                endpoint.send_owned(peer, number, frame.clone().into(), Token(number))?;
            }
        }
        thread::sleep(Duration::from_millis(1));
        endpoint.progress(&mut nothing_to_hear)?;
    }
    endpoint.shutdown(&mut nothing_to_hear, Duration::from_secs(60))
}

fn subscribe(mut endpoint: impl Endpoint, work: Duration) -> Result<()> {
    let (mut frames, mut publisher) = (0, None);
    while publisher.is_none_or(|peer| endpoint.peer(peer).is_some()) {
        let mut watch = from_fn(|_, frame| {
            assert!(frame.iter().all(|&byte| byte == frame.tag as u8));
            (frames, publisher) = (frames + 1, Some(frame.from));
            thread::sleep(work);
            Ok(())
        });
        endpoint.wait(&mut watch, None)?;
    }
    println!("a subscriber that needs {work:?} a frame saw {frames} of {FRAMES}");
    Ok(())
}

fn main() -> Result<()> {
    let config = Config::transport(&env::args().nth(1).unwrap_or("shm".into()));
    let (mut addresses, mut threads) = (Vec::new(), Vec::new());
    for milliseconds in [0, 0, 20] {
        let endpoint = nearwire::open(&config)?;
        addresses.push(endpoint.address().clone());
        threads.push(thread::spawn(move || subscribe(endpoint, Duration::from_millis(milliseconds))));
    }
    publish(&config, &addresses)?;
    threads.into_iter().try_for_each(|thread| thread.join().expect("a subscriber panicked"))
}
