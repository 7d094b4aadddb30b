//! End-to-end flow control: a sender may be one window ahead of what its receiver's handler has seen.

use super::Violation;

/// What an offer costs in the window. It allows about a hundred in flight, and bounds the receiver's bookkeeping.
pub(crate) const OFFER_COST: usize = 2 << 10;

/// What a one-sided operation takes of the window until it completes. It allows about a thousand in flight.
const ACCESS_COST: u64 = 256;

/// The total cost of the messages and offers so far. It wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position(pub(crate) u64);

impl Position {
    /// Just short of wrapping, so that every connection of any length proves that wrapping works.
    const START: Self = Self(0u64.wrapping_sub(4096));

    #[inline]
    fn advance(&mut self, cost: usize) {
        self.0 = self.0.wrapping_add(cost as u64);
    }

    #[inline]
    fn since(self, earlier: Self) -> u64 {
        self.0.wrapping_sub(earlier.0)
    }

    #[inline]
    fn is_after(self, other: Self) -> bool {
        self.since(other).cast_signed() > 0
    }
}

/// The sender's side.
#[derive(Debug)]
pub(crate) struct Credits {
    sent: Position,
    confirmed: Position,
    window: u64,
    /// The part of it that one-sided operations have. The receiver knows nothing of that.
    borrowed: u64,
    /// The program was told that there is no room, and is owed the news when there is.
    refused: bool,
}

impl Credits {
    pub(crate) fn new(window: usize) -> Self {
        Self { sent: Position::START, confirmed: Position::START, window: window as u64, borrowed: 0, refused: false }
    }

    pub(crate) fn set_window(&mut self, window: usize) {
        self.window = window as u64;
    }

    /// Any credit at all admits a message of any size, so the smallest window cannot deadlock.
    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.in_flight() + self.borrowed < self.window
    }

    pub(crate) fn start_access(&mut self) {
        self.borrowed += ACCESS_COST;
    }

    pub(crate) fn end_access(&mut self) {
        self.borrowed -= ACCESS_COST;
    }

    pub(crate) fn has_accesses(&self) -> bool {
        self.borrowed > 0
    }

    #[inline]
    pub(crate) fn in_flight(&self) -> u64 {
        self.sent.since(self.confirmed)
    }

    #[inline]
    pub(crate) fn spend(&mut self, cost: usize) {
        self.sent.advance(cost);
    }

    pub(crate) fn sent(&self) -> Position {
        self.sent
    }

    pub(crate) fn has_confirmed(&self, position: Position) -> bool {
        !position.is_after(self.confirmed)
    }

    pub(crate) fn confirm(&mut self, position: Position) -> Result<(), Violation> {
        if position.since(self.confirmed) > self.in_flight() {
            return Err(Violation("it confirmed more than was sent"));
        }
        self.confirmed = position;
        Ok(())
    }

    /// Notes a refusal. Returns whether it is the first since there was room.
    pub(crate) fn refuse(&mut self) -> bool {
        !std::mem::replace(&mut self.refused, true)
    }

    /// Whether there is room again after a refusal. It says so once.
    pub(crate) fn take_reopened(&mut self) -> bool {
        self.has_room() && std::mem::take(&mut self.refused)
    }
}

/// The receiver's side.
#[derive(Debug)]
pub(crate) struct Receipts {
    seen: Position,
    reported: Position,
    /// Never before `reported`.
    asked: Position,
    /// A quarter of the window: few reports, and the sender is never left without room while this side is idle.
    step: u64,
}

impl Receipts {
    pub(crate) fn new(window: usize) -> Self {
        Self { seen: Position::START, reported: Position::START, asked: Position::START, step: window as u64 / 4 }
    }

    #[inline]
    pub(crate) fn consume(&mut self, cost: usize) {
        self.seen.advance(cost);
    }

    pub(crate) fn ask(&mut self, position: Position) {
        if position.is_after(self.asked) {
            self.asked = position;
        }
    }

    /// Makes a report of all that has been seen due.
    pub(crate) fn hurry(&mut self) {
        self.ask(self.seen);
    }

    /// The position to report, if a report is due.
    #[inline]
    pub(crate) fn take_report(&mut self) -> Option<Position> {
        let unreported = self.seen.since(self.reported);
        if unreported < self.step && (unreported == 0 || self.asked == self.reported) {
            return None;
        }
        self.reported = self.seen;
        self.ask(self.seen);
        Some(self.seen)
    }
}
