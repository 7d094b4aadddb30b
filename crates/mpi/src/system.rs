//! What the library needs of libc.

#![expect(unsafe_code, reason = "system calls")]

use std::ffi::c_int;
use std::time::Duration;

/// Ends the process with its output flushed. Its exit handlers do not run, since one might call MPI and wait for other ranks.
pub(crate) fn exit(status: c_int) -> ! {
    // SAFETY: null stands for all streams.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}

/// The resolution of the clock behind `Instant`.
pub(crate) fn clock_tick() -> Duration {
    let mut tick = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `tick`.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC, &mut tick) };
    Duration::new(tick.tv_sec as u64, tick.tv_nsec as u32)
}
