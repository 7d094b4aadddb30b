//! File descriptors that a forked child does not keep.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};

use super::check;
use super::fork::{Origin, Resources, resources};
use crate::{Error, Result};

/// An owned descriptor that is closed in a forked child. Make it close-on-exec too.
#[derive(Debug)]
pub struct Descriptor {
    number: RawFd,
    origin: Origin,
}

impl Descriptor {
    /// Runs `open` while no thread can fork. It must not make or drop another `Descriptor` or `Mapping`.
    pub fn open<T: Into<OwnedFd>>(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        let [descriptor] = Self::open_many(|| Ok([open()?]))?;
        Ok(descriptor)
    }

    /// Like [`open`](Self::open), for a call that makes several.
    pub fn open_many<T: Into<OwnedFd>, const N: usize>(
        open: impl FnOnce() -> io::Result<[T; N]>,
    ) -> io::Result<[Self; N]> {
        let (origin, mut resources) = resources();
        Ok(open()?.map(|owned| Self::adopt(owned.into().into_raw_fd(), origin, &mut resources)))
    }

    /// Like [`open`](Self::open), for a bare system call.
    ///
    /// # Safety
    ///
    /// `call` returns -1, or a new descriptor that nothing else owns.
    pub unsafe fn from_call(call: impl FnOnce() -> RawFd) -> io::Result<Self> {
        let (origin, mut resources) = resources();
        Ok(Self::adopt(check(call())?, origin, &mut resources))
    }

    /// Another descriptor for the same open file.
    pub fn duplicate(original: impl AsFd) -> Result<Self> {
        Self::open(|| original.as_fd().try_clone_to_owned()).map_err(|e| Error::system("duplicate a descriptor", e))
    }

    pub(super) fn adopt(number: RawFd, origin: Origin, resources: &mut Resources) -> Self {
        resources.descriptors.insert(number);
        Self { number, origin }
    }

    /// Whether this is a forked child, where the descriptor is closed.
    pub fn is_inherited(&self) -> bool {
        self.origin.is_inherited()
    }

    /// Frees the pages of a memfd, for everyone who has it mapped.
    pub(crate) fn discard_contents(&self, size: usize) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: takes no pointers. If it fails, the pages go with the last mapping instead.
        unsafe { libc::fallocate(self.number(), mode, 0, size as libc::off_t) };
    }

    /// In a forked child, where the number may name another file by now, this is one that no file can have.
    fn number(&self) -> RawFd {
        if self.is_inherited() { RawFd::MAX } else { self.number }
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open until `self` is dropped, or else a number that every call refuses.
        unsafe { BorrowedFd::borrow_raw(self.number()) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if !self.is_inherited() {
            let (_, mut resources) = resources();
            resources.descriptors.remove(&self.number);
            // SAFETY: this is the owner's last use.
            unsafe { libc::close(self.number) };
        }
    }
}

/// A descriptor that a C library owns. While this exists, a forked child does not keep it.
#[derive(Debug)]
pub struct Foreign(ManuallyDrop<Descriptor>);

impl Foreign {
    /// # Safety
    ///
    /// The descriptor stays open until this is dropped, and a forked child makes no call that uses or closes it.
    pub unsafe fn new(number: RawFd) -> Self {
        let (origin, mut resources) = resources();
        Self(ManuallyDrop::new(Descriptor::adopt(number, origin, &mut resources)))
    }

    /// Whether this is a forked child, where the descriptor is closed.
    pub fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// Makes reads return at once.
    pub fn nonblocking(self) -> io::Result<Self> {
        // SAFETY: takes no pointers.
        check(unsafe { libc::fcntl(self.0.number(), libc::F_SETFL, libc::O_NONBLOCK) }).map(|_| self)
    }
}

impl AsFd for Foreign {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        if !self.0.is_inherited() {
            resources().1.descriptors.remove(&self.0.number);
        }
    }
}

/// An eventfd that is rung and never read. Watch it edge-triggered.
#[derive(Debug)]
pub struct Bell(Descriptor);

impl Bell {
    /// A new bell.
    pub fn new() -> Result<Self> {
        // SAFETY: `eventfd` takes no pointers, and returns a new descriptor.
        let made = unsafe { Descriptor::from_call(|| libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK)) };
        made.map(Self).map_err(|e| Error::system("make an eventfd", e))
    }

    /// A bell that a peer sent. Anything that writing could raise a signal on, such as a pipe, is refused.
    pub fn adopt(descriptor: Descriptor) -> Result<Self> {
        let kind = super::mapping::status(descriptor.as_fd())?.st_mode & libc::S_IFMT;
        if [libc::S_IFIFO, libc::S_IFSOCK].contains(&kind) {
            return Err(Error::Protocol("its bell is not an eventfd"));
        }
        Ok(Self(descriptor))
    }

    /// Wakes whoever watches the bell.
    pub fn ring(&self) {
        // SAFETY: takes no pointers. It cannot fail before the 2^64th ring, except in a forked child.
        unsafe { libc::eventfd_write(self.0.number(), 1) };
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
