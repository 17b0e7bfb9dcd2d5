//! Python's objects for recent short texts, such as topics. They repeat, and one that is given again has its hash at hand
//! for a dict.
//!
//! Each thread has a cache of its own, since a lock would double the cost of a lookup. No Python runs while it is borrowed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use foldhash::fast::RandomState;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::values::Object;

/// Past this many, the cache starts anew.
const MAX_TEXTS: usize = 100_000;
const WORDS: usize = 4;

thread_local! {
    static TEXTS: RefCell<HashMap<ShortText, Py<PyString>, RandomState>> = RefCell::default();
}

/// A text as whole words, so that finding it takes no loop and no branch on its length.
#[derive(Clone, Copy, Eq)]
pub(crate) struct ShortText {
    /// Little-endian, and zero past its end.
    words: [u64; WORDS],
    length: usize,
}

impl ShortText {
    /// From words that go on past its end. `None` if it is longer than they are.
    #[inline(always)]
    pub(crate) fn new(words: [u64; WORDS], length: usize) -> Option<Self> {
        const MASKS: [[u8; 8 * WORDS]; 2] = [[u8::MAX; _], [0; _]];
        let masks = MASKS.as_flattened()[(8 * WORDS).checked_sub(length)?..].as_chunks().0;
        Some(Self { words: std::array::from_fn(|at| words[at] & u64::from_le_bytes(masks[at])), length })
    }

    #[inline(always)]
    fn of(text: &[u8]) -> Option<Self> {
        let mut bytes = [[0; 8]; WORDS];
        bytes.as_flattened_mut().get_mut(..text.len())?.copy_from_slice(text);
        Some(Self { words: bytes.map(u64::from_le_bytes), length: text.len() })
    }

    #[inline(always)]
    pub(crate) fn to_python(self, py: Python<'_>) -> Object<'_> {
        let known = TEXTS.with_borrow(|texts| texts.get(&self).map(|text| text.bind(py).clone()));
        known.unwrap_or_else(|| self.add(py)).into_any()
    }

    #[cold]
    fn add(self, py: Python<'_>) -> Bound<'_, PyString> {
        let object = new_text(py, &self.words.map(u64::to_le_bytes).as_flattened()[..self.length]);
        TEXTS.with_borrow_mut(|texts| {
            if texts.len() == MAX_TEXTS {
                texts.clear();
            }
            texts.insert(self, object.clone().unbind());
        });
        object
    }
}

impl PartialEq for ShortText {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let differences = self.words.iter().zip(other.words).map(|(one, other)| one ^ other);
        differences.fold((self.length ^ other.length) as u64, |all, one| all | one) == 0
    }
}

impl Hash for ShortText {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.words.iter().for_each(|&word| state.write_u64(word));
    }
}

/// Bytes that are not UTF-8 give U+FFFD, as a topic's do.
fn new_text<'py>(py: Python<'py>, text: &[u8]) -> Bound<'py, PyString> {
    PyString::new(py, str::from_utf8(text).unwrap_or("\u{fffd}"))
}

pub(crate) fn to_text<'py>(py: Python<'py>, text: &[u8]) -> Object<'py> {
    ShortText::of(text).map_or_else(|| new_text(py, text).into_any(), |short| short.to_python(py))
}
