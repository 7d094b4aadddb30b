//! The two sides of a put or a get, as a program names them.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Registered, RemoteKey};
use crate::layout::Area;
use crate::{Layout, Payload, PayloadMut};

/// This side of a put, where `P` is [`Payload`], or of a get, where it is [`PayloadMut`].
///
/// It is part of a region, from [`Region::at`](crate::Region::at). Or it is a buffer that the operation owns until it
/// completes: all of it by `into()`, or part of it by [`Payload::at`] or [`PayloadMut::at`].
#[derive(Debug)]
pub struct Local<'a, P> {
    pub(super) memory: Memory<'a, P>,
    pub(super) layout: Layout,
}

#[derive(Debug)]
pub(super) enum Memory<'a, P> {
    Owned(P),
    /// It is counted only if the operation outlasts its call.
    Region(Cow<'a, Arc<Registered>>),
}

/// The far side of a put or a get. [`RemoteKey::at`] makes one, and a key converts to all of its region.
#[derive(Clone, Debug)]
pub struct Remote {
    /// The region.
    pub key: RemoteKey,
    /// Which of its bytes.
    pub layout: Layout,
}

impl<P> Local<'_, P> {
    /// The buffer, unless this is part of a region.
    #[inline]
    pub fn into_buffer(self) -> Option<P> {
        if let Memory::Owned(buffer) = self.memory { Some(buffer) } else { None }
    }

    /// Whether it is part of a region, and not a buffer.
    #[inline]
    pub fn is_region(&self) -> bool {
        self.region().is_some()
    }

    /// For implementations of `Endpoint`: the same, with a count of its region instead of a borrow.
    #[doc(hidden)]
    #[inline]
    pub fn into_owned(self) -> Local<'static, P> {
        let memory = match self.memory {
            Memory::Owned(buffer) => Memory::Owned(buffer),
            Memory::Region(region) => Memory::Region(Cow::Owned(region.into_owned())),
        };
        Local { memory, layout: self.layout }
    }

    #[inline]
    pub(super) fn region(&self) -> Option<&Arc<Registered>> {
        if let Memory::Region(region) = &self.memory { Some(region) } else { None }
    }
}

impl Local<'_, Payload> {
    #[inline]
    pub(super) fn parts(&self) -> (Area<'_>, &Layout) {
        match &self.memory {
            Memory::Owned(buffer) => (Area::from(&**buffer), &self.layout),
            Memory::Region(region) => (region.area(), &self.layout),
        }
    }
}

impl Local<'_, PayloadMut> {
    #[inline]
    pub(super) fn parts(&mut self) -> (Area<'_>, &Layout) {
        match &mut self.memory {
            Memory::Owned(buffer) => (buffer.area(), &self.layout),
            Memory::Region(region) => (region.area(), &self.layout),
        }
    }
}

impl Payload {
    /// These bytes of it, as the source of a put.
    #[inline]
    pub fn at(self, layout: impl Into<Layout>) -> Local<'static, Self> {
        Local { memory: Memory::Owned(self), layout: layout.into() }
    }
}

impl PayloadMut {
    /// These bytes of it, as the destination of a get.
    #[inline]
    pub fn at(self, layout: impl Into<Layout>) -> Local<'static, Self> {
        Local { memory: Memory::Owned(self), layout: layout.into() }
    }
}

impl<T: Into<Payload>> From<T> for Local<'_, Payload> {
    #[inline]
    fn from(buffer: T) -> Self {
        let buffer = buffer.into();
        Self { layout: (0..buffer.len()).into(), memory: Memory::Owned(buffer) }
    }
}

impl<T: Into<PayloadMut>> From<T> for Local<'_, PayloadMut> {
    #[inline]
    fn from(buffer: T) -> Self {
        let buffer = buffer.into();
        Self { layout: (0..buffer.len()).into(), memory: Memory::Owned(buffer) }
    }
}

impl From<RemoteKey> for Remote {
    #[inline]
    fn from(key: RemoteKey) -> Self {
        key.at(0..key.len())
    }
}
