//! The kernels that carry inputs and filters into the transformed domain, and sums out of it.
//!
//! There, each array is a stack of 36 matrices: one for each point of the 6x6 grid.

use core::marker::PhantomData;
use core::ops::Range;

use super::transforms::{self, Transforms};
use super::{INPUT_SIDE, OUTPUT_SIDE, Winograd};
use crate::context::split;
use crate::gemm::rows::ZEROS;
use crate::gemm::tile::Floats;
use crate::vector::{Kernel, Vector, inlined};
use crate::{Conv, Epilogue, Window};

/// A matrix for each point.
#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub start: *mut f32,
    pub row_stride: usize,
    pub point_stride: usize,
}

impl Stack {
    #[inline(always)]
    pub fn at(self, point: usize, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_add(point * self.point_stride + row * self.row_stride + column)
    }
}

/// Transforms some channels of one tile's input. The tile must exist, and row 0 of `to` have room for whole vectors.
pub(super) struct TransformInput<'a, T> {
    pub winograd: &'a Winograd,
    pub input: &'a [f32],
    pub tile: usize,
    pub channels: Range<usize>,
    pub to: Stack,
    pub terms: PhantomData<T>,
}

impl<T: Transforms> Kernel for TransformInput<'_, T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Window { y, x, channels, .. } = self.winograd.conv.window;
        let [image, top, left] = self.winograd.corner(self.tile);
        let mut pixels = [[ZEROS.as_ptr(); INPUT_SIDE]; INPUT_SIDE];
        for (row, pixels) in (y.origin(top)..).zip(&mut pixels) {
            for (column, pixel) in (x.origin(left)..).zip(pixels) {
                if (row as usize) < y.input && (column as usize) < x.input {
                    let at = ((image * y.input + row as usize) * x.input + column as usize) * channels;
                    *pixel = self.input.as_ptr().wrapping_add(at + self.channels.start);
                }
            }
        }
        for lanes in split(0..self.channels.len(), V::LANES) {
            // SAFETY: Each pixel has these channels, as the zeros do, and `to` has room for them.
            unsafe {
                transforms::on_both_axes(
                    inlined!(|y: usize, x: usize| V::load_up_to(pixels[y][x].add(lanes.start), lanes.len())),
                    inlined!(|values| T::input(values)),
                    inlined!(|y, x, value: V| value.store(self.to.at(y * INPUT_SIDE + x, 0, lanes.start))),
                );
            }
        }
    }
}

/// Transforms a block of filters. `from` must have a matrix for each of the nine taps, and `to` one for each point,
/// with `depth` rows and as many columns as the rows of `to` are long.
pub(super) struct TransformFilters<T> {
    pub from: Stack,
    pub depth: usize,
    pub to: Stack,
    pub terms: PhantomData<T>,
}

impl<T: Transforms> Kernel for TransformFilters<T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for row in 0..self.depth {
            for column in (0..self.to.row_stride).step_by(V::LANES) {
                // SAFETY: Both stacks have this row and these columns.
                unsafe {
                    transforms::on_both_axes(
                        inlined!(|y, x| V::load(self.from.at(y * 3 + x, row, column))),
                        inlined!(|values| T::filter(values)),
                        inlined!(|y, x, value: V| value.store(self.to.at(y * INPUT_SIDE + x, row, column))),
                    );
                }
            }
        }
    }
}

/// Finishes some columns of some tiles, which must exist and be this task's alone. `from` has a row for each tile.
pub(super) struct TransformOutput<'a> {
    pub winograd: &'a Winograd,
    pub from: Stack,
    pub tiles: Range<usize>,
    pub columns: Range<usize>,
    pub epilogue: Epilogue<'a>,
    pub output: *mut f32,
}

impl Kernel for TransformOutput<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Conv { window: Window { y, x, .. }, filters, .. } = self.winograd.conv;
        let Epilogue { bias, residual, clamp } = self.epilogue;
        for (row, tile) in self.tiles.enumerate() {
            let [image, top, left] = self.winograd.corner(tile);
            let (height, width) = (OUTPUT_SIDE.min(y.output - top), OUTPUT_SIDE.min(x.output - left));
            for lanes in split(self.columns.clone(), V::LANES) {
                let corner = ((image * y.output + top) * x.output + left) * filters + lanes.start;
                let bias = V::read(bias.map_or(&ZEROS, |bias| &bias[lanes.clone()]), 0.0);
                let column = lanes.start - self.columns.start;
                // SAFETY: `from` has whole vectors for these columns, and only pixels of the output are accessed.
                unsafe {
                    transforms::on_both_axes(
                        inlined!(|y, x| V::load(self.from.at(y * INPUT_SIDE + x, row, column))),
                        inlined!(|values| Floats::output(values)),
                        inlined!(|down, right, sum: V| if down < height && right < width {
                            let (at, mut sum) = (corner + (down * x.output + right) * filters, sum + bias);
                            if let Some(residual) = residual {
                                sum = sum + V::load_up_to(residual.as_ptr().add(at), lanes.len());
                            }
                            sum.clamp(clamp.min, clamp.max).store_up_to(self.output.add(at), lanes.len());
                        }),
                    );
                }
            }
        }
    }
}
