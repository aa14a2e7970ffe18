//! Turns TensorFlow models into optimized, verified LiteRT (`.tflite`) files, and runs them, with no TensorFlow.
//!
//! ```
//! use tensmith::{Arrays, Session};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let output = folder.path().join("digits.tflite");
//! let report = tensmith::convert("../../examples/digits".as_ref(), &output, &Default::default(), &mut |_| {})?;
//! println!("{}", report.verification);
//!
//! let mut session = Session::open(output.as_path(), &Default::default(), Default::default())?;
//! let outputs = session.call(None, &Arrays::read("../../examples/digits.npz".as_ref())?)?;
//! assert!(outputs.get("probabilities").unwrap().values::<f32>()[0] > 0.9);
//! # Ok::<(), tensmith::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Convert and quantize | [`convert`], with [`ConvertOptions`] and [`Data`] |
//! | Make a `no_std` crate with a C header | [`compile`] |
//! | Calibrate in shards | [`calibrate`], and [`Statistics::merge`] |
//! | Run a model, fetch any of its tensors, or build a graph | [`Session`] |
//! | Time one | [`Model::into_runner`] |
//! | Measure one against another | [`compare`] |
//! | Describe one | [`Summary::read`] |
//! | Run single passes | [`opt`] |
//! | Stop long work | [`Monitor`] |

mod arrays;
mod calibrate;
mod compare;
mod compile;
mod convert;
mod data;
mod devices;
mod error;
mod folder;
mod metadata;
mod model;
mod monitor;
mod nesting;
mod opt;
mod order;
mod output;
mod page;
mod pair;
mod pipeline;
mod places;
mod quantize;
mod run;
mod session;
mod source;
mod stablehlo;
mod summary;
mod support;
mod verify;

pub use arrays::Arrays;
pub use calibrate::{calibrate, read_recipe, read_statistics, write_recipe, write_statistics};
pub use compare::{
    Comparison, Fidelity, LayerError, LayerSample, LayerWatcher, OutputError, SignatureComparison, compare,
    compare_watched,
};
pub use compile::{Compilation, CompileOptions, Port, compile};
pub use convert::{Check, ConvertOptions, Report, convert};
pub use data::{Data, DataSource, ImageOptions, ImageSize, Resize};
pub use devices::{DeviceOptions, Fit, LeftOp, Share, read_device};
pub use error::{Error, Result};
pub use metadata::{MetadataOptions, Normalization};
pub use model::{InputShape, Model, OpenOptions};
pub use monitor::Monitor;
pub use opt::{OptOptions, opt, pass_options, passes, upstream_names};
pub use output::{discard_drafts, write_atomically, write_bytes};
pub use pair::host_path;
pub use pipeline::{Progress, Timing};
pub use places::check_outputs;
pub use run::{KernelCost, Latency, Runner};
pub use session::{Session, Target};
pub use source::{Format, Source, spare_source};
pub use summary::{Edge, OpCount, SignatureSummary, Summary};
pub use support::{CoreOp, Support};
pub use tensmith_ir::{self as ir, Builder, DType, Tensor, Value};
pub use tensmith_ops as ops;
pub use tensmith_quant::{
    Effort, Mode, Options as QuantizeOptions, Reason, Recipe, Report as Quantization, Rule, Statistics, WideLayer,
};
pub use tensmith_runtime::{Options as RunOptions, Reuse, RunError};
pub use tensmith_target::Device;
pub use tensmith_tensorflow::Escapes;
pub use tensmith_tflite::{Contents, OperatorEntry, Release, SubgraphEntry, TensorEntry};
pub use verify::{Accuracy, Checked, Inputs, Outcome, Verification};
