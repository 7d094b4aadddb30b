//! From a Rust function to a C one: its arguments are checked on the way in, and its failure goes to an error handler.
//!
//! No panic crosses to C. One aborts the process, which is right here, since a transport may still have the program's memory. So
//! does an exception from the program's own operation. One from its error handler passes, since by then nothing is held.

use std::cell::Cell;
use std::ffi::c_int;

use crate::abi::*;
use crate::failure::{MPI_ERR_ARG, MPI_ERR_COUNT, MPI_SUCCESS, Result, fail};

/// A type that a call can take.
pub(crate) trait Parameter: Sized {
    /// What C passes for it.
    type C: Copy;

    fn accept(argument: Self::C, name: &'static str) -> Result<Self>;

    /// The communicator whose handler gets the call's errors, if this is that.
    #[inline(always)]
    fn subject(_: Self::C) -> Option<MPI_Comm> {
        None
    }
}

/// A type that needs no check, or whose meaning depends on other arguments.
pub(crate) trait Verbatim: Copy {}

impl Verbatim for c_int {}
impl Verbatim for isize {}
impl Verbatim for GivenStatus {}
impl Verbatim for MPI_Comm {}
impl Verbatim for MPI_Datatype {}
impl Verbatim for MPI_Errhandler {}
impl Verbatim for MPI_Info {}
impl Verbatim for MPI_Op {}
impl<T: Copy> Verbatim for Option<T> {}

impl<T: Verbatim> Parameter for T {
    type C = T;

    #[inline(always)]
    fn accept(argument: T, _: &'static str) -> Result<T> {
        Ok(argument)
    }
}

/// A count.
impl Parameter for usize {
    type C = c_int;

    #[inline(always)]
    fn accept(count: c_int, name: &'static str) -> Result<Self> {
        count.try_into().or_else(|_| fail!(MPI_ERR_COUNT, "{name} is {count}, and cannot be negative"))
    }
}

impl Parameter for bool {
    type C = c_int;

    fn accept(flag: c_int, _: &'static str) -> Result<Self> {
        Ok(flag != 0)
    }
}

/// Where a call puts a result. It is a cell, because C may pass one place twice.
pub(crate) type Out<T> = &'static Cell<T>;
/// Absent for `MPI_STATUS_IGNORE`.
pub(crate) type Status = Option<&'static MPI_Status>;

/// One that is only read.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct GivenStatus(pub(crate) Status);

impl<T> Parameter for Out<T> {
    type C = Option<Self>;

    #[inline(always)]
    fn accept(pointer: Option<Self>, name: &'static str) -> Result<Self> {
        required(pointer, name)
    }
}

#[inline(always)]
pub(crate) fn required<T>(pointer: Option<T>, name: &'static str) -> Result<T> {
    pointer.map_or_else(|| fail!(MPI_ERR_ARG, "{name} is a null pointer"), Ok)
}

/// A type that a call can give.
pub(crate) trait Answer: Sized {
    type C;

    fn reply(outcome: Result<Self>, call: &'static str, subject: Option<MPI_Comm>) -> Self::C;
}

impl Answer for () {
    type C = c_int;

    #[inline(always)]
    fn reply(outcome: Result<()>, call: &'static str, subject: Option<MPI_Comm>) -> c_int {
        match outcome {
            Ok(()) => MPI_SUCCESS,
            Err(failure) => failure.raise(call, subject),
        }
    }
}

/// Seconds, from the clock calls, which have no error code.
impl Answer for f64 {
    type C = f64;

    fn reply(outcome: Result<f64>, _: &'static str, _: Option<MPI_Comm>) -> f64 {
        outcome.unwrap_or(f64::NAN)
    }
}

/// Exports each function under its name, and under that of the profiling interface. Its comment goes to the header.
macro_rules! calls {
    ($($(#[doc = $doc:literal])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> Result<$answer:ty> $body:block)+) => {
        $(
            #[expect(unsafe_code, reason = "the standard reserves these names for the library")]
            #[allow(clippy::too_many_arguments, reason = "the standard's signatures")]
            const _: () = {
                #[allow(unused_imports, reason = "some calls take nothing")]
                use crate::export::{Answer, Parameter};

                #[inline(always)]
                fn run($($argument: <$type as Parameter>::C),*) -> Result<$answer> {
                    $(let $argument = <$type>::accept($argument, stringify!($argument))?;)*
                    $body
                }

                #[unsafe(export_name = concat!("P", stringify!($name)))]
                extern "C-unwind" fn profiled($($argument: <$type as Parameter>::C),*) -> <$answer as Answer>::C {
                    enter($($argument),*)
                }

                #[unsafe(no_mangle)]
                extern "C-unwind" fn $name($($argument: <$type as Parameter>::C),*) -> <$answer as Answer>::C {
                    enter($($argument),*)
                }

                fn enter($($argument: <$type as Parameter>::C),*) -> <$answer as Answer>::C {
                    let subject = None$(.or(<$type>::subject($argument)))*;
                    let outcome = nearwire_core::provider::without_unwinding(#[inline(always)] || run($($argument),*));
                    <$answer>::reply(outcome, stringify!($name), subject)
                }
            };
        )+

        #[cfg(test)]
        pub(super) fn prototypes() -> Vec<crate::header::Prototype> {
            use crate::export::{Answer, Parameter};
            use crate::header::{Prototype, Spelt};
            vec![$(Prototype {
                comment: &[$($doc),*],
                answer: <$answer as Answer>::C::spelling(),
                name: stringify!($name),
                parameters: vec![$((<$type as Parameter>::C::spelling(), stringify!($argument))),*],
            }),+]
        }
    };
}

pub(crate) use calls;
