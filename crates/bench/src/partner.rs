//! The other end of a session: a server somewhere, or else the same program, started again on this host.
//!
//! A program that starts partners calls [`serve_if_asked`] first thing in `main`.

use std::env;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::OnceLock;

use nearwire_core::{Address, Config, Endpoint, Error, Result};
use nearwire_launch::{Core, Job, Rank};

use crate::Session;
use crate::msg_comm::{self, Options, Report};
use crate::session::unexpected;

/// Opens an endpoint, as `nearwire::open` and each transport's `open` do.
pub type Open<E> = fn(&Config) -> Result<E>;

/// If this process is a partner, does a partner's work and returns true.
pub fn serve_if_asked<E: Endpoint>(open: Open<E>) -> Result<bool> {
    let Some(mut parent) = nearwire_launch::parent()? else { return Ok(false) };
    let request = parent.channel.receive()?;
    match request.split_once(' ') {
        Some(("follow", transport)) => {
            let endpoint = open(&Config::transport(transport))?;
            parent.channel.send(&endpoint.address().to_string())?;
            Session::follow(endpoint)?;
        }
        Some(("net", options)) => {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            parent.channel.send(&listener.local_addr()?.to_string())?;
            msg_comm::net::run(listener.accept()?.0, 1, options.parse()?)?;
        }
        _ => return Err(unexpected(&request)),
    }
    Ok(true)
}

/// Runs `work` as the leader of a session with the [server](Session::serve) at `address`.
pub fn with_server<E: Endpoint, T>(
    open: Open<E>,
    config: &Config,
    address: &Address,
    work: impl FnOnce(&mut Session<E>) -> Result<T>,
) -> Result<T> {
    let mut config = config.clone();
    config.transport = Some(address.scheme().to_owned());
    let mut session = Session::lead(open(&config)?, address)?;
    let outcome = work(&mut session)?;
    session.finish().map(|()| outcome)
}

/// Starts a partner, and runs `work` as the leader of a session with it. Each of the two is pinned to a core.
pub fn with_session<E: Endpoint, T>(
    open: Open<E>,
    transport: &str,
    work: impl FnOnce(&mut Session<E>) -> Result<T>,
) -> Result<T> {
    let job = Job::new()?;
    // Whatever is wrong with the transport is best told by this process, and only once.
    let config = Config::transport(transport).with_key(job.key().clone());
    drop(open(&config)?);
    let (partner, address) = start(&job, &format!("follow {transport}"))?;
    let outcome = with_server(open, &config, &address.parse()?, work)?;
    partner.join().map(|()| outcome)
}

/// Starts a partner, and runs the msg_comm suite with it over blocking TCP on loopback.
pub fn msg_comm_on_std_net(options: Options) -> Result<Report> {
    let (partner, address) = start(&Job::new()?, &format!("net {options}"))?;
    let stream = TcpStream::connect(&address).map_err(|e| Error::system(format_args!("connect to {address}"), e))?;
    let report = msg_comm::net::run(stream, 0, options)?;
    partner.join()?;
    Ok(report)
}

/// Returns the partner, and its answer to `request`.
fn start(job: &Job, request: &str) -> Result<(Rank, String)> {
    // Once this thread is pinned, it no longer sees the others.
    static CORES: OnceLock<Result<Vec<Core>>> = OnceLock::new();
    let cores = CORES.get_or_init(Core::available).clone()?;
    let program = env::current_exe().map_err(|e| Error::system("find this program's file", e))?;
    let mut partner = job.spawn(1, Command::new(program), cores.get(1).copied())?;
    cores.first().map_or(Ok(()), |core| core.pin())?;
    partner.channel().send(request)?;
    let answer = partner.channel().receive()?;
    Ok((partner, answer))
}
