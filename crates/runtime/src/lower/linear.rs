//! Convolutions and matrix products.

use tensmith_ir::{DType, ElementType, Layout, Module, OpId, Value};
use tensmith_kernels::{
    self as kernels, Axis, Conv, Form, Gemm, Input, IntegerProduct, Integers, MatMul, NibbleProduct, Storage, Window,
};
use tensmith_ops::{
    Activation, BatchMatMul, Conv2D, DepthwiseConv2D, FullyConnected, Levels, TransposeConv, rounds_each_pixel,
};

use super::Lowering;
use super::quantized::storage_of;
use crate::linear::{Linear, Product, Rescaling, WeightSource, in_place};
use crate::node::{Kernel, Node};

pub(super) fn conv(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: Conv2D = lowering.view()?;
    let window = Lowering::window(op.windows(&lowering.cx).ok()?, lowering.dims(op.input)?, lowering.result_shape())?;
    let (weights, layout) = lowering.weights(op.filter)?;
    let (filters, groups) = (layout.shape[0], window.channels / layout.shape[3]);
    let filter_strides @ [by_filter, _, _, by_channel] = strides(&layout)?;
    let is_hybrid = lowering.is_float(op.input) && !lowering.is_float(op.filter);
    let gemm = if is_hybrid && rounds_each_pixel(&lowering.cx, lowering.op) {
        product_of_rows(
            window.batch * window.y.input * window.x.input,
            [filters, window.channels],
            [by_filter, by_channel],
        )
    } else {
        Gemm::Conv(Conv { window, filters, groups, filter_strides })
    };
    lowering.linear(Form::Gemm(gemm), [op.input, op.filter], weights, op.bias, op.activation)
}

pub(super) fn depthwise(lowering: &Lowering) -> Option<Vec<Node>> {
    let op @ DepthwiseConv2D { input, filter, bias, .. } = &lowering.view()?;
    let window = Lowering::window(op.windows(&lowering.cx).ok()?, lowering.dims(*input)?, lowering.result_shape())?;
    if lowering.is_float(*filter) {
        let kernel = Kernel::Depthwise { window, input: *input, filter: *filter, bias: *bias };
        return lowering.float_node(kernel, op.activation);
    }
    let form = Form::Depthwise { window, multiplier: lowering.result_shape()[3] / window.channels };
    // The kernel packs a dense filter, which a register can always be made to hold.
    let (weights, layout) = lowering.weights(*filter)?;
    let weights = if layout.is_dense() { weights } else { WeightSource::Operand(*filter) };
    lowering.linear(form, [*input, *filter], weights, *bias, op.activation)
}

pub(super) fn transpose_conv(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: TransposeConv = lowering.view()?;
    let (input, result) = (lowering.dims::<4>(op.input)?, lowering.result_shape().try_into().ok()?);
    let forward = Lowering::window(op.windows(&lowering.cx).ok()?, result, &input)?;
    let [y, x] = [forward.y, forward.x].map(|axis| Axis { input: axis.output, output: axis.input, ..axis });
    let window = Some(Window { y, x, channels: input[3], ..forward }).filter(|_| y.is_valid() && x.is_valid())?;
    let (weights, layout) = lowering.weights(op.filter)?;
    let gemm = Gemm::TransposeConv(Conv { window, filters: result[3], groups: 1, filter_strides: strides(&layout)? });
    lowering.linear(Form::Gemm(gemm), [op.input, op.filter], weights, op.bias, op.activation)
}

pub(super) fn fully_connected(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: FullyConnected = lowering.view()?;
    let (weights, layout) = lowering.weights(op.weights)?;
    let shape @ [_, depth] = lowering.dims(op.weights)?;
    let gemm = product_of_rows(lowering.shape(op.input)?.iter().product::<usize>() / depth, shape, strides(&layout)?);
    lowering.linear(Form::Gemm(gemm), [op.input, op.weights], weights, op.bias, op.activation)
}

/// Floats times weights of four bits. With a scale for each column, those make plain sums, which are as quick if many
/// rows share the time that fetching wider weights takes.
pub(super) fn nibbles(lowering: &Lowering) -> Option<Vec<Node>> {
    const FEW_ROWS: usize = 8;
    let FullyConnected { input, weights: operand, bias, activation, .. } = lowering.view()?;
    let Ok(ElementType::Quantized(quant)) = lowering.cx.element(operand) else { return None };
    let shape @ [_, depth] = lowering.dims(operand)?;
    let rows = lowering.shape(input)?.iter().product::<usize>() / depth;
    let (weights, _) = lowering.weights(operand).filter(|(_, layout)| layout.is_dense())?;
    let fits = lowering.dtype(operand) == DType::I4
        && (rows <= FEW_ROWS || quant.blocks.is_some())
        && quant.axis.is_none_or(|axis| axis == 0)
        && quant.zero_points.iter().all(|&zero_point| zero_point == 0)
        && bias.into_iter().chain([input, lowering.result()]).all(|value| lowering.is_float(value));
    let (run, levels) = (quant.run_length(&shape).filter(|_| fits)?, input_levels(lowering.cx.module(), lowering.op));
    let product = Product::Nibbles(NibbleProduct::new(rows, shape, run, levels)?, quant);
    let linear = Linear { product, input, weights, bias, residual: None };
    lowering.activated_node(Kernel::Linear(Box::new(linear)), activation)
}

/// The product of dense rows and dense weights of `[columns, depth]`.
pub(crate) fn dense_product(rows: usize, depth: usize, columns: usize) -> Gemm {
    product_of_rows(rows, [columns, depth], [depth, 1])
}

/// The product of dense rows and weights of this shape and these strides.
fn product_of_rows(rows: usize, [columns, depth]: [usize; 2], [by_column, by_depth]: [usize; 2]) -> Gemm {
    let (input_strides, weight_strides) = ([0, 0, depth, 1], [0, 0, by_depth, by_column]);
    Gemm::MatMul(MatMul { batch: [1, 1], rows, depth, columns, input_strides, weight_strides })
}

/// Declines operands whose batch axes broadcast in a way that two strides cannot say.
pub(super) fn batch_matmul(lowering: &Lowering) -> Option<Vec<Node>> {
    let op: BatchMatMul = lowering.view()?;
    let &[ref batch_axes @ .., rows, columns] = lowering.result_shape() else { return None };
    let (lhs, (weights, rhs)) = (Layout::dense(&lowering.shape(op.lhs)?), lowering.weights(op.rhs)?);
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
    lowering.linear(Form::Gemm(Gemm::MatMul(matmul)), [op.lhs, op.rhs], weights, None, Activation::None)
}

/// The levels to which an op with quantized weights rounds its floats.
pub(crate) fn input_levels(module: &Module, op: OpId) -> kernels::Levels {
    match Levels::of(module, op) {
        Levels::Symmetric => kernels::Levels::Symmetric,
        Levels::Asymmetric => kernels::Levels::Asymmetric,
    }
}

fn strides<const N: usize>(layout: &Layout) -> Option<[usize; N]> {
    layout.strides.iter().map(|&stride| usize::try_from(stride).ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Lowering<'_> {
    /// Where weights are read from, and how they are laid out there.
    fn weights(&self, operand: Value) -> Option<(WeightSource, Layout)> {
        let dense = Layout::dense(&self.shape(operand)?);
        let Some(tensor) = self.cx.constant(operand).filter(|_| !self.widens) else {
            return Some((WeightSource::Operand(operand), dense));
        };
        let layout = in_place(tensor).map_or(dense, |(_, layout)| layout.clone());
        Some((WeightSource::Constant(operand, tensor.clone()), layout))
    }

    fn linear(
        &self,
        form: Form,
        [input, filter]: [Value; 2],
        weights: WeightSource,
        bias: Option<Value>,
        activation: Activation,
    ) -> Option<Vec<Node>> {
        let kernel = |product, bias| Kernel::Linear(Box::new(Linear { product, input, weights, bias, residual: None }));
        if let (Form::Gemm(gemm), true) = (form, self.is_float(filter)) {
            self.float_node(kernel(Product::Floats(gemm), bias), activation)
        } else if self.is_float(self.result()) {
            let product =
                self.hybrid(form, filter).filter(|_| bias.into_iter().chain([input]).all(|it| self.is_float(it)))?;
            self.activated_node(kernel(product, bias), activation)
        } else {
            Some(self.bare_node(kernel(self.quantized(form, [input, filter], bias, activation)?, None)))
        }
    }

    /// The product of quantized numbers. Its bias must be known.
    fn quantized(
        &self,
        form: Form,
        [input, filter]: [Value; 2],
        bias: Option<Value>,
        activation: Activation,
    ) -> Option<Product> {
        let (from, to) = (self.format(input)?, self.clamped_format(self.result(), activation)?);
        // LiteRT takes the scales of a batch matmul's weights for zero if there are several.
        let is_misread = self.view::<BatchMatMul>().is_some() && self.quant(filter)?.axis.is_some();
        let integers = Input::Stored(Integers { storage: from.storage, zero_point: from.zero_point });
        let (product, scales) = self.integer_product(form, integers, filter).filter(|_| !is_misread)?;
        let input_scale = self.quant(input)?.scales[0];
        let scales: Vec<f32> = scales.map(|scale| (input_scale * scale) as f32 / to.scale).collect();
        let bias = bias.map_or(Some(vec![0; scales.len()]), |bias| self.cx.ints(bias))?;
        (bias.len() == scales.len())
            .then(|| Product::Integers(product.into(), Rescaling::new(&product, bias, scales, Some(to))))
    }

    /// The product of floats and quantized weights.
    fn hybrid(&self, form: Form, filter: Value) -> Option<Product> {
        let input = Input::Rounded(input_levels(self.cx.module(), self.op));
        let is_signed = storage_of(self.dtype(filter)) == Some(Storage::I8);
        let (product, scales) = self.integer_product(form, input, filter).filter(|_| is_signed)?;
        let (bias, scales) = (vec![0; product.columns()], scales.map(|scale| scale as f32).collect());
        Some(Product::Integers(product.into(), Rescaling::new(&product, bias, scales, None)))
    }

    /// With the scale of each column's weights. Those must share their zero point.
    fn integer_product(
        &self,
        form: Form,
        input: Input,
        filter: Value,
    ) -> Option<(IntegerProduct, impl Iterator<Item = f64>)> {
        let (quant, shape) = (self.quant(filter)?, self.shape(filter)?);
        let column_axis = match (form, self.view::<BatchMatMul>()) {
            (Form::Depthwise { .. }, _) => 3,
            (_, Some(op)) => shape.len() - 1 - usize::from(op.transpose_rhs),
            _ => 0,
        };
        let fits = quant.axis.is_none_or(|axis| axis == column_axis) && quant.blocks.is_none();
        let zero_point = *quant.run_length(&shape).and(quant.zero_points.first()).filter(|_| fits)?;
        let zero_point =
            quant.zero_points.iter().all(|&each| each == zero_point).then(|| zero_point.try_into().ok())??;
        let product = IntegerProduct::new(form, input, Integers { storage: storage_of(quant.storage)?, zero_point })?;
        Some((product, quant.scales.iter().copied().cycle().take(product.columns())))
    }
}
