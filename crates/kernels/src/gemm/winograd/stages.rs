//! The kernels that carry inputs and filters into the transformed domain, and sums out of it.
//!
//! There, each array is a stack of 36 matrices: one for each point of the 6x6 grid.

use core::marker::PhantomData;
use core::ops::Range;

use super::transforms::{self, Transforms};
use super::{GAP, INPUT_SIDE, OUTPUT_SIDE, TAPS, Winograd};
use crate::context::split;
use crate::gemm::rows::ZEROS;
use crate::gemm::tile::Floats;
use crate::vector::{Kernel, Vector, inlined, prefetch};
use crate::{Conv, Epilogue, Window};

/// A matrix for each point.
#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub start: *mut f32,
    pub row_stride: usize,
    pub point_stride: usize,
}

impl Stack {
    /// Matrices of this shape, one after another.
    pub fn dense(start: *mut f32, rows: usize, columns: usize) -> Stack {
        Stack { start, row_stride: columns, point_stride: rows * columns + GAP }
    }

    pub fn skipping(self, point: usize) -> Stack {
        Stack { start: self.at(point, 0, 0), ..self }
    }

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

/// Transforms a block of filters to one line of the grid's points. `from` must have a matrix for each of the nine taps,
/// and `to` one for each of those points, with `depth` rows and as many columns as the rows of `to` are long.
pub(super) struct TransformFilters<T> {
    pub from: Stack,
    /// The taps of the block that comes next. Each line fetches its share of them.
    pub next: Stack,
    pub depth: usize,
    pub line: usize,
    pub to: Stack,
    pub terms: PhantomData<T>,
}

impl<T: Transforms> Kernel for TransformFilters<T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        match self.line {
            0 => self.transform::<V, 0>(),
            1 => self.transform::<V, 1>(),
            2 => self.transform::<V, 2>(),
            3 => self.transform::<V, 3>(),
            4 => self.transform::<V, 4>(),
            _ => self.transform::<V, 5>(),
        }
    }
}

impl<T: Transforms> TransformFilters<T> {
    #[inline(always)]
    fn transform<V: Vector, const LINE: usize>(self) {
        let TransformFilters { from, next, depth, to, .. } = self;
        for row in 0..depth {
            for column in (0..to.row_stride).step_by(V::LANES) {
                for tap in LINE * TAPS / INPUT_SIDE..(LINE + 1) * TAPS / INPUT_SIDE {
                    prefetch(next.at(tap, row, column));
                }
                // SAFETY: Both stacks have this row and these columns.
                unsafe {
                    let tap = inlined!(|tap: usize| V::load(from.at(tap, row, column)));
                    let down = inlined!(|x: usize| T::filter([tap(x), tap(3 + x), tap(6 + x)])[LINE]);
                    for (point, value) in T::filter([down(0), down(1), down(2)]).into_iter().enumerate() {
                        value.store(to.at(point, row, column));
                    }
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
