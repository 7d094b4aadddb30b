//! The counters of one transport of one endpoint: written by its thread, read by any.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::{Class, Counter, Path, Reading};
use crate::{Transport, sys};

type Grid<T> = [[T; Counter::ALL.len()]; Class::ALL.len()];

fn zeros<T: Default>() -> Grid<T> {
    std::array::from_fn(|_| std::array::from_fn(|_| T::default()))
}

#[derive(Debug)]
pub(super) struct Table {
    pub(super) transport: Transport,
    particular: &'static [Counter],
    /// Since the endpoint opened. There is one writer, so counting needs no locked instruction.
    totals: Grid<AtomicU64>,
    /// Each counter's total at its last reset. A reset never writes `totals`.
    resets: Mutex<Grid<Reading>>,
}

impl Table {
    pub(super) fn new(transport: Transport, particular: &'static [Counter]) -> Self {
        Self { transport, particular, totals: zeros(), resets: Mutex::new(zeros()) }
    }

    pub(super) fn supports(&self, counter: Counter) -> bool {
        !counter.is_particular() || self.particular.contains(&counter)
    }

    pub(super) fn total(&self, class: Class, counter: Counter) -> u64 {
        let load = |counter: Counter| self.totals[class as usize][counter as usize].load(Ordering::Relaxed);
        match counter {
            Counter::SentMessages => Path::ALL.iter().map(|path| load(path.counters().0)).sum(),
            Counter::SentBytes => Path::ALL.iter().map(|path| load(path.counters().1)).sum(),
            _ => load(counter),
        }
    }

    pub(super) fn read(&self, class: Class, counter: Counter) -> Reading {
        let last = sys::lock(&self.resets)[class as usize][counter as usize];
        Reading { value: self.total(class, counter).wrapping_sub(last.value), generation: last.generation }
    }

    /// Resets a counter, and returns what it had counted.
    pub(super) fn take(&self, class: Class, counter: Counter) -> u64 {
        let last = &mut sys::lock(&self.resets)[class as usize][counter as usize];
        let total = self.total(class, counter);
        last.generation += 1;
        total.wrapping_sub(std::mem::replace(&mut last.value, total))
    }
}

/// For implementations of `Endpoint`: the writing side of one transport's counters. Keep all clones on one thread.
#[derive(Clone, Debug)]
pub struct Counters(Arc<Table>);

impl Counters {
    pub(super) fn new(table: Arc<Table>) -> Self {
        Self(table)
    }

    /// Counters that no [`Stats`](super::Stats) shows, for traffic whose transport is not known yet.
    #[doc(hidden)]
    pub fn detached(transport: Transport) -> Self {
        Self::new(Arc::new(Table::new(transport, &[])))
    }

    /// Adds all that `other` has counted.
    #[doc(hidden)]
    pub fn absorb(&self, other: &Self) {
        for (class, &counter) in Class::ALL.into_iter().flat_map(|class| Counter::ALL.iter().map(move |it| (class, it)))
        {
            self.add_for(class, counter, other.0.totals[class as usize][counter as usize].load(Ordering::Relaxed));
        }
    }

    /// The transport that these count for.
    pub fn transport(&self) -> Transport {
        self.0.transport
    }

    /// Adds to a counter of one class.
    #[inline]
    pub fn add_for(&self, class: Class, counter: Counter, amount: u64) {
        let total = &self.0.totals[class as usize][counter as usize];
        total.store(total.load(Ordering::Relaxed).wrapping_add(amount), Ordering::Relaxed);
    }

    /// Adds to a counter that is not kept by class.
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.add_for(Class::PointToPoint, counter, amount);
    }

    /// Counts one message sent.
    #[inline]
    pub fn sent(&self, class: Class, path: Path, len: usize) {
        let (messages, bytes) = path.counters();
        self.add_for(class, messages, 1);
        self.add_for(class, bytes, len as u64);
    }

    /// Counts one message received.
    #[inline]
    pub fn received(&self, class: Class, len: usize) {
        self.add_for(class, Counter::ReceivedMessages, 1);
        self.add_for(class, Counter::ReceivedBytes, len as u64);
    }
}
