//! Quantization: from a legal float module to one that keeps its weights, or also computes, in integers.
//!
//! One quantizer serves calibration, trained ranges and mixed precision. It gives each op a mode (`modes`, `fragile`),
//! evens out the ranges of channels (`equalize`), finds the range that matters of each tensor (`cares`), ties tensors
//! that must share a grid and chooses the grids (`grids`, `clip`), rounds the weights (`weights`), and rewrites the
//! module (`materialize`, `edges`). The searches (`search`) repeat that with other settings.

mod cares;
mod clip;
mod draft;
mod edges;
mod equalize;
mod flow;
mod fragile;
mod grids;
mod interval;
mod materialize;
mod modes;
mod options;
mod pixel_pairs;
mod prepare;
mod product;
mod recipe;
mod report;
mod search;
mod statistics;
mod trained;
mod weights;

use tensmith_ir::{Diagnostic, Function, Module, Tensor};
use tensmith_runtime::RunError;
use tensmith_target::Target;

pub use self::options::{Effort, Mode, Options};
pub use self::prepare::{prepare, separate_cells};
pub use self::recipe::{Recipe, Rule};
pub use self::report::{Reason, Report, WideLayer};
pub use self::statistics::Statistics;
pub use self::trained::{has_trained_ranges, keep_trained_ranges};

/// The least magnitude that models mask scores with.
pub const SMALLEST_MASK: f64 = 9e3;

/// The result of quantizing.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a model was not quantized.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    /// An option does not fit the model.
    #[error("{0}")]
    Usage(String),
    /// The ops that would compute in floats, where none may.
    #[error("{} ops have no integer form", .0.len())]
    NotInteger(Vec<Diagnostic>),
    #[error("the model does not run on calibration sample {index}: {cause}")]
    Sample { index: usize, cause: RunError },
    #[error(transparent)]
    Run(#[from] RunError),
    /// What the caller's [`Samples`] or [`Judge`] failed with.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

/// Calls of a model, in any order and from any thread.
pub trait Samples: Sync {
    /// How many there are.
    fn count(&self) -> usize;
    /// One's function and inputs.
    fn get(&self, index: usize) -> Result<(Function, Vec<Tensor>)>;
}

/// Gives the SQNR of a candidate's worst output in dB, on samples that it was not calibrated on.
pub type Judge<'a> = dyn Fn(&Module) -> Result<f64> + Sync + 'a;

/// What a module is quantized with.
#[derive(Clone, Copy)]
pub struct Quantizer<'a> {
    /// Whose kernels the result must run on.
    pub target: &'a Target,
    /// What is asked for.
    pub options: &'a Options,
    /// Without them, only activations with trained ranges are quantized.
    pub statistics: Option<&'a Statistics>,
    /// Those behind the statistics, which high effort rounds the weights for.
    pub samples: Option<&'a dyn Samples>,
    /// High effort and a least SQNR need one.
    pub judge: Option<&'a Judge<'a>>,
}

impl Quantizer<'_> {
    /// Quantizes a [prepared](prepare) module. What that leaves dead is still in it.
    pub fn run(&self, module: &Module) -> Result<(Module, Report)> {
        self.options.recipe.check(module).map_err(Error::Usage)?;
        let spreads = self.statistics.map(|statistics| statistics.spreads(module)).transpose()?.unwrap_or_default();
        let draft = draft::Draft::new(module.clone(), spreads, self.target, self.options);
        match self.judge {
            Some(judge) => search::search(draft, self.samples, judge),
            None => draft.equalized().quantize(None),
        }
    }
}
