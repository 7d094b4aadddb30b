//! Ranks in one call: as the processes of a launcher's job, or as threads.

use std::time::Duration;

use nearwire_comm::Comm;
use nearwire_core::{Address, Config, Endpoint, Error, Key, Result, Transport};
use nearwire_launch::{Launcher, Membership};

use crate::{AnyEndpoint, open, overriding_transport, transport};

/// Long enough for a rank that has left with an error to exit, and well within the time that launchers give the others.
const DEFERENCE: Duration = Duration::from_millis(300);

/// A communicator of this crate's, such as [`join`] gives.
pub type World = Comm<AnyEndpoint>;

/// The world of the job that this process is part of, whichever launcher started it. Started alone, it is the only rank.
///
/// The transport is the one that `NEARWIRE_TRANSPORT` names. Otherwise it is shared memory if all ranks are on one host,
/// and [`auto`](open) if they are not. A process joins once.
///
/// ```
/// let world = nearwire::join()?;
/// let mut total = [world.rank()];
/// world.allreduce_in_place(&mut total, nearwire::comm::Sum)?;
/// println!("rank {} of {} finds {total:?}", world.rank(), world.size());
/// world.leave()?;
/// # Ok::<(), nearwire::Error>(())
/// ```
pub fn join() -> Result<World> {
    join_with(&Config::default())
}

/// Like [`join`], with these settings. A transport that they name, other than `auto`, overrides the variable. Their key is not used: each job has
/// its own.
pub fn join_with(config: &Config) -> Result<World> {
    let mut job = Job::join()?;
    job.world(config).inspect(|world| world.attach(job))
}

/// This process's place in a launcher's job, for a program that wants several worlds, or endpoints of its own as well.
///
/// Keep it until the rank is done: dropping it tells the launcher so.
#[derive(Debug)]
pub struct Job(Membership);

impl Job {
    /// Finds the launcher, and waits for the other ranks. A process joins once, either by this or by [`join`].
    pub fn join() -> Result<Self> {
        nearwire_launch::join().map(Self)
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    /// How many ranks the job has.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// What started the job.
    pub fn launcher(&self) -> Launcher {
        self.0.launcher()
    }

    /// Whether all ranks share one host and one network namespace.
    pub fn is_local(&self) -> bool {
        self.0.is_local()
    }

    /// These settings, made fit to [`open`] an endpoint that the job's other ranks can reach, and nobody else.
    pub fn config(&self, config: &Config) -> Result<Config> {
        for_job(config, self.0.key(), self.is_local())
    }

    /// A world of all the ranks, on an endpoint of its own. All ranks must call it.
    pub fn world(&mut self, config: &Config) -> Result<World> {
        let endpoint = open(&self.config(config)?)?;
        let addresses = self.0.exchange(&endpoint.address().to_string())?;
        let addresses = addresses.iter().map(|address| address.parse()).collect::<Result<Vec<Address>>>()?;
        if let Some(other) = addresses.iter().position(|it| it.scheme() != addresses[0].scheme()) {
            let (first, second) = (addresses[0].scheme(), addresses[other].scheme());
            return Err(Error::invalid(format_args!(
                "rank 0 uses {first} and rank {other} {second}: give all ranks the same NEARWIRE_TRANSPORT"
            )));
        }
        let world = Comm::world(endpoint, self.rank(), addresses)?;
        world.set_deference(if self.size() > 1 { DEFERENCE } else { Duration::ZERO });
        world.barrier().map(|()| world)
    }
}

/// Runs `work` on `ranks` threads, each with the world of them all, and returns what each gave. A large message between
/// them takes one copy.
///
/// If a rank fails or panics, the others' calls fail; and then the first error is returned, or the panic goes on.
///
/// ```
/// let squares = nearwire::threads(3, |world| {
///     let mut all = [0; 3];
///     world.allgather(&[world.rank().pow(2)], &mut all).map(|()| all)
/// })?;
/// assert_eq!(squares, [[0, 1, 4]; 3]);
/// # Ok::<(), nearwire::Error>(())
/// ```
pub fn threads<T: Send>(ranks: usize, work: impl Fn(&World) -> Result<T> + Sync) -> Result<Vec<T>> {
    threads_with(&Config::default(), ranks, work)
}

/// Like [`threads`], with these settings, as [`join_with`] takes them.
pub fn threads_with<T: Send>(
    config: &Config,
    ranks: usize,
    work: impl Fn(&World) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let config = for_job(config, &Key::random()?, true)?;
    nearwire_comm::threads(ranks, || open(&config), work)
}

fn for_job(config: &Config, key: &Key, is_local: bool) -> Result<Config> {
    let named = config.transport.as_deref().map(transport).transpose()?.filter(|&it| it != Transport::AUTO);
    let best =
        if is_local && config.place.is_none() && cfg!(feature = "shm") { Transport::SHM } else { Transport::AUTO };
    let chosen = named.map_or_else(|| overriding_transport().map(|it| it.unwrap_or(best)), Ok)?;
    if !is_local && !chosen.crosses_hosts() {
        let cure = "leave the choice to nearwire, or name tcp, udp or verbs";
        return Err(Error::invalid(format_args!("the ranks are not all on one host, as {chosen} needs: {cure}")));
    }
    let mut config = config.clone().with_key(key.clone());
    config.transport = Some(chosen.to_string());
    if !is_local && config.place.is_none() && config.interface.is_none() {
        config.place = Config::listen("0.0.0.0:0")?.place;
    }
    Ok(config)
}
