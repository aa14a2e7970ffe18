//! Convolutions and matrix products, with the channels last.
//!
//! A quantized one sums in 32 bits, adds its bias there, and is then rescaled, as upstream's quantizer writes it. One
//! with only its weights quantized is StableHLO's hybrid op.

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Attribute, DType, ElementType, OpResult, QuantType, Tensor, TensorType, Value};
use tensmith_ops::*;

use super::arrange::reversed;
use super::writer::{Attrs, Writer, int, padding, sizes};
use super::{Form, forms};
use crate::attributes::{ConvAxes, DotAxes, array};

pub const FORMS: &[Form] =
    forms![conv, depthwise, conv_3d, transpose_conv, transpose_conv_3d, fully_connected, batch_matmul;];

/// What the products share. The input and the weights are raised, and the bias is not yet.
struct Product {
    input: Value,
    weights: Value,
    /// Which axes of the weights are the outputs, the spatial ones, and the inputs.
    layout: Vec<usize>,
    bias: Option<Value>,
    activation: Activation,
}

/// The values of the core module that a product reads, and what it applies.
type Parts = (Value, Value, Option<Value>, Activation);

impl Product {
    /// Constant weights get their outputs last, as upstream's passes expect. Those of a transpose are `mirrored`.
    fn new(
        w: &mut Writer,
        (input, weights, bias, activation): Parts,
        layout: &[usize],
        mirrored: bool,
    ) -> OpResult<Self> {
        let (input, last) = (w.value(input), layout.len() - 1);
        let flipped = if mirrored { &layout[1..last] } else { &[] };
        let Some(stored) = w.core.constant(weights) else {
            let weights = if mirrored { reversed(w, w.value(weights), flipped.to_vec()) } else { w.value(weights) };
            return Ok(Self { input, weights, layout: layout.into(), bias, activation });
        };
        let flip =
            |tensor: Tensor, &axis: &usize| tensor.sliced(axis, tensor.shape()[axis] - 1, tensor.shape()[axis], -1);
        let order = [&layout[1..], &layout[..1]].concat();
        let element = match w.facts().element(weights)? {
            ElementType::Quantized(quant) => {
                let axis = quant.axis.and_then(|axis| order.iter().position(|&own| own == axis));
                ElementType::Quantized(QuantType { axis, ..QuantType::clone(&quant) }.into())
            }
            plain => plain,
        };
        let weights = w.constant(flipped.iter().fold(stored.clone(), flip).permuted(&order), element);
        Ok(Self { input, weights, layout: [last].into_iter().chain(0..last).collect(), bias, activation })
    }

    fn emit(self, w: &mut Writer, name: &str, attrs: Attrs) -> OpResult<Value> {
        let (result, scale) = (w.result(), w.ty(self.input).element.quantized().map(|quant| quant.scales[0]));
        let (shape, weights) = (sizes(&result), w.ty(self.weights).element);
        // The type of the sums, for a tensor that has the channels at an axis.
        let sums_along = |axis: usize| match scale.zip(weights.quantized()) {
            Some((scale, weights)) => {
                let scales: Vec<f64> = weights.scales.iter().map(|own| own * scale).collect();
                ElementType::Quantized(
                    QuantType::new(DType::I32, weights.axis.map(|_| axis), scales.clone(), vec![0; scales.len()])
                        .into(),
                )
            }
            None => result.element.clone(),
        };
        let ty = TensorType::new(sums_along(shape.len() - 1), &shape[..]);
        let mut sums = w.emit(name, &[self.input, self.weights], attrs, ty.clone());
        if let Some(bias) = self.bias {
            let bias = match (sums_along(0), w.core.constant(bias)) {
                (ElementType::Quantized(quant), Some(stored)) => {
                    let levels = rescaled(stored, &w.facts().element(bias)?, &quant);
                    w.constant(levels, ElementType::Quantized(quant))
                }
                _ => w.reshape(w.value(bias), &shape[shape.len() - 1..]),
            };
            let bias = w.emit("broadcast_in_dim", &[bias], &[("broadcast_dimensions", array([shape.len() - 1]))], ty);
            sums = w.map("add", &[sums, bias]);
        }
        let value = if scale.is_some() { w.emit("uniform_quantize", &[sums], &[], result) } else { sums };
        clamped(w, value, self.activation)
    }
}

/// A bias in the steps of the sums that it is added to, which are nearly always its own.
fn rescaled(bias: &Tensor, element: &ElementType, sums: &QuantType) -> Tensor {
    let own = element.quantized().map_or(&[1.0][..], |quant| &quant.scales);
    let ratios = own.iter().cycle().zip(sums.scales.iter().cycle()).map(|(own, wanted)| own / wanted);
    let levels = bias
        .to_reals()
        .into_iter()
        .zip(ratios)
        .map(|(level, ratio)| (level * ratio).round().clamp(i32::MIN.into(), i32::MAX.into()));
    Tensor::from_reals(DType::I32, &[bias.count()], levels)
}

/// The activation of a quantized op, unless its type has no other numbers anyway.
fn clamped(w: &mut Writer, value: Value, activation: Activation) -> OpResult<Value> {
    let (ty, (least, greatest)) =
        (w.scalar_type(value), activation.range().expect("legalization splits off the others"));
    let ends = |ends: [f64; 2]| stored(&Tensor::vector(ends.map(|end| end as f32)), &ty.element);
    if ends([least, greatest])? == ends([f64::NEG_INFINITY, f64::INFINITY])? {
        return Ok(value);
    }
    let (least, greatest) = (w.splat(least, &ty)?, w.splat(greatest, &ty)?);
    Ok(w.emit("clamp", &[least, value, greatest], &[], w.ty(value)))
}

fn convolution(w: &mut Writer, product: Product, window: Attrs) -> OpResult<Value> {
    let (filter, rank) = (product.layout.clone(), product.layout.len());
    let groups = w.sizes(product.input)[rank - 1] / w.sizes(product.weights)[filter[rank - 1]].max(1);
    let axes = ConvAxes { input: (0..rank).collect(), filter, output: (0..rank).collect() }.to_attribute();
    let attrs = [("dimension_numbers", axes), ("feature_group_count", int(groups)), ("batch_group_count", int(1))];
    product.emit(w, "convolution", &[&attrs, window].concat())
}

/// Every list is spelt out, since upstream's passes read some without their defaults.
fn window_attrs(windows: &[Window], ends: Vec<[i64; 2]>, is_transposed: bool) -> [(&'static str, Attribute); 4] {
    let (steps, ones) = (array(windows.iter().map(|window| window.stride)), array(vec![1; windows.len()]));
    let (strides, spacings) = if is_transposed { (ones, steps) } else { (steps, ones) };
    let dilations = array(windows.iter().map(|window| window.dilation));
    [("padding", padding(ends)), ("window_strides", strides), ("lhs_dilation", spacings), ("rhs_dilation", dilations)]
}

fn forward(w: &mut Writer, parts: Parts, layout: &[usize], windows: &[Window]) -> OpResult<Value> {
    let product = Product::new(w, parts, layout, false)?;
    let ends = windows
        .iter()
        .zip(&w.sizes(product.input)[1..])
        .map(|(window, &size)| window.overhang(size as i64).into())
        .collect();
    convolution(w, product, &window_attrs(windows, ends, false))
}

/// The mirrored filter moves over the input, which is spaced out by the stride.
fn transposed(w: &mut Writer, parts: Parts, layout: &[usize], windows: &[Window]) -> OpResult<Value> {
    let product = Product::new(w, parts, layout, true)?;
    let (inputs, outputs) = (w.sizes(product.input), sizes(&w.result()));
    let ends = (1..).zip(windows).map(|(axis, window)| {
        let (size, spaced) = (outputs[axis] as i64, (inputs[axis] as i64 - 1) * window.stride + 1);
        let before = window.extent() - 1 - window.overhang(size).0;
        [before, size + window.extent() - 1 - spaced - before]
    });
    convolution(w, product, &window_attrs(windows, ends.collect(), true))
}

fn conv(w: &mut Writer, op: Conv2D) -> OpResult<Value> {
    forward(w, (op.input, op.filter, op.bias, op.activation), &[0, 1, 2, 3], &op.windows(&w.facts())?)
}

fn depthwise(w: &mut Writer, op: DepthwiseConv2D) -> OpResult<Value> {
    forward(w, (op.input, op.filter, op.bias, op.activation), &[3, 1, 2, 0], &op.windows(&w.facts())?)
}

fn conv_3d(w: &mut Writer, op: Conv3D) -> OpResult<Value> {
    forward(w, (op.input, op.filter, op.bias, op.activation), &[4, 0, 1, 2, 3], &op.windows(&w.facts())?)
}

fn transpose_conv(w: &mut Writer, op: TransposeConv) -> OpResult<Value> {
    transposed(w, (op.input, op.filter, op.bias, op.activation), &[0, 1, 2, 3], &op.windows(&w.facts())?)
}

fn transpose_conv_3d(w: &mut Writer, op: TransposeConv3D) -> OpResult<Value> {
    transposed(w, (op.input, op.filter, op.bias, op.activation), &[3, 0, 1, 2, 4], &op.windows(&w.facts())?)
}

fn fully_connected(w: &mut Writer, op: FullyConnected) -> OpResult<Value> {
    let (mut product, mut rows) =
        (Product::new(w, (op.input, op.weights, op.bias, op.activation), &[0, 1], false)?, sizes(&w.result()));
    let (last, depth) = (rows.len() - 1, product.layout[1]);
    rows[last] = w.sizes(product.weights)[depth];
    product.input = w.reshape(product.input, &rows);
    let axes = DotAxes { contracted: [vec![last], vec![depth]], ..Default::default() };
    product.emit(w, "dot_general", &[("dot_dimension_numbers", axes.to_attribute())])
}

fn batch_matmul(w: &mut Writer, op: BatchMatMul) -> OpResult<Value> {
    let result = sizes(&w.result());
    let batch = &result[..result.len() - 2];
    let operands = [op.lhs, op.rhs].map(|operand| {
        let own = w.sizes(w.value(operand));
        w.broadcast(w.value(operand), &[batch, &own[own.len() - 2..]].concat())
    });
    let contracted = [!op.transpose_lhs, op.transpose_rhs].map(|is_last| vec![batch.len() + usize::from(is_last)]);
    let axes = DotAxes { batch: [(); 2].map(|()| (0..batch.len()).collect()), contracted };
    Ok(w.emit("dot_general", &operands, &[("dot_dimension_numbers", axes.to_attribute())], w.result()))
}
