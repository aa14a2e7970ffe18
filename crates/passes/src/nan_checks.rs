//! For a model whose activations will be integers. Each rule keeps the results wherever they are finite.

use tensmith_ir::rewrite::{Rewrite, Rewriter, Rule};
use tensmith_ir::rule;
use tensmith_ops::{Binary, BinaryKind, Reduce, ReduceKind, Select};

use crate::matching::Matching;

pub const RULES: &[Rule] = &[rule!(take_the_number, Exact)];

/// A choice that is made for NaNs or overflows alone, or that fills with them, as a lookup does past its table, takes its other side.
fn take_the_number(rw: &mut Rewriter, op: Select) -> Rewrite {
    let any = rw.producer::<Reduce>(op.condition).ok().filter(|any| any.kind == ReduceKind::Any);
    let is_nan = |value| rw.number(value).is_some_and(f64::is_nan);
    let is_limit = |test: Binary| rw.number(test.rhs).is_some_and(|number| number.abs() >= f32::MAX.into());
    let is_for_overflow = rw.binary_of(BinaryKind::Equal, op.condition).is_ok_and(is_limit)
        && rw.number(op.on_true).is_some_and(f64::is_infinite);
    let is_for_nans =
        rw.nan_test_of(any.map_or(op.condition, |any| any.input)).is_ok() || is_nan(op.on_true) || is_for_overflow;
    rw.matches(is_for_nans || is_nan(op.on_false))?;
    let number = if is_for_nans { op.on_false } else { op.on_true };
    rw.require(rw.shape(number)?.same(&rw.shape(rw.result())?), "another operand widens the result")?;
    rw.replace_root(number)
}
