//! Special functions, from exponentials and polynomials. The polynomials are minimax fits, computed in `float32`.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Builder, DType, OpResult, Value, rule};
use tensmith_ops::{BinaryKind, Emit, Unary, UnaryKind};

pub const RULES: &[Rule] = &[rule!(special_function, Rounding)];

fn special_function(rw: &mut Rewriter, Unary { kind, input }: Unary) -> Rewrite {
    let formula = match kind {
        UnaryKind::Erf => erf,
        UnaryKind::Erfc => erfc,
        UnaryKind::Softplus => softplus,
        _ => return Err(Decline::NoMatch),
    };
    let dtype = rw.facts().dtype(input)?;
    rw.require(matches!(dtype, DType::F16 | DType::BF16 | DType::F32), "its formula is only as exact as float32")?;
    let input = rw.cast(input, DType::F32)?;
    let result = formula(rw, input)?;
    let result = rw.cast(result, dtype)?;
    rw.replace_root(result)
}

/// `tanh(x * P(x²))`, within 1e-7 of the value. Past 4 the value is 1.
fn erf(b: &mut Builder, x: Value) -> OpResult<Value> {
    const P: [f64; 7] =
        [1.128379225, 0.1027694702, -1.926862398e-4, -6.191199978e-4, 8.741434087e-5, -5.636417689e-6, 1.402708944e-7];
    let square = b.unary(UnaryKind::Square, x)?;
    let square = b.binary(BinaryKind::Minimum, square, 16.0)?;
    let factor = polynomial(b, square, &P)?;
    let argument = b.mul(x, factor)?;
    b.unary(UnaryKind::Tanh, argument)
}

/// `t * exp(P(t) - x²)` with `t = 2 / (2 + |x|)`, within 3e-7 of the value in the tail too, and mirrored below zero.
fn erfc(b: &mut Builder, x: Value) -> OpResult<Value> {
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
    let magnitude = b.unary(UnaryKind::Abs, x)?;
    let divisor = b.add(magnitude, 2.0)?;
    let t = b.div(2.0, divisor)?;
    let (fitted, square) = (polynomial(b, t, &P)?, b.unary(UnaryKind::Square, x)?);
    let exponent = b.sub(fitted, square)?;
    let falling = b.unary(UnaryKind::Exp, exponent)?;
    let tail = b.mul(t, falling)?;
    let (is_negative, mirrored) = (b.binary(BinaryKind::Less, x, 0.0)?, b.sub(2.0, tail)?);
    b.select(is_negative, mirrored, tail)
}

/// `relu(x) + log(1 + exp(-|x|))`, which cannot overflow.
fn softplus(b: &mut Builder, x: Value) -> OpResult<Value> {
    let magnitude = b.unary(UnaryKind::Abs, x)?;
    let exponent = b.unary(UnaryKind::Neg, magnitude)?;
    let small = b.unary(UnaryKind::Exp, exponent)?;
    let (rest, positive) = (log1p(b, small)?, b.unary(UnaryKind::Relu, x)?);
    b.add(positive, rest)
}

/// `log(1 + x)` for a finite `x`, with what rounding `1 + x` loses added back.
fn log1p(b: &mut Builder, x: Value) -> OpResult<Value> {
    let sum = b.add(x, 1.0)?;
    let kept = b.sub(sum, 1.0)?;
    let lost = b.sub(x, kept)?;
    let (log, correction) = (b.unary(UnaryKind::Log, sum)?, b.div(lost, sum)?);
    b.add(log, correction)
}

/// Horner's rule, for coefficients from the constant one up.
fn polynomial(b: &mut Builder, x: Value, coefficients: &[f64]) -> OpResult<Value> {
    let (&highest, lower) = coefficients.split_last().expect("a polynomial has a coefficient");
    lower.iter().rev().try_fold(b.scalar_like(x, highest)?, |sum, &coefficient| {
        let scaled = b.mul(x, sum)?;
        b.add(scaled, coefficient)
    })
}
