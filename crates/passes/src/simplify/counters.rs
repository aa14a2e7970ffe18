//! Drops the checks on an index that a loop's counter always passes.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, Origin, Tensor, Value, rule};
use tensmith_ops::{Activation, Binary, BinaryKind, Emit, While};

use crate::matching::Matching;

pub const RULES: &[Rule] = &[rule!(drop_check_of_counter, Exact)];

/// How many sums may lie between a counter and the index.
const MAX_DEPTH: usize = 4;

/// A clamp of an index that is within it goes, and so does the test of whether it counts from the end.
fn drop_check_of_counter(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(matches!(op.kind, BinaryKind::Maximum | BinaryKind::Minimum | BinaryKind::Less))?;
    let ((least, greatest), limit) = bounds(rw, op.lhs, MAX_DEPTH).zip(scalar(rw, op.rhs)).ok_or(Decline::NoMatch)?;
    let is_idle = if op.kind == BinaryKind::Minimum { greatest <= limit } else { least >= limit };
    rw.require(is_idle, "the index may pass the limit")?;
    let result =
        if op.kind == BinaryKind::Less { rw.builder().constant(Tensor::from_bools(&[], [false])) } else { op.lhs };
    rw.replace_root(result)
}

fn scalar(rw: &Rewriter, value: Value) -> Option<i32> {
    rw.tensor(value)
        .ok()
        .filter(|tensor| tensor.shape().is_empty() && tensor.dtype() == DType::I32)
        .map(|tensor| tensor.values()[0])
}

/// The least and the greatest that an `int32` scalar can be.
fn bounds(rw: &Rewriter, value: Value, depth: usize) -> Option<(i32, i32)> {
    let Ok(Binary { kind, lhs, rhs, activation: Activation::None }) = rw.producer(value) else {
        return scalar(rw, value).map(|only| (only, only)).or_else(|| counter_bounds(rw, value));
    };
    let depth = depth.checked_sub(1).filter(|_| matches!(kind, BinaryKind::Add | BinaryKind::Sub))?;
    let (lhs, rhs) = (bounds(rw, lhs, depth)?, bounds(rw, rhs, depth)?);
    match kind {
        BinaryKind::Add => lhs.0.checked_add(rhs.0).zip(lhs.1.checked_add(rhs.1)),
        _ => lhs.0.checked_sub(rhs.1).zip(lhs.1.checked_sub(rhs.0)),
    }
}

/// Of a body's argument that grows by one in each turn, for as long as it is below a constant.
fn counter_bounds(rw: &Rewriter, value: Value) -> Option<(i32, i32)> {
    let Origin::Argument(body) = rw.origin(value) else { return None };
    let repeat = rw.view::<While>(rw.owner(body)?).filter(|repeat| repeat.body == body)?;
    let slot = rw.arguments(body).iter().position(|&own| own == value)?;
    let next = rw.binary_of(BinaryKind::Add, *rw.yielded(body).get(slot)?).ok()?;
    let test = rw.binary_of(BinaryKind::Less, *rw.yielded(repeat.condition).first()?).ok()?;
    let counts = next.lhs == value
        && scalar(rw, next.rhs) == Some(1)
        && rw.arguments(repeat.condition).get(slot) == Some(&test.lhs);
    scalar(rw, *repeat.inputs.get(slot)?).zip(scalar(rw, test.rhs)?.checked_sub(1)).filter(|_| counts)
}
