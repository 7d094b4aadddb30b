//! Touch: the sender writes every word of a pool buffer, and the receiver sums every word wherever it finds it.

use nearwire_core::{Buffer, Done, Error, Handler, Message, Operations, Payload, Peer, Result, Token};

use super::{Role, WINDOW, Work};

const IN_FLIGHT: usize = 4;

#[derive(Debug)]
pub(super) struct Touch {
    peer: Peer,
    role: Role,
    len: usize,
    free: Vec<Buffer>,
    open: usize,
    /// The first word of the next message that the leader sends, or that the follower expects.
    next: u64,
    steps_left: u64,
    /// How many messages of this step the leader has sent, or the follower has read.
    count: u64,
}

impl Touch {
    pub(super) fn new(len: usize, peer: Peer, role: Role) -> Result<Self> {
        let buffers = if role == Role::Leader { IN_FLIGHT } else { 0 };
        let free = (0..buffers).map(|_| Buffer::new(len)).collect::<Result<_>>()?;
        Ok(Self { peer, role, len, free, open: 0, next: 0, steps_left: 0, count: 0 })
    }

    fn send(&mut self, ops: &mut impl Operations) -> Result<()> {
        while self.steps_left > 0 && self.count < WINDOW && !self.free.is_empty() && ops.has_room(self.peer) {
            let mut buffer = self.free.remove(0);
            write(&mut buffer, self.next);
            ops.send_owned(self.peer, 0, buffer.into(), Token(0))?;
            (self.next, self.count, self.open) = (self.next.wrapping_add(1), self.count + 1, self.open + 1);
        }
        Ok(())
    }
}

/// Word `w` is `first + w`. Bytes after the last whole word are the low byte of `first`.
#[inline(never)]
fn write(bytes: &mut [u8], first: u64) {
    let (words, tail) = bytes.as_chunks_mut::<8>();
    words.iter_mut().enumerate().for_each(|(w, word)| *word = first.wrapping_add(w as u64).to_le_bytes());
    tail.fill(first as u8);
}

#[inline(never)]
fn has_right_sum(bytes: &[u8], first: u64) -> bool {
    let (words, tail) = bytes.as_chunks::<8>();
    let count = words.len() as u128;
    let wanted = first.wrapping_mul(count as u64).wrapping_add((count * count.saturating_sub(1) / 2) as u64);
    let sum = words.iter().fold(0u64, |sum, word| sum.wrapping_add(u64::from_le_bytes(*word)));
    sum == wanted && tail.iter().all(|&byte| byte == first as u8)
}

impl Work for Touch {
    fn prepare(&mut self, seed: u64) -> Result<()> {
        self.next = seed;
        Ok(())
    }

    fn start(&mut self, ops: &mut impl Operations, steps: u64) -> Result<()> {
        self.steps_left = steps;
        self.send(ops)
    }

    fn is_idle(&self) -> bool {
        self.steps_left == 0 && self.open == 0 && self.count == 0
    }

    /// Each message was checked as it arrived.
    fn verify(&self, _: u64) -> Result<()> {
        Ok(())
    }
}

impl Handler for Touch {
    fn on_recv(&mut self, ops: &mut impl Operations, message: Message<'_>) -> Result<()> {
        if self.role == Role::Leader {
            (self.steps_left, self.count) = (self.steps_left - 1, 0);
            return self.send(ops);
        }
        if message.len() != self.len || !has_right_sum(&message, self.next) {
            return Err(Error::other("corrupt data: a message has the wrong sum"));
        }
        (self.next, self.count) = (self.next.wrapping_add(1), (self.count + 1) % WINDOW);
        if self.count == 0 { ops.send(self.peer, 0, &[]) } else { Ok(()) }
    }

    fn on_send(&mut self, ops: &mut impl Operations, _: Token, done: Done<Payload>) -> Result<()> {
        done.result?;
        self.open -= 1;
        self.free.extend(done.buffer.and_then(|payload| payload.into_buffer().ok()));
        self.send(ops)
    }

    fn on_room(&mut self, ops: &mut impl Operations, _: Peer) -> Result<()> {
        self.send(ops)
    }
}
