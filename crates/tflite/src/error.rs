//! Why a file could not be read, or a module written.

use tensmith_ir::{Diagnostic, OpError, SmolStr};

/// A failure to read a .tflite file.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ReadError {
    #[error("this is not a .tflite file: it lacks the identifier `TFL3`")]
    NotTflite,
    #[error("the file is truncated or damaged: it has {size} bytes, but refers to byte {needed}; copy it again")]
    Truncated { size: usize, needed: usize },
    #[error("the file is damaged ({0}); copy or convert it again")]
    Damaged(String),
    #[error("{0} is not supported")]
    Unsupported(String),
}

/// What keeps a module from being a .tflite file.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum WriteError {
    #[error("cannot write {0}")]
    Op(#[from] Diagnostic),
    #[error("cannot write the inputs and outputs of `{subgraph}`: {cause}")]
    Interface { subgraph: SmolStr, cause: OpError },
    #[error("the module has no public function to write")]
    NoFunction,
    #[error(
        "no weights would be smaller in a sparse form that LiteRT runs; leave out `--sparse`, or prune more. Int8 \
         fully-connected weights must be pruned in runs of 16 along their inputs"
    )]
    NothingSparse,
    #[error("cannot pack the associated files: {0}")]
    Archive(#[from] zip::result::ZipError),
}

impl From<tensmith_ir::flatbuffer::Fault> for ReadError {
    fn from(fault: tensmith_ir::flatbuffer::Fault) -> Self {
        match fault {
            tensmith_ir::flatbuffer::Fault::Truncated { size, needed } => Self::Truncated { size, needed },
            tensmith_ir::flatbuffer::Fault::Damaged(cause) => Self::Damaged(cause.into()),
        }
    }
}

/// Makes a [`ReadError::Damaged`] from format arguments.
macro_rules! damaged {
    ($($cause:tt)*) => { $crate::ReadError::Damaged(format!($($cause)*)) };
}
pub(crate) use damaged;
