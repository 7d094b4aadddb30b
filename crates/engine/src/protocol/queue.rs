//! Frames that cannot be handled where the link put them: split ones, and those that must wait their turn.

use bytes::BytesMut;
use zerocopy::FromBytes;

use super::Violation;
use super::frame::{Frame, HEADER, LEAD, LONGEST, Lead};
use super::order::Order;

/// Whole frames that wait, followed by the start of the next.
#[derive(Debug)]
pub(crate) struct Queue {
    bytes: BytesMut,
    /// Where the waiting frames end.
    whole: usize,
    limit: usize,
    has_memory: bool,
}

impl Queue {
    /// A queue for a sender that may be `window` bytes ahead, plus one message and its close.
    pub(crate) fn new(window: usize) -> Self {
        Self { bytes: BytesMut::new(), whole: 0, has_memory: false, limit: window + LONGEST + HEADER }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Takes bytes off `input` up to the end of one frame, and returns the frame if that end was reached.
    /// A signal is only returned, and so is an order, with its `body`. Any other frame also joins the queue.
    pub(crate) fn gather(&mut self, input: &mut &[u8], body: &mut Vec<u8>) -> Result<Option<Frame>, Violation> {
        self.fill_to(LEAD, input);
        let Ok((lead, _)) = Lead::read_from_prefix(&self.bytes[self.whole..]) else { return Ok(None) };
        if !self.fill_to(lead.frame_size()?, input) {
            return Ok(None);
        }
        let frame = Frame::parse(&self.bytes[self.whole..])?;
        match frame {
            Frame::Signal(_) => self.bytes.truncate(self.whole),
            Frame::Order { len, .. } => {
                body.clear();
                body.extend_from_slice(&self.bytes[self.whole + HEADER..][..len]);
                self.bytes.truncate(self.whole);
            }
            _ if self.bytes.len() > self.limit => return Err(Violation("it sent more than its window")),
            _ => self.whole = self.bytes.len(),
        }
        Ok(Some(frame))
    }

    /// Extends the unfinished frame towards `size` bytes. Returns whether it has them.
    fn fill_to(&mut self, size: usize, input: &mut &[u8]) -> bool {
        let missing = (self.whole + size).saturating_sub(self.bytes.len());
        let (taken, rest) = input.split_at(missing.min(input.len()));
        self.bytes.extend_from_slice(taken);
        *input = rest;
        taken.len() == missing
    }

    /// The frame that has waited longest, and its bytes.
    pub(crate) fn pop(&mut self) -> Option<(Frame, BytesMut)> {
        let frame = Frame::parse(&self.bytes[..self.whole]).ok()?;
        self.whole -= frame.size();
        Some((frame, self.bytes.split_to(frame.size())))
    }

    /// Takes the `spare` memory, unless it has some.
    pub(crate) fn borrow_from(&mut self, spare: &mut BytesMut) {
        if !std::mem::replace(&mut self.has_memory, true) {
            self.bytes = std::mem::take(spare);
        }
    }

    /// Makes its memory the `spare`, if it is empty, so that idle connections hold none.
    pub(crate) fn return_to(&mut self, spare: &mut BytesMut) {
        if self.is_empty() && std::mem::take(&mut self.has_memory) {
            *spare = std::mem::take(&mut self.bytes);
        }
    }

    pub(crate) fn clear(&mut self) {
        (self.bytes, self.whole) = (BytesMut::new(), 0);
    }
}

/// For fuzzing: takes runs of a stream apart as an endpoint does, until the first violation.
///
/// # Panics
///
/// If a frame that was accepted does not come out of the queue as it went in, or a layout leaves its span.
pub fn parse_frames<'a>(runs: impl Iterator<Item = &'a [u8]>) {
    let (mut queue, mut body) = (Queue::new(0), Vec::new());
    for mut run in runs {
        while !run.is_empty() {
            match queue.gather(&mut run, &mut body) {
                Err(_) => return,
                Ok(None | Some(Frame::Signal(_))) => {}
                Ok(Some(Frame::Order { verb, word, .. })) => {
                    if let Ok(Order::Put { stretch, .. } | Order::Get(stretch)) = Order::parse(verb, word, &body) {
                        let span = stretch.layout.span();
                        let mut chunks = stretch.layout.chunks(stretch.bytes.start).take(1000);
                        assert!(chunks.all(|chunk| span.start <= chunk.start && chunk.end <= span.end));
                    }
                }
                Ok(Some(frame)) => {
                    assert!(queue.pop().is_some_and(|(same, bytes)| same == frame && bytes.len() == frame.size()))
                }
            }
        }
    }
}
