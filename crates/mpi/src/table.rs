//! The objects behind one kind of handle.

use std::cell::{Cell, Ref, RefCell};
use std::marker::PhantomData;

use crate::abi::Handle;
use crate::failure::{Failure, Result, cold};

/// A handle is its kind's null handle (16 bits), a serial number (16) and an index (32). So it is clear of the ABI's own values,
/// and one that was freed, or is of another kind, is refused.
///
/// It is not a `Slab`, which would build each request on the stack and then move it.
pub(crate) struct Table<H, T> {
    entries: RefCell<Vec<Entry<T>>>,
    /// The index of the first that is vacant, or their number.
    vacant: Cell<usize>,
    handles: PhantomData<H>,
}

struct Entry<T> {
    /// Of its handle; or while it is vacant, of its next one.
    bits: usize,
    value: Option<T>,
    next_vacant: usize,
}

const SERIAL: usize = 0xffff << 32;

impl<H, T> Default for Table<H, T> {
    fn default() -> Self {
        Self { entries: RefCell::default(), vacant: Cell::default(), handles: PhantomData }
    }
}

impl<H: Handle, T> Table<H, T> {
    #[inline(always)]
    pub(crate) fn insert_with(&self, make: impl FnOnce(H) -> T) -> H {
        let (entries, index) = (&mut *self.entries.borrow_mut(), self.vacant.get());
        if index == entries.len() {
            cold(|| entries.push(Entry { bits: H::NULL.bits() << 48 | index, value: None, next_vacant: index + 1 }));
        }
        let entry = &mut entries[index];
        self.vacant.set(entry.next_vacant);
        // There was none to drop.
        std::mem::forget(entry.value.replace(make(H::from_bits(entry.bits))));
        H::from_bits(entry.bits)
    }

    #[inline(always)]
    pub(crate) fn insert(&self, value: T) -> H {
        self.insert_with(|_| value)
    }

    /// The table cannot change until this is dropped.
    #[inline(always)]
    pub(crate) fn borrow(&self, handle: H) -> Result<Ref<'_, T>> {
        let entry = Ref::filter_map(self.entries.borrow(), |entries| {
            entries.get(index(handle)).filter(|entry| entry.bits == handle.bits())?.value.as_ref()
        });
        entry.map_err(|_| refusal(handle))
    }

    #[inline(always)]
    pub(crate) fn get(&self, handle: H) -> Result<T>
    where
        T: Clone,
    {
        self.borrow(handle).map(|value| value.clone())
    }

    pub(crate) fn update(&self, handle: H, change: impl FnOnce(&mut T)) -> Result<()> {
        self.borrow(handle)?;
        self.entries.borrow_mut()[index(handle)].value.as_mut().map(change);
        Ok(())
    }

    pub(crate) fn find(&self, is_wanted: impl Fn(&T) -> bool) -> Option<H> {
        let entries = self.entries.borrow();
        entries.iter().find(|entry| entry.value.as_ref().is_some_and(&is_wanted)).map(|entry| H::from_bits(entry.bits))
    }

    /// Takes the object out, and makes the program's handle null.
    #[inline(always)]
    pub(crate) fn free(&self, place: &Cell<H>) -> Result<T> {
        let (entries, handle) = (&mut *self.entries.borrow_mut(), place.get());
        let Some(entry) = entries.get_mut(index(handle)).filter(|entry| entry.bits == handle.bits()) else {
            return Err(refusal(handle));
        };
        let Some(value) = entry.value.take() else { return Err(refusal(handle)) };
        entry.bits = entry.bits & !SERIAL | (entry.bits + (1 << 32)) & SERIAL;
        entry.next_vacant = self.vacant.replace(index(handle));
        place.set(H::NULL);
        Ok(value)
    }
}

#[inline(always)]
fn index(handle: impl Handle) -> usize {
    handle.bits() as u32 as usize
}

#[cold]
pub(crate) fn refusal<H: Handle>(handle: H) -> Box<Failure> {
    let (noun, bits) = (H::NOUN, handle.bits());
    let cause = match bits >> 48 {
        _ if handle == H::NULL => format!("the {noun} is the null handle"),
        kind if kind == H::NULL.bits() => format!("the {noun} has been freed"),
        _ => format!("{bits:#x} is no {noun} that this call can take"),
    };
    Failure::new(H::CLASS, cause)
}
