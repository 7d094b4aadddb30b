//! Ranks as the threads of one process.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};
use std::{fmt, thread};

use nearwire_core::sys::{lock, raise_descriptor_limit};
use nearwire_core::{Address, Endpoint, Error, Result, Waker};

use crate::Comm;
use crate::node::Alarm;

/// Runs `work` on `ranks` threads, each with the world of a job of them all, and returns what each gave.
///
/// `open` makes each rank's endpoint, for which the soft limit on descriptors is raised to the hard one. If a rank fails, the others' calls do too, and the first error is returned.
///
/// # Panics
///
/// If a rank does: with the first such panic, once the others have ended.
pub fn threads<E: Endpoint + Send, T: Send>(
    ranks: usize,
    mut open: impl FnMut() -> Result<E>,
    work: impl Fn(&Comm<E>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if ranks == 0 {
        return Err(Error::invalid("a job needs at least one rank"));
    }
    raise_descriptor_limit();
    let endpoints = (0..ranks).map(|_| open()).collect::<Result<Vec<_>>>()?;
    let addresses: Arc<[Address]> = endpoints.iter().map(|endpoint| endpoint.address().clone()).collect();
    let (first_error, first_panic) = (Mutex::new(None), Mutex::new(None));
    let note = |error: Error| lock(&first_error).get_or_insert(error).clone();
    let (alarm, wakers) = (Alarm::default(), Vec::from_iter(endpoints.iter().map(E::waker)));
    let fail = |world: Comm<E>, cause: &dyn fmt::Display| {
        alarm.get_or_init(|| (world.rank(), format!("it has failed: {cause}")));
        wakers.iter().for_each(Waker::wake);
        world.fail(cause);
    };
    let run = |rank, endpoint| {
        let world = Comm::world(endpoint, rank, Arc::clone(&addresses)).map_err(note).ok()?;
        world.node().alarm = Some(Arc::clone(&alarm));
        match catch_unwind(AssertUnwindSafe(|| world.barrier().and_then(|()| work(&world)))) {
            Ok(Ok(made)) => return world.leave().map_err(note).ok().and(Some(made)),
            Ok(Err(error)) => fail(world, &note(error)),
            Err(panic) => {
                lock(&first_panic).get_or_insert(panic);
                fail(world, &"its thread has panicked");
            }
        }
        None
    };
    let made = thread::scope(|scope| {
        let spawn = |(rank, endpoint)| {
            let builder = thread::Builder::new().name(format!("rank {rank}"));
            let spawned = builder.spawn_scoped(scope, move || run(rank, endpoint));
            spawned.map_err(|e| note(Error::system("start a rank's thread", e))).ok()
        };
        let handles = Vec::from_iter(endpoints.into_iter().enumerate().filter_map(spawn));
        Vec::from_iter(handles.into_iter().filter_map(|handle| handle.join().unwrap_or_else(|it| resume_unwind(it))))
    });
    if let Some(panic) = lock(&first_panic).take() {
        resume_unwind(panic);
    }
    lock(&first_error).take().map_or(Ok(made), Err)
}
