//! Between real numbers and the integers that stand for them.

use tensmith_ir::{DType, ElementType, Infer, OpResult, QuantType, Tensor, TensorType, Value, ensure, op, op_error};

use crate::check;

op! {
    /// Rounds floats, or quantized numbers, to the nearest that a quantized type has.
    Quantize = "tfl.quantize" { input: Value, to: ElementType }
    infer: infer_quantize,
    eval: |cx, op| stored(&expressed(cx.tensor(op.input), &cx.element(op.input)?)?, &op.to),
}

fn infer_quantize(cx: &Infer, op: &Quantize) -> OpResult<TensorType> {
    ensure!(op.to.quantized().is_some(), "its result has no scale");
    Ok(TensorType::new(op.to.clone(), check::reals(cx, op.input)?.shape))
}

op! {
    /// Gives quantized numbers, or narrow floats, as `float32`.
    Dequantize = "tfl.dequantize" { input: Value }
    infer: |cx, op| Ok(TensorType::new(DType::F32, check::reals(cx, op.input)?.shape)),
    eval: |cx, op| Ok(expressed(cx.tensor(op.input), &cx.element(op.input)?)?.cast(DType::F32)),
    // It is there to keep weights small.
    facts: { folds: false },
}

/// The numbers that a tensor of `element`s stands for.
pub fn expressed(tensor: &Tensor, element: &ElementType) -> OpResult<Tensor> {
    let Some(quant) = element.quantized() else { return Ok(tensor.clone()) };
    let reals = map(tensor, quant, |int, scale, zero_point| (int - zero_point) * scale)?;
    Ok(Tensor::from_reals(DType::F32, tensor.shape(), reals))
}

/// The tensor of `element`s that is nearest to `reals`. The quotient is an `f32`, as in LiteRT, which decides ties.
pub fn stored(reals: &Tensor, element: &ElementType) -> OpResult<Tensor> {
    let Some(quant) = element.quantized() else { return Ok(reals.clone()) };
    let (least, greatest) = (quant.range.0 as f64, quant.range.1 as f64);
    let nearest = |real, scale, zero_point| {
        // `round` would be a call. NaN becomes the least.
        let steps = f64::from((real / scale) as f32).max(f64::MIN);
        (steps + 0.5_f64.copysign(steps)) as i64 as f64 + zero_point
    };
    let ints = map(reals, quant, nearest)?.into_iter().map(|int| int.max(least).min(greatest));
    Ok(Tensor::from_reals(quant.storage, reals.shape(), ints))
}

/// How many steps each element lies from zero. An `f64` holds these exactly, and so it does the sums of their products.
pub(super) fn centered(tensor: &Tensor, quant: &QuantType) -> OpResult<Tensor> {
    Ok(Tensor::from_vec(tensor.shape(), map(tensor, quant, |int, _, zero_point| int - zero_point)?))
}

/// A function of each element, its scale and its zero point.
fn map(tensor: &Tensor, quant: &QuantType, f: impl Fn(f64, f64, f64) -> f64) -> OpResult<Vec<f64>> {
    let (shape, mut values) = (tensor.shape(), tensor.to_reals());
    let misfit = || op_error!("{} scales do not fit a tensor of shape {shape:?}", quant.scales.len());
    let run = quant.run_length(shape).ok_or_else(misfit)?;
    let parameters = quant.scales.iter().zip(&quant.zero_points).cycle();
    for (run, (&scale, &zero_point)) in values.chunks_mut(run.max(1)).zip(parameters) {
        run.iter_mut().for_each(|value| *value = f(*value, scale, zero_point as f64));
    }
    Ok(values)
}
