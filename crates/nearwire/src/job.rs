//! Ranks in one call: as the processes of a launcher's job, or as threads.

use nearwire_comm::Comm;
use nearwire_core::provider::variable;
use nearwire_core::{Address, Config, Endpoint, Key, Result, Transport};

use crate::{AnyEndpoint, open, transport};

/// The world of the job that this process is part of, whichever launcher started it. Started alone, it is the only rank.
///
/// The transport is the one that `NEARWIRE_TRANSPORT` names. Otherwise it is shared memory if all ranks are on one host,
/// and TCP if they are not. A process joins once.
///
/// ```
/// let world = nearwire::join()?;
/// let mut total = [world.rank()];
/// world.allreduce_in_place(&mut total, nearwire::comm::Sum)?;
/// println!("rank {} of {} finds {total:?}", world.rank(), world.size());
/// world.leave()?;
/// # Ok::<(), nearwire::Error>(())
/// ```
pub fn join() -> Result<Comm<AnyEndpoint>> {
    join_with(&Config::default())
}

/// Like [`join`], with these settings. A transport that they name overrides the variable. Their key is not used: each job has
/// its own.
pub fn join_with(config: &Config) -> Result<Comm<AnyEndpoint>> {
    let mut job = nearwire_launch::join()?;
    let endpoint = open(&for_job(config, job.key(), job.is_local())?)?;
    let addresses = job.exchange(&endpoint.address().to_string())?;
    let addresses = addresses.iter().map(|address| address.parse()).collect::<Result<Vec<Address>>>()?;
    let world = Comm::world(endpoint, job.rank(), addresses)?;
    world.attach(job);
    world.barrier().map(|()| world)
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
pub fn threads<T: Send>(ranks: usize, work: impl Fn(&Comm<AnyEndpoint>) -> Result<T> + Sync) -> Result<Vec<T>> {
    threads_with(&Config::default(), ranks, work)
}

/// Like [`threads`], with these settings, as [`join_with`] takes them.
pub fn threads_with<T: Send>(
    config: &Config,
    ranks: usize,
    work: impl Fn(&Comm<AnyEndpoint>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let config = for_job(config, &Key::random()?, true)?;
    nearwire_comm::threads(ranks, || open(&config), work)
}

fn for_job(config: &Config, key: &Key, is_local: bool) -> Result<Config> {
    let named = config.transport.clone().filter(|name| !name.trim().eq_ignore_ascii_case("auto"));
    let chosen = match named.or_else(|| variable("NEARWIRE_TRANSPORT")) {
        Some(name) => transport(&name)?,
        None if is_local && cfg!(feature = "shm") => Transport::SHM,
        None => Transport::TCP,
    };
    let mut config = config.clone().with_key(key.clone());
    config.transport = Some(chosen.to_string());
    if !is_local && chosen.crosses_hosts() && config.place.is_none() && config.interface.is_none() {
        config.place = Config::listen("0.0.0.0:0")?.place;
    }
    Ok(config)
}
