//! Starting and ending, the clock, names and memory.

use std::ffi::c_char;
use std::sync::atomic::Ordering;
use std::sync::{LazyLock, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;

use nearwire::Error;
use nearwire::comm::processor_name;

use super::buffered;
use super::prelude::*;
use crate::library::{IS_FINALIZED, IS_INITIALIZED, Library};
use crate::system::{clock_tick, exit};

/// The unit of `MPI_Alloc_mem`.
#[repr(align(64))]
pub(crate) struct Line(#[expect(dead_code, reason = "the program uses it")] [u8; 64]);

/// A `char ***`, which is not looked at.
pub(crate) type Arguments = Option<Out<*mut *mut c_char>>;

static MAIN_THREAD: OnceLock<ThreadId> = OnceLock::new();

fn initialize(required: c_int) -> Result<c_int> {
    let library = Library::open(required.clamp(MPI_THREAD_SINGLE, MPI_THREAD_SERIALIZED))?;
    MAIN_THREAD.get_or_init(|| thread::current().id());
    Ok(library.thread_level)
}

/// Once all ranks are here, none can still probe for a message from one that has left.
fn leave(library: &Library) -> Result<()> {
    let met = buffered::detach(library).and_then(|_| Ok(library.world.barrier()?));
    match library.world.alone().leave() {
        // Messages were never received. That is an error by the standard, but one that many programs have.
        Err(Error::Invalid(cause)) => complain(format_args!("rank {}: MPI_Finalize: {cause}", library.world.rank())),
        left => return met.and(left.map_err(Into::into)),
    }
    met
}

calls!(
    fn MPI_Init(_argc: Option<Out<c_int>>, _argv: Arguments) -> Result<()> {
        initialize(MPI_THREAD_SINGLE).map(drop)
    }

    /// The highest level is MPI_THREAD_SERIALIZED.
    fn MPI_Init_thread(
        _argc: Option<Out<c_int>>,
        _argv: Arguments,
        required: c_int,
        provided: Out<c_int>,
    ) -> Result<()> {
        initialize(required).map(|level| provided.set(level))
    }

    fn MPI_Finalize() -> Result<()> {
        // The handler is gone afterwards, so it runs first. A rank that has failed does not say that it ended well.
        leave(library()?)?;
        // SAFETY: this is the end of the call.
        unsafe { Library::close() };
        Ok(())
    }

    /// Ends the whole job, whatever the communicator.
    fn MPI_Abort(_comm: MPI_Comm, errorcode: c_int) -> Result<()> {
        let place = library().map(|library| format!("rank {}: ", library.world.rank())).unwrap_or_default();
        complain(format_args!("{place}MPI_Abort was called with code {errorcode}"));
        // Only the lowest byte of a status is kept, and a launcher ends a job only for a failure.
        exit(if errorcode as u8 == 0 { 1 } else { errorcode })
    }

    fn MPI_Initialized(flag: Out<c_int>) -> Result<()> {
        flag.set(IS_INITIALIZED.load(Ordering::Acquire).into());
        Ok(())
    }

    fn MPI_Finalized(flag: Out<c_int>) -> Result<()> {
        flag.set(IS_FINALIZED.load(Ordering::Acquire).into());
        Ok(())
    }

    fn MPI_Query_thread(provided: Out<c_int>) -> Result<()> {
        library().map(|library| provided.set(library.thread_level))
    }

    fn MPI_Is_thread_main(flag: Out<c_int>) -> Result<()> {
        library().map(|_| flag.set((MAIN_THREAD.get() == Some(&thread::current().id())).into()))
    }

    fn MPI_Get_version(version: Out<c_int>, subversion: Out<c_int>) -> Result<()> {
        version.set(MPI_VERSION);
        subversion.set(MPI_SUBVERSION);
        Ok(())
    }

    fn MPI_Abi_get_version(abi_major: Out<c_int>, abi_minor: Out<c_int>) -> Result<()> {
        abi_major.set(MPI_ABI_VERSION);
        abi_minor.set(MPI_ABI_SUBVERSION);
        Ok(())
    }

    fn MPI_Get_library_version(version: Array<Cell<c_char>>, resultlen: Out<c_int>) -> Result<()> {
        let text = concat!("nearwire ", env!("CARGO_PKG_VERSION"));
        version.write(text, MPI_MAX_LIBRARY_VERSION_STRING, "version").map(|len| resultlen.set(len))
    }

    fn MPI_Get_processor_name(name: Array<Cell<c_char>>, resultlen: Out<c_int>) -> Result<()> {
        name.write(&processor_name()?, MPI_MAX_PROCESSOR_NAME, "name").map(|len| resultlen.set(len))
    }

    /// Seconds since this process first asked.
    fn MPI_Wtime() -> Result<f64> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        Ok(START.elapsed().as_secs_f64())
    }

    fn MPI_Wtick() -> Result<f64> {
        Ok(clock_tick().as_secs_f64())
    }

    /// The memory is aligned to 64 bytes.
    fn MPI_Alloc_mem(size: isize, _info: MPI_Info, baseptr: Out<Room>) -> Result<()> {
        let Ok(len) = usize::try_from(size) else {
            return fail!(MPI_ERR_ARG, "size is {size}, and cannot be negative");
        };
        let mut lines = Vec::<Line>::new();
        if lines.try_reserve_exact(len.div_ceil(size_of::<Line>()).max(1)).is_err() {
            return fail!(MPI_ERR_NO_MEM, "cannot allocate {size} bytes");
        }
        let address = lines.as_mut_ptr().expose_provenance();
        library()?.allocations.borrow_mut().insert(address, lines);
        baseptr.set(Room(address));
        Ok(())
    }

    fn MPI_Free_mem(base: Room) -> Result<()> {
        match library()?.allocations.borrow_mut().remove(&base.0) {
            None if base != Room(0) => {
                fail!(MPI_ERR_BASE, "{:#x} is not from MPI_Alloc_mem, or has been freed", base.0)
            }
            _ => Ok(()),
        }
    }
);
