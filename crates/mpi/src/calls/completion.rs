//! Waiting for requests, and testing them.

use std::cell::Ref;
use std::slice;

use nearwire::comm::RawRequest;

use super::prelude::*;
use crate::library::Library;
use crate::request::{FROM_NOBODY, SENT};
use crate::table::refusal;

/// The requests that a call is given, some of which may be null.
struct Requests {
    library: &'static Library,
    handles: &'static [Cell<MPI_Request>],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Patience {
    Wait,
    Test,
}

impl Requests {
    #[inline(always)]
    fn new(count: usize, array: Array<Cell<MPI_Request>>) -> Result<Self> {
        Ok(Self { library: library()?, handles: array.slice(count, "array_of_requests")? })
    }

    #[inline(always)]
    fn one(request: Out<MPI_Request>) -> Result<Self> {
        Ok(Self { library: library()?, handles: slice::from_ref(request) })
    }

    fn active(&self) -> impl Iterator<Item = usize> {
        (0..self.handles.len()).filter(|&at| self.handles[at].get() != MPI_REQUEST_NULL)
    }

    /// It is absent if there is nothing to wait for.
    fn raw(&self, at: usize) -> Result<Option<Ref<'_, RawRequest>>> {
        match self.handles[at].get() {
            MPI_REQUEST_NULL | SENT | FROM_NOBODY => Ok(None),
            handle => Ok(Some(Ref::map(self.library.requests.borrow(handle)?, |request| &request.raw))),
        }
    }

    /// Makes progress, and says whether one is over.
    fn test(&self, at: usize) -> Result<bool> {
        Ok(self.library.world.test_all(self.raw(at)?.as_deref().as_slice()))
    }

    /// The indices of those that are over, in order; unless all are null.
    fn find_over(&self, patience: Patience) -> Result<Option<Vec<usize>>> {
        let (mut over, mut open) = (Vec::new(), Vec::new());
        for at in self.active() {
            match self.raw(at)? {
                Some(raw) => open.push((at, raw)),
                None => over.push(at),
            }
        }
        let raws = Vec::from_iter(open.iter().map(|(_, raw)| &**raw));
        let waits = patience == Patience::Wait && over.is_empty();
        let found = if waits { self.library.world.wait_some(&raws) } else { self.library.world.test_some(&raws) };
        over.extend(found.into_iter().map(|nth| open[nth].0));
        over.sort_unstable();
        Ok(self.active().next().and(Some(over)))
    }

    fn are_all_over(&self) -> Result<bool> {
        Ok(self.find_over(Patience::Test)?.is_none_or(|over| over.len() == self.active().count()))
    }

    /// Waits for one, and makes its handle null.
    #[inline(always)]
    fn finish(&self, at: usize, status: Status) -> Result<()> {
        let handle = &self.handles[at];
        match handle.get() {
            in_table if in_table.0 > FROM_NOBODY.0 => return self.library.requests.free(handle)?.finish(status),
            MPI_REQUEST_NULL | SENT => tell_nothing(status),
            FROM_NOBODY => Envelope::FROM_NOBODY.tell(status),
            invalid => return Err(refusal(invalid)),
        }
        handle.set(MPI_REQUEST_NULL);
        Ok(())
    }

    /// Waits for several.
    #[inline(always)]
    fn finish_each(&self, indices: impl Iterator<Item = usize>, statuses: Array<MPI_Status>) -> Result<()> {
        let statuses = statuses.or_ignored(self.handles.len());
        let mut each = indices.enumerate().map(|(nth, at)| (at, statuses.get(nth)));
        // The codes are written only if the call fails.
        let mut finished = 0;
        while let Some((at, status)) = each.next() {
            if let Err(failure) = self.finish(at, status) {
                statuses.iter().take(finished).for_each(|status| tell_code(Some(status), MPI_SUCCESS));
                tell_code(status, failure.class);
                each.for_each(|(at, status)| tell_code(status, self.finish_if_over(at, status)));
                return Err(failure.among_requests(at));
            }
            finished += 1;
        }
        Ok(())
    }

    /// After a failure, those that are not over stay open, since they may never be.
    #[cold]
    fn finish_if_over(&self, at: usize, status: Status) -> c_int {
        let code = |is_over| if is_over { self.finish(at, status).and(Ok(MPI_SUCCESS)) } else { Ok(MPI_ERR_PENDING) };
        self.test(at).and_then(code).unwrap_or_else(|failure| failure.class)
    }

    /// What a wait ends with, since the program may compute next.
    #[inline(always)]
    fn then_push<T>(&self, outcome: Result<T>) -> Result<T> {
        self.library.world.push();
        outcome
    }

    /// Returns false if there is one to wait for, and none is over.
    fn finish_any(&self, patience: Patience, index: Out<c_int>, status: Status) -> Result<bool> {
        // A program that drains its requests finds the first over, time after time.
        let first = self.active().next().map(|at| self.test(at).map(|is_over| is_over.then_some(at))).transpose()?;
        let over =
            if first == Some(None) { self.find_over(patience)?.map(|over| over.first().copied()) } else { first };
        index.set(over.flatten().map_or(MPI_UNDEFINED, |at| at as c_int));
        match over {
            Some(Some(at)) => self.finish(at, status)?,
            Some(None) => return Ok(false),
            None => tell_nothing(status),
        }
        Ok(true)
    }

    fn finish_some(
        &self,
        patience: Patience,
        count: Out<c_int>,
        indices: Array<Cell<c_int>>,
        statuses: Array<MPI_Status>,
    ) -> Result<()> {
        let (indices, over) = (indices.slice(self.handles.len(), "array_of_indices")?, self.find_over(patience)?);
        count.set(over.as_ref().map_or(MPI_UNDEFINED, |over| over.len() as c_int));
        indices.iter().zip(over.iter().flatten()).for_each(|(index, &at)| index.set(at as c_int));
        self.finish_each(over.into_iter().flatten(), statuses)
    }
}

#[inline(always)]
fn tell_nothing(status: Status) {
    Envelope::EMPTY.tell(status);
    tell_code(status, MPI_SUCCESS);
}

#[inline(always)]
fn tell_code(status: Status, code: c_int) {
    status.inspect(|status| status.MPI_ERROR.set(code));
}

calls!(
    fn MPI_Wait(request: Out<MPI_Request>, status: Status) -> Result<()> {
        let requests = Requests::one(request)?;
        requests.then_push(requests.finish(0, status))
    }

    fn MPI_Test(request: Out<MPI_Request>, flag: Out<c_int>, status: Status) -> Result<()> {
        let requests = Requests::one(request)?;
        let is_over = requests.test(0)?;
        flag.set(is_over.into());
        if is_over { requests.finish(0, status) } else { Ok(()) }
    }

    fn MPI_Waitall(
        count: usize,
        array_of_requests: Array<Cell<MPI_Request>>,
        array_of_statuses: Array<MPI_Status>,
    ) -> Result<()> {
        let requests = Requests::new(count, array_of_requests)?;
        // The last of a stream of sends should not wait while their statuses are filled.
        requests.library.world.push();
        requests.then_push(requests.finish_each(0..count, array_of_statuses))
    }

    fn MPI_Testall(
        count: usize,
        array_of_requests: Array<Cell<MPI_Request>>,
        flag: Out<c_int>,
        array_of_statuses: Array<MPI_Status>,
    ) -> Result<()> {
        let requests = Requests::new(count, array_of_requests)?;
        let are_over = requests.are_all_over()?;
        flag.set(are_over.into());
        if are_over { requests.finish_each(0..count, array_of_statuses) } else { Ok(()) }
    }

    fn MPI_Waitany(
        count: usize,
        array_of_requests: Array<Cell<MPI_Request>>,
        indx: Out<c_int>,
        status: Status,
    ) -> Result<()> {
        let requests = Requests::new(count, array_of_requests)?;
        requests.then_push(requests.finish_any(Patience::Wait, indx, status).map(drop))
    }

    fn MPI_Testany(
        count: usize,
        array_of_requests: Array<Cell<MPI_Request>>,
        indx: Out<c_int>,
        flag: Out<c_int>,
        status: Status,
    ) -> Result<()> {
        let outcome = Requests::new(count, array_of_requests)?.finish_any(Patience::Test, indx, status);
        // One that has failed is over too.
        flag.set((!matches!(outcome, Ok(false))).into());
        outcome.map(drop)
    }

    fn MPI_Waitsome(
        incount: usize,
        array_of_requests: Array<Cell<MPI_Request>>,
        outcount: Out<c_int>,
        array_of_indices: Array<Cell<c_int>>,
        array_of_statuses: Array<MPI_Status>,
    ) -> Result<()> {
        let requests = Requests::new(incount, array_of_requests)?;
        requests.then_push(requests.finish_some(Patience::Wait, outcount, array_of_indices, array_of_statuses))
    }

    fn MPI_Testsome(
        incount: usize,
        array_of_requests: Array<Cell<MPI_Request>>,
        outcount: Out<c_int>,
        array_of_indices: Array<Cell<c_int>>,
        array_of_statuses: Array<MPI_Status>,
    ) -> Result<()> {
        let requests = Requests::new(incount, array_of_requests)?;
        requests.finish_some(Patience::Test, outcount, array_of_indices, array_of_statuses)
    }
);
