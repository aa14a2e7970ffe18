//! The tile of a depthwise convolution, with channels in the lanes.
//!
//! A word of the input holds two channels. Its dot product with a weight that stands beside a zero picks one of them,
//! so the even and the odd channels have sums of their own, and nothing is shuffled until those are complete.

use core::ops::Range;

use bytemuck::cast_slice_mut;

use super::Runs;
use crate::Isa;
use crate::gemm::tile::TILE_ROWS;
use crate::vector::{Kernel, Vector};

/// Packs a filter of `[taps, channels]`. Each block of channels has, for each tap, a vector for the even ones and one
/// for the odd ones.
pub(super) fn pack(isa: Isa, mut filter: impl Iterator<Item = i16>, [taps, channels]: [usize; 2], packed: &mut [f32]) {
    let lanes = isa.widths().vector;
    packed.fill(0.0);
    let packed: &mut [[i16; 2]] = cast_slice_mut(packed);
    for tap in 0..taps {
        for (block, first) in packed.chunks_exact_mut(taps * 2 * lanes).zip((0..).step_by(2 * lanes)) {
            for (channel, weight) in filter.by_ref().take((2 * lanes).min(channels - first)).enumerate() {
                block[(2 * tap + channel % 2) * lanes + channel / 2][channel % 2] = weight;
            }
        }
    }
}

/// The sums of some channels, which start at a block, for a few pixels.
///
/// Each window must be readable for whole blocks of channels, and `sums` have a row of as many for each pixel.
pub(super) struct Tile<'a> {
    pub corners: &'a [*const u8; TILE_ROWS],
    pub runs: Runs,
    /// The bytes between taps, down and across.
    pub steps: [usize; 2],
    pub packed: &'a [f32],
    pub channels: Range<usize>,
    pub sums: *mut f32,
    pub row_stride: usize,
}

impl Kernel for Tile<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let ([y_taps, x_taps], corners) = (self.runs.counts, *self.corners);
        let mut weights = self.packed[self.channels.start * y_taps * x_taps..].as_ptr();
        for first in self.channels.clone().step_by(2 * V::LANES) {
            let mut sums = [[V::splat(0.0); 2]; TILE_ROWS];
            // SAFETY: These are the windows, blocks and rows that the tile's maker vouches for.
            unsafe {
                for y in 0..y_taps {
                    for x in 0..x_taps {
                        let offset = y * self.steps[0] + x * self.steps[1] + first * size_of::<i16>();
                        let (even, odd) = (V::load(weights), V::load(weights.add(V::LANES)));
                        for (sums, corner) in sums.iter_mut().zip(&corners) {
                            let input = V::load(corner.add(offset).cast());
                            *sums = [input.dot_i16(even, sums[0]), input.dot_i16(odd, sums[1])];
                        }
                        weights = weights.add(2 * V::LANES);
                    }
                }
                for (row, [even, odd]) in sums.into_iter().enumerate() {
                    let to = self.sums.add(row * self.row_stride + first - self.channels.start);
                    let [low, high] = even.interleave(odd);
                    low.store(to);
                    high.store(to.add(V::LANES));
                }
            }
        }
    }
}
