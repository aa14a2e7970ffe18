//! The exponential, the logistic function and `tanh` in fixed point, with each rounding where LiteRT has it.

use std::array::from_fn;
use std::sync::{LazyLock, OnceLock};

/// The most whole bits that an argument may have.
pub const MAX_WHOLE: i32 = 6;

/// Integers with so many bits beside their sign. A number with `whole` of them ahead of its point is held as
/// `2^(bits - whole)` times its value. Results have none.
#[derive(Clone, Copy)]
pub struct Fixed {
    bits: i32,
}

impl Fixed {
    /// An `int16`.
    pub const SHORT: Self = Self { bits: 15 };
    /// An `int32`.
    pub const WORD: Self = Self { bits: 31 };

    /// The nearest of these integers.
    pub fn saturate(self, int: i64) -> i64 {
        int.clamp(!self.one(), self.one())
    }

    /// `1 / (1 + exp(-x))`
    pub fn logistic(self, x: i64, whole: i32) -> i64 {
        let of_magnitude = self.saturate(2 * self.two_over_one_plus(self.exp(-x.abs(), whole)));
        match x {
            0 => self.constant(0.5, 0),
            1.. => of_magnitude,
            _ => self.one() - of_magnitude,
        }
    }

    /// The hyperbolic tangent.
    pub fn tanh(self, x: i64, whole: i32) -> i64 {
        // One more whole bit doubles the argument.
        let one_more = self.two_over_one_plus(self.exp(-x.abs(), whole + 1));
        x.signum() * self.saturate(4 * (one_more - self.constant(1.0, 2)))
    }

    /// For `x` up to zero: a Taylor series over its last quarter, times a constant for each bit of the rest.
    pub fn exp(self, x: i64, whole: i32) -> i64 {
        if x == 0 {
            return self.one();
        } else if x < self.constant(-32.0, whole) {
            return 0;
        }
        static POWERS: LazyLock<[f64; 8]> = LazyLock::new(|| from_fn(|at| libm::exp(-libm::ldexp(0.125, at as i32))));
        let power = |bit: i32| self.constant(POWERS[(bit + 3) as usize], 0);
        let quarter = self.constant(0.25, whole);
        let part = x.rem_euclid(quarter) - quarter;
        let (offset, center) = ((part << whole) + self.constant(0.125, 0), power(-3));
        let square = self.times(offset, offset);
        let thrice_higher = shift_rounding(self.times(square, square), 2) + self.times(square, offset);
        let higher = self.times(thrice_higher, self.constant(1.0 / 3.0, 0));
        let series = self.saturate(center + self.times(center, offset + shift_rounding(higher + square, 1)));
        let bits = (-2..whole.min(5)).filter(|bit| (part - x) >> (self.bits - whole + bit) & 1 == 1);
        bits.fold(series, |product, bit| self.times(product, power(bit)))
    }

    /// The product has the whole bits of both factors.
    pub fn times(self, a: i64, b: i64) -> i64 {
        self.saturate((a * b + (1 << (self.bits - 1))) >> self.bits)
    }

    /// By Newton's method, for `x` from 0 to 1. The result has two whole bits.
    fn two_over_one_plus(self, x: i64) -> i64 {
        let half_sum = (x + self.one() + 1) / 2;
        let guess = self.constant(48.0 / 17.0, 2) + self.times(half_sum, self.constant(-32.0 / 17.0, 2));
        let error = |guess| self.constant(1.0, 2) - self.times(half_sum, guess);
        (0..3).fold(guess, |guess, _| guess + self.saturate(4 * self.times(guess, error(guess))))
    }

    fn constant(self, real: f64, whole: i32) -> i64 {
        (real * (1_i64 << (self.bits - whole)) as f64 + 0.5_f64.copysign(real)) as i64
    }

    /// As near to it as there is.
    fn one(self) -> i64 {
        (1 << self.bits) - 1
    }
}

/// A function of an `int16`, for each number of whole bits. Its tables are filled on first use.
struct Tabulated {
    function: fn(Fixed, i64, i32) -> i64,
    tables: [OnceLock<Vec<i16>>; MAX_WHOLE as usize + 1],
}

impl Tabulated {
    const fn new(function: fn(Fixed, i64, i32) -> i64) -> Self {
        Self { function, tables: [const { OnceLock::new() }; _] }
    }

    fn at(&self, x: i64, whole: i32) -> i64 {
        let entry = |bits: u16| (self.function)(Fixed::SHORT, (bits as i16).into(), whole) as i16;
        self.tables[whole as usize].get_or_init(|| (0..=u16::MAX).map(entry).collect())[usize::from(x as u16)].into()
    }
}

/// The nearest `int16`.
pub fn saturate(int: i64) -> i64 {
    Fixed::SHORT.saturate(int)
}

/// The nearest integer to `int / 2^bits`. A tie goes away from zero.
pub fn shift_rounding(int: i64, bits: i32) -> i64 {
    int.signum() * ((int.abs() + (1 << bits >> 1)) >> bits)
}

/// Of an `int16`.
pub fn logistic(x: i64, whole: i32) -> i64 {
    static TABLES: Tabulated = Tabulated::new(Fixed::logistic);
    TABLES.at(x, whole)
}

/// Of an `int16`.
pub fn tanh(x: i64, whole: i32) -> i64 {
    static TABLES: Tabulated = Tabulated::new(Fixed::tanh);
    TABLES.at(x, whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_follow_the_real_functions() {
        for (x, whole) in (-32768..32768).step_by(7).flat_map(|x| [0, 3, 6].map(|whole| (x, whole))) {
            let real = libm::ldexp(x as f64, whole - 15);
            let expected = [real.tanh(), 1.0 / (1.0 + (-real).exp())];
            let wide = [Fixed::tanh, Fixed::logistic].map(|function| function(Fixed::WORD, x << 16, whole));
            for ((short, wide), expected) in [tanh(x, whole), logistic(x, whole)].into_iter().zip(wide).zip(expected) {
                assert!((short - Fixed::SHORT.constant(expected, 0)).abs() <= 16, "at {real}");
                assert!((wide - Fixed::WORD.constant(expected, 0)).abs() <= 1 << 10, "at {real}");
            }
        }
    }
}
