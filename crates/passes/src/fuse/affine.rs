//! Folds constant shifts and scales into weights and biases. A batch norm is one of each, so it folds too.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Dim, Shape, Value, rule};
use tensmith_ops::{Activation, BatchMatMul, Binary, BinaryKind, BroadcastTo, Conv2D, Emit, FullyConnected, UnaryKind};

use super::linear::{Feeding, Linear};
use crate::matching::{Matching, Moved};

pub const RULES: &[Rule] = &[
    rule!(fuse_bias, Rounding),
    rule!(fuse_scale, Rounding),
    rule!(fuse_scale_of_scores, Rounding),
    rule!(fuse_scale_before_conv, Rounding),
    rule!(fuse_scale_before_matmul, Rounding),
];

/// A factor outside this range, or its inverse, could push a weight out of `f32`.
const FACTOR_LIMIT: f64 = 1e15;

/// `linear(x) + c` and `linear(x) - c` become one op.
fn fuse_bias(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(matches!(op.kind, BinaryKind::Add | BinaryKind::Sub) && rw.tensor(op.rhs).is_ok())?;
    let mut feeding = Feeding::of(rw, op.lhs)?;
    let shifts = for_each_output(rw, &op, &feeding)?;
    let shifts = if op.kind == BinaryKind::Sub { rw.unary(UnaryKind::Neg, shifts)? } else { shifts };
    let bias = constant_bias(rw, &feeding.linear)?.map_or(Ok(shifts), |bias| rw.add(bias, shifts))?;
    (feeding.linear.bias, feeding.linear.activation) = (Some(bias), op.activation);
    let fused = feeding.emit(rw)?;
    rw.replace_root(fused)
}

/// `linear(x) * c` and `linear(x) / c` become one op.
fn fuse_scale(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(matches!(op.kind, BinaryKind::Mul | BinaryKind::Div) && rw.tensor(op.rhs).is_ok())?;
    let mut feeding = Feeding::of(rw, op.lhs)?;
    let constants = for_each_output(rw, &op, &feeding)?;
    let (factors, linear) = (factors(rw, op.kind, constants)?, &mut feeding.linear);
    linear.weights = scale_along(rw, linear.weights, linear.output_axis(), factors)?;
    linear.bias = constant_bias(rw, linear)?.map(|bias| rw.mul(bias, factors)).transpose()?;
    linear.activation = op.activation;
    let fused = feeding.emit(rw)?;
    rw.replace_root(fused)
}

/// A number that scales the scores of attention scales the queries instead, and so their weights.
fn fuse_scale_of_scores(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(matches!(op.kind, BinaryKind::Mul | BinaryKind::Div) && op.activation == Activation::None)?;
    let (product, number) = (rw.producer::<BatchMatMul>(op.lhs)?, rw.number(op.rhs).ok_or(Decline::NoMatch)?);
    let queries = Moved::of(rw, product.lhs);
    rw.matches(rw.is_just(op.rhs, number, op.lhs) && Linear::of(rw, queries.source).is_ok())?;
    let is_private = rw.has_one_use(op.lhs) && rw.has_one_use(product.lhs) && queries.is_private(rw);
    rw.require(is_private, "the queries or the scores are read elsewhere")?;
    let scaled = rw.binary(op.kind, queries.source, number)?;
    let lhs = queries.emit_on(rw, scaled)?;
    rw.replace_root_with(BatchMatMul { lhs, ..product })
}

fn fuse_scale_before_conv(rw: &mut Rewriter, _: Conv2D) -> Rewrite {
    fuse_scale_before(rw)
}

fn fuse_scale_before_matmul(rw: &mut Rewriter, _: FullyConnected) -> Rewrite {
    fuse_scale_before(rw)
}

/// `linear(x * c)` becomes one op, for weights whose last axis runs along the input's. Padding is zero either way.
fn fuse_scale_before(rw: &mut Rewriter) -> Rewrite {
    let mut linear = Linear::of(rw, rw.result())?;
    let scale: Binary = rw.producer(linear.input)?;
    let is_scale = matches!(scale.kind, BinaryKind::Mul | BinaryKind::Div) && scale.activation == Activation::None;
    rw.matches(is_scale && rw.tensor(scale.rhs).is_ok())?;
    rw.require(rw.has_one_use(linear.input), "the scaled value is read elsewhere")?;
    let (input, weights) = (rw.shape(scale.lhs)?, rw.shape(linear.weights)?);
    let depth = weights[weights.rank() - 1];
    rw.require(input.last().is_some_and(|last| last.same(depth)), "the weights do not run along the last axis")?;
    let constants = along_last_axes(rw, scale.rhs, &input, 1)?;
    let factors = factors(rw, scale.kind, constants)?;
    (linear.input, linear.weights) = (scale.lhs, scale_along(rw, linear.weights, weights.rank() - 1, factors)?);
    let fused = linear.emit(rw)?;
    rw.replace_root(fused)
}

/// The constant operand of `op`, as a vector with an entry for each of the feeding op's outputs.
fn for_each_output(rw: &mut Rewriter, op: &Binary, feeding: &Feeding) -> Result<Value, Decline> {
    let (own, seen) = (rw.shape(feeding.result)?, rw.shape(op.lhs)?);
    // A reshape may split the channels, as into the heads of attention.
    let spans_channels = |axes: &usize| Shape::from(&seen[seen.rank() - axes..]).count().same(own[own.rank() - 1]);
    let axes = (1..=seen.rank()).find(spans_channels).ok_or(Decline::Because("a reshape moves the channels"))?;
    along_last_axes(rw, op.rhs, &seen, axes)
}

/// A constant that broadcasts against `shape`, as a vector with an entry for each index of so many last axes.
fn along_last_axes(rw: &mut Rewriter, constant: Value, shape: &Shape, axes: usize) -> Result<Value, Decline> {
    let (own, channels) = (rw.shape(constant)?, Shape::from(&shape[shape.rank() - axes..]));
    rw.require(own.fits_in(shape), "the constant widens the result")?;
    let (outer, inner) = own.split_at(own.rank().saturating_sub(axes));
    rw.require(outer.iter().all(|&size| size == Dim::Fixed(1)), "the constant varies along another axis")?;
    let input = rw.reshape(constant, inner)?;
    let shape = rw.ints(channels.fixed().ok_or(Decline::NoMatch)?.into_iter().map(|size| size as i64));
    let each = rw.emit(BroadcastTo { input, shape })?;
    Ok(rw.reshape(each, &[channels.count()])?)
}

/// What to multiply by, to multiply or divide by `constants`.
fn factors(rw: &mut Rewriter, kind: BinaryKind, constants: Value) -> Result<Value, Decline> {
    let factors = if kind == BinaryKind::Div { rw.div(1.0, constants)? } else { constants };
    let is_moderate = |factor: f64| factor == 0.0 || (1.0 / FACTOR_LIMIT..FACTOR_LIMIT).contains(&factor.abs());
    rw.require(rw.tensor(factors)?.to_reals().into_iter().all(is_moderate), "a factor is too large or too small")?;
    Ok(factors)
}

fn scale_along(rw: &mut Rewriter, weights: Value, axis: usize, factors: Value) -> Result<Value, Decline> {
    rw.require(rw.tensor(weights).is_ok() && rw.is_float(weights), "the weights are not constant floats")?;
    let shape = rw.shape(weights)?;
    let factors = rw.reshape(factors, &Shape::scalar().padded_to(shape.rank()).with(axis, shape[axis]))?;
    Ok(rw.mul(weights, factors)?)
}

/// The bias as a vector, if there is one.
fn constant_bias(rw: &mut Rewriter, linear: &Linear) -> Result<Option<Value>, Decline> {
    let Some(bias) = linear.bias else { return Ok(None) };
    rw.require(rw.tensor(bias).is_ok(), "the bias is not constant")?;
    let count = rw.shape(bias)?.count();
    Ok(Some(rw.reshape(bias, &[count])?))
}
