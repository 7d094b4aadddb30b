//! An operation on a datatype, predefined or the program's, as a reduction of bytes.

use std::ffi::c_int;

use nearwire::comm::BulkReduction;
use zerocopy::IntoBytes;

use crate::abi::{MPI_MAXLOC, MPI_Op, MPI_SUM, MPI_User_function};
use crate::datatype::Datatype;
use crate::failure::{MPI_ERR_OP, Result, fail};
use crate::library::library;
use crate::memory::{Room, Source};
use crate::numbers::Kernel;

#[derive(Clone, Copy)]
pub(crate) struct Operation {
    datatype: Datatype,
    method: Method,
}

#[derive(Clone, Copy)]
enum Method {
    Predefined(Kernel),
    /// Its operands are in the order of the ranks even if it commutes, so that every rank gets the same bits.
    User(MPI_User_function),
}

impl Operation {
    #[inline]
    pub(crate) fn new(op: MPI_Op, datatype: Datatype) -> Result<Self> {
        let method = match (datatype.basic.kernel)(op) {
            Some(kernel) => Method::Predefined(kernel),
            None if (MPI_SUM.0..=MPI_MAXLOC.0).contains(&op.0) => {
                return fail!(MPI_ERR_OP, "the operation is not defined for {}", datatype.basic.name);
            }
            None => Method::User(library()?.operations.get(op)?),
        };
        Ok(Self { datatype, method })
    }

    /// The program's function always writes the higher ranks' operands.
    fn call(self, function: MPI_User_function, lower: &[u8], higher: &mut [u8]) {
        let Datatype { mut handle, extent, .. } = self.datatype;
        function(Source::of(lower), Room::of(higher), &mut ((lower.len() / extent) as c_int), &mut handle);
    }
}

impl BulkReduction<u8> for Operation {
    fn width(&self) -> usize {
        self.datatype.extent
    }

    #[inline]
    fn combine_all(&self, results: &mut [u8], others: &[u8], results_are_lower: bool) {
        match self.method {
            Method::Predefined(kernel) => kernel(results, others, results_are_lower),
            Method::User(_) if results.is_empty() => {}
            Method::User(function) if results_are_lower => {
                // Aligned for any type of C's.
                let mut words = vec![0u128; others.len().div_ceil(size_of::<u128>())];
                let copy = &mut words.as_mut_bytes()[..others.len()];
                copy.copy_from_slice(others);
                self.call(function, results, copy);
                results.copy_from_slice(copy);
            }
            Method::User(function) => self.call(function, others, results),
        }
    }
}
