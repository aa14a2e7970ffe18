//! Measures how the inputs of each product's columns vary together.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, s};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensmith_ir::{Module, Tensor, Value};
use tensmith_ops::TransposeConv;
use tensmith_runtime::Session;

use super::plan::Job;
use crate::flow::has_state;
use crate::product::{Product, places, source};
use crate::{Error, Result, Samples};

/// The entries that are measured in one pass over the samples: 512 MB.
const MOST_ENTRIES: usize = 1 << 27;
/// A product with more columns than this is rounded without: the time grows with their cube.
const MOST_COLUMNS: usize = 8192;
/// So many patches for each column are enough, and so is this many in all.
const PATCHES_PER_COLUMN: usize = 8;
const LEAST_PATCHES: usize = 8192;
/// How many samples' tensors are kept at a time.
const SAMPLES_AT_A_TIME: usize = 8;
/// The triangle is summed in strips of this width.
const STRIP: usize = 256;

#[derive(Clone)]
pub struct Covariance {
    /// The lower triangle of each group's sums of products.
    pub groups: Vec<Array2<f32>>,
    pub patches: usize,
}

/// The one product that reads a job's weights, and the means of its inputs, if it is to be measured.
fn measured(job: &Job) -> Option<(&Product, &[f32])> {
    let [reader] = &job.readers[..] else { return None };
    reader.product.as_ref().filter(|product| product.columns() <= MOST_COLUMNS).zip(reader.means.as_deref())
}

/// Runs of jobs whose covariances fit in memory together.
pub fn batches(mut jobs: &[Job]) -> Vec<&[Job]> {
    let mut batches = Vec::new();
    while !jobs.is_empty() {
        let mut entries = 0;
        let fits = |job: &&Job| {
            entries += measured(job).map_or(0, |(product, _)| product.groups * product.columns().pow(2));
            entries <= MOST_ENTRIES
        };
        batches.extend(jobs.split_off(..jobs.iter().take_while(fits).count().max(1)));
    }
    batches
}

pub fn measure(module: &Module, jobs: &[Job], samples: &dyn Samples) -> Result<Vec<Option<Covariance>>> {
    let products: Vec<_> =
        jobs.iter().map(|job| measured(job).filter(|(it, _)| !module.is::<TransposeConv>(it.op))).collect();
    let blank = |(product, _): (&Product, _)| Covariance {
        groups: vec![Array2::zeros((product.columns(), product.columns())); product.groups],
        patches: 0,
    };
    let mut covariances: Vec<_> = products.iter().map(|product| product.map(blank)).collect();
    let first = Session::for_calls(module, 1, samples.count())?;
    let workers = if has_state(module) { 1 } else { rayon::current_num_threads().min(SAMPLES_AT_A_TIME) };
    let mut sessions: Vec<Session> = (0..workers).map(|_| first.fork()).collect();
    let indices: Vec<usize> = (0..samples.count()).collect();
    for indices in indices.chunks(SAMPLES_AT_A_TIME) {
        let run = |(session, indices): (&mut Session, &[usize])| {
            let mut seen: FxHashMap<Value, Vec<Tensor>> =
                products.iter().flatten().map(|(it, _)| (it.input, vec![])).collect();
            let mut keep = |value, shape: &[usize], floats: &[f32]| {
                seen.entry(value).and_modify(|views| views.push(Tensor::from_vec(shape, floats.to_vec())));
            };
            for &index in indices {
                let (function, inputs) = samples.get(index)?;
                session.run_watched(function, &inputs, &mut keep).map_err(|cause| Error::Sample { index, cause })?;
            }
            Ok(seen)
        };
        let shares = indices.par_chunks(indices.len().div_ceil(workers));
        let seen: Vec<_> = sessions.par_iter_mut().zip(shares).map(run).collect::<Result<_>>()?;
        covariances.par_iter_mut().zip(&products).with_max_len(1).for_each(|(covariance, product)| {
            let (Some(covariance), Some((product, means))) = (covariance, product) else { return };
            let views: Vec<&Tensor> = seen.iter().flat_map(|seen| &seen[&product.input]).collect();
            let wanted = (PATCHES_PER_COLUMN * product.columns()).max(LEAST_PATCHES) * indices.len() / samples.count();
            covariance.add(product, means, &views, wanted.div_ceil(views.len().max(1)).max(1));
        });
    }
    Ok(covariances)
}

impl Covariance {
    fn add(&mut self, product: &Product, means: &[f32], views: &[&Tensor], patches_per_view: usize) {
        let (columns, mut centered) = (product.columns(), Vec::new());
        for view in views {
            let start = centered.len();
            patches(product, view, patches_per_view, self.patches + start / means.len(), &mut centered);
            centered[start..].iter_mut().zip(means.iter().cycle()).for_each(|(x, mean)| *x -= mean);
        }
        let centered =
            Array2::from_shape_vec((centered.len() / means.len(), means.len()), centered).expect("rows are whole");
        for (group, sums) in self.groups.iter_mut().enumerate() {
            let inputs = centered.slice(s![.., group * columns..(group + 1) * columns]);
            for start in (0..columns).step_by(STRIP) {
                let strip = start..columns.min(start + STRIP);
                let (below, strip_inputs) = (inputs.slice(s![.., start..]), inputs.slice(s![.., strip.clone()]));
                general_mat_mul(1.0, &below.t(), &strip_inputs, 1.0, &mut sums.slice_mut(s![start.., strip]));
            }
        }
        self.patches += centered.nrows();
    }
}

/// Appends what the columns of each group are multiplied by, at up to `wanted` places, which `phase` shifts.
fn patches(product: &Product, input: &Tensor, wanted: usize, phase: usize, out: &mut Vec<f32>) {
    let (values, depth) = (input.values::<f32>(), product.depth);
    let picks = |count: usize| {
        // An odd stride does not keep to one column of the image.
        let stride = (count / wanted) | 1;
        (phase % stride..count).step_by(stride)
    };
    let (Some([y, x]), &[batch, height, width, channels]) = (product.windows, input.shape()) else {
        return picks(values.len() / depth).for_each(|row| out.extend_from_slice(&values[row * depth..][..depth]));
    };
    let (rows, columns) = (places(y, height as i64) as usize, places(x, width as i64) as usize);
    for place in picks(batch * rows * columns) {
        let (image, row, column) = (place / columns / rows, (place / columns % rows) as i64, (place % columns) as i64);
        let pixel = |tap: i64| {
            let at = source(y, height as i64, row, tap / x.size).zip(source(x, width as i64, column, tap % x.size));
            at.map(|(row, column)| &values[((image * height + row) * width + column) * channels..][..channels])
        };
        let pixels: Vec<_> = (0..y.size * x.size).map(pixel).collect();
        for (group, pixel) in (0..product.groups).flat_map(|group| pixels.iter().map(move |pixel| (group, pixel))) {
            match pixel {
                Some(pixel) => out.extend_from_slice(&pixel[group * depth..][..depth]),
                None => out.resize(out.len() + depth, 0.0),
            }
        }
    }
}
