//! The structures that two processes both map, and the rules for touching them.
//!
//! `ring`, `doorbell` and `gate` take all their primitives from `memory`. The model checker's test includes the same files
//! beside a `memory` of its own.

#![expect(unsafe_code, reason = "memory that another process also uses")]

pub(crate) mod doorbell;
pub(crate) mod gate;
pub(crate) mod memory;
pub(crate) mod ring;
