//! Bitwise ops from exclusive or and right shifts, and the division of 64-bit integers. All are exact.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, OpResult, Tensor, rule};
use tensmith_ops::{Binary, BinaryKind, Term};

use crate::repair::replace_by;

pub const RULES: &[Rule] = &[rule!(integer_binary, Exact)];

fn integer_binary(rw: &mut Rewriter, Binary { kind, lhs, rhs, .. }: Binary) -> Rewrite {
    use BinaryKind::*;
    let dtype = rw.facts().dtype(lhs)?;
    rw.matches(dtype.is_integer())?;
    let operands = [lhs, rhs];
    match (kind, dtype) {
        (BitwiseAnd, DType::I32) => replace_by(rw, operands, |[a, b]| Ok(and(a, b))),
        (BitwiseOr, DType::I32) => replace_by(rw, operands, |[a, b]| Ok((a ^ b) + and(a, b))),
        (BitwiseAnd | BitwiseOr | BitwiseXor, _) => replace_by(rw, operands, |[a, b]| by_words(kind, a, b)),
        (LeftShift, _) => replace_by(rw, operands, |[a, b]| Ok(a * power_of_two(b, 8 * dtype.width() - 1)?)),
        (Add | Sub | Mul | Equal | NotEqual, DType::U64) => replace_by(rw, operands, |[a, b]| {
            let signed = a.bitcast(DType::I64).binary(kind, b.bitcast(DType::I64));
            Ok(if kind.compares() { signed } else { signed.bitcast(dtype) })
        }),
        (RightShift, DType::I64) => replace_by(rw, operands, |[a, b]| {
            Ok(b.gt(62.0).select(a.clamp(-1.0, 0.0), a.floor_div(power_of_two(b, 62)?)))
        }),
        (FloorDiv, DType::I64) => replace_by(rw, operands, |[a, b]| Ok(quotient(a, b, a.floor_mod(b)))),
        (Div, DType::I64) => replace_by(rw, operands, |[a, b]| Ok(quotient(a, b, a.binary(TruncateMod, b)))),
        (Pow, _) if dtype != DType::I32 => replace_by(rw, operands, |[a, b]| Ok(power(a, b))),
        _ => Err(Decline::NoMatch),
    }
}

/// A sum is the exclusive or plus twice the and. The lowest bits are left out of it, so that it cannot overflow.
fn and<'f>(a: Term<'f>, b: Term<'f>) -> Term<'f> {
    let (high_a, high_b) = (a.shift_right(1.0), b.shift_right(1.0));
    high_a + high_b - (high_a ^ high_b) + (a - high_a * 2.0) * (b - high_b * 2.0)
}

/// Applies an op that treats each bit alone to `int32` words.
fn by_words<'f>(kind: BinaryKind, a: Term<'f>, b: Term<'f>) -> OpResult<Term<'f>> {
    let dtype = a.dtype()?;
    Ok(match dtype.width() {
        ..4 => a.to_index().binary(kind, b.to_index()).cast(dtype),
        _ => a.bitcast(DType::I32).binary(kind, b.bitcast(DType::I32)).bitcast(dtype),
    })
}

/// Two to the power of an exponent that is kept from 0 to `greatest`.
fn power_of_two(exponent: Term, greatest: usize) -> OpResult<Term> {
    let powers = Tensor::from_ints(exponent.dtype()?, &[greatest + 1], (0..=greatest).map(|power| 1 << power));
    Ok(exponent.graph.constant(powers).take(0, exponent.clamp(0.0, greatest as f64).to_index()))
}

/// `(a - remainder) / b`, which is whole. Each estimate in `float32` gets 20 more bits of it right, and the first falls
/// a little short so that it fits the type.
fn quotient<'f>(a: Term<'f>, b: Term<'f>, remainder: Term<'f>) -> Term<'f> {
    let divisor = b.to_real();
    let first = (a.to_real() / divisor * (1.0 - 2f64.powi(-21))).cast_like(a);
    (0..3).fold(first, |found, _| found + ((a - found * b - remainder).to_real() / divisor).round().cast_like(a))
}

/// By squaring. Past an exponent of 63 only 0, 1 and -1 have powers that fit, and for those its parity decides.
fn power<'f>(base: Term<'f>, exponent: Term<'f>) -> Term<'f> {
    let exponent = exponent.min(exponent.floor_mod(2.0) + 62.0).to_index();
    let (mut product, mut factor) = (base.number(1.0), base);
    for bit in 0..6 {
        product = product * exponent.shift_right(f64::from(bit)).floor_mod(2.0).eq(1.0).select(factor, 1.0);
        factor = factor * factor;
    }
    product
}
