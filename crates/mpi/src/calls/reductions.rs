//! Reductions, and the program's own operations.

use super::prelude::*;
use crate::operation::Operation;

/// The operands, unless they are in the buffer of results already; and that.
#[inline(always)]
fn buffers(sendbuf: Source, recvbuf: Room, len: usize) -> Result<(Option<Bytes>, &'static mut [u8])> {
    if sendbuf.is_in_place() {
        return Ok((None, recvbuf.bytes(0, len)?));
    }
    let mut data = sendbuf.bytes(0, len)?.into();
    let results = recvbuf.bytes_beside(&mut data, 0, len)?;
    Ok((Some(data), results))
}

calls!(
    fn MPI_Reduce(
        sendbuf: Source,
        recvbuf: Room,
        count: usize,
        datatype: Datatype,
        op: MPI_Op,
        root: c_int,
        comm: Communicator,
    ) -> Result<()> {
        let (root, len, operation) = (comm.root(root)?, datatype.len(count)?, Operation::new(op, datatype)?);
        if comm.rank() != root {
            return Ok(comm.reduce(root, sendbuf.bytes(0, len)?, &mut [], operation)?);
        }
        Ok(match buffers(sendbuf, recvbuf, len)? {
            (Some(data), results) => comm.reduce(root, &data, results, operation),
            (None, data) => comm.reduce_in_place(root, data, operation),
        }?)
    }

    fn MPI_Allreduce(
        sendbuf: Source,
        recvbuf: Room,
        count: usize,
        datatype: Datatype,
        op: MPI_Op,
        comm: Communicator,
    ) -> Result<()> {
        let operation = Operation::new(op, datatype)?;
        Ok(match buffers(sendbuf, recvbuf, datatype.len(count)?)? {
            (Some(data), results) => comm.allreduce(&data, results, operation),
            (None, data) => comm.allreduce_in_place(data, operation),
        }?)
    }

    fn MPI_Scan(
        sendbuf: Source,
        recvbuf: Room,
        count: usize,
        datatype: Datatype,
        op: MPI_Op,
        comm: Communicator,
    ) -> Result<()> {
        let operation = Operation::new(op, datatype)?;
        Ok(match buffers(sendbuf, recvbuf, datatype.len(count)?)? {
            (Some(data), results) => comm.scan(&data, results, operation),
            (None, data) => comm.scan_in_place(data, operation),
        }?)
    }

    fn MPI_Op_create(user_fn: Option<MPI_User_function>, _commute: bool, op: Out<MPI_Op>) -> Result<()> {
        op.set(library()?.operations.insert(required(user_fn, "user_fn")?));
        Ok(())
    }

    fn MPI_Op_free(op: Out<MPI_Op>) -> Result<()> {
        library()?.operations.free(op).map(drop)
    }
);
