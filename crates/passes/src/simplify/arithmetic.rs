//! Identities of arithmetic.

use tensmith_ir::rewrite::{Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, Dim, rule};
use tensmith_ops::{Activation, BatchMatMul, Binary, BinaryKind, Cast, Emit, FullyConnected, Select, Unary, UnaryKind};

use crate::matching::Matching;

pub const RULES: &[Rule] = &[
    rule!(move_constant_right, Exact),
    rule!(drop_neutral_operand, Exact),
    rule!(square_by_product, Exact),
    rule!(drop_idle_cast, Exact),
    rule!(drop_cast_round_trip, Exact),
    rule!(take_decided_choice, Exact),
    rule!(matmul_to_fully_connected, Rounding),
];

/// `c + x` becomes `x + c`, so that other rules look on one side only.
fn move_constant_right(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(rw.tensor(op.lhs).is_ok() && rw.tensor(op.rhs).is_err())?;
    rw.require(op.kind.commutes(), "the order of its operands matters")?;
    rw.replace_root_with(Binary { lhs: op.rhs, rhs: op.lhs, ..op })
}

/// `x + 0`, `x - 0`, `x * 1`, `x / 1`, `x ** 1` and a clamp to an infinity become `x`.
fn drop_neutral_operand(rw: &mut Rewriter, op: Binary) -> Rewrite {
    let neutral = match op.kind {
        BinaryKind::Add | BinaryKind::Sub => Some(0.0),
        BinaryKind::Mul | BinaryKind::Div | BinaryKind::Pow => Some(1.0),
        BinaryKind::Maximum => Some(f64::NEG_INFINITY),
        BinaryKind::Minimum => Some(f64::INFINITY),
        _ => None,
    };
    rw.matches(neutral.is_some() && rw.number(op.rhs) == neutral)?;
    rw.require(rw.shape(op.rhs)?.fits_in(&rw.shape(op.lhs)?), "the constant widens the result")?;
    match op.activation.unary() {
        Some(kind) => rw.replace_root_with(Unary { kind, input: op.lhs }),
        None => rw.replace_root(op.lhs),
    }
}

/// `x ** 2` becomes `square(x)`.
fn square_by_product(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(op.kind == BinaryKind::Pow && rw.number(op.rhs) == Some(2.0))?;
    rw.require(rw.shape(op.rhs)?.fits_in(&rw.shape(op.lhs)?), "the constant widens the result")?;
    rw.replace_root_with(Unary { kind: UnaryKind::Square, input: op.lhs })
}

/// A cast to the type that a value has goes.
fn drop_idle_cast(rw: &mut Rewriter, op: Cast) -> Rewrite {
    rw.require(rw.facts().element(op.input)? == op.to, "it changes the type")?;
    rw.replace_root(op.input)
}

/// Half-precision floats that are widened and narrowed again stay as they were.
fn drop_cast_round_trip(rw: &mut Rewriter, op: Cast) -> Rewrite {
    let widening: Cast = rw.producer(op.input)?;
    rw.matches(rw.facts().element(widening.input)? == op.to)?;
    let is_half = op.to.plain().is_some_and(DType::is_half);
    rw.require(is_half && widening.to == DType::F32.into(), "the type between may lose something")?;
    rw.replace_root(widening.input)
}

/// A choice whose condition is all true or all false becomes what it chooses.
fn take_decided_choice(rw: &mut Rewriter, op: Select) -> Rewrite {
    let condition = rw.tensor(op.condition)?.splat();
    rw.matches(condition.is_some())?;
    let chosen = if condition.is_some_and(|holds| holds.to_bools()[0]) { op.on_true } else { op.on_false };
    let shape = rw.shape(chosen)?;
    let fits = |&operand| operand == chosen || rw.shape(operand).is_ok_and(|other| other.fits_in(&shape));
    rw.require([op.condition, op.on_true, op.on_false].iter().all(fits), "another operand widens the result")?;
    rw.replace_root(chosen)
}

/// A product with one constant matrix becomes the op that can take a bias and an activation.
fn matmul_to_fully_connected(rw: &mut Rewriter, op: BatchMatMul) -> Rewrite {
    let (weights, rank) = (rw.tensor(op.rhs)?, rw.shape(op.lhs)?.rank());
    rw.matches(rw.is_float(op.lhs) && rw.is_float(op.rhs) && weights.count() > 0)?;
    let (batch, matrix) = weights.shape().split_at(weights.shape().len() - 2);
    rw.require(batch.iter().all(|&size| size == 1) && batch.len() + 2 <= rank, "the constant is a batch of matrices")?;
    let mut order: Vec<usize> = (0..rank).collect();
    order[rank - 2..].rotate_left(op.transpose_lhs.into());
    let input = rw.transpose(op.lhs, &order)?;
    let weights = rw.reshape(op.rhs, &[Dim::from(matrix[0]), Dim::from(matrix[1])])?;
    let weights = if op.transpose_rhs { weights } else { rw.transpose(weights, &[1, 0])? };
    rw.replace_root_with(FullyConnected {
        input,
        weights,
        bias: None,
        keep_dims: rank > 2,
        activation: Activation::None,
    })
}
