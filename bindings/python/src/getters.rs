//! Finds an attribute's getter by the address of its name. Python's own search, through the class and a descriptor, takes
//! about as long as making the value. The names in a program's source are interned, so each has one address.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

use crate::values::Object;

/// Several times the number of names, so that few share a slot.
const SLOTS: usize = 256;

pub(crate) type Getter<T> = for<'py> fn(&Bound<'py, T>) -> PyResult<Object<'py>>;

/// It keeps each name alive, so no other object can have its address. No free slot lies between a name and its own slot.
pub(crate) struct Getters<T>([Option<(Py<PyString>, Getter<T>)>; SLOTS]);

#[inline(always)]
fn slot_of(name: &Object<'_>) -> usize {
    ((name.as_ptr().addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2())) as usize
}

impl<T> Getters<T> {
    pub(crate) fn new(py: Python<'_>, getters: &[(&str, Getter<T>)]) -> Self {
        assert!(getters.len() < SLOTS / 4);
        let mut slots = [const { None }; SLOTS];
        for &(name, getter) in getters {
            let name = PyString::intern(py, name);
            let free = (slot_of(&name)..).map(|at| at % SLOTS).find(|&at| slots[at].is_none()).expect("there is room");
            slots[free] = Some((name.unbind(), getter));
        }
        Self(slots)
    }

    /// `None` also for an equal name that was put together while the program ran.
    #[inline(always)]
    pub(crate) fn find(&self, name: &Object<'_>) -> Option<Getter<T>> {
        let mut at = slot_of(name);
        loop {
            let (known, getter) = self.0[at % SLOTS].as_ref()?;
            if known.is(name) {
                return Some(*getter);
            }
            at += 1;
        }
    }
}

/// What Python does for a class that has no `__getattribute__` of its own.
#[cold]
pub(crate) fn search<'py>(object: &Object<'py>, name: &Object<'py>) -> PyResult<Object<'py>> {
    static SEARCH: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    let search =
        SEARCH.get_or_try_init(py, || py.get_type::<PyAny>().getattr("__getattribute__").map(Bound::unbind))?;
    search.bind(py).call1((object, name))
}
