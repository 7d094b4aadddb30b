//! Bytes, proofs and ranks as words.

use nearwire_core::provider::{Proof, random};
use nearwire_core::{Error, Key, Result};

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn unhex(text: &str) -> Option<Vec<u8>> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}

/// A word that is never used again.
pub(crate) fn nonce() -> Result<String> {
    Ok(hex(&random::<16>()?))
}

/// A name of fixed length for `words`. It takes no secret.
pub(crate) fn digest(words: &[&str]) -> String {
    let mut digest = prove(&"public".parse().expect("it is not empty"), words);
    digest.truncate(32);
    digest
}

fn proof(key: &Key, words: &[&str]) -> Proof {
    key.prove(&Vec::from_iter(words.iter().map(|word| word.as_bytes())))
}

/// A word that only a holder of `key` can make of `words`.
pub(crate) fn prove(key: &Key, words: &[&str]) -> String {
    hex(&<[u8; 32]>::from(proof(key, words)))
}

/// Whether `claimed` is what [`prove`] gives.
pub(crate) fn verify(key: &Key, words: &[&str], claimed: &str) -> bool {
    let claimed = unhex(claimed).and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
    claimed.is_some_and(|bytes| Proof::from(bytes) == proof(key, words))
}

/// Such as "rank 3" or "ranks 1, 2".
pub(crate) fn ranks(ranks: &[usize]) -> String {
    const SHOWN: usize = 16;
    let list = Vec::from_iter(ranks.iter().take(SHOWN).map(usize::to_string)).join(", ");
    match ranks.len() {
        1 => format!("rank {list}"),
        ..=SHOWN => format!("ranks {list}"),
        count => format!("ranks {list} and {} more", count - SHOWN),
    }
}

/// The error for a key that is not the one that `others` hold.
pub(crate) fn different_key(rank: usize, others: &[usize]) -> Error {
    let file = Key::default_file().map_or_else(|_| "the key file".to_owned(), |path| path.display().to_string());
    Error::invalid(format_args!(
        "rank {rank} does not share a key with {}: set {} to the same secret on every host, or copy {file} from one \
         host to the others",
        ranks(others),
        Key::VARIABLE
    ))
}
