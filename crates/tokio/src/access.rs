//! One-sided access: regions, put, get and atomics.

use std::future::poll_fn;
use std::task::{Poll, ready};

use nearwire_core::{Atomic, Local, Payload, PayloadMut, Region, Rejected, Remote, RemoteKey, Result, Rights, Token};

use crate::erased::Erased;
use crate::state::{Topic, Yield};
use crate::{Connection, Node, Receipt};

impl Node {
    /// Exposes memory to peers that have its key. The node's task serves them wherever the transport needs that.
    pub fn register(&self, memory: impl Into<PayloadMut>, rights: Rights) -> Result<Region, Rejected<PayloadMut>> {
        self.hand_over(memory.into(), |endpoint, memory| endpoint.register(memory, rights))
    }

    /// Like [`register`](Self::register) with [`Rights::READ`], for memory that cannot be written.
    pub fn register_read_only(&self, memory: impl Into<Payload>) -> Result<Region, Rejected<Payload>> {
        self.hand_over(memory.into(), |endpoint, memory| endpoint.register_read_only(memory))
    }

    fn hand_over<P>(
        &self,
        memory: P,
        register: impl FnOnce(&mut dyn Erased, P) -> Result<Region, Rejected<P>>,
    ) -> Result<Region, Rejected<P>> {
        self.shared.with(|state| match state.slot.touch() {
            Ok(endpoint) => register(endpoint, memory),
            Err(error) => Err(Rejected { error, value: memory }),
        })
    }

    /// Shuts every peer out of the region, and gives its [memory](nearwire_core::Handler::on_revoke) back once nothing can
    /// touch it. If the future is dropped, the memory is freed then instead.
    pub async fn revoke(&self, region: Region) -> Result<Option<Payload>> {
        let (reply, receipt) = Receipt::new();
        self.shared.with(|state| {
            let token = state.next_token();
            state.slot.touch()?.revoke(region, token)?;
            state.expect(Some(reply));
            Ok::<_, nearwire_core::Error>(())
        })?;
        receipt.await
    }
}

/// Each of these waits for room, starts its operation, and waits for that to complete. If the future is dropped in between,
/// the operation goes on: it keeps its buffer until it is over, and a [`flush`](Self::flush) waits for it.
impl Connection {
    /// Returns the region's key, and [prepares the way](nearwire_core::Operations::grant) for this peer.
    pub fn grant(&self, region: &Region) -> Result<RemoteKey> {
        self.shared.with(|state| state.slot.touch()?.grant(region, self.peer))
    }

    /// [Writes](nearwire_core::Operations::put) to the peer's region. Gives `from` back, if that is a buffer.
    pub async fn put(&self, from: impl Into<Local<'_, Payload>>, to: impl Into<Remote>) -> Result<Option<Payload>> {
        let (from, to): (_, Remote) = (from.into(), to.into());
        Ok(self.access(to.layout.len(), |ops, token| Ok(ops.put(self.peer, from, to, token)?)).await?.buffer)
    }

    /// A [`put`](Self::put) that the peer hears of, by an empty message with this tag.
    pub async fn put_and_notify(
        &self,
        from: impl Into<Local<'_, Payload>>,
        to: impl Into<Remote>,
        tag: u64,
    ) -> Result<Option<Payload>> {
        let (from, to): (_, Remote) = (from.into(), to.into());
        Ok(self
            .access(to.layout.len(), |ops, token| Ok(ops.put_and_notify(self.peer, from, to, tag, token)?))
            .await?
            .buffer)
    }

    /// [Reads](nearwire_core::Operations::get) from the peer's region. Gives `into` back, if that is a buffer.
    pub async fn get(
        &self,
        from: impl Into<Remote>,
        into: impl Into<Local<'_, PayloadMut>>,
    ) -> Result<Option<PayloadMut>> {
        let (from, into): (Remote, _) = (from.into(), into.into());
        let given = self.access(from.layout.len(), |ops, token| Ok(ops.get(self.peer, from, into, token)?)).await?;
        Ok(given.buffer.map(|buffer| buffer.into_mut().expect("it went in as a PayloadMut")))
    }

    /// [Changes](nearwire_core::Operations::atomic) the word at `offset` in the peer's region, and returns what it held.
    pub async fn atomic(&self, key: RemoteKey, offset: usize, atomic: Atomic) -> Result<u64> {
        Ok(self.access(0, |ops, token| ops.atomic(self.peer, key, offset, atomic, token)).await?.word)
    }

    async fn access(
        &self,
        len: usize,
        start: impl FnOnce(&mut dyn Erased, Option<Token>) -> Result<()>,
    ) -> Result<Yield> {
        let mut start = Some(start);
        let starting = self.shared.until(Topic::Room(self.peer), |state| {
            let token = state.next_token();
            ready!(state.poll_start(self.peer, |ops| start.take().expect("it starts once")(ops, Some(token))))?;
            let (reply, receipt) = Receipt::new();
            state.expect(Some(reply));
            state.board.line(self.peer).in_flight += len;
            Poll::Ready(Ok::<_, nearwire_core::Error>(receipt))
        });
        let mut receipt = starting.await?;
        poll_fn(|cx| receipt.poll_yield(cx)).await
    }
}
