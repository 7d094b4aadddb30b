//! What a peer needs to reach a region, and what it may do there.

use std::fmt;
use std::ops::BitOr;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Remote;
use crate::key::random;
use crate::{Error, Layout, Result};

/// What peers may do to a region. Join them with `|`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rights(u8);

impl Rights {
    /// Nothing: the region is only the local side of this endpoint's own puts and gets.
    pub const NONE: Self = Self(0);
    /// Get from it.
    pub const READ: Self = Self(1);
    /// Put to it.
    pub const WRITE: Self = Self(2);
    /// Fetch-add and compare-swap its words. It must start on a multiple of 8 bytes.
    pub const ATOMIC: Self = Self(4);
    /// All three.
    pub const ALL: Self = Self(7);

    /// Whether all of `other` are among these.
    #[inline]
    pub fn allow(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Rights {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Debug for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = [(Self::READ, "READ"), (Self::WRITE, "WRITE"), (Self::ATOMIC, "ATOMIC")];
        let names = Vec::from_iter(all.iter().filter(|(right, _)| self.allow(*right)).map(|(_, name)| *name));
        f.write_str(&if names.is_empty() { "NONE".to_owned() } else { names.join(" | ") })
    }
}

/// Names a peer's [`Region`](crate::Region), and states its length and rights. Send it in a message, or by any other way.
///
/// It cannot be guessed, and one that was changed names nothing. It is a plain `zerocopy` type, so it can be a field of a
/// message of your own.
#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct RemoteKey {
    secret: U64,
    /// The length, and in the lowest byte the rights.
    terms: U64,
}

/// What the engine and the links call a region. It depends on every bit of the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegionId(pub u64);

impl RemoteKey {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const BYTES: usize = size_of::<Self>();

    /// No address space has more than 56 bits, so the length fits.
    pub(super) fn new(len: usize, rights: Rights) -> Result<Self> {
        Ok(Self { secret: U64::from_bytes(random()?), terms: U64::new((len as u64) << 8 | u64::from(rights.0)) })
    }

    /// The key as bytes, which mean the same on every host.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        zerocopy::transmute!(self)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (len, wanted) = (bytes.len(), Self::BYTES);
        Self::read_from_bytes(bytes)
            .map_err(|_| Error::invalid(format_args!("a remote key has {wanted} bytes, not {len}")))
    }

    /// The length of the region.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "a key is no container")]
    pub fn len(self) -> usize {
        (self.terms.get() >> 8) as usize
    }

    /// What may be done to the region.
    #[inline]
    pub fn rights(self) -> Rights {
        Rights(self.terms.get() as u8)
    }

    /// These bytes of the region, as the far side of a put or a get.
    #[inline]
    pub fn at(self, layout: impl Into<Layout>) -> Remote {
        Remote { key: self, layout: layout.into() }
    }

    /// For implementations of `Endpoint`.
    #[doc(hidden)]
    #[inline]
    pub fn region(self) -> RegionId {
        RegionId(self.secret.get() ^ self.terms.get().wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32))
    }
}

impl fmt::Debug for RemoteKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteKey").field("len", &self.len()).field("rights", &self.rights()).finish_non_exhaustive()
    }
}
