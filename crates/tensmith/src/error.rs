//! Everything that can go wrong, in the user's terms.

use std::fmt::Write;
use std::io;
use std::path::PathBuf;

use tensmith_ir::text::ParseError;
use tensmith_ir::{Diagnostic, FileError};

/// How many layers a message names for each kind of fault.
const LAYERS_NAMED: usize = 4;

/// The result of anything that this crate does.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a model was not read, converted or run. Its message names the cause, and what to try.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{}: {cause}", path.display())]
    Format { path: PathBuf, cause: String },
    #[error(transparent)]
    TensorFlow(#[from] tensmith_tensorflow::ReadError),
    #[error("{}: {cause}", path.display())]
    Keras { path: PathBuf, cause: tensmith_keras::ReadError },
    #[error("{}: {cause}", path.display())]
    Tflite { path: PathBuf, cause: tensmith_tflite::ReadError },
    #[error("{}:{cause}", path.display())]
    Syntax { path: PathBuf, cause: ParseError },
    /// An option or an input does not fit the model.
    #[error("{0}")]
    Usage(String),
    /// Every op that is invalid, or that cannot be converted.
    #[error("{}", list_faults(.0))]
    Ops(Vec<Diagnostic>),
    #[error(transparent)]
    Run(#[from] tensmith_runtime::RunError),
    #[error(transparent)]
    Layout(#[from] tensmith_tflite::WriteError),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    /// The converted model does not give the source's results.
    #[error(
        "nothing was written, because signature `{signature}` changed in conversion, first at layer {layer}: {cause}\n\
         This is a fault in tensmith; please report it. `--no-verify` writes the file as it is."
    )]
    Mismatch { signature: String, layer: String, cause: String },
}

impl From<Vec<Diagnostic>> for Error {
    fn from(faults: Vec<Diagnostic>) -> Self {
        Self::Ops(faults)
    }
}

impl From<Diagnostic> for Error {
    fn from(fault: Diagnostic) -> Self {
        Self::Ops(vec![fault])
    }
}

/// One entry for each kind of op and cause, with the layers that have it.
fn list_faults(faults: &[Diagnostic]) -> String {
    let mut kinds: Vec<(&Diagnostic, Vec<String>)> = Vec::new();
    let (mut places, mut seen) = (rustc_hash::FxHashMap::default(), rustc_hash::FxHashSet::default());
    for fault in faults.iter().filter(|fault| seen.insert((&fault.op, &fault.cause.0, &fault.location))) {
        let place = *places.entry((&fault.op, &fault.cause.0)).or_insert(kinds.len());
        kinds.resize_with(kinds.len().max(place + 1), || (fault, Vec::new()));
        kinds[place].1.push(fault.location.to_string());
    }
    let mut text = format!("{} of the model's ops cannot be converted:", seen.len());
    for (fault, layers) in kinds {
        let (named, others) = layers.split_at(layers.len().min(LAYERS_NAMED));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        write!(text, "\n  {}: {}\n    at {}{more}", fault.op, fault.cause, named.join(", ")).expect("a string grows");
    }
    text += "\nRewrite these layers with other ops, or move them out of the model and into the app.";
    if faults.iter().any(|fault| fault.op.starts_with("tf.") && fault.cause.0.contains("support")) {
        text += "\nOr let the app run them: `--allow-flex` leaves TensorFlow's ops to the Flex delegate, and \
                 `--allow-custom` leaves others to kernels of your own.";
    }
    text
}

/// Names for a message: `` `a`, `b` ``.
pub(crate) fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
