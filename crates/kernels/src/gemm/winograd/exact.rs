//! F(4x4, 3x3) on 8-bit integers, with no error at all.
//!
//! At the points 0, ±1, ±2 and infinity, the transforms of inputs and of filters have whole coefficients and grow a
//! number at most 100 and 49 times, so it still fits an `i16`. That of the outputs is made whole by a factor of 24 on
//! each axis. The sums may wrap, but they give 576 = 9 x 64 times the result modulo 2³². Nine has an inverse there, so
//! only six bits are lost, and a result of at most 26 bits comes back whole.

use core::ops::Range;

use super::stages::Stack;
use super::transforms::{Transforms, on_both_axes};
use super::{INPUT_SIDE, OUTPUT_SIDE, Winograd};
use crate::context::split;
use crate::gemm::tile::{MAX_PANEL, Pairs};
use crate::scratch::Scratch;
use crate::vector::{Kernel, Vector, inlined};
use crate::{Context, Gemm, Weights, Window};

/// The greatest magnitude of a sum that is recovered.
pub(in crate::gemm) const MAX_EXACT_SUM: i64 = (1 << 25) - 1;
/// Times nine, it is one modulo 2³².
const NINTH: i32 = 0x38e3_8e39;
const PIXELS: usize = OUTPUT_SIDE * OUTPUT_SIDE;

impl Transforms for Pairs {
    #[inline(always)]
    fn filter<V: Vector>([g0, g1, g2]: [V; 3]) -> [V; INPUT_SIDE] {
        let [plus_1, minus_1] = plus_minus(g0.add_i16(g2), g1);
        let [plus_2, minus_2] = plus_minus(g0.add_i16(g2.mul_i16(4)), g1.mul_i16(2));
        [g0, plus_1, minus_1, plus_2, minus_2, g2]
    }

    #[inline(always)]
    fn input<V: Vector>([d0, d1, d2, d3, d4, d5]: [V; INPUT_SIDE]) -> [V; INPUT_SIDE] {
        let (even, odd) = (d4.sub_i16(d2), d3.sub_i16(d1));
        let [plus_1, minus_1] = plus_minus(d2.mul_i16(4).sub_i16(d4), d1.mul_i16(4).sub_i16(d3));
        let [plus_2, minus_2] = plus_minus(even, odd.mul_i16(2));
        let (at_zero, at_infinity) = (d0.sub_i16(d2).mul_i16(4).add_i16(even), d5.sub_i16(d3).sub_i16(odd.mul_i16(4)));
        [at_zero, plus_1, minus_1, plus_2, minus_2, at_infinity]
    }

    #[inline(always)]
    fn output<V: Vector>([m0, m1, m2, m3, m4, m5]: [V; INPUT_SIDE]) -> [V; OUTPUT_SIDE] {
        let times = inlined!(|sums: V, factor| sums.mul_i32(V::splat_i32(factor)));
        let (even_1, odd_1) = (times(m1.add_i32(m2), 4), times(m1.sub_i32(m2), 4));
        let (even_2, odd_2) = (m3.add_i32(m4), m3.sub_i32(m4));
        [
            even_1.add_i32(even_2).add_i32(times(m0, 6)),
            odd_1.add_i32(times(odd_2, 2)),
            even_1.add_i32(times(even_2, 4)),
            odd_1.add_i32(times(odd_2, 8)).add_i32(times(m5, 24)),
        ]
    }
}

#[inline(always)]
fn plus_minus<V: Vector>(even: V, odd: V) -> [V; 2] {
    [even.add_i16(odd), even.sub_i16(odd)]
}

/// Is shown `i32` sums: their start, the distance between rows, the image, each row's output pixel, and the columns.
type Finish<'a> = dyn Fn(*const i32, usize, usize, &[usize], Range<usize>) + Sync + 'a;

impl Winograd {
    /// Convolves pairs of `i16`, none over 255 in magnitude, and gives each sum to `finish` once. The convolution
    /// counts its channels in pairs. A sum is right if it is within [`MAX_EXACT_SUM`].
    pub(in crate::gemm) fn run_exact(
        &self,
        cx: Context,
        input: &[f32],
        panels: &[f32],
        workspace: &mut [f32],
        finish: &Finish,
    ) {
        let gemm = Gemm::Conv(self.conv);
        assert!(input.len() >= gemm.input_len() && panels.len() == gemm.packed_len(cx.isa), "operand length");
        let Window { y, x, .. } = self.conv.window;
        let finish_tiles = |from: Stack, tiles: Range<usize>, columns: Range<usize>| {
            let mut sums = Scratch::<{ PIXELS * MAX_PANEL }>::new();
            for (row, tile) in tiles.enumerate() {
                let [image, top, left] = self.corner(tile);
                let (height, width) = (OUTPUT_SIDE.min(y.output - top), OUTPUT_SIDE.min(x.output - left));
                let from = Stack { start: from.at(0, row, 0), ..from };
                cx.isa.run(Recover { from, columns: columns.len(), width, to: sums.start() });
                let mut pixels = [0; PIXELS];
                for (down, pixels) in pixels.chunks_exact_mut(width).take(height).enumerate() {
                    let first = (image * y.output + top + down) * x.output + left;
                    pixels.iter_mut().zip(first..).for_each(|(pixel, number)| *pixel = number);
                }
                finish(sums.start().cast(), MAX_PANEL, image, &pixels[..height * width], columns.clone());
            }
        };
        // SAFETY: The lengths were checked above.
        unsafe { self.sum_products::<Pairs>(cx, input, Weights::Packed(cx.isa, panels), workspace, &finish_tiles) };
    }
}

/// Gives the sums of the first `width` pixels in each line of a tile, a row for each pixel. `from` must have whole
/// vectors for the columns, and `to` a row of [`MAX_PANEL`] words, which is no fewer, for each pixel of a full tile.
struct Recover {
    from: Stack,
    columns: usize,
    width: usize,
    to: *mut f32,
}

impl Kernel for Recover {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for Range { start: column, .. } in split(0..self.columns, V::LANES) {
            // SAFETY: Both sides have these columns. A pixel past `width` is overwritten by the next line, or unused.
            unsafe {
                on_both_axes(
                    inlined!(|y, x| V::load(self.from.at(y * INPUT_SIDE + x, 0, column))),
                    inlined!(|products| Pairs::output(products)),
                    inlined!(|down: usize, right: usize, scaled: V| {
                        let sum = scaled.mul_i32(V::splat_i32(NINTH)).shift_right_i32(6);
                        sum.store(self.to.add((down * self.width + right) * MAX_PANEL + column));
                    }),
                );
            }
        }
    }
}
