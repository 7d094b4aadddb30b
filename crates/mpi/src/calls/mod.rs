//! The exported functions, by the chapters of the standard. Their parameters have its names.

pub(crate) mod buffered;
mod collectives;
mod communicators;
mod completion;
mod datatypes;
pub(crate) mod environment;
mod errors;
mod point;
mod reductions;
mod statistics;
mod topology;

/// What every chapter needs.
mod prelude {
    pub(super) use std::cell::Cell;
    pub(super) use std::ffi::c_int;

    pub(super) use crate::abi::*;
    pub(super) use crate::communicator::Communicator;
    pub(super) use crate::datatype::Datatype;
    pub(super) use crate::export::{Out, Status, calls, required};
    pub(super) use crate::failure::*;
    pub(super) use crate::library::library;
    pub(super) use crate::memory::{Array, Bytes, Room, Source, Text, zeros};
}

#[cfg(test)]
pub(crate) fn chapters() -> [(&'static str, Vec<crate::header::Prototype>); 11] {
    [
        ("Environment", environment::prototypes()),
        ("Errors", errors::prototypes()),
        ("Point to point", point::prototypes()),
        ("Buffered sends", buffered::prototypes()),
        ("Completion", completion::prototypes()),
        ("Collectives", collectives::prototypes()),
        ("Reductions", reductions::prototypes()),
        ("Datatypes", datatypes::prototypes()),
        ("Communicators and groups", communicators::prototypes()),
        ("Cartesian topologies", topology::prototypes()),
        ("Statistics", statistics::prototypes()),
    ]
}
