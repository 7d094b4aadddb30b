//! A round trip between async tasks over shared memory, beside tokio's Unix sockets: `cargo bench --bench tokio_unix`.

mod round_trip;

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;

use tokio::net::{UnixListener, UnixStream};

struct Unix;

impl round_trip::Rival for Unix {
    const BENCH: &str = "tokio_unix";
    const TRANSPORT: &str = "shm";
    type Socket = UnixStream;

    async fn listen() -> io::Result<(String, impl Future<Output = io::Result<UnixStream>> + Send + 'static)> {
        let name = format!("nearwire-bench-{}", std::process::id());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?.into())?;
        Ok((name, async move { Ok(listener.accept().await?.0) }))
    }

    async fn connect(name: &str) -> io::Result<UnixStream> {
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?.into()).await
    }
}

fn main() -> nearwire::Result<()> {
    round_trip::main::<Unix>()
}
