//! A communicator, and the ranks and tags that are valid in one.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Deref;
use std::rc::{Rc, Weak};

use nearwire::AnyEndpoint;
use nearwire::comm::{Cart, Comm, Wanted};

use crate::abi::*;
use crate::export::Parameter;
use crate::failure::{MPI_ERR_RANK, MPI_ERR_ROOT, MPI_ERR_TAG, MPI_ERR_TOPOLOGY, Result, fail};
use crate::library::library;

/// One that lasts for the current call.
pub(crate) type Communicator = &'static Ranks;

pub(crate) struct Ranks {
    shape: Shape,
    handle: MPI_Comm,
    itself: Weak<Self>,
    /// `MPI_COMM_SELF` has none until the program sets one.
    pub(crate) errhandler: Cell<Option<MPI_Errhandler>>,
}

pub(crate) enum Shape {
    Plain(Comm<AnyEndpoint>),
    /// In a box, so that choosing between the two is a branch that is predicted, and no later load waits for it.
    Grid(Box<Cart<AnyEndpoint>>),
}

/// The other end of a send.
pub(crate) type Label = (usize, u32);

/// What a receive matches. Each is valid, or is its wildcard.
#[derive(Clone, Copy)]
pub(crate) struct Pattern {
    source: c_int,
    tag: c_int,
}

impl Pattern {
    #[inline(always)]
    pub(crate) fn source(self) -> Wanted<usize> {
        self.source.try_into().map_or(Wanted::Any, Wanted::Only)
    }

    #[inline(always)]
    pub(crate) fn tag(self) -> Wanted<u32> {
        self.tag.try_into().map_or(Wanted::Any, Wanted::Only)
    }
}

impl Ranks {
    pub(crate) fn new(shape: Shape, handle: MPI_Comm, errhandler: Option<MPI_Errhandler>) -> Rc<Self> {
        Rc::new_cyclic(|itself| Self { shape, handle, itself: itself.clone(), errhandler: errhandler.into() })
    }

    /// Keeps it past the current call, and past `MPI_Comm_free`.
    #[inline(always)]
    pub(crate) fn hold(&self) -> Rc<Self> {
        self.itself.upgrade().expect("it is alive")
    }

    /// The handle for one that was made from this, and inherits its error handler; or the null handle.
    pub(crate) fn adopt(&self, made: Option<Shape>) -> Result<MPI_Comm> {
        let table = &library()?.communicators;
        Ok(made.map_or(MPI_COMM_NULL, |shape| table.insert_with(|it| Self::new(shape, it, self.errhandler.get()))))
    }

    pub(crate) fn handle(&self) -> MPI_Comm {
        self.handle
    }

    pub(crate) fn grid(&self) -> Result<&Cart<AnyEndpoint>> {
        match &self.shape {
            Shape::Grid(grid) => Ok(grid),
            Shape::Plain(_) => fail!(MPI_ERR_TOPOLOGY, "the communicator has no Cartesian topology"),
        }
    }

    /// It is absent for `MPI_PROC_NULL`.
    #[inline(always)]
    pub(crate) fn label(&self, dest: c_int, tag: c_int) -> Result<Option<Label>> {
        let tag = checked_tag(tag)?;
        if dest == MPI_PROC_NULL { Ok(None) } else { Ok(Some((rank_among(self.size(), dest, MPI_ERR_RANK)?, tag))) }
    }

    /// It is absent for `MPI_PROC_NULL`.
    #[inline(always)]
    pub(crate) fn pattern(&self, source: c_int, tag: c_int) -> Result<Option<Pattern>> {
        if tag != MPI_ANY_TAG {
            checked_tag(tag)?;
        }
        match source {
            MPI_PROC_NULL => return Ok(None),
            MPI_ANY_SOURCE => {}
            _ => drop(rank_among(self.size(), source, MPI_ERR_RANK)?),
        }
        Ok(Some(Pattern { source, tag }))
    }

    #[inline(always)]
    pub(crate) fn root(&self, root: c_int) -> Result<usize> {
        rank_among(self.size(), root, MPI_ERR_ROOT)
    }
}

#[inline(always)]
pub(crate) fn rank_among(size: usize, rank: c_int, class: c_int) -> Result<usize> {
    if (rank as usize) < size { Ok(rank as usize) } else { fail!(class, "there is no rank {rank} among {size}") }
}

#[inline(always)]
fn checked_tag(tag: c_int) -> Result<u32> {
    tag.try_into().or_else(|_| fail!(MPI_ERR_TAG, "the tag is {tag}, and cannot be negative"))
}

impl Deref for Ranks {
    type Target = Comm<AnyEndpoint>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match &self.shape {
            Shape::Plain(comm) => comm,
            Shape::Grid(grid) => grid,
        }
    }
}

impl Parameter for Communicator {
    type C = MPI_Comm;

    #[inline(always)]
    fn accept(handle: MPI_Comm, _: &'static str) -> Result<Self> {
        library()?.communicator(handle)
    }

    #[inline(always)]
    fn subject(handle: MPI_Comm) -> Option<MPI_Comm> {
        Some(handle)
    }
}
