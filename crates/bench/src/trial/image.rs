//! What a region must hold before a trial, and after it.

use std::ops::Range;

use nearwire_core::{Error, Layout, Region, Result};

use super::{Geometry, Operation, Trial};
use crate::pattern::{self, POISON};

/// What lies between a source's chunks. It is not the poison, so that a gap that is copied shows.
const FILLER: u8 = 0x24;
/// How far past the last chunk an overrun is looked for: the widest store.
const GUARD: usize = 64;
/// The two sides have different irregular gaps, so that using one's offsets for the other shows.
const LOCAL_SALT: u64 = 0;
const REMOTE_SALT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Source,
    Destination,
    /// Words to which each atomic adds one.
    Counters,
}

/// The part of a region that one trial touches. Nothing else is written or read, so that small trials stay quick.
#[derive(Debug)]
pub(super) struct Image<'a> {
    pub(super) region: &'a Region,
    purpose: Purpose,
    chunks: Vec<Range<usize>>,
    payload: usize,
    len: usize,
}

impl<'a> Image<'a> {
    /// The initiator's side of a trial.
    pub(super) fn local(region: &'a Region, trial: &Trial) -> Result<Self> {
        let purpose = if trial.operation == Operation::Get { Purpose::Destination } else { Purpose::Source };
        Self::new(region, purpose, trial.local.geometry, LOCAL_SALT)
    }

    /// The target's side.
    pub(super) fn remote(region: &'a Region, trial: &Trial) -> Result<Self> {
        let purpose = match trial.operation {
            Operation::Put => Purpose::Destination,
            Operation::Get => Purpose::Source,
            Operation::FetchAdd | Operation::CompareSwap => Purpose::Counters,
        };
        Self::new(region, purpose, trial.remote.geometry, REMOTE_SALT)
    }

    /// The layouts that select the [`local`](Self::local) and the [`remote`](Self::remote) chunks.
    pub(super) fn layouts(trial: &Trial) -> Result<(Layout, Layout)> {
        Ok((trial.local.geometry.layout(LOCAL_SALT)?, trial.remote.geometry.layout(REMOTE_SALT)?))
    }

    fn new(region: &'a Region, purpose: Purpose, geometry: Geometry, salt: u64) -> Result<Self> {
        let (span, area) = (geometry.span(), region.len());
        if span > area {
            return Err(Error::invalid(format_args!("chunks that span {span} bytes do not fit in {area}")));
        }
        let len = area.min(span + GUARD);
        Ok(Self { region, purpose, chunks: geometry.chunks(salt), payload: geometry.payload(), len })
    }

    /// Gives a source the payload that `seed` names, poisons a destination, and clears counters.
    pub(super) fn prepare(&self, seed: u64) -> Result<()> {
        let bytes = match self.purpose {
            Purpose::Source => scatter(&pattern::make(self.payload, seed), &self.chunks, vec![FILLER; self.len]),
            Purpose::Destination => vec![POISON; self.len],
            Purpose::Counters => vec![0; self.len],
        };
        self.region.write(0, &bytes)
    }

    /// Checks that a destination has the payload that `seed` names, and that counters add up to `operations`.
    pub(super) fn verify(&self, seed: u64, operations: u64) -> Result<()> {
        match self.purpose {
            Purpose::Source => Ok(()),
            Purpose::Destination => verify_chunks(self.read()?, &self.chunks, seed),
            Purpose::Counters => verify_sum(&self.read()?, operations),
        }
    }

    fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = pattern::zeros(self.len)?;
        self.region.read(0, &mut bytes).map(|()| bytes)
    }
}

fn scatter(mut payload: &[u8], chunks: &[Range<usize>], mut bytes: Vec<u8>) -> Vec<u8> {
    for chunk in chunks {
        let (own, rest) = payload.split_at(chunk.len());
        bytes[chunk.clone()].copy_from_slice(own);
        payload = rest;
    }
    bytes
}

fn verify_chunks(mut bytes: Vec<u8>, chunks: &[Range<usize>], seed: u64) -> Result<()> {
    let mut payload = Vec::new();
    for chunk in chunks {
        payload.extend_from_slice(&bytes[chunk.clone()]);
        bytes[chunk.clone()].fill(POISON);
    }
    pattern::verify(&payload, seed)?;
    // With no early exit, this is vectorised.
    if bytes.iter().fold(0, |all, byte| all | (byte ^ POISON)) == 0 {
        return Ok(());
    }
    let at = bytes.iter().take_while(|&&byte| byte == POISON).count();
    Err(Error::other(format!("corrupt data: byte {at} of the destination is in no chunk, and was overwritten")))
}

fn verify_sum(bytes: &[u8], operations: u64) -> Result<()> {
    let sum = bytes.as_chunks().0.iter().fold(0u64, |sum, word| sum.wrapping_add(u64::from_ne_bytes(*word)));
    if sum == operations {
        return Ok(());
    }
    Err(Error::other(format!("corrupt data: {operations} atomics that each add one came to {sum}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_byte_is_found_in_any_chunk_and_any_gap() {
        let chunks = [20..27, 2..14, 30..31];
        let good = scatter(&pattern::make(20, 3), &chunks, vec![POISON; 40]);
        assert!(verify_chunks(good.clone(), &chunks, 3).is_ok());
        assert!(verify_chunks(good.clone(), &chunks, !3).is_err());
        assert!(verify_chunks(vec![POISON; 40], &chunks, 3).is_err());
        for at in 0..good.len() {
            let mut bytes = good.clone();
            bytes[at] ^= 0x10;
            let error = verify_chunks(bytes, &chunks, 3).unwrap_err().to_string();
            assert!(error.starts_with("corrupt data"), "{error}");
            assert_eq!(error.contains("in no chunk"), !chunks.iter().any(|chunk| chunk.contains(&at)), "{error}");
        }
    }

    #[test]
    fn a_lost_or_repeated_atomic_is_found() {
        let words = [3u64, 4].map(u64::to_ne_bytes).concat();
        assert!(verify_sum(&words, 7).is_ok());
        assert!([6, 8].iter().all(|&count| verify_sum(&words, count).unwrap_err().to_string().contains("corrupt")));
    }
}
