//! Receives, and the endpoint's callbacks.

use nearwire_core::provider::copy;
use nearwire_core::{
    Done, Endpoint, Error, Handler, MAX_SEND, Message, Offer, Operations, Payload, PayloadMut, Peer, Rejected, Result,
    Token,
};
use zerocopy::FromBytes;

use super::operations::{Arrived, Memory, Op, Stage, Started};
use super::partners::{BUDGET, Outgoing, cost};
use super::{Node, State};
use crate::matching::{Label, Unexpected};
use crate::wire::{Envelope, Header, OpId};

/// What there is of a message that came before its receive.
#[derive(Debug)]
pub(super) enum Body {
    Whole(Box<[u8]>),
    Envelope { len: usize, send: OpId },
    Offer(Offer),
}

impl Body {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Envelope { len, .. } => *len,
            Self::Offer(offer) => offer.len(),
        }
    }
}

#[cold]
fn too_long(Label { rank, tag, .. }: Label, len: usize, room: usize) -> Error {
    Error::Truncated { rank: rank as usize, tag, len, room }
}

#[inline(always)]
fn fill(memory: &mut Memory, label: Label, bytes: &[u8]) -> Result<Arrived> {
    let room = memory.len();
    copy(memory.bytes_mut().get_mut(..bytes.len()).ok_or_else(|| too_long(label, bytes.len(), room))?, bytes);
    Ok(Arrived::new(label, bytes.len()))
}

impl<E: Endpoint> Node<E> {
    #[inline(always)]
    pub(crate) fn start_receive(&mut self, pattern: Label, mut memory: Memory) -> Result<Started> {
        match self.take_quickly(pattern, &mut memory, 1) {
            Some(arrived) => Ok(Started::Done(arrived)),
            None => self.match_receive(pattern, memory),
        }
    }

    #[inline]
    fn match_receive(&mut self, pattern: Label, mut memory: Memory) -> Result<Started> {
        self.state.communicators.check(pattern.context)?;
        match self.state.all_unexpected(&mut self.endpoint).take(pattern) {
            None => {
                let id = self.state.ops.insert(pattern, memory, Stage::Posted(self.state.posted.next_serial()));
                self.state.posted.push(pattern, id);
                Ok(Started::Open(id))
            }
            Some((label, Body::Whole(bytes))) => {
                self.state.refund(&mut self.endpoint, label.rank, bytes.len());
                fill(&mut memory, label, &bytes).map(Started::Done)
            }
            Some((label, body)) => {
                let id = self.state.ops.insert(label, memory, Stage::Matched(body.len()));
                self.state.fetch(&mut self.endpoint, id, label, body);
                Ok(Started::Open(id))
            }
        }
    }
}

impl State {
    /// The unexpected messages, with the recent ones among them.
    #[inline]
    pub(super) fn all_unexpected(&mut self, ops: &mut impl Operations) -> &mut Unexpected<Body> {
        while let Some((label, bytes)) = self.recent.first() {
            let body = Body::Whole(bytes.into());
            self.recent.pop(body.len());
            self.keep_newest(ops, label, body);
        }
        &mut self.unexpected
    }

    /// A message that came whole has been matched.
    #[inline(always)]
    pub(super) fn refund(&mut self, ops: &mut impl Operations, rank: u32, len: usize) {
        let Some(partner) = self.partners.get_mut(rank) else { return };
        partner.owed += cost(len);
        if partner.owed >= BUDGET / 4 {
            let owed = std::mem::take(&mut partner.owed);
            self.send_refund(ops, rank, owed);
        }
    }

    #[cold]
    fn send_refund(&mut self, ops: &mut impl Operations, rank: u32, owed: usize) {
        self.control(ops, rank, Header::Refund(owed), Vec::new());
    }

    #[inline(never)]
    fn control(&mut self, ops: &mut impl Operations, rank: u32, header: Header, body: Vec<u8>) {
        self.partners.post(rank, Outgoing::Control(header, body));
        self.send_stirred(ops);
    }

    /// Asks for the bytes of an envelope or an offer that a receive has matched.
    #[inline(never)]
    fn fetch(&mut self, ops: &mut impl Operations, id: OpId, label: Label, body: Body) {
        let Some(op) = self.ops.get_mut(id) else { return };
        let (len, room) = (body.len(), op.memory.len());
        (op.label, op.stage, self.has_unpushed) = (label, Stage::Matched(len), true);
        match body {
            Body::Envelope { send, .. } => {
                self.control(ops, label.rank, Header::Matched(send), id.0.to_le_bytes().to_vec())
            }
            Body::Offer(offer) if len <= room => {
                let peer = offer.from();
                match ops.receive(offer, op.memory.lend_mut(), id.into()) {
                    Ok(()) => op.stage = Stage::lent(peer),
                    Err(Rejected { error, value: (_, memory) }) => {
                        op.memory.take_back(Some(memory.into()));
                        self.ops.finish(id, Err(error));
                    }
                }
            }
            _ => self.ops.finish(id, Err(too_long(label, len, room))),
        }
    }

    /// A message has come that is not all there yet.
    fn on_announced(&mut self, ops: &mut impl Operations, label: Label, body: Body) {
        match self.posted.take(label) {
            Some(id) => self.fetch(ops, id, label, body),
            None => self.keep(ops, label, body),
        }
    }

    #[inline(never)]
    fn keep(&mut self, ops: &mut impl Operations, label: Label, body: Body) {
        self.all_unexpected(ops);
        self.keep_newest(ops, label, body);
    }

    fn keep_newest(&mut self, ops: &mut impl Operations, label: Label, body: Body) {
        let is_wanted = !self.is_leaving && !self.communicators.is_gone(label.context);
        if is_wanted { self.unexpected.push(label, body) } else { self.refuse(ops, label, body) }
    }

    /// Nothing can receive a message any more, and its sender must not wait for that.
    #[cold]
    pub(super) fn refuse(&mut self, ops: &mut impl Operations, label: Label, body: Body) {
        // What a collective leaves behind has been reported as its failure.
        if label.context == label.context.plain() {
            self.unreceived.get_or_insert((label, 0)).1 += 1;
        }
        match body {
            Body::Whole(bytes) => self.refund(ops, label.rank, bytes.len()),
            Body::Envelope { send, .. } => self.control(ops, label.rank, Header::Matched(send), Vec::new()),
            Body::Offer(offer) => ops.decline(offer),
        }
    }

    #[inline(always)]
    fn on_message(&mut self, ops: &mut impl Operations, label: Label, bytes: &[u8]) {
        if self.deliver_quickly(label, bytes) {
            return;
        }
        match self.posted.take(label) {
            Some(id) if self.ops.fill_quickly(id, label, bytes) => self.refund(ops, label.rank, bytes.len()),
            Some(id) => self.fill_posted(ops, id, label, bytes),
            None if !self.is_leaving && self.recent.push(label, bytes) => {}
            None => self.keep(ops, label, Body::Whole(bytes.into())),
        }
    }

    #[inline(never)]
    fn fill_posted(&mut self, ops: &mut impl Operations, id: OpId, label: Label, bytes: &[u8]) {
        self.ops.finish_with(id, |op| fill(&mut op.memory, label, bytes));
        self.refund(ops, label.rank, bytes.len());
    }

    /// Returns nothing if no rank would have sent it.
    #[inline(never)]
    fn on_control(&mut self, ops: &mut impl Operations, peer: Peer, header: Header, body: &[u8]) -> Option<()> {
        match (header, self.partners.rank_of(peer)) {
            (Header::Hello(rank), _) => {
                self.partners.on_hello(peer, rank).then(|| self.partners.on_ready(peer))?;
            }
            (Header::Envelope(context, tag), Some(rank)) => {
                let Envelope { len, send } =
                    Envelope::ref_from_bytes(body).ok().filter(|it| it.len <= MAX_SEND as u64)?;
                self.on_announced(
                    ops,
                    Label { context, rank, tag },
                    Body::Envelope { len: len.get() as usize, send: OpId(send.get()) },
                );
            }
            (Header::Matched(send), Some(rank)) => self.on_matched(rank, send, body),
            (Header::Data(id), Some(rank)) => {
                if let Some(Op { label, memory, stage: Stage::Matched(len), .. }) = self.ops.get_mut(id) {
                    let outcome = (label.rank == rank && *len == body.len()).then(|| fill(memory, *label, body))?;
                    self.ops.finish(id, outcome);
                }
            }
            (Header::Withdrawn(id), Some(rank)) => {
                if self.ops.get(id).is_some_and(|op| matches!(op.stage, Stage::Matched(_)) && op.label.rank == rank) {
                    self.ops.finish(id, Err(Error::Cancelled));
                }
            }
            (Header::Refund(refund), Some(rank)) => {
                self.partners.get_mut(rank).into_iter().for_each(|it| it.budget = BUDGET.min(it.budget + refund));
            }
            (Header::News(context, rank), Some(_)) => self.spread(ops, context, rank, &String::from_utf8_lossy(body)),
            (Header::Message(..), _) | (_, None) => return None,
        }
        self.send_stirred(ops);
        Some(())
    }
}

/// No callback fails: a failure is some operation's, or news.
impl Handler for State {
    #[inline(always)]
    fn on_recv(&mut self, ops: &mut impl Operations, message: Message<'_>) -> Result<()> {
        match (Header::decode(message.tag), self.partners.hear(message.from)) {
            (Header::Message(context, tag), Some(rank)) => self.on_message(ops, Label { context, rank, tag }, &message),
            (header, _) => {
                self.on_control(ops, message.from, header, &message).unwrap_or_else(|| ops.abort(message.from))
            }
        }
        Ok(())
    }

    fn on_offer(&mut self, ops: &mut impl Operations, offer: Offer) -> Result<()> {
        match (Header::decode(offer.tag()), self.partners.hear(offer.from())) {
            (Header::Message(context, tag), Some(rank)) => {
                self.on_announced(ops, Label { context, rank, tag }, Body::Offer(offer))
            }
            _ => ops.abort(offer.from()),
        }
        Ok(())
    }

    fn on_send(&mut self, _: &mut impl Operations, token: Token, done: Done<Payload>) -> Result<()> {
        self.ops.take_back(token, done.buffer, done.len, self.partners.blame(done.peer, done.result));
        Ok(())
    }

    fn on_landed(&mut self, _: &mut impl Operations, token: Token, done: Done<PayloadMut>) -> Result<()> {
        self.ops.take_back(
            token,
            done.buffer.map(Payload::from),
            done.len,
            self.partners.blame(done.peer, done.result),
        );
        Ok(())
    }

    fn on_flush(&mut self, ops: &mut impl Operations, _: Token, peer: Peer, result: Result<()>) -> Result<()> {
        result.is_ok().then(|| self.partners.on_ready(peer));
        self.send_stirred(ops);
        Ok(())
    }

    fn on_connect(&mut self, ops: &mut impl Operations, _: Peer) -> Result<()> {
        self.send_stirred(ops);
        Ok(())
    }

    fn on_room(&mut self, ops: &mut impl Operations, peer: Peer) -> Result<()> {
        self.partners.rank_of(peer).inspect(|&rank| self.send_outbox(ops, rank));
        Ok(())
    }

    fn on_close(&mut self, ops: &mut impl Operations, peer: Peer, result: Result<()>) -> Result<()> {
        self.partners.on_close(peer, result).inspect(|(rank, reason)| self.spread(ops, None, *rank, reason));
        Ok(())
    }
}
