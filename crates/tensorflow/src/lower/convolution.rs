//! Convolutions and pooling.

use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{
    Activation, Conv2D, Conv3D, DepthwiseConv2D, Pool2D, Pool3D, Pool3DKind, Term, TransposeConv, TransposeConv3D,
};

use super::call::{Call, known_int, known_ints};
use super::geometry::{Geometry, array};
use super::patches;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Conv" | "Conv2D" | "Conv3D" => |n| n.formula(conv),
    "DepthwiseConv2dNative" => |n| n.formula(depthwise),
    "Conv2DBackpropInput" | "Conv3DBackpropInputV2" => |n| n.formula(transpose_conv),
    "AvgPool" | "AvgPool3D" => |n| n.formula(|call| pool(call, Pool3DKind::Average)),
    "MaxPool" | "MaxPoolV2" | "MaxPool3D" => |n| n.formula(|call| pool(call, Pool3DKind::Max)),
};

fn conv(call: Call) -> OpResult<Term> {
    let ([input, filter], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    ensure!(call.attr_or("batch_dims", 1)? == 1, "it has several batch axes; reshape them into one");
    Ok(geometry.leave(convolve(&geometry, geometry.enter(input)?, filter)))
}

/// Convolves an input that has entered with a filter of `[..., inputs, outputs]`.
pub fn convolve<'f>(geometry: &Geometry, input: Term<'f>, filter: Term<'f>) -> Term<'f> {
    let (graph, input) = (input.graph, geometry.pad(input, None));
    let (bias, padding, activation) = (None, geometry.padding, Activation::None);
    let planar = |input: Term, filter: Term| {
        let (input, filter) = (input.value, filter.move_axis(-1, 0).value);
        let (stride, dilation) = (array(&geometry.stride), array(&geometry.dilation));
        graph.emit(Conv2D { input, filter, bias, stride, dilation, padding, activation })
    };
    match geometry.stride.len() {
        1 => planar(input.expand(1), filter.expand(0)).squeeze(1),
        2 => planar(input, filter),
        _ => {
            let (stride, dilation) = (array(&geometry.stride), array(&geometry.dilation));
            graph.emit(Conv3D { input: input.value, filter: filter.value, bias, stride, dilation, padding, activation })
        }
    }
}

fn depthwise(call: Call) -> OpResult<Term> {
    let ([input, filter], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    let conv = DepthwiseConv2D {
        input: geometry.pad(geometry.enter(input)?, None).value,
        filter: filter.merge(2..4).expand(0).value,
        bias: None,
        stride: array(&geometry.stride),
        dilation: array(&geometry.dilation),
        padding: geometry.padding,
        multiplier: known_int(filter.size(3), "depth multiplier")?,
        activation: Activation::None,
    };
    Ok(geometry.leave(call.graph.emit(conv)))
}

fn transpose_conv(call: Call) -> OpResult<Term> {
    let ([sizes, mut filter, input], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    let (graph, input, axes) = (call.graph, geometry.enter(input)?, geometry.stride.len());
    let sizes = match sizes.entries()? {
        spatial if spatial.len() == axes => [&[input.size(0)], &spatial[..], &[filter.size(-2)]].concat(),
        all => geometry.last_channels(&all, "sizes")?,
    };
    let is_grouped = sizes[axes + 1].ne(filter.size(-2)).known().is_some_and(|differs| differs.to_bools()[0]);
    if is_grouped {
        return Ok(geometry.leave(patches::transposed_convolution(&geometry, &sizes, filter, input)?));
    }
    for (axis, &dilation) in geometry.dilation.iter().enumerate() {
        filter = filter.spread(axis, i64::from(dilation) - 1, 0.0);
    }
    // The result is as large as the padded input of the forward convolution, and loses its padding afterwards.
    let (mut padded, mut begin) = (sizes.clone(), vec![graph.int(0); axes + 2]);
    for (axis, &[before, after]) in geometry.explicit.iter().flatten().enumerate() {
        padded[axis + 1] = sizes[axis + 1] + (before + after) as f64;
        begin[axis + 1] = graph.int(before);
    }
    let (output_shape, input) = (graph.vector(&padded).value, input.value);
    let (bias, padding, activation) = (None, geometry.padding, Activation::None);
    let result = if axes == 2 {
        let (filter, stride) = (filter.move_axis(2, 0).value, array(&geometry.stride));
        graph.emit(TransposeConv { output_shape, filter, input, bias, stride, padding, activation })
    } else {
        let (filter, stride, dilation) = (filter.value, array(&geometry.stride), [1; 3]);
        graph.emit(TransposeConv3D { output_shape, filter, input, bias, stride, dilation, padding, activation })
    };
    Ok(geometry.leave(if geometry.explicit.is_some() { result.crop(&begin, &sizes) } else { result }))
}

/// The geometry and the window of a pooling op, which has them as attributes, or as operands after its `tensors`.
pub fn pooling_window(call: Call, tensors: usize) -> OpResult<(Geometry, Vec<i32>)> {
    let (sizes, strides) = match (call.operand(tensors), call.operand(tensors + 1)) {
        (Some(sizes), Some(strides)) => (known_ints(sizes, "window")?, known_ints(strides, "strides")?),
        _ => (call.attr("ksize")?, call.attr("strides")?),
    };
    let geometry = Geometry::with_strides(call.attrs, &strides)?;
    let window = geometry.spatial(&sizes, "window sizes")?;
    Ok((geometry, window))
}

fn pool(call: Call, kind: Pool3DKind) -> OpResult<Term> {
    let ([given], (geometry, window)) = (call.leading()?, pooling_window(call, 1)?);
    // Small integers are exact as floats.
    let is_small = given.dtype()?.is_integer() && given.dtype()?.width() <= 2;
    let input = geometry.enter(if is_small { given.to_real() } else { given })?;
    let (input, padding) = (geometry.pad(input, Some(input.number(f64::NEG_INFINITY))).value, geometry.padding);
    let pooled = if window.len() == 3 {
        call.graph.emit(Pool3D { kind, input, size: array(&window), stride: array(&geometry.stride), padding })
    } else {
        let (size, stride) = (array(&window), array(&geometry.stride));
        call.graph.emit(Pool2D { kind: kind.planar(), input, size, stride, padding, activation: Activation::None })
    };
    Ok(geometry.leave(pooled).cast_like(given))
}
