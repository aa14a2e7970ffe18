//! How close one output stays to a reference, over many calls.

use tensmith_ir::{DType, ElementType, Tensor};

/// The sums that an output's signal-to-noise ratio and top-1 agreement are made of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fidelity {
    signal: f64,
    noise: f64,
    /// How many rows of scores there were, and in how many the greatest was at the same place.
    rows: u64,
    agreeing_rows: u64,
    /// Whether some result was not rows of scores.
    lacks_scores: bool,
}

impl Fidelity {
    /// The SQNR of equal results, in dB, so that it stays a number.
    pub const EXACT: f64 = 200.0;

    /// Counts one call. Each tensor comes with its element type, by which quantized integers are read as real numbers.
    ///
    /// A result of another shape, or of other strings, counts as all noise. Where the reference is not finite nothing
    /// counts, and where only the result is not, the noise is infinite.
    pub fn add(&mut self, expected: (&Tensor, &ElementType), found: (&Tensor, &ElementType)) {
        let is_real = expected.0.dtype().is_float() || expected.1.quantized().is_some();
        let shape = expected.0.shape();
        let (Some(wanted), Some(got), true) = (reals(expected), reals(found), shape == found.0.shape()) else {
            let energy = reals(expected).map_or(1.0, |values| energy(&values).max(f64::MIN_POSITIVE));
            self.signal += energy;
            self.noise += if expected.0 == found.0 { 0.0 } else { energy };
            self.lacks_scores = true;
            return;
        };
        for (wanted, got) in wanted.iter().zip(&got).filter(|(wanted, _)| wanted.is_finite()) {
            self.signal += wanted * wanted;
            self.noise += if got.is_nan() { f64::INFINITY } else { (wanted - got).powi(2) };
        }
        match shape {
            // A batch of vectors, as a classifier gives, perhaps with the axes that pooling left.
            [_, between @ .., classes @ (2..)] if is_real && between.iter().all(|&size| size == 1) => {
                let rows = wanted.chunks(*classes).zip(got.chunks(*classes));
                self.rows += rows.len() as u64;
                self.agreeing_rows +=
                    rows.filter(|(wanted, got)| wanted[top(wanted)] == wanted[top(got)]).count() as u64;
            }
            _ => self.lacks_scores = true,
        }
    }

    /// Counts the calls that `other` has counted.
    pub fn merge(&mut self, other: &Self) {
        self.signal += other.signal;
        self.noise += other.noise;
        self.rows += other.rows;
        self.agreeing_rows += other.agreeing_rows;
        self.lacks_scores |= other.lacks_scores;
    }

    /// The reference's energy over the error's, in dB, from -200 up to 200 for equal results.
    pub fn sqnr(&self) -> f64 {
        decibels(self.signal, self.noise)
    }

    /// The share of rows whose greatest score is at the reference's, if the output is one vector for each sample.
    pub fn top1(&self) -> Option<f64> {
        (self.rows > 0 && !self.lacks_scores).then(|| self.agreeing_rows as f64 / self.rows as f64)
    }
}

/// A ratio of energies in dB, within [`Fidelity::EXACT`] either way.
pub fn decibels(signal: f64, noise: f64) -> f64 {
    let limit = Fidelity::EXACT;
    if noise == 0.0 { limit } else { (10.0 * (signal / noise).log10()).clamp(-limit, limit) }
}

/// The numbers that a tensor stands for, unless it is strings. A complex number is two.
pub fn reals((tensor, element): (&Tensor, &ElementType)) -> Option<Vec<f64>> {
    match tensor.dtype() {
        DType::String => None,
        _ => Some(tensmith_ops::expressed(tensor, element).ok()?.to_parts()),
    }
}

fn energy(values: &[f64]) -> f64 {
    values.iter().filter(|value| value.is_finite()).map(|value| value * value).sum()
}

/// The place of the first of the greatest scores.
fn top(scores: &[f64]) -> usize {
    (1..scores.len()).fold(0, |best, at| if scores[at] > scores[best] { at } else { best })
}
