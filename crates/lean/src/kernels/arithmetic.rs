//! What can be done to each lane of floats on its own.

use core::ops::{Add, Div, Mul, Sub};

/// A float, or several side by side.
#[allow(missing_docs)]
pub trait Arithmetic: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {
    fn splat(value: f32) -> Self;

    /// `self * factor + addend`, rounded once or twice.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `self` where it is greater than `other`, else `other`: only a NaN in `other` survives.
    fn greater_or(self, other: Self) -> Self;
    /// `self` where it is less than `other`, else `other`: only a NaN in `other` survives.
    fn lesser_or(self, other: Self) -> Self;
    fn if_less(self, than: Self, then: Self, otherwise: Self) -> Self;
    fn if_nan(self, then: Self, otherwise: Self) -> Self;
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    /// Shifts each lane's bits left by 23, so that the lowest become the exponent.
    fn shift_into_exponent(self) -> Self;
    /// The float that is nearest to each lane's bits, as an `i32`.
    fn i32_to_f32(self) -> Self;

    #[inline(always)]
    fn abs(self) -> Self {
        self.xor(self.sign_bit())
    }

    #[inline(always)]
    fn sign_bit(self) -> Self {
        self.and(Self::splat(-0.0))
    }

    /// The greater value, or NaN if either is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        self.if_nan(self, self.greater_or(other))
    }

    /// The lesser value, or NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        self.if_nan(self, self.lesser_or(other))
    }

    /// Keeps NaN.
    #[inline(always)]
    fn clamp(self, min: f32, max: f32) -> Self {
        Self::splat(max).lesser_or(Self::splat(min).greater_or(self))
    }
}

impl Arithmetic for f32 {
    #[inline(always)]
    fn splat(value: f32) -> Self {
        value
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    /// By Newton's method, since `core` has none. Halving the exponent gives a guess within 7%.
    #[inline]
    fn sqrt(self) -> Self {
        if !(self > 0.0 && self.is_finite()) {
            return if self < 0.0 { f32::NAN } else { self };
        }
        let (x, scale) = if self.is_normal() { (self, 1.0) } else { (self * 16_777_216.0, 1.0 / 4096.0) };
        let guess = f32::from_bits((x.to_bits() + 1.0_f32.to_bits()) / 2);
        (0..3).fold(guess, |root, _| 0.5 * (root + x / root)) * scale
    }

    #[inline(always)]
    fn greater_or(self, other: Self) -> Self {
        other.if_less(self, self, other)
    }

    #[inline(always)]
    fn lesser_or(self, other: Self) -> Self {
        self.if_less(other, self, other)
    }

    #[inline(always)]
    fn if_less(self, than: Self, then: Self, otherwise: Self) -> Self {
        if self < than { then } else { otherwise }
    }

    #[inline(always)]
    fn if_nan(self, then: Self, otherwise: Self) -> Self {
        if self.is_nan() { then } else { otherwise }
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        f32::from_bits(self.to_bits() & other.to_bits())
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        f32::from_bits(self.to_bits() ^ other.to_bits())
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        f32::from_bits(self.to_bits() << 23)
    }

    #[inline(always)]
    fn i32_to_f32(self) -> Self {
        self.to_bits() as i32 as f32
    }
}
