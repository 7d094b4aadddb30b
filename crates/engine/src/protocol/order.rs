//! The frames of one-sided access. They take effect as soon as they arrive, and need no credit.
//!
//! A put or a get is cut into requests that each describe their own part of the remote layout. The target answers them
//! in order. The bytes of a put and of an answer follow their frame, padded to 8, and go straight to where they belong.

use std::ops::Range;

use nearwire_core::provider::RegionId;
use nearwire_core::{Atomic, Layout, RemoteKey};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Violation;
use super::frame::{HEADER, Header, padded};
use crate::link::Pass;

/// What gets and atomics may cost their target until it has answered them. An initiator stops once it has reached this.
pub(crate) const BUDGET: usize = 256 << 10;

/// What a request with a body of `len` bytes takes of the [`BUDGET`].
pub(crate) const fn cost(len: usize) -> usize {
    128 + len
}

/// What an atomic takes.
pub(crate) const ATOMIC_COST: usize = cost(size_of::<Operands>());

mod verb {
    pub(super) const PUT: u8 = 0;
    pub(super) const LAST_PUT: u8 = 1;
    pub(super) const GET: u8 = 2;
    pub(super) const FETCH_ADD: u8 = 3;
    pub(super) const COMPARE_SWAP: u8 = 4;
    pub(super) const STORED: u8 = 5;
    pub(super) const DATA: u8 = 6;
    pub(super) const VALUE: u8 = 7;
    pub(super) const REDIRECT: u8 = 8;
    pub(super) const GRANT: u8 = 9;
    pub(super) const WITHDRAW: u8 = 10;
}

/// Some bytes of a layout over a region.
#[derive(Debug)]
pub(crate) struct Stretch {
    pub(crate) region: RegionId,
    pub(crate) layout: Layout,
    /// Counted along the layout. It is not empty when it arrives.
    pub(crate) bytes: Range<usize>,
    /// What its request cost.
    pub(crate) cost: usize,
}

#[derive(Debug)]
pub(crate) enum Order {
    /// Its bytes follow. Only the last of a put is answered.
    Put {
        stretch: Stretch,
        is_last: bool,
    },
    Get(Stretch),
    Atomic {
        region: RegionId,
        offset: usize,
        atomic: Atomic,
    },
    Answer(Answer),
    /// The link can reach this region directly.
    Grant(RemoteKey, Pass),
    /// It no longer can.
    Withdraw(RegionId),
}

/// About the oldest request that is open.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Answer {
    /// This many puts are in place.
    Stored(u64),
    /// The next `len` bytes of a get follow. If they end a request, its cost is refunded.
    Data { len: usize, refund: usize },
    /// What an atomic found.
    Value(u64),
    /// The atomic must take the link's route, whose grant came before this.
    Redirect,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Operands {
    offset: U64,
    first: U64,
    second: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Granted {
    key: RemoteKey,
    pass: [U64; 4],
}

impl Order {
    #[inline]
    pub(crate) fn parse(verb: u8, word: u64, body: &[u8]) -> Result<Self, Violation> {
        let region = RegionId(word);
        let stretch = || {
            Layout::from_description(body).map(|(layout, bytes)| Stretch {
                region,
                layout,
                bytes,
                cost: cost(body.len()),
            })
        };
        let atomic = |make: fn(u64, u64) -> Atomic| {
            let Operands { offset, first, second } = Operands::ref_from_bytes(body).ok()?;
            Some(Self::Atomic { region, offset: offset.get() as usize, atomic: make(first.get(), second.get()) })
        };
        let order = match (verb, body.len()) {
            (verb::PUT | verb::LAST_PUT, _) => {
                stretch().map(|stretch| Self::Put { stretch, is_last: verb != verb::PUT })
            }
            (verb::GET, _) => stretch().map(Self::Get),
            (verb::FETCH_ADD, _) => atomic(|addend, _| Atomic::FetchAdd(addend)),
            (verb::COMPARE_SWAP, _) => atomic(|expected, new| Atomic::CompareSwap { expected, new }),
            (verb::STORED, 0) => Some(Self::Answer(Answer::Stored(word))),
            (verb::DATA, 0) => {
                Some(Self::Answer(Answer::Data { len: word as u32 as usize, refund: (word >> 32) as usize }))
            }
            (verb::VALUE, 0) => Some(Self::Answer(Answer::Value(word))),
            (verb::REDIRECT, 0) => Some(Self::Answer(Answer::Redirect)),
            (verb::GRANT, _) => {
                Granted::ref_from_bytes(body).ok().map(|it| Self::Grant(it.key, Pass(it.pass.map(U64::get))))
            }
            (verb::WITHDRAW, 0) => Some(Self::Withdraw(region)),
            _ => None,
        };
        order.ok_or(Violation("a one-sided frame is malformed"))
    }
}

/// The end of an outgoing stream, which takes anything.
pub(crate) trait Stream {
    /// Appends `len` bytes that `fill` writes.
    fn append(&mut self, len: usize, fill: impl FnOnce(&mut [u8]));

    /// Appends a request to put the `len` bytes that `pack` writes.
    #[inline]
    fn put(&mut self, region: RegionId, description: &[u8], is_last: bool, len: usize, pack: impl FnOnce(&mut [u8])) {
        append_order(self, if is_last { verb::LAST_PUT } else { verb::PUT }, region.0, description, len, pack);
    }

    #[inline]
    fn get(&mut self, region: RegionId, description: &[u8]) {
        append_order(self, verb::GET, region.0, description, 0, |_| {});
    }

    fn atomic(&mut self, region: RegionId, offset: usize, atomic: Atomic) {
        let (verb, first, second) = match atomic {
            Atomic::FetchAdd(addend) => (verb::FETCH_ADD, addend, 0),
            Atomic::CompareSwap { expected, new } => (verb::COMPARE_SWAP, expected, new),
        };
        let operands = Operands { offset: U64::new(offset as u64), first: first.into(), second: second.into() };
        append_order(self, verb, region.0, operands.as_bytes(), 0, |_| {});
    }

    /// Appends an answer. If it is data, `pack` writes that.
    #[inline]
    fn answer(&mut self, answer: Answer, pack: impl FnOnce(&mut [u8])) {
        let (verb, word, len) = match answer {
            Answer::Stored(count) => (verb::STORED, count, 0),
            Answer::Data { len, refund } => (verb::DATA, (refund << 32 | len) as u64, len),
            Answer::Value(value) => (verb::VALUE, value, 0),
            Answer::Redirect => (verb::REDIRECT, 0, 0),
        };
        append_order(self, verb, word, &[], len, pack);
    }

    fn grant(&mut self, key: RemoteKey, pass: Pass) {
        append_order(self, verb::GRANT, 0, Granted { key, pass: pass.0.map(U64::new) }.as_bytes(), 0, |_| {});
    }

    fn withdraw(&mut self, region: RegionId) {
        append_order(self, verb::WITHDRAW, region.0, &[], 0, |_| {});
    }
}

#[inline]
fn append_order(
    stream: &mut (impl Stream + ?Sized),
    verb: u8,
    word: u64,
    body: &[u8],
    len: usize,
    pack: impl FnOnce(&mut [u8]),
) {
    let start = HEADER + padded(body.len());
    stream.append(start + padded(len), |frame| {
        frame[..HEADER].copy_from_slice(Header::order(verb, word, body.len()).as_bytes());
        nearwire_core::provider::copy(&mut frame[HEADER..][..body.len()], body);
        pack(&mut frame[start..][..len]);
    });
}

/// How much padding follows `len` bytes of data.
pub(crate) fn padding(len: usize) -> usize {
    len.wrapping_neg() % 8
}

/// How large the frames of one connection are made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub(crate) data: usize,
    pub(crate) description: usize,
}

impl Sizes {
    /// A frame with all the data and description that it may have is no longer than `largest_write`, if that is 4 KiB or
    /// more and the layout has few levels.
    pub(crate) fn within(largest_write: usize) -> Self {
        let frame = largest_write.clamp(4 << 10, 64 << 10);
        Self { data: (frame - frame / 16) & !63, description: frame / 16 - 64 }
    }
}
