//! Convolutions. A fully-connected layer is one with a single tap, and a transposed one is several.

use super::dot::LANES;
use super::{Element, Kernel, Memory, Patch, QUAD, Quad, Sliding, Span};

/// Copies two patches at a time into `scratch`, with the zero point taken off and the padding written out, and
/// multiplies them by two filters at a time.
#[derive(Debug)]
pub struct Convolution<T: Element> {
    /// From the first channel that it reads.
    pub input: Span<T>,
    /// From the first element that it writes.
    pub output: Span<T>,
    /// For each pair of filters, both weights of each tap and channel, in whole quads.
    pub weights: Span<[T::Weight; 2]>,
    /// Room for two patches in whole quads, or for the only one.
    pub scratch: Span<T::Factor>,
    /// Where it reads.
    pub sliding: Sliding,
    /// How many channels the input has.
    pub channels: usize,
    /// How many of them it reads.
    pub depth: usize,
    /// How many it gives.
    pub filters: usize,
    /// How many elements of the output lie between its images, its rows and its pixels.
    pub output_strides: [usize; 3],
    /// What the input has for zero.
    pub zero: T,
    /// The bias and the activation.
    pub finish: T::Finish,
}

impl<T: Element> Kernel for Convolution<T> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let mut places = self.sliding.order(self.input, self.output);
        while let Some(place) = places.next() {
            let first = self.stage(memory, place, 0);
            match places.next().map(|place| self.stage(memory, place, 1)) {
                Some(second) => self.multiply(memory, [first, second]),
                None => self.multiply(memory, [first]),
            }
        }
    }
}

impl<T: Element> Convolution<T> {
    fn patch_len(&self) -> usize {
        (self.sliding.y.taps * self.sliding.x.taps * self.depth).next_multiple_of(QUAD)
    }

    /// Copies the patch at a place into a row of the scratch, and tells where its results go.
    #[inline(never)]
    fn stage(&self, memory: &mut Memory, place: usize, row: usize) -> usize {
        let Self { sliding, channels, depth, zero, .. } = *self;
        let position = sliding.position(place);
        let Patch { rows, columns, pixels } = sliding.patch(position);
        let (input, patch) = memory.pair(self.input, self.scratch.row(row, self.patch_len()));
        if rows.len() * columns.len() * depth < patch.len() {
            patch.fill(Default::default());
        }
        let [down, across] = sliding.tap_distances().map(|pixels| pixels * channels);
        let (runs, run) = if across == depth { (1, columns.len() * depth) } else { (columns.len(), depth) };
        for (line, row) in rows.enumerate() {
            for at in 0..runs {
                let from = &input[pixels.start * channels + line * down + at * across..][..run];
                let to = &mut patch[(row * sliding.x.taps + columns.start + at) * depth..][..run];
                to.iter_mut().zip(from).for_each(|(to, from)| *to = from.factor(zero));
            }
        }
        position.iter().zip(self.output_strides).map(|(index, stride)| index * stride).sum()
    }

    #[inline(never)]
    fn multiply<const ROWS: usize>(&self, memory: &mut Memory, starts: [usize; ROWS]) {
        let (finish, quads) = (T::finisher(self.finish, memory), self.patch_len() / QUAD);
        let mut weights: &[Quad<_>] = memory.constant(self.weights).as_chunks().0;
        let (patches, output) = memory.pair(self.scratch, self.output);
        let rows = core::array::from_fn(|row| &patches.as_chunks().0[row * quads..][..quads]);
        for first in (0..self.filters).step_by(2) {
            let sums: [_; ROWS] = T::dot(rows, weights.split_off(..quads).expect("each filter has weights"));
            let mut store = |half: usize| {
                (0..ROWS).for_each(|row| output[starts[row] + first + half] = finish(first + half, sums[row][half]));
            };
            store(0);
            if first + 1 < self.filters {
                store(1);
            }
        }
    }
}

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
        let ([down, across], filters) =
            (sliding.tap_distances().map(|pixels| pixels * channels), channels * multiplier);
        for place in sliding.order(self.input, self.output) {
            let Patch { rows, columns, pixels } = sliding.patch(sliding.position(place));
            let read = self.input.part(pixels.start * channels..pixels.end * channels);
            let (input, output) = memory.pair(read, self.output.row(place, filters));
            let weights = &weights[(rows.start * sliding.x.taps + columns.start) * filters..];
            let taps = Taps {
                counts: [rows.len(), columns.len()],
                input_strides: [down, across],
                weight_strides: [sliding.x.taps * filters, filters],
            };
            let in_lanes = if multiplier == 1 { filters - filters % LANES } else { 0 };
            for (block, output) in output[..in_lanes].as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                let (first, mut sums) = (block * LANES, [T::Sum::default(); LANES]);
                taps.for_each(input, weights, [first; 2], |inputs, weights| {
                    T::add_lanes(&mut sums, inputs, zero, weights)
                });
                (0..LANES).for_each(|lane| output[lane] = finish(first + lane, sums[lane]));
            }
            for (filter, output) in output.iter_mut().enumerate().skip(in_lanes) {
                let (firsts, mut sum) = ([filter / multiplier, filter], T::Sum::default());
                taps.for_each(input, weights, firsts, |&[input], &[weight]| sum += input.product(zero, weight));
                *output = finish(filter, sum);
            }
        }
    }
}

/// The rows and the columns of a patch.
struct Taps {
    counts: [usize; 2],
    input_strides: [usize; 2],
    weight_strides: [usize; 2],
}

impl Taps {
    /// Visits `N` inputs and `N` weights of each tap, from the `firsts` on.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn for_each<T, W, const N: usize>(
        &self,
        input: &[T],
        weights: &[W],
        firsts: [usize; 2],
        mut visit: impl FnMut(&[T; N], &[W; N]),
    ) {
        let [rows @ (1..), columns @ (1..)] = self.counts else { return };
        let (input, weights) = (&input[firsts[0]..], &weights[firsts[1]..]);
        let fits = |len: usize, [down, across]: [usize; 2]| {
            let last = (rows - 1).saturating_mul(down).saturating_add((columns - 1).saturating_mul(across));
            last.saturating_add(N) <= len
        };
        assert!(fits(input.len(), self.input_strides) && fits(weights.len(), self.weight_strides));
        for row in 0..rows {
            for column in 0..columns {
                let at = |[down, across]: [usize; 2]| row * down + column * across;
                // SAFETY: No tap lies beyond the last, which was checked. Checking each would halve the speed.
                let (input, weights) = unsafe {
                    (
                        &*input.as_ptr().add(at(self.input_strides)).cast(),
                        &*weights.as_ptr().add(at(self.weight_strides)).cast(),
                    )
                };
                visit(input, weights);
            }
        }
    }
}
