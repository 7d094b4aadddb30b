//! Where an endpoint listens, written as a URL.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use crate::{Error, Result};

/// A kind of transport, named as in a URL's scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Transport(&'static str);

impl Transport {
    /// Shared memory.
    pub const SHM: Self = Self("shm");

    /// A transport of your own. The name is in lower case.
    pub const fn new(name: &'static str) -> Self {
        Self(name)
    }

    /// The name, such as `shm`.
    pub const fn name(self) -> &'static str {
        self.0
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}

/// The part of an [`Address`] that says where its control socket is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Place {
    /// A name in the network namespace, such as `ticks`. It vanishes with its owner.
    Name(String),
    /// A socket file, such as `/run/app/ticks`, for containers that share a directory. Always absolute.
    Path(PathBuf),
}

impl Place {
    /// A Unix socket's address has 108 bytes, one of them a zero.
    const MAX_PATH: usize = 107;
    /// Leaves room for the prefix that keeps nearwire's names apart from other programs'.
    const MAX_NAME: usize = 80;
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why: fmt::Arguments<'_>| Err(Error::invalid(format_args!("bad address {text:?}: {why}")));
        if text.is_empty() || text.contains(char::is_control) {
            return refuse(format_args!("give a name, such as shm://ticks, or a path, such as shm:///run/app/ticks"));
        }
        let (place, len, limit) = if text.contains('/') {
            let path = std::path::absolute(text).map_err(|e| Error::system(format_args!("resolve {text:?}"), e))?;
            let len = path.as_os_str().len();
            (Self::Path(path), len, Self::MAX_PATH)
        } else {
            (Self::Name(text.to_owned()), text.len(), Self::MAX_NAME)
        };
        if len > limit {
            return refuse(format_args!("it has {len} bytes, and a Unix socket allows {limit}"));
        }
        Ok(place)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

/// Where an endpoint can be reached. It prints and parses as a URL.
///
/// ```
/// let address: nearwire_core::Address = " SHM://ticks\n".parse()?;
/// assert_eq!(address.to_string(), "shm://ticks");
/// # Ok::<(), nearwire_core::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address(Arc<(String, Place)>);

impl Address {
    /// The address of `place` on `transport`.
    pub fn new(transport: Transport, place: Place) -> Self {
        Self(Arc::new((transport.name().to_owned(), place)))
    }

    /// The name of the transport, in lower case.
    pub fn scheme(&self) -> &str {
        &self.0.0
    }

    /// Where the control socket is.
    pub fn place(&self) -> &Place {
        &self.0.1
    }
}

/// Parses `[SCHEME://]PLACE`.
pub(crate) fn split_url(text: &str) -> Result<(Option<String>, Place)> {
    let text = text.trim();
    match text.split_once("://") {
        None => Ok((None, text.parse()?)),
        Some((scheme, place)) if !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric()) => {
            Ok((Some(scheme.to_ascii_lowercase()), place.parse()?))
        }
        Some(_) => Err(no_scheme(text)),
    }
}

fn no_scheme(text: &str) -> Error {
    Error::invalid(format_args!("bad address {text:?}: it must start with a transport, as shm://ticks does"))
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, place) = split_url(text)?;
        Ok(Self(Arc::new((scheme.ok_or_else(|| no_scheme(text))?, place))))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme(), self.place())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
