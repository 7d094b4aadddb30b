//! XPMEM, through a library that is loaded at run time.
//!
//! An owner makes one segment of its whole address space for each peer, and removes it when the connection ends, which
//! shuts that peer out at once. The peer attaches the parts that it needs. The kernel keeps an attachment true when the
//! owner maps other memory at the same address.

#![expect(unsafe_code, reason = "calls into libxpmem")]

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use nearwire_core::Counter;
use nearwire_core::provider::Area;
use nearwire_core::stats::Counters;
use nearwire_core::sys::{Origin, check, page_size};

use super::guard;

const PERMIT_MODE: c_int = 1;
const READ_WRITE: c_int = 2;
const OWNER_ONLY: usize = 0o600;

/// Attachments cover whole multiples of this, so that buffers near each other share one. Pages come in only when touched.
const WINDOW: usize = 16 << 20;
const MAX_WINDOWS: usize = 64;

#[repr(C)]
struct Place {
    permit: i64,
    offset: libc::off_t,
}

pub(crate) struct Library {
    make: unsafe extern "C" fn(*mut c_void, usize, c_int, *mut c_void) -> i64,
    remove: unsafe extern "C" fn(i64) -> c_int,
    get: unsafe extern "C" fn(i64, c_int, c_int, *mut c_void) -> i64,
    release: unsafe extern "C" fn(i64) -> c_int,
    attach: unsafe extern "C" fn(Place, usize, *mut c_void) -> *mut c_void,
    detach: unsafe extern "C" fn(*mut c_void) -> c_int,
    _loaded: libloading::Library,
}

impl Library {
    /// The library, if it loads and can talk to the kernel's module.
    pub(crate) fn get() -> io::Result<&'static Self> {
        static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
        LIBRARY.get_or_init(Self::load).as_ref().map_err(|reason| io::Error::other(&**reason))
    }

    fn load() -> Result<Self, String> {
        // SAFETY: the library has no initialiser, and these are the signatures in its header. It stays loaded.
        let load = || unsafe {
            let loaded = libloading::Library::new("libxpmem.so.0")?;
            // The first call opens the device, which the library does with no lock.
            let version = check(loaded.get::<unsafe extern "C" fn() -> c_int>(b"xpmem_version")?());
            let library = Self {
                make: *loaded.get(b"xpmem_make")?,
                remove: *loaded.get(b"xpmem_remove")?,
                get: *loaded.get(b"xpmem_get")?,
                release: *loaded.get(b"xpmem_release")?,
                attach: *loaded.get(b"xpmem_attach")?,
                detach: *loaded.get(b"xpmem_detach")?,
                _loaded: loaded,
            };
            Ok::<_, libloading::Error>(version.map(|_| library))
        };
        load().map_err(|error| format!("its library does not load ({error})"))?.map_err(|error| {
            format!("/dev/xpmem does not open ({error}): load the module, and let users read and write it")
        })
    }
}

/// This process's memory, for one peer. Dropping it makes that peer's attachments fault.
pub(crate) struct Segment {
    id: i64,
    library: &'static Library,
    origin: Origin,
}

impl Segment {
    pub(crate) fn new(library: &'static Library) -> io::Result<Self> {
        // SAFETY: it touches no memory. The greatest size means the whole address space.
        let id = unsafe {
            (library.make)(ptr::null_mut(), usize::MAX, PERMIT_MODE, ptr::without_provenance_mut(OWNER_ONLY))
        };
        Ok(Self { id: check(id).map_err(|e| explain("making a segment", &e))?, library, origin: Origin::here() })
    }

    /// It is not zero.
    pub(crate) fn id(&self) -> u64 {
        self.id.cast_unsigned()
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        if !self.origin.is_inherited() {
            // SAFETY: takes no pointers.
            unsafe { (self.library.remove)(self.id) };
        }
    }
}

/// The parts of a peer's segment that are mapped here.
pub(crate) struct Attachments {
    permit: i64,
    /// The peer's addresses, and where they are here. The last was used last.
    windows: Vec<(Range<usize>, NonNull<u8>)>,
    library: &'static Library,
    origin: Origin,
}

// SAFETY: attachments belong to the process, and not to a thread.
unsafe impl Send for Attachments {}

impl Attachments {
    pub(crate) fn new(library: &'static Library, segment: u64) -> io::Result<Self> {
        if segment == 0 {
            return Err(io::Error::other("the peer does not have it on"));
        }
        // SAFETY: it touches no memory.
        let permit = check(unsafe { (library.get)(segment.cast_signed(), READ_WRITE, PERMIT_MODE, ptr::null_mut()) });
        let permit = permit.map_err(|e| explain("reaching the peer, which must be the same user's,", &e))?;
        Ok(Self { permit, windows: Vec::new(), library, origin: Origin::here() })
    }

    /// Runs `work` on the peer's `len` bytes at `address`. If the peer ends or lets go meanwhile, that is abandoned midway,
    /// and so must own nothing and hold no lock.
    pub(super) fn touch<T>(
        &mut self,
        address: usize,
        len: usize,
        counters: &Counters,
        work: impl FnOnce(Area<'_>) -> T,
    ) -> io::Result<T> {
        let wanted = address..address.checked_add(len).ok_or(io::ErrorKind::InvalidInput)?;
        match self.windows.iter().rposition(|(window, _)| window.start <= wanted.start && wanted.end <= window.end) {
            Some(at) => self.windows[at..].rotate_left(1),
            None => self.attach(wanted).inspect(|()| counters.add(Counter::SystemCalls, 1))?,
        }
        let (window, start) = self.windows.last().expect("it was found or made");
        // SAFETY: the bytes are in a writable attachment, to which nothing refers. The guard takes any fault there, and
        // `work` is one of this module's copies or atomics.
        let outcome = unsafe {
            let bytes = NonNull::slice_from_raw_parts(start.add(address - window.start), len);
            guard::run(bytes, || work(Area::from_raw(bytes, true)))
        };
        outcome.ok_or_else(|| io::Error::other("the peer's memory has gone"))
    }

    #[cold]
    fn attach(&mut self, wanted: Range<usize>) -> io::Result<()> {
        if self.windows.len() == MAX_WINDOWS {
            self.detach(0..1);
        }
        let attach = |unit: usize| {
            let window = wanted.start / unit * unit..wanted.end.checked_next_multiple_of(unit)?;
            let place = Place { permit: self.permit, offset: window.start.try_into().ok()? };
            // SAFETY: the kernel chooses the address, so nothing is replaced.
            let start = unsafe { (self.library.attach)(place, window.len(), ptr::null_mut()) };
            Some((window, NonNull::new(start).filter(|_| start != libc::MAP_FAILED)?.cast()))
        };
        // A whole window may pass the end of the address space, or a limit on this one.
        let attached = attach(WINDOW).or_else(|| attach(page_size())).ok_or_else(io::Error::last_os_error)?;
        self.windows.push(attached);
        Ok(())
    }

    fn detach(&mut self, which: Range<usize>) {
        for (_, start) in self.windows.drain(which) {
            // SAFETY: no pointer into it outlives `touch`.
            unsafe { (self.library.detach)(start.as_ptr().cast()) };
        }
    }
}

impl Drop for Attachments {
    fn drop(&mut self) {
        if !self.origin.is_inherited() {
            self.detach(0..self.windows.len());
            // SAFETY: takes no pointers.
            unsafe { (self.library.release)(self.permit) };
        }
    }
}

fn explain(action: &str, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{action} failed: {cause}"))
}
