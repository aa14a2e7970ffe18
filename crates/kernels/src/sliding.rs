//! The usual depthwise convolutions, in which neighbouring outputs share each load of the input.
//!
//! The general loop nest loads an input for every multiplication, and so runs at the speed of loads. Knowing the taps
//! and the stride along a line, this one keeps a row of the filter and a stretch of sums in registers.

use core::ops::Range;

use tensmith_lean::divide;

use crate::context::split;
use crate::vector::{Kernel, Vector, inlined};
use crate::{Clamp, Context, Window};

/// The outputs in a stretch. With five weights and an input, their sums leave a few of 16 registers free.
const STRETCH: usize = 7;
/// The inputs of a stretch, in one block of its channels. They stay in the first-level cache from line to line.
const BLOCK_LEN: usize = 4096;
/// The most lines to go down before turning to the next stretch.
const MAX_LINES: usize = 7;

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
            let (mut line, mut rest) = (first, output);
            while !rest.is_empty() {
                let (image, top) = divide(line, y.output);
                let count = MAX_LINES.min(y.output - top).min(rest.len() / (x.output * channels));
                let output = rest.split_off_mut(..count * x.output * channels).expect("they were counted");
                let image = &input[image * y.input * x.input * channels..];
                cx.isa.run(Lines { sliding: &self, image, lines: top..top + count, output });
                line += count;
            }
        });
    }
}

/// Some lines of the output, and the image that they come from.
struct Lines<'a> {
    sliding: &'a Sliding<'a>,
    image: &'a [f32],
    lines: Range<usize>,
    output: &'a mut [f32],
}

impl Kernel for Lines<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let x = self.sliding.window.x;
        match (x.taps, x.stride) {
            (3, 1) => self.stretches::<V, 3, 1>(),
            (3, _) => self.stretches::<V, 3, 2>(),
            (_, 1) => self.stretches::<V, 5, 1>(),
            _ => self.stretches::<V, 5, 2>(),
        }
    }
}

impl Lines<'_> {
    /// Goes down the image, so that the lines which windows share are still in the first-level cache.
    #[inline(always)]
    fn stretches<V: Vector, const TAPS: usize, const STRIDE: usize>(self) {
        let Sliding { window: Window { y, x, channels, .. }, filter, bias, clamp } = *self.sliding;
        let (reach, line_len, output) = ((STRETCH - 1) * STRIDE + TAPS, x.input * channels, self.output.as_mut_ptr());
        let blocks = (channels * reach * TAPS).div_ceil(BLOCK_LEN);
        for block in split(0..channels, channels.div_ceil(blocks).next_multiple_of(V::LANES)) {
            for column in (0..x.output).step_by(STRETCH) {
                let left = x.origin(column);
                let [first, end] = [-left, x.input as isize - left].map(|at| at.clamp(0, reach as isize));
                for line in self.lines.clone() {
                    let (top, y_taps) = (y.origin(line), y.taps_inside(y.origin(line)));
                    let corner = (top.wrapping_add_unsigned(y_taps.start * y.dilation).wrapping_mul(line_len as isize))
                        .wrapping_add(left.wrapping_mul(channels as isize));
                    let stretch = Stretch::<TAPS, STRIDE> {
                        input: self.image.as_ptr().wrapping_offset(corner),
                        filter: filter.as_ptr().wrapping_add(y_taps.start * TAPS * channels),
                        bias: bias.as_ptr(),
                        output: output.wrapping_add(((line - self.lines.start) * x.output + column) * channels),
                        channels,
                        lines: y_taps.len(),
                        line_step: y.dilation.wrapping_mul(line_len),
                        inside: (1 << end) - (1 << first),
                        outputs: STRETCH.min(x.output - column),
                        clamp,
                    };
                    // SAFETY: The stretch names just the lines, pixels and outputs that exist, as the block does.
                    unsafe { stretch.compute_block::<V>(block.clone()) };
                }
            }
        }
    }
}

/// Some neighbouring outputs. Each pointer is to channel 0, in the first line of taps that is no padding.
#[derive(Clone, Copy)]
struct Stretch<const TAPS: usize, const STRIDE: usize> {
    input: *const f32,
    filter: *const f32,
    bias: *const f32,
    output: *mut f32,
    channels: usize,
    lines: usize,
    line_step: usize,
    /// A bit for each pixel along a line that is no padding.
    inside: u32,
    outputs: usize,
    clamp: Clamp,
}

impl<const TAPS: usize, const STRIDE: usize> Stretch<TAPS, STRIDE> {
    /// # Safety
    /// All that it names must have these channels.
    #[inline(always)]
    unsafe fn compute_block<V: Vector>(self, channels: Range<usize>) {
        let (rest, reach) = (channels.len() % V::LANES, (STRETCH - 1) * STRIDE + TAPS);
        let whole = (channels.start..channels.end - rest).step_by(V::LANES);
        // SAFETY: The contract is the same.
        unsafe {
            if self.inside == (1 << reach) - 1 && self.outputs == STRETCH {
                // Saying so in constants lets the compiler drop the tests.
                for channel in whole {
                    Stretch { inside: u32::MAX, outputs: STRETCH, ..self }.compute::<V>(channel, V::LANES);
                }
            } else {
                for channel in whole {
                    self.compute::<V>(channel, V::LANES);
                }
            }
            if rest > 0 {
                self.compute::<V>(channels.end - rest, rest);
            }
        }
    }

    /// # Safety
    /// All that it names must have `count` channels from `channel` on.
    #[inline(always)]
    unsafe fn compute<V: Vector>(self, channel: usize, count: usize) {
        // SAFETY: The caller vouches for all these accesses.
        unsafe {
            let mut sums = [V::load_up_to(self.bias.add(channel), count); STRETCH];
            let (mut filter, mut input) = (self.filter.wrapping_add(channel), self.input.wrapping_add(channel));
            for _ in 0..self.lines {
                let mut weights = [V::splat(0.0); TAPS];
                for weight in &mut weights {
                    (*weight, filter) = (V::load_up_to(filter, count), filter.wrapping_add(self.channels));
                }
                let mut take =
                    inlined!(|at: usize| if at < (STRETCH - 1) * STRIDE + TAPS && self.inside >> at & 1 == 1 {
                        let pixel = V::load_up_to(input.wrapping_add(at * self.channels), count);
                        for (output, sum) in sums.iter_mut().enumerate() {
                            if let Some(&weight) = weights.get(at.wrapping_sub(output * STRIDE)) {
                                *sum = pixel.mul_add(weight, *sum);
                            }
                        }
                    });
                // Pixels that lie a window apart add to different sums, so none waits for the one before. The compiler
                // would leave a loop this long rolled, and the sums in memory.
                macro_rules! take_in_order {
                    ($($at:literal)*) => {{ $(take($at);)* }};
                }
                match TAPS {
                    3 => take_in_order!(0 3 6 9 12 1 4 7 10 13 2 5 8 11 14),
                    _ => take_in_order!(0 5 10 15 1 6 11 16 2 7 12 3 8 13 4 9 14),
                }
                input = input.wrapping_add(self.line_step);
            }
            for (output, sum) in sums.iter().enumerate() {
                if output < self.outputs {
                    let to = self.output.add(output * self.channels + channel);
                    sum.clamp(self.clamp.min, self.clamp.max).store_up_to(to, count);
                }
            }
        }
    }
}
