//! Owning a socket file: a dead owner's is replaced, and a live owner's never is.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use nearwire_core::sys::Descriptor;

/// The right to bind a path, held as a lock on `PATH.lock`. Dropping it removes both files.
#[derive(Debug)]
pub(super) struct PathClaim {
    socket: PathBuf,
    lock: Descriptor,
}

impl PathClaim {
    /// Locks `socket`, and removes what a dead owner left there.
    pub(super) fn take(socket: &Path) -> io::Result<Self> {
        let lock = Descriptor::open(|| lock(&lock_path(socket)))?;
        if let Err(e) = clear(socket) {
            fs::remove_file(lock_path(socket))?;
            return Err(e);
        }
        Ok(Self { socket: socket.to_owned(), lock })
    }
}

impl Drop for PathClaim {
    fn drop(&mut self) {
        if !self.lock.is_inherited() {
            // Whatever stays behind, the next owner clears.
            let _ = fs::remove_file(&self.socket);
            let _ = fs::remove_file(lock_path(&self.socket));
        }
    }
}

fn lock_path(socket: &Path) -> PathBuf {
    let mut path = socket.as_os_str().to_owned();
    path.push(".lock");
    path.into()
}

fn lock(path: &Path) -> io::Result<File> {
    loop {
        let file = File::options().write(true).create(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
        if file.metadata()?.len() != 0 {
            return Err(io::Error::other(format!("{} is some other program's file", path.display())));
        }
        file.try_lock().map_err(|e| match e {
            TryLockError::WouldBlock => io::Error::from_raw_os_error(libc::EADDRINUSE),
            TryLockError::Error(e) => e,
        })?;
        // An owner that left between the open and the lock has removed this file, and a lock on it excludes nobody.
        if file.metadata()?.nlink() > 0 {
            return Ok(file);
        }
    }
}

fn clear(socket: &Path) -> io::Result<()> {
    match fs::symlink_metadata(socket) {
        Err(e) if e.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(e) => Err(e),
        Ok(found) if !found.file_type().is_socket() => {
            Err(io::Error::new(io::ErrorKind::AlreadyExists, "there is a file there that is not a socket"))
        }
        // A datagram socket finds out whether anyone has the file bound, without making a connection to them.
        Ok(_) => match UnixDatagram::unbound()?.connect(socket) {
            Err(e) if e.kind() == io::ErrorKind::ConnectionRefused => fs::remove_file(socket),
            _ => Err(io::Error::from_raw_os_error(libc::EADDRINUSE)),
        },
    }
}
