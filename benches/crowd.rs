//! One TCP server on one core, with many peers: `cargo bench --bench crowd`.
//!
//! It prints how many requests the server echoes for 256 active peers, beside tokio with length-delimited frames; and how
//! much of its speed one busy peer keeps among 4,000 idle ones. The clients are all in one process, on another core.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, iter};

use futures_util::{SinkExt, StreamExt, TryStreamExt};
use nearwire::{Address, AnyEndpoint, Config, Endpoint, Error, Operations, Peer, Place, Result, Transport, from_fn};
use nearwire_launch::{Channel, Core, Job, Rank};
use nearwire_testkit::os::{self, Limit};
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

const REQUEST: [u8; 32] = [7; 32];
const IN_FLIGHT: usize = 8;

#[derive(Clone, Copy)]
enum Server {
    Nearwire,
    /// Sends each reply before it reads the next request, as most servers do.
    Tokio,
    /// Flushes only when no request is waiting.
    TokioBatching,
}

fn main() -> Result<()> {
    os::set_limit(Limit::Descriptors, None)?;
    if let Some(mut parent) = nearwire_launch::parent()? {
        return match parent.rank {
            0 => serve_nearwire(&mut parent.channel),
            rank => serve_tokio(&mut parent.channel, rank == Server::TokioBatching as usize),
        };
    }
    // Cargo passes every benchmark the same arguments.
    if env::args().skip(1).any(|word| !word.starts_with('-') && !"crowd".contains(&word)) {
        return Ok(());
    }
    let is_trial = env::args().any(|word| word == "--test");
    let (rounds, time, idle) =
        if is_trial { (1, Duration::from_millis(10), 40) } else { (9, Duration::from_millis(300), 4000) };
    let (job, cores) = (Job::new()?, Core::available()?);
    cores[0].pin()?;
    let start = |server: Server| job.spawn(server as usize, Command::new(env::current_exe()?), cores.get(1).copied());

    let mut nearwire = Clients::connect(&job, start(Server::Nearwire)?, 256)?;
    let mut plain = Sockets::connect(start(Server::Tokio)?, 256)?;
    let mut batching = Sockets::connect(start(Server::TokioBatching)?, 256)?;
    let round = || Ok([nearwire.run(256, time)?, plain.run(time)?, batching.run(time)?]);
    println!("256 peers, each with {IN_FLIGHT} requests of {} bytes in flight", REQUEST.len());
    report(
        ["nearwire", "tokio", "tokio, batching"],
        &iter::repeat_with(round).take(rounds).collect::<Result<Vec<_>>>()?,
    );

    let mut among = Clients::connect(&job, start(Server::Nearwire)?, 1 + idle)?;
    let mut alone = Clients::connect(&job, start(Server::Nearwire)?, 1)?;
    let round = || Ok([among.run(1, time)?, alone.run(1, time)?]);
    println!("one busy peer");
    report([&format!("among {idle}"), "alone"], &iter::repeat_with(round).take(rounds).collect::<Result<Vec<_>>>()?);
    Ok(())
}

/// Medians of the rates, and of how many times each the first is.
fn report<const N: usize>(names: [&str; N], rounds: &[[f64; N]]) {
    let median = |of: &dyn Fn(&[f64; N]) -> f64| {
        let mut all = Vec::from_iter(rounds.iter().map(of));
        all.sort_by(f64::total_cmp);
        all[all.len() / 2]
    };
    for (at, name) in names.iter().enumerate() {
        let (rate, lead) = (median(&|round| round[at]) / 1e6, median(&|round| round[0] / round[at]));
        println!("  {name:<16} {rate:.3} million echoes a second; the first has {lead:.2} times that");
    }
}

fn serve_nearwire(channel: &mut Channel) -> Result<()> {
    let mut config = Config::listen("tcp://0.0.0.0:0")?;
    config.interface = Some("lo".into());
    let mut endpoint = nearwire::open(&config)?;
    channel.send(&endpoint.address().place().to_string())?;
    loop {
        endpoint.wait(&mut from_fn(|ops, message| ops.send(message.from, message.tag, &message)), None)?;
    }
}

fn serve_tokio(channel: &mut Channel, batches: bool) -> Result<()> {
    let echo = move |socket| async move {
        let mut frames = Framed::new(socket, LengthDelimitedCodec::new());
        if batches {
            let (replies, requests) = frames.split();
            return requests.map_ok(BytesMut::freeze).forward(replies).await;
        }
        while let Some(request) = frames.try_next().await? {
            frames.send(request.freeze()).await?;
        }
        Ok(())
    };
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        channel.send(&listener.local_addr()?.to_string())?;
        loop {
            let (socket, _) = listener.accept().await?;
            socket.set_nodelay(true)?;
            tokio::spawn(echo(socket));
        }
    })
}

fn address_of(server: &mut Rank) -> Result<SocketAddr> {
    server.channel().receive()?.parse().map_err(Error::other)
}

/// Peers of a nearwire server. Each dials another of its loopback addresses, and so gets a connection of its own.
struct Clients {
    _server: Rank,
    endpoint: AnyEndpoint,
    peers: Vec<Peer>,
}

impl Clients {
    fn connect(job: &Job, mut server: Rank, count: usize) -> Result<Self> {
        let port = address_of(&mut server)?.port();
        let mut endpoint = nearwire::open(&Config::transport("tcp").with_key(job.key().clone()))?;
        let host = |number| Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + number as u32);
        let dial =
            |number| endpoint.connect(&Address::new(Transport::TCP, Place::Net(vec![(host(number), port).into()])));
        let peers = (1..=count).map(dial).collect::<Result<_>>()?;
        let mut clients = Self { _server: server, endpoint, peers };
        clients.run(count, Duration::ZERO).map(|_| clients)
    }

    /// Echoes a second, with the first `active` peers.
    fn run(&mut self, active: usize, time: Duration) -> Result<f64> {
        let (start, mut sent, mut echoed) = (Instant::now(), active * IN_FLIGHT, 0);
        self.peers[..active]
            .iter()
            .try_for_each(|&peer| (0..IN_FLIGHT).try_for_each(|_| self.endpoint.send(peer, 0, &REQUEST)))?;
        while echoed < sent {
            let goes_on = start.elapsed() < time;
            let mut again = from_fn(|ops, reply| {
                assert_eq!(*reply, REQUEST);
                (echoed, sent) = (echoed + 1, sent + usize::from(goes_on));
                if goes_on { ops.send(reply.from, 0, &REQUEST) } else { Ok(()) }
            });
            self.endpoint.wait(&mut again, None)?;
        }
        Ok(echoed as f64 / start.elapsed().as_secs_f64())
    }
}

/// Peers of a tokio server, at the least cost: one read and one write for each in turn.
struct Sockets {
    _server: Rank,
    sockets: Vec<TcpStream>,
}

impl Sockets {
    fn connect(mut server: Rank, count: usize) -> Result<Self> {
        let address = address_of(&mut server)?;
        let dial = |_| TcpStream::connect(address).and_then(|socket| socket.set_nodelay(true).map(|()| socket));
        Ok(Self { sockets: (0..count).map(dial).collect::<io::Result<_>>()?, _server: server })
    }

    fn run(&mut self, time: Duration) -> Result<f64> {
        let requests = [&(REQUEST.len() as u32).to_be_bytes()[..], &REQUEST].concat().repeat(IN_FLIGHT);
        let (start, mut replies, mut echoed, mut goes_on) = (Instant::now(), requests.clone(), 0, true);
        self.sockets.iter_mut().try_for_each(|socket| socket.write_all(&requests))?;
        while goes_on {
            goes_on = start.elapsed() < time;
            for socket in &mut self.sockets {
                socket.read_exact(&mut replies)?;
                assert_eq!(replies, requests);
                echoed += IN_FLIGHT;
                socket.write_all(if goes_on { &requests } else { &[] })?;
            }
        }
        Ok(echoed as f64 / start.elapsed().as_secs_f64())
    }
}
