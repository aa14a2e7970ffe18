//! Recovers the logistic function and softmax from their exponentials.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, Value, rule};
use tensmith_ops::{Activation, Binary, BinaryKind, Emit, Reduce, ReduceKind, Unary, UnaryKind};

use crate::matching::{Matching, Moved};

pub const RULES: &[Rule] = &[rule!(recover_logistic, Rounding), rule!(recover_softmax, Rounding)];

/// `1 / (exp(-x) + 1)`
fn recover_logistic(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::Div && op.activation == Activation::None)?;
    let sum = rw.binary_of(BinaryKind::Add, op.rhs)?;
    let input = rw.unary_of(UnaryKind::Neg, rw.unary_of(UnaryKind::Exp, sum.lhs)?)?;
    rw.require(
        rw.is_just(op.lhs, 1.0, input) && rw.is_just(sum.rhs, 1.0, input),
        "its constants are not the formula's",
    )?;
    rw.replace_root_with(Unary { kind: UnaryKind::Logistic, input })
}

/// `exp(x) / sum(exp(x))` and `x - log(sum(exp(x)))`, along one axis. The op subtracts the greatest by itself.
fn recover_softmax(rw: &mut Rewriter, op: Binary) -> Rewrite {
    let is_log = op.kind == BinaryKind::Sub;
    rw.matches((is_log || op.kind == BinaryKind::Div) && op.activation == Activation::None)?;
    let sum = if is_log { rw.unary_of(UnaryKind::Log, op.rhs)? } else { op.rhs };
    let (powers, axes) = rw.reduction_of(ReduceKind::Sum, sum)?;
    let shifted = rw.unary_of(UnaryKind::Exp, powers)?;
    rw.matches(op.lhs == if is_log { shifted } else { powers })?;
    let &[axis] = &axes[..] else { return Err(Decline::Because("it sums over several axes")) };
    let input = unshifted(rw, shifted, axis).unwrap_or(shifted);
    let result = rw.compute([input], |[x]| Ok(if is_log { x.log_softmax(axis) } else { x.softmax(axis) }))?;
    rw.replace_root(result)
}

/// The `x` of `x - max(...)`, if the same is taken from all along the axis.
fn unshifted(rw: &Rewriter, shifted: Value, axis: usize) -> Result<Value, Decline> {
    let (shift, shape) = (rw.binary_of(BinaryKind::Sub, shifted)?, rw.shape(shifted)?);
    let is_level =
        rw.shape(shift.rhs)?.padded_to(shape.rank())[axis] == Dim::Fixed(1) && rw.shape(shift.lhs)?.same(&shape);
    let greatest: Reduce = rw.producer(Moved::of(rw, shift.rhs).source)?;
    rw.matches(is_level && greatest.kind == ReduceKind::Max).map(|()| shift.lhs)
}
