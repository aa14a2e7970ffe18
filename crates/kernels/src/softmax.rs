//! Softmax over the innermost axis.

use crate::vector::{Arithmetic, Kernel, Unrolled, Vector, inlined};
use crate::{Context, math};

/// Computes `exp(beta * x)` for each element, scaled so that each row of `row_len` sums to one.
pub fn softmax(cx: Context, input: &[f32], row_len: usize, beta: f32, output: &mut [f32]) {
    assert!(input.len() == output.len() && input.len().is_multiple_of(row_len), "input length");
    cx.for_each_rows(output, row_len, 4 * input.len(), &|first, output| {
        cx.isa.run(Softmax { input: &input[first * row_len..], row_len, beta, output });
    });
}

struct Softmax<'a> {
    input: &'a [f32],
    row_len: usize,
    beta: f32,
    output: &'a mut [f32],
}

impl Kernel for Softmax<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        // Moving a negative `beta`'s sign onto the input keeps the exponents at or below zero.
        let (sign, scale) = (V::splat(self.beta).sign_bit(), V::splat(self.beta).abs());
        for (input, output) in self.input.chunks(self.row_len).zip(self.output.chunks_mut(self.row_len)) {
            let whole = input.len() - input.len() % Unrolled::<V>::LANES;
            let mut maxima = Unrolled::splat(f32::NEG_INFINITY);
            for at in (0..whole).step_by(Unrolled::<V>::LANES) {
                // SAFETY: These floats are in the row.
                maxima = unsafe { Unrolled::load(input.as_ptr().add(at)) }.xor(Unrolled([sign; _])).greater_or(maxima);
            }
            let Unrolled([a, b, c, d]) = maxima;
            let mut max = a.greater_or(b).greater_or(c.greater_or(d));
            for values in input[whole..].chunks(V::LANES) {
                max = V::read(values, values[0]).xor(sign).greater_or(max);
            }
            max = max.fold_lanes(inlined!(|a: V, b| a.greater_or(b)));

            let mut sum = V::splat(0.0);
            for at in (0..whole).step_by(Unrolled::<V>::LANES) {
                // SAFETY: These floats are in the row, on both sides.
                let Unrolled([a, b, c, d]) = unsafe {
                    let shifted = Unrolled::load(input.as_ptr().add(at)).xor(Unrolled([sign; _])) - Unrolled([max; _]);
                    let powers = math::exp_of_negative(shifted * Unrolled([scale; _]));
                    powers.store(output.as_mut_ptr().add(at));
                    powers
                };
                sum = sum + ((a + b) + (c + d));
            }
            for (values, powers) in input[whole..].chunks(V::LANES).zip(output[whole..].chunks_mut(V::LANES)) {
                let power = math::exp_of_negative((V::read(values, values[0]).xor(sign) - max) * scale);
                power.write(powers);
                sum = sum + power.fill_from(values.len(), 0.0);
            }

            let share = 1.0 / sum.fold_lanes(inlined!(|a: V, b| a + b)).first();
            for power in output {
                *power *= share;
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
