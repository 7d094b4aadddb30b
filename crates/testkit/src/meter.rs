//! What a process uses: allocations, memory, descriptors and processor time.

#![expect(unsafe_code, reason = "an allocator, and a system call")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

static HEAP: AtomicUsize = AtomicUsize::new(0);

/// The system's allocator, counted.
#[derive(Debug)]
pub struct Counting;

// SAFETY: it passes every call on unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        counted(layout, unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        counted(layout, unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn counted(layout: Layout, pointer: *mut u8) -> *mut u8 {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
    HEAP.fetch_add(if pointer.is_null() { 0 } else { layout.size() }, Ordering::Relaxed);
    pointer
}

/// How often this thread has allocated, if [`Counting`] is the global allocator.
pub fn allocations() -> u64 {
    ALLOCATIONS.get()
}

/// The bytes allocated through [`Counting`], plus the shared memory that this process has touched.
pub fn memory() -> usize {
    HEAP.load(Ordering::Relaxed) + status("RssShmem")
}

/// A size in `/proc/self/status`, in bytes.
pub fn status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").expect("/proc is mounted");
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).expect("the field exists");
    line.trim().trim_end_matches(" kB").parse::<usize>().expect("the field is a size") << 10
}

/// How many descriptors are open.
pub fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").expect("/proc is mounted").count()
}

/// How many mappings have `name` in their name.
pub fn mappings(name: &str) -> usize {
    fs::read_to_string("/proc/self/maps").expect("/proc is mounted").lines().filter(|line| line.contains(name)).count()
}

/// The processor time that this thread has used.
pub fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
