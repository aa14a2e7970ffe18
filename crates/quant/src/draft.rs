//! A float module with all that is known of it, and the steps that quantize it.

use rustc_hash::FxHashMap;
use tensmith_ir::{Module, OpId, Value};
use tensmith_target::Target;

use crate::flow::{Flow, NodeId};
use crate::grids::Grids;
use crate::interval::Interval;
use crate::modes::Modes;
use crate::report::Report;
use crate::statistics::Spreads;
use crate::{Options, Reason, Recipe, Result, Samples, edges, equalize, fragile, materialize, pixel_pairs, weights};

#[derive(Clone)]
pub struct Draft<'a> {
    pub module: Module,
    pub flow: Flow,
    pub spreads: Spreads,
    pub target: &'a Target,
    pub options: &'a Options,
    /// That of the options, or one that a search tries.
    pub recipe: Recipe,
    pub tuning: Tuning,
    /// The ops that are to be wide whatever their ranges now are, since equalization has counted on it.
    pub widened: FxHashMap<OpId, Reason>,
}

/// The settings of which none is best for every model. The defaults are what does well on most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    /// The noise, as a share of the signal, that stretching channels must take away: it leaves them less room for
    /// inputs unlike the samples.
    pub stretch_cost: f32,
    /// How much worse an error from clipping is than one from rounding: it does not average out.
    pub clip_penalty: f32,
    /// Whether biases make up for the mean error of the weights.
    pub corrects_bias: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { stretch_cost: 3e-3, clip_penalty: 30.0, corrects_bias: true }
    }
}

impl<'a> Draft<'a> {
    pub fn new(module: Module, spreads: Spreads, target: &'a Target, options: &'a Options) -> Self {
        let (flow, tuning, widened) = (Flow::new(&module, target), Tuning::default(), FxHashMap::default());
        Self { module, flow, spreads, target, options, recipe: options.recipe.clone(), tuning, widened }
    }

    /// This draft once its module has been edited.
    pub fn with_new_flow(self) -> Self {
        Self { flow: Flow::new(&self.module, self.target), ..self }
    }

    /// The same model with the ranges of its channels evened out, where its recipe has integers.
    pub fn equalized(&self) -> Self {
        let equalized = equalize::equalize(self);
        let obstacles = fragile::obstacles(&equalized, &Modes::new(&equalized));
        if obstacles.is_empty() {
            return equalized;
        }
        let widened = obstacles.into_iter().map(|op| (op, Reason::Outliers)).collect();
        equalize::equalize(&Self { widened, ..self.clone() })
    }

    /// With `samples`, the weights are rounded so that their errors cancel on those.
    pub fn quantize(&self, samples: Option<&dyn Samples>) -> Result<(Module, Report)> {
        let mut modes = Modes::new(self);
        loop {
            let mut grids = Grids::solve(self, &modes);
            if fragile::widen_ruined(self, &grids, &mut modes) {
                continue;
            } else if self.options.integer_only {
                modes.require_integers(self)?;
            }
            let weights = weights::round_all(self, &modes, &grids, samples)?;
            grids.keep_ratios(self, &modes, &weights);
            let mut module = materialize::materialize(self, &modes, &grids, &weights);
            if !fragile::widen_misfits(self, &module, &mut modes) {
                edges::retype(&mut module, self)?;
                // Other runtimes have kernels of their own, and trained weights keep their shape.
                if self.target.is_litert() && !self.options.integer_only && !self.flow.is_trained() {
                    pixel_pairs::pair_pixels(&mut module);
                }
                return Ok((module, Report::new(self, &modes, &weights)));
            }
        }
    }

    /// The range of a constant, or the one that calibration saw.
    pub fn range(&self, value: Value) -> Option<Interval> {
        self.module.constant(value).map(Interval::of).or_else(|| Some(self.spreads.get(&value)?.range()))
    }

    pub fn is_product(&self, id: NodeId) -> bool {
        self.flow[id].is_product(&self.module)
    }

    /// The multiplications of a node's op.
    pub fn work(&self, id: NodeId) -> f64 {
        tensmith_ops::multiply_adds(&self.module, self.flow[id].op) as f64
    }
}
