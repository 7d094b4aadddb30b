//! What can be set, in code or in the environment.

use nearwire_core::provider::variable;
use nearwire_core::{Error, Result};

/// Whether to use XPMEM, a kernel module that maps one process's ordinary memory into another.
///
/// It is used on a connection if both ends have it on. That lets any process of the same user read and write all of this
/// one's memory. It also installs a handler for SIGBUS, which passes on every signal that is not nearwire's: install your
/// own first or have it do likewise, and do not block that signal in an endpoint's thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Xpmem {
    /// Never.
    #[default]
    Off,
    /// Where it works: for regions, and for large messages while that is the faster route.
    On,
    /// For every region and large message that is not from the pool. Opening or connecting fails without it.
    Forced,
}

/// What is particular to shared memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// `NEARWIRE_SHM_XPMEM`: `off`, `on` or `forced`.
    pub xpmem: Xpmem,
}

impl Settings {
    /// The settings in the variable `NEARWIRE_SHM_XPMEM`. If that is empty or `auto`, it counts as absent.
    pub fn from_environment() -> Result<Self> {
        let parse = |value: String| match value.to_ascii_lowercase().as_str() {
            "off" | "0" | "no" | "false" => Ok(Xpmem::Off),
            "on" | "1" | "yes" | "true" => Ok(Xpmem::On),
            "forced" | "force" => Ok(Xpmem::Forced),
            _ => Err(Error::invalid(format_args!("NEARWIRE_SHM_XPMEM is {value:?}: set it to off, on or forced"))),
        };
        Ok(Self { xpmem: variable("NEARWIRE_SHM_XPMEM").map(parse).transpose()?.unwrap_or_default() })
    }
}
