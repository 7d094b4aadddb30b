//! The end of an outgoing stream that has not been taken yet.

/// A queue of bytes that are written in place.
#[derive(Debug, Default)]
pub struct Backlog {
    /// Only `start..end` counts. The rest is kept initialised, so that frames can be written in place.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Backlog {
    /// Whether no bytes wait.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.end == 0
    }

    /// How many bytes wait.
    #[inline]
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    /// The bytes that wait.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The same, to be changed.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.start..self.end]
    }

    /// Appends `len` bytes, unless `fill` panics.
    #[inline]
    pub fn push(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        if self.end + len > self.buffer.len() {
            self.make_room(len);
        }
        fill(&mut self.buffer[self.end..][..len]);
        self.end += len;
    }

    #[cold]
    fn make_room(&mut self, len: usize) {
        // Moving no more than was consumed keeps the cost linear.
        if self.start >= self.end - self.start {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end + len > self.buffer.len() {
            self.buffer.resize(self.end + len, 0);
        }
    }

    /// Takes the memory of a spare one, if it has none.
    #[inline]
    pub fn borrow_from(&mut self, spares: &mut Vec<Self>) {
        if self.buffer.is_empty() {
            *self = spares.pop().unwrap_or_default();
        }
    }

    /// Gives its memory up if it is empty, so that idle connections hold none. At most `most` are kept as spares.
    pub fn return_to(&mut self, spares: &mut Vec<Self>, most: usize) {
        if self.is_empty() && !self.buffer.is_empty() {
            spares.extend(Some(std::mem::take(self)).filter(|_| spares.len() < most));
        }
    }

    /// Drops the first `len` bytes.
    pub fn consume(&mut self, len: usize) {
        self.start += len;
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
    }
}
