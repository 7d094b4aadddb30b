//! Datatypes: the predefined ones of C, and contiguous runs of them.
//!
//! Elements travel as they lie in memory, padding included.

use std::ffi::{c_char, c_int, c_long, c_longlong, c_short, c_uint, c_ulong, c_ulonglong, c_ushort};

use crate::abi::{MPI_Datatype, MPI_Op, constants};
use crate::export::Parameter;
use crate::failure::{MPI_ERR_COUNT, MPI_ERR_TYPE, Result, fail};
use crate::library::library;
use crate::numbers::{self, Complex, Kernel, LongDouble, Pair};

pub(crate) struct Basic {
    pub(crate) name: &'static str,
    extent: usize,
    /// The extent, less any padding.
    size: usize,
    /// How to do each predefined operation that it has.
    pub(crate) kernel: fn(MPI_Op) -> Option<Kernel>,
}

macro_rules! basics {
    ($($name:ident = $bits:literal: $type:ty $(, padded by $padding:literal)? => $kernels:ident;)+) => {
        constants!(MPI_Datatype { $($name = $bits,)+ });

        #[inline(always)]
        fn basic(handle: MPI_Datatype) -> Option<&'static Basic> {
            match handle {
                $($name => Some(&const {
                    let (name, extent) = (stringify!($name), size_of::<$type>());
                    Basic { name, extent, size: extent $(- $padding)?, kernel: numbers::$kernels::<$type> }
                }),)+
                _ => None,
            }
        }
    };
}

basics! {
    MPI_AINT = 0x201: i64 => integer;
    MPI_COUNT = 0x202: i64 => integer;
    MPI_OFFSET = 0x203: i64 => integer;
    MPI_PACKED = 0x207: u8 => opaque;
    MPI_SHORT = 0x208: c_short => integer;
    MPI_INT = 0x209: c_int => integer;
    MPI_LONG = 0x20a: c_long => integer;
    MPI_LONG_LONG = 0x20b: c_longlong => integer;
    MPI_UNSIGNED_SHORT = 0x20c: c_ushort => integer;
    MPI_UNSIGNED = 0x20d: c_uint => integer;
    MPI_UNSIGNED_LONG = 0x20e: c_ulong => integer;
    MPI_UNSIGNED_LONG_LONG = 0x20f: c_ulonglong => integer;
    MPI_FLOAT = 0x210: f32 => real;
    MPI_C_FLOAT_COMPLEX = 0x212: Complex<f32> => arithmetic;
    MPI_CXX_FLOAT_COMPLEX = 0x213: Complex<f32> => arithmetic;
    MPI_DOUBLE = 0x214: f64 => real;
    MPI_C_DOUBLE_COMPLEX = 0x216: Complex<f64> => arithmetic;
    MPI_CXX_DOUBLE_COMPLEX = 0x217: Complex<f64> => arithmetic;
    MPI_LONG_DOUBLE = 0x220: LongDouble => real;
    MPI_C_LONG_DOUBLE_COMPLEX = 0x224: Complex<LongDouble> => arithmetic;
    MPI_CXX_LONG_DOUBLE_COMPLEX = 0x225: Complex<LongDouble> => arithmetic;
    MPI_FLOAT_INT = 0x228: Pair<f32, 0, 0> => located;
    MPI_DOUBLE_INT = 0x229: Pair<f64, 0, 4>, padded by 4 => located;
    MPI_LONG_INT = 0x22a: Pair<c_long, 0, 4>, padded by 4 => located;
    MPI_2INT = 0x22b: Pair<c_int, 0, 0> => located;
    MPI_SHORT_INT = 0x22c: Pair<c_short, 2, 0>, padded by 2 => located;
    MPI_LONG_DOUBLE_INT = 0x22d: Pair<LongDouble, 0, 12>, padded by 12 => located;
    MPI_C_BOOL = 0x238: u8 => logical;
    MPI_CXX_BOOL = 0x239: u8 => logical;
    MPI_WCHAR = 0x23c: libc::wchar_t => opaque;
    MPI_INT8_T = 0x240: i8 => integer;
    MPI_UINT8_T = 0x241: u8 => integer;
    MPI_CHAR = 0x243: c_char => integer;
    MPI_SIGNED_CHAR = 0x244: i8 => integer;
    MPI_UNSIGNED_CHAR = 0x245: u8 => integer;
    MPI_BYTE = 0x247: u8 => bitwise;
    MPI_INT16_T = 0x248: i16 => integer;
    MPI_UINT16_T = 0x249: u16 => integer;
    MPI_INT32_T = 0x250: i32 => integer;
    MPI_UINT32_T = 0x251: u32 => integer;
    MPI_INT64_T = 0x258: i64 => integer;
    MPI_UINT64_T = 0x259: u64 => integer;
}

/// As a parameter, one that is committed.
#[derive(Clone, Copy)]
pub(crate) struct Datatype {
    pub(crate) handle: MPI_Datatype,
    pub(crate) basic: &'static Basic,
    /// The bytes from one element to the next.
    pub(crate) extent: usize,
    is_committed: bool,
}

impl Datatype {
    #[inline(always)]
    pub(crate) fn find(handle: MPI_Datatype) -> Result<Self> {
        match basic(handle) {
            Some(basic) => Ok(Self { handle, basic, extent: basic.extent, is_committed: true }),
            None => library()?.datatypes.get(handle),
        }
    }

    #[inline(always)]
    pub(crate) fn committed(handle: MPI_Datatype) -> Result<Self> {
        let found = Self::find(handle)?;
        if found.is_committed { Ok(found) } else { fail!(MPI_ERR_TYPE, "the datatype needs MPI_Type_commit first") }
    }

    pub(crate) fn commit(handle: MPI_Datatype) -> Result<()> {
        match basic(handle) {
            Some(_) => Ok(()),
            None => library()?.datatypes.update(handle, |datatype| datatype.is_committed = true),
        }
    }

    pub(crate) fn contiguous(self, count: usize) -> Result<MPI_Datatype> {
        let extent = self.len(count)?;
        Ok(library()?.datatypes.insert_with(|handle| Self { handle, extent, is_committed: false, ..self }))
    }

    pub(crate) fn size(self) -> usize {
        self.extent / self.basic.extent * self.basic.size
    }

    /// The bytes that so many elements span.
    #[inline(always)]
    pub(crate) fn len(self, count: usize) -> Result<usize> {
        let extent = self.extent;
        match count.checked_mul(extent) {
            Some(len) if len <= isize::MAX as usize => Ok(len),
            _ => fail!(MPI_ERR_COUNT, "{count} elements of {extent} bytes are more than memory can hold"),
        }
    }
}

impl Parameter for Datatype {
    type C = MPI_Datatype;

    #[inline(always)]
    fn accept(handle: MPI_Datatype, _: &'static str) -> Result<Self> {
        Self::committed(handle)
    }
}

/// The bytes of a buffer whose count and type mean something only on some ranks, and so have not been checked.
pub(crate) fn len_of(count: c_int, datatype: MPI_Datatype, name: &'static str) -> Result<usize> {
    Datatype::committed(datatype)?.len(usize::accept(count, name)?)
}
