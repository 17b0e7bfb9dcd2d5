//! Python's numbers and times, to and from tickcast's. A value is exact or it is refused.

use std::time::Duration;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyString, PyType};
use tickcast_options::{Language, NamedOptions, Role, position, units};
use tickcast_wire::internal::Column;
use tickcast_wire::{Decimal, Side, Timestamp};

use crate::errors::{invalid, raise};

pub(crate) type Object<'py> = Bound<'py, PyAny>;
/// A keyword argument that may be None.
pub(crate) type Argument<'py> = Option<Object<'py>>;

pub(crate) fn decimal_type(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    DECIMAL.import(py, "decimal", "Decimal")
}

/// An `int`, or one of NumPy's, but not a `bool`.
fn integer<'py>(value: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    (!value.is_instance_of::<PyBool>()).then(|| value.call_method0(pyo3::intern!(value.py(), "__index__")).ok())?
}

/// A float is refused, since nothing tells 181.52 from a neighbour that arithmetic left behind.
pub(crate) fn decimal(value: &Bound<'_, PyAny>, name: &str) -> PyResult<Decimal> {
    let text = if let Ok(text) = value.cast::<PyString>() {
        text.clone()
    } else if value.is_instance(decimal_type(value.py())?)? {
        value.str()?
    } else if let Some(whole) = integer(value) {
        whole.str()?
    } else {
        return Err(PyTypeError::new_err(format!(
            "{name} is a {}; give a Decimal, an int or a str, and round a float yourself, as in f\"{{{name}:.2f}}\"",
            value.get_type().name()?
        )));
    };
    let text = text.to_str()?;
    text.parse().map_err(|why| invalid(format_args!("{name} {text:?}: {why}")))
}

/// From an int of nanoseconds since 1970, a text, or a datetime that has a zone.
pub(crate) fn time(value: &Bound<'_, PyAny>) -> PyResult<Timestamp> {
    let text: String = if let Some(whole) = integer(value) {
        let ns = whole.extract::<i64>().ok().and_then(|ns| ns.try_into().ok()).map(Timestamp);
        return ns.ok_or_else(|| invalid(format_args!("the time {whole} is not nanoseconds from 1970 to 2262")));
    } else if value.is_instance_of::<PyString>() {
        value.extract()?
    } else if !value.is_instance(&value.py().import("datetime")?.getattr("datetime")?)? {
        let found = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!("a time is an int of nanoseconds, a datetime or a str, not {found}")));
    } else if value.call_method0("utcoffset")?.is_none() {
        return Err(invalid(format_args!("the time {value} has no zone; give it one, such as datetime.UTC")));
    } else {
        // This keeps the nanoseconds of a pandas.Timestamp.
        value.call_method0("isoformat")?.extract()?
    };
    position::parse_time(&text, false).map_err(|why| invalid(format_args!("{text:?}: {why}")))
}

/// A whole number of 64 bits, such as a venue's id.
pub(crate) fn id(value: &Object<'_>, name: &str) -> PyResult<u64> {
    let Some(whole) = integer(value) else {
        return Err(PyTypeError::new_err(format!("{name} is a {}; give an int", value.get_type().name()?)));
    };
    whole.extract().map_err(|_: PyErr| invalid(format_args!("{name} is {whole}; give 0 to 2**64 - 1")))
}

pub(crate) fn optional_decimal(value: Argument<'_>, name: &str) -> PyResult<Option<Decimal>> {
    value.map(|value| decimal(&value, name)).transpose()
}

pub(crate) fn optional_id(value: Argument<'_>, name: &str) -> PyResult<Option<u64>> {
    value.map(|value| id(&value, name)).transpose()
}

pub(crate) fn optional_time(value: Argument<'_>) -> PyResult<Option<Timestamp>> {
    value.map(|value| time(&value)).transpose()
}

/// The place of `word` among `words`.
pub(crate) fn index_of(name: &str, word: &str, words: &[&str]) -> PyResult<usize> {
    let named = || words.iter().copied().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" or ");
    let unknown = || invalid(format_args!("{name} {word:?}: give {}", named()));
    words.iter().position(|known| *known == word && !word.is_empty()).ok_or_else(unknown)
}

pub(crate) fn book_side(word: &str) -> PyResult<Side> {
    index_of("side", word, &["bid", "ask"]).map(|at| [Side::Bid, Side::Ask][at])
}

/// Keyword arguments, each with the texts of its values, or with `None` for its default.
pub(crate) type Keywords = Vec<(String, Option<Vec<String>>)>;

pub(crate) fn options(role: Role, keywords: Keywords) -> PyResult<NamedOptions> {
    let mut options = NamedOptions::new(Language::Python, Some(position::parse_time));
    for (name, texts) in keywords {
        if !options.applies(role, &name) {
            return Err(PyTypeError::new_err(format!("unexpected keyword argument '{name}'")));
        }
        texts.iter().flatten().try_for_each(|text| options.set(&name, text)).map_err(raise)?;
    }
    Ok(options)
}

/// A length of time, from seconds, a timedelta, or a text such as "250ms".
pub(crate) fn seconds(value: &Object<'_>) -> PyResult<f64> {
    if let Ok(text) = value.cast::<PyString>() {
        let length = units::duration(text.to_str()?).map_err(|why| invalid(format_args!("{text:?}: {why}")))?;
        return Ok(length.as_secs_f64());
    }
    value.extract().or_else(|error| value.call_method0("total_seconds").map_err(|_| error)?.extract())
}

pub(crate) fn optional_seconds(value: &Object<'_>) -> PyResult<Option<f64>> {
    (!value.is_none()).then(|| seconds(value)).transpose()
}

/// A trade's flags, from any collection of their names.
pub(crate) fn flag_bits(value: &Object<'_>) -> PyResult<u32> {
    if value.is_instance_of::<PyString>() {
        return Err(PyTypeError::new_err(format!("flags is a str; give a list of them, as in [{value:?}]")));
    }
    value
        .try_iter()?
        .try_fold(0, |bits, word| Ok(bits | 1 << index_of("flag", word?.extract()?, Column::Flags.names())?))
}

/// `None`, like infinity, is for ever.
pub(crate) fn timeout(seconds: Option<f64>) -> PyResult<Duration> {
    match seconds.unwrap_or(f64::INFINITY) {
        seconds @ 0.0.. => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        seconds => Err(invalid(format_args!("the timeout is {seconds}; give seconds from 0"))),
    }
}
