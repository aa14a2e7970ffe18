//! The ops that LiteRT computes in integers alone. Whole numbers are held in `f64`, so the float loops sum them exactly.

use tensmith_ir::{DType, Eval, OpId, OpResult, OpView, QuantType, Tensor, TensorType, Value, ensure, op_error};

use super::convert::centered;
use super::multiplier::{Multiplier, Rounding};
use crate::*;

/// The result of an op, if it is one of these and its result is quantized.
pub(super) fn evaluate(cx: &Eval, op: OpId, rounding: Rounding) -> OpResult<Option<Tensor>> {
    let module = cx.module();
    let Some(result) = cx.results().first().and_then(|ty| ty.element.quantized()).filter(|quant| quant.axis.is_none())
    else {
        return Ok(None);
    };
    let kernel = Kernel { cx, op, result, rounding };
    let (bias, activation) = (None, Activation::None);
    let (steps, fused) = if let Some(op) = module.view::<Conv2D>(op) {
        (kernel.linear(Conv2D { bias, activation, ..op }, [op.input, op.filter], op.bias, 0)?, op.activation)
    } else if let Some(op) = module.view::<DepthwiseConv2D>(op) {
        (kernel.linear(DepthwiseConv2D { bias, activation, ..op }, [op.input, op.filter], op.bias, 3)?, op.activation)
    } else if let Some(op) = module.view::<TransposeConv>(op) {
        (kernel.linear(TransposeConv { bias, activation, ..op }, [op.input, op.filter], op.bias, 0)?, op.activation)
    } else if let Some(op) = module.view::<FullyConnected>(op) {
        (kernel.linear(FullyConnected { bias, activation, ..op }, [op.input, op.weights], op.bias, 0)?, op.activation)
    } else if let Some(op) = module.view::<BatchMatMul>(op) {
        ensure!(kernel.quant(op.rhs)?.axis.is_none(), "it has a scale for each channel, which LiteRT takes for zero");
        (kernel.linear(op.clone(), [op.lhs, op.rhs], None, 0)?, activation)
    } else if let Some(op @ Binary { kind: BinaryKind::Add | BinaryKind::Sub, .. }) = module.view(op) {
        (kernel.add(&op)?, op.activation)
    } else if let Some(op @ Binary { kind: BinaryKind::Mul, .. }) = module.view(op) {
        let scale = kernel.scale(op.lhs)? * kernel.scale(op.rhs)?;
        (kernel.rescaled(kernel.on_steps(Binary { activation, ..op }, &[op.lhs, op.rhs])?, scale), op.activation)
    } else if let Some(op @ Pool2D { kind: PoolKind::Average, .. }) = module.view(op) {
        (kernel.average(&op)?, op.activation)
    } else if let Some(op @ Reduce { kind: ReduceKind::Mean, .. }) = module.view(op) {
        let sums = kernel.on_steps(Reduce { kind: ReduceKind::Sum, ..op }, &[op.input])?;
        let share = sums.len() as f64 / cx.tensor(op.input).count() as f64;
        (kernel.rescaled(sums, kernel.scale(op.input)? * share), activation)
    } else if let Some(Quantize { input, .. }) = module.view(op)
        && let Ok(scale) = kernel.scale(input)
    {
        (kernel.rescaled(kernel.steps(input)?.to_reals(), scale), activation)
    } else {
        return Ok(None);
    };
    kernel.finish(steps, fused).map(Some)
}

/// An op with a quantized result. Its methods count in steps from zero.
struct Kernel<'a> {
    cx: &'a Eval<'a>,
    op: OpId,
    result: &'a QuantType,
    rounding: Rounding,
}

impl Kernel<'_> {
    /// A product whose `bare` form has no bias, and whose weights have the result's channels along `channel_axis`.
    fn linear(
        &self,
        bare: impl OpView,
        [input, weights]: [Value; 2],
        bias: Option<Value>,
        channel_axis: usize,
    ) -> OpResult<Vec<f64>> {
        let (mut sums, filter) = (self.on_steps(bare, &[input, weights])?, self.quant(weights)?);
        ensure!(filter.axis.is_none_or(|axis| axis == channel_axis), "its weights' scales run along the wrong axis");
        let bias = bias.map(|bias| self.cx.tensor(bias));
        let is_wide = self.result.storage == DType::I16 && bias.is_none_or(|bias| bias.dtype() == DType::I64);
        let input_scale = self.scale(input)?;
        let multipliers = filter.scales.iter().map(|scale| self.multiplier(input_scale * scale));
        let multipliers: Vec<_> = multipliers.map(|each| if is_wide { each.for_wide_sums() } else { each }).collect();
        let bias = bias.map_or(vec![0.0], Tensor::to_reals);
        for ((sum, bias), multiplier) in sums.iter_mut().zip(bias.iter().cycle()).zip(multipliers.iter().cycle()) {
            *sum = multiplier.times(*sum + bias);
        }
        Ok(sums)
    }

    /// Both operands are brought to one scale, which is as fine as an `int32` allows.
    fn add(&self, op: &Binary) -> OpResult<Vec<f64>> {
        let headroom = f64::from(1 << if self.result.storage == DType::I16 { 15 } else { 20 });
        let common = 2.0 * self.scale(op.lhs)?.max(self.scale(op.rhs)?);
        let [lhs, rhs] = [op.lhs, op.rhs].map(|operand| {
            let multiplier = Multiplier::new(self.scale(operand)? / common, self.rounding);
            let steps = self.steps(operand)?.broadcast(&self.cx.result_shape()).to_reals();
            OpResult::Ok(steps.into_iter().map(move |steps| multiplier.times(steps * headroom)))
        });
        let sign = if op.kind == BinaryKind::Sub { -1.0 } else { 1.0 };
        Ok(self.rescaled(lhs?.zip(rhs?).map(|(lhs, rhs)| lhs + sign * rhs).collect(), common / headroom))
    }

    /// The stored integers are averaged, so a tie rounds away from a stored zero and not from the zero point.
    fn average(&self, op: &Pool2D) -> OpResult<Vec<f64>> {
        let stored = self.cx.tensor(op.input).cast(DType::F64);
        let means = pool::reduce_windows(op.kind, &stored, &op.windows()?, &self.cx.result_shape()).to_reals();
        Ok(means.into_iter().map(|mean| mean.round() - self.result.zero_points[0] as f64).collect())
    }

    /// What `view` gives, with the steps of some operands in their place.
    fn on_steps(&self, view: impl OpView, quantized: &[Value]) -> OpResult<Vec<f64>> {
        let module = self.cx.module();
        let operand =
            |&value| if quantized.contains(&value) { self.steps(value) } else { Ok(self.cx.tensor(value).clone()) };
        let operands: Vec<_> = module[self.op].operands().iter().map(operand).collect::<OpResult<_>>()?;
        let types = [TensorType::new(DType::F64, self.cx.results()[0].shape.clone())];
        Ok(view.eval(&Eval::new(module, self.op, &operands, &types))?[0].to_reals())
    }

    /// Steps of `scale`, as steps of the result.
    fn rescaled(&self, steps: Vec<f64>, scale: f64) -> Vec<f64> {
        let multiplier = self.multiplier(scale);
        steps.into_iter().map(|steps| multiplier.times(steps)).collect()
    }

    fn finish(&self, steps: Vec<f64>, activation: Activation) -> OpResult<Tensor> {
        let QuantType { storage, range, ref scales, ref zero_points, .. } = *self.result;
        let (low, high) = activation.range().ok_or_else(|| op_error!("its activation is no clamp"))?;
        let zero_point = zero_points[0] as f64;
        let [low, high] = [low, high].map(|bound| f64::from((bound / scales[0]) as f32).round() + zero_point);
        let (low, high) = (low.max(range.0 as f64), high.min(range.1 as f64));
        let ints = steps.into_iter().map(|steps| (steps + zero_point).max(low).min(high) as i64).map(i128::from);
        Ok(Tensor::from_ints(storage, &self.cx.result_shape(), ints))
    }

    fn multiplier(&self, scale: f64) -> Multiplier {
        Multiplier::new(scale / self.result.scales[0], self.rounding)
    }

    fn steps(&self, operand: Value) -> OpResult<Tensor> {
        centered(self.cx.tensor(operand), self.quant(operand)?)
    }

    fn scale(&self, operand: Value) -> OpResult<f64> {
        let &[scale] = &self.quant(operand)?.scales[..] else { return Err(op_error!("an operand has several scales")) };
        Ok(scale)
    }

    fn quant(&self, operand: Value) -> OpResult<&QuantType> {
        let quant = self.cx.module().ty(operand).element().and_then(|element| element.quantized());
        quant.ok_or_else(|| op_error!("its result is quantized, but an operand is not"))
    }
}
