//! Functions that are worked out while compiling, each with the very values that TFLite Micro gives.

use tensmith_ops::{Fixed, Multiplier, shift_rounding};

/// `exp(-scale * distance)` for each distance between bytes, up to the last that is not zero. See `ByteShares`.
pub fn exponentials(scale: f64) -> Vec<i32> {
    const WHOLE: i32 = 5;
    let multiplier = Multiplier::new(libm::ldexp(scale, 31 - WHOLE));
    let exp = |distance: i64| Fixed::WORD.exp(multiplier.times_int(-distance), WHOLE) as i32;
    (0..=radius(multiplier, WHOLE).min(255)).map(exp).take_while(|&exp| exp > 0).collect()
}

/// The logistic function in steps of 1/256 from -128, or `tanh` in steps of 1/128, of some steps of `scale`.
pub fn sigmoid(is_tanh: bool, scale: f64, steps: i64) -> i64 {
    const WHOLE: i32 = 4;
    let multiplier = Multiplier::new(libm::ldexp(scale, 31 - WHOLE));
    match (steps.abs() < radius(multiplier, WHOLE), is_tanh) {
        (false, _) => if steps > 0 { i8::MAX } else { i8::MIN }.into(),
        (true, false) => shift_rounding(Fixed::WORD.logistic(multiplier.times_int(steps), WHOLE), 23) - 128,
        (true, true) => shift_rounding(Fixed::WORD.tanh(multiplier.times_int(steps), WHOLE), 24),
    }
}

/// The most steps that `multiplier` surely keeps within so many whole bits.
fn radius(multiplier: Multiplier, whole: i32) -> i64 {
    libm::ldexp(f64::from((1 << whole) - 1), 31 - whole - multiplier.parts().1) as i64
}

/// From steps of the first scale to steps of the second, in 16-bit fixed point.
pub fn hard_swish([from, to]: [f32; 2], steps: i64) -> i64 {
    let short = |real: f32| {
        let multiplier = Multiplier::new(real.into()).for_wide_sums().parts();
        (i64::from(multiplier.0 >> 16), multiplier.1)
    };
    let shift_left = |int: i64, bits: i32| if bits < 0 { shift_rounding(int, -bits) } else { int << bits };
    let (fine, fine_scale, fixed) = (steps << 7, from / 128.0, Fixed::SHORT);
    // The gate runs from -1 to 1 as the input does from -3 to 3. All but one bit of a shift left come first.
    let (mantissa, exponent) = short(fine_scale / (3.0 / 32768.0));
    let raised = fixed.saturate(fine << (exponent - 1).max(0));
    let gate = fixed.saturate(shift_left(fixed.times(raised, mantissa), exponent.min(1)));
    let (mantissa, exponent) = short(fine_scale / to);
    shift_left(((gate + (1 << 15)) >> 1) * fixed.times(fine, mantissa) / (1 << 15), exponent)
}

/// The knots of `Sigmoid`. Each is moved by half of what interpolating loses midway to the next.
pub fn logistic_knots() -> Vec<u16> {
    let at = |knot: f64| 65536.0 / (1.0 + libm::exp(-knot / 24.0));
    let knot = |knot: f64| at(knot) + (at(knot + 0.5) - (at(knot) + at(knot + 1.0)) / 2.0) / 2.0;
    (0..255).map(|index| knot(index.into()).round() as u16).chain([u16::MAX]).collect()
}

/// The 513 knots of a function, for `ShortShares`. They are moved likewise.
pub fn knots(function: fn(f32) -> f32, [first, last]: [f32; 2]) -> Vec<i16> {
    let (step, at) = ((last - first) / 512.0, |x: f32| function(x) * 32768.0);
    let knot = |index: u16| {
        let x = first + f32::from(index) * step;
        let (own, next) = (at(x).round(), at(first + f32::from(index + 1) * step));
        own - ((((next + own) / 2.0).round() - at(x + step / 2.0).round()) / 2.0).round()
    };
    (0..512).map(knot).chain([at(last).round()]).map(|knot| knot as i16).collect()
}
