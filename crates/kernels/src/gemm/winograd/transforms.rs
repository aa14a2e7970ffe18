//! The three transforms of F(4x4, 3x3), with channels in the lanes.

use super::{INPUT_SIDE, OUTPUT_SIDE};
use crate::gemm::tile::{Floats, Terms};
use crate::vector::Vector;

/// The transforms along one axis, for words of one kind.
pub(super) trait Transforms: Terms {
    /// Evaluates a filter's taps, as a polynomial, at each point.
    fn filter<V: Vector>(taps: [V; 3]) -> [V; INPUT_SIDE];

    /// Weighs the inputs by each point's Lagrange polynomial, leaving its denominator to [`Transforms::output`].
    fn input<V: Vector>(inputs: [V; INPUT_SIDE]) -> [V; INPUT_SIDE];

    /// Recovers the outputs from the products at each point.
    fn output<V: Vector>(products: [V; INPUT_SIDE]) -> [V; OUTPUT_SIDE];
}

/// Floats interpolate at 0, ±`A`, ±`B` and infinity. These points lose fewer bits than the usual ±1 and ±2.
const A: f32 = 0.625;
const B: f32 = 1.5;

#[inline(always)]
fn plus_minus<V: Vector>(even: V, point: f32, odd: V) -> [V; 2] {
    [odd.mul_add(V::splat(point), even), odd.mul_add(V::splat(-point), even)]
}

impl Transforms for Floats {
    #[inline(always)]
    fn filter<V: Vector>([g0, g1, g2]: [V; 3]) -> [V; INPUT_SIDE] {
        let [plus_a, minus_a] = plus_minus(g2.mul_add(V::splat(A * A), g0), A, g1);
        let [plus_b, minus_b] = plus_minus(g2.mul_add(V::splat(B * B), g0), B, g1);
        [g0, plus_a, minus_a, plus_b, minus_b, g2]
    }

    #[inline(always)]
    fn input<V: Vector>([d0, d1, d2, d3, d4, d5]: [V; INPUT_SIDE]) -> [V; INPUT_SIDE] {
        let (aa, bb) = (V::splat(-A * A), V::splat(-B * B));
        let (even_a, odd_a) = (d2.mul_add(bb, d4), d1.mul_add(bb, d3));
        let [plus_a, minus_a] = plus_minus(even_a, A, odd_a);
        let [plus_b, minus_b] = plus_minus(d2.mul_add(aa, d4), B, d1.mul_add(aa, d3));
        let (at_zero, at_infinity) = (d0.mul_add(bb, d2).mul_add(aa, even_a), odd_a.mul_add(aa, d3.mul_add(bb, d5)));
        [at_zero, plus_a, minus_a, plus_b, minus_b, at_infinity]
    }

    #[inline(always)]
    fn output<V: Vector>([m0, m1, m2, m3, m4, m5]: [V; INPUT_SIDE]) -> [V; OUTPUT_SIDE] {
        const AT_ZERO: f32 = 1.0 / (A * A * B * B);
        const AT_A: f32 = 1.0 / (2.0 * A * A * (A * A - B * B));
        const AT_B: f32 = 1.0 / (2.0 * B * B * (B * B - A * A));
        let (even_a, odd_a, even_b, odd_b) = (m1 + m2, m1 - m2, m3 + m4, m3 - m4);
        [
            even_a.mul_add(V::splat(AT_A), even_b.mul_add(V::splat(AT_B), m0 * V::splat(AT_ZERO))),
            odd_a.mul_add(V::splat(AT_A * A), odd_b * V::splat(AT_B * B)),
            even_a.mul_add(V::splat(AT_A * A * A), even_b * V::splat(AT_B * B * B)),
            odd_a.mul_add(V::splat(AT_A * A * A * A), odd_b.mul_add(V::splat(AT_B * B * B * B), m5)),
        ]
    }
}

/// Applies `transform` down the columns of a square and then along its rows. Elements are addressed by row and column.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the indices address memory as well as registers")]
pub(super) fn on_both_axes<V: Vector, const FROM: usize, const TO: usize>(
    load: impl Fn(usize, usize) -> V,
    transform: impl Fn([V; FROM]) -> [V; TO],
    store: impl Fn(usize, usize, V),
) {
    let mut halfway = [[V::splat(0.0); FROM]; TO];
    for column in 0..FROM {
        let mut values = [V::splat(0.0); FROM];
        for row in 0..FROM {
            values[row] = load(row, column);
        }
        let values = transform(values);
        for row in 0..TO {
            halfway[row][column] = values[row];
        }
    }
    for row in 0..TO {
        let values = transform(halfway[row]);
        for column in 0..TO {
            store(row, column, values[column]);
        }
    }
}
