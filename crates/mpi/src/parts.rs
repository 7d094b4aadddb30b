//! A buffer with a count and a displacement for each rank, seen as parts that lie one after another.
//!
//! Most programs lay them out so, and then nothing is copied.

use std::ffi::c_int;

use crate::abi::MPI_Datatype;
use crate::datatype::Datatype;
use crate::export::Parameter;
use crate::failure::{MPI_ERR_COUNT, Result, fail};
use crate::memory::{Array, Bytes, Room, Source, zeros};

/// In bytes. The default has none, as on a rank that is not the root.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) lens: Vec<usize>,
    offsets: Vec<isize>,
    total: usize,
}

impl Parts {
    pub(crate) fn new(
        ranks: usize,
        counts: Array<c_int>,
        displs: Array<c_int>,
        datatype: MPI_Datatype,
    ) -> Result<Self> {
        let (datatype, mut parts) = (Datatype::committed(datatype)?, Self::default());
        let (counts, displs) =
            (counts.slice(ranks, "a list of counts")?, displs.slice(ranks, "a list of displacements")?);
        for (&count, &displ) in counts.iter().zip(displs) {
            let len = datatype.len(usize::accept(count, "one of the counts")?)?;
            parts.lens.push(len);
            parts.offsets.push(datatype.len(displ.unsigned_abs() as usize)?.cast_signed() * displ.signum() as isize);
            parts.total += len;
            if parts.total > isize::MAX as usize {
                return fail!(MPI_ERR_COUNT, "the parts add up to more than memory can hold");
            }
        }
        Ok(parts)
    }

    fn places(&self) -> impl Iterator<Item = (isize, usize)> {
        self.offsets.iter().copied().zip(self.lens.iter().copied()).filter(|&(_, len)| len > 0)
    }

    /// Where the first is, if each of the others follows it closely.
    fn start(&self) -> Option<isize> {
        let start = self.places().next().map_or(0, |(offset, _)| offset);
        let follow = |end: isize, (offset, len)| if offset == end { end.checked_add_unsigned(len) } else { None };
        self.places().try_fold(start, follow).and(Some(start))
    }

    /// The part of one rank.
    pub(crate) fn read_one(&self, source: Source, rank: usize) -> Result<Bytes> {
        source.bytes(self.offsets[rank], self.lens[rank]).map(Bytes::Borrowed)
    }

    pub(crate) fn read(&self, source: Source) -> Result<Bytes> {
        if let Some(start) = self.start() {
            return source.bytes(start, self.total).map(Bytes::Borrowed);
        }
        let parts = self.places().map(|(offset, len)| source.bytes(offset, len)).collect::<Result<Vec<_>>>()?;
        let mut all = zeros(self.total)?;
        all.clear();
        parts.into_iter().for_each(|part| all.extend_from_slice(part));
        Ok(all.into())
    }

    /// Has `fill` write all parts, given `data`.
    pub(crate) fn write(
        &self,
        room: Room,
        mut data: Bytes,
        fill: impl FnOnce(&[u8], &mut [u8]) -> nearwire::Result<()>,
    ) -> Result<()> {
        if let Some(start) = self.start() {
            let all = room.bytes_beside(&mut data, start, self.total)?;
            return Ok(fill(&data, all)?);
        }
        self.places().try_for_each(|(offset, len)| room.bytes(offset, len).map(drop))?;
        let mut all = zeros(self.total)?;
        fill(&data, &mut all)?;
        let mut rest = &all[..];
        self.places().try_for_each(|(offset, len)| {
            room.bytes(offset, len).map(|part| part.copy_from_slice(rest.split_off(..len).expect("the parts add up")))
        })
    }
}
