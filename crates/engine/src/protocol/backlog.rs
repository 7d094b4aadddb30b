//! The end of a connection's outgoing stream that its link has not taken yet.

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Only `start..end` counts. The rest is kept initialised, so that frames can be written in place.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Backlog {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.end == 0
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        &mut self.buffer[self.start..self.end]
    }

    /// Appends `len` bytes, unless `fill` panics.
    pub(crate) fn push(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        // Moving no more than was consumed keeps the cost linear.
        if self.end + len > self.buffer.len() && self.start >= self.end - self.start {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end + len > self.buffer.len() {
            self.buffer.resize(self.end + len, 0);
        }
        fill(&mut self.buffer[self.end..][..len]);
        self.end += len;
    }

    pub(crate) fn consume(&mut self, len: usize) {
        self.start += len;
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
    }
}
