//! The options and the output of quantizing, and the `calibrate` command.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use tensmith::{DType, Effort, Error, Mode, Quantization, QuantizeOptions, Reason, Recipe, Report, Result, WideLayer};

use crate::args::{Parts, TargetArgs};
use crate::data_args::{Calibration, Checks};
use crate::show::{counted, some_of};

fn mode(names: &'static [&'static str]) -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Mode>())
}

#[derive(Args)]
#[command(next_help_heading = "Quantization")]
pub struct Quantize {
    /// Narrow the weights (dynamic, f16, int4), or the activations too (int8, 16x8), which takes --calibration
    #[arg(long, value_name = "MODE", value_parser = mode(&["dynamic", "f16", "int8", "16x8", "int4"]))]
    quantize: Option<Mode>,
    #[command(flatten)]
    pub samples: Samples,
    /// `high` takes longer: it rounds weights so that their errors cancel, and searches on samples set aside
    #[arg(long, default_value = "normal", value_parser = PossibleValuesParser::new(["normal", "high"]).map(|name| if name == "high" { Effort::High } else { Effort::Normal }))]
    effort: Effort,
    /// Find the cheapest mix of int8, 16x8 and float in which each output has this SQNR [default mode: int8]
    #[arg(long, value_name = "DB", allow_negative_numbers = true)]
    min_sqnr: Option<f64>,
    /// Set modes by layer and op, as this file says
    #[arg(long, value_name = "FILE.toml")]
    recipe: Option<PathBuf>,
    /// Write the recipe that was followed, with what --min-sqnr found
    #[arg(long, value_name = "FILE.toml")]
    pub save_recipe: Option<PathBuf>,
    /// The type that float inputs and outputs get
    #[arg(long, value_name = "TYPE", conflicts_with_all = ["input_type", "output_type"])]
    io_type: Option<EdgeType>,
    /// The same for inputs alone
    #[arg(long, value_name = "TYPE")]
    input_type: Option<EdgeType>,
    /// The same for outputs alone
    #[arg(long, value_name = "TYPE")]
    output_type: Option<EdgeType>,
    /// Refuse any op that would compute in floats; fragile ops get int16 instead
    #[arg(long)]
    integer_only: bool,
    /// Give weights one scale, in place of one for each channel
    #[arg(long)]
    per_tensor: bool,
    /// The same for fully-connected layers alone
    #[arg(long, conflicts_with = "per_tensor")]
    per_tensor_dense: bool,
    /// Store biases as int32 in 16x8, in place of int64
    #[arg(long)]
    int32_bias: bool,
    /// Give int4 weights a scale for each block of so many, a multiple of 32, in place of each channel
    #[arg(long, value_name = "N")]
    block_size: Option<usize>,
    /// Write the file even if its results are noise on your data
    #[arg(long)]
    pub allow_noisy: bool,
}

#[derive(Args)]
pub struct Samples {
    /// A file from `tensmith calibrate`, in place of the samples or besides them (repeatable)
    #[arg(long, value_name = "FILE.json")]
    pub statistics: Vec<PathBuf>,
    #[command(flatten)]
    pub data: Calibration,
}

#[derive(Clone, Copy, ValueEnum)]
enum EdgeType {
    Int8,
    Uint8,
    Int16,
    Float,
}

impl Quantize {
    /// Keeps the saved recipe, and all that is `written`, off the files that it and the `checks` read and those that
    /// are `read` besides. The recipe may be saved over itself, but not over the `source`.
    pub fn check_outputs(&self, source: &Path, checks: &Checks, written: &[PathBuf], read: &[PathBuf]) -> Result<()> {
        let samples = self.samples.data.calibration.iter().chain(&checks.check_inputs).map(|source| &source.path);
        let recipe = self.recipe.iter().filter(|_| self.recipe != self.save_recipe);
        let read = samples.chain(&self.samples.statistics).chain(recipe).chain(read).cloned();
        tensmith::check_outputs(&Vec::from_iter(written.iter().chain(&self.save_recipe)), &Vec::from_iter(read))?;
        self.save_recipe.iter().try_for_each(|path| tensmith::spare_source(source, path))
    }

    /// Writes the recipe that a conversion followed, if that is asked for.
    pub fn save(&self, conversion: &Report) -> Result<()> {
        let saved = self.save_recipe.as_ref().zip(conversion.quantization.as_ref());
        saved.map_or(Ok(()), |(path, quantization)| tensmith::write_recipe(&quantization.recipe, path))
    }

    pub fn options(&self) -> Result<QuantizeOptions> {
        let recipe = match (&self.recipe, self.quantize) {
            (Some(path), _) => tensmith::read_recipe(path)?,
            (None, None) if self.min_sqnr.is_some() => Mode::Int8.into(),
            (None, mode) => Recipe::from(mode.unwrap_or_default()),
        };
        if let Some(mode) = self.quantize.filter(|&mode| mode != recipe.mode) {
            return Err(Error::Usage(format!("`--quantize` says {mode}, but the recipe's mode is {}", recipe.mode)));
        }
        let [input_type, output_type] = [self.input_type, self.output_type].map(|own| match own.or(self.io_type)? {
            EdgeType::Int8 => Some(DType::I8),
            EdgeType::Uint8 => Some(DType::U8),
            EdgeType::Int16 => Some(DType::I16),
            EdgeType::Float => None,
        });
        let Self { effort, min_sqnr, integer_only, per_tensor, per_tensor_dense, int32_bias, block_size, .. } = *self;
        let options = QuantizeOptions {
            recipe,
            effort,
            min_sqnr,
            input_type,
            output_type,
            integer_only,
            per_tensor,
            per_tensor_dense,
            int32_bias,
            block_size,
        };
        if self.save_recipe.is_some() && !options.quantizes() {
            return Err(Error::Usage("`--save-recipe` applies only with `--quantize`".into()));
        }
        Ok(options)
    }
}

#[derive(Args)]
pub struct Calibrate {
    /// The file of statistics to write
    #[arg(short, long, value_name = "FILE.json")]
    pub output: PathBuf,
    #[command(flatten)]
    pub parts: Parts,
    #[command(flatten)]
    pub target: TargetArgs,
    /// The mode that they are for; those for int8 also serve 16x8, unless the model has an LSTM
    #[arg(long, value_name = "MODE", default_value = "int8", value_parser = mode(&["dynamic", "int8", "16x8", "int4"]))]
    pub quantize: Mode,
    #[command(flatten)]
    pub samples: Samples,
}

pub fn show(Quantization { mode, work, wider, notes, .. }: &Quantization) -> String {
    let shares: Vec<_> = work.iter().map(|(mode, share)| format!("{:.0}% {mode}", 100.0 * share)).collect();
    let mut text = if work.len() > 1 {
        format!("Quantized to {mode}; its multiplications are {}.\n", shares.join(", "))
    } else {
        format!("Quantized to {mode}.\n")
    };
    let mut groups: Vec<((Mode, Reason), Vec<&WideLayer>)> = Vec::new();
    for layer in wider {
        match groups.iter_mut().find(|(key, _)| *key == (layer.mode, layer.reason)) {
            Some((_, layers)) => layers.push(layer),
            None => groups.push(((layer.mode, layer.reason), vec![layer])),
        }
    }
    groups.sort_by_key(|((_, reason), _)| *reason == Reason::BesideWider);
    for ((mode, reason), layers) in groups {
        let named = Vec::from_iter(layers.iter().map(|it| format!("{} ({})", it.layer, it.op)));
        text += &format!("  {} in {mode}, where {reason}:\n    {}\n", counted(layers.len(), "op"), some_of(&named));
    }
    notes.iter().fold(text, |text, note| text + note + "\n")
}
