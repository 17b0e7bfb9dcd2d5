//! Python's numbers and times, to and from tickcast's. A value is exact or it is refused.

use std::time::Duration;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyString, PyType};
use tickcast_wire::{Decimal, Timestamp};

use crate::invalid;

fn decimal_type(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    DECIMAL.import(py, "decimal", "Decimal")
}

/// Through text, which no decimal context rounds.
pub(crate) fn to_decimal(py: Python<'_>, value: Decimal) -> PyResult<Bound<'_, PyAny>> {
    decimal_type(py)?.call1((String::from_utf8_lossy(&value.to_ascii()),))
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

/// Nanoseconds since 1970, from an int, a text, or a datetime that has a zone. As an `end`, a date is its last instant.
#[pyfunction]
#[pyo3(signature = (value, end=false))]
pub(crate) fn time_ns(value: &Bound<'_, PyAny>, end: bool) -> PyResult<u64> {
    let text: String = if let Some(whole) = integer(value) {
        let ns = whole.extract::<i64>().ok().and_then(|ns| ns.try_into().ok());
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
    let parse = if end { tickcast_formats::parse_end_time } else { tickcast_formats::parse_time };
    parse(&text).map(|time| time.0).map_err(|why| invalid(format_args!("{text:?}: {why}")))
}

pub(crate) fn time_or_now(value: Option<&Bound<'_, PyAny>>) -> PyResult<Timestamp> {
    Ok(value.map(|value| time_ns(value, false)).transpose()?.map_or_else(Timestamp::now, Timestamp))
}

/// `None`, like infinity, is for ever.
pub(crate) fn timeout(seconds: Option<f64>) -> PyResult<Duration> {
    match seconds.unwrap_or(f64::INFINITY) {
        seconds @ 0.0.. => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        seconds => Err(invalid(format_args!("the timeout is {seconds}; give seconds from 0"))),
    }
}
