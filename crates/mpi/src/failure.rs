//! Failures: their classes, and their way to an error handler.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fmt;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::Mutex;

use nearwire::Error;
use nearwire_core::sys::lock;

use crate::abi::{MPI_COMM_SELF, MPI_COMM_WORLD, MPI_Comm, MPI_ERRORS_RETURN, constants};
use crate::communicator::Ranks;
use crate::library::library;
use crate::system::exit;

macro_rules! classes {
    ($($name:ident = $code:literal $meaning:literal,)+) => {
        constants!({ $($name = $code,)+ });

        const CLASSES: &[(c_int, &str, &str)] = &[$(($name, stringify!($name), $meaning)),+];
    };
}

classes! {
    MPI_SUCCESS = 0 "no error",
    MPI_ERR_BUFFER = 1 "a buffer is not valid",
    MPI_ERR_COUNT = 2 "a count is not valid",
    MPI_ERR_TYPE = 3 "a datatype is not valid",
    MPI_ERR_TAG = 4 "a tag is not valid",
    MPI_ERR_COMM = 5 "a communicator is not valid",
    MPI_ERR_RANK = 6 "a rank is not valid",
    MPI_ERR_REQUEST = 7 "a request is not valid",
    MPI_ERR_ROOT = 8 "a root is not valid",
    MPI_ERR_GROUP = 9 "a group is not valid",
    MPI_ERR_OP = 10 "an operation is not valid",
    MPI_ERR_TOPOLOGY = 11 "a topology is not valid",
    MPI_ERR_DIMS = 12 "a dimension is not valid",
    MPI_ERR_ARG = 13 "an argument is not valid",
    MPI_ERR_UNKNOWN = 14 "the cause is not known",
    MPI_ERR_TRUNCATE = 15 "a message is longer than its receive buffer",
    MPI_ERR_OTHER = 16 "the cause has no class of its own",
    MPI_ERR_INTERN = 17 "the library is at fault",
    MPI_ERR_PENDING = 18 "the request is still open",
    MPI_ERR_IN_STATUS = 19 "the errors are in the statuses",
    MPI_ERR_BASE = 24 "the memory is not from MPI_Alloc_mem",
    MPI_ERR_INFO = 34 "an info object is not valid",
    MPI_ERR_IO = 35 "a file cannot be written",
    MPI_ERR_NO_MEM = 39 "there is not enough memory",
}

/// The standard has more, for calls that are not in the subset.
const LAST_CLASS: c_int = 62;

/// An error code is its class and no more, so the cause of the latest failure of each is kept here.
static CAUSES: Mutex<BTreeMap<c_int, String>> = Mutex::new(BTreeMap::new());

pub(crate) type Result<T> = std::result::Result<T, Box<Failure>>;

pub(crate) struct Failure {
    pub(crate) class: c_int,
    pub(crate) cause: String,
    /// Whose handler gets it, if that is not the call's own communicator.
    pub(crate) subject: Option<Rc<Ranks>>,
}

/// An `Err` of this class, with a formatted cause.
macro_rules! fail {
    ($class:expr, $($cause:tt)+) => {
        crate::failure::cold(move || Err(crate::failure::Failure::new($class, format_args!($($cause)+))))
    };
}

pub(crate) use fail;

/// Keeps the making of a message out of the path of a call that succeeds.
#[cold]
#[inline(never)]
pub(crate) fn cold<T>(work: impl FnOnce() -> T) -> T {
    work()
}

impl Failure {
    pub(crate) fn new(class: c_int, cause: impl fmt::Display) -> Box<Self> {
        Box::new(Self { class, cause: cause.to_string(), subject: None })
    }

    #[cold]
    pub(crate) fn on(mut self: Box<Self>, subject: Rc<Ranks>) -> Box<Self> {
        self.subject = Some(subject);
        self
    }

    /// The failure of a call that completes several requests, if this is that of the first of them to fail.
    #[cold]
    pub(crate) fn among_requests(self, index: usize) -> Box<Self> {
        let cause = format!("request {index}: {}", self.cause);
        lock(&CAUSES).insert(self.class, self.cause);
        Box::new(Self { class: MPI_ERR_IN_STATUS, cause, subject: self.subject })
    }

    /// Runs the error handler. If that returns, this gives the call's error code.
    #[cold]
    #[expect(clippy::boxed_local, reason = "the caller should not have to unpack it")]
    pub(crate) fn raise(self: Box<Self>, call: &str, subject: Option<MPI_Comm>) -> c_int {
        let Self { class, cause, subject: own } = *self;
        lock(&CAUSES).insert(class, format!("{call}: {cause}"));
        let Ok(library) = library() else { die("", class) };
        // An error of no communicator is MPI_COMM_SELF's. Programs from before MPI 4 set only the world's handler for it.
        let named = [subject, Some(MPI_COMM_SELF), Some(MPI_COMM_WORLD)].into_iter().flatten();
        let mut candidates = named.flat_map(|handle| library.communicator(handle));
        let handler_of = |comm: &Ranks| Some((comm.handle(), comm.errhandler.get()?));
        let chosen = own.and_then(|comm| handler_of(&comm)).or_else(|| candidates.find_map(handler_of));
        // Nothing is held any more, so the handler may free the communicator, or finalize.
        match chosen.map(|(comm, handler)| (comm, handler, library.errhandlers.get(handler))) {
            Some((_, MPI_ERRORS_RETURN, _)) => {}
            Some((mut comm, _, Ok(function))) => function(&mut comm, &mut { class }),
            _ => die(&format!("rank {}: ", library.world.rank()), class),
        }
        class
    }
}

impl From<Error> for Box<Failure> {
    #[cold]
    fn from(error: Error) -> Self {
        invalid_as(MPI_ERR_ARG)(error)
    }
}

/// Classifies an error, for a call that knows which argument can be invalid.
pub(crate) fn invalid_as(class: c_int) -> impl Fn(Error) -> Box<Failure> {
    move |error| match error {
        Error::Invalid(_) => Failure::new(class, error),
        Error::Truncated { .. } => Failure::new(MPI_ERR_TRUNCATE, error),
        _ => Failure::new(MPI_ERR_OTHER, error),
    }
}

/// The name of a class, and the cause of its latest failure, or else what it means.
pub(crate) fn describe(code: c_int) -> Result<String> {
    match CLASSES.iter().find(|(class, ..)| *class == code) {
        Some((_, name, meaning)) => {
            Ok(format!("{name}: {}", lock(&CAUSES).get(&code).map_or(*meaning, String::as_str)))
        }
        None if (0..=LAST_CLASS).contains(&code) => Ok(format!("error class {code}, which this library never raises")),
        None => fail!(MPI_ERR_ARG, "{code} is not an error code"),
    }
}

fn die(place: &str, class: c_int) -> ! {
    let description = describe(class).unwrap_or_else(|_| format!("the program has raised error {class}"));
    complain(format_args!("{place}{description}"));
    exit(1)
}

/// One write, so that the lines of ranks do not mix. With standard error closed, there is nowhere left to complain.
pub(crate) fn complain(text: impl fmt::Display) {
    let _ = io::stderr().write_all(format!("nearwire: {text}\n").as_bytes());
}
