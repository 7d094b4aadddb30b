//! Bounces a message between two threads, and prints the time that it takes one way.
//!
//! `cargo run --release --example pingpong [TRANSPORT]`

use std::time::Instant;
use std::{env, thread};

use nearwire::{Config, Endpoint, Operations, Result, from_fn};

const TRIPS: u64 = 100_000;

fn main() -> Result<()> {
    let config = Config::transport(&env::args().nth(1).unwrap_or("shm".into()));
    let (mut ping, mut pong) = (nearwire::open(&config)?, nearwire::open(&config)?);
    let address = pong.address().clone();

    let echo = thread::spawn(move || -> Result<()> {
        let mut last = 0;
        while last < TRIPS {
            let mut reply = from_fn(|ops, message| {
                last = message.tag;
                ops.send(message.from, message.tag, &message)
            });
            pong.wait(&mut reply, None)?;
        }
        Ok(())
    });

    let peer = ping.connect(&address)?;
    let start = Instant::now();
    for trip in 1..=TRIPS {
        ping.send(peer, trip, b"ping")?;
        let mut answered = false;
        while !answered {
            let mut listen = from_fn(|_, message| {
                answered = message.tag == trip;
                Ok(())
            });
            ping.wait(&mut listen, None)?;
        }
    }
    println!("{:?} one way", start.elapsed() / (2 * TRIPS as u32));
    drop(ping);
    echo.join().expect("the other thread panicked")
}
