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
    } else if let (Some(Quantize { input, .. }), Rounding::Float) = (module.view(op), rounding)
        && cx.element(input)?.plain() == Some(DType::F32)
    {
        (kernel.rescaled(cx.tensor(input).to_reals(), 1.0), activation)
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
        ensure!(
            filter.blocks.is_none(),
            "its weights have a scale for each block, which only floats are multiplied by"
        );
        let bias = bias.map(|bias| self.cx.tensor(bias));
        let is_wide = self.result.storage == DType::I16 && bias.is_none_or(|bias| bias.dtype() == DType::I64);
        let input_scale = self.scale(input)?;
        let rescalers: Vec<_> = filter.scales.iter().map(|scale| self.rescaler(input_scale * scale, is_wide)).collect();
        let bias = bias.map_or(vec![0.0], Tensor::to_reals);
        for ((sum, bias), rescale) in sums.iter_mut().zip(bias.iter().cycle()).zip(rescalers.iter().cycle()) {
            *sum = rescale(*sum + bias);
        }
        Ok(sums)
    }

    /// Both operands are brought to one scale, which is as fine as an `int32` allows.
    fn add(&self, op: &Binary) -> OpResult<Vec<f64>> {
        if self.rounding == Rounding::Float {
            return self.add_by_ratios(op);
        }
        let headroom = f64::from(1 << if self.result.storage == DType::I16 { 15 } else { 20 });
        let common = 2.0 * self.scale(op.lhs)?.max(self.scale(op.rhs)?);
        let [lhs, rhs] = [op.lhs, op.rhs].map(|operand| {
            let multiplier = Multiplier::new(self.scale(operand)? / common);
            let steps = self.steps(operand)?.broadcast(&self.cx.result_shape()).to_reals();
            OpResult::Ok(steps.into_iter().map(move |steps| multiplier.times(steps * headroom)))
        });
        let sign = if op.kind == BinaryKind::Sub { -1.0 } else { 1.0 };
        Ok(self.rescaled(lhs?.zip(rhs?).map(|(lhs, rhs)| lhs + sign * rhs).collect(), common / headroom))
    }

    /// Each operand is brought to the result's scale. For bytes, the ratios are rounded to the same fixed point, with
    /// 21 bits in the greater, if that leaves the lesser enough.
    fn add_by_ratios(&self, op: &Binary) -> OpResult<Vec<f64>> {
        let sign = if op.kind == BinaryKind::Sub { -1.0 } else { 1.0 };
        let ratios = [self.ratio(self.scale(op.lhs)?), sign * self.ratio(self.scale(op.rhs)?)];
        let is_fixed =
            self.result.storage.width() == 1 && ratios.iter().all(|ratio| (1.0 / 1024.0..256.0).contains(&ratio.abs()));
        let unit = libm::ldexp(1.0, libm::ilogbf(ratios[0].abs().max(ratios[1].abs())).saturating_sub(20));
        let fixed = ratios.map(|ratio| (f64::from(ratio) / unit).round_ties_even() * unit);
        let add = |(lhs, rhs): (f64, f64)| match is_fixed {
            true => (lhs * fixed[0] + rhs * fixed[1] + 0.5).floor(),
            false => (lhs as f32 * ratios[0] + rhs as f32 * ratios[1]).round_ties_even().into(),
        };
        let steps = |operand| OpResult::Ok(self.steps(operand)?.broadcast(&self.cx.result_shape()).to_reals());
        Ok(steps(op.lhs)?.into_iter().zip(steps(op.rhs)?).map(add).collect())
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
        steps.into_iter().map(self.rescaler(scale, false)).collect()
    }

    fn finish(&self, steps: Vec<f64>, activation: Activation) -> OpResult<Tensor> {
        let bounds = activation.stored_range(self.result);
        let ((low, high), zero_point) =
            (bounds.ok_or_else(|| op_error!("its activation is no clamp"))?, self.result.zero_points[0]);
        let ints = steps.into_iter().map(|steps| (steps + zero_point as f64).max(low).min(high) as i64).map(i128::from);
        Ok(Tensor::from_ints(self.result.storage, &self.cx.result_shape(), ints))
    }

    /// What takes steps of `scale` to those of the result. With `is_wide`, they come from a 64-bit sum.
    fn rescaler(&self, scale: f64, is_wide: bool) -> impl Fn(f64) -> f64 + use<> {
        let (rounding, ratio, fixed) =
            (self.rounding, self.ratio(scale), Multiplier::new(scale / self.result.scales[0]));
        let fixed = if is_wide { fixed.for_wide_sums() } else { fixed };
        move |steps| match rounding {
            Rounding::Twice => fixed.times(steps),
            Rounding::Float => (steps as f32 * ratio).round_ties_even().into(),
        }
    }

    fn ratio(&self, scale: f64) -> f32 {
        scale as f32 / self.result.scales[0] as f32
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

impl Activation {
    /// The least and the greatest integer that it leaves in a result with one scale, if it is a clamp.
    pub fn stored_range(self, result: &QuantType) -> Option<(f64, f64)> {
        Some(stored_range(self.range()?, result))
    }
}

/// The least and the greatest integer that real bounds leave in a result with one scale.
pub fn stored_range((low, high): (f64, f64), result: &QuantType) -> (f64, f64) {
    let stored = |bound: f64| f64::from((bound / result.scales[0]) as f32).round() + result.zero_points[0] as f64;
    (stored(low).max(result.range.0 as f64), stored(high).min(result.range.1 as f64))
}
