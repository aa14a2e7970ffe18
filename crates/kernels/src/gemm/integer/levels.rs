//! Rounds floats to eight bits, on a scale that suits them.

use crate::Context;
use crate::format::ROUNDER;
use crate::vector::{Arithmetic, InputByte, Kernel, Unrolled, Vector, inlined};

/// How the range of some floats is laid over the levels of an `i8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Levels {
    /// From -127 to 127, with zero in the middle.
    Symmetric,
    /// All 256, from the least to the greatest, or to zero if that lies outside.
    Asymmetric,
}

/// The levels of one image: their distance, its inverse, and the lowest and the highest in steps. The distance is NaN
/// if any float of the image is.
pub(super) type Ladder = [f32; 4];

/// The level that is nearest to a float, in the lowest bits.
#[inline(always)]
pub(super) fn nearest([_, inverse, lowest, highest]: Ladder, x: f32) -> i16 {
    // Unlike `max` and `min`, each of these is one instruction.
    let above = if x * inverse > lowest { x * inverse } else { lowest };
    (if above < highest { above } else { highest } + ROUNDER).to_bits() as i16
}

/// What stands for zero once the levels are moved into the range of an [`InputByte`].
#[inline(always)]
pub(super) fn staged_zero([_, _, lowest, _]: Ladder) -> i32 {
    i32::from(InputByte::MIN).wrapping_sub(lowest as i32)
}

impl Levels {
    /// Finds a ladder for each of the first images.
    pub(super) fn find(self, cx: Context, images: &[f32], image_len: usize, ladders: &mut [Ladder]) {
        cx.for_each_rows(ladders, 1, images.len(), &|first, levels| {
            cx.isa.run(FindLevels { kind: self, images: &images[first * image_len..], image_len, levels });
        });
    }
}

/// Finds the ladder of each of some images.
struct FindLevels<'a> {
    kind: Levels,
    images: &'a [f32],
    image_len: usize,
    levels: &'a mut [Ladder],
}

impl Kernel for FindLevels<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for (levels, image) in self.levels.iter_mut().zip(self.images.chunks_exact(self.image_len)) {
            let ([mut least, mut greatest, mut poison], lanes) = ([Unrolled::<V>::splat(0.0); 3], Unrolled::<V>::LANES);
            let mut see = inlined!(|floats: &[f32]| {
                // SAFETY: The load stays within the slice.
                let floats = unsafe { Unrolled::load_up_to(floats.as_ptr(), floats.len()) };
                (least, greatest) = (floats.lesser_or(least), floats.greater_or(greatest));
                poison = floats.if_nan(floats, poison);
            });
            let (whole, rest) = image.split_at(image.len() - image.len() % lanes);
            for floats in whole.chunks_exact(lanes) {
                see(floats);
            }
            see(rest);
            let (Unrolled([a, b, c, d]), Unrolled([e, f, g, h])) = (least, greatest + poison);
            let (least, greatest) = (a.lesser_or(b).lesser_or(c.lesser_or(d)), e.maximum(f).maximum(g.maximum(h)));
            let least = f64::from(least.fold_lanes(inlined!(|a: V, b| a.lesser_or(b))).first());
            let greatest = f64::from(greatest.fold_lanes(inlined!(|a: V, b| a.maximum(b))).first());
            let (scale, lowest, highest) = match self.kind {
                _ if least == greatest => (1.0, 0.0, 0.0),
                Levels::Symmetric => (if -least > greatest { -least } else { greatest } / 127.0, -127.0, 127.0),
                Levels::Asymmetric => {
                    let scale = (greatest - least) / 255.0;
                    let zero_point = libm::round(-128.0 - least / scale);
                    (scale, -128.0 - zero_point, 127.0 - zero_point)
                }
            };
            *levels = [scale as f32, 1.0 / scale as f32, lowest as f32, highest as f32];
        }
    }
}
