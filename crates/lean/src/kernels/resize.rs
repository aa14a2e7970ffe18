//! Bilinear resizing.

use super::{Integer, Kernel, Memory, Plain, Span};

/// An element that can be mixed with its neighbours.
pub trait Blend: Plain {
    /// The mix of the corners of a square, row by row, given the shares of its second row and its second column.
    fn blend(corners: [[Self; 2]; 2], shares: [i32; 2]) -> Self;
}

/// A share is the bits of a float.
impl Blend for f32 {
    #[inline(always)]
    fn blend(corners: [[f32; 2]; 2], shares: [i32; 2]) -> f32 {
        let mix = |[a, b]: [f32; 2], share: i32| a + (b - a) * f32::from_bits(share as u32);
        mix(corners.map(|row| mix(row, shares[1])), shares[0])
    }
}

/// The fractional bits of an integer's share.
pub const SHARE_BITS: u32 = 10;

impl<T: Integer> Blend for T {
    #[inline(always)]
    fn blend(corners: [[T; 2]; 2], [down, across]: [i32; 2]) -> T {
        let [top, bottom] = corners.map(|[a, b]| i64::from((a.into() << SHARE_BITS) + (b.into() - a.into()) * across));
        let (sum, one) = ((top << SHARE_BITS) + (bottom - top) * i64::from(down), 1 << (2 * SHARE_BITS));
        T::wrap(((sum + sum.signum() * (one / 2)) / one) as i32)
    }
}

/// Resamples images.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Resize<T> {
    pub input: Span<T>,
    pub output: Span<T>,
    /// For each row of a result, the two of the input that it blends, and the second's share.
    pub rows: Span<[i32; 3]>,
    pub columns: Span<[i32; 3]>,
    /// The height, the width and the channels of the input.
    pub sizes: [usize; 3],
}

impl<T: Blend> Kernel for Resize<T> {
    #[inline(never)]
    fn run(&self, memory: &mut Memory) {
        let ([height, width, channels], rows, columns) =
            (self.sizes, memory.constant(self.rows), memory.constant(self.columns));
        let (input, output) = memory.pair(self.input, self.output);
        let mut pixels = output.chunks_mut(channels);
        for image in input.chunks(height * width * channels) {
            for &[top, bottom, down] in rows {
                for (&[left, right, across], pixel) in columns.iter().zip(&mut pixels) {
                    let starts =
                        [top, bottom].map(|y| [left, right].map(|x| (y as usize * width + x as usize) * channels));
                    for (channel, output) in pixel.iter_mut().enumerate() {
                        *output = T::blend(starts.map(|row| row.map(|start| image[start + channel])), [down, across]);
                    }
                }
            }
        }
    }
}
