//! Ranks as the threads of one process.

use std::sync::{Arc, Mutex};
use std::{panic, thread};

use nearwire_core::sys::lock;
use nearwire_core::{Address, Endpoint, Error, Result};

use crate::Comm;

/// Runs `work` on `ranks` threads, each with the world of a job of them all, and returns what each gave.
///
/// `open` makes each rank's endpoint. If a rank fails, the others' calls do too, and the first error is returned.
///
/// # Panics
///
/// If a rank does, once the others have ended.
pub fn threads<E: Endpoint + Send, T: Send>(
    ranks: usize,
    mut open: impl FnMut() -> Result<E>,
    work: impl Fn(&Comm<E>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if ranks == 0 {
        return Err(Error::invalid("a job needs at least one rank"));
    }
    let endpoints = (0..ranks).map(|_| open()).collect::<Result<Vec<_>>>()?;
    let addresses: Arc<[Address]> = endpoints.iter().map(|endpoint| endpoint.address().clone()).collect();
    let first_error = Mutex::new(None);
    let note = |error: Error| {
        lock(&first_error).get_or_insert(error);
    };
    let run = |rank, endpoint| {
        let world = Comm::world(endpoint, rank, Arc::clone(&addresses)).map_err(note).ok()?;
        match world.barrier().and_then(|()| work(&world)) {
            Ok(made) => world.leave().map_err(note).ok().and(Some(made)),
            Err(error) => {
                note(error.clone());
                world.fail(&error);
                None
            }
        }
    };
    let ends = thread::scope(|scope| {
        let spawn = |(rank, endpoint)| {
            let builder = thread::Builder::new().name(format!("rank {rank}"));
            builder
                .spawn_scoped(scope, move || run(rank, endpoint))
                .map_err(|e| note(Error::system("start a rank's thread", e)))
        };
        let handles = Vec::from_iter(endpoints.into_iter().enumerate().flat_map(spawn));
        Vec::from_iter(handles.into_iter().map(|handle| handle.join()))
    });
    let made =
        Vec::from_iter(ends.into_iter().filter_map(|end| end.unwrap_or_else(|panic| panic::resume_unwind(panic))));
    lock(&first_error).take().map_or(Ok(made), Err)
}
