//! Times a request and its echo through nearwire-tokio, and through one of tokio's own sockets, in turn.
//!
//! The socket has the least work that is possible: one write and one read of a known length, with no framing.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io};

use nearwire::tokio::{Connection, Node};
use nearwire::{Config, Error, Result};
use nearwire_launch::{Core, Job};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::runtime::{Builder, Runtime};

const REQUEST: [u8; 64] = [7; 64];
/// How many round trips there are to one look at the clock.
const BATCH: u32 = 64;

/// A kind of socket, and the transport that is timed beside it.
pub(crate) trait Rival: 'static {
    const BENCH: &str;
    const TRANSPORT: &str;
    type Socket: AsyncRead + AsyncWrite + Unpin + Send;

    /// Returns the address, and the future of the one caller.
    async fn listen() -> io::Result<(String, impl Future<Output = io::Result<Self::Socket>> + Send + 'static)>;

    async fn connect(address: &str) -> io::Result<Self::Socket>;
}

/// Where the client and the server run.
#[derive(Clone, Copy, PartialEq)]
enum Setup {
    TwoCores,
    OneCore,
    OneThread,
    Workers,
    Main,
}

impl Setup {
    const ALL: [(Self, &str); 5] = [
        (Self::TwoCores, "one thread each, on two cores"),
        (Self::OneCore, "one thread each, on one core"),
        (Self::OneThread, "both in one thread"),
        (Self::Workers, "two workers each"),
        (Self::Main, "the same, client in block_on"),
    ];

    fn runtime(self) -> io::Result<Runtime> {
        match self {
            Self::Workers | Self::Main => Builder::new_multi_thread().worker_threads(2).enable_all().build(),
            _ => Builder::new_current_thread().enable_all().build(),
        }
    }

    /// The client's, and the server's.
    fn cores(self, cores: &[Core]) -> [Option<Core>; 2] {
        match self {
            Self::TwoCores => [cores.first().copied(), cores.last().copied()],
            Self::OneCore | Self::OneThread => [cores.first().copied(); 2],
            Self::Workers | Self::Main => [None; 2],
        }
    }
}

pub(crate) fn main<R: Rival>() -> Result<()> {
    if let Some(mut parent) = nearwire_launch::parent()? {
        return Setup::ALL[parent.rank].0.runtime()?.block_on(async {
            parent.channel.send(&serve::<R>(&Config::transport(R::TRANSPORT)).await?)?;
            std::future::pending().await
        });
    }
    // Cargo passes every benchmark the same arguments.
    if env::args().skip(1).any(|word| !word.starts_with('-') && !R::BENCH.contains(&word)) {
        return Ok(());
    }
    let is_trial = env::args().any(|word| word == "--test");
    let (rounds, time) = if is_trial { (1, Duration::ZERO) } else { (9, Duration::from_millis(100)) };
    println!("a round trip of {} bytes, µs       nearwire {}    tokio    ratio", REQUEST.len(), R::TRANSPORT);
    for (rank, (_, name)) in Setup::ALL.into_iter().enumerate() {
        // A thread that has been pinned stays so.
        let times = std::thread::spawn(move || measure::<R>(rank, rounds, time)).join().expect("a round panicked")?;
        let median = |of: fn(&[f64; 2]) -> f64| {
            let mut all = Vec::from_iter(times.iter().map(of));
            all.sort_by(f64::total_cmp);
            all[all.len() / 2]
        };
        let [own, rival, ratio] = [median(|it| it[0]), median(|it| it[1]), median(|it| it[0] / it[1])];
        println!("  {name:<34} {own:>10.2} {rival:>8.2} {ratio:>8.2}");
    }
    Ok(())
}

/// Starts both echo servers, and returns their addresses.
async fn serve<R: Rival>(config: &Config) -> Result<String> {
    let (node, (address, caller)) = (Node::new(nearwire::open(config)?)?, R::listen().await?);
    let addresses = format!("{} {address}", node.address());
    tokio::spawn(async move {
        let client = node.accept().await?;
        while let Some(request) = client.recv().await? {
            client.send(request.tag, &request).await?;
        }
        Ok::<_, Error>(())
    });
    tokio::spawn(async move {
        let (mut client, mut request) = (caller.await?, REQUEST);
        while client.read_exact(&mut request).await.is_ok() {
            client.write_all(&request).await?;
        }
        Ok::<_, Error>(())
    });
    Ok(addresses)
}

/// The microseconds of a round trip in each round: nearwire's, and the rival's.
fn measure<R: Rival>(rank: usize, rounds: usize, time: Duration) -> Result<Vec<[f64; 2]>> {
    let (job, setup) = (Job::new()?, Setup::ALL[rank].0);
    let [own_core, other_core] = setup.cores(&Core::available()?);
    let spawn = || job.spawn(rank, Command::new(env::current_exe()?), other_core);
    let mut server = (setup != Setup::OneThread).then(spawn).transpose()?;
    own_core.map_or(Ok(()), Core::pin)?;
    let config = Config::transport(R::TRANSPORT).with_key(job.key().clone());
    setup.runtime()?.block_on(async {
        let addresses = match &mut server {
            Some(server) => server.channel().receive()?,
            None => serve::<R>(&config).await?,
        };
        let (own, rival) = addresses.split_once(' ').expect("there are two");
        let connection = Node::new(nearwire::open(&config)?)?.connect(&own.parse()?).await?;
        let client = client(connection, R::connect(rival).await?, rounds, time);
        if setup == Setup::Main { client.await } else { tokio::spawn(client).await.map_err(Error::other)? }
    })
}

async fn client(
    connection: Connection,
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    rounds: usize,
    time: Duration,
) -> Result<Vec<[f64; 2]>> {
    let mut times = Vec::new();
    for _ in 0..=rounds {
        let mut own = Stopwatch::start(time);
        while own.goes_on() {
            connection.send(0, &REQUEST).await?;
            assert_eq!(connection.recv().await?.as_deref(), Some(&REQUEST[..]));
        }
        let (own, mut rival) = (own.each(), Stopwatch::start(time));
        while rival.goes_on() {
            let mut reply = [0; REQUEST.len()];
            socket.write_all(&REQUEST).await?;
            socket.read_exact(&mut reply).await?;
            assert_eq!(reply, REQUEST);
        }
        times.push([own, rival.each()]);
    }
    connection.close().await?;
    // The first is the warm-up.
    Ok(times.split_off(1))
}

struct Stopwatch {
    start: Instant,
    limit: Duration,
    laps: u32,
}

impl Stopwatch {
    fn start(limit: Duration) -> Self {
        Self { start: Instant::now(), limit, laps: 0 }
    }

    fn goes_on(&mut self) -> bool {
        let goes_on = self.laps == 0 || !self.laps.is_multiple_of(BATCH) || self.start.elapsed() < self.limit;
        self.laps += u32::from(goes_on);
        goes_on
    }

    fn each(&self) -> f64 {
        self.start.elapsed().as_secs_f64() * 1e6 / f64::from(self.laps)
    }
}
