//! Ranges of real numbers, and the quantized types that span them.

use std::sync::Arc;

use rayon::prelude::*;
use tensmith_ir::{DType, Element, ElementType, QuantType, Tensor};

/// About how many weights are read at a time, so that they stay in the cache.
pub const PIECE: usize = 1 << 16;

/// The width that stands in for none, since a scale cannot be zero.
const WIDTH_OF_NOTHING: f32 = 1e-4;
/// 1.5 times 2^23. A sum with it has the nearest integer in its low bits.
const NO_FRACTION: f32 = 12_582_912.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f32,
    pub high: f32,
}

impl Interval {
    pub const ALL: Self = Self::new(f32::NEG_INFINITY, f32::INFINITY);
    pub const EMPTY: Self = Self::new(f32::INFINITY, f32::NEG_INFINITY);
    pub const ZERO: Self = Self::new(0.0, 0.0);

    pub const fn new(low: f32, high: f32) -> Self {
        Self { low, high }
    }

    pub fn around_zero(reach: f32) -> Self {
        Self::new(-reach, reach)
    }

    pub fn above(low: f32) -> Self {
        Self { low, ..Self::ALL }
    }

    pub fn of(constant: &Tensor) -> Self {
        let of_piece =
            |piece: &Tensor| piece.values::<f32>().iter().fold(Self::EMPTY, |so_far, &x| so_far.hull(Self::new(x, x)));
        constant.pieces(PIECE).iter().map(of_piece).fold(Self::EMPTY, Self::hull)
    }

    pub fn hull(self, other: Self) -> Self {
        let (low, high) = (other.low < self.low, other.high > self.high);
        Self::new(if low { other.low } else { self.low }, if high { other.high } else { self.high })
    }

    /// What becomes of these numbers when they are clamped to `bounds`.
    pub fn within(self, bounds: Self) -> Self {
        let clamp = |x: f32| x.max(bounds.low).min(bounds.high);
        if self.low > self.high { self } else { Self::new(clamp(self.low), clamp(self.high)) }
    }

    pub fn times(self, factor: f32) -> Self {
        let (a, b) = (self.low * factor, self.high * factor);
        if factor < 0.0 { Self::new(b, a) } else { Self::new(a, b) }
    }

    /// The greatest magnitude.
    pub fn reach(self) -> f32 {
        self.high.max(-self.low).max(0.0)
    }

    pub fn is_finite(self) -> bool {
        (self.high - self.low).is_finite()
    }
}

/// The levels of an activation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub storage: DType,
    pub scale: f32,
    pub zero_point: i32,
}

impl Grid {
    /// The finest that holds a range and zero. LiteRT's `int16` has no zero point.
    pub fn spanning(range: Interval, storage: DType) -> Self {
        if storage != DType::I8 {
            return Self::symmetric(range, storage);
        }
        let Interval { low, high } = range.hull(Interval::ZERO);
        let scale = step(high - low, 255.0);
        Self { storage, scale, zero_point: (-128.0 - low / scale).round().min(127.0) as i32 }
    }

    pub fn symmetric(range: Interval, storage: DType) -> Self {
        Self { storage, scale: step(range.reach(), limits(storage).1 as f32), zero_point: 0 }
    }

    /// That of a kernel whose results always lie from `low` up to, but not including, `high`.
    pub fn fixed(low: f32, high: f32, storage: DType) -> Self {
        if storage == DType::I16 {
            return Self { storage, scale: high.max(-low) / 32768.0, zero_point: 0 };
        }
        let scale = (high - low) / 256.0;
        Self { storage, scale, zero_point: (-128.0 - low / scale) as i32 }
    }

    /// That of a type with one scale.
    pub fn of(element: &ElementType) -> Option<Self> {
        let quant = element.quantized().filter(|quant| quant.axis.is_none())?;
        Some(Self { storage: quant.storage, scale: quant.scales[0] as f32, zero_point: quant.zero_points[0] as i32 })
    }

    pub fn range(self) -> Interval {
        let (least, greatest) = limits(self.storage);
        let real = |int: i64| (int - i64::from(self.zero_point)) as f32 * self.scale;
        Interval::new(real(least), real(greatest))
    }

    /// The nearest levels to a constant's elements.
    pub fn round(self, constant: &Tensor) -> Tensor {
        let (Interval { low, high }, zero_point) = (self.range(), self.zero_point as f32);
        let level = |&x: &f32| nearest(x.max(low).min(high) / self.scale) + zero_point;
        match self.storage {
            DType::I8 => {
                narrowed(constant, |wide, to| to.iter_mut().zip(wide).for_each(|(to, x)| *to = level(x) as i8))
            }
            _ => narrowed(constant, |wide, to| to.iter_mut().zip(wide).for_each(|(to, x)| *to = level(x) as i16)),
        }
    }

    pub fn element(self) -> ElementType {
        let zero_points = vec![self.zero_point.into()];
        ElementType::Quantized(Arc::new(QuantType { zero_points, ..symmetric_type(self.storage, &[self.scale], None) }))
    }
}

/// A type with no zero point, and a scale for each index of `axis`.
pub fn symmetric_type(storage: DType, scales: &[f32], axis: Option<usize>) -> QuantType {
    QuantType::new(storage, axis, scales.iter().map(|&scale| scale.into()).collect(), vec![0; scales.len()])
}

pub fn limits(storage: DType) -> (i64, i64) {
    let (least, greatest) = storage.integer_range().expect("quantized types store integers");
    (least as i64, greatest as i64)
}

/// The size of each of so many steps across `width`.
pub fn step(width: f32, steps: f32) -> f32 {
    Some(width / steps).filter(|step| step.is_normal()).unwrap_or(WIDTH_OF_NOTHING / steps)
}

/// The nearest integer to a number below 2^22. Unlike `round`, this vectorizes on every CPU.
pub fn nearest(x: f32) -> f32 {
    (x + NO_FRACTION) - NO_FRACTION
}

/// The bits of the nearest `i8`. Unlike a cast, this vectorizes.
pub fn low_byte(x: f32) -> u8 {
    (x + NO_FRACTION).to_bits() as u8
}

/// A constant of floats in another type, which `narrow` writes a piece at a time.
pub fn narrowed<T: Element>(constant: &Tensor, narrow: impl Fn(&[f32], &mut [T]) + Sync) -> Tensor {
    Tensor::weights(T::DTYPE, constant.shape(), |bytes| {
        let (mut rest, pieces) = (bytemuck::cast_slice_mut::<_, T>(bytes), constant.pieces(PIECE));
        let parts =
            Vec::from_iter(pieces.iter().map(|piece| rest.split_off_mut(..piece.count()).expect("they add up")));
        parts.into_par_iter().zip(pieces).for_each(|(part, piece)| narrow(&piece.values(), part));
    })
}
