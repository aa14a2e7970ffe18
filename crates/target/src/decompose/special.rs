//! Special functions, from exponentials and polynomials, in `float32`. Each keeps its digits near zero, and overflows
//! only where its value does.

use std::f64::consts::{LN_2, PI, TAU};

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, rule};
use tensmith_ops::{Term, Unary, UnaryKind};

use crate::repair::replace_by;

pub const RULES: &[Rule] = &[rule!(special_function, Rounding)];

fn special_function(rw: &mut Rewriter, Unary { kind, input }: Unary) -> Rewrite {
    let formula: fn(Term) -> Term = match kind {
        UnaryKind::Acos => |x| ((1.0 - x) * (1.0 + x)).sqrt().atan2(x),
        UnaryKind::Acosh => acosh,
        UnaryKind::Asin => |x| x.atan2(((1.0 - x) * (1.0 + x)).sqrt()),
        UnaryKind::Asinh => asinh,
        UnaryKind::Atan => |x| x.atan2(1.0),
        UnaryKind::Atanh => |x| (x.log1p() - (-x).log1p()) * 0.5,
        UnaryKind::Cosh => |x| half_exp(x) + half_exp(-x),
        UnaryKind::Erf => erf,
        UnaryKind::Erfc => erfc,
        UnaryKind::Expm1 => |x| (x * 0.5).tanh() * (x.exp() + 1.0),
        UnaryKind::Lgamma => lgamma,
        UnaryKind::Log1p => log1p,
        UnaryKind::Sinh => |x| x.tanh() * x.unary(UnaryKind::Cosh),
        UnaryKind::Softplus => softplus,
        UnaryKind::Tan => |x| x.sin() / x.cos(),
        _ => return Err(Decline::NoMatch),
    };
    let dtype = rw.facts().dtype(input)?;
    rw.require(matches!(dtype, DType::F16 | DType::BF16 | DType::F32), "its formula is only as exact as float32")?;
    replace_by(rw, [input], |[x]| Ok(formula(x.to_real()).cast(dtype)))
}

/// Past this, `x * x + 1` is `x * x`.
const LARGE: f64 = 1e4;

fn acosh(x: Term) -> Term {
    x.gt(LARGE).select(unbounded_log(x) + LN_2, (x - 1.0 + (x - 1.0).sqrt() * (x + 1.0).sqrt()).log1p())
}

fn asinh(x: Term) -> Term {
    let (magnitude, square) = (x.abs(), x.square());
    let near = (magnitude + square / ((square + 1.0).sqrt() + 1.0)).log1p();
    magnitude.gt(LARGE).select(unbounded_log(magnitude) + LN_2, near) * x.sign()
}

fn half_exp(x: Term) -> Term {
    (x - LN_2).exp()
}

/// `tanh(x * P(x²))` with a minimax fit, within 1e-7 of the value. Past 4 the value is 1.
fn erf(x: Term) -> Term {
    const P: [f64; 7] =
        [1.128379225, 0.1027694702, -1.926862398e-4, -6.191199978e-4, 8.741434087e-5, -5.636417689e-6, 1.402708944e-7];
    (x * x.square().min(16.0).polynomial(&P)).tanh()
}

/// `t * exp(P(t) - x²)` with `t = 2 / (2 + |x|)`, within 3e-7 of the value in the tail too, and mirrored below zero.
fn erfc(x: Term) -> Term {
    const P: [f64; 9] = [
        -1.265259158,
        0.9942199745,
        0.4297138443,
        -0.1963965541,
        0.7540531225,
        -1.632920451,
        1.339829510,
        -0.4875918772,
        0.06435132237,
    ];
    let t = 2.0 / (x.abs() + 2.0);
    let tail = t * (t.polynomial(&P) - x.square()).exp();
    x.lt(0.0).select(2.0 - tail, tail)
}

/// XNNPACK's logarithm of infinity is finite.
fn unbounded_log(x: Term) -> Term {
    x.eq(f64::INFINITY).select(x, x.log())
}

/// Near zero, the series of `2 * atanh(x / (2 + x))`.
fn log1p(x: Term) -> Term {
    let ratio = x / (x + 2.0);
    let series = ratio * ratio.square().polynomial(&[2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0]);
    x.abs().lt(0.25).select(series, unbounded_log(x + 1.0))
}

/// `relu(x) + log(1 + exp(-|x|))`, with what rounding the sum loses added back.
fn softplus(x: Term) -> Term {
    let small = (-x.abs()).exp();
    let sum = small + 1.0;
    x.relu() + (sum.log() + (small - (sum - 1.0)) / sum)
}

/// Stirling's series, four steps up from a small argument, and Euler's reflection below zero.
fn lgamma(x: Term) -> Term {
    let magnitude = x.abs();
    let is_small = magnitude.lt(4.0);
    let z = is_small.select(magnitude + 4.0, magnitude);
    let steps = is_small.select(magnitude.polynomial(&[0.0, 6.0, 11.0, 6.0, 1.0]), 1.0);
    let series = (1.0 / z.square()).polynomial(&[1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0]) / z;
    let positive = (z - 0.5) * (z.log() - 1.0) + (TAU.ln() - 1.0) / 2.0 + series - steps.log();
    let fraction = (x - x.round()).abs();
    let reflected =
        fraction.eq(0.0).select(f64::INFINITY, PI.ln() - (magnitude * (fraction * PI).sin()).log() - positive);
    x.le(0.0).select(reflected, positive)
}
