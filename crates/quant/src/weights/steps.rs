//! The size of a step for some weights.

use tensmith_ir::{DType, Tensor};

use crate::interval::{limits, nearest, step};

/// How far from a level, in steps, a trained weight may lie after its layer's scales are folded into it.
const ON_GRID: f32 = 2e-3;
/// The shares of the greatest weight that an `int4` range is tried at.
const SHARES: [f32; 8] = [1.0, 0.93, 0.86, 0.79, 0.72, 0.65, 0.58, 0.5];

pub fn peak(weights: &[f32]) -> f32 {
    // The bits of magnitudes order as they do, and integers vectorize.
    f32::from_bits(weights.iter().fold(0, |peak, weight| peak.max(weight.abs().to_bits() as i32)) as u32)
}

/// The least and the greatest level. One more below zero would give the errors a mean, and LiteRT's `int8` kernels do
/// not take it.
pub fn levels(storage: DType) -> (f32, f32) {
    let greatest = limits(storage).1 as f32;
    (-greatest, greatest)
}

/// The step with the least error. With few levels, it pays to clip the greatest weights.
pub fn best_step(weights: &[f32], storage: DType) -> f32 {
    let (least, greatest) = levels(storage);
    let whole = step(peak(weights), greatest);
    if storage != DType::I4 {
        return whole;
    }
    let error = |step: f32| {
        let errors =
            weights.iter().map(|weight| weight / step).map(|steps| steps - nearest(steps.clamp(least, greatest)));
        errors.map(|error| error * error).sum::<f32>() * step * step
    };
    let tried = SHARES.map(|share| (share * whole, error(share * whole)));
    tried.into_iter().fold(tried[0], |best, next| if next.1 < best.1 { next } else { best }).0
}

/// The grid that training with quantization left weights on.
pub struct Trained {
    /// One for each row, or one for all.
    pub steps: Vec<f32>,
    /// The greatest magnitude, in steps.
    pub reach: f32,
}

/// The grid of up to 256 levels that all rows lie on, if there is one. It outlasts the folding of a batch norm.
/// One `is_likely` in a model whose activations were trained so.
pub fn trained_steps(rows: &Tensor, is_likely: bool) -> Option<Trained> {
    let fits =
        |row: &[f32], step: f32| row.iter().all(|weight| (weight / step - nearest(weight / step)).abs() < ON_GRID);
    let coarsest = |row: &[f32]| {
        let peak = peak(row);
        (1..=255).map(|reach| (step(peak, reach as f32), reach as f32)).find(|&(step, _)| fits(row, step))
    };
    // Most weights are not trained so, and their first rows tell.
    let (count, len) = (rows.shape()[0], rows.count() / rows.shape()[0]);
    rows.sliced(0, 0, count.min(2), 1).values::<f32>().chunks(len).try_for_each(|row| coarsest(row).map(drop))?;
    let weights = rows.values::<f32>();
    let (steps, reaches): (Vec<f32>, Vec<f32>) = weights.chunks(len).map(coarsest).collect::<Option<_>>()?;
    let whole = coarsest(&weights).map(|(step, reach)| Trained { steps: vec![step], reach });
    let trained = whole.unwrap_or(Trained { steps, reach: reaches.into_iter().fold(0.0, f32::max) });
    // Any row of a few weights fits some grid, so that alone shows nothing.
    (trained.reach > 1.0 && (is_likely || len > 4 || (trained.steps.len() == 1 && weights.len() > 4)))
        .then_some(trained)
}
