//! Buffered sends. The attached buffer only sets how much may wait: the copies are on the heap, so they cannot fragment it.

use std::collections::VecDeque;

use super::prelude::*;
use crate::library::Library;
use crate::request::BufferedSend;

pub(crate) struct Attachment {
    buffer: Room,
    size: usize,
    /// How much of it the sends leave.
    free: usize,
    sends: VecDeque<BufferedSend>,
}

impl Attachment {
    /// Finishes the oldest sends while they are over, and looks past one that is not only for want of room.
    fn make_room(&mut self, len: usize) -> Result<()> {
        let mut at = 0;
        while let Some(send) = self.sends.get(at) {
            if send.test() {
                self.free += send.len();
                self.sends.remove(at).map_or(Ok(()), BufferedSend::finish)?;
            } else if len <= self.free {
                break;
            } else {
                at += 1;
            }
        }
        let Self { free, size, .. } = *self;
        if len > free {
            return fail!(MPI_ERR_BUFFER, "the message has {len} bytes, and {free} of the {size} attached are free");
        }
        Ok(())
    }
}

/// Waits for every buffered send, and returns what was attached.
pub(super) fn detach(library: &Library) -> Result<(Room, usize)> {
    let Some(Attachment { buffer, size, sends, .. }) = library.attachment.take() else { return Ok((Room(0), 0)) };
    let outcome = sends.into_iter().map(BufferedSend::finish).fold(Ok(()), Result::and);
    library.world.push();
    outcome.and(Ok((buffer, size)))
}

calls!(
    fn MPI_Buffer_attach(buffer: Room, size: c_int) -> Result<()> {
        let (size, free) = match buffer {
            MPI_BUFFER_AUTOMATIC => (0, usize::MAX),
            _ => usize::accept(size, "size").and_then(|size| buffer.bytes(0, size).and(Ok((size, size))))?,
        };
        let attachment = &mut *library()?.attachment.borrow_mut();
        if attachment.is_some() {
            return fail!(MPI_ERR_BUFFER, "a buffer is attached already");
        }
        *attachment = Some(Attachment { buffer, size, free, sends: VecDeque::new() });
        Ok(())
    }

    fn MPI_Buffer_detach(buffer_addr: Out<Room>, size: Out<c_int>) -> Result<()> {
        let (buffer, len) = detach(library()?)?;
        buffer_addr.set(buffer);
        size.set(len as c_int);
        Ok(())
    }

    fn MPI_Bsend(
        buf: Source,
        count: usize,
        datatype: Datatype,
        dest: c_int,
        tag: c_int,
        comm: Communicator,
    ) -> Result<()> {
        let data = buf.bytes(0, datatype.len(count)?)?;
        let Some(label) = comm.label(dest, tag)? else { return Ok(()) };
        let Some(attachment) = &mut *library()?.attachment.borrow_mut() else {
            return fail!(MPI_ERR_BUFFER, "no buffer is attached: call MPI_Buffer_attach first");
        };
        attachment.make_room(data.len())?;
        if let Some(send) = BufferedSend::start(comm, label, data) {
            attachment.free -= send.len();
            attachment.sends.push_back(send);
        }
        Ok(())
    }
);
