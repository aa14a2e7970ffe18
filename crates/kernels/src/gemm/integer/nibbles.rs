//! Products of rounded floats and weights of four bits, which stay that narrow: eight to a word.
//!
//! The weights of a column fall into blocks, each with one scale. The sum of a block is exact, and the blocks are added
//! up in floats. A panel holds, for one block after another, a row of scales and then the rows of words.

use core::array::from_fn;
use core::ops::Range;

use bytemuck::cast_slice_mut;
use tensmith_lean::volume;

use super::levels::{Ladder, Levels, nearest};
use crate::context::{Shared, split};
use crate::vector::{Kernel, Vector, inlined, prefetch};
use crate::{Context, Epilogue, Isa};

const PER_WORD: usize = 8;
/// A weight is multiplied at the top of an `i16`, where it has its sign. That shifts it by so many bits.
const SHIFT: i32 = 12;
/// The most such terms whose sum fits an `i32`.
const MAX_BLOCK: usize = 256;
/// The weights of a word as a tile takes them: in pairs, from the lowest bits of its two halves upwards.
const ORDER: [usize; PER_WORD] = [0, 2, 4, 6, 1, 3, 5, 7];
/// The size of a tile, whose width is that of a panel.
const TILE_ROWS: usize = 4;
const TILE_VECTORS: usize = 2;
/// The rows that stay in the second-level cache while the weights pass by.
const CACHED_ROWS: usize = 32;
/// How many words ahead the weights are asked for. The CPU's own guess stops at the end of each page.
const FETCHED_AHEAD: usize = 1024;

/// The product of dense rows of floats and dense weights of `[columns, depth]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NibbleProduct {
    rows: usize,
    columns: usize,
    depth: usize,
    /// How many weights in a row share a scale.
    run: usize,
    block: usize,
    levels: Levels,
}

impl NibbleProduct {
    /// Each `run` of weights has a scale. Declines an empty product, and runs or columns that end within a word.
    pub fn new(rows: usize, [columns, depth]: [usize; 2], run: usize, levels: Levels) -> Option<Self> {
        let divides = |block: &usize| run.is_multiple_of(*block) && depth.is_multiple_of(*block);
        let block = (1..=MAX_BLOCK / PER_WORD).map(|words| words * PER_WORD).rfind(divides)?;
        (volume(&[rows, columns, depth]) > 0 && run > 0).then_some(Self { rows, columns, depth, run, block, levels })
    }

    /// Its rows, its depth and its columns.
    pub fn dims(&self) -> [usize; 3] {
        [self.rows, self.depth, self.columns]
    }

    /// The product without the sizes that packing ignores. Two that agree in this can share packed weights.
    pub fn packing(&self) -> Self {
        Self { rows: 0, ..*self }
    }

    /// How many words the weights take when packed.
    pub fn packed_len(&self, isa: Isa) -> usize {
        volume(&[self.columns.div_ceil(panel_width(isa)), self.panel_len(isa)])
    }

    /// Packs weights that take a byte each, and the scale of each run.
    pub fn pack(&self, cx: Context, weights: &[u8], scales: &[f64], packed: &mut [f32]) {
        assert_eq!(packed.len(), self.packed_len(cx.isa), "packed length");
        let (width, panel_len, weights) = (panel_width(cx.isa), self.panel_len(cx.isa), &weights[..self.count()]);
        cx.for_each_rows(cast_slice_mut::<f32, u32>(packed), panel_len, self.count() / 4, &|first, panels| {
            for (panel, first_column) in panels.chunks_exact_mut(panel_len).zip((first * width..).step_by(width)) {
                let columns = first_column..self.columns.min(first_column + width);
                if columns.len() < width {
                    panel.fill(0);
                }
                for (lane, column) in columns.enumerate() {
                    let starts = (column * self.depth..).step_by(self.block);
                    for (block, start) in panel.chunks_exact_mut(width * self.block_rows()).zip(starts) {
                        block[lane] = (scales[start / self.run] as f32 / (1 << SHIFT) as f32).to_bits();
                        let words = weights[start..][..self.block].as_chunks().0.iter().map(|&bytes| word_of(bytes));
                        block.chunks_exact_mut(width).skip(1).zip(words).for_each(|(row, word)| row[lane] = word);
                    }
                }
            }
        });
    }

    /// How many words [`NibbleProduct::run`] needs as working memory: for the rounded rows, and for their ladders.
    pub fn workspace_len(&self) -> usize {
        volume(&[self.rows, self.depth / 2 + size_of::<Ladder>() / size_of::<f32>()])
    }

    /// Runs the product, on weights that [`NibbleProduct::pack`] wrote for the same instruction set.
    pub fn run(
        &self,
        cx: Context,
        input: &[f32],
        packed: &[f32],
        epilogue: Epilogue,
        workspace: &mut [f32],
        output: &mut [f32],
    ) {
        let Self { rows, columns, depth, .. } = *self;
        assert_eq!([input.len(), packed.len()], [volume(&[rows, depth]), self.packed_len(cx.isa)], "operand lengths");
        assert_eq!(output.len(), volume(&[rows, columns]), "output length");
        let (steps, ladders) = workspace[..self.workspace_len()].split_at_mut(input.len() / 2);
        let ladders = ladders.as_chunks_mut().0;
        self.levels.find(cx, input, depth, ladders);
        cx.for_each_rows(cast_slice_mut::<f32, i16>(steps), depth, input.len(), &|first, steps| {
            cx.isa.run(Round { input: &input[first * depth..], depth, ladders: &ladders[first..], steps });
        });
        let (output, cost) = (Shared(output.as_mut_ptr()), rows.saturating_mul(self.count()) / PER_WORD);
        cx.for_each_range(columns.div_ceil(panel_width(cx.isa)), cost, &|panels| {
            cx.isa.run_with_dots(Multiply { product: self, steps, ladders, packed, epilogue, panels, output });
        });
    }

    fn count(&self) -> usize {
        volume(&[self.columns, self.depth])
    }

    /// The rows that a block takes in a panel.
    #[inline(always)]
    fn block_rows(&self) -> usize {
        1 + self.block / PER_WORD
    }

    fn panel_len(&self, isa: Isa) -> usize {
        volume(&[self.depth / self.block, self.block_rows(), panel_width(isa)])
    }
}

fn panel_width(isa: Isa) -> usize {
    TILE_VECTORS * isa.widths().vector
}

/// The last four weights go into the upper halves of the bytes of the first four.
fn word_of(weights: [u8; PER_WORD]) -> u32 {
    let nibbles = u64::from_le_bytes(weights) & 0x0f0f_0f0f_0f0f_0f0f;
    (nibbles | nibbles >> 28) as u32
}

/// Rounds some rows to their steps, in the [`ORDER`] of the weights.
struct Round<'a> {
    input: &'a [f32],
    depth: usize,
    ladders: &'a [Ladder],
    steps: &'a mut [i16],
}

impl Kernel for Round<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let rows = self.steps.chunks_exact_mut(self.depth).zip(self.input.chunks_exact(self.depth));
        for ((steps, floats), &ladder) in rows.zip(self.ladders) {
            // Each of the two loops is plain enough for the compiler to vectorize.
            steps.iter_mut().zip(floats).for_each(|(step, &x)| *step = nearest(ladder, x));
            for word in steps.as_chunks_mut::<PER_WORD>().0 {
                *word = from_fn(inlined!(|at: usize| word[ORDER[at]]));
            }
        }
    }
}

/// Computes the columns of some panels.
struct Multiply<'a> {
    product: &'a NibbleProduct,
    /// Two to a word.
    steps: &'a [f32],
    ladders: &'a [Ladder],
    packed: &'a [f32],
    epilogue: Epilogue<'a>,
    panels: Range<usize>,
    output: Shared<f32>,
}

impl Kernel for Multiply<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for rows in split(0..self.product.rows, CACHED_ROWS) {
            let tiled = rows.end - rows.len() % TILE_ROWS;
            for panel in self.panels.clone() {
                for row in (rows.start..tiled).step_by(TILE_ROWS) {
                    self.tile::<V, TILE_ROWS>(row, panel);
                }
                for row in tiled..rows.end {
                    self.tile::<V, 1>(row, panel);
                }
            }
        }
    }
}

impl Multiply<'_> {
    #[inline(always)]
    fn tile<V: Vector, const ROWS: usize>(&self, first_row: usize, panel: usize) {
        let (product, width) = (self.product, TILE_VECTORS * V::LANES);
        let (words, block_len) = (product.depth / PER_WORD, width * product.block_rows());
        let panel_len = product.depth / product.block * block_len;
        let steps = self.steps.as_chunks::<{ PER_WORD / 2 }>().0;
        let rows: [_; ROWS] = from_fn(inlined!(|row: usize| &steps[(first_row + row) * words..][..words]));
        let load = inlined!(|row: &[f32], vector: usize| V::read(&row[vector * V::LANES..][..V::LANES], 0.0));
        let (mut totals, mut word) = ([[V::splat(0.0); TILE_VECTORS]; ROWS], 0);
        for block in self.packed[panel * panel_len..][..panel_len].chunks_exact(block_len) {
            let ((scales, weights), mut sums) = (block.split_at(width), [[V::splat_i32(0); TILE_VECTORS]; ROWS]);
            for weights in weights.chunks_exact(width) {
                prefetch(weights.as_ptr().wrapping_add(FETCHED_AHEAD));
                for (pair, shift) in [SHIFT, SHIFT - 4, SHIFT - 8, 0].into_iter().enumerate() {
                    let mut raised = [V::splat_i32(0x000f_000f << SHIFT); TILE_VECTORS];
                    for (vector, mask) in raised.iter_mut().enumerate() {
                        *mask = mask.and(load(weights, vector).shift_left_i32(shift));
                    }
                    for (sums, row) in sums.iter_mut().zip(rows) {
                        for (sum, weights) in sums.iter_mut().zip(raised) {
                            *sum = V::splat(row[word][pair]).dot_i16(weights, *sum);
                        }
                    }
                }
                word += 1;
            }
            for (totals, sums) in totals.iter_mut().zip(sums) {
                for vector in 0..TILE_VECTORS {
                    totals[vector] = sums[vector].i32_to_f32().mul_add(load(scales, vector), totals[vector]);
                }
            }
        }
        for (row, totals) in (first_row..).zip(totals) {
            for (column, total) in (panel * width..product.columns).step_by(V::LANES).zip(totals) {
                self.store(total, row, column);
            }
        }
    }

    #[inline(always)]
    fn store<V: Vector>(&self, total: V, row: usize, column: usize) {
        let (Epilogue { bias, residual, clamp }, columns) = (self.epilogue, self.product.columns);
        let mut result = total * V::splat(self.ladders[row][0]);
        if let Some(bias) = bias {
            result = result + V::read(&bias[column..columns], 0.0);
        }
        if let Some(residual) = residual {
            result = result + V::read(&residual[row * columns..][column..columns], 0.0);
        }
        // SAFETY: The output's length was checked, and the columns of a panel are one task's alone.
        unsafe {
            let to = self.output.get().add(row * columns + column);
            result.clamp(clamp.min, clamp.max).store_up_to(to, columns - column);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_computes, for_each_seed, indices};

    #[test]
    fn it_agrees_with_plain_sums() {
        for_each_seed(60, |rng| {
            let (rows, columns, part) = (rng.size(1..=38), rng.size(1..=70), rng.pick(&[8, 32, 40, 256, 512]));
            let depth = part * rng.size(1..=3);
            let (run, is_extreme) = (rng.pick(&[part, part, depth, columns * depth]), rng.size(0..=3) == 0);
            let weights = (0..columns * depth).map(|_| if is_extreme { -8 } else { rng.size(0..=15) as i8 - 8 });
            let weights = Vec::from_iter(weights);
            // Whole numbers up to 255, and that itself in each row, are on their levels already.
            let input = (0..rows * depth).map(|at| if is_extreme || at % depth == 0 { 255 } else { rng.size(0..=255) });
            let input = Vec::from_iter(input.map(|x| x as f32));
            let scales = Vec::from_iter(rng.floats(weights.len() / run).into_iter().map(|x| f64::from(x * 1e-5)));
            let [bias, residual] = [columns, rows * columns].map(|len| rng.floats(len));
            let epilogue = Epilogue { bias: Some(&bias), residual: Some(&residual), clamp: rng.clamp() };
            let expected = Vec::from_iter(indices([rows, columns]).map(|[row, column]| {
                let weight = |at: usize| f64::from(weights[at]) * scales[at / run];
                let sum: f64 =
                    (0..depth).map(|at| f64::from(input[row * depth + at]) * weight(column * depth + at)).sum();
                (sum as f32 + bias[column] + residual[row * columns + column])
                    .clamp(epilogue.clamp.min, epilogue.clamp.max)
            }));
            let product = NibbleProduct::new(rows, [columns, depth], run, Levels::Asymmetric).unwrap();
            assert_computes(&expected, 1e-5, |cx, output| {
                let mut packed = vec![f32::NAN; product.packed_len(cx.isa)];
                product.pack(cx, bytemuck::cast_slice(&weights), &scales, &mut packed);
                product.run(cx, &input, &packed, epilogue, &mut vec![f32::NAN; product.workspace_len()], output);
            });
        });
    }
}
