//! Keeping a panic from freeing memory that is in use.

/// Runs `work`, and aborts the process if that unwinds. It is for when an endpoint may have borrowed memory meanwhile.
#[inline(always)]
pub fn without_unwinding<T>(work: impl FnOnce() -> T) -> T {
    struct Guard;

    impl Drop for Guard {
        fn drop(&mut self) {
            std::process::abort();
        }
    }

    let guard = Guard;
    let outcome = work();
    std::mem::forget(guard);
    outcome
}
