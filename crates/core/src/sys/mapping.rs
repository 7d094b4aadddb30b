//! Shared memory: sealed memfds and their mappings.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::{self, NonNull};

use super::fork::resources;
use super::{Descriptor, check, limits};
use crate::{Error, Result};

/// A whole memfd, mapped shared, readable and writable. Nobody can shrink it, so no access raises SIGBUS.
///
/// It hands out only raw pointers: who may touch which bytes is for its owner to say.
#[derive(Debug)]
pub struct Mapping(NonNull<[u8]>);

// SAFETY: a mapping belongs to no thread, and this type never touches its bytes.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Makes `size` bytes of zeros. The descriptor lets another process [`open`](Self::open) them.
    pub fn create(name: &CStr, size: usize) -> Result<(Descriptor, Self)> {
        let make = || -> io::Result<_> {
            // Past this limit, `ftruncate` would not only fail but also raise SIGXFSZ.
            if size as u64 > limits::file_size() {
                return Err(io::Error::from_raw_os_error(libc::EFBIG));
            }
            let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
            let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
            // SAFETY: the name is a C string, the descriptor is new, and the other calls take no pointers.
            let file = unsafe {
                let file = Descriptor::from_call(|| libc::memfd_create(name.as_ptr(), flags))?;
                check(libc::ftruncate(file.as_fd().as_raw_fd(), size as libc::off_t))?;
                check(libc::fcntl(file.as_fd().as_raw_fd(), libc::F_ADD_SEALS, seals))?;
                file
            };
            let mapping = Self::map(file.as_fd(), size)?;
            Ok((file, mapping))
        };
        make().map_err(|e| Error::system(format_args!("make {size} bytes of shared memory"), e))
    }

    /// Maps a memfd that a peer sent.
    pub fn open(file: BorrowedFd<'_>) -> Result<Self> {
        // SAFETY: takes no pointers.
        let seals = check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GET_SEALS) });
        if !seals.is_ok_and(|seals| seals & libc::F_SEAL_SHRINK != 0) {
            return Err(Error::Protocol("its shared memory is not a sealed memfd"));
        }
        let size = status(file)?.st_size as usize;
        Self::map(file, size).map_err(|e| Error::system(format_args!("map {size} bytes of a peer's memory"), e))
    }

    fn map(file: BorrowedFd<'_>, size: usize) -> io::Result<Self> {
        let (_, mut resources) = resources();
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), size, protection, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        let start = NonNull::new(start).filter(|_| start != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)?;
        resources.mappings.insert(start.as_ptr().expose_provenance(), size);
        Ok(Self(NonNull::slice_from_raw_parts(start.cast(), size)))
    }

    /// Where it starts, which is on a page boundary.
    pub fn address(&self) -> usize {
        self.0.addr().get()
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The `len` bytes at `offset`, if they are all inside.
    pub fn range(&self, offset: usize, len: usize) -> Option<NonNull<[u8]>> {
        let end = offset.checked_add(len).filter(|&end| end <= self.size())?;
        Some(crate::pool::within(self.0, offset..end))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let (_, mut resources) = resources();
        resources.mappings.remove(&self.address());
        // SAFETY: the range is this mapping's, and whoever took a pointer into it keeps the mapping alive.
        unsafe { libc::munmap(self.0.as_ptr().cast(), self.size()) };
    }
}

pub(super) fn status(file: BorrowedFd<'_>) -> Result<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` fills the buffer if it succeeds.
    let status = unsafe { check(libc::fstat(file.as_raw_fd(), status.as_mut_ptr())).map(|_| status.assume_init()) };
    status.map_err(|e| Error::system("inspect a peer's descriptor", e))
}
