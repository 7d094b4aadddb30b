//! Finding out which of this transport's mechanisms work here.

use std::net::Ipv4Addr;

use nearwire_core::{Config, Error, Key, Probe};

use crate::socket::{BUFFER, Socket};

/// Tries each mechanism. The first is the transport itself; the others only make it faster.
pub fn probe() -> Vec<Probe> {
    // With a key of its own, so that probing neither needs the user's nor makes one.
    let endpoint = Key::random().and_then(|key| crate::open(&Config::default().with_key(key)));
    let bind =
        |_| Socket::bind((Ipv4Addr::LOCALHOST, 0).into(), None).map_err(|e| Error::system("make a UDP socket", e));
    let socket = match endpoint.and_then(bind) {
        Ok(socket) => socket,
        Err(error) => return vec![Probe { mechanism: "sockets", outcome: Err(error.to_string()) }],
    };
    let probe = |mechanism, works, purpose: &str, why: &str| Probe {
        mechanism,
        outcome: if works { Ok(purpose.into()) } else { Err(why.into()) },
    };
    let small = format!(
        "a peer can have only {} bytes in flight: set net.core.rmem_max and wmem_max to {BUFFER}",
        socket.buffer
    );
    vec![
        probe("sockets", true, "one carries the data of all peers", ""),
        probe("GSO", socket.most_segments > 1, "one call sends many datagrams", "it needs Linux 4.18"),
        probe("GRO", socket.coalesces, "one buffer receives many datagrams", "it needs Linux 5.0"),
        probe("socket buffers", socket.buffer >= BUFFER, "they are large enough for full speed", &small),
    ]
}
