//! Elementwise ops by plain arithmetic.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::rule;
use tensmith_ops::{AddN, Binary, BinaryKind, Emit, FakeQuant, Unary, UnaryKind};

use crate::repair::replace_by;

pub const RULES: &[Rule] = &[
    rule!(unary_by_arithmetic, Exact),
    rule!(binary_by_arithmetic, Exact),
    rule!(add_one_by_one, Exact),
    rule!(fake_quant, Exact),
];

fn unary_by_arithmetic(rw: &mut Rewriter, Unary { kind, input }: Unary) -> Rewrite {
    let dtype = rw.facts().dtype(input)?;
    let is_integer = dtype.is_integer();
    let is_signed = dtype.is_float() || dtype.integer_range().is_some_and(|(least, _)| least < 0);
    match (kind, kind.range()) {
        (_, Some((least, f64::INFINITY))) => replace_by(rw, [input], |[x]| Ok(x.max(least))),
        (_, Some((_, greatest))) if !is_signed => replace_by(rw, [input], |[x]| Ok(x.min(greatest))),
        (_, Some((least, greatest))) => replace_by(rw, [input], |[x]| Ok(x.clamp(least, greatest))),
        (UnaryKind::Square, _) => replace_by(rw, [input], |[x]| Ok(x * x)),
        (UnaryKind::ZerosLike, _) => replace_by(rw, [input], |[x]| Ok(x.zero().fill(x.shape_vector()))),
        (UnaryKind::Abs, _) if is_integer && !is_signed => rw.replace_root(input),
        (UnaryKind::Abs, _) if is_integer => replace_by(rw, [input], |[x]| Ok(x.max(-x))),
        (UnaryKind::Sign, _) if is_integer => replace_by(rw, [input], |[x]| Ok(x.unary(UnaryKind::ReluN1To1))),
        (UnaryKind::Ceil | UnaryKind::Floor | UnaryKind::Round, _) if is_integer => rw.replace_root(input),
        _ => Err(Decline::NoMatch),
    }
}

fn binary_by_arithmetic(rw: &mut Rewriter, Binary { kind, lhs, rhs, .. }: Binary) -> Rewrite {
    match kind {
        BinaryKind::SquaredDifference => replace_by(rw, [lhs, rhs], |[a, b]| Ok((a - b).square())),
        // The remainder of the magnitudes is exact, which `a - b * trunc(a / b)` is not.
        BinaryKind::TruncateMod => replace_by(rw, [lhs, rhs], |[a, b]| Ok(a.abs().floor_mod(b.abs()) * a.sign())),
        _ => Err(Decline::NoMatch),
    }
}

fn add_one_by_one(rw: &mut Rewriter, op: AddN) -> Rewrite {
    let sum = op.inputs[1..].iter().try_fold(op.inputs[0], |sum, &term| rw.add(sum, term))?;
    rw.replace_root(sum)
}

/// The reference evaluation, step by step, so that each element is rounded to the same level.
fn fake_quant(rw: &mut Rewriter, op: FakeQuant) -> Rewrite {
    let (lowest, highest) = (f64::from(op.levels().0), f64::from(op.levels().1));
    replace_by(rw, [op.input, op.min, op.max], |[x, min, max]| {
        // A range of just zero has a scale of zero, which must not be divided by.
        let divisor = (min.eq(0.0) & max.eq(0.0)).select(1.0, max - min);
        let (scale, inverse) = ((max - min) / (highest - lowest), (highest - lowest) / divisor);
        let zero_point = ((lowest - min / (divisor / (highest - lowest))).clamp(lowest, highest) + 0.5).floor();
        let (least, greatest) = ((lowest - zero_point) * scale, (highest - zero_point) * scale);
        Ok(((x.clamp(least, greatest) - least) * inverse - (zero_point - lowest) + 0.5).floor() * scale)
    })
}
