//! What a user can ask of the quantizer.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use tensmith_ir::DType;

use crate::Recipe;

/// The types that a layer keeps its weights in, and computes in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// `float32` throughout.
    #[default]
    Float,
    /// `float16` weights.
    F16,
    /// `int8` weights. Products round their input as they run, so nothing is calibrated.
    Dynamic,
    /// As `Dynamic`, with `int4` weights in fully-connected layers, convolutions and embeddings.
    Int4,
    /// `int8` weights and activations.
    Int8,
    /// `int8` weights and `int16` activations.
    #[serde(rename = "16x8")]
    Int16,
}

impl Mode {
    /// The type of its activations, if they are quantized.
    pub fn integers(self) -> Option<DType> {
        match self {
            Self::Int8 => Some(DType::I8),
            Self::Int16 => Some(DType::I16),
            _ => None,
        }
    }
}

impl FromStr for Mode {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How much time to spend on accuracy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    /// One pass over the calibration data.
    #[default]
    Normal,
    /// Weights are rounded so that their errors cancel, and settings are tried on samples set aside.
    High,
}

/// How to quantize.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The mode of the model, and those of chosen layers.
    pub recipe: Recipe,
    /// How much time to spend on accuracy.
    pub effort: Effort,
    /// The SQNR in dB that each output must reach, with as few layers as possible made wider for it.
    pub min_sqnr: Option<f64>,
    /// The integer type that float inputs take. With none, they stay floats.
    pub input_type: Option<DType>,
    /// The same for outputs.
    pub output_type: Option<DType>,
    /// Whether to refuse an op that would compute in floats.
    pub integer_only: bool,
    /// Whether weights have one scale, in place of one for each channel.
    pub per_tensor: bool,
    /// The same for fully-connected layers alone.
    pub per_tensor_dense: bool,
    /// Whether biases in 16x8 are `int32`, in place of `int64`.
    pub int32_bias: bool,
    /// How many `int4` weights share a scale, in place of a whole channel.
    pub block_size: Option<usize>,
}

impl Options {
    /// Whether any layer is to be quantized.
    pub fn quantizes(&self) -> bool {
        self.recipe.modes().any(|mode| mode != Mode::Float)
    }

    /// Whether any activation is to be quantized.
    pub fn quantizes_activations(&self) -> bool {
        self.recipe.modes().any(|mode| mode.integers().is_some())
    }

    /// Whether candidates are to be tried on samples.
    pub fn searches(&self) -> bool {
        self.effort == Effort::High || self.min_sqnr.is_some()
    }

    /// Refuses an option that would have no effect.
    pub fn check(&self) -> Result<(), String> {
        let uses = |modes: &[Mode]| self.recipe.modes().any(|mode| modes.contains(&mode));
        let (integers, rounded) = ("int8 or 16x8", "dynamic, int4, int8 or 16x8");
        let rounds_weights = uses(&[Mode::Dynamic, Mode::Int4]) || self.quantizes_activations();
        let may_be_16x8 = uses(&[Mode::Int16]) || self.min_sqnr.is_some();
        let needs = [
            ("--io-type", self.input_type.or(self.output_type).is_some(), self.quantizes_activations(), integers),
            ("--integer-only", self.integer_only, self.recipe.mode.integers().is_some(), integers),
            ("--min-sqnr", self.min_sqnr.is_some(), self.recipe.mode.integers().is_some(), integers),
            ("a recipe's `inputs`", self.recipe.inputs.is_some(), self.quantizes_activations(), integers),
            ("--effort high", self.effort == Effort::High, rounds_weights, rounded),
            ("--per-tensor", self.per_tensor, rounds_weights, rounded),
            ("--per-tensor-dense", self.per_tensor_dense, rounds_weights, rounded),
            ("--int32-bias", self.int32_bias, may_be_16x8, "16x8"),
            ("--block-size", self.block_size.is_some(), uses(&[Mode::Int4]), "int4"),
        ];
        if let Some((option, .., modes)) = needs.iter().find(|&&(_, is_set, applies, _)| is_set && !applies) {
            return Err(format!("{option} applies only with `--quantize` {modes}"));
        }
        let is_edge = |dtype| matches!(dtype, DType::I8 | DType::U8 | DType::I16);
        if let Some(dtype) = [self.input_type, self.output_type].into_iter().flatten().find(|&dtype| !is_edge(dtype)) {
            Err(format!("inputs and outputs can be int8, uint8, int16 or float, but not {dtype}"))
        } else if (self.per_tensor || self.per_tensor_dense) && self.block_size.is_some() {
            Err("`--block-size` contradicts one scale for each tensor; give one of the two".into())
        } else if self.block_size.is_some_and(|size| size == 0 || size % 32 != 0) {
            Err("--block-size must be a multiple of 32, as LiteRT needs".into())
        } else if self.min_sqnr.is_some_and(|db| !db.is_finite()) {
            Err("--min-sqnr must be a number of dB".into())
        } else {
            Ok(())
        }
    }
}
