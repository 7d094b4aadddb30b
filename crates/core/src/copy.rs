//! Copying a few bytes without the cost of a call.

/// Like `to.copy_from_slice(from)`, but up to 32 bytes move in line, as two words that may overlap.
///
/// # Panics
///
/// If the lengths differ.
#[inline(always)]
pub fn copy(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..].copy_from_slice(&from[last..]);
    }

    assert_eq!(to.len(), from.len());
    match from.len() {
        8..=16 => ends::<8>(to, from),
        17..=32 => ends::<16>(to, from),
        4..8 => ends::<4>(to, from),
        0 => {}
        _ => to.copy_from_slice(from),
    }
}
