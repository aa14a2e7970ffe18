//! The depthwise convolution.

use super::dot::LANES;
use super::{Element, Kernel, Memory, Patch, Sliding, Span};

/// For so many filters, the sums are taken before any is finished.
const BLOCK: usize = 32;

/// Convolves each channel with filters of its own.
#[derive(Debug)]
pub struct Depthwise<T: Element> {
    /// The images.
    pub input: Span<T>,
    /// The results.
    pub output: Span<T>,
    /// For each tap, that of each filter.
    pub weights: Span<T::Weight>,
    /// Where it reads.
    pub sliding: Sliding,
    /// How many channels the input has.
    pub channels: usize,
    /// How many filters each has.
    pub multiplier: usize,
    /// What the input has for zero.
    pub zero: T,
    /// The bias and the activation.
    pub finish: T::Finish,
}

impl<T: Element> Kernel for Depthwise<T> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let Self { sliding, channels, multiplier, zero, .. } = *self;
        let (finish, weights) = (T::finisher(self.finish, memory), memory.constant(self.weights));
        let (strides, filters) = (sliding.tap_distances().map(|pixels| pixels * channels), channels * multiplier);
        let in_lanes = if multiplier == 1 { filters - filters % LANES } else { 0 };
        let mut sums = [[T::Sum::default(); LANES]; BLOCK / LANES];
        for place in sliding.order(self.input, self.output) {
            let Patch { rows, columns, pixels } = sliding.patch(sliding.position(place));
            let read = self.input.part(pixels.start * channels..pixels.end * channels);
            let (input, output) = memory.pair(read, self.output.row(place, filters));
            let (counts, weights) =
                ([rows.len(), columns.len()], &weights[(rows.start * sliding.x.taps + columns.start) * filters..]);
            let (inputs, weights) =
                (Taps::new(input, counts, strides), Taps::new(weights, counts, [sliding.x.taps * filters, filters]));
            for first in (0..filters).step_by(BLOCK) {
                let output = &mut output[first..filters.min(first + BLOCK)];
                let whole = in_lanes.saturating_sub(first).min(BLOCK);
                Self::sum_lanes(&inputs, &weights, zero, first, &mut sums[..whole / LANES]);
                let sums = &mut sums.as_flattened_mut()[..output.len()];
                for (filter, sum) in (first + whole..).zip(&mut sums[whole..]) {
                    *sum = T::Sum::default();
                    inputs.zip(&weights, [filter / multiplier, filter], |&[input], &[weight]| {
                        *sum += input.product(zero, weight)
                    });
                }
                (first..).zip(output).zip(sums).for_each(|((filter, output), sum)| *output = finish(filter, *sum));
            }
        }
    }
}

impl<T: Element> Depthwise<T> {
    /// A function of its own, so that it has all the registers.
    #[inline(never)]
    fn sum_lanes(inputs: &Taps<T>, weights: &Taps<T::Weight>, zero: T, first: usize, sums: &mut [[T::Sum; LANES]]) {
        for (block, sums) in sums.iter_mut().enumerate() {
            let mut lanes = [T::Sum::default(); LANES];
            inputs.zip(weights, [first + block * LANES; 2], |inputs, weights| {
                T::add_lanes(&mut lanes, inputs, zero, weights)
            });
            *sums = lanes;
        }
    }
}

/// The rows and the columns of a patch, in a slice.
struct Taps<'a, T> {
    elements: &'a [T],
    counts: [usize; 2],
    strides: [usize; 2],
    /// How many elements there are from the last tap on.
    room: usize,
}

impl<'a, T> Taps<'a, T> {
    #[inline(always)]
    fn new(elements: &'a [T], counts: [usize; 2], strides: [usize; 2]) -> Self {
        let [down, across] = [0, 1].map(|axis| counts[axis].saturating_sub(1).saturating_mul(strides[axis]));
        Self { elements, counts, strides, room: elements.len().saturating_sub(down).saturating_sub(across) }
    }

    /// Visits `N` elements of each tap of both, from the `firsts` on.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn zip<W, const N: usize>(&self, other: &Taps<W>, firsts: [usize; 2], mut visit: impl FnMut(&[T; N], &[W; N])) {
        let [rows @ (1..), columns @ (1..)] = self.counts else { return };
        assert!(other.counts[0] == rows && other.counts[1] == columns);
        assert!(N <= self.room.saturating_sub(firsts[0]) && N <= other.room.saturating_sub(firsts[1]));
        let mut line =
            (self.elements.as_ptr().wrapping_add(firsts[0]), other.elements.as_ptr().wrapping_add(firsts[1]));
        let step = |(own, others): (*const T, *const W), axis: usize| {
            (own.wrapping_add(self.strides[axis]), others.wrapping_add(other.strides[axis]))
        };
        for _ in 0..rows {
            let mut tap = line;
            for _ in 0..columns {
                // SAFETY: No tap lies beyond the last, which has room. Checking each would halve the speed.
                unsafe { visit(&*tap.0.cast(), &*tap.1.cast()) };
                tap = step(tap, 1);
            }
            line = step(line, 0);
        }
    }
}
