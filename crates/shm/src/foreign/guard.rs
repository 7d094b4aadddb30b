//! Turns a SIGBUS on a peer's memory into an error.
//!
//! The peer can end at any moment, so checking first would be a race. Nor can the handler map zeros over the fault and go
//! on: XPMEM kills a process that tampers with an attachment. So it abandons the copy, and resumes at the guard.

#![expect(unsafe_code, reason = "a signal handler that changes where its thread goes on")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};
use std::{io, mem};

use nearwire_core::sys::check;

/// Where a thread goes on after a fault among the guarded bytes. The assembly knows the first two fields.
#[repr(C)]
struct Landing {
    resume_at: usize,
    stack: usize,
    guarded: NonNull<[u8]>,
}

thread_local! {
    static LANDING: Cell<*const Landing> = const { Cell::new(ptr::null()) };
}

/// What SIGBUS did before.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Installs the handler, once.
pub(super) fn install() -> io::Result<()> {
    static INSTALLED: OnceLock<bool> = OnceLock::new();
    // SAFETY: zero is valid for an action, and the call only fills it in.
    let install = || unsafe {
        let mut previous = mem::zeroed();
        check(libc::sigaction(libc::SIGBUS, ptr::null(), &mut previous)).is_ok()
            && take_over(PREVIOUS.get_or_init(|| previous))
    };
    let works = *INSTALLED.get_or_init(|| machine::can_resume() && install());
    works
        .then_some(())
        .ok_or_else(|| io::Error::other("SIGBUS cannot be handled on this processor, or with a shadow stack"))
}

/// The handler runs as the previous one expects to, since it may call that.
fn take_over(previous: &libc::sigaction) -> bool {
    let sa_flags = libc::SA_SIGINFO | previous.sa_flags & (libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_NODEFER);
    let action = libc::sigaction { sa_sigaction: on_signal as *const () as usize, sa_flags, ..*previous };
    // SAFETY: the handler takes the arguments that the flags ask for.
    unsafe { libc::sigaction(libc::SIGBUS, &action, ptr::null_mut()) == 0 }
}

/// Runs `work`, and returns nothing if that raised SIGBUS on the `guarded` bytes.
///
/// # Safety
///
/// The handler is [installed](install). While `work` touches those bytes it holds no lock, and has nothing that must be
/// dropped: its frames are left as `longjmp` would leave them. It does not unwind.
pub(super) unsafe fn run<T, F: FnOnce() -> T>(guarded: NonNull<[u8]>, work: F) -> Option<T> {
    extern "C" fn call<T, F: FnOnce() -> T>(job: *mut c_void) {
        // SAFETY: it is the pair below, whose work is taken only here.
        let (work, outcome) = unsafe { &mut *job.cast::<(ManuallyDrop<F>, Option<T>)>() };
        // SAFETY: as above.
        let result = unsafe { ManuallyDrop::take(work) }();
        // To the compiler a copy cannot fail, so it might otherwise note the success first.
        compiler_fence(Ordering::SeqCst);
        *outcome = Some(result);
    }

    let (mut job, mut landing) = ((ManuallyDrop::new(work), None), Landing { resume_at: 0, stack: 0, guarded });
    let landing = &raw mut landing;
    let outer = LANDING.replace(landing);
    // SAFETY: both outlive the call.
    unsafe { machine::call(call::<T, F>, (&raw mut job).cast(), landing) };
    LANDING.set(outer);
    job.1
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a live description and context. A landing is live while it is this thread's, and is filled in
    // before anything touches its bytes. The previous action is called as its flags say.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let is_guarded =
            |it: &&Landing| (*info).si_addr().addr().wrapping_sub(it.guarded.addr().get()) < it.guarded.len();
        if let Some(landing) = LANDING.get().as_ref().filter(|_| is_fault).filter(is_guarded) {
            return machine::resume(&mut *context.cast(), landing);
        }
        let Some(previous) = PREVIOUS.get() else { return };
        match previous.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler => {
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                // One that takes only the first argument ignores the others.
                mem::transmute::<usize, extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(handler)(
                    signal, info, context,
                );
                // Rust's own handler steps aside, so that a fault is fatal when it recurs. A signal that was sent will not.
                if !is_fault {
                    take_over(previous);
                }
            }
        }
    }
}

/// `call` notes a landing just after a call to `work`, with every register that the compiler may keep saved or given up.
/// `resume` has an interrupted thread go on there.
#[cfg(target_arch = "x86_64")]
mod machine {
    use super::{Landing, c_void};

    /// Not if there is a shadow stack, which would be left with the abandoned frames.
    pub(super) fn can_resume() -> bool {
        let mut pointer = 0usize;
        // SAFETY: it reads the shadow stack's pointer, and does nothing if there is none.
        unsafe { std::arch::asm!("rdsspq {}", inout(reg) pointer, options(nomem, nostack)) };
        pointer == 0
    }

    pub(super) unsafe fn call(work: extern "C" fn(*mut c_void), job: *mut c_void, landing: *mut Landing) {
        // SAFETY: either way to the label has the same stack, which two pushes keep aligned.
        unsafe {
            std::arch::asm!(
                "push rbx", "push rbp",
                "lea rax, [rip + 2f]", "mov [rdx], rax", "mov [rdx + 8], rsp",
                "call rsi",
                "2:", "cld", "pop rbp", "pop rbx",
                in("rdi") job, in("rsi") work, in("rdx") landing,
                out("r12") _, out("r13") _, out("r14") _, out("r15") _,
                clobber_abi("C"),
            );
        }
    }

    pub(super) fn resume(context: &mut libc::ucontext_t, landing: &Landing) {
        context.uc_mcontext.gregs[libc::REG_RIP as usize] = landing.resume_at as _;
        context.uc_mcontext.gregs[libc::REG_RSP as usize] = landing.stack as _;
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    use super::{Landing, c_void};

    /// Not if there is a guarded control stack, which would be left with the abandoned frames.
    pub(super) fn can_resume() -> bool {
        let mut lacking = 1usize;
        // SAFETY: it is `chkfeat`, which clears the bit if there is one, and is a no-op on older processors.
        unsafe { std::arch::asm!("hint #40", inout("x16") lacking, options(nomem, nostack)) };
        lacking == 1
    }

    pub(super) unsafe fn call(work: extern "C" fn(*mut c_void), job: *mut c_void, landing: *mut Landing) {
        // SAFETY: either way to the label has the same stack.
        unsafe {
            std::arch::asm!(
                "stp x19, x29, [sp, #-16]!",
                "adr x9, 2f", "mov x10, sp", "stp x9, x10, [x2]",
                "blr x1",
                "2:", "ldp x19, x29, [sp], #16",
                in("x0") job, in("x1") work, in("x2") landing,
                out("x20") _, out("x21") _, out("x22") _, out("x23") _, out("x24") _,
                out("x25") _, out("x26") _, out("x27") _, out("x28") _,
                clobber_abi("C"),
            );
        }
    }

    pub(super) fn resume(context: &mut libc::ucontext_t, landing: &Landing) {
        (context.uc_mcontext.pc, context.uc_mcontext.sp) = (landing.resume_at as _, landing.stack as _);
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod machine {
    use super::{Landing, c_void};

    pub(super) fn can_resume() -> bool {
        false
    }

    pub(super) unsafe fn call(_: extern "C" fn(*mut c_void), _: *mut c_void, _: *mut Landing) {
        unreachable!("the handler cannot be installed")
    }

    pub(super) fn resume(_: &mut libc::ucontext_t, _: &Landing) {}
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use nearwire_core::provider::Area;
    use nearwire_core::{Atomic, Layout, Level};

    use super::*;

    const LEN: usize = 1 << 20;

    /// A mapping of a file that has since lost its second half.
    fn truncated() -> NonNull<[u8]> {
        let file = tempfile::tempfile().unwrap();
        file.set_len(LEN as u64).unwrap();
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), LEN, protection, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        assert_ne!(start, libc::MAP_FAILED);
        file.set_len(LEN as u64 / 2).unwrap();
        NonNull::slice_from_raw_parts(NonNull::new(start.cast()).unwrap(), LEN)
    }

    #[test]
    fn a_fault_in_any_kind_of_copy_is_an_error() {
        install().unwrap();
        let attempts = || {
            let (bytes, mut own) = (truncated(), vec![7u8; LEN]);
            // SAFETY: the mapping is never unmapped, and nothing refers to it.
            let theirs = unsafe { Area::from_raw(bytes, true) };
            for (chunk, reach) in [8, 100, 5000, LEN / 4].into_iter().flat_map(|it| [(it, LEN / 2), (it, LEN)]) {
                let layout =
                    Layout::strided(0, chunk, [Level::new(reach / chunk / 2, 2 * chunk.cast_signed())]).unwrap();
                let (far, near) = (theirs.select(&layout).unwrap(), Area::from(&mut own[..]).select(&layout).unwrap());
                // SAFETY: the handler is installed, and these own nothing.
                let outcomes = unsafe {
                    let word = theirs.word(reach - 8).unwrap();
                    let add = run(bytes, || Atomic::FetchAdd(0).apply(word)).map(drop);
                    [
                        run(bytes, || near.copy_to(far, 0..layout.len())),
                        run(bytes, || far.copy_to(near, 0..layout.len())),
                        add,
                    ]
                };
                assert_eq!(outcomes, [(reach < LEN).then_some(()); 3]);
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(attempts))));
    }

    /// The test starts itself again for each case, since some are fatal and the handler is installed only once.
    #[test]
    fn other_signals_go_where_they_went_before() {
        const CASE: &str = "NEARWIRE_TEST_SIGBUS";
        extern "C" fn leave(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
            // SAFETY: the description is live, and `_exit` may be called here.
            unsafe { libc::_exit(if (*info).si_code > 0 { 41 } else { 42 }) }
        }
        let Ok(case) = std::env::var(CASE) else {
            let (fatal, test) =
                ((None, Some(libc::SIGBUS)), "foreign::guard::tests::other_signals_go_where_they_went_before");
            let [handled, sent, survived] = [41, 42, 0].map(|code| (Some(code), None));
            let cases =
                [("own fault", handled), ("own kill", sent), ("ignored kill", survived), ("rust kill", survived)];
            for (case, ending) in cases
                .into_iter()
                .chain(["default fault", "default kill", "ignored fault", "rust fault"].map(|it| (it, fatal)))
            {
                let mut again = Command::new(std::env::current_exe().unwrap());
                let status = again.args([test, "--exact"]).env(CASE, case).output().unwrap().status;
                assert_eq!((status.code(), status.signal()), ending, "{case}");
            }
            return;
        };
        let (before, cause) = case.split_once(' ').unwrap();
        let (guarded, other) = (truncated(), truncated());
        // SAFETY: zero is valid for an action, and the read is of a mapping.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            let sa_sigaction = match before {
                "own" => leave as *const () as usize,
                "ignored" => libc::SIG_IGN,
                _ => libc::SIG_DFL,
            };
            let action = libc::sigaction { sa_sigaction, sa_flags: libc::SA_SIGINFO, ..mem::zeroed() };
            (before != "rust").then(|| libc::sigaction(libc::SIGBUS, &action, ptr::null_mut()));
            install().unwrap();
            let stray = || {
                if cause == "kill" {
                    libc::raise(libc::SIGBUS)
                } else {
                    other.cast::<i32>().byte_add(LEN - 4).read_volatile()
                }
            };
            assert_eq!(run(guarded, stray), Some(0));
            assert_eq!(
                run(guarded, || guarded.cast::<u8>().add(LEN - 1).read_volatile()),
                None,
                "it is still on guard"
            );
        }
    }
}
