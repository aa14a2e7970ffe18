//! Recovers the ReLU family from minimums, maximums and sums.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{Value, rule};
use tensmith_ops::{Activation, Binary, BinaryKind, Emit, Unary, UnaryKind};

use crate::matching::Matching;

pub const RULES: &[Rule] = &[rule!(recover_relu, Exact), rule!(recover_prelu, Exact)];

/// One or two clamps that together have the range of a ReLU become that ReLU.
fn recover_relu(rw: &mut Rewriter, _: Binary) -> Rewrite {
    let outer = Clamp::of(rw, rw.result())?;
    let both = Clamp::of(rw, outer.input).ok().filter(|_| rw.has_one_use(outer.input));
    let both = both
        .map(|inner| Clamp { range: (inner.range.0.max(outer.range.0), inner.range.1.min(outer.range.1)), ..inner });
    let relu = |Clamp { input, range }| {
        Some(Unary { kind: *UnaryKind::ALL.iter().find(|kind| kind.range() == Some(range))?, input })
    };
    let relu = both.and_then(relu).or(relu(outer)).ok_or(Decline::Because("no ReLU has its range"))?;
    rw.replace_root_with(relu)
}

#[derive(Clone, Copy)]
struct Clamp {
    input: Value,
    range: (f64, f64),
}

impl Clamp {
    fn of(rw: &Rewriter, value: Value) -> Result<Self, Decline> {
        rw.matches(rw.is_float(value))?;
        if let Ok(Unary { kind, input }) = rw.producer(value) {
            return Ok(Self { input, range: kind.range().ok_or(Decline::NoMatch)? });
        }
        let op = rw.binary_of(BinaryKind::Maximum, value).or_else(|_| rw.binary_of(BinaryKind::Minimum, value))?;
        let bound = rw.number(op.rhs).filter(|bound| !bound.is_nan()).ok_or(Decline::NoMatch)?;
        rw.require(rw.shape(op.rhs)?.fits_in(&rw.shape(op.lhs)?), "the bound widens the result")?;
        let range = if op.kind == BinaryKind::Maximum { (bound, f64::INFINITY) } else { (f64::NEG_INFINITY, bound) };
        Ok(Self { input: op.lhs, range })
    }
}

/// `relu(x) - relu(-x) * slope` becomes one op, and so does the sum with the slope negated.
fn recover_prelu(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(matches!(op.kind, BinaryKind::Add | BinaryKind::Sub) && op.activation == Activation::None)?;
    let (input, negative) = (rw.unary_of(UnaryKind::Relu, op.lhs)?, rw.binary_of(BinaryKind::Mul, op.rhs)?);
    let negated = rw.unary_of(UnaryKind::Relu, negative.lhs)?;
    let slopes = rw.tensor(negative.rhs)?;
    rw.matches(rw.unary_of(UnaryKind::Neg, negated)? == input && rw.is_float(input))?;
    rw.require(rw.shape(negative.rhs)?.fits_in(&rw.shape(input)?), "the slopes widen the result")?;
    rw.require(slopes.to_reals().iter().all(|slope| slope.is_finite()), "a slope is not finite")?;
    let slopes = if op.kind == BinaryKind::Sub { negative.rhs } else { rw.unary(UnaryKind::Neg, negative.rhs)? };
    rw.replace_root_with(Binary::new(BinaryKind::Prelu, input, slopes))
}
