//! Everything that can go wrong, in the user's terms.

use std::fmt::Write;
use std::io;
use std::path::PathBuf;

use tensmith_ir::text::ParseError;
use tensmith_ir::{Diagnostic, FileError, OpError};

use crate::verify::NOISE_DB;

/// How many layers a message names for each kind of fault.
const LAYERS_NAMED: usize = 4;

const NOT_INTEGER_ADVICE: &str = "Rewrite these layers with other ops, give calibration data that reaches them, or \
                                  drop `--integer-only` to let them compute in floats.";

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
    #[error("{}\n{}", list_faults(.0, "cannot be converted"), advise(.0))]
    Ops(Vec<Diagnostic>),
    #[error(transparent)]
    Run(#[from] tensmith_runtime::RunError),
    #[error(transparent)]
    Layout(#[from] tensmith_tflite::WriteError),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    /// Every op that would compute in floats, where none may.
    #[error("{}\n{NOT_INTEGER_ADVICE}", list_faults(.0, "cannot compute in integers"))]
    NotInteger(Vec<Diagnostic>),
    /// The quantized model's results are noise on the user's own data.
    #[error(
        "nothing was written, because output `{output}` of signature `{signature}` is noise once quantized: its SQNR \
         is {sqnr_db:.1} dB, and the limit {NOISE_DB} dB.\n{}Check that the calibration data is scaled as the model \
         expects. Then try `--min-sqnr 20`, which widens the layers at fault, or a wider mode such as `--quantize \
         16x8`. `--allow-noisy` writes the file as it is.{}",
        list_culprits(culprits),
        report.as_ref().map_or(String::new(), |path| format!("\nOnly the report was written: {}.", path.display()))
    )]
    Noisy { signature: String, output: String, sqnr_db: f64, culprits: Vec<(String, f64)>, report: Option<PathBuf> },
    /// A [`Monitor`](crate::Monitor) stopped the work.
    #[error("it was cancelled, and nothing was written")]
    Cancelled,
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

impl From<tensmith_quant::Error> for Error {
    fn from(error: tensmith_quant::Error) -> Self {
        match error {
            tensmith_quant::Error::NotInteger(faults) => Self::NotInteger(faults),
            tensmith_quant::Error::Run(cause) => Self::Run(cause),
            tensmith_quant::Error::Caller(own) => {
                own.downcast().map_or_else(|other| Self::Usage(other.to_string()), |own| *own)
            }
            other => Self::Usage(other.to_string()),
        }
    }
}

impl From<Error> for tensmith_quant::Error {
    fn from(error: Error) -> Self {
        Self::Caller(Box::new(error))
    }
}

impl From<OpError> for Error {
    fn from(cause: OpError) -> Self {
        Self::Usage(cause.0)
    }
}

impl From<Diagnostic> for Error {
    fn from(fault: Diagnostic) -> Self {
        Self::Ops(vec![fault])
    }
}

/// One entry for each kind of op and cause, with the layers that have it.
fn list_faults(faults: &[Diagnostic], trouble: &str) -> String {
    let mut kinds: Vec<(&Diagnostic, Vec<String>)> = Vec::new();
    let (mut places, mut seen) = (rustc_hash::FxHashMap::default(), rustc_hash::FxHashSet::default());
    for fault in faults.iter().filter(|fault| seen.insert((&fault.op, &fault.cause.0, &fault.location))) {
        let place = *places.entry((&fault.op, &fault.cause.0)).or_insert(kinds.len());
        kinds.resize_with(kinds.len().max(place + 1), || (fault, Vec::new()));
        kinds[place].1.push(fault.location.to_string());
    }
    let mut text = format!("{} of the model's ops {trouble}:", seen.len());
    for (fault, layers) in kinds {
        let (named, others) = layers.split_at(layers.len().min(LAYERS_NAMED));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        write!(text, "\n  {}: {}\n    at {}{more}", fault.op, fault.cause, named.join(", ")).expect("a string grows");
    }
    text
}

fn advise(faults: &[Diagnostic]) -> String {
    let mut text = String::from("Rewrite these layers with other ops, or move them out of the model and into the app.");
    if faults.iter().any(|fault| fault.op.starts_with("tf.") && fault.cause.0.contains("support")) {
        text += "\nOr let the app run them: `--allow-flex` leaves TensorFlow's ops to the Flex delegate, and \
                 `--allow-custom` leaves others to kernels of your own.";
    } else if faults.iter().any(|fault| fault.cause.0.starts_with("XLA ")) {
        text += "\nOr let a host run them beside XLA, with `--host-fallback`.";
    }
    text
}

fn list_culprits(culprits: &[(String, f64)]) -> String {
    let lines: String = culprits.iter().map(|(layer, db)| format!("  {layer}: {db:.1} dB\n")).collect();
    if lines.is_empty() { lines } else { format!("These layers lose the most by themselves:\n{lines}") }
}

/// Names for a message: `` `a`, `b` ``.
pub(crate) fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
