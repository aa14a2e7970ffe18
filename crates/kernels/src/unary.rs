//! Elementwise functions of one operand.

use crate::context::Shared;
use crate::vector::{Arithmetic, Kernel, Unrolled, Vector, inlined};
use crate::{Context, Source, math};

/// Bounds on a result: a fused activation. NaN passes through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clamp {
    /// The least result.
    pub min: f32,
    /// The greatest result.
    pub max: f32,
}

impl Clamp {
    /// No bounds.
    pub const NONE: Clamp = Clamp { min: f32::NEG_INFINITY, max: f32::INFINITY };
}

/// An elementwise function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// `|x|`
    Abs,
    /// `-x`
    Neg,
    /// `x²`
    Square,
    /// `x³`
    Cube,
    /// `√x`
    Sqrt,
    /// `1 / √x`
    Rsqrt,
    /// The next whole number down.
    Floor,
    /// The next whole number up.
    Ceil,
    /// The nearest whole number. A tie goes to even.
    Round,
    /// -1, 0 or 1.
    Sign,
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
    /// The natural logarithm.
    Log,
    /// `eˣ`
    Exp,
    /// `1 / (1 + e⁻ˣ)`
    Logistic,
    /// `ln(1 + eˣ)`
    Softplus,
    /// The hyperbolic tangent.
    Tanh,
    /// The error function.
    Erf,
    /// `1 - erf(x)`
    Erfc,
    /// `x (1 + erf(x / √2)) / 2`
    Gelu,
    /// `x (1 + tanh(√(2 / π) (x + 0.044715 x³))) / 2`
    GeluTanh,
    /// `x · logistic(x)`
    Swish,
    /// `x · clamp(x + 3, 0, 6) / 6`
    HardSwish,
    /// `eˣ - 1` below zero, else `x`.
    Elu,
    /// `x` times this slope below zero, else `x`.
    LeakyRelu(f32),
    /// `x`, kept within bounds.
    Clamp(Clamp),
}

impl Unary {
    /// Applies the function to each element of `input`.
    pub fn run(self, cx: Context, input: Source, output: &mut [f32]) {
        let (len, output) = (output.len(), Shared(output.as_mut_ptr()));
        let input = input.locate(len, output, len);
        cx.for_each_range(len, 2 * len, &|range| {
            let [input, output] = [input, output].map(|start| start.get().wrapping_add(range.start));
            cx.isa.run(Map { function: self, input, output, len: range.len() });
        });
    }
}

/// One task. It may read `len` floats at `input`, and it alone uses those at `output`, which may be the same.
pub(crate) struct Map {
    pub function: Unary,
    pub input: *const f32,
    pub output: *mut f32,
    pub len: usize,
}

impl Map {
    #[inline(always)]
    fn apply<V: Vector>(&self, function: impl Fn(V) -> V) {
        let whole = self.len - self.len % V::LANES;
        // SAFETY: All accesses are to the task's `len` floats.
        unsafe {
            for at in (0..whole).step_by(V::LANES) {
                function(V::load(self.input.add(at))).store(self.output.add(at));
            }
            if let rest @ 1.. = self.len - whole {
                function(V::load_partial(self.input.add(whole), rest)).store_partial(self.output.add(whole), rest);
            }
        }
    }

    /// A huge angle is left as it is at first, which tells it from a sine, and then gets the `exact` function.
    #[inline(always)]
    fn apply_sine<V: Vector>(&self, quarters: f32, exact: fn(f32) -> f32) {
        self.apply(inlined!(|x: V| x.abs().if_less(V::splat(math::MAX_ANGLE), math::shifted_sine(x, quarters), x)));
        // SAFETY: These are the task's floats, which have just been written.
        let results = unsafe { core::slice::from_raw_parts_mut(self.output, self.len) };
        let is_left = inlined!(|x: f32| x.abs() >= math::MAX_ANGLE);
        if results.iter().fold(false, inlined!(|found, &x| found | is_left(x))) {
            results.iter_mut().filter(|x| is_left(**x)).for_each(|x| *x = exact(*x));
        }
    }

    /// For a function that takes many steps.
    #[inline(always)]
    fn apply_unrolled<V: Vector>(&self, function: impl Fn(Unrolled<V>) -> Unrolled<V>) {
        let whole = self.len - self.len % Unrolled::<V>::LANES;
        // SAFETY: All accesses are to the task's `len` floats.
        unsafe {
            for at in (0..whole).step_by(Unrolled::<V>::LANES) {
                function(Unrolled::load(self.input.add(at))).store(self.output.add(at));
            }
            if let rest @ 1.. = self.len - whole {
                let results = function(Unrolled::load_up_to(self.input.add(whole), rest));
                results.store_up_to(self.output.add(whole), rest);
            }
        }
    }
}

impl Kernel for Map {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let (zeros, ones) = (Unrolled::<V>::splat(0.0), Unrolled::<V>::splat(1.0));
        match self.function {
            Unary::Abs => self.apply(inlined!(|x: V| x.abs())),
            Unary::Neg => self.apply(inlined!(|x: V| x.xor(V::splat(-0.0)))),
            Unary::Square => self.apply(inlined!(|x: V| x * x)),
            Unary::Cube => self.apply(inlined!(|x: V| x * x * x)),
            Unary::Sqrt => self.apply(inlined!(|x: V| x.sqrt())),
            Unary::Rsqrt => self.apply(inlined!(|x: V| V::splat(1.0) / x.sqrt())),
            Unary::Floor => self.apply(inlined!(|x: V| math::floor(x))),
            Unary::Ceil => self.apply(inlined!(|x: V| math::ceil(x))),
            Unary::Round => self.apply(inlined!(|x: V| math::round(x))),
            Unary::Sign => {
                self.apply(inlined!(|x: V| V::splat(0.0).if_less(x.abs(), V::splat(1.0).xor(x.sign_bit()), x)))
            }
            Unary::Sin => self.apply_sine::<V>(0.0, libm::sinf),
            Unary::Cos => self.apply_sine::<V>(1.0, libm::cosf),
            Unary::Log => self.apply(inlined!(|x: V| math::log(x))),
            Unary::Exp => self.apply_unrolled(inlined!(|x: Unrolled<V>| math::exp(x))),
            Unary::Logistic => self.apply_unrolled(inlined!(|x| math::times_logistic(ones, x))),
            Unary::Softplus => self.apply_unrolled(inlined!(|x: Unrolled<V>| math::softplus(x))),
            Unary::Tanh => self.apply_unrolled(inlined!(|x: Unrolled<V>| math::tanh(x))),
            Unary::Erf => self.apply_unrolled(inlined!(|x: Unrolled<V>| math::erf(x))),
            Unary::Erfc => self.apply_unrolled(inlined!(|x: Unrolled<V>| math::erfc(x))),
            Unary::Gelu => self.apply_unrolled(inlined!(|x: Unrolled<V>| math::gelu(x))),
            Unary::GeluTanh => self.apply_unrolled(inlined!(|x: Unrolled<V>| math::gelu_tanh(x))),
            Unary::Swish => self.apply_unrolled(inlined!(|x: Unrolled<V>| math::times_logistic(x, x))),
            Unary::HardSwish => {
                self.apply(inlined!(|x: V| x * ((x + V::splat(3.0)).clamp(0.0, 6.0) * V::splat(1.0 / 6.0))))
            }
            Unary::Elu => {
                self.apply_unrolled(inlined!(|x: Unrolled<V>| x.if_less(zeros, math::exp_m1_of_negative(x), x)))
            }
            Unary::LeakyRelu(slope) => self.apply(inlined!(|x: V| x.if_less(V::splat(0.0), x * V::splat(slope), x))),
            Unary::Clamp(Clamp { min, max }) => self.apply(inlined!(|x: V| x.clamp(min, max))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::testing::{assert_same, run_everywhere};

    /// The exact result, and the error allowed in units in the last place.
    fn expected(function: Unary, x: f64) -> (f64, f64) {
        let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
        // In a tail that decays as `exp(-y)`, rounding `y` costs `y` units.
        let tail = |y: f64| if x < 0.0 { 8.0 + 3.0 * y.abs() } else { 8.0 };
        match function {
            Unary::Abs => (x.abs(), 0.0),
            Unary::Neg => (-x, 0.0),
            Unary::Square => (x * x, 0.0),
            Unary::Cube => (x * x * x, 1.0),
            Unary::Sqrt => (x.sqrt(), 0.0),
            Unary::Rsqrt => (1.0 / x.sqrt(), 1.0),
            Unary::Floor => (x.floor(), 0.0),
            Unary::Ceil => (x.ceil(), 0.0),
            Unary::Round => (x.round_ties_even(), 0.0),
            Unary::Sign => (if x == 0.0 { x } else { x.signum() }, 0.0),
            Unary::Sin => (x.sin(), 3.0),
            Unary::Cos => (x.cos(), 3.0),
            Unary::Log => (x.ln(), 3.0),
            Unary::Exp => (x.exp(), 1.0),
            Unary::Logistic => (logistic(x), 3.0),
            Unary::Softplus => (x.max(0.0) + (-x.abs()).exp().ln_1p(), 3.0),
            Unary::Tanh => (x.tanh(), 3.0),
            Unary::Erf => (libm::erf(x), 3.0),
            Unary::Erfc => (libm::erfc(x), 8.0 + 3.0 * x.max(0.0).powi(2)),
            Unary::Gelu => (0.5 * x * libm::erfc(-x / 2_f64.sqrt()), tail(x * x / 2.0)),
            Unary::GeluTanh => {
                let y = (8.0 / core::f64::consts::PI).sqrt() * (x + 0.044715 * x * x * x);
                (x * logistic(y), tail(y))
            }
            Unary::Swish => (x * logistic(x), 3.0),
            Unary::HardSwish => (x * (x + 3.0).clamp(0.0, 6.0) / 6.0, 3.0),
            Unary::Elu => (if x < 0.0 { x.exp_m1() } else { x }, 2.0),
            Unary::LeakyRelu(slope) => (if x < 0.0 { x * f64::from(slope) } else { x }, 0.0),
            Unary::Clamp(Clamp { min, max }) => (x.clamp(min.into(), max.into()), 0.0),
        }
    }

    #[test]
    fn sines_are_exact_at_their_peaks() {
        use core::f32::consts::{FRAC_PI_2, PI};
        let cases =
            [(Unary::Cos, [0.0, PI, 1e-5], [1.0, -1.0, 1.0]), (Unary::Sin, [FRAC_PI_2, -0.0, 0.0], [1.0, -0.0, 0.0])];
        for (function, angles, expected) in cases {
            for (_, found) in run_everywhere(3, |cx, out| function.run(cx, Source::Slice(&angles), out)) {
                assert_same(&found, &expected);
            }
        }
    }

    #[test]
    fn functions_are_accurate_over_all_floats() {
        use Unary::*;
        let special = [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, f32::MIN, 88.72, 88.73, 2.5];
        let dense = (-30_000..30_000).map(|step| step as f32 / 3001.0);
        let inputs: Vec<_> = (0..=u32::MAX).step_by(40_009).map(f32::from_bits).chain(dense).chain(special).collect();
        let relu6 = Clamp(crate::Clamp { min: 0.0, max: 6.0 });
        let simple = [Abs, Neg, Square, Cube, Sqrt, Rsqrt, HardSwish, LeakyRelu(0.2), relu6, Floor, Ceil, Round, Sign];
        let transcendental = [Sin, Cos, Log, Exp, Logistic, Softplus, Tanh, Erf, Erfc, Gelu, GeluTanh, Swish, Elu];
        for function in simple.into_iter().chain(transcendental) {
            let flushes = matches!(function, Logistic | Softplus | Erfc | Swish | Gelu | GeluTanh);
            for (isa, outputs) in run_everywhere(inputs.len(), |cx, out| function.run(cx, Source::Slice(&inputs), out))
            {
                for (&x, actual) in inputs.iter().zip(outputs) {
                    let (exact, allowed) = expected(function, x.into());
                    let exact = exact as f32;
                    let is_right = (exact.is_nan() && actual.is_nan())
                        || exact == actual
                        || (flushes && exact.abs() < 1e-35 && actual == 0.0)
                        || (actual.is_finite() && f64::from(exact.to_bits().abs_diff(actual.to_bits())) <= allowed);
                    assert!(is_right, "{function:?}({x:e}) on {isa} is {actual:e}, not {exact:e}");
                }
            }
        }
    }
}
