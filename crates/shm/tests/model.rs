//! The ring, the doorbell and the gate under a model checker, which tries every interleaving and every stale read that weak
//! memory allows. These are the real source files, on primitives that it can watch.

#![expect(unsafe_code, reason = "the code under test is unsafe")]

use std::sync::atomic::Ordering::SeqCst;

use loom::sync::atomic::fence;
use loom::sync::{Condvar, Mutex};
use loom::thread;
use shared::doorbell::Doorbell;
use shared::memory::Placed;
use shared::ring::{INLINE, Reader, Record, Writer};

#[expect(dead_code, reason = "not every method is part of a model")]
#[path = "../src/shared"]
mod shared {
    pub(crate) mod doorbell;
    pub(crate) mod gate;
    pub(crate) mod ring;

    pub(crate) mod memory {
        use std::ptr::NonNull;

        pub(crate) use loom::sync::atomic::{AtomicU64, fence};

        pub(super) const SLOTS: usize = 2;
        pub(super) const DATA: usize = 2048;
        pub(super) const WORDS: usize = 2;
        pub(super) const DOORS: usize = 2;

        pub(crate) type Placed<T> = std::sync::Arc<T>;

        /// # Safety
        ///
        /// None: nothing is mapped here.
        pub(crate) unsafe trait Shareable {}

        /// Bytes, and a cell for every 256 of them that reports any race. The bytes are used right after the call
        /// that finds them, with no synchronisation in between, so it is the same to check at the call.
        pub(super) struct Cells<const N: usize>(std::cell::UnsafeCell<[u8; N]>, Vec<loom::cell::UnsafeCell<()>>);

        // SAFETY: the model runs one thread at a time.
        unsafe impl<const N: usize> Sync for Cells<N> {}

        impl<const N: usize> Cells<N> {
            pub(super) fn new() -> Self {
                Self([0; N].into(), (0..N.div_ceil(256)).map(|_| ().into()).collect())
            }

            fn touch(&self, offset: usize, len: usize, how: impl Fn(&loom::cell::UnsafeCell<()>)) -> NonNull<[u8]> {
                self.1[offset / 256..(offset + len).div_ceil(256)].iter().filter(|_| len > 0).for_each(how);
                // SAFETY: the indexing above has checked the range.
                NonNull::slice_from_raw_parts(unsafe { NonNull::from(&self.0).cast::<u8>().add(offset) }, len)
            }

            pub(super) fn to_read(&self, offset: usize, len: usize) -> NonNull<[u8]> {
                self.touch(offset, len, |cell| cell.with(drop))
            }

            pub(super) fn to_write(&self, offset: usize, len: usize) -> NonNull<[u8]> {
                self.touch(offset, len, |cell| cell.with_mut(drop))
            }

            pub(super) fn prefetch(&self, _: usize, _: usize) {}

            pub(super) fn reclaim(&self, _: usize, _: usize) {}
        }
    }

    use memory::{AtomicU64, Cells, Placed};
    use ring::{Apart, Flags, Ring, Slot};

    fn zero() -> AtomicU64 {
        AtomicU64::new(0)
    }

    pub(crate) fn new_ring() -> Placed<Ring> {
        Placed::new(Ring {
            flags: Apart(Flags { reader_parked: zero(), writer_parked: zero(), pledge: zero() }),
            released: Apart(zero()),
            claim: Apart(zero()),
            slots: std::array::from_fn(|_| Slot { head: zero(), inline: Cells::new() }),
            data: Cells::new(),
            gate: gate::Gate { visit: Apart(zero()), doors: std::array::from_fn(|_| zero()) },
        })
    }

    pub(crate) fn new_doorbell() -> Placed<doorbell::Doorbell> {
        Placed::new(doorbell::Doorbell { summary: zero(), asleep: zero(), words: std::array::from_fn(|_| zero()) })
    }
}

/// Stands for an endpoint's eventfd.
#[derive(Clone, Default)]
struct Bell(Placed<(Mutex<bool>, Condvar)>);

impl Bell {
    fn ring(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_one();
    }

    fn sleep(&self) {
        let mut rung = self.0.0.lock().unwrap();
        while !std::mem::take(&mut *rung) {
            rung = self.0.1.wait(rung).unwrap();
        }
    }
}

fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// Sends records of these lengths, of which 0 stands for a note. Each side sleeps whenever it cannot go on, so a lost
/// wake-up is a deadlock, which the checker reports.
fn pass(lens: &'static [usize]) {
    let ring = shared::new_ring();
    let (mut writer, mut reader) = (Writer::new(ring.clone()), Reader::new(ring));
    let (readers_bell, writers_bell) = (Bell::default(), Bell::default());
    let bells = (readers_bell.clone(), writers_bell.clone());
    let writing = thread::spawn(move || {
        let (readers_bell, writers_bell) = bells;
        for (number, &len) in (1..).zip(lens) {
            while !if len == 0 { writer.note(&[number; INLINE], &[number; 256]) } else { writer.open(len, false) } {
                if writer.park(len) {
                    writers_bell.sleep();
                }
            }
            if len > 0 {
                writer.write(len, |bytes| bytes.fill(number));
            }
            writer.publish();
            fence(SeqCst);
            if writer.reader_needs_telling() {
                readers_bell.ring();
            }
        }
    });
    for (number, &len) in (1..).zip(lens) {
        let (note, bytes) = loop {
            match reader.read() {
                Some(Record::Batch(bytes)) => break (None, bytes),
                Some(Record::Note(note, bytes)) => break (Some(note), bytes),
                Some(Record::Corrupt) => panic!("a record is corrupt"),
                None if reader.park() => readers_bell.sleep(),
                None => {}
            }
        };
        assert_eq!(note, (len == 0).then_some([number; INLINE]));
        // SAFETY: the record is not released yet.
        assert_eq!(unsafe { bytes.as_ref() }, vec![number; if len == 0 { 256 } else { len }]);
        reader.release();
        fence(SeqCst);
        if reader.writer_needs_telling() {
            writers_bell.ring();
        }
    }
    writing.join().unwrap();
}

#[test]
fn slots_are_published_and_reused_with_no_race_or_lost_wake_up() {
    explore(3, || pass(&[8, 0, 8]));
}

#[test]
fn the_data_ring_wraps_with_no_race() {
    explore(2, || pass(&[512, 512, 512, 256, 512]));
}

#[test]
fn no_press_of_a_doorbell_is_missed() {
    explore(3, || {
        let (doorbell, bell) = (shared::new_doorbell(), Bell::default());
        let press = |doorbell: Placed<Doorbell>, button, bell: Bell| {
            thread::spawn(move || doorbell.press(button).then(|| bell.ring()))
        };
        let peers = [3, 70].map(|button| press(doorbell.clone(), button, bell.clone()));
        let mut pressed = Vec::new();
        while pressed.len() < 2 {
            if doorbell.fall_asleep() {
                bell.sleep();
            }
            doorbell.wake_up();
            doorbell.take(|button| pressed.push(button));
        }
        pressed.sort_unstable();
        assert_eq!(pressed, [3, 70]);
        assert!(peers.into_iter().all(|peer| peer.join().is_ok()));
    });
}

#[test]
fn no_visit_overlaps_the_owners_use_of_a_region_that_is_shut() {
    explore(4, || {
        let (ring, memory) = (shared::new_ring(), loom::sync::Arc::new(loom::cell::UnsafeCell::new(())));
        [(0, 10), (1, 20)].into_iter().for_each(|(door, region)| ring.gate.open(door, region));
        let peer = thread::spawn({
            let (ring, memory) = (ring.clone(), memory.clone());
            move || {
                for _ in 0..2 {
                    ring.gate.visit(0, 10, || memory.with_mut(Some));
                    assert!(ring.gate.visit(1, 20, || Some(())).is_some());
                }
            }
        });
        ring.gate.shut([0]);
        while ring.gate.visited() == Some(0) {
            thread::yield_now();
        }
        ring.gate.open(0, 30);
        memory.with_mut(drop);
        peer.join().unwrap();
    });
}
