//! The command line, and its help.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, Parser, Subcommand};
use tensmith::{Escapes, InputShape, OpenOptions, Release};

use crate::devices::{Deployment, Targets};
use crate::quantize::{Calibrate, Quantize};

/// Turns TensorFlow models into optimized, verified LiteRT (.tflite) files, and runs them, with no TensorFlow.
#[derive(Parser)]
#[command(name = "tensmith", version, after_help = "Start with:\n  tensmith convert saved_model/ -o model.tflite")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Convert a model to a .tflite file, and check that the two agree
    ///
    /// The model as imported and the file as written run on the same inputs. If their results differ, or anything
    /// else fails, nothing is written.
    #[command(after_help = "Examples:\n  tensmith convert model/ -o model.tflite\n  \
        tensmith convert model/ -o model.tflite --input-shape image=1,224,224,3 --check-inputs photos.npz\n  \
        tensmith convert model/ -o model.tflite --quantize int8 --calibration photos/ --mean 127.5 --scale 127.5")]
    Convert(Box<Convert>),
    /// Compile a model to a no_std Rust crate with a C header, which has static memory and no interpreter
    ///
    /// A quantized .tflite file is compiled as it is. Any other model is first converted and checked, as by `convert`.
    #[command(after_help = "Examples:\n  tensmith compile model.int8.tflite -o wake_word\n  \
        tensmith compile model/ -o digits --quantize int8 --calibration samples.npz --io-type int8")]
    Compile(Box<crate::compile::Compile>),
    /// Run a model on typical inputs, and save the statistics that quantizing it needs
    ///
    /// The file holds no samples. Those of several shards of the data merge in any order.
    #[command(after_help = "Example:\n  tensmith calibrate model/ --calibration shard1/ -o shard1.json\n  \
        tensmith convert model/ -o model.tflite --quantize int8 --statistics shard1.json --statistics shard2.json")]
    Calibrate(Calibrate),
    /// Run a model on arrays from .npz files
    #[command(after_help = "Example:\n  tensmith run model.tflite --inputs in.npz -o out.npz")]
    Run(Run),
    /// Measure how far one model is from another, at each output and layer by layer
    #[command(after_help = "Example:\n  tensmith compare model/ model.int8.tflite --inputs samples.npz")]
    Compare(crate::compare::Compare),
    /// Time one inference of a model, after warm-up
    Bench(Bench),
    /// List a model's signatures, ops, sizes and operation counts, and what a device will not take
    Inspect(Inspect),
    /// List the TensorFlow ops that convert, and the forms in which LiteRT takes each core op
    Ops,
    /// Run compiler passes on a model, in the order given, and print it as MLIR text
    #[command(after_help = "Example:\n  tensmith opt model/ --import --fuse")]
    Opt(Opt),
    /// Convert with the flags of TensorFlow's `tflite_convert`
    #[command(name = "tflite_convert", visible_alias = "tflite-convert")]
    TfliteConvert(Box<crate::tflite_convert::TfliteConvert>),
}

#[derive(Args)]
pub struct Source {
    /// A SavedModel folder, a .keras or .h5 file, a GraphDef, a .tflite file or MLIR text; the content tells which
    pub model: PathBuf,
    /// The tags of the SavedModel's graph to read [default: the only graph, or `serve`]
    #[arg(long, value_delimiter = ',', value_name = "TAG,...")]
    tags: Vec<String>,
    /// Rename the inputs, in their order (repeatable)
    #[arg(long = "input-name", value_name = "NAME")]
    input_names: Vec<String>,
    /// Rename the outputs, in their order (repeatable)
    #[arg(long = "output-name", value_name = "NAME")]
    output_names: Vec<String>,
    /// Fix an input's open sizes, as in image=1,224,224,3; `?` leaves one open (repeatable)
    #[arg(long = "input-shape", value_name = "NAME=SIZES")]
    input_shapes: Vec<InputShape>,
}

impl Source {
    pub fn options(&self, signatures: Vec<String>) -> OpenOptions {
        OpenOptions {
            signatures,
            tags: self.tags.clone(),
            input_names: self.input_names.clone(),
            output_names: self.output_names.clone(),
            input_shapes: self.input_shapes.clone(),
            ..Default::default()
        }
    }
}

/// A source, and which parts of it to keep.
#[derive(Args)]
pub struct Parts {
    /// Keep only this signature (repeatable) [default: all]
    #[arg(long = "signature", value_name = "KEY")]
    signatures: Vec<String>,
    #[command(flatten)]
    pub source: Source,
    /// The tensors of a GraphDef to feed [default: its placeholders]
    #[arg(long, value_delimiter = ',', value_name = "NODE,...")]
    inputs: Vec<String>,
    /// The tensors of a GraphDef to compute [default: the nodes that nothing reads]
    #[arg(long, value_delimiter = ',', value_name = "NODE,...")]
    outputs: Vec<String>,
    /// Leave TensorFlow ops that have no built-in form to LiteRT's Flex delegate, which the app must link
    #[arg(long)]
    allow_flex: bool,
    /// Leave ops that are not TensorFlow's own to kernels that the app registers
    #[arg(long)]
    allow_custom: bool,
    /// Keep tensor lists as LiteRT's custom list ops, or with --allow-flex as Flex ops, in place of lowering them
    #[arg(long)]
    keep_tensor_lists: bool,
}

impl Parts {
    pub fn options(&self) -> OpenOptions {
        OpenOptions {
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            escapes: Escapes { flex: self.allow_flex, custom: self.allow_custom, lists: self.keep_tensor_lists },
            ..self.source.options(self.signatures.clone())
        }
    }
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    pub parts: Parts,
    #[command(flatten)]
    pub targets: Targets,
}

#[derive(Args)]
pub struct Convert {
    /// The file to write: StableHLO if it is named *.mlir, and otherwise a .tflite file
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub parts: Parts,
    /// Keep the order of inputs and outputs that this file has, for an app that goes by position
    #[arg(long, value_name = "OLD.tflite")]
    pub order_like: Option<PathBuf>,
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub deployment: Deployment,
    /// Store pruned weights without their zeros, where that is smaller
    #[arg(long)]
    pub sparse: bool,
    #[command(flatten)]
    pub metadata: crate::metadata_args::Metadata,
    #[command(flatten)]
    pub checks: crate::data_args::Checks,
    /// Also write a page that shows the graph, where size, time and accuracy go, and what to try next
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Show how long each stage took
    #[arg(long)]
    pub timings: bool,
    #[command(flatten)]
    pub quantize: Quantize,
}

/// What the runtime on the device takes.
#[derive(Args)]
pub struct TargetArgs {
    #[command(flatten)]
    pub targets: Targets,
    /// Write only ops that this release of TensorFlow Lite has, or say which layer needs a later one
    #[arg(long, value_name = "RELEASE")]
    pub max_runtime_version: Option<Release>,
    /// Write each batch of matrix products as fully-connected ops
    #[arg(long)]
    pub unfold_batch_matmul: bool,
}

#[derive(Args)]
pub struct Runnable {
    /// The signature to run [default: serving_default, or else the first]
    #[arg(long, value_name = "KEY")]
    pub signature: Option<String>,
    #[command(flatten)]
    pub source: Source,
    /// How many threads to run on [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Runnable {
    pub fn threads(&self) -> usize {
        self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get), usize::from)
    }
}

#[derive(Args)]
pub struct Run {
    /// Arrays named for the inputs, or arr_0, arr_1 by position; repeat it for more runs, which share state
    #[arg(long, required = true, value_name = "FILE.npz")]
    pub inputs: Vec<PathBuf>,
    /// Where each run's outputs go
    #[arg(short, long = "output", required = true, value_name = "FILE.npz")]
    pub outputs: Vec<PathBuf>,
    #[command(flatten)]
    pub model: Runnable,
}

#[derive(Args)]
pub struct Bench {
    /// Arrays named for the inputs [default: drawn]
    #[arg(long, value_name = "FILE.npz")]
    pub inputs: Option<PathBuf>,
    /// How long to keep timing
    #[arg(long, default_value = "1", value_parser = seconds)]
    pub seconds: Duration,
    /// Also show each layer's time, its multiply-adds, and their share of this CPU's peak rate
    #[arg(long)]
    pub profile: bool,
    #[command(flatten)]
    pub model: Runnable,
}

fn seconds(text: &str) -> Result<Duration, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[derive(Args)]
pub struct Opt {
    /// MLIR text, a SavedModel folder or a .tflite file
    pub model: PathBuf,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Print where each op came from
    #[arg(long, visible_alias = "mlir-print-debuginfo")]
    pub locations: bool,
    /// Show how long each pass took, on standard error
    #[arg(long, visible_alias = "mlir-timing")]
    pub timings: bool,
    /// Print the module after each pass, with the pass's time
    #[arg(long, visible_alias = "mlir-print-ir-after-all")]
    pub print_after_each: bool,
    #[command(flatten)]
    pub passes: Passes,
}

/// Upstream's tools take a long flag behind one dash too, and so does `opt`.
pub fn with_long_flags(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments = Vec::from_iter(arguments);
    if arguments.iter().find(|argument| *argument != "--json").is_none_or(|command| command != "opt") {
        return arguments;
    }
    let opt = Opt::augment_args(clap::Command::new("opt"));
    for flag in opt.get_arguments().filter_map(Arg::get_long_and_visible_aliases).flatten() {
        let is_flag = |text: &&str| text.split('=').next().and_then(|head| head.strip_prefix('-')) == Some(flag);
        for argument in &mut arguments {
            if let Some(text) = argument.to_str().filter(is_flag) {
                *argument = format!("-{text}").into();
            }
        }
    }
    arguments
}

/// A flag for each pass and one for whole pipelines, in the order in which they were given.
pub struct Passes(pub Vec<String>);

const PIPELINE: &str = "pass-pipeline";

impl Args for Passes {
    fn augment_args(command: clap::Command) -> clap::Command {
        let repeatable =
            |name: &'static str| Arg::new(name).long(name).action(ArgAction::Append).help_heading("Passes");
        let flag = |(name, summary): (&'static str, &'static str)| {
            let help = match tensmith::pass_options(name) {
                [] => summary.trim_end_matches('.').into(),
                options => format!("{} [options: {}]", summary.trim_end_matches('.'), options.join(", ")),
            };
            let flag = repeatable(name).help(help).visible_aliases(tensmith::upstream_names(name));
            flag.value_name("OPTIONS").num_args(0..=1).require_equals(true).default_missing_value("")
        };
        let pipeline = repeatable(PIPELINE).value_name("PIPELINE");
        let pipeline = pipeline.help("Runs passes as MLIR lists them: builtin.module(name{option=true},other)");
        command.args(tensmith::passes().map(flag)).arg(pipeline)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Passes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = std::collections::BTreeMap::new();
        for name in tensmith::passes().map(|(name, _)| name).chain([PIPELINE]) {
            let spelt = |value: &String| if name == PIPELINE { value.clone() } else { format!("{name}{{{value}}}") };
            let values = matches.get_many(name).into_iter().flatten().map(spelt);
            given.extend(matches.indices_of(name).into_iter().flatten().zip(values));
        }
        Ok(Self(given.into_values().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|passes| *self = passes)
    }
}
