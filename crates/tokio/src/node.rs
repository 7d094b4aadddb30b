//! The handle to an endpoint: dialling, accepting and shutting down.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nearwire_core::{Address, Endpoint, Error, Result, Stats};
use tokio::runtime::Handle;

use crate::Connection;
use crate::driver::Driver;
use crate::shared::Shared;
use crate::state::{State, Topic, shut_down};

/// An endpoint that a tokio task drives. It both dials and accepts, and its clones share the endpoint.
///
/// The endpoint is dropped with the last handle to the node or to any of its connections, or with the runtime. That delivers
/// what was sent, under [`Config::linger`](nearwire_core::Config::linger), but cannot report: [`shutdown`](Self::shutdown) does.
pub struct Node {
    pub(crate) shared: Arc<Shared>,
}

impl Node {
    /// Takes an endpoint that has just been opened, and spawns its task on the current runtime.
    ///
    /// # Panics
    ///
    /// Here or later, if the runtime was built without I/O or timers. `#[tokio::main]` has both.
    pub fn new(mut endpoint: impl Endpoint + Send + 'static) -> Result<Self> {
        let runtime = Handle::try_current().map_err(|e| Error::invalid(format_args!("cannot make a node: {e}")))?;
        let descriptor = endpoint.descriptor().try_clone_to_owned();
        let descriptor = descriptor.map_err(|e| Error::system("duplicate the endpoint's descriptor", e))?;
        // From its first `arm` on, an endpoint depends on no one thread. That must not wait until it is idle.
        endpoint.arm()?;
        let (address, stats) = (endpoint.address().clone(), endpoint.stats());
        let shared = Arc::new(Shared { state: Mutex::new(State::new(Box::new(endpoint))), address, stats, runtime });
        let node = Self::hold(&shared);
        tokio::spawn(Driver::new(shared, descriptor)?);
        Ok(node)
    }

    fn hold(shared: &Arc<Shared>) -> Self {
        shared.lock().hold_node();
        Self { shared: Arc::clone(shared) }
    }

    /// Where peers can dial this node.
    pub fn address(&self) -> &Address {
        &self.shared.address
    }

    /// A live view of the endpoint's counters.
    pub fn stats(&self) -> Stats {
        self.shared.stats.clone()
    }

    /// Connects, and waits for the handshake, for as long as the peer is busy or stopped.
    ///
    /// Two endpoints have one connection at a time. So if there is an open one, whichever side dialled, this returns another
    /// handle to it; and if that was waiting for [`accept`](Self::accept), it waits no longer.
    ///
    /// Dropping the future gives up the dial. If the peer has sent something by then, it waits for `accept` instead.
    pub async fn connect(&self, to: &Address) -> Result<Connection> {
        let peer = self.shared.with(|state| state.dial(to))?;
        let connection = Connection::counted(&self.shared, peer);
        self.shared.until(Topic::News(peer), |state| state.board.line(peer).poll_open()).await?;
        self.shared.lock().board.line(peer).is_claimed = true;
        Ok(connection)
    }

    /// Waits for a peer to connect. It fails only once the node has been shut down.
    ///
    /// Up to 4,096 callers wait to be accepted, and later ones are aborted. Dropping the future loses none.
    pub async fn accept(&self) -> Result<Connection> {
        let peer = self.shared.until(Topic::Node, State::poll_accept).await?;
        Ok(Connection::counted(&self.shared, peer))
    }

    /// Closes every connection, waits for all to end, and frees the address. After `limit`, the rest are aborted.
    ///
    /// Returns the first failure. Messages that have arrived can still be received. If the future is dropped, the connections
    /// go on closing, with no limit.
    pub async fn shutdown(self, limit: Duration) -> Result<()> {
        self.shared.with(State::start_shutdown);
        let all_ended = || self.shared.until(Topic::Node, |state| state.poll_shutdown());
        if tokio::time::timeout(limit, all_ended()).await.is_err() {
            self.shared.with(|state| state.abort_all(&Error::TimedOut(limit)));
        }
        let verdict = all_ended().await;
        if let Some(dropping) = self.shared.retire(shut_down()) {
            dropping.await.map_err(Error::other)?;
        }
        verdict
    }
}

impl Clone for Node {
    fn clone(&self) -> Self {
        Self::hold(&self.shared)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.shared.release(State::release_node);
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("address", self.address()).finish_non_exhaustive()
    }
}
