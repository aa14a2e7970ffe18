//! Recovers the functions that JAX writes as a choice between formulas.

use rustc_hash::FxHashMap;
use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, Eval, Module, Tensor, TensorType, Value, rule};
use tensmith_ops::{Binary, BinaryKind, Emit, LeakyRelu, Select, Unary, UnaryKind};

use crate::matching::Matching;

pub const RULES: &[Rule] = &[
    rule!(recover_leaky_relu, Exact),
    rule!(recover_elu, Rounding),
    rule!(recover_softplus, Rounding),
    rule!(recover_erfc, Rounding),
];

/// How many ops deep XLA's approximation of `erfc` may be.
const MAX_DEPTH: usize = 40;

/// The `x` of a choice that is `x` where that is positive.
fn positive_part(rw: &Rewriter, op: &Select) -> Result<Value, Decline> {
    let test = rw
        .binary_of(BinaryKind::Greater, op.condition)
        .or_else(|_| rw.binary_of(BinaryKind::GreaterEqual, op.condition))?;
    rw.matches(test.lhs == op.on_true && rw.is_float(test.lhs) && rw.is_just(test.rhs, 0.0, test.lhs))
        .map(|()| test.lhs)
}

/// `x > 0 ? x : x * slope`
fn recover_leaky_relu(rw: &mut Rewriter, op: Select) -> Rewrite {
    let (input, negative) = (positive_part(rw, &op)?, rw.binary_of(BinaryKind::Mul, op.on_false)?);
    rw.matches(negative.lhs == input && rw.tensor(negative.rhs)?.to_reals().iter().all(|slope| slope.is_finite()))?;
    rw.require(rw.shape(negative.rhs)?.fits_in(&rw.shape(input)?), "the slopes widen the result")?;
    match rw.number(negative.rhs).filter(|&alpha| f64::from(alpha as f32) == alpha) {
        Some(alpha) => rw.replace_root_with(LeakyRelu { input, alpha: alpha as f32 }),
        None => rw.replace_root_with(Binary::new(BinaryKind::Prelu, input, negative.rhs)),
    }
}

/// `x > 0 ? x : expm1(x) * alpha`, in which another such choice may keep the exponential from overflowing.
fn recover_elu(rw: &mut Rewriter, op: Select) -> Rewrite {
    let input = positive_part(rw, &op)?;
    let scaled = rw.binary_of(BinaryKind::Mul, op.on_false).ok();
    let exponent = rw.unary_of(UnaryKind::Expm1, scaled.as_ref().map_or(op.on_false, |scaled| scaled.lhs))?;
    let guard = rw.producer::<Select>(exponent).ok().filter(|guard| guard.condition == op.condition);
    rw.matches(guard.map_or(exponent, |guard| guard.on_false) == input)?;
    let alpha = scaled.map_or(Some(1.0), |scaled| rw.number(scaled.rhs)).filter(|alpha| alpha.is_finite());
    let is_kept = rw.shape(input)?.same(&rw.shape(rw.result())?);
    let alpha = alpha.filter(|_| is_kept).ok_or(Decline::Because("its factor is not one number"))?;
    let elu = rw.unary(UnaryKind::Elu, input)?;
    let scaled = if alpha == 1.0 { elu } else { rw.binary(BinaryKind::Prelu, elu, alpha)? };
    rw.replace_root(scaled)
}

/// `x != x ? x : relu(x) + log1p(exp(-|x|))`
fn recover_softplus(rw: &mut Rewriter, op: Select) -> Rewrite {
    let (input, sum) = (rw.nan_test_of(op.condition)?, rw.binary_of(BinaryKind::Add, op.on_false)?);
    let chain = [UnaryKind::Log1p, UnaryKind::Exp, UnaryKind::Neg, UnaryKind::Abs];
    let tail = chain.into_iter().try_fold(sum.rhs, |value, kind| rw.unary_of(kind, value))?;
    rw.require(
        [op.on_true, rw.unary_of(UnaryKind::Relu, sum.lhs)?, tail] == [input; 3],
        "its parts have other operands",
    )?;
    rw.replace_root_with(Unary { kind: UnaryKind::Softplus, input })
}

/// An export spells `erfc` as some 60 ops, which end in a choice on `|x| < 1`. Their coefficients differ from release
/// to release, so the formula is judged by its values.
fn recover_erfc(rw: &mut Rewriter, op: Select) -> Rewrite {
    let test = rw.binary_of(BinaryKind::Less, op.condition)?;
    let input = rw.unary_of(UnaryKind::Abs, test.lhs)?;
    rw.matches(rw.is_just(test.rhs, 1.0, input) && rw.facts().dtype(input)? == DType::F32)?;
    rw.matches(rw.shape(input)?.same(&rw.shape(rw.result())?))?;
    let far = [-1e30, -1e4, -100.0, -20.0, 20.0, 100.0, 1e4, 1e30];
    let points = Tensor::vector((-1280..=1280).map(|step| step as f32 / 128.0).chain(far));
    let found = sample(rw, rw.result(), &mut FxHashMap::from_iter([(input, points.clone())]), MAX_DEPTH)
        .ok_or(Decline::NoMatch)?;
    let points = rw.builder().constant(points);
    let wanted = rw.unary(UnaryKind::Erfc, points)?;
    let is_close = |(found, wanted): (f64, f64)| (found - wanted).abs() <= 1e-4 * wanted + 1e-36;
    rw.require(
        found.to_reals().into_iter().zip(rw.tensor(wanted)?.to_reals()).all(is_close),
        "its values are not those of erfc",
    )?;
    rw.replace_root_with(Unary { kind: UnaryKind::Erfc, input })
}

/// What a value is at the points that are `known`, if it is an elementwise function of those and of numbers.
fn sample(module: &Module, value: Value, known: &mut FxHashMap<Value, Tensor>, depth: usize) -> Option<Tensor> {
    if let Some(found) = known.get(&value).cloned().or_else(|| module.constant(value)?.splat()) {
        return Some(found);
    }
    let is_elementwise = |&op: &_| module.is::<Unary>(op) || module.is::<Binary>(op) || module.is::<Select>(op);
    let op = module.producer(value).filter(is_elementwise).filter(|&op| !module.is_quantized(op))?;
    let operands = module[op].operands().iter().map(|&operand| sample(module, operand, known, depth.checked_sub(1)?));
    let operands: Vec<Tensor> = operands.collect::<Option<_>>()?;
    let ty = TensorType::new(module.ty(value).element()?.clone(), operands.iter().map(Tensor::shape).max()?);
    let result = Eval::new(module, op, &operands, &[ty]).run(op).ok()?.pop()?;
    known.insert(value, result.clone());
    Some(result)
}
