//! Rounding and transcendental functions on floats or on vectors of them, good to a few units in the last place.
//!
//! NaN gives NaN. The polynomials are minimax fits of relative error, lowest coefficient first.

use core::f32::consts::{self, FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use super::Arithmetic;

/// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const EXP_TAIL: [f32; 5] = [0.5, 0.16666578, 0.041666854, 0.008363162, 0.0013901293];
/// `erf(x) / x` as a function of `x²`, for `|x| <= 1`.
const ERF_NEAR_ZERO: [f32; 7] =
    [FRAC_2_SQRT_PI, -0.37612626, 0.112835854, -0.026853813, 0.0051883277, -0.00080101937, 7.853861e-5];
/// `erfc(x) * exp(x²) / t` as a function of `t = 1 / (1 + 0.4 x)`, for `0 <= x <= 9.4`.
const SCALED_ERFC: [f32; 9] =
    [0.22562449, 0.22660562, 0.2007508, 0.19775535, 0.0696897, 0.1023089, 0.07162895, -0.13441797, 0.040054213];
/// `sin(r) / r` and `cos(r)` as functions of `r²`, for `|r| <= π / 4`. These two are Taylor's series.
const SINE: [f32; 5] = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0];
const COSINE: [f32; 6] = [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0];

/// From here up, floats are whole.
const WHOLE: f32 = (1 << 23) as f32;
/// `π` in parts, all but the last so short that their multiples are exact.
const PI: [f32; 4] =
    [201.0 / (1_u64 << 6) as f32, 2029.0 / (1_u64 << 21) as f32, 1297.0 / (1_u64 << 33) as f32, 5.126688e-12];
/// Adding this rounds a float to an integer, and leaves that in the lowest bits, biased as an exponent is.
const ROUNDER: f32 = ((3 << 22) + 127) as f32;
/// `ln(2)` in two parts, the first so short that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.1219444e-4];
/// Below this, `exp` is not a normal number.
const EXP_UNDERFLOW: f32 = -87.33654;

#[inline(always)]
fn polynomial<V: Arithmetic, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[N - 1]);
    for &coefficient in coefficients[..N - 1].iter().rev() {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}

/// Returns `n + ROUNDER` and `m` such that `exp(x) = 2ⁿ (1 + m)`.
#[inline(always)]
fn split_exp<V: Arithmetic>(x: V) -> (V, V) {
    let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let n = rounded - V::splat(ROUNDER);
    let r = n.mul_add(V::splat(-LN_2[1]), n.mul_add(V::splat(-LN_2[0]), x));
    (rounded, polynomial(r, EXP_TAIL).mul_add(r * r, r))
}

/// `eˣ`
#[inline(always)]
pub fn exp<V: Arithmetic>(x: V) -> V {
    let (rounded, m) = split_exp(x.clamp(-104.0, 89.0));
    // 2ⁿ may not be a normal number, but its two halves are.
    let n = rounded - V::splat(ROUNDER);
    let half = n.mul_add(V::splat(0.5), V::splat(ROUNDER));
    let other_half = n - (half - V::splat(ROUNDER)) + V::splat(ROUNDER);
    (m + V::splat(1.0)) * half.shift_into_exponent() * other_half.shift_into_exponent()
}

/// `exp(x)` for `x <= 0`, with zero in place of subnormal results, which are slow on many CPUs.
#[inline(always)]
pub fn exp_of_negative<V: Arithmetic>(x: V) -> V {
    let (rounded, m) = split_exp(x);
    let scale = rounded.shift_into_exponent();
    x.if_less(V::splat(EXP_UNDERFLOW), V::splat(0.0), m.mul_add(scale, scale))
}

/// `exp(x) - 1` for `x <= 0`.
#[inline(always)]
pub fn exp_m1_of_negative<V: Arithmetic>(x: V) -> V {
    let (rounded, m) = split_exp(V::splat(-20.0).greater_or(x));
    let scale = rounded.shift_into_exponent();
    m.mul_add(scale, scale - V::splat(1.0))
}

/// `factor * logistic(x)`. It is zero where `exp(-x)` overflows.
#[inline(always)]
pub fn times_logistic<V: Arithmetic>(factor: V, x: V) -> V {
    let (rounded, m) = split_exp(x.xor(V::splat(-0.0)).clamp(-20.0, 89.0));
    factor / (m + V::splat(1.0)).mul_add(rounded.shift_into_exponent(), V::splat(1.0))
}

/// `2 artanh(x) + addend`, for `|x| <= 1/3`.
#[inline(always)]
fn twice_artanh_plus<V: Arithmetic>(x: V, addend: V) -> V {
    const SERIES: [f32; 7] = [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0];
    x.mul_add(polynomial(x * x, SERIES), addend)
}

/// The natural logarithm. It takes off the power of two that leaves an `m` near 1, whose own is
/// `2 artanh((m - 1) / (m + 1))`.
#[inline(always)]
pub fn log<V: Arithmetic>(x: V) -> V {
    const FRACTION: u32 = (1 << 23) - 1;
    let (zero, one, root, infinity) = (V::splat(0.0), V::splat(1.0), V::splat(SQRT_2), V::splat(f32::INFINITY));
    let least = V::splat(f32::MIN_POSITIVE);
    let normal = x.if_less(least, x * V::splat(WHOLE), x);
    let biased = normal.and(infinity).i32_to_f32() * V::splat(1.0 / WHOLE);
    let power = biased - x.if_less(least, V::splat(127.0 + 23.0), V::splat(127.0));
    let m = normal.and(V::splat(f32::from_bits(FRACTION))).xor(one);
    let (m, power) = (m.if_less(root, m, m * V::splat(0.5)), m.if_less(root, power, power + one));
    let log = twice_artanh_plus((m - one) / (m + one), power * V::splat(consts::LN_2));
    let of_others = x.if_less(zero, V::splat(f32::NAN), x.if_nan(x, zero - infinity));
    zero.if_less(x, x.if_less(infinity, log, x), of_others)
}

/// The greatest magnitude for which [`shifted_sine`] is accurate.
pub const MAX_ANGLE: f32 = 8192.0;

/// The sine of `x` plus so many whole `quarters` of a turn.
#[inline(always)]
pub fn shifted_sine<V: Arithmetic>(x: V, quarters: f32) -> V {
    let nearest = x.mul_add(V::splat(FRAC_2_PI), V::splat(ROUNDER)) - V::splat(ROUNDER);
    let mut r = x;
    for part in PI {
        r = nearest.mul_add(V::splat(-0.5 * part), r);
    }
    // What is left over whole turns: 0, ±1/4 or ±1/2.
    let turns = (nearest + V::splat(quarters)) * V::splat(0.25);
    let phase = turns - (turns + V::splat(ROUNDER) - V::splat(ROUNDER));
    let (sine, cosine) = (r * polynomial(r * r, SINE), polynomial(r * r, COSINE).xor(phase.sign_bit()));
    let beyond_zero = phase.abs().if_less(V::splat(0.375), cosine, sine.xor(V::splat(-0.0)));
    phase.abs().if_less(V::splat(0.125), sine, beyond_zero)
}

/// The nearest whole number. A tie goes to even.
#[inline(always)]
pub fn round<V: Arithmetic>(x: V) -> V {
    let whole = V::splat(WHOLE);
    x.abs().if_less(whole, (x.abs() + whole - whole).xor(x.sign_bit()), x)
}

/// The next whole number down.
#[inline(always)]
pub fn floor<V: Arithmetic>(x: V) -> V {
    x.if_less(round(x), round(x) - V::splat(1.0), round(x))
}

/// The next whole number up.
#[inline(always)]
pub fn ceil<V: Arithmetic>(x: V) -> V {
    floor(x.xor(V::splat(-0.0))).xor(V::splat(-0.0))
}

/// Uses `ln(1 + e) = 2 artanh(e / (2 + e))`, whose series converges fast for `e <= 1`.
#[inline(always)]
pub fn softplus<V: Arithmetic>(x: V) -> V {
    let e = exp_of_negative(x.abs().xor(V::splat(-0.0)));
    twice_artanh_plus(e / (e + V::splat(2.0)), V::splat(0.0).greater_or(x))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<V: Arithmetic>(x: V) -> V {
    let e = exp_m1_of_negative(x.abs() * V::splat(-2.0));
    (e / (e + V::splat(2.0))).abs().xor(x.sign_bit())
}

/// `erfc(x)` for `x >= 0`, given `-x²` too.
#[inline(always)]
fn erfc_of_positive<V: Arithmetic>(x: V, minus_square: V) -> V {
    let t = V::splat(1.0) / x.mul_add(V::splat(0.4), V::splat(1.0));
    polynomial(t, SCALED_ERFC) * t * exp_of_negative(minus_square)
}

/// `1 - erf(x)`
#[inline(always)]
pub fn erfc<V: Arithmetic>(x: V) -> V {
    let tail = erfc_of_positive(x.abs(), (x * x).xor(V::splat(-0.0)));
    x.if_less(V::splat(0.0), V::splat(2.0) - tail, tail)
}

/// The error function.
#[inline(always)]
pub fn erf<V: Arithmetic>(x: V) -> V {
    let (square, one) = (x * x, V::splat(1.0));
    let far = (one - erfc_of_positive(x.abs(), square.xor(V::splat(-0.0)))).xor(x.sign_bit());
    square.if_less(one, x * polynomial(square, ERF_NEAR_ZERO), far)
}

/// Goes through `erfc`, since `1 + erf` cancels for negative `x`.
#[inline(always)]
pub fn gelu<V: Arithmetic>(x: V) -> V {
    let tail = erfc_of_positive(x.abs() * V::splat(FRAC_1_SQRT_2), x * x * V::splat(-0.5)) * V::splat(0.5);
    x * x.if_less(V::splat(0.0), tail, V::splat(1.0) - tail)
}

/// Uses `(1 + tanh(y)) / 2 = logistic(2 y)`.
#[inline(always)]
pub fn gelu_tanh<V: Arithmetic>(x: V) -> V {
    const SCALE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    times_logistic(x, x * polynomial(x * x, [SCALE, SCALE * 0.044715]))
}
