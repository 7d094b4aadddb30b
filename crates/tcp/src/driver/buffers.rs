//! The buffers that the kernel chooses from when it receives, and the ring through which it is given them.

#![expect(unsafe_code, reason = "memory that is shared with the kernel")]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::Submitter;
use io_uring::types::BufRingEntry;
use nearwire_core::sys::Mapping;
use nearwire_core::{Error, Result};

pub(super) const GROUP: u16 = 0;
/// Enough for hundreds of peers to be heard between two looks. A page that is never filled is never there.
const COUNT: usize = 512;
const SIZE: usize = 4 << 10;
/// The ring comes first, and fills whole pages of any size.
const RING: usize = 64 << 10;

/// It must outlive every receive that may use it.
pub(super) struct Buffers {
    memory: Arc<Mapping>,
    tail: u16,
}

/// A buffer that the kernel has filled, and does not touch until it is [given back](Buffers::give).
#[derive(Debug)]
pub(crate) struct Filled {
    bytes: NonNull<[u8]>,
    id: u16,
    _memory: Arc<Mapping>,
}

// SAFETY: the mapping keeps the bytes in place on any thread.
unsafe impl Send for Filled {}

impl AsRef<[u8]> for Filled {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        // SAFETY: see the type.
        unsafe { self.bytes.as_ref() }
    }
}

impl Buffers {
    pub(super) fn new(ring: &Submitter<'_>) -> Result<Self> {
        let (_, memory) = Mapping::create(c"nearwire-tcp", RING + COUNT * SIZE)?;
        // SAFETY: the memory is page-aligned, and the kernel pins the ring's part of it.
        let registered = unsafe { ring.register_buf_ring_with_flags(memory.address() as u64, COUNT as u16, GROUP, 0) };
        registered.map_err(|e| Error::system("give io_uring a ring of buffers, which needs Linux 5.19", e))?;
        let mut buffers = Self { memory: Arc::new(memory), tail: 0 };
        (0..COUNT as u16).for_each(|id| buffers.provide(id));
        Ok(buffers)
    }

    /// # Safety
    ///
    /// A completion has just named this buffer.
    #[inline]
    pub(super) unsafe fn take(&self, id: u16, len: usize) -> Filled {
        let bytes = self.memory.range(RING + usize::from(id) * SIZE, len).expect("the kernel names its own buffers");
        Filled { bytes, id, _memory: Arc::clone(&self.memory) }
    }

    #[inline]
    pub(super) fn give(&mut self, buffer: Filled) {
        self.provide(buffer.id);
    }

    #[inline]
    fn provide(&mut self, id: u16) {
        let entries = self.memory.range(0, RING).expect("the ring is inside").cast::<BufRingEntry>();
        // SAFETY: there are as many entries as buffers, so the kernel is not reading this one. The tail overlays a field
        // of the first that no setter touches, and only this side writes it.
        unsafe {
            let entry = entries.add(usize::from(self.tail) % COUNT).as_mut();
            entry.set_addr((self.memory.address() + RING + usize::from(id) * SIZE) as u64);
            entry.set_len(SIZE as u32);
            entry.set_bid(id);
            self.tail = self.tail.wrapping_add(1);
            AtomicU16::from_ptr(BufRingEntry::tail(entries.as_ptr()).cast_mut()).store(self.tail, Ordering::Release);
        }
    }
}
