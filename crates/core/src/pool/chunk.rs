//! One memfd of the pool, and the counted references to its blocks.

use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};

use super::allocator;
use crate::Result;
use crate::sys::{Descriptor, Mapping};

/// Names a chunk. A process never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChunkId(pub u64);

/// A sealed memfd, mapped and cut into blocks of one size.
///
/// A transport that caches something per chunk holds a `Weak` of it, and looks for dead ones when
/// [`retirements`](super::retirements) changes.
#[derive(Debug)]
pub struct Chunk {
    id: ChunkId,
    file: Descriptor,
    mapping: Mapping,
    block_size: usize,
    /// For each block, its number of references, plus `FORFEIT`.
    references: Box<[AtomicUsize]>,
}

/// Marks a block that a peer may still use. It is never handed out again.
const FORFEIT: usize = 1 << (usize::BITS - 1);

impl Chunk {
    pub(super) fn new(block_size: usize, blocks: usize) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (file, mapping) = Mapping::create(c"nearwire-pool", block_size * blocks)?;
        let references = (0..blocks).map(|_| AtomicUsize::new(0)).collect();
        Ok(Self { id: ChunkId(NEXT.fetch_add(1, Ordering::Relaxed)), file, mapping, block_size, references })
    }

    /// The chunk's name, which is never zero.
    pub fn id(&self) -> ChunkId {
        self.id
    }

    /// The whole chunk's memory.
    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    pub(super) fn block_size(&self) -> usize {
        self.block_size
    }
}

impl AsFd for Chunk {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Chunk {
    /// Frees the pages now, though an idle peer may keep its mapping for long; unless a peer is still using some.
    fn drop(&mut self) {
        if self.references.iter_mut().all(|count| *count.get_mut() & FORFEIT == 0) {
            self.file.discard_contents(self.mapping.size());
        }
        allocator::note_retirement();
    }
}

/// A counted reference to one block. The last one returns the block to the pool.
#[derive(Debug)]
pub(crate) struct Block {
    chunk: Arc<Chunk>,
    index: usize,
}

impl Block {
    /// The first reference to a block that was free.
    pub(super) fn new(chunk: Arc<Chunk>, index: usize) -> Self {
        chunk.references[index].store(1, Ordering::Relaxed);
        Self { chunk, index }
    }

    fn references(&self) -> &AtomicUsize {
        &self.chunk.references[self.index]
    }

    pub(super) fn bytes(&self) -> NonNull<[u8]> {
        self.chunk.mapping.range(self.index * self.chunk.block_size, self.chunk.block_size).expect("a block is inside")
    }

    /// Whether nothing else, in any process, refers to the block.
    pub(super) fn is_unique(&self) -> bool {
        self.references().load(Ordering::Acquire) == 1
    }

    /// The location of `bytes`, which are in this block.
    pub(crate) fn locate(&self, bytes: NonNull<[u8]>) -> Location<'_> {
        Location { block: self, offset: bytes.addr().get() - self.chunk.mapping.address() }
    }
}

impl Clone for Block {
    fn clone(&self) -> Self {
        // The `Arc` aborts long before the count could reach `FORFEIT`.
        let chunk = Arc::clone(&self.chunk);
        self.references().fetch_add(1, Ordering::Relaxed);
        Self { chunk, index: self.index }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let before = self.references().fetch_sub(1, Ordering::Release);
        if before & !FORFEIT == 1 && !self.chunk.file.is_inherited() {
            fence(Ordering::Acquire);
            allocator::release(&self.chunk, (before & FORFEIT == 0).then_some(self.index));
        }
    }
}

/// Where a payload's bytes are in the pool.
#[derive(Clone, Copy, Debug)]
pub struct Location<'a> {
    block: &'a Block,
    offset: usize,
}

impl<'a> Location<'a> {
    /// The chunk that holds the bytes.
    pub fn chunk(self) -> &'a Arc<Chunk> {
        &self.block.chunk
    }

    /// Where in the chunk they start.
    pub fn offset(self) -> usize {
        self.offset
    }

    /// Whether the chunk is the parent's, in a forked child. Its bytes are then private zeros, and cannot be shared.
    pub fn is_inherited(self) -> bool {
        self.block.chunk.file.is_inherited()
    }

    /// Gives the block up for good, because a peer that can no longer be heard may still use it.
    ///
    /// Nothing leaks: the chunk retires once its other blocks are free, and the kernel frees it with its last mapping.
    pub fn forfeit(self) {
        self.block.references().fetch_or(FORFEIT, Ordering::Relaxed);
    }
}
