//! Convolutions and matrix products.

use tensmith_ir::{Layout, Value};
use tensmith_kernels::{Axis, Conv, Gemm, MatMul, Window};
use tensmith_ops::{Activation, BatchMatMul, Conv2D, DepthwiseConv2D, FullyConnected, TransposeConv};

use super::Lowering;
use crate::linear::{Linear, WeightSource, in_place};
use crate::node::{Kernel, Node};

pub(super) fn conv(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Conv2D = lowering.view()?;
    let window = Lowering::window(op.windows(&lowering.cx).ok()?, lowering.dims(op.input)?, lowering.result_shape())?;
    let (weights, layout) = lowering.weights(op.filter)?;
    let (filters, groups) = (layout.shape[0], window.channels / layout.shape[3]);
    let gemm = Gemm::Conv(Conv { window, filters, groups, filter_strides: strides(&layout)? });
    lowering.linear(gemm, op.input, weights, op.bias, op.activation)
}

pub(super) fn depthwise(lowering: &Lowering) -> Option<Vec<Node>> {
    let op @ DepthwiseConv2D { input, filter, bias, .. } = &lowering.view()?;
    let window = Lowering::window(op.windows(&lowering.cx).ok()?, lowering.dims(*input)?, lowering.result_shape())?;
    lowering.node(Kernel::Depthwise { window, input: *input, filter: *filter, bias: *bias }, op.activation)
}

pub(super) fn transpose_conv(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: TransposeConv = lowering.view()?;
    let (input, result) = (lowering.dims::<4>(op.input)?, lowering.result_shape().try_into().ok()?);
    let forward = Lowering::window(op.windows(&lowering.cx).ok()?, result, &input)?;
    let [y, x] = [forward.y, forward.x].map(|axis| Axis { input: axis.output, output: axis.input, ..axis });
    let window = Some(Window { y, x, channels: input[3], ..forward }).filter(|_| y.is_valid() && x.is_valid())?;
    let (weights, layout) = lowering.weights(op.filter)?;
    let gemm = Gemm::TransposeConv(Conv { window, filters: result[3], groups: 1, filter_strides: strides(&layout)? });
    lowering.linear(gemm, op.input, weights, op.bias, op.activation)
}

pub(super) fn fully_connected(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: FullyConnected = lowering.view()?;
    let (weights, layout) = lowering.weights(op.weights)?;
    let (columns, depth, [column_stride, depth_stride]) = (layout.shape[0], layout.shape[1], strides(&layout)?);
    let rows = lowering.floats(op.input)?.iter().product::<usize>() / depth;
    let (input_strides, weight_strides) = ([0, 0, depth, 1], [0, 0, depth_stride, column_stride]);
    let gemm = Gemm::MatMul(MatMul { batch: [1, 1], rows, depth, columns, input_strides, weight_strides });
    lowering.linear(gemm, op.input, weights, op.bias, op.activation)
}

/// Declines operands whose batch axes broadcast in a way that two strides cannot say.
pub(super) fn batch_matmul(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: BatchMatMul = lowering.view()?;
    let &[ref batch_axes @ .., rows, columns] = lowering.result_shape() else { return None };
    let (lhs, (weights, rhs)) = (Layout::dense(&lowering.floats(op.lhs)?), lowering.weights(op.rhs)?);
    let as_batch = |layout: &Layout, batch: [usize; 2], is_transposed: bool| {
        let matrix = &layout.shape[layout.shape.len() - 2..];
        let matrices = layout.broadcast(&[batch_axes, matrix].concat()).reshaped(&[&batch, matrix].concat())?;
        Some(if is_transposed { matrices.permuted(&[0, 1, 3, 2]) } else { matrices })
    };
    let (lhs, rhs) = (0..=batch_axes.len()).find_map(|split| {
        let batch = [&batch_axes[..split], &batch_axes[split..]].map(|axes| axes.iter().product());
        as_batch(&lhs, batch, op.transpose_lhs).zip(as_batch(&rhs, batch, op.transpose_rhs))
    })?;
    // Products that share their weights are one taller product, which packs them once.
    let taller = lhs.reshaped(&[lhs.shape[0], 1, lhs.shape[1] * rows, lhs.shape[3]]).filter(|_| rhs.strides[1] == 0);
    let lhs = taller.unwrap_or(lhs);
    let (batch, rows, depth) = ([lhs.shape[0], lhs.shape[1]], lhs.shape[2], lhs.shape[3]);
    let matmul = MatMul { batch, rows, depth, columns, input_strides: strides(&lhs)?, weight_strides: strides(&rhs)? };
    lowering.linear(Gemm::MatMul(matmul), op.lhs, weights, None, Activation::None)
}

fn strides<const N: usize>(layout: &Layout) -> Option<[usize; N]> {
    layout.strides.iter().map(|&stride| usize::try_from(stride).ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Lowering<'_> {
    /// Where weights are read from, and how they are laid out there.
    fn weights(&self, operand: Value) -> Option<(WeightSource, Layout)> {
        let dense = Layout::dense(&self.floats(operand)?);
        let Some(tensor) = self.cx.constant(operand) else { return Some((WeightSource::Operand(operand), dense)) };
        let layout = in_place(tensor).map_or(dense, |(_, layout)| layout.clone());
        Some((WeightSource::Constant(operand, tensor.clone()), layout))
    }

    fn linear(
        &self,
        gemm: Gemm,
        input: Value,
        weights: WeightSource,
        bias: Option<Value>,
        activation: Activation,
    ) -> Option<Vec<Node>> {
        self.node(Kernel::Linear(Box::new(Linear { gemm, input, weights, bias, residual: None })), activation)
    }
}
