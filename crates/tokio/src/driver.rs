//! The task that turns a node's endpoint: it spins by yielding while that pays, and otherwise sleeps on the descriptor.

use std::os::fd::OwnedFd;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{mem, thread};

use nearwire_core::{Error, Result};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::RuntimeFlavor;
use tokio::time::Sleep;

use crate::pace::{Next, Pace};
use crate::shared::Shared;
use crate::state::{Due, State, shut_down};

/// A task that has yielded waits for its own worker, however long another task keeps that. After this long, a timer gives
/// the driver to any other. It is the finest that tokio has.
const RESCUE: Duration = Duration::from_millis(1);

pub(crate) struct Driver {
    shared: Arc<Shared>,
    descriptor: AsyncFd<OwnedFd>,
    pace: Pace,
    /// Whether the endpoint has been armed since its last `progress`.
    is_armed: bool,
    /// Changes places with the board's, so that neither allocates.
    due: Due,
    /// Only where there are other workers.
    rescue: Option<Pin<Box<Sleep>>>,
}

impl Driver {
    pub(crate) fn new(shared: Arc<Shared>, descriptor: OwnedFd) -> Result<Self> {
        #[allow(deprecated, reason = "newer tokio distrusts descriptors that are not owned, and this one is")]
        let descriptor = AsyncFd::with_interest(descriptor, Interest::READABLE)
            .map_err(|e| Error::system("have tokio watch the endpoint", e))?;
        let has_workers = shared.runtime.runtime_flavor() != RuntimeFlavor::CurrentThread;
        let rescue = has_workers.then(|| Box::pin(tokio::time::sleep(RESCUE)));
        Ok(Self { shared, descriptor, pace: Pace::default(), is_armed: false, due: Due::default(), rescue })
    }

    /// An error ends the node.
    fn turn(&mut self, cx: &mut Context<'_>, state: &mut State) -> Result<Next> {
        let State { slot, board } = state;
        if !board.is_wanted() {
            return Err(shut_down());
        }
        let endpoint = slot.endpoint.as_deref_mut().map_err(|error| error.clone())?;
        slot.driver.get_or_insert_with(|| cx.waker().clone());
        if mem::take(&mut self.is_armed) {
            let _ = self.poll_signal(cx)?;
        }
        if mem::take(&mut slot.is_touched) {
            self.pace.on_use();
        }
        if endpoint.progress(board).or_else(|error| board.on_undelivered(endpoint, error).map(|()| 1))? > 0 {
            self.pace.on_news();
            return Ok(Next::Yield);
        }
        let next = self.pace.on_silence();
        if next != Next::Sleep {
            return Ok(next);
        }
        self.is_armed = endpoint.arm()?;
        Ok(if self.is_armed && self.poll_signal(cx)?.is_pending() { Next::Sleep } else { Next::Yield })
    }

    /// tokio reports each signal once, and only the first `progress` after an `arm` is sure to look at all that can send one.
    /// So a signal is taken only between the two.
    fn poll_signal(&self, cx: &mut Context<'_>) -> Result<Poll<()>> {
        Ok(self.descriptor.poll_read_ready(cx)?.map(|mut signal| signal.clear_ready()))
    }

    /// Has the task run again after the others that are ready, and after the runtime has looked at its sockets and timers.
    fn yield_now(&mut self, cx: &mut Context<'_>) {
        let _ = pin!(tokio::task::yield_now()).poll(cx);
        while let Some(rescue) = &mut self.rescue
            && rescue.as_mut().poll(cx).is_ready()
        {
            rescue.as_mut().reset(tokio::time::Instant::now() + RESCUE);
        }
    }
}

impl Future for Driver {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let shared = Arc::clone(&self.shared);
        let mut state = shared.lock();
        let next = self.turn(cx, &mut state);
        mem::swap(&mut self.due, &mut state.board.due);
        drop(state);
        self.due.deliver();
        match next {
            Ok(Next::Yield) => self.yield_now(cx),
            Ok(Next::YieldCore) => {
                thread::yield_now();
                self.yield_now(cx);
            }
            Ok(Next::Sleep) => {}
            Err(error) => {
                shared.retire(error);
                return Poll::Ready(());
            }
        }
        Poll::Pending
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.shared.retire(Error::invalid("the runtime that the node was made on has shut down"));
    }
}
