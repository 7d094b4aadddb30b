//! Which block goes to whom, when the pool grows, and when it shrinks.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::chunk::{Block, Chunk};
use crate::sys::{self, PerProcess};
use crate::{Error, Result};

/// One cache line, so that neighbours never share one.
const MIN_BLOCK: usize = 64;
/// Chunks of one block size start here and double, so that a large pool takes few descriptors.
const MIN_CHUNK: usize = 2 << 20;
const MAX_CHUNK: usize = 1 << 30;
/// Empty chunks are kept up to this total, since a fresh page costs more than copying it does. It holds one message of
/// the default `max_message`.
const MAX_IDLE: usize = 256 << 20;

static POOL: PerProcess<Mutex<Pool>> = PerProcess::new();
static GROWTHS: AtomicU64 = AtomicU64::new(0);
static RETIREMENTS: AtomicU64 = AtomicU64::new(0);

/// How many times the pool had no free block, and grew.
pub fn growths() -> u64 {
    GROWTHS.load(Ordering::Relaxed)
}

/// How many chunks have gone. When this changes, a transport drops what it has cached for them.
#[inline]
pub fn retirements() -> u64 {
    RETIREMENTS.load(Ordering::Acquire)
}

pub(super) fn note_retirement() {
    RETIREMENTS.fetch_add(1, Ordering::Release);
}

struct Pool {
    /// By the logarithm of the block size, oldest first.
    classes: [Vec<Stock>; usize::BITS as usize],
    /// The size of all chunks with no block in use.
    idle: usize,
    /// Counts the times that a chunk fell idle.
    clock: u64,
}

impl Default for Pool {
    fn default() -> Self {
        Self { classes: std::array::from_fn(|_| Vec::new()), idle: 0, clock: 0 }
    }
}

/// A chunk, and which of its blocks are free.
struct Stock {
    chunk: Arc<Chunk>,
    /// Returned blocks, the warmest last.
    free: Vec<usize>,
    /// Blocks from here on were never used.
    fresh: usize,
    in_use: usize,
    idle_since: u64,
}

impl Stock {
    fn size(&self) -> usize {
        self.chunk.mapping().size()
    }

    fn take(&mut self) -> Option<usize> {
        self.free.pop().or_else(|| {
            let index = self.fresh;
            (index < self.size() / self.chunk.block_size()).then(|| {
                self.fresh += 1;
                index
            })
        })
    }
}

/// A block of at least `len` bytes. Rounding up costs only addresses: a page that is never touched is never there.
pub(super) fn allocate(len: usize) -> Result<Block> {
    if len > MAX_CHUNK && len as u64 > sys::total_memory() {
        let (limit, name) = (sys::total_memory() as usize, "this host's memory and swap");
        return Err(Error::TooLarge { len, limit, name, cure: "use several shorter buffers" });
    }
    let block_size = len.max(MIN_BLOCK).next_power_of_two();
    let pool = &mut *sys::lock(POOL.get());
    let class = block_size.ilog2() as usize;
    let found = pool.classes[class].iter_mut().enumerate().find_map(|(at, stock)| Some((at, stock.take()?)));
    let (at, index) = match found {
        Some(found) => found,
        None => pool.grow(block_size)?,
    };
    let stock = &mut pool.classes[class][at];
    if stock.in_use == 0 {
        pool.idle -= stock.size();
    }
    stock.in_use += 1;
    Ok(Block::new(Arc::clone(&stock.chunk), index))
}

/// Notes that a block of `chunk` is no longer in use. With no `index`, it was forfeited.
pub(super) fn release(chunk: &Arc<Chunk>, index: Option<usize>) {
    let pool = &mut *sys::lock(POOL.get());
    let class = &mut pool.classes[chunk.block_size().ilog2() as usize];
    let at = class.iter().position(|stock| Arc::ptr_eq(&stock.chunk, chunk)).expect("a chunk in use is in the pool");
    let stock = &mut class[at];
    stock.free.extend(index);
    stock.in_use -= 1;
    if stock.in_use > 0 {
        return;
    }
    if stock.free.len() < stock.fresh || stock.size() > MAX_IDLE {
        class.remove(at);
        return;
    }
    pool.clock += 1;
    pool.idle += stock.size();
    stock.idle_since = pool.clock;
    pool.shrink_to(MAX_IDLE);
}

impl Pool {
    /// Adds a chunk, and takes its first block.
    fn grow(&mut self, block_size: usize) -> Result<(usize, usize)> {
        let class = block_size.ilog2() as usize;
        let so_far: usize = self.classes[class].iter().map(Stock::size).sum();
        let blocks = (so_far.clamp(MIN_CHUNK, MAX_CHUNK) / block_size).max(1);
        // Short of addresses or descriptors, give back what is idle and ask for no more than is needed.
        let chunk = Chunk::new(block_size, blocks).or_else(|_| {
            self.shrink_to(0);
            Chunk::new(block_size, (MIN_CHUNK / block_size).max(1))
        })?;
        GROWTHS.fetch_add(1, Ordering::Relaxed);
        self.idle += chunk.mapping().size();
        let class = &mut self.classes[class];
        class.push(Stock { chunk: Arc::new(chunk), free: Vec::new(), fresh: 1, in_use: 0, idle_since: 0 });
        Ok((class.len() - 1, 0))
    }

    /// Retires idle chunks, the longest idle first.
    fn shrink_to(&mut self, limit: usize) {
        while self.idle > limit {
            let all = self
                .classes
                .iter()
                .enumerate()
                .flat_map(|(class, stocks)| stocks.iter().enumerate().map(move |(at, stock)| (class, at, stock)));
            let oldest = all.filter(|(.., stock)| stock.in_use == 0).min_by_key(|(.., stock)| stock.idle_since);
            let (class, at, _) = oldest.expect("idle bytes are in an idle chunk");
            self.idle -= self.classes[class].remove(at).size();
        }
    }
}
