//! Rounds one constant, some rows at a time.

use std::ops::Range;
use std::sync::Arc;

use half::f16;
use half::slice::HalfFloatSliceExt;
use ndarray::{ArrayView2, aview1};
use rayon::prelude::*;
use tensmith_ir::{Blocks, DType, ElementType, OpId, QuantType, Tensor};

use super::Narrowed;
use super::covariance::Covariance;
use super::feedback::Feedback;
use super::plan::{Form, Format, Job, Reader, Sharing};
use super::steps::{best_step, levels, peak, trained_steps};
use crate::interval::{Interval, PIECE, low_byte, narrowed, nearest, step, symmetric_type};
use crate::product::by_rows;

/// With a measured covariance, rows are the lanes of a matrix product, which needs at least so many.
const LEAST_LANES: usize = 128;

/// The narrowed weights for each reader of a job, unless some are not finite.
pub fn narrow(job: &Job, covariance: Option<Covariance>) -> Option<Vec<((OpId, u32), Narrowed)>> {
    let Format { storage, axis, .. } = job.format;
    let (stored, element, shortfalls, leaves_trained_grid) = if storage == DType::F16 {
        (
            narrowed(&job.weights, |wide, halves: &mut [f16]| halves.convert_from_f32_slice(wide)),
            storage.into(),
            Vec::new(),
            false,
        )
    } else {
        let rounding = Rounding::new(job, covariance);
        let (levels, Rounded { steps, shortfalls }) = rounding.all_rows()?;
        let mut order: Vec<usize> = (0..job.weights.shape().len()).collect();
        order[..=axis].rotate_left(1);
        (levels.permuted(&order), rounding.element(&steps), shortfalls, rounding.leaves_trained_grid)
    };
    let for_reader = |(index, reader): (usize, &Reader)| {
        let is_known = reader.means.is_some() && reader.corrects_bias;
        let shortfall = is_known.then(|| shortfalls.iter().skip(index).step_by(job.readers.len()).copied().collect());
        let (stored, element) = (stored.clone(), element.clone());
        (
            (reader.at.op, reader.at.operand),
            Narrowed { stored, element, form: reader.form, shortfall, leaves_trained_grid },
        )
    };
    Some(job.readers.iter().enumerate().map(for_reader).collect())
}

struct Rounding<'a> {
    job: &'a Job,
    rows: Tensor,
    /// The step of each row or of all, where that does not follow from the row itself.
    given_steps: Vec<f32>,
    method: Method,
    leaves_trained_grid: bool,
}

enum Method {
    Nearest,
    /// Errors cancel among the taps of each input channel.
    AmongTaps(Feedback),
    /// Errors cancel among all columns of a row, by its group's covariance.
    Measured(Vec<Feedback>),
}

/// What comes with the levels of some rows.
struct Rounded {
    /// For each row, or each block of each.
    steps: Vec<f32>,
    /// For each row, and each reader.
    shortfalls: Vec<f32>,
}

impl<'a> Rounding<'a> {
    fn new(job: &'a Job, covariance: Option<Covariance>) -> Self {
        let (Format { storage, axis, sharing }, greatest) = (job.format, levels(job.format.storage).1);
        let (rows, reader) = (by_rows(&job.weights, axis), &job.readers[0]);
        let trained = trained_steps(&rows, job.is_of_trained_model);
        let is_trained = trained.is_some();
        let kept = trained.filter(|trained| match sharing {
            Sharing::Tensor => trained.reach <= greatest && trained.steps.len() == 1,
            Sharing::Row => trained.reach <= greatest,
            Sharing::Block(_) => false,
        });
        let windows = reader.product.as_ref().filter(|product| product.taps > 1).and_then(|product| product.windows);
        let method = match (covariance.filter(|covariance| covariance.patches > 0), windows) {
            _ if kept.is_some() => Method::Nearest,
            (Some(Covariance { groups, patches }), _) => {
                // With few patches for each column, much of what seems correlated is chance.
                let damping = 0.01 + 0.5 * groups[0].nrows() as f32 / patches as f32;
                Method::Measured(groups.into_iter().map(|sums| Feedback::new(sums.view(), damping)).collect())
            }
            (None, Some(windows)) => {
                let (size, dilation) = (windows.map(|it| it.size as usize), windows.map(|it| it.dilation));
                Method::AmongTaps(Feedback::among_taps(size, dilation, reader.correlation))
            }
            _ => Method::Nearest,
        };
        let leaves_trained_grid = is_trained && kept.is_none();
        let mut given_steps = kept.map(|trained| trained.steps).unwrap_or_default();
        if given_steps.is_empty() && sharing == Sharing::Tensor {
            given_steps.push(match storage {
                DType::I4 => best_step(&rows.values(), storage),
                _ => step(Interval::of(&rows).reach(), greatest),
            });
        }
        if let [whole] = &mut given_steps[..] {
            *whole =
                job.readers.iter().flat_map(|reader| &reader.least_steps).fold(*whole, |step, &least| step.max(least));
        }
        Self { job, rows, given_steps, method, leaves_trained_grid }
    }

    fn row_len(&self) -> usize {
        self.rows.count() / self.rows.shape()[0]
    }

    /// How many weights of a row share a step.
    fn run(&self) -> usize {
        if let Sharing::Block(size) = self.job.format.sharing { size } else { self.row_len() }
    }

    fn element(&self, steps: &[f32]) -> ElementType {
        let Format { storage, axis, sharing } = self.job.format;
        let (least, greatest) = levels(storage);
        let mut quant = match sharing {
            Sharing::Tensor => symmetric_type(storage, &steps[..1], None),
            // Weights that were trained with one scale keep it.
            Sharing::Row if self.given_steps.len() == 1 && self.job.readers[0].form == Form::Integer => {
                symmetric_type(storage, &steps[..1], None)
            }
            Sharing::Row => symmetric_type(storage, steps, Some(axis)),
            Sharing::Block(size) => {
                let blocks = Blocks { size, per_row: self.row_len() / size };
                QuantType::blockwise(storage, blocks, steps.iter().map(|&step| step.into()).collect())
            }
        };
        quant.range = (least as i64, greatest as i64);
        ElementType::Quantized(Arc::new(quant))
    }

    fn all_rows(&self) -> Option<(Tensor, Rounded)> {
        let (count, fitting) = (self.rows.shape()[0], PIECE.div_ceil(self.row_len()));
        let (group_len, piece_len) = match &self.method {
            Method::Measured(groups) => (count / groups.len(), fitting.max(LEAST_LANES)),
            _ => (count, fitting),
        };
        let pieces_of = |first: usize| {
            (first..first + group_len).step_by(piece_len).map(move |at| at..(at + piece_len).min(first + group_len))
        };
        let mut pieces = None;
        let levels = Tensor::weights(self.job.format.storage, self.rows.shape(), |mut rest| {
            let with_room = |rows: Range<usize>| (rest.split_off_mut(..rows.len() * self.row_len()), rows);
            let parts = Vec::from_iter((0..count).step_by(group_len).flat_map(pieces_of).map(with_room));
            pieces = parts.into_par_iter().map(|(out, rows)| self.some_rows(rows.start, rows.len(), out?)).collect();
        });
        let pieces: Vec<Rounded> = pieces?;
        let steps = pieces.iter().flat_map(|piece| &piece.steps).copied().collect();
        Some((levels, Rounded { steps, shortfalls: pieces.into_iter().flat_map(|piece| piece.shortfalls).collect() }))
    }

    fn some_rows(&self, first: usize, count: usize, out: &mut [u8]) -> Option<Rounded> {
        let (piece, len, run) = (self.rows.sliced(0, first, count, 1), self.row_len(), self.run());
        let weights = piece.values::<f32>();
        peak(&weights).is_finite().then_some(())?;
        let steps: Vec<f32> =
            weights.chunks(run).enumerate().map(|(at, run)| self.step(first + at * run.len() / len, run)).collect();
        let rounded = self.on_levels(first, &weights, &steps);
        for ((out, run), step) in out.chunks_mut(run).zip(rounded.chunks(run)).zip(&steps) {
            out.iter_mut().zip(run).for_each(|(level, weight)| *level = low_byte(weight * step.recip()));
        }
        let mut shortfalls = Vec::new();
        for (row, (original, rounded)) in (first..).zip(weights.chunks(len).zip(rounded.chunks(len))) {
            shortfalls.extend(self.job.readers.iter().map(|reader| shortfall(reader, row, original, rounded)));
        }
        Some(Rounded { steps, shortfalls })
    }

    /// The `weights` of the rows from `first` on, each as a multiple of its step.
    fn on_levels(&self, first: usize, weights: &[f32], steps: &[f32]) -> Vec<f32> {
        let (len, run, (least, greatest)) = (self.row_len(), self.run(), levels(self.job.format.storage));
        // Unlike `clamp`, this has no assertion to keep it from vectorizing.
        let within = |x: f32| {
            if x < least {
                least
            } else if x > greatest {
                greatest
            } else {
                x
            }
        };
        let on_level = |weight: f32, step: f32| nearest(within(weight / step)) * step;
        let round = |weights: &mut [f32], step: f32| weights.iter_mut().for_each(|it| *it = on_level(*it, step));
        let mut rounded = weights.to_vec();
        match &self.method {
            Method::Nearest => rounded.chunks_mut(run).zip(steps).for_each(|(run, &step)| round(run, step)),
            Method::AmongTaps(feedback) => {
                for (row, &step) in rounded.chunks_mut(len).zip(steps) {
                    feedback.round(row, |_, tap| round(tap, step));
                }
            }
            Method::Measured(groups) => {
                let mut columns = transposed(weights, len);
                groups[first * groups.len() / self.rows.shape()[0]].round(&mut columns, |column, lanes| {
                    let steps = steps.iter().skip(column / run).step_by(len / run);
                    lanes.iter_mut().zip(steps).for_each(|(weight, &step)| *weight = on_level(*weight, step));
                });
                rounded = transposed(&columns, weights.len() / len);
            }
        }
        rounded
    }

    /// The step for some weights of a row.
    fn step(&self, row: usize, weights: &[f32]) -> f32 {
        let of_row = |steps: &[f32]| steps.get(row % steps.len().max(1)).copied();
        let own = of_row(&self.given_steps).unwrap_or_else(|| best_step(weights, self.job.format.storage));
        match self.job.format.sharing {
            Sharing::Block(_) => f16::from_f32(own).clamp(f16::MIN_POSITIVE_SUBNORMAL, f16::MAX).to_f32(),
            _ => self.job.readers.iter().filter_map(|reader| of_row(&reader.least_steps)).fold(own, f32::max),
        }
    }
}

fn transposed(rows: &[f32], row_len: usize) -> Vec<f32> {
    let matrix = ArrayView2::from_shape((rows.len() / row_len, row_len), rows).expect("rows are whole");
    matrix.t().iter().copied().collect()
}

/// What rounding one row takes from a reader's result on average, or 0 if that is not known.
fn shortfall(reader: &Reader, row: usize, original: &[f32], rounded: &[f32]) -> f32 {
    let (Some(product), Some(means)) = (&reader.product, &reader.means) else { return 0.0 };
    let errors = aview1(original).to_owned() - aview1(rounded);
    errors.dot(&aview1(&means[product.group_of(row) * original.len()..][..original.len()]))
}
