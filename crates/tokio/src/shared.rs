//! The one lock that a node's handles and its driver share, and how a future waits behind it.

use std::future::poll_fn;
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use nearwire_core::{Address, Error, Stats, sys};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, coop};

use crate::retiree::Retiree;
use crate::state::{State, Topic, shut_down};

pub(crate) struct Shared {
    pub(crate) state: Mutex<State>,
    pub(crate) address: Address,
    pub(crate) stats: Stats,
    pub(crate) runtime: Handle,
}

impl Shared {
    /// For what gives the endpoint no work. Anything else goes through [`with`](Self::with).
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        sys::lock(&self.state)
    }

    /// Runs `work` under the lock, and then wakes the driver if the endpoint was used.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let output = work(&mut state);
        let driver = state.driver_to_wake();
        drop(state);
        driver.into_iter().for_each(|driver| driver.wake());
        output
    }

    /// Tries `attempt` now, and after each event of `topic`, until it is ready.
    pub(crate) async fn until<T>(&self, topic: Topic, mut attempt: impl FnMut(&mut State) -> Poll<T>) -> T {
        let mut seat = Seat::new(self, topic);
        poll_fn(|cx| seat.poll(cx, &mut attempt)).await
    }

    /// Ends the node if that is no longer wanted after `release`. The driver would too, unless the runtime ended first.
    pub(crate) fn release(&self, release: impl FnOnce(&mut State)) {
        let is_last = self.with(|state| {
            release(state);
            !state.board.is_wanted()
        });
        if is_last {
            self.retire(shut_down());
        }
    }

    /// Fails all that is open with `cause`, and drops the endpoint. That waits for peers, so it is not done on a worker.
    pub(crate) fn retire(&self, cause: Error) -> Option<JoinHandle<()>> {
        let (endpoint, mut due) = self.with(|state| state.retire(cause))?;
        due.deliver();
        let retiree = Retiree::new(endpoint);
        Some(self.runtime.spawn_blocking(move || retiree.drop_here()))
    }
}

/// One future's place among those that wait for a topic. Dropping it leaves nothing behind.
pub(crate) struct Seat<S: Deref<Target = Shared>> {
    shared: S,
    topic: Topic,
    key: Option<usize>,
}

impl<S: Deref<Target = Shared>> Seat<S> {
    pub(crate) fn new(shared: S, topic: Topic) -> Self {
        Self { shared, topic, key: None }
    }

    /// Each success spends some of the task's budget, so a task that never has to wait still yields.
    pub(crate) fn poll<T>(&mut self, cx: &mut Context<'_>, attempt: impl FnOnce(&mut State) -> Poll<T>) -> Poll<T> {
        let budget = ready!(coop::poll_proceed(cx));
        let output = ready!(self.shared.with(|state| {
            let polled = attempt(state);
            match state.board.waiters(self.topic) {
                Some(waiters) if polled.is_pending() => waiters.enter(&mut self.key, cx.waker()),
                Some(waiters) => waiters.leave(&mut self.key),
                None => {}
            }
            polled
        }));
        budget.made_progress();
        Poll::Ready(output)
    }
}

impl<S: Deref<Target = Shared>> Drop for Seat<S> {
    fn drop(&mut self) {
        if self.key.is_some()
            && let Some(waiters) = self.shared.lock().board.waiters(self.topic)
        {
            waiters.leave(&mut self.key);
        }
    }
}
