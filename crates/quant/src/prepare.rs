//! Rewrites of the float model into forms that quantize well, and that fast kernels take.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule, apply_rules};
use tensmith_ir::{Builder, DType, Module, Use, Value, rule};
use tensmith_ops::{
    Activation, AddN, Binary, BinaryKind, Dequantize, Emit, Lstm, LstmOperands, Reduce, ReduceKind, Unary, UnaryKind,
};

use crate::flow::is_float;
use crate::{Error, Result};

const RULES: &[Rule] = &[
    rule!(unary_by_products, Rounding),
    rule!(binary_by_products, Rounding),
    rule!(add_one_by_one, Exact),
    rule!(center_before_scaling, Rounding),
];

/// Makes a legal module ready to be calibrated, or to have only its weights narrowed.
pub fn prepare(module: &mut Module, for_integers: bool) -> Result<()> {
    widen_weights(module)?;
    if for_integers {
        apply_rules(module, module.body(), &[RULES], &mut Vec::new());
    }
    Ok(())
}

/// Gives each fused LSTM a first cell of its own, for the statistics of its cell to be kept under.
pub fn separate_cells(module: &mut Module) {
    for op in module.walk(module.body()) {
        let at = LstmOperands::STATE[1];
        let cell = module.view::<Lstm>(op).and_then(|lstm| module.constant(lstm.operands[at]).cloned());
        if let Some(cell) = cell {
            let cell = Builder::before(module, op).constant(cell);
            module.set_operand(Use { op, operand: at as u32 }, cell);
        }
    }
}

/// Restores the weights that a source keeps as `float16`, and refuses a source whose weights are integers already.
fn widen_weights(module: &mut Module) -> Result<()> {
    for op in module.walk(module.body()) {
        let constant = module[op].results().first().filter(|&&result| module.constant(result).is_some());
        if constant.is_some() && module.is_quantized(op) {
            return Err(Error::Usage(format!(
                "the model is quantized already, as at {}; quantize its float source instead",
                module[op].location()
            )));
        } else if let Some(narrow) = module.view(op).and_then(|Dequantize { input }| module.constant(input).cloned()) {
            let wide = Builder::before(module, op).constant(narrow.cast(DType::F32));
            module.replace(op, &[wide]);
        }
    }
    Ok(())
}

/// XNNPACK has sums and products in integers, but none of these.
fn unary_by_products(rw: &mut Rewriter, Unary { kind, input }: Unary) -> Rewrite {
    rw.matches(is_float(rw, input))?;
    let result = match kind {
        UnaryKind::Neg => rw.mul(input, -1.0)?,
        UnaryKind::Square => rw.mul(input, input)?,
        UnaryKind::HardSwish => {
            let three = rw.scalar_like(input, 3.0)?;
            let ramp =
                rw.emit(Binary { activation: Activation::Relu6, ..Binary::new(BinaryKind::Add, input, three) })?;
            let gate = rw.mul(ramp, 1.0 / 6.0)?;
            rw.mul(input, gate)?
        }
        _ => return Err(Decline::NoMatch),
    };
    rw.replace_root(result)
}

fn binary_by_products(rw: &mut Rewriter, op: Binary) -> Rewrite {
    rw.matches(is_float(rw, op.lhs))?;
    let (lhs, rhs) = match op.kind {
        BinaryKind::SquaredDifference => rw.sub(op.lhs, op.rhs).map(|difference| (difference, difference))?,
        BinaryKind::Div => {
            let divisors = Module::constant(rw, op.rhs).ok_or(Decline::NoMatch)?.values::<f32>();
            rw.require(divisors.iter().all(|divisor| divisor.recip().is_normal()), "a divisor has no inverse")?;
            (op.lhs, rw.div(1.0, op.rhs)?)
        }
        _ => return Err(Decline::NoMatch),
    };
    rw.replace_root_with(Binary { kind: BinaryKind::Mul, lhs, rhs, ..op })
}

fn add_one_by_one(rw: &mut Rewriter, op: AddN) -> Rewrite {
    rw.matches(is_float(rw, op.inputs[0]))?;
    let sum = op.inputs[1..].iter().try_fold(op.inputs[0], |sum, &term| rw.add(sum, term))?;
    rw.replace_root(sum)
}

/// TensorFlow normalizes as `x * k + (shift - mean * k)`, whose terms cancel. `(x - mean) * k + shift` rounds less.
fn center_before_scaling(rw: &mut Rewriter, op: Binary) -> Rewrite {
    let bare = |kind, value: Value| {
        let op: Binary = rw.producer(value)?;
        rw.matches(op.kind == kind && op.activation == Activation::None && rw.has_one_use(value)).map(|()| op)
    };
    rw.matches(op.kind == BinaryKind::Add && is_float(rw, op.lhs))?;
    let (scaled, offset) = (bare(BinaryKind::Mul, op.lhs)?, bare(BinaryKind::Sub, op.rhs)?);
    let (scaled_mean, factor) = (bare(BinaryKind::Mul, offset.rhs)?, scaled.rhs);
    let mean: Reduce = rw.producer(scaled_mean.lhs)?;
    rw.matches(scaled_mean.rhs == factor && (mean.kind, mean.input) == (ReduceKind::Mean, scaled.lhs))?;
    let centered = rw.sub(scaled.lhs, scaled_mean.lhs)?;
    let lhs = match rw.producer(factor) {
        Ok(Binary { kind: BinaryKind::Mul, lhs: over_deviation, rhs: gain, activation: Activation::None }) => {
            let normal = rw.mul(centered, over_deviation)?;
            rw.mul(normal, gain)?
        }
        _ => rw.mul(centered, factor)?,
    };
    rw.replace_root_with(Binary { lhs, rhs: offset.lhs, ..op })
}
