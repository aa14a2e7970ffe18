//! The flags of TensorFlow's `tflite_convert`, as those of `convert`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args, ValueEnum};
use tensmith::{Error, Result};

#[derive(Args)]
#[command(rename_all = "snake_case", group = ArgGroup::new("source").required(true))]
pub struct TfliteConvert {
    /// The .tflite file to write
    #[arg(long, value_name = "FILE")]
    output_file: PathBuf,
    /// A SavedModel
    #[arg(long, value_name = "FOLDER", group = "source")]
    saved_model_dir: Option<PathBuf>,
    /// A .keras or .h5 file
    #[arg(long, value_name = "FILE", group = "source")]
    keras_model_file: Option<PathBuf>,
    /// A frozen GraphDef
    #[arg(long, value_name = "FILE", group = "source")]
    graph_def_file: Option<PathBuf>,
    /// As --tags
    #[arg(long, value_name = "TAG,...")]
    saved_model_tag_set: Option<String>,
    /// As --signature
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    saved_model_signature_key: Vec<String>,
    /// The tensors of a GraphDef to feed, or the inputs that --input_shapes are for
    #[arg(long, visible_alias = "input_array", value_name = "NAME,...", value_delimiter = ',')]
    input_arrays: Vec<String>,
    /// A shape for each of --input_arrays, as in 1,224,224,3:1,10
    #[arg(
        long,
        visible_alias = "input_shape",
        value_name = "SIZES:...",
        value_delimiter = ':',
        requires = "input_arrays"
    )]
    input_shapes: Vec<String>,
    /// As --outputs
    #[arg(long, visible_alias = "output_array", value_name = "NAME,...")]
    output_arrays: Option<String>,
    /// With an integer type, the model must have been trained with quantization
    #[arg(long, value_name = "TYPE", ignore_case = true, conflicts_with = "post_training_quantize")]
    inference_type: Option<Inference>,
    /// [default: as --inference_type]
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    inference_input_type: Option<Inference>,
    /// As --quantize dynamic
    #[arg(long, visible_alias = "quantize_weights")]
    post_training_quantize: bool,
    /// As --quantize f16
    #[arg(long, requires = "post_training_quantize")]
    quantize_to_float16: bool,
    /// SELECT_TF_OPS is --allow-flex, and TFLITE_BUILTINS_INT8 alone is --integer-only
    #[arg(long, value_name = "SET,...", value_delimiter = ',')]
    target_ops: Vec<OpsSet>,
    /// As --allow-custom
    #[arg(long)]
    allow_custom_ops: bool,
    /// These choose among TensorFlow's own converters. tensmith has one, which does the work of each.
    #[arg(
        long = "experimental_new_converter",
        visible_aliases = ["experimental_new_quantizer", "enable_v1_converter"],
        value_name = "BOOL",
        num_args = 0..=1,
        default_missing_value = "true",
        value_parser = BoolishValueParser::new(),
    )]
    _engines: Vec<bool>,
    #[arg(long, hide = true, aliases = ["std_dev_values", "default_ranges_min", "default_ranges_max"], allow_hyphen_values = true)]
    mean_values: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "UPPER")]
enum Inference {
    Float,
    Int8,
    #[value(alias = "QUANTIZED_UINT8")]
    Uint8,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
enum OpsSet {
    TfliteBuiltins,
    TfliteBuiltinsInt8,
    SelectTfOps,
}

impl TfliteConvert {
    /// The arguments of the `convert` that does the same.
    pub fn translated(self) -> Result<Vec<OsString>> {
        if !self.mean_values.is_empty() {
            return Err(Error::Usage(
                "tensmith guesses no ranges, so it has no `--mean_values`, `--std_dev_values` or `--default_ranges_*`; \
                 measure them with `tensmith convert --quantize int8 --calibration DATA --io-type uint8`"
                    .into(),
            ));
        } else if !self.input_shapes.is_empty() && self.input_shapes.len() != self.input_arrays.len() {
            return Err(Error::Usage("give one of `--input_shapes` for each of `--input_arrays`".into()));
        }
        // Only a GraphDef can be cut at its inputs. Those of other models are named for their shapes.
        let cuts = !self.input_arrays.is_empty() && (self.graph_def_file.is_some() || self.input_shapes.is_empty());
        let is_integer = self.inference_type.is_some_and(|own| own != Inference::Float);
        let weights = self.post_training_quantize.then_some(if self.quantize_to_float16 { "f16" } else { "dynamic" });
        let edge = |own: Inference| ["float", "int8", "uint8"][own as usize].to_owned();
        let single = [
            ("tags", self.saved_model_tag_set),
            ("inputs", cuts.then(|| self.input_arrays.join(","))),
            ("outputs", self.output_arrays),
            ("quantize", weights.or(is_integer.then_some("int8")).map(String::from)),
            ("input-type", self.inference_input_type.or(self.inference_type).map(edge)),
            ("output-type", self.inference_type.map(edge)),
        ];
        let shapes = self.input_arrays.iter().zip(&self.input_shapes).filter(|(_, sizes)| !sizes.is_empty());
        let valued = (single.into_iter().filter_map(|(option, value)| Some(format!("--{option}={}", value?))))
            .chain(self.saved_model_signature_key.iter().map(|key| format!("--signature={key}")))
            .chain(shapes.map(|(name, sizes)| format!("--input-shape={name}={sizes}")));
        let switches = [
            ("--allow-flex", self.target_ops.contains(&OpsSet::SelectTfOps)),
            ("--integer-only", self.target_ops == [OpsSet::TfliteBuiltinsInt8]),
            ("--allow-custom", self.allow_custom_ops),
        ];
        let mut output = OsString::from("--output=");
        output.push(self.output_file);
        let source = self.saved_model_dir.or(self.keras_model_file).or(self.graph_def_file).expect("one is required");
        let options = valued.chain(switches.into_iter().filter(|switch| switch.1).map(|switch| switch.0.into()));
        Ok(["convert".into(), output]
            .into_iter()
            .chain(options.map(OsString::from))
            .chain(["--".into(), source.into()])
            .collect())
    }
}
