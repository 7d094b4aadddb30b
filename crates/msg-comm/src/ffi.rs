//! The four functions of `msg_comm.h`, whose rules their callers keep. A panic in one aborts the process.

#![expect(unsafe_code, reason = "the boundary with C")]

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;
use std::time::Instant;
use std::{process, ptr};

use nearwire_core::{Error, Result};

use crate::run::{Call, Run};

type Transfer = unsafe extern "C" fn(*mut u8, c_int, c_int, *mut MsgComm);

#[repr(C)]
struct MsgComm {
    driver: *mut Run,
    send_fn: Option<Transfer>,
    recv_fn: Option<Transfer>,
    finish_fn: Option<unsafe extern "C" fn(*mut MsgComm)>,
}

/// The contract has no way to return an error, and a figure after one would be wrong.
fn or_exit<T>(outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|error| {
        eprintln!("msg_comm: {error}");
        process::exit(1)
    })
}

fn present<T>(value: Option<T>, otherwise: &str) -> T {
    or_exit(value.ok_or_else(|| Error::invalid(otherwise)))
}

/// # Safety
///
/// `comm` is null or has been started, and the result is not used once C has been called.
unsafe fn run_of<'a>(comm: *mut MsgComm) -> &'a mut Run {
    // SAFETY: the caller's promise. The driver is null once the suite is over.
    present(unsafe { comm.as_ref().and_then(|comm| comm.driver.as_mut()) }, "no test is running on this msg_comm")
}

/// Makes the calls that are due, unless that is being done further up the stack.
///
/// # Safety
///
/// `comm` has been started.
unsafe fn call_back(comm: *mut MsgComm) {
    // SAFETY: the run is looked up anew after each callback, and its buffers last until they are completed. It came from a
    // box, which nothing can reach after the swap.
    unsafe {
        if std::mem::replace(&mut run_of(comm).is_calling, true) {
            return;
        }
        let other = 1 - run_of(comm).rank as c_int;
        while let Some(call) = run_of(comm).next_call() {
            let (function, bytes) = match call {
                Call::Send(data) => (present((*comm).send_fn, "send_fn is null"), data),
                Call::Recv(hint) => (present((*comm).recv_fn, "recv_fn is null"), hint),
                Call::Finish => {
                    or_exit(Box::from_raw(ptr::replace(&raw mut (*comm).driver, ptr::null_mut())).print());
                    return present((*comm).finish_fn, "finish_fn is null")(comm);
                }
            };
            function(bytes.cast(), bytes.len() as c_int, other, comm);
        }
        run_of(comm).is_calling = false;
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn msg_comm_test(comm: *mut MsgComm, desc: *const c_char, my_rank: c_int, verbose: c_int) {
    let rank = present(usize::try_from(my_rank).ok(), "my_rank must be 0 or 1");
    // SAFETY: each pointer is null or valid. The driver is only written, since it may not be initialised.
    unsafe {
        let description = if desc.is_null() { c"msg_comm" } else { CStr::from_ptr(desc) }.to_string_lossy();
        let run = or_exit(Run::start(rank, description.into_owned(), verbose != 0));
        (*present(ptr::NonNull::new(comm), "comm is null").as_ptr()).driver = Box::into_raw(Box::new(run));
        call_back(comm);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn msg_send_complete(comm: *mut MsgComm, data: *const u8, _len: c_int) {
    // SAFETY: the header's rules.
    unsafe {
        or_exit(run_of(comm).send_complete(data));
        call_back(comm);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn msg_recv_complete(comm: *mut MsgComm, data: *const u8, len: c_int) {
    let len = present(usize::try_from(len).ok(), "a message has a negative length");
    let bytes = ptr::slice_from_raw_parts(if len == 0 { ptr::dangling() } else { data }, len);
    // SAFETY: the header's rules. The bytes are lent for this call.
    unsafe {
        let run = run_of(comm);
        let elsewhere = (!run.is_hint(bytes)).then(|| present(bytes.as_ref(), "a message is at a null pointer"));
        or_exit(run.recv_complete(elsewhere));
        call_back(comm);
    }
}

#[unsafe(no_mangle)]
extern "C" fn msg_timer() -> f64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_secs_f64()
}
