//! Hardships that a test can bring on its own processes.

#![expect(unsafe_code, reason = "system calls")]

use std::net::TcpStream;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use nearwire_core::sys::check;
use nearwire_core::{Address, Place};
use socket2::Socket;

use crate::actor::PATIENCE;

/// A limit on this process.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// `RLIMIT_NOFILE`.
    Descriptors,
    /// `RLIMIT_AS`.
    Addresses,
    /// `RLIMIT_MEMLOCK`.
    LockedMemory,
}

/// Sets a soft limit, or with `None` raises it as far as it goes.
pub fn set_limit(which: Limit, value: Option<usize>) -> io::Result<()> {
    let resource = match which {
        Limit::Descriptors => libc::RLIMIT_NOFILE,
        Limit::Addresses => libc::RLIMIT_AS,
        Limit::LockedMemory => libc::RLIMIT_MEMLOCK,
    };
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both pointers are to a live `rlimit`.
    unsafe {
        check(libc::getrlimit(resource, &mut limit))?;
        limit.rlim_cur = value.map_or(limit.rlim_max, |value| value as u64);
        check(libc::setrlimit(resource, &limit)).map(drop)
    }
}

/// Makes one system call fail with `errno` in this thread from now on, as a container's seccomp profile does.
pub fn deny(call: libc::c_long, errno: i32) -> io::Result<()> {
    let instruction = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | errno.cast_unsigned(), 0),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program and its instructions outlive the call, which copies them.
    unsafe {
        check(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
        check(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program)).map(drop)
    }
}

/// Makes a process that runs as root an ordinary user's, with no capabilities.
pub fn become_nobody() -> io::Result<()> {
    // SAFETY: takes no pointers.
    check(unsafe { libc::setuid(65534) }).map(drop)
}

/// Runs a shell script, such as one that sets up a test's own network.
///
/// # Panics
///
/// If any command in it fails.
#[track_caller]
pub fn shell(script: &str) {
    let status = Command::new("sh").args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]).status();
    assert!(status.is_ok_and(|status| status.success()), "this failed: {script}");
}

/// Gives a signal the action that it has in a C program. Rust's runtime ignores SIGPIPE.
pub fn default_action(signal: i32) {
    // SAFETY: it installs no handler.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Interrupts this thread every few dozen microseconds from now on, as a profiler might. Call it only in a helper.
pub fn pester() {
    extern "C" fn ignore(_: i32) {}
    // SAFETY: the handler does nothing, and an action is valid with its other fields zero.
    let thread = unsafe {
        let action = libc::sigaction { sa_sigaction: ignore as *const () as usize, ..std::mem::zeroed() };
        libc::sigaction(libc::SIGUSR1, &action, std::ptr::null_mut());
        libc::gettid()
    };
    std::thread::spawn(move || {
        loop {
            // SAFETY: takes no pointers.
            unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), thread, libc::SIGUSR1) };
            std::thread::sleep(Duration::from_micros(30));
        }
    });
}

/// Other descriptors for this process's sockets, so that a test can meddle with those of its endpoints.
pub fn own_sockets() -> Vec<Socket> {
    let entries = Vec::from_iter(fs::read_dir("/proc/self/fd").expect("/proc is mounted").flatten());
    let sockets = entries
        .iter()
        .filter(|it| fs::read_link(it.path()).is_ok_and(|to| to.to_string_lossy().starts_with("socket:")));
    let duplicate = |number| {
        // SAFETY: it takes no pointers, and returns a new descriptor or fails.
        unsafe { check(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0)).ok().map(|new| Socket::from_raw_fd(new)) }
    };
    sockets.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter_map(duplicate).collect()
}

/// Sets an option at the socket level.
pub fn set_option(socket: BorrowedFd<'_>, name: i32, value: i32) -> io::Result<()> {
    // SAFETY: the pointer is to a live integer of the size given.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, (&raw const value).cast(), 4) })
        .map(drop)
}

/// Sends a signal to a helper.
pub fn signal(process: u32, signal: i32) -> io::Result<()> {
    // SAFETY: takes no pointers.
    check(unsafe { libc::kill(process.cast_signed(), signal) }).map(drop)
}

/// A forked child.
#[derive(Debug)]
pub struct Child(libc::pid_t);

/// Runs `work` in a forked child. Call it only in a helper, where no other thread is doing anything.
pub fn fork(work: impl FnOnce()) -> io::Result<Child> {
    // SAFETY: a helper's only other thread waits for this one, and holds no lock. The child never returns.
    unsafe {
        match check(libc::fork())? {
            0 => libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into()),
            child => Ok(Child(child)),
        }
    }
}

impl Child {
    /// Waits for the child, and says whether its work ended with no panic or signal.
    pub fn succeeded(self) -> io::Result<bool> {
        let mut status = 0;
        // SAFETY: the pointer is to a live integer.
        check(unsafe { libc::waitpid(self.0, &mut status, 0) }).map(|_| status == 0)
    }
}

/// Whether a descriptor becomes readable within `limit`.
pub fn is_readable(descriptor: BorrowedFd<'_>, limit: Duration) -> io::Result<bool> {
    let mut watched = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one live `pollfd`.
    check(unsafe { libc::poll(&mut watched, 1, limit.as_millis() as i32) }).map(|ready| ready > 0)
}

/// A bare connection to the control socket of one of the test's endpoints.
pub fn call(address: &Address) -> io::Result<Socket> {
    let socket: Socket = match address.place() {
        Place::Name(name) => {
            UnixStream::connect_addr(&SocketAddr::from_abstract_name(format!("nearwire/{name}"))?)?.into()
        }
        Place::Path(path) => UnixStream::connect(path)?.into(),
        Place::Net(addresses) => TcpStream::connect(&addresses[..])?.into(),
        _ => return Err(io::ErrorKind::Unsupported.into()),
    };
    socket.set_read_timeout(Some(PATIENCE))?;
    Ok(socket)
}
