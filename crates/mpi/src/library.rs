//! All that the library holds between `MPI_Init` and `MPI_Finalize`.

#![expect(unsafe_code, reason = "one global, which the program's thread level guards")]

use std::cell::{RefCell, UnsafeCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

use nearwire::comm::Group;

use crate::abi::*;
use crate::calls::buffered::Attachment;
use crate::calls::environment::Line;
use crate::communicator::{Communicator, Ranks, Shape};
use crate::datatype::Datatype;
use crate::failure::{MPI_ERR_OTHER, Result, fail};
use crate::request::Request;
use crate::table::Table;

pub(crate) struct Library {
    pub(crate) world: Rc<Ranks>,
    alone: Rc<Ranks>,
    pub(crate) thread_level: c_int,
    pub(crate) communicators: Table<MPI_Comm, Rc<Ranks>>,
    pub(crate) datatypes: Table<MPI_Datatype, Datatype>,
    pub(crate) errhandlers: Table<MPI_Errhandler, MPI_Comm_errhandler_function>,
    pub(crate) groups: Table<MPI_Group, Group>,
    pub(crate) operations: Table<MPI_Op, MPI_User_function>,
    pub(crate) requests: Table<MPI_Request, Request>,
    pub(crate) attachment: RefCell<Option<Attachment>>,
    /// By their addresses.
    pub(crate) allocations: RefCell<BTreeMap<usize, Vec<Line>>>,
}

struct Global(UnsafeCell<Option<Library>>);

// SAFETY: the highest level that is granted is MPI_THREAD_SERIALIZED, at which the program makes one call at a time. The
// endpoint is `Send`, and every clone of an `Rc` is in here or in the current call.
unsafe impl Sync for Global {}

static GLOBAL: Global = Global(UnsafeCell::new(None));
/// Any thread may ask for these at any time.
pub(crate) static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
pub(crate) static IS_FINALIZED: AtomicBool = AtomicBool::new(false);

/// The library, for the length of the current call.
#[inline(always)]
pub(crate) fn library() -> Result<&'static Library> {
    // SAFETY: it changes only in `open` and `close`, when no other call is under way.
    match unsafe { &*GLOBAL.0.get() } {
        Some(library) => Ok(library),
        None if IS_FINALIZED.load(Ordering::Acquire) => fail!(MPI_ERR_OTHER, "MPI_Finalize has been called"),
        None => fail!(MPI_ERR_OTHER, "MPI_Init has not been called"),
    }
}

impl Library {
    /// Joins the job.
    pub(crate) fn open(thread_level: c_int) -> Result<&'static Self> {
        if IS_INITIALIZED.load(Ordering::Acquire) {
            return fail!(MPI_ERR_OTHER, "a process can initialize MPI only once");
        }
        let world = nearwire::join()?;
        let (communicators, datatypes, errhandlers, groups, operations, requests, attachment, allocations) =
            Default::default();
        let library = Self {
            alone: Ranks::new(Shape::Plain(world.alone()), MPI_COMM_SELF, None),
            world: Ranks::new(Shape::Plain(world), MPI_COMM_WORLD, Some(MPI_ERRORS_ARE_FATAL)),
            thread_level,
            communicators,
            datatypes,
            errhandlers,
            groups,
            operations,
            requests,
            attachment,
            allocations,
        };
        // SAFETY: there has been none, so nothing refers to it.
        let library = unsafe { &mut *GLOBAL.0.get() }.insert(library);
        IS_INITIALIZED.store(true, Ordering::Release);
        Ok(library)
    }

    /// Drops the library, which tells the launcher that this rank has ended well.
    ///
    /// # Safety
    ///
    /// Nothing that [`library`] has given is used again.
    pub(crate) unsafe fn close() {
        IS_FINALIZED.store(true, Ordering::Release);
        // SAFETY: the caller's promise.
        let library = unsafe { GLOBAL.0.get().replace(None) };
        // The program may go on using what it has not freed.
        std::mem::forget(library.as_ref().map(|library| library.allocations.take()));
    }

    /// The world is found with no write, so threads that ask for their rank in it at once do no harm.
    #[inline(always)]
    pub(crate) fn communicator(&'static self, handle: MPI_Comm) -> Result<Communicator> {
        match handle {
            MPI_COMM_WORLD => Ok(&self.world),
            MPI_COMM_SELF => Ok(&self.alone),
            // SAFETY: it stays in the table, and so where it is, until a later call frees it.
            _ => self.communicators.borrow(handle).map(|comm| unsafe { &*Rc::as_ptr(&comm) }),
        }
    }
}
