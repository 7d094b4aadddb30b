//! Finding out which of this transport's mechanisms work here.

use std::sync::atomic::AtomicU64;
use std::{fs, process};

use nearwire_core::provider::Area;
use nearwire_core::{Buffer, Config, Key, Layout, Probe, sys};

use crate::foreign::cross::AddressSpace;
use crate::foreign::xpmem::Library;
use crate::{Settings, Xpmem};

/// Tries each mechanism. The first is the transport itself; the others only make it faster.
pub fn probe() -> Vec<Probe> {
    // With a key of its own, so that probing neither needs the user's nor makes one.
    let endpoint = Key::random()
        .and_then(|key| crate::open_with(&Config::default().with_key(key), &Settings::default()))
        .map(|_| "small messages go through a ring for each peer".to_owned());
    let pool = Buffer::new(1)
        .map(|_| "pool buffers are read in place, and their regions need no help from their owner".to_owned());
    vec![
        Probe { mechanism: "shared rings", outcome: endpoint.map_err(|error| error.to_string()) },
        Probe { mechanism: "buffer pool", outcome: pool.map_err(|error| error.to_string()) },
        Probe { mechanism: "cross-memory attach", outcome: cross_memory() },
        Probe { mechanism: "XPMEM", outcome: xpmem() },
    ]
}

fn xpmem() -> Result<String, String> {
    const INSTEAD: &str = "ordinary memory goes by cross-memory attach or through the ring instead";
    match (Settings::from_environment().map_err(|error| error.to_string())?.xpmem, Library::get()) {
        (Xpmem::Forced, Err(error)) => Err(format!("{error}; NEARWIRE_SHM_XPMEM forces it, so no endpoint will open")),
        (_, Err(error)) => Err(format!("{error}; {INSTEAD}")),
        (Xpmem::Off, _) => Err(format!("it works here, but is off; {INSTEAD}. Set NEARWIRE_SHM_XPMEM=on")),
        _ => Ok("ordinary memory is read and written in place, between processes of one user that both have it on"
            .to_owned()),
    }
}

fn cross_memory() -> Result<String, String> {
    const CAP_SYS_PTRACE: u32 = 19;
    const INSTEAD: &str = "large ordinary buffers are copied through the ring instead";
    let pledge = AtomicU64::new(1);
    let address = pledge.as_ptr().expose_provenance();
    let (word, mut copy) = (Layout::from(0..8), [0; 8]);
    let into = Area::from(&mut copy[..]).select(&word).expect("it has 8 bytes");
    if let Err(error) = AddressSpace::new(process::id().cast_signed(), address).read(address, &word, into, &pledge) {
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
