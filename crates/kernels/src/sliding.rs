//! The usual depthwise convolutions, in which neighbouring outputs share each load of the input.
//!
//! The general loop nest loads an input for every multiplication, and so runs at the speed of loads. Knowing the taps
//! and the stride along a line, this one keeps a row of the filter and a stretch of sums in registers.

use crate::vector::{Kernel, Vector};
use crate::{Clamp, Context, Window};

/// The outputs in a stretch. With five weights and an input, their sums leave a few of 16 registers free.
const STRETCH: usize = 7;

/// A depthwise convolution with no multiplier, whose filter and bias have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Sliding<'a> {
    pub window: Window,
    pub filter: &'a [f32],
    pub bias: &'a [f32],
    pub clamp: Clamp,
}

impl Sliding<'_> {
    pub fn suits(Window { x, .. }: &Window) -> bool {
        matches!((x.taps, x.stride, x.dilation), (3 | 5, 1 | 2, 1)) && x.output > STRETCH / 2
    }

    pub fn run(self, cx: Context, input: &[f32], output: &mut [f32]) {
        let Window { y, x, channels, .. } = self.window;
        let cost = self.window.checked_cost(input.len(), channels, output.len());
        cx.for_each_rows(output, x.output * channels, cost, &|first, output| {
            for (line, output) in (first..).zip(output.chunks_mut(x.output * channels)) {
                let image = &input[line / y.output * y.input * x.input * channels..];
                cx.isa.run(Line { sliding: &self, image, top: y.origin(line % y.output), output });
            }
        });
    }
}

/// One line of the output, and the image that it comes from.
struct Line<'a> {
    sliding: &'a Sliding<'a>,
    image: &'a [f32],
    top: isize,
    output: &'a mut [f32],
}

impl Kernel for Line<'_> {
    #[inline(always)]
    fn run<V: Vector>(mut self) {
        let x = self.sliding.window.x;
        match (x.taps, x.stride) {
            (3, 1) => self.stretches::<V, 3, 1>(),
            (3, _) => self.stretches::<V, 3, 2>(),
            (_, 1) => self.stretches::<V, 5, 1>(),
            _ => self.stretches::<V, 5, 2>(),
        }
    }
}

impl Line<'_> {
    #[inline(always)]
    fn stretches<V: Vector, const TAPS: usize, const STRIDE: usize>(&mut self) {
        let Window { x, channels, .. } = self.sliding.window;
        let whole = channels - channels % V::LANES;
        for column in (0..x.output).step_by(STRETCH) {
            let (left, reach) = (x.origin(column), (STRETCH - 1) * STRIDE + TAPS);
            if left >= 0 && left as usize + reach <= x.input && column + STRETCH <= x.output {
                for channel in (0..whole).step_by(V::LANES) {
                    self.stretch::<V, TAPS, STRIDE, true>(column, channel, V::LANES);
                }
            } else {
                for channel in (0..whole).step_by(V::LANES) {
                    self.stretch::<V, TAPS, STRIDE, false>(column, channel, V::LANES);
                }
            }
            if whole < channels {
                self.stretch::<V, TAPS, STRIDE, false>(column, whole, channels - whole);
            }
        }
    }

    /// Computes `count` channels of the outputs from `column` on. With `IS_INSIDE`, all of those exist and read no
    /// padding to the left or the right.
    #[inline(always)]
    fn stretch<V: Vector, const TAPS: usize, const STRIDE: usize, const IS_INSIDE: bool>(
        &mut self,
        column: usize,
        channel: usize,
        count: usize,
    ) {
        let Sliding { window: Window { y, x, channels, .. }, filter, bias, clamp } = *self.sliding;
        let left = x.origin(column);
        // SAFETY: The channels exist, and only pixels and taps that do are accessed.
        unsafe {
            let mut sums = [V::load_up_to(bias.as_ptr().add(channel), count); STRETCH];
            for y_tap in y.taps_inside(self.top) {
                let mut weights = [V::splat(0.0); TAPS];
                for (x_tap, weight) in weights.iter_mut().enumerate() {
                    *weight = V::load_up_to(filter.as_ptr().add((y_tap * TAPS + x_tap) * channels + channel), count);
                }
                let row = self.top.wrapping_add_unsigned(y_tap * y.dilation) as usize;
                let first = (row * x.input).wrapping_add_signed(left).wrapping_mul(channels).wrapping_add(channel);
                let pixel = self.image.as_ptr().wrapping_add(first);
                macro_rules! take_pixels {
                    ($($at:literal)*) => {$(
                        if $at < (STRETCH - 1) * STRIDE + TAPS && (IS_INSIDE || ((left + $at) as usize) < x.input) {
                            add_pixel::<V, TAPS, STRIDE, $at>(V::load_up_to(pixel.wrapping_add($at * channels), count), &weights, &mut sums);
                        }
                    )*};
                }
                // The compiler would leave a loop this long rolled, and the sums in memory.
                take_pixels!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
            }
            for (output, sum) in sums.iter().enumerate() {
                if IS_INSIDE || column + output < x.output {
                    let to = self.output.as_mut_ptr().add((column + output) * channels + channel);
                    sum.clamp(clamp.min, clamp.max).store_up_to(to, count);
                }
            }
        }
    }
}

/// Adds the pixel that lies `AT` from the start of a stretch to the sums of the windows that cover it.
#[inline(always)]
fn add_pixel<V: Vector, const TAPS: usize, const STRIDE: usize, const AT: usize>(
    input: V,
    weights: &[V; TAPS],
    sums: &mut [V; STRETCH],
) {
    for (output, sum) in sums.iter_mut().enumerate() {
        if let Some(&weight) = weights.get(AT.wrapping_sub(output * STRIDE)) {
            *sum = input.mul_add(weight, *sum);
        }
    }
}
