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

use tensmith_ir::{
    DType, ElementType, Eval, Infer, Module, OpId, OpResult, QuantType, Tensor, TensorType, Value, ensure, op_error,
};

pub use self::convert::{Dequantize, Quantize, expressed, stored};
pub use self::fixed_point::{Fixed, shift_rounding};
pub use self::hybrid::{Levels, rounds_each_pixel};
pub use self::integer::stored_range;
pub use self::multiplier::{Multiplier, Rounding};
use crate::*;

/// Computes the results of an op that reads or gives quantized tensors.
pub(crate) fn evaluate(module: &Module, op: OpId, operands: &[Tensor], rounding: Rounding) -> OpResult<Vec<Tensor>> {
    compute(&Eval::new(module, op, operands, &module.actual_results(op, operands)?), op, rounding)
}

/// What an elementwise op of one quantized operand, a byte wide, gives for each of the 256 bytes in turn.
pub fn tabulate(module: &Module, op: OpId, rounding: Rounding) -> OpResult<Tensor> {
    let (&[input], &[result]) = (module[op].operands(), module[op].results()) else {
        return Err(op_error!("it is not a function of one operand"));
    };
    let facts = Infer::new(module);
    let bytes = Tensor::from_bytes(facts.dtype(input)?, &[256], (0..=u8::MAX).collect())?;
    let types = [TensorType::new(facts.element(result)?, bytes.shape())];
    Ok(compute(&Eval::new(module, op, &[bytes], &types), op, rounding)?.remove(0))
}

fn compute(cx: &Eval, op: OpId, rounding: Rounding) -> OpResult<Vec<Tensor>> {
    let module = cx.module();
    let gives_floats = cx.results().iter().any(|ty| ty.element.plain().is_some_and(DType::is_float));
    let converts = module.is::<Cast>(op) || module.is::<Quantize>(op) || module.is::<Dequantize>(op);
    if let Some(lstm) = module.view(op).filter(|_| !gives_floats) {
        recurrent::evaluate(cx, op, &lstm)
    } else if let Some(result) = integer::evaluate(cx, op, rounding)? {
        Ok(vec![result])
    } else if converts || (ignores_scales(module, op) && !gives_floats) {
        cx.run(op)
    } else if let Some(lookup) = module.view(op).filter(|_| gives_floats) {
        Ok(vec![look_up_rows(cx, op, &lookup)?])
    } else {
        through_floats(cx, op, rounding)
    }
}

/// Dequantizes just the rows that are picked, since a table can be most of a model.
fn look_up_rows(cx: &Eval, op: OpId, &EmbeddingLookup { indices, table }: &EmbeddingLookup) -> OpResult<Tensor> {
    let (rows, element) = (cx.run(op)?.remove(0), cx.element(table)?);
    let (shape, indices) = (cx.tensor(table).shape(), cx.tensor(indices).to_i64s());
    let quant = element.quantized().ok_or_else(|| op_error!("its table is not quantized"))?;
    ensure!(quant.run_length(shape).is_some(), "{} scales do not fit its table", quant.scales.len());
    let quant = if quant.axis == Some(0) {
        let per_row = quant.blocks.map_or(1, |blocks| blocks.per_row);
        let entries = indices.iter().flat_map(|&row| row as usize * per_row..(row as usize + 1) * per_row);
        let (scales, zero_points) = entries.map(|at| (quant.scales[at], quant.zero_points[at])).unzip();
        QuantType { scales, zero_points, ..*quant }
    } else {
        quant.clone()
    };
    let picked = rows.reshaped(&[&[indices.len()], &shape[1..]].concat());
    Ok(expressed(&picked, &ElementType::Quantized(quant.into()))?.reshaped(rows.shape()))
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

fn through_floats(cx: &Eval, op: OpId, rounding: Rounding) -> OpResult<Vec<Tensor>> {
    let (module, values) = (cx.module(), cx.module()[op].operands());
    let real = |&value: &Value| match module.ty(value).element() {
        Some(element) => expressed(cx.tensor(value), element),
        None => Ok(cx.tensor(value).clone()),
    };
    let mut operands: Vec<Tensor> = values.iter().map(real).collect::<OpResult<_>>()?;
    hybrid::round_input(cx, op, rounding, &mut operands)?;
    let in_floats = |ty: &TensorType| match ty.element.quantized() {
        Some(_) => TensorType::new(DType::F32, ty.shape.clone()),
        None => ty.clone(),
    };
    let types: Vec<_> = cx.results().iter().map(in_floats).collect();
    let floats = Eval::new(module, op, &operands, &types);
    let mut results = match module.view::<Lstm>(op) {
        Some(lstm) => lstm.eval_floats(&floats, &|vector| Levels::of(module, op).round(vector))?,
        None => floats.run(op)?,
    };
    for (result, ty) in results.iter_mut().zip(cx.results()) {
        *result = stored(result, &ty.element)?;
    }
    Ok(results)
}
