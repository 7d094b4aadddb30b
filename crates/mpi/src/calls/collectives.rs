//! The collectives that only move data.
//!
//! `MPI_IN_PLACE` makes a part of the receive buffer the source, which is then copied like any source that overlaps.

use super::prelude::*;
use crate::datatype::len_of;
use crate::export::Parameter;
use crate::parts::Parts;

/// A buffer whose count and type mean nothing if it is `MPI_IN_PLACE`, or on some ranks.
#[derive(Clone, Copy)]
struct Unchecked<B>(B, c_int, MPI_Datatype);

impl Unchecked<Source> {
    /// Its bytes, or those that `in_place` gives if that is allowed here.
    fn read(self, may_be_in_place: bool, in_place: impl FnOnce() -> Result<Bytes>) -> Result<Bytes> {
        let Self(source, count, datatype) = self;
        if may_be_in_place && source.is_in_place() {
            return in_place();
        }
        source.bytes(0, len_of(count, datatype, "sendcount")?).map(Bytes::Borrowed)
    }
}

impl Unchecked<Room> {
    /// Has `scatter` fill it from `all`. A root whose part stays in place gets it in a spare buffer of `own_len` bytes.
    fn scatter(
        self,
        mut all: Bytes,
        own_len: Option<usize>,
        scatter: impl FnOnce(&[u8], &mut [u8]) -> nearwire::Result<()>,
    ) -> Result<()> {
        let own = match (self, own_len) {
            (Self(MPI_IN_PLACE, ..), Some(len)) => &mut zeros(len)?,
            (Self(room, count, datatype), _) => {
                room.bytes_beside(&mut all, 0, len_of(count, datatype, "recvcount")?)?
            }
        };
        scatter(&all, own).map_err(unless_even(own_len.unwrap_or(own.len()), own.len()))
    }
}

/// The bytes of one rank's part, and those of all.
fn lens(comm: Communicator, count: usize, datatype: Datatype) -> Result<(usize, usize)> {
    Ok((datatype.len(count)?, datatype.len(count * comm.size())?))
}

/// The same at the root. Elsewhere there are none.
fn lens_at(is_root: bool, comm: Communicator, count: c_int, datatype: MPI_Datatype) -> Result<(usize, usize)> {
    if is_root {
        lens(comm, usize::accept(count, "the root's count")?, Datatype::committed(datatype)?)
    } else {
        Ok((0, 0))
    }
}

fn parts_at(
    is_root: bool,
    comm: Communicator,
    counts: Array<c_int>,
    displs: Array<c_int>,
    datatype: MPI_Datatype,
) -> Result<Parts> {
    if is_root { Parts::new(comm.size(), counts, displs, datatype) } else { Ok(Parts::default()) }
}

/// Puts a collective's error in the standard's terms, if this rank's own two counts differ.
fn unless_even(sent: usize, received: usize) -> impl Fn(nearwire::Error) -> Box<Failure> {
    move |error| match sent == received {
        true => error.into(),
        false => Failure::new(
            MPI_ERR_COUNT,
            format_args!(
                "sendcount makes {sent} bytes and recvcount {received}: both are one rank's part, and must agree"
            ),
        ),
    }
}

/// The root, and whether this rank is it.
fn find_root(comm: Communicator, root: c_int) -> Result<(usize, bool)> {
    comm.root(root).map(|root| (root, root == comm.rank()))
}

calls!(
    fn MPI_Barrier(comm: Communicator) -> Result<()> {
        Ok(comm.barrier()?)
    }

    fn MPI_Bcast(buffer: Room, count: usize, datatype: Datatype, root: c_int, comm: Communicator) -> Result<()> {
        Ok(comm.broadcast(comm.root(root)?, buffer.bytes(0, datatype.len(count)?)?)?)
    }

    fn MPI_Gather(
        sendbuf: Source,
        sendcount: c_int,
        sendtype: MPI_Datatype,
        recvbuf: Room,
        recvcount: c_int,
        recvtype: MPI_Datatype,
        root: c_int,
        comm: Communicator,
    ) -> Result<()> {
        let (root, is_root) = find_root(comm, root)?;
        let (len, total) = lens_at(is_root, comm, recvcount, recvtype)?;
        let in_place = || recvbuf.source().bytes((root * len) as isize, len).map(Bytes::Borrowed);
        let mut own = Unchecked(sendbuf, sendcount, sendtype).read(is_root, in_place)?;
        let all = recvbuf.bytes_beside(&mut own, 0, total)?;
        comm.gather(root, &own, all).map_err(unless_even(own.len(), if is_root { len } else { own.len() }))
    }

    fn MPI_Gatherv(
        sendbuf: Source,
        sendcount: c_int,
        sendtype: MPI_Datatype,
        recvbuf: Room,
        recvcounts: Array<c_int>,
        displs: Array<c_int>,
        recvtype: MPI_Datatype,
        root: c_int,
        comm: Communicator,
    ) -> Result<()> {
        let (root, is_root) = find_root(comm, root)?;
        let parts = parts_at(is_root, comm, recvcounts, displs, recvtype)?;
        let own = Unchecked(sendbuf, sendcount, sendtype).read(is_root, || parts.read_one(recvbuf.source(), root))?;
        parts.write(recvbuf, own, |own, all| comm.gather_varying(root, own, all, &parts.lens))
    }

    fn MPI_Scatter(
        sendbuf: Source,
        sendcount: c_int,
        sendtype: MPI_Datatype,
        recvbuf: Room,
        recvcount: c_int,
        recvtype: MPI_Datatype,
        root: c_int,
        comm: Communicator,
    ) -> Result<()> {
        let (root, is_root) = find_root(comm, root)?;
        let (len, total) = lens_at(is_root, comm, sendcount, sendtype)?;
        let (all, own) = (sendbuf.bytes(0, total)?.into(), Unchecked(recvbuf, recvcount, recvtype));
        own.scatter(all, is_root.then_some(len), |all, own| comm.scatter(root, all, own))
    }

    fn MPI_Scatterv(
        sendbuf: Source,
        sendcounts: Array<c_int>,
        displs: Array<c_int>,
        sendtype: MPI_Datatype,
        recvbuf: Room,
        recvcount: c_int,
        recvtype: MPI_Datatype,
        root: c_int,
        comm: Communicator,
    ) -> Result<()> {
        let (root, is_root) = find_root(comm, root)?;
        let parts = parts_at(is_root, comm, sendcounts, displs, sendtype)?;
        let (all, own) = (parts.read(sendbuf)?, Unchecked(recvbuf, recvcount, recvtype));
        own.scatter(all, parts.lens.get(root).copied(), |all, own| comm.scatter_varying(root, all, &parts.lens, own))
    }

    fn MPI_Allgather(
        sendbuf: Source,
        sendcount: c_int,
        sendtype: MPI_Datatype,
        recvbuf: Room,
        recvcount: usize,
        recvtype: Datatype,
        comm: Communicator,
    ) -> Result<()> {
        let (len, total) = lens(comm, recvcount, recvtype)?;
        if sendbuf.is_in_place() {
            return Ok(comm.allgather_in_place(recvbuf.bytes(0, total)?)?);
        }
        let mut own = sendbuf.bytes(0, len_of(sendcount, sendtype, "sendcount")?)?.into();
        let all = recvbuf.bytes_beside(&mut own, 0, total)?;
        comm.allgather(&own, all).map_err(unless_even(own.len(), len))
    }

    fn MPI_Allgatherv(
        sendbuf: Source,
        sendcount: c_int,
        sendtype: MPI_Datatype,
        recvbuf: Room,
        recvcounts: Array<c_int>,
        displs: Array<c_int>,
        recvtype: MPI_Datatype,
        comm: Communicator,
    ) -> Result<()> {
        let parts = Parts::new(comm.size(), recvcounts, displs, recvtype)?;
        let in_place = || parts.read_one(recvbuf.source(), comm.rank());
        let own = Unchecked(sendbuf, sendcount, sendtype).read(true, in_place)?;
        parts.write(recvbuf, own, |own, all| comm.allgather_varying(own, all, &parts.lens))
    }

    fn MPI_Alltoall(
        sendbuf: Source,
        sendcount: c_int,
        sendtype: MPI_Datatype,
        recvbuf: Room,
        recvcount: usize,
        recvtype: Datatype,
        comm: Communicator,
    ) -> Result<()> {
        let (len, total) = lens(comm, recvcount, recvtype)?;
        if sendbuf.is_in_place() {
            return Ok(comm.all_to_all_in_place(recvbuf.bytes(0, total)?)?);
        }
        let (part, sent) = lens(comm, usize::accept(sendcount, "sendcount")?, Datatype::committed(sendtype)?)?;
        let mut data = sendbuf.bytes(0, sent)?.into();
        let into = recvbuf.bytes_beside(&mut data, 0, total)?;
        comm.all_to_all(&data, into).map_err(unless_even(part, len))
    }

    fn MPI_Alltoallv(
        sendbuf: Source,
        sendcounts: Array<c_int>,
        sdispls: Array<c_int>,
        sendtype: MPI_Datatype,
        recvbuf: Room,
        recvcounts: Array<c_int>,
        rdispls: Array<c_int>,
        recvtype: MPI_Datatype,
        comm: Communicator,
    ) -> Result<()> {
        let received = Parts::new(comm.size(), recvcounts, rdispls, recvtype)?;
        let (source, sent) = match sendbuf.is_in_place() {
            true => (recvbuf.source(), &received),
            false => (sendbuf, &Parts::new(comm.size(), sendcounts, sdispls, sendtype)?),
        };
        received.write(recvbuf, sent.read(source)?, |data, into| {
            comm.all_to_all_varying(data, &sent.lens, into, &received.lens)
        })
    }
);
