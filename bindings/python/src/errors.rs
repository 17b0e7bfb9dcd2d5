//! The exceptions, which `tickcast/_types.py` defines.

use pyo3::PyErr;
use tickcast_bindings::{Error, ErrorKind};

pub(crate) mod exceptions {
    pyo3::import_exception!(tickcast._types, Error);
    pyo3::import_exception!(tickcast._types, InvalidError);
    pyo3::import_exception!(tickcast._types, UnavailableError);
    pyo3::import_exception!(tickcast._types, LossError);
}

pub(crate) fn raise(error: impl Into<Error>) -> PyErr {
    let Error { kind, message } = error.into();
    match kind {
        ErrorKind::Invalid => exceptions::InvalidError::new_err(message),
        ErrorKind::Unavailable => exceptions::UnavailableError::new_err(message),
        ErrorKind::Failed => exceptions::Error::new_err(message),
    }
}

pub(crate) fn invalid(message: impl std::fmt::Display) -> PyErr {
    raise(Error::invalid(message))
}
