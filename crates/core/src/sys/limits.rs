//! The process's limits, and naming the one behind a failed system call.

use std::{fs, io};

/// The soft limit on a resource. Its type differs between C libraries.
macro_rules! soft_limit {
    ($resource:ident) => {{
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the pointer is to a live `rlimit`.
        unsafe { libc::getrlimit(libc::$resource, &mut limit) };
        limit.rlim_cur
    }};
}

/// Which limit explains `error`, its value, and how to raise it.
pub(crate) fn limit_behind(error: &io::Error) -> Option<String> {
    Some(match error.raw_os_error()? {
        libc::EMFILE | libc::ETOOMANYREFS => {
            let limit = soft_limit!(RLIMIT_NOFILE);
            format!("RLIMIT_NOFILE is {limit} and each peer needs about 4 descriptors: raise it with `ulimit -n`")
        }
        libc::ENFILE => "the host is out of descriptors: raise the fs.file-max sysctl".to_owned(),
        libc::EFBIG => {
            format!("RLIMIT_FSIZE is {} bytes and applies to memfds: raise it with `ulimit -f`", file_size())
        }
        libc::ENOMEM => match soft_limit!(RLIMIT_AS) {
            libc::RLIM_INFINITY => "the host is out of memory, or the process has vm.max_map_count mappings".to_owned(),
            limit => format!("RLIMIT_AS is {limit} bytes: raise it with `ulimit -v`"),
        },
        _ => return None,
    })
}

/// Raises the soft limit on descriptors to the hard one, if it can. The usual 1,024 is too few for a few dozen ranks.
pub fn raise_descriptor_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to a live `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}

pub(super) fn file_size() -> u64 {
    soft_limit!(RLIMIT_FSIZE)
}

/// How many bytes this process may lock or pin, unless there is no limit.
pub fn locked_memory() -> Option<usize> {
    const CAP_IPC_LOCK: u32 = 14;
    let limit = soft_limit!(RLIMIT_MEMLOCK);
    (limit != libc::RLIM_INFINITY && !has_capability(CAP_IPC_LOCK)).then_some(limit as usize)
}

/// Whether this process has the capability with this number, over the whole host.
pub fn has_capability(number: u32) -> bool {
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    let status = read("/proc/self/status");
    let effective = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    // Only the first user namespace maps every id.
    effective.is_some_and(|set| set >> number & 1 != 0) && read("/proc/self/uid_map").contains(&u32::MAX.to_string())
}

/// The host's memory and swap, in bytes.
pub(crate) fn total_memory() -> u64 {
    // SAFETY: `sysinfo` is plain integers, and the call only writes it.
    let info = unsafe {
        let mut info: libc::sysinfo = std::mem::zeroed();
        libc::sysinfo(&mut info);
        info
    };
    (info.totalram + info.totalswap) * u64::from(info.mem_unit)
}

/// The size of a page, in bytes.
pub fn page_size() -> usize {
    // SAFETY: takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
