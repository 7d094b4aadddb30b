//! Sends, receives and probes.

use super::prelude::*;
use crate::communicator::{Label, Pattern};
use crate::export::GivenStatus;
use crate::request::{FROM_NOBODY, Request, SENT, excuse_sender, tell_truncated};

#[inline(always)]
fn send(label: Option<Label>, send: impl FnOnce(usize, u32) -> nearwire::Result<()>) -> Result<()> {
    let Some((to, tag)) = label else { return Ok(()) };
    send(to, tag).or_else(excuse_sender)
}

/// Unlike in `Comm::send_recv`, the send goes on if what comes is too long.
fn exchange(
    comm: Communicator,
    (label, mut data): (Option<Label>, Bytes),
    (pattern, room, len): (Option<Pattern>, Room, usize),
    status: Status,
) -> Result<()> {
    let room = room.bytes_beside(&mut data, 0, len)?;
    let receive = pattern.map(|pattern| Request::receive(comm, pattern, room));
    let sent = send(label, |to, tag| comm.send(to, tag, &data));
    let Some(receive) = receive else { return sent.map(|()| Envelope::FROM_NOBODY.tell(status)) };
    if sent.is_err() {
        comm.cancel_raw(&receive.raw);
    }
    let received = receive.finish(status);
    comm.push();
    sent.and(received)
}

calls!(
    fn MPI_Send(
        buf: Source,
        count: usize,
        datatype: Datatype,
        dest: c_int,
        tag: c_int,
        comm: Communicator,
    ) -> Result<()> {
        let data = buf.bytes(0, datatype.len(count)?)?;
        send(comm.label(dest, tag)?, |to, tag| comm.send(to, tag, data))
    }

    fn MPI_Ssend(
        buf: Source,
        count: usize,
        datatype: Datatype,
        dest: c_int,
        tag: c_int,
        comm: Communicator,
    ) -> Result<()> {
        let data = buf.bytes(0, datatype.len(count)?)?;
        send(comm.label(dest, tag)?, |to, tag| comm.send_sync(to, tag, data))
    }

    fn MPI_Recv(
        buf: Room,
        count: usize,
        datatype: Datatype,
        source: c_int,
        tag: c_int,
        comm: Communicator,
        status: Status,
    ) -> Result<()> {
        let room = buf.bytes(0, datatype.len(count)?)?;
        match comm.pattern(source, tag)? {
            Some(pattern) => match comm.recv(pattern.source(), pattern.tag(), room) {
                Ok(message) => Envelope::from(message).tell(status),
                Err(error) => return Err(tell_truncated(comm, error, status).into()),
            },
            None => Envelope::FROM_NOBODY.tell(status),
        }
        Ok(())
    }

    fn MPI_Isend(
        buf: Source,
        count: usize,
        datatype: Datatype,
        dest: c_int,
        tag: c_int,
        comm: Communicator,
        request: Out<MPI_Request>,
    ) -> Result<()> {
        let data = buf.bytes(0, datatype.len(count)?)?;
        request.set(SENT);
        if let Some(label) = comm.label(dest, tag)?
            && let Some(open) = Request::send(comm, label, data)
        {
            request.set(library()?.requests.insert(open));
        }
        Ok(())
    }

    fn MPI_Irecv(
        buf: Room,
        count: usize,
        datatype: Datatype,
        source: c_int,
        tag: c_int,
        comm: Communicator,
        request: Out<MPI_Request>,
    ) -> Result<()> {
        let room = buf.bytes(0, datatype.len(count)?)?;
        request.set(match comm.pattern(source, tag)? {
            Some(pattern) => library()?.requests.insert(Request::receive(comm, pattern, room)),
            None => FROM_NOBODY,
        });
        Ok(())
    }

    fn MPI_Sendrecv(
        sendbuf: Source,
        sendcount: usize,
        sendtype: Datatype,
        dest: c_int,
        sendtag: c_int,
        recvbuf: Room,
        recvcount: usize,
        recvtype: Datatype,
        source: c_int,
        recvtag: c_int,
        comm: Communicator,
        status: Status,
    ) -> Result<()> {
        let sent = (comm.label(dest, sendtag)?, sendbuf.bytes(0, sendtype.len(sendcount)?)?.into());
        let due = (comm.pattern(source, recvtag)?, recvbuf, recvtype.len(recvcount)?);
        exchange(comm, sent, due, status)
    }

    fn MPI_Sendrecv_replace(
        buf: Room,
        count: usize,
        datatype: Datatype,
        dest: c_int,
        sendtag: c_int,
        source: c_int,
        recvtag: c_int,
        comm: Communicator,
        status: Status,
    ) -> Result<()> {
        let len = datatype.len(count)?;
        let sent = (comm.label(dest, sendtag)?, buf.source().bytes(0, len)?.into());
        exchange(comm, sent, (comm.pattern(source, recvtag)?, buf, len), status)
    }

    fn MPI_Probe(source: c_int, tag: c_int, comm: Communicator, status: Status) -> Result<()> {
        let found = comm.pattern(source, tag)?.map(|it| comm.probe(it.source(), it.tag())).transpose()?;
        found.map_or(Envelope::FROM_NOBODY, Envelope::from).tell(status);
        Ok(())
    }

    fn MPI_Iprobe(source: c_int, tag: c_int, comm: Communicator, flag: Out<c_int>, status: Status) -> Result<()> {
        let found = match comm.pattern(source, tag)? {
            Some(pattern) => comm.try_probe(pattern.source(), pattern.tag())?.map(Envelope::from),
            None => Some(Envelope::FROM_NOBODY),
        };
        flag.set(found.inspect(|envelope| envelope.tell(status)).is_some().into());
        Ok(())
    }

    fn MPI_Get_count(status: GivenStatus, datatype: MPI_Datatype, count: Out<c_int>) -> Result<()> {
        let (bytes, extent) = (required(status.0, "status")?.bytes(), Datatype::find(datatype)?.extent);
        let elements = bytes.is_multiple_of(extent).then(|| bytes.checked_div(extent).unwrap_or(0));
        count.set(elements.and_then(|elements| elements.try_into().ok()).unwrap_or(MPI_UNDEFINED));
        Ok(())
    }
);
