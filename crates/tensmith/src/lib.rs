//! Turns TensorFlow models into optimized, verified LiteRT (`.tflite`) files, and runs them, with no TensorFlow.
//!
//! ```no_run
//! let report = tensmith::convert("model".as_ref(), "model.tflite".as_ref(), &Default::default(), &mut |_| {})?;
//! println!("{}", report.verification);
//! # Ok::<(), tensmith::Error>(())
//! ```

mod arrays;
mod calibrate;
mod compare;
mod convert;
mod data;
mod error;
mod metadata;
mod model;
mod opt;
mod order;
mod output;
mod page;
mod pipeline;
mod quantize;
mod run;
mod source;
mod summary;
mod support;
mod verify;

pub use arrays::Arrays;
pub use calibrate::{calibrate, read_recipe, read_statistics, write_recipe, write_statistics};
pub use compare::{Comparison, Fidelity, LayerError, OutputError, SignatureComparison, compare};
pub use convert::{Check, ConvertOptions, Report, convert};
pub use data::{Data, DataSource, ImageOptions, ImageSize, Resize};
pub use error::{Error, Result};
pub use metadata::{MetadataOptions, Normalization};
pub use model::{InputShape, Model, OpenOptions};
pub use opt::{OptOptions, opt, passes};
pub use output::{discard_drafts, write_atomically};
pub use pipeline::{Progress, Timing};
pub use run::{Latency, Runner};
pub use source::Format;
pub use summary::{Edge, OpCount, SignatureSummary, Summary};
pub use support::{CoreOp, Support};
pub use tensmith_ir::{DType, Tensor};
pub use tensmith_quant::{
    Effort, Mode, Options as QuantizeOptions, Reason, Recipe, Report as Quantization, Rule, Statistics, WideLayer,
};
pub use tensmith_runtime::Reuse;
pub use tensmith_tensorflow::Escapes;
pub use tensmith_tflite::Release;
pub use verify::{Accuracy, Checked, Inputs, Outcome, Verification};
