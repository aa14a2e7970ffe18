//! Softmax over the innermost axis.

use crate::context::split;
use crate::vector::{Arithmetic, Kernel, Unrolled, Vector, inlined};
use crate::{Context, math};

/// Computes `exp(beta * x)` for each element, scaled so that each row of `row_len` sums to one.
pub fn softmax(cx: Context, input: &[f32], row_len: usize, beta: f32, output: &mut [f32]) {
    assert!(input.len() == output.len() && input.len().is_multiple_of(row_len), "input length");
    cx.for_each_rows(output, row_len, 4 * input.len(), &|first, output| {
        let (input, rows) = (input[first * row_len..].as_ptr(), output.len() / row_len);
        cx.isa.run(Softmax { input, rows, len: row_len, strides: [row_len; 2], beta, output: output.as_mut_ptr() });
    });
}

/// Each stage of a row ends in a long chain. Taking so many floats through one stage at a time lets those overlap.
const GROUP_LEN: usize = 2048;
const MAX_GROUP_ROWS: usize = 8;

/// Rows that are not empty. It may read them at `input`, and it alone uses those at `output`.
pub(crate) struct Softmax {
    pub input: *const f32,
    pub rows: usize,
    pub len: usize,
    /// Between the rows of the input, and between those of the output.
    pub strides: [usize; 2],
    pub beta: f32,
    pub output: *mut f32,
}

impl Kernel for Softmax {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Softmax { len, beta, strides, .. } = self;
        // Moving a negative `beta`'s sign onto the input keeps the exponents at or below zero.
        let (sign, scale) = (V::splat(beta).sign_bit(), V::splat(beta).abs());
        let (wide, whole) = (Unrolled::<V>::LANES, len - len % Unrolled::<V>::LANES);
        for rows in split(0..self.rows, (GROUP_LEN / len).clamp(1, MAX_GROUP_ROWS)) {
            // Each row's maximum, and then its sum.
            let mut totals = [sign; MAX_GROUP_ROWS];
            // SAFETY: All accesses are to the `len` floats of these rows.
            unsafe {
                let input = inlined!(|row: usize, at: usize| self.input.add(row * strides[0] + at));
                let output = inlined!(|row: usize, at: usize| self.output.add(row * strides[1] + at));
                let signed = inlined!(|row, at| V::load_up_to(input(row, at), len - at).xor(sign));
                for (row, total) in rows.clone().zip(&mut totals) {
                    let mut maxima = Unrolled::splat(f32::NEG_INFINITY);
                    for at in (0..whole).step_by(wide) {
                        maxima = Unrolled::load(input(row, at)).xor(Unrolled([sign; _])).greater_or(maxima);
                    }
                    let Unrolled([a, b, c, d]) = maxima;
                    let mut max = a.greater_or(b).greater_or(c.greater_or(d));
                    for at in (whole..len).step_by(V::LANES) {
                        max = signed(row, at).fill_from(len - at, f32::NEG_INFINITY).greater_or(max);
                    }
                    *total = max.fold_lanes(inlined!(|a: V, b| a.greater_or(b)));
                }
                for (row, total) in rows.clone().zip(&mut totals) {
                    let (max, mut sum) = (*total, V::splat(0.0));
                    for at in (0..whole).step_by(wide) {
                        let shifted = Unrolled::load(input(row, at)).xor(Unrolled([sign; _])) - Unrolled([max; _]);
                        let powers @ Unrolled([a, b, c, d]) = math::exp_of_negative(shifted * Unrolled([scale; _]));
                        powers.store(output(row, at));
                        sum = sum + ((a + b) + (c + d));
                    }
                    for at in (whole..len).step_by(V::LANES) {
                        let power = math::exp_of_negative((signed(row, at) - max) * scale);
                        power.store_up_to(output(row, at), len - at);
                        sum = sum + power.fill_from(len - at, 0.0);
                    }
                    *total = sum;
                }
                for total in &mut totals[..rows.len()] {
                    *total = V::splat(1.0) / total.fold_lanes(inlined!(|a: V, b| a + b));
                }
                for (row, &share) in rows.zip(&totals) {
                    for at in (0..whole).step_by(wide) {
                        (Unrolled::load(output(row, at)) * Unrolled([share; _])).store(output(row, at));
                    }
                    for at in (whole..len).step_by(V::LANES) {
                        (V::load_up_to(output(row, at), len - at) * share).store_up_to(output(row, at), len - at);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_computes, for_each_seed};

    #[test]
    fn matches_scalar_loops() {
        for_each_seed(100, |rng| {
            let (rows, row_len, beta) = (rng.size(0..=200), rng.size(1..=100), rng.pick(&[1.0, 0.3, 200.0, -50.0]));
            let mut input = rng.floats_with_nan(rows * row_len);
            input.iter_mut().step_by(7).for_each(|masked| *masked = f32::NEG_INFINITY);
            let mut expected = Vec::new();
            for row in input.chunks(row_len) {
                let exponents = row.iter().map(|&x| f64::from(x) * f64::from(beta));
                let max = exponents.clone().fold(f64::NEG_INFINITY, f64::max);
                let powers = exponents.map(|exponent| (exponent - max).exp());
                let sum: f64 = powers.clone().sum();
                expected.extend(powers.map(|power| (power / sum) as f32));
            }
            assert_computes(&expected, 1e-6, |cx, output| softmax(cx, &input, row_len, beta, output));
        });
    }
}
