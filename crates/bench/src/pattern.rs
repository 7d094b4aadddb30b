//! Payloads that show where they came from: every word depends on a seed and on its position.

use nearwire_core::{Error, Result};
use zerocopy::FromZeros;

/// Odd and irregular, so that neighbouring words differ in every byte.
const STRIDE: u64 = 0x9e37_79b9_7f4a_7c15;
const PAGE: usize = 4096;
/// What a destination holds before anything has arrived.
pub(crate) const POISON: u8 = 0xdb;

fn words(seed: u64) -> impl Iterator<Item = u64> {
    let mut word = seed.wrapping_add(1).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(29);
    std::iter::repeat_with(move || {
        word = word.wrapping_add(STRIDE);
        word
    })
}

/// Writes the pattern for `seed`.
pub fn fill(bytes: &mut [u8], seed: u64) {
    let ((whole, tail), mut words) = (bytes.as_chunks_mut::<8>(), words(seed));
    whole.iter_mut().zip(&mut words).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
    tail.iter_mut().zip(words.flat_map(u64::to_le_bytes)).for_each(|(byte, wanted)| *byte = wanted);
}

/// `len` zeros, or an error if a length that the user gave is more than there is memory for.
pub(crate) fn zeros(len: usize) -> Result<Vec<u8>> {
    u8::new_vec_zeroed(len).map_err(|_| Error::other(format!("there is not enough memory for {len} bytes")))
}

/// Ordinary memory with room for `len` bytes from a page boundary, and where that boundary is.
pub(crate) fn page_aligned(len: usize) -> Result<(Vec<u8>, usize)> {
    let memory = zeros(len.saturating_add(PAGE))?;
    let start = memory.as_ptr().addr().wrapping_neg() % PAGE;
    Ok((memory, start))
}

/// `len` bytes of the pattern for `seed`.
pub fn make(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fill(&mut bytes, seed);
    bytes
}

/// Reads every byte, and names the first that is not the pattern for `seed`.
pub fn verify(bytes: &[u8], seed: u64) -> Result<()> {
    let ((whole, tail), mut wanted) = (bytes.as_chunks::<8>(), words(seed));
    let difference =
        whole.iter().zip(&mut wanted).fold(0, |all, (bytes, word)| all | (u64::from_le_bytes(*bytes) ^ word));
    if difference == 0 && tail.iter().copied().eq(wanted.flat_map(u64::to_le_bytes).take(tail.len())) {
        return Ok(());
    }
    let at =
        bytes.iter().zip(words(seed).flat_map(u64::to_le_bytes)).take_while(|&(&got, wanted)| got == wanted).count();
    Err(Error::other(format!("corrupt data: byte {at} of {} is not what was sent", bytes.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_byte_is_found_and_named() {
        for len in 1..40 {
            assert!(verify(&make(len, 3), 3).is_ok());
            assert!(verify(&make(len, 3), 4).is_err());
            for at in 0..len {
                let mut bytes = make(len, 3);
                bytes[at] ^= 0x10;
                assert!(verify(&bytes, 3).unwrap_err().to_string().contains(&format!("byte {at} of {len}")));
            }
        }
    }
}
