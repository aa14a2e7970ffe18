//! Sliding windows that keep channels apart: depthwise convolution and pooling.
//!
//! They share one loop nest, with channels in the lanes. Taps in the padding are skipped, not read as zeros.

use core::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use tensmith_lean::volume;

use crate::format::{Element, with_element};
use crate::sliding::Sliding;
use crate::vector::{Kernel, MAX_LANES, Vector, inlined};
use crate::{Axis, Clamp, Context, Format, Storage};

/// A window that slides over a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The number of images.
    pub batch: usize,
    /// The vertical axis.
    pub y: Axis,
    /// The horizontal axis.
    pub x: Axis,
    /// The channels of the input.
    pub channels: usize,
}

impl Window {
    /// Convolves each channel with its own filters. `filter` is `[y.taps, x.taps, channels * multiplier]`, and `bias`
    /// has that last size, from which the multiplier follows.
    pub fn depthwise(&self, cx: Context, input: &[f32], filter: &[f32], bias: &[f32], clamp: Clamp, out: &mut [f32]) {
        assert!(bias.len().is_multiple_of(self.channels), "bias length");
        assert_eq!(filter.len(), volume(&[self.y.taps, self.x.taps, bias.len()]), "filter length");
        let (depthwise, format) = (Depthwise { filter, bias }, Format::plain(Storage::F32, clamp));
        match bias.len().checked_div(self.channels) {
            Some(multiplier @ 2..) => self.slide(cx, Multiplied(depthwise, multiplier), bias.len(), input, format, out),
            _ if Sliding::suits(self) => Sliding { window: *self, filter, bias, clamp }.run(cx, input, out),
            _ => self.slide(cx, depthwise, bias.len(), input, format, out),
        }
    }

    /// Takes the greatest stored number in each window, and clamps it. NaN never wins.
    pub fn max_pool(&self, cx: Context, storage: Storage, input: &[u8], clamp: Clamp, output: &mut [u8]) {
        self.pool(cx, Max, Format::plain(storage, clamp), input, output);
    }

    /// Takes the mean of the stored numbers in each window, and clamps it. Padding does not count.
    ///
    /// A mean of integers is rounded with ties away from zero, exactly if their sum is under 2²¹.
    pub fn average_pool(&self, cx: Context, storage: Storage, input: &[u8], clamp: Clamp, output: &mut [u8]) {
        let nudge = if storage == Storage::F32 { 1.0 } else { 1.0 + f32::EPSILON };
        self.pool(cx, Average { nudge }, Format::plain(storage, clamp), input, output);
    }

    /// The same taps and channels, over nothing.
    pub(crate) fn without_image(&self) -> Window {
        let [y, x] = [self.y, self.x].map(|axis| Axis { input: 0, output: 0, padding: 0, ..axis });
        Window { batch: 0, y, x, ..*self }
    }

    /// Checks the lengths of the input and of an output of so many channels, and gives the cost of the work.
    pub(crate) fn checked_cost(&self, input_len: usize, channels: usize, output_len: usize) -> usize {
        let Window { batch, y, x, .. } = *self;
        assert!(y.is_valid() && x.is_valid(), "window");
        assert_eq!(input_len, volume(&[batch, y.input, x.input, self.channels]), "input length");
        assert_eq!(output_len, volume(&[batch, y.output, x.output, channels]), "output length");
        output_len.saturating_mul(y.taps).saturating_mul(x.taps) / 2
    }

    fn pool(&self, cx: Context, fold: impl Fold, format: Format, input: &[u8], output: &mut [u8]) {
        with_element!(format.storage, T => {
            self.slide::<T>(cx, fold, self.channels, cast_slice(input), format, cast_slice_mut(output));
        });
    }

    fn slide<T: Element>(
        &self,
        cx: Context,
        fold: impl Fold,
        channels: usize,
        input: &[T],
        format: Format,
        output: &mut [T],
    ) {
        let (Window { y, x, .. }, cost) = (*self, self.checked_cost(input.len(), channels, output.len()));
        cx.for_each_rows(output, x.output * channels, cost, &|first_row, output| {
            for (row, output) in (first_row..).zip(output.chunks_mut(x.output * channels)) {
                let image = input[row / y.output * y.input * x.input * self.channels..].as_ptr();
                let (top, output) = (y.origin(row % y.output), output.as_mut_ptr());
                cx.isa.run(Row {
                    window: *self,
                    fold,
                    format,
                    channels,
                    image,
                    top,
                    y_taps: y.taps_inside(top),
                    output,
                });
            }
        });
    }
}

/// Up to a vector's worth of output channels.
#[derive(Clone, Copy)]
struct Lanes {
    first: usize,
    count: usize,
}

/// What is done with the taps of a window. In the unsafe methods, the lanes and the tap must exist.
trait Fold: Copy + Sync {
    unsafe fn start<V: Vector>(self, lanes: Lanes) -> V;

    fn step<V: Vector>(total: V, input: V, weight: V) -> V;

    #[inline(always)]
    unsafe fn weight<V: Vector>(self, _tap: usize, _lanes: Lanes) -> V {
        V::splat(1.0)
    }

    #[inline(always)]
    unsafe fn input<T: Element, V: Vector>(self, pixel: *const T, lanes: Lanes) -> V {
        // SAFETY: The input has the same channels as the output.
        T::to_floats(unsafe { T::load_up_to(pixel.add(lanes.first), lanes.count) })
    }

    #[inline(always)]
    fn finish<V: Vector>(self, total: V, _taps: usize) -> V {
        total
    }
}

#[derive(Clone, Copy)]
struct Max;

impl Fold for Max {
    #[inline(always)]
    unsafe fn start<V: Vector>(self, _: Lanes) -> V {
        V::splat(f32::NEG_INFINITY)
    }

    #[inline(always)]
    fn step<V: Vector>(total: V, input: V, _: V) -> V {
        input.greater_or(total)
    }
}

#[derive(Clone, Copy)]
struct Average {
    /// What the mean is multiplied by, so that a tie leaves its neighbour toward zero.
    nudge: f32,
}

impl Fold for Average {
    #[inline(always)]
    unsafe fn start<V: Vector>(self, _: Lanes) -> V {
        V::splat(0.0)
    }

    #[inline(always)]
    fn step<V: Vector>(total: V, input: V, _: V) -> V {
        total + input
    }

    #[inline(always)]
    fn finish<V: Vector>(self, total: V, taps: usize) -> V {
        total / V::splat(taps as f32) * V::splat(self.nudge)
    }
}

#[derive(Clone, Copy)]
struct Depthwise<'a> {
    filter: &'a [f32],
    bias: &'a [f32],
}

impl Fold for Depthwise<'_> {
    #[inline(always)]
    unsafe fn start<V: Vector>(self, lanes: Lanes) -> V {
        // SAFETY: Each output channel has a bias.
        unsafe { V::load_up_to(self.bias.as_ptr().add(lanes.first), lanes.count) }
    }

    #[inline(always)]
    fn step<V: Vector>(total: V, input: V, weight: V) -> V {
        input.mul_add(weight, total)
    }

    #[inline(always)]
    unsafe fn weight<V: Vector>(self, tap: usize, lanes: Lanes) -> V {
        // SAFETY: Each tap has a weight for each output channel.
        unsafe { V::load_up_to(self.filter.as_ptr().add(tap * self.bias.len() + lanes.first), lanes.count) }
    }
}

/// A depthwise convolution in which each input channel feeds this many output channels.
#[derive(Clone, Copy)]
struct Multiplied<'a>(Depthwise<'a>, usize);

impl Fold for Multiplied<'_> {
    #[inline(always)]
    unsafe fn start<V: Vector>(self, lanes: Lanes) -> V {
        // SAFETY: The contract is the same.
        unsafe { self.0.start(lanes) }
    }

    #[inline(always)]
    fn step<V: Vector>(total: V, input: V, weight: V) -> V {
        Depthwise::step(total, input, weight)
    }

    #[inline(always)]
    unsafe fn weight<V: Vector>(self, tap: usize, lanes: Lanes) -> V {
        // SAFETY: The contract is the same.
        unsafe { self.0.weight(tap, lanes) }
    }

    #[inline(always)]
    unsafe fn input<T: Element, V: Vector>(self, pixel: *const T, lanes: Lanes) -> V {
        let mut spread = [0.0; MAX_LANES];
        for (channel, value) in (lanes.first..).zip(&mut spread[..lanes.count]) {
            // SAFETY: This is the input channel of an output channel that exists.
            *value = unsafe { *pixel.add(channel / self.1) }.into();
        }
        V::read(&spread, 0.0)
    }
}

/// One row of the output. `image` is the input that it comes from, and `output` has room for it.
struct Row<F, T> {
    window: Window,
    fold: F,
    format: Format,
    /// The channels of the output.
    channels: usize,
    image: *const T,
    top: isize,
    y_taps: Range<usize>,
    output: *mut T,
}

/// How many neighbours share the loads of their weights.
const GROUP: usize = 4;

impl<F: Fold, T: Element> Kernel for Row<F, T> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let x = self.window.x;
        let mut column = 0;
        while column < x.output {
            let x_taps = x.taps_inside(x.origin(column));
            if column + GROUP <= x.output && x.taps_inside(x.origin(column + GROUP - 1)) == x_taps {
                self.pixels::<V, GROUP, 2>(column, x_taps);
                column += GROUP;
            } else {
                self.pixels::<V, 1, 4>(column, x_taps);
                column += 1;
            }
        }
    }
}

impl<F: Fold, T: Element> Row<F, T> {
    /// Computes `PIXELS` outputs from `column` on, for all of which just `x_taps` are inside the image.
    #[inline(always)]
    fn pixels<V: Vector, const PIXELS: usize, const VECTORS: usize>(&self, column: usize, x_taps: Range<usize>) {
        let mut first = 0;
        while first + VECTORS * V::LANES <= self.channels {
            self.block::<V, PIXELS, VECTORS>(column, &x_taps, Lanes { first, count: V::LANES });
            first += VECTORS * V::LANES;
        }
        while first < self.channels {
            self.block::<V, PIXELS, 1>(column, &x_taps, Lanes { first, count: V::LANES.min(self.channels - first) });
            first += V::LANES;
        }
    }

    #[inline(always)]
    fn block<V: Vector, const PIXELS: usize, const VECTORS: usize>(
        &self,
        column: usize,
        x_taps: &Range<usize>,
        lanes: Lanes,
    ) {
        let Window { y, x, channels: pixel_len, .. } = self.window;
        let lanes = inlined!(|vector: usize| Lanes { first: lanes.first + vector * V::LANES, ..lanes });
        let mut totals = [[V::splat(0.0); PIXELS]; VECTORS];
        // SAFETY: `pixels` passes lanes that exist, and the taps visited are those inside the image.
        unsafe {
            for (vector, totals) in totals.iter_mut().enumerate() {
                *totals = [self.fold.start(lanes(vector)); PIXELS];
            }
            for y_tap in self.y_taps.clone() {
                let row = self.top.wrapping_add_unsigned(y_tap * y.dilation) as usize;
                for x_tap in x_taps.clone() {
                    let left = x.origin(column).wrapping_add_unsigned(x_tap * x.dilation) as usize;
                    let input = self.image.add((row * x.input + left) * pixel_len);
                    for (vector, totals) in totals.iter_mut().enumerate() {
                        let weight = self.fold.weight(y_tap * x.taps + x_tap, lanes(vector));
                        for (pixel, total) in totals.iter_mut().enumerate() {
                            let input = self.fold.input(input.add(pixel * x.stride * pixel_len), lanes(vector));
                            *total = F::step(*total, input, weight);
                        }
                    }
                }
            }
            for (vector, totals) in totals.into_iter().enumerate() {
                let Lanes { first, count } = lanes(vector);
                for (pixel, total) in totals.into_iter().enumerate() {
                    let result = self.fold.finish(total, self.y_taps.len() * x_taps.len());
                    let to = self.output.add((column + pixel) * self.channels + first);
                    T::store_up_to(self.format.lanes::<T, V>(result), to, count);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{Rng, assert_computes, assert_stores, for_each_seed, indices, taps_of};

    fn draw(rng: &mut Rng) -> (Window, Vec<f32>) {
        let window = Window { batch: rng.size(1..=2), y: rng.axis(), x: rng.axis(), channels: rng.size(1..=75) };
        (window, rng.floats_with_nan(window.batch * window.y.input * window.x.input * window.channels))
    }

    #[test]
    fn depthwise_matches_scalar_loops() {
        for_each_seed(300, |rng| {
            let ((window, input), clamp, multiplier) = (draw(rng), rng.clamp(), rng.pick(&[1, 1, 1, 2, 3]));
            let output = rng.pick(&[window.x.output, window.x.output + 9]);
            let window = Window { x: Axis { output, ..window.x }, ..window };
            let channels = window.channels * multiplier;
            let (filter, bias) = (rng.floats(window.y.taps * window.x.taps * channels), rng.floats(channels));
            let convolve = |[image, y, x, c]: [usize; 4]| {
                let terms = taps_of(&window, [image, y, x]).map(|([ty, tx], pixel)| {
                    input[pixel + c / multiplier] * filter[(ty * window.x.taps + tx) * channels + c]
                });
                (bias[c] + terms.sum::<f32>()).clamp(clamp.min, clamp.max)
            };
            let expected: Vec<_> =
                indices([window.batch, window.y.output, window.x.output, channels]).map(convolve).collect();
            assert_computes(&expected, 1e-5, |cx, output| window.depthwise(cx, &input, &filter, &bias, clamp, output));
        });
    }

    #[test]
    fn pooling_matches_scalar_loops() {
        for_each_seed(100, |rng| {
            let ((window, input), clamp) = (draw(rng), rng.clamp());
            let pool = |combine: fn(Vec<f32>) -> f32| -> Vec<f32> {
                indices([window.batch, window.y.output, window.x.output, window.channels])
                    .map(|[image, y, x, c]| taps_of(&window, [image, y, x]).map(|(_, at)| input[at + c]).collect())
                    .map(|taps| combine(taps).clamp(clamp.min, clamp.max))
                    .collect()
            };
            let means = pool(|taps| taps.iter().sum::<f32>() / taps.len() as f32);
            assert_computes(&means, 1e-6, |cx, output| {
                window.average_pool(cx, Storage::F32, cast_slice(&input), clamp, cast_slice_mut(output))
            });
            let maxima = pool(|taps| taps.into_iter().fold(f32::NEG_INFINITY, f32::max));
            assert_computes(&maxima, 0.0, |cx, output| {
                window.max_pool(cx, Storage::F32, cast_slice(&input), clamp, cast_slice_mut(output))
            });
        });
    }

    #[test]
    fn pooling_integers_matches_scalar_loops() {
        for_each_seed(100, |rng| {
            let ((window, floats), storage) = (draw(rng), rng.pick(&[Storage::I8, Storage::U8, Storage::I16]));
            let format = Format::plain(storage, rng.format(storage).range);
            let input = rng.integers(format, floats.len());
            let pool = |combine: fn(Vec<i32>) -> f64| -> Vec<f32> {
                indices([window.batch, window.y.output, window.x.output, window.channels])
                    .map(|[image, y, x, c]| {
                        taps_of(&window, [image, y, x]).map(|(_, at)| input.steps[at + c]).collect()
                    })
                    .map(|taps| combine(taps) as f32)
                    .collect()
            };
            let means = pool(|taps| (f64::from(taps.iter().sum::<i32>()) / taps.len() as f64).round());
            assert_stores(format, &means, |cx, out| window.average_pool(cx, storage, input.bytes(), format.range, out));
            let maxima = pool(|taps| taps.into_iter().max().unwrap_or(i32::MIN).into());
            assert_stores(format, &maxima, |cx, out| window.max_pool(cx, storage, input.bytes(), format.range, out));
        });
    }
}
