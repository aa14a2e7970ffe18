//! Resampling of images, by tables that say where each row and column comes from.

use tensmith_lean::volume;

use crate::Context;
use crate::vector::{Kernel, Vector, inlined};

/// The two old indices that a new one lies between, and the second's share.
pub type Blend = (usize, usize, f32);

/// A resampling of a batch of images.
#[derive(Clone, Copy, Debug)]
pub struct Resize<'a> {
    /// The shape of the input.
    pub input: [usize; 4],
    /// Where each row of the output comes from.
    pub rows: &'a [Blend],
    /// Where each column of the output comes from.
    pub columns: &'a [Blend],
    /// Whether to interpolate. If not, the first index alone counts.
    pub is_bilinear: bool,
}

impl Resize<'_> {
    /// Resamples `input`.
    pub fn run(&self, cx: Context, input: &[f32], output: &mut [f32]) {
        let [batch, height, width, channels] = self.input;
        assert_eq!(input.len(), volume(&self.input), "input length");
        assert_eq!(output.len(), volume(&[batch, self.rows.len(), self.columns.len(), channels]), "output length");
        let row_len = self.columns.len() * channels;
        cx.for_each_rows(output, row_len, 2 * output.len(), &|first_row, output| {
            for (row, output) in (first_row..).zip(output.chunks_mut(row_len)) {
                let (image, (top, bottom, down)) = (row / self.rows.len(), self.rows[row % self.rows.len()]);
                let lines =
                    [top, bottom].map(|y| &input[(image * height + y) * width * channels..][..width * channels]);
                cx.isa.run(Row { resize: self, lines, down, output });
            }
        });
    }
}

/// One row of the output, which lies the share `down` of the way between two `lines` of the input.
struct Row<'a> {
    resize: &'a Resize<'a>,
    lines: [&'a [f32]; 2],
    down: f32,
    output: &'a mut [f32],
}

impl Kernel for Row<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let ([top, bottom], channels) = (self.lines, self.resize.input[3]);
        let blend = inlined!(|a: V, b: V, share: f32| (b - a).mul_add(V::splat(share), a));
        for (&(left, right, across), pixel) in self.resize.columns.iter().zip(self.output.chunks_mut(channels)) {
            for (vector, lanes) in pixel.chunks_mut(V::LANES).enumerate() {
                let read = inlined!(|line: &[f32], x: usize| V::read(&line[x * channels + vector * V::LANES..], 0.0));
                let along = inlined!(|line| blend(read(line, left), read(line, right), across));
                if self.resize.is_bilinear { blend(along(top), along(bottom), self.down) } else { read(top, left) }
                    .write(lanes);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_computes, for_each_seed, indices};

    #[test]
    fn matches_scalar_loops() {
        for_each_seed(50, |rng| {
            let dims @ [batch, height, width, channels] = [2, 9, 9, 40].map(|most| rng.size(1..=most));
            let (input, is_bilinear) = (rng.floats_with_nan(volume(&dims)), rng.pick(&[true, false]));
            let [rows, columns]: [Vec<Blend>; 2] = [height - 1, width - 1].map(|last| {
                (0..rng.size(1..=30))
                    .map(|_| (rng.size(0..=last), rng.size(0..=last), rng.floats(1)[0].abs()))
                    .collect()
            });
            let sample = |[image, y, x, c]: [usize; 4]| {
                let at = |y: usize, x: usize| input[((image * height + y) * width + x) * channels + c];
                let ((top, bottom, down), (left, right, across)) = (rows[y], columns[x]);
                let along = |y| at(y, left) * (1.0 - across) + at(y, right) * across;
                if is_bilinear { along(top) * (1.0 - down) + along(bottom) * down } else { at(top, left) }
            };
            let expected: Vec<_> = indices([batch, rows.len(), columns.len(), channels]).map(sample).collect();
            let resize = Resize { input: dims, rows: &rows, columns: &columns, is_bilinear };
            assert_computes(&expected, 1e-6, |cx, output| resize.run(cx, &input, output));
        });
    }
}
