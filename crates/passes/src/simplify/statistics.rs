//! Recovers means from sums, and gives a normalization the form that rounds least: centre, scale to unit variance, and
//! only then apply the gain.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, Shape, Value, rule};
use tensmith_ops::{Activation, Binary, BinaryKind, Emit, Pool2D, PoolKind, Reduce, ReduceKind, Unary, UnaryKind};

use crate::matching::{Matching, Regroup};

pub const RULES: &[Rule] = &[
    rule!(recover_mean, Rounding),
    rule!(recover_average_pool, Rounding),
    rule!(centre_before_squaring, Rounding),
    rule!(drop_clamp_of_variance, Exact),
    rule!(multiply_by_inverse_root, Rounding),
    rule!(normalize_before_gain, Rounding),
];

/// A sum over the number of its terms.
fn recover_mean(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::Div && op.activation == Activation::None && rw.is_float(op.lhs))?;
    let sum: Reduce = rw.producer(op.lhs)?;
    let reduced = sum.reduced(&rw.facts())?.filter(|_| sum.kind == ReduceKind::Sum).ok_or(Decline::NoMatch)?;
    let terms: Shape =
        rw.shape(sum.input)?.iter().zip(reduced).filter(|(_, reduced)| *reduced).map(|(&size, _)| size).collect();
    let is_count = matches!(terms.count(), Dim::Fixed(count @ 1..) if rw.is_just(op.rhs, count as f64, op.lhs));
    rw.require(is_count && rw.has_one_use(op.lhs), "it divides by another number, or the sum is read elsewhere")?;
    rw.replace_root_with(Reduce { kind: ReduceKind::Mean, ..sum })
}

/// A window's sum is its average times its count. A division after that becomes part of the factor, and mostly cancels it.
fn recover_average_pool(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(matches!(op.kind, BinaryKind::Div | BinaryKind::Mul) && rw.tensor(op.rhs).is_ok())?;
    let sum = rw.binary_of(BinaryKind::Mul, op.lhs)?;
    let pool: Pool2D = rw.producer(Regroup::of(rw, sum.lhs).map_or(sum.lhs, |regroup| regroup.input))?;
    rw.matches(pool.kind == PoolKind::Average && rw.tensor(sum.rhs).is_ok())?;
    rw.require(rw.has_one_use(op.lhs), "the sum is read elsewhere")?;
    let factor = rw.binary(op.kind, sum.rhs, op.rhs)?;
    rw.replace_root_with(Binary { kind: BinaryKind::Mul, lhs: sum.lhs, rhs: factor, ..op })
}

/// The `x` of the `x * x` that must define a value.
fn squared(rw: &Rewriter, value: Value) -> Result<Value, Decline> {
    let product = || rw.binary_of(BinaryKind::Mul, value).and_then(|op| rw.matches(op.lhs == op.rhs).map(|()| op.lhs));
    rw.unary_of(UnaryKind::Square, value).or_else(|_| product())
}

/// `mean(x²) - mean(x)²`, whose terms cancel, becomes `mean((x - mean(x))²)`.
fn centre_before_squaring(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::Sub && op.activation == Activation::None && rw.is_float(op.lhs))?;
    let ((squares, axes), mean) = (rw.reduction_of(ReduceKind::Mean, op.lhs)?, squared(rw, op.rhs)?);
    let (x, own_axes) = rw.reduction_of(ReduceKind::Mean, mean)?;
    rw.require((squared(rw, squares)?, &axes) == (x, &own_axes), "the two means are of different things")?;
    let variance = rw.compute([x, mean], |[x, mean]| Ok((x - mean).square().reduce(ReduceKind::Mean, axes, true)))?;
    rw.replace_root(variance)
}

/// A mean of squares is never negative.
fn drop_clamp_of_variance(rw: &mut Rewriter, op: Unary) -> Rewrite {
    rw.matches(op.kind == UnaryKind::Relu && rw.is_float(op.input))?;
    let (terms, _) = rw.reduction_of(ReduceKind::Mean, op.input)?;
    rw.require(squared(rw, terms).is_ok(), "the terms may be negative")?;
    rw.replace_root(op.input)
}

/// `x / sqrt(variance + epsilon)` becomes a product, which integers have a kernel for.
fn multiply_by_inverse_root(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::Div)?;
    let radicand = rw.unary_of(UnaryKind::Sqrt, op.rhs)?;
    let epsilon = rw.number(rw.binary_of(BinaryKind::Add, radicand)?.rhs);
    rw.matches(epsilon.is_some_and(|epsilon| epsilon > 0.0))?;
    rw.require(rw.has_one_use(op.rhs), "the root is read elsewhere")?;
    let rhs = rw.unary(UnaryKind::Rsqrt, radicand)?;
    rw.replace_root_with(Binary { kind: BinaryKind::Mul, rhs, ..op })
}

/// `x * (rsqrt(variance) * gain)` becomes `x * rsqrt(variance) * gain`, whose first product has a range of its own.
fn normalize_before_gain(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::Mul)?;
    let factor = rw.binary_of(BinaryKind::Mul, op.rhs)?;
    rw.unary_of(UnaryKind::Rsqrt, factor.lhs).and(rw.tensor(factor.rhs))?;
    rw.require(rw.has_one_use(op.rhs), "the factor is read elsewhere")?;
    // Over an image, one factor for each channel is far less work than a second product.
    rw.require(rw.shape(op.rhs)?.same(&rw.shape(rw.result())?), "the factor is smaller than the result")?;
    let lhs = rw.mul(op.lhs, factor.lhs)?;
    rw.replace_root_with(Binary { lhs, rhs: factor.rhs, ..op })
}
