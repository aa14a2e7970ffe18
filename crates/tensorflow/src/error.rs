//! Why a model could not be read. Each message names the cause and, where there is one, the remedy.

use std::path::PathBuf;

use tensmith_ir::FileError;

/// A failure to read a TensorFlow model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum ReadError {
    #[error(transparent)]
    File(#[from] FileError),

    #[error("{} has no saved_model.pb; give the folder that the model was saved or exported to", dir.display())]
    NotASavedModel { dir: PathBuf },

    #[error("{} is truncated or damaged ({cause}); copy or export the model again", path.display())]
    Damaged { path: PathBuf, cause: String },

    #[error("the index of the weights, {}, is missing; copy the model's whole folder", path.display())]
    MissingIndex { path: PathBuf },

    #[error("a shard of the weights, {}, is missing; copy the model's whole folder", path.display())]
    MissingShard { path: PathBuf },

    #[error("`{variable}` fails its checksum, so {} is damaged; copy or export the model again", path.display())]
    BadChecksum { path: PathBuf, variable: String },

    #[error(
        "the checkpoint has no value for the variable `{variable}`: it is partitioned, or the `variables` folder \
         belongs to another model; export the model again with whole variables"
    )]
    MissingVariable { variable: String },

    #[error("the model has no graph tagged `{}`; choose from {}", wanted.join(","), quoted(available))]
    UnknownTags { wanted: Vec<String>, available: Vec<String> },

    #[error("the model has no signature `{wanted}`; choose from {}", quoted(available))]
    UnknownSignature { wanted: String, available: Vec<String> },

    #[error("the model has no signature; export it with `tf.saved_model.save(model, path, signatures=...)`")]
    NoSignature,

    #[error(
        "the graph has no node `{wanted}`; its placeholders are {}, and it ends in {}",
        quoted(inputs),
        quoted(outputs)
    )]
    UnknownNode { wanted: String, inputs: Vec<String>, outputs: Vec<String> },

    #[error("the graph has no evident outputs; name them with `--outputs`")]
    NoOutputs,

    #[error("{place}: {what} is not supported")]
    Unsupported { place: String, what: String },

    #[error("{place} is malformed ({cause}); export the model again")]
    Malformed { place: String, cause: String },
}

fn quoted(names: &[String]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// What is wrong with a part of a model, found by code that does not know where the part is.
#[derive(Debug)]
pub(crate) enum Fault {
    Unsupported(String),
    Malformed(String),
}

impl Fault {
    /// The error for this fault in `place`, such as "node `dense/MatMul`".
    pub fn at(self, place: impl Into<String>) -> ReadError {
        match self {
            Self::Unsupported(what) => ReadError::Unsupported { place: place.into(), what },
            Self::Malformed(cause) => ReadError::Malformed { place: place.into(), cause },
        }
    }
}

impl From<prost::DecodeError> for Fault {
    fn from(error: prost::DecodeError) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Makes a [`Fault::Malformed`] from format arguments.
macro_rules! malformed {
    ($($cause:tt)*) => { $crate::error::Fault::Malformed(format!($($cause)*)) };
}
pub(crate) use malformed;
