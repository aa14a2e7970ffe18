//! What can be wrong with an op.

use smol_str::SmolStr;

use crate::Location;

/// Why an op is invalid, or cannot be evaluated or converted. Whoever knows which op it is makes it a [`Diagnostic`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct OpError(pub String);

/// The outcome of work on one op.
pub type OpResult<T> = Result<T, OpError>;

/// An [`OpError`] with the op that it is about.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{op} at {location}: {cause}")]
pub struct Diagnostic {
    /// The op's name.
    pub op: SmolStr,
    /// The user's layer.
    pub location: Location,
    /// What is wrong.
    pub cause: OpError,
}

/// Makes an [`OpError`] from a format string.
#[macro_export]
macro_rules! op_error {
    ($($message:tt)*) => { $crate::OpError(format!($($message)*)) };
}

/// Returns an [`OpError`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err($crate::op_error!($($message)*).into());
        }
    };
}
