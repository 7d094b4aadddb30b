//! The kernel's resources, behind safe types.

pub(crate) mod beacon;
pub(crate) mod lineage;
pub(crate) mod process;
pub(crate) mod socket;
