//! The logistic function and `tanh` in 16-bit fixed point, with each rounding where LiteRT's integer LSTM has it.
//!
//! A number with `whole` bits ahead of its point is held as `2^(15 - whole)` times its value. Results have none.

use std::sync::OnceLock;

const ONE: i64 = i16::MAX as i64;
/// The most whole bits that an argument may have.
pub const MAX_WHOLE: i32 = 6;

/// A function of the magnitude of an `int16`, for each number of whole bits. Its tables are filled on first use.
struct Tabulated {
    function: fn(i64, i32) -> i64,
    tables: [OnceLock<Vec<i16>>; MAX_WHOLE as usize + 1],
}

impl Tabulated {
    const fn new(function: fn(i64, i32) -> i64) -> Self {
        Self { function, tables: [const { OnceLock::new() }; _] }
    }

    fn at(&self, x: i64, whole: i32) -> i64 {
        let fill = || (0..=ONE + 1).map(|magnitude| (self.function)(magnitude, whole) as i16).collect();
        self.tables[whole as usize].get_or_init(fill)[x.unsigned_abs() as usize].into()
    }
}

/// The nearest `int16`.
pub fn saturate(int: i64) -> i64 {
    int.clamp(i16::MIN.into(), i16::MAX.into())
}

/// The nearest integer to `int / 2^bits`. A tie goes away from zero.
pub fn shift_rounding(int: i64, bits: i32) -> i64 {
    int.signum() * ((int.abs() + (1 << bits >> 1)) >> bits)
}

pub fn logistic(x: i64, whole: i32) -> i64 {
    static POSITIVE: Tabulated = Tabulated::new(|x, whole| saturate(2 * two_over_one_plus(exp(-x, whole))));
    let of_magnitude = POSITIVE.at(x, whole);
    match x {
        0 => 1 << 14,
        1.. => of_magnitude,
        _ => ONE - of_magnitude,
    }
}

pub fn tanh(x: i64, whole: i32) -> i64 {
    // One more whole bit doubles the argument.
    static POSITIVE: Tabulated =
        Tabulated::new(|x, whole| saturate(4 * (two_over_one_plus(exp(-x, whole + 1)) - constant(1.0, 2))));
    x.signum() * POSITIVE.at(x, whole)
}

/// For `x` up to zero: a Taylor series over its last quarter, times a constant for each bit of the rest.
fn exp(x: i64, whole: i32) -> i64 {
    if x == 0 {
        return ONE;
    } else if x < constant(-32.0, whole) {
        return 0;
    }
    /// The exponentials of -1/8, -1/4 and so on up to -16.
    const POWERS: [i64; 8] = [28918, 25520, 19875, 12055, 4435, 600, 11, 0];
    let quarter = constant(0.25, whole);
    let part = x.rem_euclid(quarter) - quarter;
    let (offset, center) = ((part << whole) + constant(0.125, 0), POWERS[0]);
    let square = times(offset, offset);
    let higher = times(shift_rounding(times(square, square), 2) + times(square, offset), constant(1.0 / 3.0, 0));
    let series = saturate(center + times(center, offset + shift_rounding(higher + square, 1)));
    let bits = (-2..whole.min(5)).filter(|bit| (part - x) >> (15 - whole + bit) & 1 == 1);
    bits.fold(series, |product, bit| times(product, POWERS[(bit + 3) as usize]))
}

/// By Newton's method, for `x` from 0 to 1. The result has two whole bits.
fn two_over_one_plus(x: i64) -> i64 {
    let half_sum = (x + ONE + 1) / 2;
    let guess = constant(48.0 / 17.0, 2) + times(half_sum, constant(-32.0 / 17.0, 2));
    (0..3).fold(guess, |guess, _| guess + saturate(4 * times(guess, constant(1.0, 2) - times(half_sum, guess))))
}

/// The product has the whole bits of both factors.
fn times(a: i64, b: i64) -> i64 {
    saturate((a * b + (1 << 14)) >> 15)
}

fn constant(real: f64, whole: i32) -> i64 {
    (real * f64::from(1 << (15 - whole)) + 0.5_f64.copysign(real)) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_follow_the_real_functions() {
        for (x, whole) in (-32768..32768).step_by(7).flat_map(|x| [0, 3, 6].map(|whole| (x, whole))) {
            let real = libm::ldexp(x as f64, whole - 15);
            assert!((tanh(x, whole) - constant(real.tanh(), 0)).abs() <= 16, "tanh {real}");
            assert!((logistic(x, whole) - constant(1.0 / (1.0 + (-real).exp()), 0)).abs() <= 16, "logistic {real}");
        }
    }
}
