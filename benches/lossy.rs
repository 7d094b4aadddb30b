//! UDP beside TCP, with and without random loss: `cargo bench --bench lossy`. It needs iproute2, nftables and namespaces.
//!
//! Each run has a loopback of its own with MTU 1500, on which every packet travels, and is lost, by itself.

use std::env;
use std::process::Command;

use nearwire::{Error, Result};
use nearwire_bench::{Cell, partner};
use nearwire_testkit::os;

const INSIDE: &str = "NEARWIRE_LOSSY_TRANSPORT";

fn main() -> Result<()> {
    if partner::serve_if_asked(nearwire::open)? {
        return Ok(());
    }
    // Cargo passes every benchmark the same arguments.
    if env::args().skip(1).any(|word| !word.starts_with('-') && !"lossy".contains(&word)) {
        return Ok(());
    }
    if let Ok(transport) = env::var(INSIDE) {
        return measure(&transport, if env::args().any(|word| word == "--test") { 100 } else { 20_000 });
    }
    let works = |command: &str| Command::new("sh").args(["-c", command]).output().is_ok_and(|it| it.status.success());
    if !works("PATH=$PATH:/usr/sbin unshare --map-root-user --net sh -c 'ip link && nft list ruleset'") {
        eprintln!("leaving out lossy: it needs iproute2, nftables and user namespaces");
        return Ok(());
    }
    println!("transport  loss  stream:1MiB  pingpong:8, one way: median, 99th and 99.9th percentiles");
    for transport in ["udp", "tcp"] {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net"]).arg(env::current_exe()?).args(env::args().skip(1));
        if !command.env(INSIDE, transport).status()?.success() {
            return Err(Error::other(format!("{transport} failed")));
        }
    }
    Ok(())
}

fn measure(transport: &str, trips: usize) -> Result<()> {
    os::shell("ip link set lo up mtu 1500 gso_max_segs 1");
    partner::with_session(nearwire::open, transport, |session| {
        let (stream, pingpong): (Cell, Cell) = ("stream:1MiB".parse()?, "pingpong:8".parse()?);
        for percent in [0, 1] {
            // The lossless run pays for a rule too.
            os::shell(&format!(
                "nft 'flush ruleset; add table inet loss; add chain inet loss in {{ type filter hook input priority 0; }}
                     add rule inet loss in numgen random mod 100 < {percent} drop'"
));
            let bandwidth = session.measure(stream)?.value;
            // TCP's lost packets take 200 ms each.
            let trips = if transport == "tcp" && percent > 0 { trips / 10 } else { trips };
            let mut times = (0..trips).map(|_| session.time(pingpong, 1)).collect::<Result<Vec<_>>>()?;
            times.sort_unstable();
            let [median, high, tail] = [500, 990, 999].map(|mille| times[trips * mille / 1000].as_secs_f64() / 2e-6);
            println!("{transport:<10} {percent}%    {bandwidth:.3} GB/s   {median:.1}, {high:.1} and {tail:.1} us");
        }
        Ok(())
    })
}
