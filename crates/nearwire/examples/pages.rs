//! Moves the scattered pages of a request out of the application's own mmap, into the free pages of another's cache.
//!
//! `cargo run --release --example pages [TRANSPORT]`

use std::io::Write;
use std::time::{Duration, Instant};
use std::{env, thread};

use memmap2::MmapMut;
use nearwire::{
    Address, Config, Endpoint, Error, Layout, Operations, PayloadMut, RemoteKey, Result, Rights, Token, from_fn,
};

const PAGE: usize = 16 << 10;
/// Each layer of a cache has this many pages, and a request has the same few in every layer.
const PAGES: usize = 64;
const LAYERS: usize = 16;
const CACHE: usize = LAYERS * PAGES * PAGE;
const REQUEST: u64 = 42;
const DEADLINE: Duration = Duration::from_secs(30);

fn in_layer(layer: usize, pages: &[u8]) -> impl Iterator<Item = usize> {
    pages.iter().map(move |&page| (layer * PAGES + usize::from(page)) * PAGE)
}

fn produce(config: &Config, consumer: &Address) -> Result<()> {
    let (mut cache, own_pages) = (MmapMut::map_anon(CACHE)?, [40, 3, 4, 17, 62, 9]);
    for layer in 0..LAYERS {
        for (nth, at) in in_layer(layer, &own_pages).enumerate() {
            cache[at..at + PAGE].fill((layer * own_pages.len() + nth) as u8);
        }
    }
    let mut endpoint = nearwire::open(config)?;
    let cache = endpoint.register(PayloadMut::from_owner(cache), Rights::NONE)?;
    let (peer, deadline) = (endpoint.connect(consumer)?, Instant::now() + DEADLINE);
    let time_left = || deadline.checked_duration_since(Instant::now()).ok_or_else(|| Error::other("too late"));

    // The consumer answers with its cache's key, and the pages that are to be filled.
    endpoint.send(peer, REQUEST, &[own_pages.len() as u8])?;
    let mut answer = Vec::new();
    while answer.is_empty() {
        endpoint.wait(&mut from_fn(|_, message| Ok(answer.write_all(&message)?)), Some(time_left()?))?;
    }
    let (key, their_pages) = answer.split_at(RemoteKey::BYTES);
    let (key, mut quiet) = (RemoteKey::from_bytes(key)?, from_fn(|_, _| Ok(())));

    // Every layer is in flight at once. The notification of the last vouches for all.
    for layer in 0..LAYERS {
        while !endpoint.has_room(peer) {
            endpoint.wait(&mut quiet, Some(time_left()?))?;
        }
        let from = cache.at(Layout::indexed(PAGE, in_layer(layer, &own_pages))?);
        let to = key.at(Layout::indexed(PAGE, in_layer(layer, their_pages))?);
        if layer + 1 < LAYERS {
            endpoint.put(peer, from, to, None)?;
        } else {
            endpoint.put_and_notify(peer, from, to, REQUEST, Some(Token(REQUEST)))?;
        }
    }
    // It waits for the puts, and aborts them at the deadline. Either way, nothing touches the mmap afterwards.
    let outcome = endpoint.shutdown(&mut quiet, time_left().unwrap_or_default());
    let cache = cache.into_memory().ok().and_then(|memory| memory.into_owner::<MmapMut>().ok());
    assert!(cache.is_some_and(|cache| cache.len() == CACHE));
    outcome
}

fn consume(mut endpoint: impl Endpoint) -> Result<()> {
    let memory = endpoint.alloc(CACHE)?;
    let cache = endpoint.register(memory.into(), Rights::WRITE)?;
    let (mut pages, mut is_filled) = (Vec::new(), false);
    while !is_filled {
        let mut serve = from_fn(|ops, message| {
            // A notification is an empty message.
            is_filled = message.is_empty();
            let &[count] = &*message else { return Ok(()) };
            pages = Vec::from_iter((0..count).map(|nth| nth * 23 % PAGES as u8));
            let key = ops.grant(&cache, message.from)?;
            ops.send(message.from, message.tag, &[&key.to_bytes()[..], &pages].concat())
        });
        endpoint.wait(&mut serve, None)?;
    }
    let mut page = vec![0; PAGE];
    for (nth, at) in (0..LAYERS).flat_map(|layer| in_layer(layer, &pages)).enumerate() {
        cache.read(at, &mut page)?;
        assert!(page.iter().all(|&byte| byte == nth as u8));
    }
    println!("request {REQUEST}: {} pages of {PAGE} bytes are in place", LAYERS * pages.len());
    endpoint.shutdown(&mut from_fn(|_, _| Ok(())), DEADLINE)
}

fn main() -> Result<()> {
    let config = Config::transport(&env::args().nth(1).unwrap_or("shm".into()));
    let endpoint = nearwire::open(&config)?;
    let address = endpoint.address().clone();
    let consumer = thread::spawn(move || consume(endpoint));
    produce(&config, &address)?;
    consumer.join().expect("the consumer panicked")
}
