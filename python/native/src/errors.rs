//! Errors as the exceptions of `tensmith.errors`.

use pyo3::prelude::*;
use tensmith::ir::FileError;
use tensmith::{Error, RunError};

/// A result whose error becomes an exception.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for tensmith::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| {
            Python::attach(|py| exception(py, &error).map_or_else(|failure| failure, PyErr::from_value))
        })
    }
}

fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let class = match error {
        Error::File(FileError::Io { .. }) | Error::Write { .. } => "FileError",
        Error::Usage(_) | Error::Run(RunError::Input { .. } | RunError::InputCount { .. }) => "UsageError",
        Error::Ops(_) | Error::NotInteger(_) | Error::Layout(_) => "UnsupportedError",
        Error::Noisy { .. } | Error::Mismatch { .. } => "AccuracyError",
        Error::Run(_) | Error::Cancelled => "RunError",
        _ => "FormatError",
    };
    py.import("tensmith.errors")?.call_method1("_from_native", (class, tensmith_cli::error_data(error).to_string()))
}
