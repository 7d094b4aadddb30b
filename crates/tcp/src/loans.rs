//! Lending a socket the pages of a payload, instead of having it copy them: when that pays, and when they are free again.

use std::time::{Duration, Instant};

use nearwire_core::Peer;
use nearwire_core::pool::Location;
use nearwire_engine::Chooser;
use nearwire_engine::link::{Event, TransferId};
use rustc_hash::FxHashMap;

/// Transfers overlap, and their answers come in bunches, so a route is timed over this many bytes.
const STRETCH: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ZeroCopy {
    Never,
    UntilCopied,
    Always,
}

/// What is known of a transfer that is long enough to be lent.
struct Loan {
    /// Zero-copy sends that have not been released, and the event that waits for them.
    sends: usize,
    returned: Option<Event>,
    /// For pool pages: whether they are spliced, and since when.
    splice: Option<(bool, Instant)>,
}

pub(crate) struct Loans {
    loans: FxHashMap<TransferId, Loan>,
    pub(crate) zero_copy: ZeroCopy,
    /// Between hosts, splicing always pays. Within one, the receiver pays for each page instead, and it must be timed.
    chooser: Option<Chooser<bool>>,
    /// The bytes and the time of the stretch so far, and when it last grew.
    stretch: (usize, Duration, Instant),
}

impl Loans {
    pub(crate) fn new(zero_copy: ZeroCopy, is_local: bool) -> Self {
        let chooser = is_local.then(|| Chooser::new([false, true]));
        Self { loans: FxHashMap::default(), zero_copy, chooser, stretch: (0, Duration::ZERO, Instant::now()) }
    }

    fn loan(&mut self, id: TransferId) -> &mut Loan {
        self.loans.entry(id).or_insert(Loan { sends: 0, returned: None, splice: None })
    }

    /// Whether a transfer from the pool is spliced. Its pages are then in use until the peer has answered.
    pub(crate) fn splices(&mut self, id: TransferId) -> bool {
        let choice = self.chooser.as_ref().is_none_or(Chooser::choose);
        self.loan(id).splice.get_or_insert_with(|| (choice, Instant::now())).0
    }

    /// A zero-copy send will be released.
    pub(crate) fn on_lent(&mut self, id: TransferId) {
        self.loan(id).sends += 1;
    }

    /// The kernel is done with one zero-copy send. Returns the event that waited for it.
    pub(crate) fn on_released(&mut self, id: TransferId, was_copied: bool) -> Option<Event> {
        if was_copied && self.zero_copy == ZeroCopy::UntilCopied {
            self.zero_copy = ZeroCopy::Never;
        }
        let loan = self.loans.get_mut(&id)?;
        loan.sends -= 1;
        loan.returned.take().and_then(|returned| self.hold_back(id, returned))
    }

    /// The peer has answered, after `sent` bytes. Returns the payload's event, unless the kernel still has its pages.
    pub(crate) fn on_finish(&mut self, id: TransferId, sent: usize, returned: Event) -> Option<Event> {
        if let (Some(chooser), Some((route, since))) = (&mut self.chooser, self.loans.get(&id).and_then(|it| it.splice))
        {
            let ((bytes, time, last), now) = (&mut self.stretch, Instant::now());
            let took = now - since.max(std::mem::replace(last, now));
            if route == chooser.choose() {
                (*bytes, *time) = (*bytes + sent, *time + took);
            }
            if *bytes >= STRETCH {
                chooser.record(route, std::mem::take(bytes), std::mem::take(time));
            }
        }
        self.hold_back(id, returned)
    }

    fn hold_back(&mut self, id: TransferId, returned: Event) -> Option<Event> {
        let Some(loan) = self.loans.remove(&id).filter(|loan| loan.sends > 0) else { return Some(returned) };
        self.loans.insert(id, Loan { returned: Some(returned), ..loan });
        None
    }

    /// Whether the kernel owes a release.
    pub(crate) fn is_lending(&self) -> bool {
        self.loans.values().any(|loan| loan.sends > 0)
    }

    /// The events of all payloads, given those that are still exposed. Pages that a socket may still have are given up.
    pub(crate) fn abandon(&mut self, peer: Peer, exposed: impl Iterator<Item = Event>) -> Vec<Event> {
        let held = Vec::from_iter(self.loans.values_mut().filter_map(|loan| loan.returned.take()));
        let is_lent =
            |id| self.loans.get(&id).is_some_and(|loan| loan.sends > 0 || matches!(loan.splice, Some((true, _))));
        let give_up = |event| match event {
            Event::Returned { id, payload: Some(payload), .. } if is_lent(id) => {
                // Ordinary memory is still lent only if the ring has failed, or a panic has cut a drop short.
                if payload.location().map(Location::forfeit).is_none() {
                    std::mem::forget(payload);
                }
                Event::Returned { peer, id, payload: None }
            }
            event => event,
        };
        held.into_iter().chain(exposed).map(give_up).collect()
    }
}
