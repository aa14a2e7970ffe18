//! What all products share: their weights, and how their sums become results.

use std::ops::Range;

use tensmith_ir::{DType, OpResult, Tensor, Value, ensure, op_error};
use tensmith_lean::{Biased, Element, Plain, QUAD, Rescaled, Span, Widened};
use tensmith_ops::{self as ops, Activation, BatchMatMul, FullyConnected};

use super::Lowering;
use super::scales::{bounds, of_parts, range, single};

/// The operands of an op that multiplies.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub input: Value,
    pub weights: Value,
    pub bias: Option<Value>,
    pub activation: Activation,
}

/// An element that products take.
pub(super) trait Multiplied: Element {
    /// What a value has for zero.
    fn zero(lowering: &Lowering, value: Value) -> OpResult<Self>;

    /// For some of the result's channels.
    fn finish(lowering: &mut Lowering, product: Product, channels: Range<usize>) -> OpResult<Self::Finish>;
}

impl Multiplied for f32 {
    fn zero(_: &Lowering, _: Value) -> OpResult<Self> {
        Ok(0.0)
    }

    fn finish(lowering: &mut Lowering, product: Product, channels: Range<usize>) -> OpResult<Biased> {
        let bias = lowering.bias(product.bias, channels, DType::F32)?;
        Ok(Biased { bias: lowering.constants_of(&bias.bytes()), bounds: bounds(range(product.activation)?) })
    }
}

impl Multiplied for i8 {
    fn zero(lowering: &Lowering, value: Value) -> OpResult<Self> {
        Ok(lowering.steps(value)?.zero_point as i8)
    }

    fn finish(lowering: &mut Lowering, product: Product, channels: Range<usize>) -> OpResult<Rescaled<i32>> {
        lowering.rescaled(product, channels, false)
    }
}

impl Multiplied for i16 {
    fn zero(lowering: &Lowering, value: Value) -> OpResult<Self> {
        lowering.steps(value).map(|_| 0)
    }

    fn finish(lowering: &mut Lowering, product: Product, channels: Range<usize>) -> OpResult<Widened> {
        let is_wide = product.bias.is_none_or(|bias| lowering.dtype(bias) == DType::I64);
        Ok(Widened { rescaled: lowering.rescaled(product, channels, is_wide)?, is_wide })
    }
}

impl Lowering<'_> {
    /// Constant weights that suit the result's type. Any scales must run along `channel_axis`.
    pub(super) fn weights(&self, weights: Value, channel_axis: usize) -> OpResult<Tensor> {
        let tensor = self.known(weights).ok_or_else(|| op_error!("its weights are not constants"))?;
        if !self.is_quantized(self.result()) {
            let advice = "compile the float model, as it is or with `--quantize int8`";
            ensure!(tensor.dtype() == DType::F32, "it multiplies floats by quantized weights; {advice}");
            return Ok(tensor);
        }
        let quant = self.quant(weights)?;
        let is_symmetric =
            self.dtype(weights) == DType::I8 && quant.zero_points.iter().all(|&zero_point| zero_point == 0);
        ensure!(is_symmetric, "its weights are not symmetric int8; quantize the float model again");
        let fits = quant.blocks.is_none() && quant.axis.is_none_or(|axis| axis == channel_axis);
        ensure!(fits && quant.run_length(tensor.shape()).is_some(), "its weights' scales do not go with its channels");
        Ok(tensor.cast(DType::I8))
    }

    /// Filters, one along the first axis, in pairs and in whole quads.
    pub(super) fn packed<Pair: Plain>(&mut self, filters: &Tensor) -> Span<Pair> {
        let (count, dtype) = (filters.shape()[0], filters.dtype());
        let depth = filters.count() / count;
        let (rows, columns) = (count.next_multiple_of(2), depth.next_multiple_of(QUAD));
        let padded =
            Tensor::concat(&[filters.reshaped(&[count, depth]), Tensor::zeros(dtype, &[count, columns - depth])], 1);
        let padded = Tensor::concat(&[padded, Tensor::zeros(dtype, &[rows - count, columns])], 0);
        self.constants_of(&padded.reshaped(&[rows / 2, 2, columns]).permuted(&[0, 2, 1]).bytes())
    }

    /// That of some channels, which is zeros if there is none.
    pub(super) fn bias(&self, bias: Option<Value>, channels: Range<usize>, dtype: DType) -> OpResult<Tensor> {
        let Some(bias) = bias else { return Ok(Tensor::zeros(dtype, &[channels.len()])) };
        let bias = self.known(bias).ok_or_else(|| op_error!("its bias is not a constant"))?;
        let fits = bias.dtype().is_float() == dtype.is_float() && bias.dtype().width() <= dtype.width();
        ensure!(fits && bias.count() >= channels.end, "its bias is {}", bias.ty());
        Ok(bias.reshaped(&[bias.count()]).sliced(0, channels.start, channels.len(), 1).cast(dtype))
    }

    fn rescaled<S>(&mut self, product: Product, channels: Range<usize>, is_wide: bool) -> OpResult<Rescaled<S>>
    where
        S: Plain + tensmith_ir::Element,
    {
        let (from, to) = (self.steps(product.input)?.scale, self.steps(self.result())?.scale);
        let scales = &self.quant(product.weights)?.scales[..];
        let is_matrix = self.module.is::<FullyConnected>(self.op) || self.module.is::<BatchMatMul>(self.op);
        let multiplier = |scale: &f64| {
            let sum_scale = if is_matrix && scales.len() == 1 { single(from * scale) } else { from * scale };
            let multiplier = ops::Multiplier::new(sum_scale / to);
            ensure!(*scale >= 0.0 && multiplier.parts().1 < 15, "its scales are out of range");
            Ok(of_parts(if is_wide { multiplier.for_wide_sums() } else { multiplier }.parts()))
        };
        let own = if scales.len() == 1 { scales } else { &scales[channels.clone()] };
        let multipliers: Vec<_> = own.iter().map(multiplier).collect::<OpResult<_>>()?;
        let (bias, grid) =
            (self.bias(product.bias, channels, S::DTYPE)?, self.grid(self.result(), range(product.activation)?)?);
        Ok(Rescaled { bias: self.constants_of(&bias.bytes()), multipliers: self.constants(&multipliers), grid })
    }
}
