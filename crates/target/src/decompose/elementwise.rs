//! Simple elementwise ops in the types that only arithmetic takes.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::rule;
use tensmith_ops::{Binary, BinaryKind, Emit, Unary, UnaryKind};

pub const RULES: &[Rule] = &[rule!(unary_by_arithmetic, Exact), rule!(squared_difference, Exact)];

fn unary_by_arithmetic(rw: &mut Rewriter, Unary { kind, input }: Unary) -> Rewrite {
    let is_integer = rw.facts().dtype(input)?.is_integer();
    let result = match (kind, kind.range()) {
        (_, Some((least, greatest))) => {
            let floored = rw.binary(BinaryKind::Maximum, input, least)?;
            if greatest.is_finite() { rw.binary(BinaryKind::Minimum, floored, greatest)? } else { floored }
        }
        (UnaryKind::Square, _) => rw.mul(input, input)?,
        (UnaryKind::Abs, _) if is_integer => {
            let negated = rw.unary(UnaryKind::Neg, input)?;
            rw.binary(BinaryKind::Maximum, input, negated)?
        }
        (UnaryKind::Sign, _) if is_integer => rw.unary(UnaryKind::ReluN1To1, input)?,
        (UnaryKind::Ceil | UnaryKind::Floor | UnaryKind::Round, _) if is_integer => input,
        _ => return Err(Decline::NoMatch),
    };
    rw.replace_root(result)
}

fn squared_difference(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::SquaredDifference)?;
    let input = rw.sub(op.lhs, op.rhs)?;
    rw.replace_root_with(Unary { kind: UnaryKind::Square, input })
}
