//! Finding out which of this transport's mechanisms work here.

use nearwire_core::{Config, Key, Probe};

use crate::driver::Ring;
use crate::{Backend, Settings};

/// Tries each mechanism. The first is the transport itself; the others only make it faster.
pub fn probe() -> Vec<Probe> {
    const INSTEAD: &str = "readiness polling (epoll) is used instead";
    // With a key of its own, so that probing neither needs the user's nor makes one.
    let endpoint = Key::random().and_then(|key| crate::open(&Config::default().with_key(key)));
    let ring = match Settings::from_environment().map(|settings| settings.backend) {
        Ok(Some(Backend::Epoll)) => Err(format!("NEARWIRE_TCP_BACKEND is epoll; {INSTEAD}")),
        _ => Ring::new().map_err(|error| format!("{error}; {INSTEAD}")),
    };
    let zero_copy = match &ring {
        Ok(ring) if ring.has_zero_copy() => {
            Ok("large ordinary buffers are not copied on their way to another host".into())
        }
        _ => Err("it needs io_uring on Linux 6.2; the kernel copies large ordinary buffers instead".into()),
    };
    vec![
        Probe {
            mechanism: "sockets",
            outcome: endpoint
                .map(|_| "each peer has one for data, and one for liveness".into())
                .map_err(|e| e.to_string()),
        },
        Probe {
            mechanism: "io_uring",
            outcome: ring.map(|_| "one ring receives from, and sends to, all peers".into()),
        },
        Probe { mechanism: "zero-copy send", outcome: zero_copy },
    ]
}
