//! Finding out which of this transport's mechanisms work here.

use std::sync::atomic::AtomicU64;
use std::{fs, process};

use nearwire_core::{Buffer, Config, Key, Probe, sys};

use crate::bulk::cross::AddressSpace;

/// Tries each mechanism. The first is the transport itself; the others only make it faster.
pub fn probe() -> Vec<Probe> {
    // With a key of its own, so that probing neither needs the user's nor makes one.
    let endpoint = Key::random()
        .and_then(|key| crate::open(&Config::default().with_key(key)))
        .map(|_| "small messages go through a ring for each peer".to_owned());
    let pool = Buffer::new(1).map(|_| "pool buffers are read in place, with no copy".to_owned());
    vec![
        Probe { mechanism: "shared rings", outcome: endpoint.map_err(|error| error.to_string()) },
        Probe { mechanism: "buffer pool", outcome: pool.map_err(|error| error.to_string()) },
        Probe { mechanism: "cross-memory attach", outcome: cross_memory() },
    ]
}

fn cross_memory() -> Result<String, String> {
    const CAP_SYS_PTRACE: u32 = 19;
    const INSTEAD: &str = "large ordinary buffers are copied through the ring instead";
    let pledge = AtomicU64::new(1);
    let address = pledge.as_ptr().expose_provenance();
    if let Err(error) = AddressSpace::new(process::id().cast_signed(), address).read(address, &mut [0; 8], &pledge) {
        return Err(format!("process_vm_readv failed: {error}; {INSTEAD}. Allow it in the seccomp profile"));
    }
    // A process may always read itself. Yama decides whether it may read its siblings.
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match scope.trim() {
        "" | "0" => {}
        "1" | "2" if sys::has_capability(CAP_SYS_PTRACE) => {}
        scope => return Err(format!("the kernel.yama.ptrace_scope sysctl is {scope}; {INSTEAD}. Set it to 0")),
    }
    Ok("large ordinary buffers go by one copy where that is faster, between processes of one user".to_owned())
}
