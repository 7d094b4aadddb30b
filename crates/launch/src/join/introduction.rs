//! The first exchange, in which the ranks compare their keys and hosts, and get the job's key.

use std::fs;

use nearwire_core::{Error, Key, Result};

use crate::text;

const PURPOSE: &str = "nearwire introduction";

/// Returns the job's key, and whether all ranks are on this host.
pub(super) fn make(rank: usize, exchange: impl FnOnce(&str) -> Result<Vec<String>>) -> Result<(Key, bool)> {
    let (key, nonce) = (Key::from_environment()?, text::nonce()?);
    // A rank that cannot tell where it is counts as being somewhere else.
    let host = host().unwrap_or_else(|| nonce.clone());
    let lines = exchange(&format!("{nonce} {host} {}", text::prove(&key, &[PURPOSE, &nonce, &host])))?;

    let words = lines.iter().map(|line| <[&str; 3]>::try_from(Vec::from_iter(line.split(' '))).ok());
    let all: Vec<_> = words.collect::<Option<_>>().ok_or(Error::Protocol("its introduction is malformed"))?;
    let is_foreign = |[nonce, host, proof]: [&str; 3]| !text::verify(&key, &[PURPOSE, nonce, host], proof);
    let foreign = Vec::from_iter((0..all.len()).filter(|&other| is_foreign(all[other])));
    if !foreign.is_empty() {
        return Err(text::different_key(rank, &foreign));
    }
    let job_key = text::prove(&key, &["nearwire job key", all[0][0]]).parse()?;
    Ok((job_key, all.iter().all(|[_, theirs, _]| *theirs == host)))
}

/// A name for this kernel and network namespace.
fn host() -> Option<String> {
    let kernel = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let network = fs::read_link("/proc/thread-self/ns/net").ok()?;
    Some(text::digest(&[&kernel, network.to_str()?]))
}
