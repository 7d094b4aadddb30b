//! Bytes and descriptors over a socket.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::{io, mem};

use super::fork::resources;
use super::{Descriptor, check};

/// The most descriptors that go with one message.
pub const MAX_DESCRIPTORS: usize = 4;

/// The layout that `CMSG_DATA` expects on Linux, where the header's size is a multiple of its alignment.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptors: [RawFd; MAX_DESCRIPTORS],
}

const RIGHTS_HEADER: usize = size_of::<libc::cmsghdr>();

fn zeroed() -> (libc::msghdr, Rights) {
    // SAFETY: both are integers and raw pointers, for which zero is valid.
    unsafe { mem::zeroed() }
}

/// Sends with no blocking and no SIGPIPE. Returns how many bytes went.
///
/// # Panics
///
/// If there are more than [`MAX_DESCRIPTORS`].
pub fn send(socket: BorrowedFd<'_>, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<usize> {
    let (mut message, mut rights) = zeroed();
    let mut data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    if !descriptors.is_empty() {
        for (number, descriptor) in rights.descriptors[..descriptors.len()].iter_mut().zip(descriptors) {
            *number = descriptor.as_raw_fd();
        }
        let len = RIGHTS_HEADER + descriptors.len() * size_of::<RawFd>();
        (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        rights.header.cmsg_len = len as _;
        (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), len as _);
    }
    // SAFETY: the message points at `data` and `rights`, which outlive the call and are only read.
    let sent = unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) };
    check(sent).map(|sent| sent as usize)
}

/// Receives with no blocking. Returns how many bytes came, and the descriptors with them: `EMFILE` if the kernel
/// had to drop some.
pub fn receive(socket: BorrowedFd<'_>, bytes: &mut [u8]) -> io::Result<(usize, io::Result<Vec<Descriptor>>)> {
    let (mut message, mut rights) = zeroed();
    let mut data = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>() as _);

    let (origin, mut resources) = resources();
    let flags = libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC;
    // SAFETY: the message points at `data` and `rights`, which outlive the call and have the sizes given.
    let len = check(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, flags) })?;
    #[allow(clippy::unnecessary_cast, reason = "the field's type differs between C libraries")]
    let count = match (rights.header.cmsg_level, rights.header.cmsg_type) {
        (libc::SOL_SOCKET, libc::SCM_RIGHTS) => (rights.header.cmsg_len as usize - RIGHTS_HEADER) / size_of::<RawFd>(),
        _ => 0,
    };
    let adopt = |&number| Descriptor::adopt(number, origin, &mut resources);
    let descriptors: Vec<_> = rights.descriptors[..count].iter().map(adopt).collect();
    drop(resources);

    let whole = message.msg_flags & libc::MSG_CTRUNC == 0;
    Ok((len as usize, if whole { Ok(descriptors) } else { Err(io::Error::from_raw_os_error(libc::EMFILE)) }))
}
