//! What can be set, in code or in the environment.

use nearwire_core::provider::variable;
use nearwire_core::{Error, Result};

/// How an endpoint learns what its sockets have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// One ring for all peers.
    IoUring,
    /// Readiness polling.
    Epoll,
}

/// What is particular to TCP. Whatever is left as `None` is chosen by trying.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// `NEARWIRE_TCP_BACKEND`: `io_uring` or `epoll`. By default, io_uring if it works.
    pub backend: Option<Backend>,
    /// Whether large ordinary buffers go by zero-copy send, where the kernel has it. By default they do, until the kernel
    /// says that it copied one after all.
    pub zero_copy: Option<bool>,
    /// The size of each data socket's two buffers; that for receiving holds at least two segments. By default the kernel tunes them.
    pub socket_buffer: Option<usize>,
}

impl Settings {
    /// The settings in the variable `NEARWIRE_TCP_BACKEND`. If that is empty or `auto`, it counts as absent.
    pub fn from_environment() -> Result<Self> {
        let parse = |name: String| match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "iouring" | "uring" => Ok(Backend::IoUring),
            "epoll" => Ok(Backend::Epoll),
            _ => {
                Err(Error::invalid(format_args!("NEARWIRE_TCP_BACKEND is {name:?}: set it to io_uring, epoll or auto")))
            }
        };
        Ok(Self { backend: variable("NEARWIRE_TCP_BACKEND").map(parse).transpose()?, ..Self::default() })
    }
}
