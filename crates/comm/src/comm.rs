//! A communicator, and what all its calls have in common.

use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs, process};

use nearwire_core::{Address, Endpoint, Error, PeerInfo, Result, Stats};

use crate::node::Node;
use crate::wire::Context;
use crate::{Group, Likeness, Profile};

/// A group of ranks, and a space of tags that is its own.
///
/// Every rank of the group must call its collectives in the same order. Nothing happens in the background: messages move
/// only inside calls. If one of its ranks fails, or a collective does, every call on it fails from then on, on all ranks.
///
/// A rank's communicators share its endpoint, and so stay on one thread. Dropping the last is like [`leave`](Self::leave).
pub struct Comm<E: Endpoint> {
    shared: Rc<Shared<E>>,
    pub(crate) context: Context,
    pub(crate) group: Group,
    rank: usize,
    on_error: OnError,
}

struct Shared<E: Endpoint> {
    node: RefCell<Node<E>>,
    is_profiling: Cell<bool>,
    profile: RefCell<Profile>,
    /// Memory for collectives, kept from one to the next.
    scratch: RefCell<Vec<nearwire_core::Buffer>>,
}

/// What a communicator's calls do with an error.
#[derive(Clone, Default)]
pub enum OnError {
    /// Return it.
    #[default]
    Return,
    /// Print it, and [`abort`](Comm::abort) with status 1.
    Abort,
    /// Call this with the name of the method and the error, and then return it.
    Call(Rc<Observer>),
}

type Observer = dyn Fn(&str, &Error);

impl<E: Endpoint> Comm<E> {
    /// The world of a job whose ranks listen at `addresses`, for the one that has `endpoint` and is `rank`.
    ///
    /// It connects to another rank when it first needs to. So call [`barrier`](Self::barrier) next, if ranks are to hear of
    /// each other's failures from the start.
    pub fn world(endpoint: E, rank: usize, addresses: impl Into<Arc<[Address]>>) -> Result<Self> {
        let addresses = addresses.into();
        let group = Group::first(addresses.len());
        group.checked(rank)?;
        let node = RefCell::new(Node::new(endpoint, rank, addresses));
        let shared =
            Shared { node, is_profiling: false.into(), profile: Default::default(), scratch: Default::default() };
        Ok(Self::new(Rc::new(shared), Context::WORLD, group, rank, OnError::Return))
    }

    fn new(shared: Rc<Shared<E>>, context: Context, group: Group, rank: usize, on_error: OnError) -> Self {
        shared.node.borrow_mut().state.communicators.add(context, group.clone());
        Self { shared, context, group, rank, on_error }
    }

    /// Another communicator of this rank's, if it is in the group.
    pub(crate) fn sibling(&self, context: Context, group: Group) -> Option<Self> {
        let rank = group.rank_of(self.node().state.partners.own_rank)?;
        Some(Self::new(Rc::clone(&self.shared), context, group, rank, self.on_error.clone()))
    }

    /// This rank's number in it.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks it has.
    #[inline]
    pub fn size(&self) -> usize {
        self.group.size()
    }

    /// Its ranks.
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// How it compares with another communicator of this rank's.
    pub fn compare(&self, other: &Self) -> Likeness {
        match self.group.compare(&other.group) {
            Likeness::Identical if self.context != other.context => Likeness::Congruent,
            likeness => likeness,
        }
    }

    /// Sets what its calls do with an error. Communicators that are made from it later inherit that.
    pub fn set_on_error(&mut self, on_error: OnError) {
        self.on_error = on_error;
    }

    /// The counters of this rank's endpoint, in which collectives have a class of their own.
    pub fn stats(&self) -> Stats {
        self.node().endpoint.stats()
    }

    /// What is known of the connection to a rank, if there is one yet.
    pub fn connection(&self, rank: usize) -> Option<PeerInfo> {
        let node = self.node();
        node.endpoint.peer(node.state.partners.peer(self.group.world_rank(rank)?)?)
    }

    /// Counts and times this rank's calls from now on, on all its communicators. That costs two clock reads for each.
    pub fn start_profile(&self) {
        self.shared.is_profiling.set(true);
    }

    /// Stops that, and returns what it found.
    pub fn take_profile(&self) -> Profile {
        self.shared.is_profiling.set(false);
        self.shared.profile.take()
    }

    /// Keeps a value, such as a launcher's connection, until this rank has left and its last communicator has gone.
    pub fn attach(&self, value: impl Any) {
        self.node().attachments.push(Box::new(value));
    }

    /// If a call fails after another rank has gone, dropping this rank's last communicator will take this much longer. A launcher
    /// then sees the other process end first, and reports its status.
    #[doc(hidden)]
    pub fn set_deference(&self, time: Duration) {
        self.node().deference = time;
    }

    /// Leaves the job: waits until all that this rank has sent is with its receivers, however long they are busy, and closes
    /// its connections. The rank's other communicators fail from then on.
    ///
    /// It reports a rank that has failed, a request that failed after it was dropped, and messages that were never received.
    pub fn leave(self) -> Result<()> {
        self.call("leave", || self.node().leave())
    }

    /// Ends this process with `status`. Every other rank sees a failure, and a launcher ends the job.
    pub fn abort(&self, status: i32) -> ! {
        process::exit(status)
    }

    /// Tells every other rank that this one has failed, so that none goes on waiting for it, and leaves.
    pub fn fail(self, cause: &dyn fmt::Display) {
        let node = &mut *self.node();
        node.confess(&format!("it has failed: {cause}"));
        // The failure that this reports is the caller's own.
        let _ = node.leave();
    }

    /// The same for all communicators of one rank.
    pub(crate) fn identity(&self) -> usize {
        Rc::as_ptr(&self.shared).addr()
    }

    #[inline(always)]
    pub(crate) fn node(&self) -> RefMut<'_, Node<E>> {
        self.shared.node.borrow_mut()
    }

    pub(crate) fn scratch(&self) -> RefMut<'_, Vec<nearwire_core::Buffer>> {
        self.shared.scratch.borrow_mut()
    }

    #[inline(always)]
    pub(crate) fn is_profiling(&self) -> bool {
        self.shared.is_profiling.get()
    }

    /// Runs the body of a public method.
    #[inline(always)]
    pub(crate) fn call<T>(&self, name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = self.is_profiling().then(Instant::now);
        match body() {
            Ok(made) => {
                start.inspect(|_| self.report(name, start, None));
                Ok(made)
            }
            Err(error) => {
                self.report(name, start, Some(&error));
                Err(error)
            }
        }
    }

    #[cold]
    fn report(&self, name: &'static str, start: Option<Instant>, error: Option<&Error>) {
        start.inspect(|start| self.shared.profile.borrow_mut().record(name, start.elapsed()));
        if let Some(error) = error {
            let node = &mut *self.node();
            let partners = &node.state.partners;
            node.is_victim |=
                partners.has_losses() || matches!(error, &Error::Rank { rank, .. } if rank != partners.own_rank);
            // News of a failure is passed on now, since the program may make no more calls for a while.
            node.push();
        }
        match (error, &self.on_error) {
            (Some(error), OnError::Abort) => {
                eprintln!("nearwire: {name} failed on rank {}: {error}", self.node().state.partners.own_rank);
                self.abort(1)
            }
            (Some(error), OnError::Call(observer)) => observer(name, error),
            _ => {}
        }
    }
}

impl<E: Endpoint> Drop for Comm<E> {
    fn drop(&mut self) {
        // The world's is needed to the end, to judge how that went.
        if ![Context::WORLD, Context::ALONE].contains(&self.context) {
            self.node().forget(self.context);
        }
    }
}

impl<E: Endpoint> fmt::Debug for Comm<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm").field("rank", &self.rank).field("size", &self.size()).finish_non_exhaustive()
    }
}

impl fmt::Debug for OnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Return => "Return",
            Self::Abort => "Abort",
            Self::Call(_) => "Call(..)",
        })
    }
}

/// The name of this host.
pub fn processor_name() -> Result<String> {
    let name = fs::read_to_string("/proc/sys/kernel/hostname").map_err(|e| Error::system("read the host's name", e))?;
    Ok(name.trim().to_owned())
}
