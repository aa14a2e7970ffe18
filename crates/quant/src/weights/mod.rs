//! Narrowing weights: which get which type (`plan`), and the levels that they are rounded to (`round`, `feedback`).

mod covariance;
mod feedback;
mod plan;
mod round;
mod steps;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensmith_ir::{ElementType, OpId, Tensor};

use self::plan::Job;
pub use self::plan::{Form, most_bias_steps};
pub use self::steps::{peak, trained_steps};
use crate::draft::Draft;
use crate::grids::Grids;
use crate::modes::Modes;
use crate::{Error, Result, Samples};

/// The narrowed constants, by the op and the operand that read them.
#[derive(Default)]
pub struct Weights(FxHashMap<(OpId, u32), Narrowed>);

#[derive(Clone)]
pub struct Narrowed {
    pub stored: Tensor,
    pub element: ElementType,
    pub form: Form,
    /// What rounding takes from each of a product's results on average, if that is known.
    pub shortfall: Option<Vec<f32>>,
    /// Whether training left them on levels that their type does not have.
    pub leaves_trained_grid: bool,
}

impl Weights {
    pub fn get(&self, op: OpId, operand: u32) -> Option<&Narrowed> {
        self.0.get(&(op, operand))
    }

    /// The steps of integer weights: one for each channel, or one for all.
    pub fn steps(&self, op: OpId, operand: u32) -> &[f64] {
        self.get(op, operand).and_then(|narrowed| narrowed.element.quantized()).map_or(&[], |quant| &quant.scales)
    }

    pub fn all(&self) -> impl Iterator<Item = &Narrowed> {
        self.0.values()
    }

    pub fn coarsest_step(&self, product: OpId) -> f32 {
        self.steps(product, 1).iter().copied().fold(0.0, f64::max) as f32
    }
}

/// With `samples`, each product's weights are rounded so that their errors cancel on those.
pub fn round_all(draft: &Draft, modes: &Modes, grids: &Grids, samples: Option<&dyn Samples>) -> Result<Weights> {
    let jobs = plan::jobs(draft, modes, grids);
    let mut weights = Weights::default();
    for batch in samples.map_or(vec![&jobs[..]], |_| covariance::batches(&jobs)) {
        let covariances = match samples {
            Some(samples) => covariance::measure(&draft.module, batch, samples)?,
            None => vec![None; batch.len()],
        };
        let narrow =
            |(job, covariances): (&Job, _)| round::narrow(job, covariances).ok_or_else(|| not_finite(draft, job));
        let narrowed: Vec<_> = batch.par_iter().zip(covariances).with_max_len(1).map(narrow).collect();
        for of_job in narrowed {
            weights.0.extend(of_job?);
        }
    }
    Ok(weights)
}

fn not_finite(draft: &Draft, job: &Job) -> Error {
    Error::Usage(format!(
        "the weights of {} hold NaN or an infinity, which no integer stands for; check its training, or give it \
         `mode = \"float\"` in a recipe",
        draft.module[job.readers[0].at.op].location()
    ))
}
