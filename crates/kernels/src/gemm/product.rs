//! The one form to which every [`Gemm`](super::Gemm) comes down: a convolution over strided views.
//!
//! Seen as a matrix product, its rows are the output's pixels, and its depth runs over taps and then channels.

use tensmith_lean::divide;

use super::{Conv, MatMul};
use crate::{Axis, Window};

/// Where an array's elements lie, counted in elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct View<const N: usize> {
    pub offset: usize,
    pub strides: [isize; N],
}

impl<const N: usize> View<N> {
    fn new(offset: usize, strides: [usize; N]) -> Self {
        View { offset, strides: strides.map(|stride| stride as isize) }
    }

    /// The position of an element. It wraps, since the index may be in the padding.
    #[inline(always)]
    pub fn at(&self, index: [isize; N]) -> usize {
        (0..N).fold(self.offset, |at, axis| at.wrapping_add_signed(index[axis].wrapping_mul(self.strides[axis])))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Product {
    pub window: Window,
    pub columns: usize,
    /// Which of the operation's columns is the first.
    pub first_column: usize,
    /// By image, row, column and channel.
    pub input: View<4>,
    /// By column, tap row, tap column and channel.
    pub weights: View<4>,
    /// By image, row and column. The product's columns are contiguous.
    pub output: View<3>,
}

/// A position along a product's depth.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tap {
    pub y: usize,
    pub x: usize,
    pub channel: usize,
}

impl Tap {
    pub fn at(depth: usize, window: &Window) -> Tap {
        if depth == 0 {
            return Tap { y: 0, x: 0, channel: 0 };
        }
        let tap = depth / window.channels;
        Tap { y: tap / window.x.taps, x: tap % window.x.taps, channel: depth % window.channels }
    }

    /// The first channel of the next tap.
    #[inline(always)]
    pub fn next(self, window: &Window) -> Tap {
        if self.x + 1 < window.x.taps { Tap { x: self.x + 1, channel: 0, ..self } } else { self.next_row() }
    }

    /// The first channel of the next row of taps.
    #[inline(always)]
    pub fn next_row(self) -> Tap {
        Tap { y: self.y + 1, x: 0, channel: 0 }
    }
}

impl Product {
    pub fn rows(&self) -> usize {
        self.window.batch * self.window.y.output * self.window.x.output
    }

    pub fn depth(&self) -> usize {
        self.window.y.taps * self.window.x.taps * self.window.channels
    }

    /// One group of a convolution.
    pub fn group(conv: &Conv, group: usize) -> Product {
        let Window { batch, y, x, .. } = conv.window;
        if [y, x].iter().all(|axis| *axis == Axis::pointwise(axis.input)) {
            // Nothing tells one line of pixels from the next, and tiles find their rows sooner within a line.
            let (y, x) = (Axis::pointwise(1), Axis::pointwise(batch * y.input * x.input));
            return Product::of_images(&Conv { window: Window { batch: 1, y, x, ..conv.window }, ..*conv }, group);
        }
        Product::of_images(conv, group)
    }

    fn of_images(conv: &Conv, group: usize) -> Product {
        let Window { y, x, channels, .. } = conv.window;
        let (group_channels, columns) = (channels / conv.groups, conv.filters / conv.groups);
        let (input_row, output_row) = (x.input * channels, x.output * conv.filters);
        Product {
            window: Window { channels: group_channels, ..conv.window },
            columns,
            first_column: group * columns,
            input: View::new(group * group_channels, [y.input * input_row, input_row, channels, 1]),
            weights: View::new(group * columns * conv.filter_strides[0], conv.filter_strides),
            output: View::new(group * columns, [y.output * output_row, output_row, conv.filters]),
        }
    }

    /// The outputs of a transposed convolution whose position modulo the stride is `phase`.
    ///
    /// They all take every `stride`th tap, so they are an ordinary convolution with those taps in reverse.
    pub fn phase(conv: &Conv, phase: [usize; 2]) -> Product {
        let mut product = Product::of_images(conv, 0);
        let Product { window: Window { y, x, .. }, weights, output, .. } = &mut product;
        for (index, axis, phase) in [(1, y, phase[0]), (2, x, phase[1])] {
            let (stride, unpadded) = (axis.stride as isize, phase as isize + axis.padding);
            let first_tap = unpadded.rem_euclid(stride) as usize;
            let taps = axis.taps.saturating_sub(first_tap).div_ceil(axis.stride);
            if taps > 0 {
                weights.offset += (first_tap + (taps - 1) * axis.stride) * conv.filter_strides[index];
            }
            weights.strides[index] = weights.strides[index].wrapping_mul(-stride);
            output.offset += phase * output.strides[index] as usize;
            output.strides[index] = output.strides[index].wrapping_mul(stride);
            let padding = taps as isize - 1 - unpadded.div_euclid(stride);
            *axis = Axis { output: (axis.output - phase).div_ceil(axis.stride), taps, stride: 1, padding, ..*axis };
        }
        product
    }

    /// One product of a batch.
    #[inline]
    pub fn matrix(matmul: &MatMul, index: usize) -> Product {
        let MatMul { batch, rows, depth, columns, input_strides: input, weight_strides: weights } = *matmul;
        let (outer, inner) = divide(index, batch[1]);
        let offset = |strides: [usize; 4]| outer * strides[0] + inner * strides[1];
        Product {
            window: Window { batch: 1, y: Axis::pointwise(1), x: Axis::pointwise(rows), channels: depth },
            columns,
            first_column: 0,
            input: View::new(offset(input), [0, 0, input[2], input[3]]),
            weights: View::new(offset(weights), [weights[3], 0, 0, weights[2]]),
            output: View::new(index * rows * columns, [0, 0, columns]),
        }
    }
}
