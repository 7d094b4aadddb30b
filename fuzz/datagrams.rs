//! Feeds a UDP connection any datagrams at any times, while it has a stream of its own to send.

#![no_main]

use std::time::{Duration, Instant};

use nearwire_udp::protocol::{Connection, LONGEST_BURST, Terms};

libfuzzer_sys::fuzz_target!(|steps: Vec<(u16, u16, bool, &[u8])>| {
    let mut connection = Connection::new(Terms { connection: 1, mtu: 1472, buffer: 20_000 });
    let (mut now, mut end, mut out) = (Instant::now(), 0, vec![0; LONGEST_BURST]);
    for (pause, written, is_marked, datagram) in steps {
        (now, end) = (now + Duration::from_micros(pause.into()), end + u64::from(written));
        assert!(connection.on_datagram(datagram, is_marked, now).is_none_or(|fresh| datagram.get(fresh).is_some()));
        while connection.released().is_some() {}
        let delivered = connection.delivered();
        let read = |offset, into: &mut [u8]| {
            assert!(into.is_empty() || (delivered <= offset && offset + into.len() as u64 <= end))
        };
        while connection.transmit(&mut out, 44, end, read, now).is_some() {}
        assert!(delivered <= connection.sent() && connection.deadline().is_none_or(|deadline| deadline > now));
    }
});
