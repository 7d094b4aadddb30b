//! The peer's orders: its puts, gets and atomics that this side carries out, its grants, and the bytes that follow frames.

use nearwire_core::{Peer, Rights};

use super::hub::Hub;
use super::regions::MAX_REGIONS;
use crate::link::Link;
use crate::protocol::Violation;
use crate::protocol::order::{Answer, Order, Stretch, padding};

/// The bytes that follow the last frame. They are unpacked from wherever the link has them.
#[derive(Debug, Default)]
pub(super) struct Inflow {
    /// How many are to come, and how many of those are padding.
    left: usize,
    padding: usize,
    /// Where they go, and whether they end a put. Otherwise they answer a get.
    put: Option<(Stretch, bool)>,
}

impl Inflow {
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.left > 0
    }

    #[inline]
    pub(super) fn expect_data(&mut self, len: usize) {
        (self.left, self.padding) = (len.saturating_add(padding(len)), padding(len));
    }

    /// Takes its bytes off the start of `input`, and returns them with no padding.
    #[inline]
    fn take<'a>(&mut self, input: &mut &'a [u8]) -> &'a [u8] {
        let (taken, rest) = input.split_at(self.left.min(input.len()));
        let data = &taken[..taken.len().min(self.left.saturating_sub(self.padding))];
        (self.left, *input) = (self.left - taken.len(), rest);
        data
    }
}

impl<L: Link> Hub<L> {
    #[inline]
    pub(super) fn on_order(&mut self, peer: Peer, order: Order) -> Result<(), Violation> {
        let Some(connection) = self.connections.live(peer) else { return Ok(()) };
        match order {
            Order::Answer(answer) => return self.on_answer(peer, answer),
            Order::Grant(..) if connection.passes.len() >= MAX_REGIONS => {
                return Err(Violation("it has too many regions"));
            }
            Order::Grant(key, pass) => drop(connection.passes.insert(key.region(), (key, pass))),
            Order::Withdraw(region) => drop(connection.passes.remove(&region)),
            _ if !connection.farewell.peer_may_send() => return Err(Violation("it sent after its close")),
            Order::Put { stretch, is_last } if self.regions.destination(&stretch).is_some() => {
                let region = stretch.region;
                connection.inflow.expect_data(stretch.bytes.len());
                connection.inflow.put = Some((stretch, is_last));
                self.grant_once(peer, region);
            }
            Order::Get(stretch) if self.regions.source(&stretch).is_some() => {
                let region = stretch.region;
                connection.replies.on_get(stretch)?;
                self.grant_once(peer, region);
                self.wait_on_link(peer);
            }
            Order::Put { .. } | Order::Get(_) => self.refuse_key(peer),
            Order::Atomic { region, offset, atomic } => {
                let is_redirected = self.grant_once(peer, region);
                let word = self.regions.area(region, Rights::ATOMIC).and_then(|area| area.word(offset));
                let (Some(word), Some(connection)) = (word, self.connections.live(peer)) else {
                    self.refuse_key(peer);
                    return Ok(());
                };
                connection.replies.on_atomic(if is_redirected {
                    Answer::Redirect
                } else {
                    Answer::Value(atomic.apply(word))
                })?;
                self.wait_on_link(peer);
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn take_inflow(&mut self, peer: Peer, input: &mut &[u8]) -> Result<(), Violation> {
        let Some(connection) = self.connections.live(peer) else { return Ok(()) };
        let data = connection.inflow.take(input);
        match &mut connection.inflow.put {
            _ if data.is_empty() => {}
            None => {
                connection.requests.on_data(data)?.into_iter().for_each(|job| self.complete_access(peer, job, Some(0)))
            }
            Some((stretch, _)) => {
                // The region is looked up each time, so that revoking it need not wait for the rest.
                let Some(destination) = self.regions.destination(stretch) else {
                    self.refuse_key(peer);
                    return Ok(());
                };
                destination.unpack(stretch.bytes.start, data);
                stretch.bytes.start += data.len();
                if let Some((_, true)) = connection.inflow.put.take_if(|(stretch, _)| stretch.bytes.is_empty()) {
                    connection.replies.on_stored();
                    self.wait_on_link(peer);
                }
            }
        }
        Ok(())
    }

    /// Ends the connection, as a NIC would. So nothing that the peer sent after a put that failed is ever seen.
    #[cold]
    pub(super) fn refuse_key(&mut self, peer: Peer) {
        let Some(connection) = self.connections.live(peer) else { return };
        let theirs = "it refused a remote key: the region has been revoked, or is not one of its own";
        connection.line.take().inspect(|&line| self.control.close(line, Some(theirs)));
        let error = connection.broken("it used a remote key that is not, or no longer, that of a region here");
        self.end(peer, Err(error));
    }
}
