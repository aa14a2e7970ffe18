//! Real numbers as integers, with each rounding where TFLite Micro has it.

use super::Plain;

/// The number `mantissa * 2^(left - right - 31)`. One of the shifts is zero.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Multiplier {
    pub mantissa: i32,
    pub left: u16,
    pub right: u16,
}

#[allow(unsafe_code)]
// SAFETY: It is integers, which leave no gap.
unsafe impl Plain for Multiplier {}

impl Multiplier {
    /// The product, rounded after multiplying and again after shifting.
    #[inline(always)]
    pub fn times(self, int: i32) -> i32 {
        shift_rounding(high_product(int << self.left, self.mantissa), self.right.into())
    }

    /// The product with a sum of up to 48 bits, rounded once. The mantissa's low half must be zero.
    #[inline(always)]
    pub fn times_wide(self, int: i64) -> i32 {
        let shift = 15 + self.right - self.left;
        (int.wrapping_mul((self.mantissa >> 16).into()).wrapping_add(1 << shift >> 1) >> shift) as i32
    }
}

/// The product of two numbers with 31 fractional bits, which are not both -1. A tie goes up.
#[inline(always)]
pub(super) fn high_product(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31) as i32
}

/// The nearest integer to `int / 2^bits`. A tie goes away from zero.
#[inline(always)]
pub(super) fn shift_rounding(int: i32, bits: u32) -> i32 {
    let half = ((1_u32 << bits) - u32::from(int < 0)) >> 1;
    int.wrapping_add_unsigned(half) >> bits
}

/// An integer that stands for a real number.
pub trait Integer: Plain + Ord + Into<i32> {
    /// The low bits of `int`.
    fn wrap(int: i32) -> Self;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Integer for $integer {
            #[inline(always)]
            fn wrap(int: i32) -> Self {
                int as Self
            }
        }
    )*};
}

integers!(i8, u8, i16);

/// How a quantized result is stored, given its steps from zero.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// What is stored for zero.
    pub zero_point: i32,
    /// The least steps that the type and the activation leave.
    pub least: i32,
    /// The most.
    pub most: i32,
}

impl Grid {
    /// The nearest that can be stored.
    #[inline(always)]
    pub fn store<T: Integer>(self, steps: i32) -> T {
        T::wrap(steps.max(self.least).min(self.most) + self.zero_point)
    }
}
