//! An endpoint on its way to be dropped, which waits for its peers.

use std::cell::RefCell;
use std::thread::{self, JoinHandle};

use crate::erased::Erased;

pub(crate) struct Retiree(Option<Box<dyn Erased>>);

/// Threads that are dropping endpoints. The thread that started them ends only after they have.
struct Errands(RefCell<Vec<JoinHandle<()>>>);

thread_local!(static ERRANDS: Errands = const { Errands(RefCell::new(Vec::new())) });

impl Retiree {
    pub(crate) fn new(endpoint: Box<dyn Erased>) -> Self {
        Self(Some(endpoint))
    }

    pub(crate) fn drop_here(mut self) {
        self.0 = None;
    }
}

/// A runtime that is shutting down runs no more blocking tasks, and drops this on a worker. That worker may be yet to drop the
/// very peers that the endpoint would wait for. The runtime does wait for its workers to end.
impl Drop for Retiree {
    fn drop(&mut self) {
        let Some(endpoint) = self.0.take() else { return };
        // If either step fails, the endpoint is dropped here after all.
        let _ =
            ERRANDS.try_with(|errands| errands.0.borrow_mut().extend(thread::Builder::new().spawn(|| drop(endpoint))));
    }
}

impl Drop for Errands {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|errand| drop(errand.join()));
    }
}
