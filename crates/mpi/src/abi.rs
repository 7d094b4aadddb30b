//! The handles, constants and status of the standard ABI. Those of datatypes and error classes are beside their meanings.

#![expect(non_camel_case_types, non_snake_case, reason = "the standard's names")]

use std::cell::Cell;
use std::ffi::c_int;

use crate::memory::{Room, Source};

/// A pointer in C, and a number here.
pub(crate) trait Handle: Copy + Eq + 'static {
    const NULL: Self;
    /// What one stands for, and the class of the error if it stands for none.
    const NOUN: &str;
    const CLASS: c_int;

    fn from_bits(bits: usize) -> Self;
    fn bits(self) -> usize;
}

macro_rules! handles {
    ($($name:ident $noun:literal $null:ident $class:ident)+) => {
        $(
            #[derive(Clone, Copy, PartialEq, Eq)]
            #[repr(transparent)]
            pub(crate) struct $name(pub(crate) usize);

            impl Handle for $name {
                const NULL: Self = $null;
                const NOUN: &str = $noun;
                const CLASS: c_int = crate::failure::$class;

                fn from_bits(bits: usize) -> Self {
                    Self(bits)
                }

                fn bits(self) -> usize {
                    self.0
                }
            }
        )+

        #[cfg(test)]
        pub(crate) const HANDLES: &[&str] = &[$(stringify!($name)),+];
    };
}

handles! {
    MPI_Comm "communicator" MPI_COMM_NULL MPI_ERR_COMM
    MPI_Datatype "datatype" MPI_DATATYPE_NULL MPI_ERR_TYPE
    MPI_Errhandler "error handler" MPI_ERRHANDLER_NULL MPI_ERR_ARG
    MPI_Group "group" MPI_GROUP_NULL MPI_ERR_GROUP
    MPI_Info "info object" MPI_INFO_NULL MPI_ERR_INFO
    MPI_Op "operation" MPI_OP_NULL MPI_ERR_OP
    MPI_Request "request" MPI_REQUEST_NULL MPI_ERR_REQUEST
}

/// Defines constants for Rust, and lists them for the header. Those after a type are of that type.
macro_rules! constants {
    ($({ $($number:ident = $value:literal,)+ })* $($type:ident { $($name:ident = $bits:literal,)+ })*) => {
        $($(#[allow(dead_code, reason = "some are only for C")] pub(crate) const $number: std::ffi::c_int = $value;)+)*
        $($(#[allow(dead_code, reason = "some are only for C")] pub(crate) const $name: $type = $type($bits);)+)*

        #[cfg(test)]
        pub(crate) fn definitions() -> Vec<Vec<String>> {
            vec![
                $(vec![$(crate::header::define_number(stringify!($number), $value)),+],)*
                $(vec![$(crate::header::define_handle::<$type>(stringify!($name), $bits)),+],)*
            ]
        }
    };
}

pub(crate) use constants;

constants! {
    { MPI_VERSION = 5, MPI_SUBVERSION = 0, MPI_ABI_VERSION = 1, MPI_ABI_SUBVERSION = 0, }
    { MPI_ANY_SOURCE = -1, MPI_ANY_TAG = -2, MPI_PROC_NULL = -3, MPI_UNDEFINED = -32766, }
    { MPI_THREAD_SINGLE = 0, MPI_THREAD_FUNNELED = 1024, MPI_THREAD_SERIALIZED = 2048, MPI_THREAD_MULTIPLE = 4096, }
    { MPI_IDENT = 201, MPI_CONGRUENT = 202, MPI_SIMILAR = 203, MPI_UNEQUAL = 204, MPI_CART = 211, }
    { MPI_MAX_ERROR_STRING = 512, MPI_MAX_LIBRARY_VERSION_STRING = 8192, MPI_MAX_PROCESSOR_NAME = 256, }
    { MPI_BSEND_OVERHEAD = 512, MPI_ERR_LASTCODE = 16383, }
    { MPIX_STAT_SUPPORTED = 1, MPIX_STAT_UNSUPPORTED = -1, MPIX_STAT_UNDEFINED = -2, }
    Room { MPI_IN_PLACE = 1, MPI_BUFFER_AUTOMATIC = 2, }
    MPI_Comm { MPI_COMM_NULL = 0x100, MPI_COMM_WORLD = 0x101, MPI_COMM_SELF = 0x102, }
    MPI_Group { MPI_GROUP_NULL = 0x108, MPI_GROUP_EMPTY = 0x109, }
    MPI_Info { MPI_INFO_NULL = 0x130, }
    MPI_Errhandler {
        MPI_ERRHANDLER_NULL = 0x140, MPI_ERRORS_ARE_FATAL = 0x141, MPI_ERRORS_ABORT = 0x142, MPI_ERRORS_RETURN = 0x143,
    }
    MPI_Request { MPI_REQUEST_NULL = 0x180, }
    MPI_Op {
        MPI_OP_NULL = 0x20, MPI_SUM = 0x21, MPI_MIN = 0x22, MPI_MAX = 0x23, MPI_PROD = 0x24,
        MPI_BAND = 0x28, MPI_BOR = 0x29, MPI_BXOR = 0x2a, MPI_LAND = 0x30, MPI_LOR = 0x31, MPI_LXOR = 0x32,
        MPI_MINLOC = 0x38, MPI_MAXLOC = 0x39,
    }
    MPI_Datatype { MPI_DATATYPE_NULL = 0x200, }
}

pub(crate) type MPI_User_function = extern "C-unwind" fn(Source, Room, &mut c_int, &mut MPI_Datatype);
pub(crate) type MPI_Comm_errhandler_function = extern "C-unwind" fn(&mut MPI_Comm, &mut c_int, ...);

#[repr(C)]
pub(crate) struct MPI_Status {
    MPI_SOURCE: Cell<c_int>,
    MPI_TAG: Cell<c_int>,
    pub(crate) MPI_ERROR: Cell<c_int>,
    /// The first of the five words that the ABI leaves to the library.
    bytes: Cell<[u8; 8]>,
    unused: Cell<[c_int; 3]>,
}

const _: () = assert!(size_of::<MPI_Status>() == 32 && align_of::<MPI_Status>() == 4);

/// What a status tells of a message.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    source: c_int,
    tag: c_int,
    bytes: usize,
}

impl Envelope {
    /// Of a null request, and of a send.
    pub(crate) const EMPTY: Self = Self { source: MPI_ANY_SOURCE, tag: MPI_ANY_TAG, bytes: 0 };
    pub(crate) const FROM_NOBODY: Self = Self { source: MPI_PROC_NULL, ..Self::EMPTY };

    /// Fills a status, unless the program ignores that. The standard has its error left alone.
    #[inline]
    pub(crate) fn tell(self, status: Option<&MPI_Status>) {
        if let Some(status) = status {
            status.MPI_SOURCE.set(self.source);
            status.MPI_TAG.set(self.tag);
            status.bytes.set(self.bytes.to_ne_bytes());
        }
    }
}

impl From<nearwire::comm::Status> for Envelope {
    #[inline]
    fn from(status: nearwire::comm::Status) -> Self {
        Self { source: status.rank as c_int, tag: status.tag as c_int, bytes: status.bytes }
    }
}

impl MPI_Status {
    pub(crate) fn bytes(&self) -> usize {
        usize::from_ne_bytes(self.bytes.get())
    }
}
