//! Ops on quantized tensors: the conversions, and the arithmetic that LiteRT's kernels do.
//!
//! Products, sums and averages are exact in integers, and then rescaled in fixed point. Ops that only move elements do
//! so. Any other op is evaluated on the real numbers that its operands stand for, as LiteRT's lookup tables are filled.

mod convert;
mod fixed_point;
mod hybrid;
mod integer;
mod multiplier;
mod recurrent;

use tensmith_ir::{DType, Eval, Module, OpId, OpResult, Tensor, TensorType, Value};

pub use self::convert::{Dequantize, Quantize, expressed, stored};
use self::hybrid::Levels;
pub use self::multiplier::Rounding;
use crate::*;

/// Computes the results of an op that reads or gives quantized tensors.
pub(crate) fn evaluate(module: &Module, op: OpId, operands: &[Tensor], rounding: Rounding) -> OpResult<Vec<Tensor>> {
    let types = module.actual_results(op, operands)?;
    let cx = Eval::new(module, op, operands, &types);
    let gives_floats = types.iter().any(|ty| ty.element.plain().is_some_and(DType::is_float));
    let converts = module.is::<Cast>(op) || module.is::<Quantize>(op) || module.is::<Dequantize>(op);
    if let Some(lstm) = module.view(op).filter(|_| !gives_floats) {
        recurrent::evaluate(&cx, op, &lstm, rounding)
    } else if let Some(result) = integer::evaluate(&cx, op, rounding)? {
        Ok(vec![result])
    } else if converts || (ignores_scales(module, op) && !gives_floats) {
        cx.run(op)
    } else {
        through_floats(&cx, op)
    }
}

/// Whether an op works on the stored integers, whatever they stand for.
fn ignores_scales(module: &Module, op: OpId) -> bool {
    const VIEWS: &[fn(&Module, OpId) -> bool] = &[
        Module::is::<ArgReduce>,
        Module::is::<Bitcast>,
        Module::is::<BroadcastTo>,
        Module::is::<DepthShuffle>,
        Module::is::<ExpandDims>,
        Module::is::<Gather>,
        Module::is::<GatherNd>,
        Module::is::<MirrorPad>,
        Module::is::<Pack>,
        Module::is::<Reshape>,
        Module::is::<Reverse>,
        Module::is::<Select>,
        Module::is::<SelectRows>,
        Module::is::<Slice>,
        Module::is::<Split>,
        Module::is::<SplitV>,
        Module::is::<Squeeze>,
        Module::is::<StridedSlice>,
        Module::is::<Tile>,
        Module::is::<Transpose>,
        Module::is::<Unpack>,
    ];
    VIEWS.iter().any(|is| is(module, op))
        || matches!(module.view(op), Some(Binary { kind: BinaryKind::Maximum | BinaryKind::Minimum, .. }))
}

fn through_floats(cx: &Eval, op: OpId) -> OpResult<Vec<Tensor>> {
    let (module, values) = (cx.module(), cx.module()[op].operands());
    let real = |&value: &Value| match module.ty(value).element() {
        Some(element) => expressed(cx.tensor(value), element),
        None => Ok(cx.tensor(value).clone()),
    };
    let mut operands: Vec<Tensor> = values.iter().map(real).collect::<OpResult<_>>()?;
    hybrid::round_input(cx, op, &mut operands)?;
    let in_floats = |ty: &TensorType| match ty.element.quantized() {
        Some(_) => TensorType::new(DType::F32, ty.shape.clone()),
        None => ty.clone(),
    };
    let types: Vec<_> = cx.results().iter().map(in_floats).collect();
    let floats = Eval::new(module, op, &operands, &types);
    let mut results = match module.view::<Lstm>(op) {
        Some(lstm) => lstm.eval_floats(&floats, &|vector| Levels::chosen_by(&module[op]).round(vector))?,
        None => floats.run(op)?,
    };
    for (result, ty) in results.iter_mut().zip(cx.results()) {
        *result = stored(result, &ty.element)?;
    }
    Ok(results)
}
