//! Finding out whether verbs works here, and by which port.

use std::time::Duration;

use nearwire_core::{Config, Endpoint, Key, Operations, Probe, Result, from_fn, sys};

use crate::Settings;
use crate::fabric::Fabric;
use crate::port::Port;
use crate::sys::is_fork_safe;

/// Tries each mechanism. The first is the transport itself; the others only make it faster.
pub fn probe() -> Vec<Probe> {
    let chosen = |fabric: Fabric| talk_to_itself().and_then(|()| Ok((fabric.exit(None)?.port, fabric)));
    let (port, fabric) = match Settings::from_environment().and_then(|it| Fabric::open(&it, false)).and_then(chosen) {
        Ok(found) => found,
        Err(error) => return vec![Probe { mechanism: "RDMA device", outcome: Err(error.to_string()) }],
    };
    let default = format!("{port} and {}, unless a peer's address leads to another port", port.gids[0]);
    let mut probes = vec![Probe { mechanism: "RDMA device", outcome: Ok(default) }];
    probes.extend(fabric.ports().map(|(_, port)| Probe { mechanism: "port", outcome: describe(&port) }));
    probes.extend([
        Probe { mechanism: "locked memory", outcome: locked_memory() },
        Probe { mechanism: "ordinary memory", outcome: ordinary_memory() },
        Probe { mechanism: "librdmacm", outcome: rdmacm() },
    ]);
    probes
}

/// With a key of its own, so that probing neither needs the user's nor makes one.
fn talk_to_itself() -> Result<()> {
    let mut endpoint = crate::open(&Config::default().with_key(Key::random()?))?;
    endpoint.connect(&endpoint.address().clone())?;
    endpoint.shutdown(&mut from_fn(|_, _| Ok(())), Duration::from_secs(20))
}

fn describe(port: &Port) -> Result<String, String> {
    let (gigabits, mtu) = (f64::from(port.megabits) / 1e3, port.mtu.bytes());
    let gids = Vec::from_iter(port.gids.iter().map(ToString::to_string)).join(", ");
    if port.is_active {
        Ok(format!("{port}: {gigabits} Gb/s, MTU {mtu}, {gids}"))
    } else {
        Err(format!("{port} is down"))
    }
}

fn locked_memory() -> Result<String, String> {
    let limited = |limit| {
        Err(format!(
            "RLIMIT_MEMLOCK is {limit} bytes; large messages that do not fit in it are copied. Raise it with \
             `ulimit -l unlimited`, `memlock` in limits.conf or systemd's LimitMEMLOCK"
        ))
    };
    sys::locked_memory()
        .map_or_else(|| Ok("there is no limit, so buffers of any size are read in place".into()), limited)
}

fn ordinary_memory() -> Result<String, String> {
    if is_fork_safe() {
        return Ok("large ordinary buffers are registered for the length of a transfer".into());
    }
    Err("this kernel does not keep pinned pages across fork, so only pool buffers avoid copies. Use Linux 5.13".into())
}

fn rdmacm() -> Result<String, String> {
    match std::path::Path::new("/dev/infiniband/rdma_cm").exists() {
        _ if !cfg!(feature = "rdmacm") => Err("ports are chosen without it. Build with the feature `rdmacm`".into()),
        false => Err("ports are chosen without it. Load the module rdma_ucm".into()),
        true => Ok("it finds the port, GID and path for a peer's IP address".into()),
    }
}
