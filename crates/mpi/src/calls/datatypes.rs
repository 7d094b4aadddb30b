//! The program's own datatypes.

use super::prelude::*;

calls!(
    fn MPI_Type_contiguous(count: usize, oldtype: MPI_Datatype, newtype: Out<MPI_Datatype>) -> Result<()> {
        Datatype::find(oldtype)?.contiguous(count).map(|handle| newtype.set(handle))
    }

    fn MPI_Type_commit(datatype: Out<MPI_Datatype>) -> Result<()> {
        Datatype::commit(datatype.get())
    }

    fn MPI_Type_free(datatype: Out<MPI_Datatype>) -> Result<()> {
        library()?.datatypes.free(datatype).map(drop)
    }

    fn MPI_Type_size(datatype: MPI_Datatype, size: Out<c_int>) -> Result<()> {
        Datatype::find(datatype).map(|datatype| size.set(datatype.size().try_into().unwrap_or(MPI_UNDEFINED)))
    }
);
