//! Infinities and NaNs, where LiteRT's kernels would lose those that StableHLO promises.
//!
//! A guard is a choice, which `drop-nan-checks` takes out again ahead of quantization.

use tensmith_ir::{DType, OpResult};
use tensmith_ops::{Binary, BinaryKind, Reduce, ReduceKind, Term, Unary, UnaryKind};

/// How many ops back a divisor is followed.
const MAX_DEPTH: usize = 4;

/// A maximum or a minimum that is NaN if either operand is. One with a constant is a clamp, which fuses and stays bare.
pub fn with_nans<'f>(extreme: Term<'f>, operands: [Term<'f>; 2]) -> OpResult<Term<'f>> {
    let is_bound =
        |operand: &Term| operand.known().is_some_and(|known| !known.to_reals().iter().any(|real| real.is_nan()));
    if !extreme.dtype()?.is_float() || operands.iter().any(is_bound) {
        return Ok(extreme);
    }
    Ok(operands.into_iter().fold(extreme, |extreme, operand| operand.ne(operand).select(operand, extreme)))
}

/// A function's result, infinite where it is a quotient by zero. Without XNNPACK, LiteRT's arithmetic stops at the
/// greatest finite number, so an infinity that is restored any earlier would not last.
pub fn with_infinities(result: Term) -> OpResult<Term> {
    let quotient = result.producer::<Binary>().filter(|op| op.kind == BinaryKind::Div);
    if result.dtype()? != DType::F32
        || quotient.is_none_or(|op| is_kept_from_zero(result.graph.term(op.rhs), MAX_DEPTH))
    {
        return Ok(result);
    }
    let restored =
        |so_far: Term<'_>, sign: f64| result.eq(sign * f64::from(f32::MAX)).select(sign * f64::INFINITY, so_far.value);
    Ok(restored(restored(result, 1.0), -1.0))
}

/// Whether the model sees to it that a divisor is not zero: with an epsilon, or as a sum of exponentials.
fn is_kept_from_zero(divisor: Term, depth: usize) -> bool {
    let Some(depth) = depth.checked_sub(1) else { return false };
    let is_kept = |operand| is_kept_from_zero(divisor.graph.term(operand), depth);
    if let Some(constant) = divisor.known() {
        !constant.to_bools().contains(&false)
    } else if let Some(Unary { kind, input }) = divisor.producer() {
        kind == UnaryKind::Exp || (kind == UnaryKind::Sqrt && is_kept(input))
    } else if let Some(Binary { kind: BinaryKind::Add | BinaryKind::Maximum, lhs, rhs, .. }) = divisor.producer() {
        is_kept(lhs) || is_kept(rhs)
    } else {
        matches!(divisor.producer(), Some(Reduce { kind: ReduceKind::Sum, input, .. }) if is_kept(input))
    }
}
