//! One page on which all of an endpoint's peers can ask for its attention, so that it need not poll the idle ones.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::memory::{AtomicU64, Shareable, WORDS, fence};

/// Connections whose numbers differ by a multiple of this share a button.
pub(crate) const BUTTONS: usize = 64 * WORDS;

#[repr(C)]
pub(crate) struct Doorbell {
    /// A bit for each word that may have a bit set.
    pub(super) summary: AtomicU64,
    pub(super) asleep: AtomicU64,
    pub(super) words: [AtomicU64; WORDS],
}

// SAFETY: all its fields are atomics.
unsafe impl Shareable for Doorbell {}

impl Doorbell {
    /// For a peer. Returns whether the owner must also be woken.
    ///
    /// It leaves `asleep` as it is, so a peer that stalls here cannot keep another from waking the owner.
    pub(crate) fn press(&self, button: usize) -> bool {
        let word = button % BUTTONS / 64;
        self.words[word].fetch_or(1 << (button % 64), Release);
        self.summary.fetch_or(1 << word, Release);
        fence(SeqCst);
        self.is_asleep()
    }

    pub(crate) fn is_asleep(&self) -> bool {
        self.asleep.load(Relaxed) != 0
    }

    #[inline]
    pub(crate) fn is_pressed(&self) -> bool {
        self.summary.load(Relaxed) != 0
    }

    /// For the owner: calls `each` with the buttons pressed since the last time.
    pub(crate) fn take(&self, mut each: impl FnMut(usize)) {
        for word in bits(self.summary.swap(0, Acquire)).filter(|&word| word < WORDS) {
            bits(self.words[word].swap(0, Acquire)).for_each(|bit| each(word * 64 + bit));
        }
    }

    /// For the owner. Returns whether any press from now on will wake it, and none has been missed.
    pub(crate) fn fall_asleep(&self) -> bool {
        self.asleep.store(1, Relaxed);
        fence(SeqCst);
        !self.is_pressed()
    }

    pub(crate) fn wake_up(&self) {
        self.asleep.store(0, Relaxed);
    }
}

fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}
