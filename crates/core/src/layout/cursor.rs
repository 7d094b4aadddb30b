//! Walking a layout: a piece of a chunk at a time, or many whole chunks at once.

use super::{Entry, Form, Layout, Level};

/// Where equal chunks start.
#[derive(Clone, Copy)]
pub(super) enum Places<'a> {
    Even { first: usize, stride: isize },
    Listed(&'a [usize]),
}

/// Whole chunks of one length that can be passed at once.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub(super) chunk: usize,
    pub(super) count: usize,
    places: Places<'a>,
}

/// A position in a layout. Its user counts bytes, and takes no more than there are.
pub(super) struct Cursor<'a> {
    form: Option<&'a Form>,
    /// What is left of the chunk in hand.
    offset: usize,
    left: usize,
    /// The next chunk: in the list, or in its row.
    next: usize,
    row: Row,
}

/// One pass of a strided layout's innermost level.
#[derive(Clone, Copy, Default)]
struct Row {
    number: usize,
    start: usize,
    /// How many more there are before the second level starts again.
    to_go: usize,
}

impl Row {
    fn find(number: usize, base: usize, outer: &[Level]) -> Self {
        let (mut row, mut rest) = (Self { number, start: base, to_go: 0 }, number);
        for (depth, level) in outer.iter().enumerate() {
            let index = rest % level.count;
            (row.start, rest) = (step(row.start, index, level.stride), rest / level.count);
            row.to_go = if depth == 0 { level.count - 1 - index } else { row.to_go };
        }
        row
    }
}

/// The layout's constructor has shown that the true result is in its span.
#[inline]
fn step(from: usize, times: usize, stride: isize) -> usize {
    from.wrapping_add(times.wrapping_mul(stride.cast_unsigned()))
}

impl<'a> Cursor<'a> {
    /// After the first `skip` bytes, which are not all.
    #[inline]
    pub(super) fn new(layout: &'a Layout, skip: usize) -> Self {
        let mut cursor = Self { form: layout.form(), offset: 0, left: 0, next: 0, row: Row::default() };
        let within = match cursor.form {
            None => return Self { offset: layout.span.start + skip, left: layout.len - skip, ..cursor },
            Some(Form::Strided { base, chunk, levels }) => {
                let (number, row) = (skip / chunk, levels[0].count);
                (cursor.next, cursor.row) = (number % row, Row::find(number / row, *base, &levels[1..]));
                skip % chunk
            }
            Some(Form::Indexed { chunk, .. }) => {
                cursor.next = skip / chunk;
                skip % chunk
            }
            Some(Form::Vector(entries)) => {
                cursor.next = entries.partition_point(|entry| entry.through <= skip);
                skip - cursor.before(entries)
            }
        };
        if within > 0 {
            cursor.ahead();
            cursor.take(within);
        }
        cursor
    }

    #[inline]
    fn before(&self, entries: &[Entry]) -> usize {
        self.next.checked_sub(1).map_or(0, |last| entries[last].through)
    }

    /// How many bytes follow with no gap. It takes the next chunk in hand if it must.
    #[inline]
    pub(super) fn ahead(&mut self) -> usize {
        if self.left == 0 {
            (self.offset, self.left) = match self.form.expect("there are bytes left") {
                Form::Strided { chunk, levels, .. } => (step(self.row.start, self.next, levels[0].stride), *chunk),
                Form::Indexed { chunk, offsets } => (offsets[self.next], *chunk),
                Form::Vector(entries) => (entries[self.next].offset, entries[self.next].through - self.before(entries)),
            };
            self.pass(1);
        }
        self.left
    }

    /// Passes bytes that are [ahead](Self::ahead), and returns their offset.
    #[inline]
    pub(super) fn take(&mut self, len: usize) -> usize {
        (self.offset, self.left) = (self.offset + len, self.left - len);
        self.offset - len
    }

    /// Passes whole chunks, no further than the end of the row.
    #[inline]
    pub(super) fn pass(&mut self, chunks: usize) {
        self.next += chunks;
        if let Some(Form::Strided { base, levels, .. }) = self.form
            && self.next == levels[0].count
        {
            let Row { number, start, to_go } = self.row;
            self.next = 0;
            self.row = match to_go.checked_sub(1) {
                Some(to_go) => Row { number: number + 1, start: step(start, 1, levels[1].stride), to_go },
                None => Row::find(number + 1, *base, &levels[1..]),
            };
        }
    }

    /// What follows, if it is between chunks that are all alike.
    #[inline]
    pub(super) fn run(&self) -> Option<Run<'a>> {
        let (chunk, count, places) = match self.form.filter(|_| self.left == 0)? {
            Form::Strided { chunk, levels, .. } => {
                let Level { count, stride } = levels[0];
                (*chunk, count, Places::Even { first: step(self.row.start, self.next, stride), stride })
            }
            Form::Indexed { chunk, offsets } => (*chunk, offsets.len(), Places::Listed(&offsets[self.next..])),
            Form::Vector(_) => return None,
        };
        Some(Run { chunk, count: count - self.next, places })
    }

    /// Passes `count` chunks of the run, or with none, as many bytes that are [ahead](Self::ahead).
    #[inline]
    pub(super) fn take_equal(&mut self, run: Option<Run<'a>>, chunk: usize, count: usize) -> Places<'a> {
        let Some(run) = run else {
            return Places::Even { first: self.take(count * chunk), stride: chunk.cast_signed() };
        };
        self.pass(count);
        run.places
    }

    /// If it is between the chunks of a vector: how many bytes it has passed, and the entries that follow.
    #[inline]
    pub(super) fn entries(&self) -> Option<(usize, &'a [Entry])> {
        let Some(Form::Vector(entries)) = self.form.filter(|_| self.left == 0) else { return None };
        Some((self.before(entries), &entries[self.next..]))
    }
}
