//! Softmax over the innermost axis.

use crate::vector::{Arithmetic, Kernel, Unrolled, Vector, inlined};
use crate::{Context, math};

/// Computes `exp(beta * x)` for each element, scaled so that each row of `row_len` sums to one.
pub fn softmax(cx: Context, input: &[f32], row_len: usize, beta: f32, output: &mut [f32]) {
    assert!(input.len() == output.len() && input.len().is_multiple_of(row_len), "input length");
    cx.for_each_rows(output, row_len, 4 * input.len(), &|first, output| {
        for (input, output) in input[first * row_len..].chunks(row_len).zip(output.chunks_mut(row_len)) {
            cx.isa.run(Softmax { input: input.as_ptr(), len: row_len, beta, output: output.as_mut_ptr() });
        }
    });
}

/// One row, which is not empty. It may read `len` floats at `input`, and it alone uses those at `output`.
pub(crate) struct Softmax {
    pub input: *const f32,
    pub len: usize,
    pub beta: f32,
    pub output: *mut f32,
}

impl Kernel for Softmax {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Softmax { input, len, beta, output } = self;
        // Moving a negative `beta`'s sign onto the input keeps the exponents at or below zero.
        let (sign, scale) = (V::splat(beta).sign_bit(), V::splat(beta).abs());
        let whole = len - len % Unrolled::<V>::LANES;
        // SAFETY: All accesses are to the row's `len` floats.
        unsafe {
            let mut maxima = Unrolled::splat(f32::NEG_INFINITY);
            for at in (0..whole).step_by(Unrolled::<V>::LANES) {
                maxima = Unrolled::load(input.add(at)).xor(Unrolled([sign; _])).greater_or(maxima);
            }
            let Unrolled([a, b, c, d]) = maxima;
            let mut max = a.greater_or(b).greater_or(c.greater_or(d));
            let signed = inlined!(|at: usize| V::load_up_to(input.add(at), len - at).xor(sign));
            for at in (whole..len).step_by(V::LANES) {
                max = signed(at).fill_from(len - at, f32::NEG_INFINITY).greater_or(max);
            }
            max = max.fold_lanes(inlined!(|a: V, b| a.greater_or(b)));

            let mut sum = V::splat(0.0);
            for at in (0..whole).step_by(Unrolled::<V>::LANES) {
                let shifted = Unrolled::load(input.add(at)).xor(Unrolled([sign; _])) - Unrolled([max; _]);
                let powers @ Unrolled([a, b, c, d]) = math::exp_of_negative(shifted * Unrolled([scale; _]));
                powers.store(output.add(at));
                sum = sum + ((a + b) + (c + d));
            }
            for at in (whole..len).step_by(V::LANES) {
                let power = math::exp_of_negative((signed(at) - max) * scale);
                power.store_up_to(output.add(at), len - at);
                sum = sum + power.fill_from(len - at, 0.0);
            }

            let share = V::splat(1.0) / sum.fold_lanes(inlined!(|a: V, b| a + b));
            for at in (0..len).step_by(V::LANES) {
                (V::load_up_to(output.add(at), len - at) * share).store_up_to(output.add(at), len - at);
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
