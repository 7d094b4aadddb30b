//! A round trip between async tasks over TCP, beside tokio's own TCP: `cargo bench --bench tokio_tcp`.

mod round_trip;

use std::io;
use std::net::Ipv4Addr;

use tokio::net::{TcpListener, TcpStream};

struct Tcp;

impl round_trip::Rival for Tcp {
    const BENCH: &str = "tokio_tcp";
    const TRANSPORT: &str = "tcp";
    type Socket = TcpStream;

    async fn listen() -> io::Result<(String, impl Future<Output = io::Result<TcpStream>> + Send + 'static)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok((listener.local_addr()?.to_string(), async move { without_delay(listener.accept().await?.0) }))
    }

    async fn connect(address: &str) -> io::Result<TcpStream> {
        without_delay(TcpStream::connect(address).await?)
    }
}

fn without_delay(socket: TcpStream) -> io::Result<TcpStream> {
    socket.set_nodelay(true).map(|()| socket)
}

fn main() -> nearwire::Result<()> {
    round_trip::main::<Tcp>()
}
