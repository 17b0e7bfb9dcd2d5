//! Python's objects for recent prices and sizes. They repeat, never change, and cost far more to make than to find.
//!
//! A value evicts the one that shares its slot. Each thread has a cache of its own, since a lock would double the cost of a
//! lookup; it starts small, and grows up to a limit as values are added. No Python runs while it is borrowed.

use std::cell::RefCell;
use std::hint::black_box;

use pyo3::prelude::*;
use tickcast_wire::Decimal;

use crate::stored::Short;
use crate::values::{Object, decimal_type};

const FIRST_SLOTS: usize = 1 << 8;
const MAX_SLOTS: usize = 1 << 18;

thread_local! {
    static DECIMALS: RefCell<Cache> = const { RefCell::new(Cache::new()) };
}

struct Cache {
    /// Values and objects. There are none, or a power of two.
    slots: Vec<(Decimal, Option<Py<PyAny>>)>,
    /// Since it last grew.
    added: usize,
    /// The words of messages that have been read since it was last warmed, as bits.
    words_read: u16,
    /// The slots that are being warmed.
    wanted: Vec<usize>,
}

/// A whole number of cents gives that number, so that a topic's next price is often in the same line of memory as its last.
/// Other values are scattered.
#[inline(always)]
fn slot_of(value: Decimal, slots: usize) -> usize {
    // A cent is 5^7 × 2^7 billionths, and multiplying by this divides a multiple of 5^7 exactly.
    const INVERSE: u64 = 0xe503_2477_ae8d_46a5;
    const _: () = assert!(INVERSE.wrapping_mul(5_u64.pow(7)) == 1);
    (value.billionths().cast_unsigned().wrapping_mul(INVERSE) >> 7) as usize & slots.wrapping_sub(1)
}

impl Cache {
    const fn new() -> Self {
        Self { slots: Vec::new(), added: 0, words_read: 0, wanted: Vec::new() }
    }

    #[inline(always)]
    fn get<'py>(&self, py: Python<'py>, value: Decimal) -> Option<Object<'py>> {
        let (known, object) = self.slots.get(slot_of(value, self.slots.len()))?;
        object.as_ref().filter(|_| *known == value).map(|object| object.bind(py).clone())
    }

    fn add(&mut self, value: Decimal, object: &Object<'_>) {
        self.added += 1;
        if self.slots.len() < MAX_SLOTS && self.added > self.slots.len() / 4 {
            let count = (4 * self.slots.len()).max(FIRST_SLOTS);
            let old = std::mem::replace(&mut self.slots, (0..count).map(|_| (Decimal::ZERO, None)).collect());
            for (value, object) in old.into_iter().filter(|(_, object)| object.is_some()) {
                self.slots[slot_of(value, count)] = (value, object);
            }
            self.added = 0;
        }
        let slot = slot_of(value, self.slots.len());
        self.slots[slot] = (value, Some(object.clone().unbind()));
    }
}

#[inline(always)]
pub(crate) fn to_decimal(py: Python<'_>, value: Decimal) -> PyResult<Object<'_>> {
    word_to_decimal(py, value, 0)
}

/// For a value from a message. `word` has the bit for its place there, which later messages are then warmed at.
#[inline(always)]
pub(crate) fn word_to_decimal(py: Python<'_>, value: Decimal, word: u16) -> PyResult<Object<'_>> {
    let known = DECIMALS.with_borrow_mut(|cache| {
        cache.words_read |= word;
        cache.get(py, value)
    });
    known.map_or_else(|| make(py, value), Ok)
}

#[cold]
fn make(py: Python<'_>, value: Decimal) -> PyResult<Object<'_>> {
    // Through text, which no decimal context rounds.
    let object = decimal_type(py)?.call1((String::from_utf8_lossy(&value.to_ascii()),))?;
    DECIMALS.with_borrow_mut(|cache| cache.add(value, &object));
    Ok(object)
}

/// Brings those numbers of the next few messages that the program has been reading into the processor's cache.
/// One at a time, each lookup waits twice for memory; here the waits overlap.
pub(crate) fn warm<'a>(py: Python<'_>, messages: impl Iterator<Item = Short<'a>>) {
    DECIMALS.with_borrow_mut(|Cache { slots, words_read, wanted, .. }| {
        let words = std::mem::take(words_read);
        if words == 0 {
            return;
        }
        wanted.clear();
        messages
            .for_each(|message| message.for_each_decimal(words, |number| wanted.push(slot_of(number, slots.len()))));
        // Short loops that only load, so that many loads are under way at once.
        let slots = wanted.iter().filter_map(|&slot| slots.get(slot));
        black_box(slots.clone().fold(0, |all, (value, _)| all ^ value.billionths()));
        #[expect(deprecated, reason = "what replaces it is unsafe")]
        let counts = slots.filter_map(|(_, object)| Some(object.as_ref()?.get_refcnt(py)));
        black_box(counts.fold(0, |all, count| all ^ count));
    });
}
