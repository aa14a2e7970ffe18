//! The convolution. A fully-connected layer is one with a single tap, and a transposed one is several.

use super::dot::cut;
use super::{Element, Kernel, Memory, Patch, QUAD, Quad, Sliding, Span};

/// For so many pairs of filters, the sums are taken before any is finished.
const PAIRS: usize = 8;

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
        let mut sums = [[[T::Sum::default(); ROWS]; 2]; PAIRS];
        for first in (0..self.filters).step_by(2 * PAIRS) {
            let count = (self.filters - first).min(2 * PAIRS);
            let pairs = &mut sums[..count.div_ceil(2)];
            Self::sum(rows, weights.split_off(..pairs.len() * quads).expect("each filter has weights"), pairs);
            for (filter, sums) in (first..).zip(&pairs.as_flattened()[..count]) {
                let mut results = [T::default(); ROWS];
                (0..ROWS).for_each(|row| results[row] = finish(filter, sums[row]));
                (0..ROWS).for_each(|row| output[starts[row] + filter] = results[row]);
            }
        }
    }

    /// A function of its own, so that it has all the registers.
    #[inline(never)]
    fn sum<const ROWS: usize>(
        rows: [&[Quad<T::Factor>]; ROWS],
        mut weights: &[Quad<[T::Weight; 2]>],
        pairs: &mut [[[T::Sum; ROWS]; 2]],
    ) {
        let rows = cut(rows, rows[0].len());
        for pair in pairs {
            *pair = T::dot(rows, weights.split_off(..rows[0].len()).expect("each filter has weights"));
        }
    }
}
