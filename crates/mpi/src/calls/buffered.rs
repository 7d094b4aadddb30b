//! Buffered sends. The attached buffer only sets how much may wait: the copies are on the heap, so they cannot fragment it.

use super::prelude::*;
use crate::library::Library;
use crate::request::BufferedSend;

pub(crate) struct Attachment {
    buffer: Room,
    size: usize,
    /// How much of it the sends leave.
    free: usize,
    sends: Vec<BufferedSend>,
    /// How many sends, and how many bytes, were left the last time that they were looked at.
    swept: (usize, usize),
}

impl Attachment {
    /// Finishes the sends that are over: for want of room, or once what is held has doubled, which keeps the cost linear.
    fn make_room(&mut self, len: usize, library: &Library) -> Result<()> {
        let (held, capacity) =
            (self.sends.len(), if self.buffer == MPI_BUFFER_AUTOMATIC { usize::MAX } else { self.size });
        if len > self.free || held > 2 * self.swept.0 || (capacity - self.free) / 2 > self.swept.1 {
            let over = library.world.test_some(&Vec::from_iter(self.sends.iter().map(BufferedSend::raw)));
            let over = Vec::from_iter(over.into_iter().rev().map(|at| self.sends.swap_remove(at)));
            self.free += over.iter().map(BufferedSend::len).sum::<usize>();
            self.swept = (self.sends.len(), capacity - self.free);
            over.into_iter().map(BufferedSend::finish).fold(Ok(()), Result::and)?;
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
        *attachment = Some(Attachment { buffer, size, free, sends: Vec::new(), swept: (0, 0) });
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
        attachment.make_room(data.len(), library()?)?;
        if let Some(send) = BufferedSend::start(comm, label, data) {
            attachment.free -= send.len();
            attachment.sends.push(send);
        }
        // No wait follows.
        comm.push();
        Ok(())
    }
);
