//! Error handlers, classes and strings.

use std::ffi::c_char;
use std::ptr::fn_addr_eq;

use super::prelude::*;

fn checked(errhandler: MPI_Errhandler) -> Result<MPI_Errhandler> {
    match errhandler {
        MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT | MPI_ERRORS_RETURN => Ok(errhandler),
        _ => library()?.errhandlers.get(errhandler).and(Ok(errhandler)),
    }
}

calls!(
    fn MPI_Comm_create_errhandler(
        comm_errhandler_fn: Option<MPI_Comm_errhandler_function>,
        errhandler: Out<MPI_Errhandler>,
    ) -> Result<()> {
        // Each function has one handle for good, so that nothing has to count who holds it.
        let (function, table) = (required(comm_errhandler_fn, "comm_errhandler_fn")?, &library()?.errhandlers);
        errhandler.set(table.find(|&known| fn_addr_eq(known, function)).unwrap_or_else(|| table.insert(function)));
        Ok(())
    }

    fn MPI_Errhandler_free(errhandler: Out<MPI_Errhandler>) -> Result<()> {
        // The standard allows it at any time.
        library().is_ok().then(|| checked(errhandler.get())).transpose()?;
        errhandler.set(MPI_ERRHANDLER_NULL);
        Ok(())
    }

    fn MPI_Comm_set_errhandler(comm: Communicator, errhandler: MPI_Errhandler) -> Result<()> {
        checked(errhandler).map(|errhandler| comm.errhandler.set(Some(errhandler)))
    }

    fn MPI_Comm_get_errhandler(comm: Communicator, errhandler: Out<MPI_Errhandler>) -> Result<()> {
        errhandler.set(comm.errhandler.get().unwrap_or(MPI_ERRORS_ARE_FATAL));
        Ok(())
    }

    fn MPI_Comm_call_errhandler(comm: Communicator, errorcode: c_int) -> Result<()> {
        Failure::new(errorcode, "the program has raised it").on(comm.hold()).raise("MPI_Comm_call_errhandler", None);
        Ok(())
    }

    /// Every code is its own class.
    fn MPI_Error_class(errorcode: c_int, errorclass: Out<c_int>) -> Result<()> {
        describe(errorcode).map(|_| errorclass.set(errorcode))
    }

    /// It names the call and the cause of the latest error with this code.
    fn MPI_Error_string(errorcode: c_int, string: Array<Cell<c_char>>, resultlen: Out<c_int>) -> Result<()> {
        string.write(&describe(errorcode)?, MPI_MAX_ERROR_STRING, "string").map(|len| resultlen.set(len))
    }
);
