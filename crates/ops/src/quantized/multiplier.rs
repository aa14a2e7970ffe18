//! Multiplying integers by a real number, in fixed point.

/// How a rescaled integer is rounded. Kernels differ in this, and so by a step in their results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rounding {
    /// After the product and again after the shift, as in LiteRT's reference kernels.
    #[default]
    Twice,
    /// As in XNNPACK: the product is taken in `f32`, and a tie goes to even. Sums of two bytes have a fixed point of
    /// their own, the floats of a 1x1 convolution have a scale for each pixel, and an LSTM still rounds twice.
    Float,
}

/// The number `mantissa * 2^(exponent - 31)`.
#[derive(Clone, Copy)]
pub struct Multiplier {
    mantissa: i128,
    exponent: i32,
    rounds_once: bool,
}

impl Multiplier {
    /// The nearest to `real`. One that is too small for any `int32` to survive is zero, and a huge one saturates.
    pub fn new(real: f64) -> Self {
        let (fraction, exponent) = libm::frexp(real);
        let rounds_to_one = libm::ldexp(fraction, 31).round() == libm::ldexp(1.0, 31);
        let (fraction, exponent) = if rounds_to_one { (0.5, exponent + 1) } else { (fraction, exponent) };
        let mantissa = if exponent < -31 { 0 } else { libm::ldexp(fraction, 31).round() as i32 };
        Self { mantissa: mantissa.into(), exponent: exponent.clamp(-31, 30), rounds_once: false }
    }

    /// Its mantissa and its exponent.
    pub fn parts(self) -> (i32, i32) {
        (self.mantissa as i32, self.exponent)
    }

    /// The multiplier for a 64-bit sum, which leaves room for only 16 bits of mantissa.
    pub fn for_wide_sums(self) -> Self {
        let mantissa = shift_half_up(self.mantissa, 16).min(i16::MAX.into()) << 16;
        Self { mantissa, rounds_once: true, ..self }
    }

    /// The rounded product with a whole number.
    pub fn times(self, whole: f64) -> f64 {
        self.times_int(whole as i64) as f64
    }

    /// The rounded product, which saturates.
    pub fn times_int(self, int: i64) -> i64 {
        let product = i128::from(int) * self.mantissa;
        let rounded = if self.rounds_once || self.exponent >= 0 {
            shift_half_up(product, 31 - self.exponent)
        } else {
            let high = shift_half_up(product, 31);
            high.signum() * shift_half_up(high.abs(), -self.exponent)
        };
        rounded.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

fn shift_half_up(int: i128, bits: i32) -> i128 {
    (int + (1 << (bits - 1))) >> bits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_twice_can_land_a_step_away() {
        let quarter = Multiplier::new(0.25);
        assert_eq!([5.0, 6.0, -6.0].map(|whole| quarter.for_wide_sums().times(whole)), [1.0, 2.0, -1.0]);
        assert_eq!([5.0, 6.0, -6.0].map(|whole| quarter.times(whole)), [2.0, 2.0, -2.0]);
    }

    #[test]
    fn no_scale_overflows() {
        for real in [0.0, -1.0, 1e-300, 1e300, f64::INFINITY, f64::NAN] {
            assert!(Multiplier::new(real).times(f64::MAX).is_finite());
        }
    }
}
