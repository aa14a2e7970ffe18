//! Error-compensated rounding. Inputs are correlated, so weights that are yet to be rounded can make up for the errors
//! of those that have been. With the inputs' covariance as `L Lᵀ`, the noise of errors `e` is `|e L|²`. Going from the
//! last column to the first, each weight can cancel one of its terms.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, s};

/// So many columns are handled one by one, and what lies beyond them by a matrix product.
const BLOCK: usize = 64;

pub struct Feedback {
    /// `L`, of which only the lower triangle means anything.
    factor: Array2<f32>,
    /// The column of the weights that each of its own stands for.
    order: Vec<usize>,
}

impl Feedback {
    /// From the lower triangle of a covariance. `damping` is the share of it that may be noise in its estimate.
    pub fn new(covariance: ArrayView2<f32>, damping: f32) -> Self {
        let (size, variances) = (covariance.nrows(), covariance.diag());
        let mut order: Vec<usize> = (0..size).collect();
        // The columns that matter most go first, while the most are left to make up for them.
        order.sort_by(|&a, &b| variances[a].total_cmp(&variances[b]));
        let mean = (variances.sum() / size as f32).max(f32::MIN_POSITIVE);
        let mut factor = Array2::from_shape_fn((size, size), |(row, column)| {
            let (a, b) = (order[row], order[column]);
            let entry = covariance[(a.max(b), a.min(b))] / mean;
            if a == b { entry * (1.0 + damping) + 1e-3 } else { entry }
        });
        cholesky(factor.view_mut());
        Self { factor, order }
    }

    /// For the taps of a window over an image whose neighbouring pixels have this correlation.
    pub fn among_taps([height, width]: [usize; 2], dilation: [i64; 2], correlation: f32) -> Self {
        let covariance = Array2::from_shape_fn((height * width, height * width), |(a, b)| {
            let [down, across] = [(a / width).abs_diff(b / width), (a % width).abs_diff(b % width)];
            correlation.powf((down as f32 * dilation[0] as f32).hypot(across as f32 * dilation[1] as f32))
        });
        Self::new(covariance.view(), 0.02)
    }

    /// Rounds weights that lie column by column. `round` is given a column's index, and rounds its weights in place.
    pub fn round(&self, weights: &mut [f32], round: impl Fn(usize, &mut [f32])) {
        let (size, lanes) = (self.order.len(), weights.len() / self.order.len());
        let mut errors = Array2::<f32>::zeros((size, lanes));
        for start in (0..size).step_by(BLOCK).rev() {
            let end = size.min(start + BLOCK);
            // Until its column is rounded, an entry gathers what the others feed back to it.
            let (mut block, done) = errors.multi_slice_mut((s![start..end, ..], s![end.., ..]));
            if end < size {
                general_mat_mul(1.0, &self.factor.slice(s![end.., start..end]).t(), &done, 0.0, &mut block);
            }
            let block = block.into_slice().expect("whole rows lie side by side");
            for at in (start..end).rev() {
                let (pending, own) = block[..(at + 1 - start) * lanes].split_at_mut((at - start) * lanes);
                let (column, gain) = (&mut weights[self.order[at] * lanes..][..lanes], self.factor[(at, at)].recip());
                for (weight, own) in column.iter_mut().zip(&mut *own) {
                    // What was pruned stays zero.
                    (*weight, *own) = (if *weight == 0.0 { 0.0 } else { *weight + *own * gain }, *weight);
                }
                round(self.order[at], column);
                own.iter_mut().zip(&*column).for_each(|(original, rounded)| *original -= rounded);
                for (pending, &share) in pending.chunks_exact_mut(lanes).zip(self.factor.slice(s![at, start..at])) {
                    pending.iter_mut().zip(&*own).for_each(|(pending, error)| *pending += share * error);
                }
            }
        }
    }
}

/// Replaces the lower triangle of a positive definite matrix by its Cholesky factor.
fn cholesky(mut matrix: ArrayViewMut2<f32>) {
    let size = matrix.nrows();
    for start in (0..size).step_by(BLOCK) {
        let end = size.min(start + BLOCK);
        let (done, mut panel) = matrix.multi_slice_mut((s![start.., ..start], s![start.., start..end]));
        general_mat_mul(-1.0, &done, &done.slice(s![..end - start, ..]).t(), 1.0, &mut panel);
        for row in 0..size - start {
            for column in 0..(row + 1).min(end - start) {
                let rest =
                    panel[(row, column)] - panel.slice(s![row, ..column]).dot(&panel.slice(s![column, ..column]));
                panel[(row, column)] =
                    if row == column { rest.max(1e-6).sqrt() } else { rest / panel[(column, column)] };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn feedback_leaves_less_noise_than_the_nearest_levels() {
        let (mut random, size, lanes) = (fastrand::Rng::with_seed(1), 150, 20);
        let mut draw = |shape| Array2::from_shape_simple_fn(shape, || random.f32() - 0.5);
        let inputs = draw((400, 30)).dot(&draw((30, size))) + draw((400, size)) * 0.2;
        let weights = draw((size, lanes)) * 40.0;
        let noise = |rounded: &Array2<f32>| inputs.dot(&(rounded - &weights)).pow2().sum();
        let mut rounded = weights.clone();
        let round = |_, column: &mut [f32]| column.iter_mut().for_each(|weight| *weight = weight.round());
        Feedback::new(inputs.t().dot(&inputs).view(), 0.01).round(rounded.as_slice_mut().unwrap(), round);
        assert_eq!(rounded, rounded.round());
        assert!(noise(&rounded) < noise(&weights.round()) / 3.0);
    }
}
