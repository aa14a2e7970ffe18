//! Convolutions and pooling.

use tensmith_ir::{OpResult, ensure};
use tensmith_ops::{Pool3DKind, Term};

use super::call::{Call, known_ints};
use super::geometry::Geometry;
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
    let input = geometry.pad(geometry.enter(input)?, None);
    Ok(geometry.leave(geometry.sweep.convolve(input, filter, None)))
}

fn depthwise(call: Call) -> OpResult<Term> {
    let ([input, filter], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    let input = geometry.pad(geometry.enter(input)?, None);
    Ok(geometry.leave(geometry.sweep.convolve_each_channel(input, filter, None)?))
}

fn transpose_conv(call: Call) -> OpResult<Term> {
    let ([sizes, filter, input], geometry) = (call.inputs()?, Geometry::of(call.attrs)?);
    let (graph, input, axes) = (call.graph, geometry.enter(input)?, geometry.sweep.rank());
    let sizes = match sizes.entries()? {
        spatial if spatial.len() == axes => [&[input.size(0)], &spatial[..], &[filter.size(-2)]].concat(),
        all => geometry.last_channels(&all, "sizes")?,
    };
    let is_grouped = sizes[axes + 1].ne(filter.size(-2)).known_bool() == Some(true);
    if is_grouped {
        return Ok(geometry.leave(patches::transposed_convolution(&geometry, &sizes, filter, input)?));
    }

    // The result is as large as the padded input of the forward convolution, and loses its padding afterwards.
    let (mut padded, mut begin) = (sizes.clone(), vec![graph.int(0); axes + 2]);
    for (axis, &[before, after]) in geometry.explicit.iter().flatten().enumerate() {
        padded[axis + 1] = sizes[axis + 1] + (before + after) as f64;
        begin[axis + 1] = graph.int(before);
    }
    let result = geometry.sweep.convolve_transposed(input, filter, None, &padded);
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
    let (dtype, input) = (given.dtype()?, geometry.enter(given)?);
    if kind == Pool3DKind::Max && dtype.is_integer() && dtype.width() > 2 {
        return Ok(geometry.leave(patches::max_pool_of_integers(&geometry, &window, input)?));
    }
    // Smaller integers are exact as floats.
    let input = if dtype.is_integer() && dtype.width() <= 2 { input.to_real() } else { input };
    let padded = geometry.pad(input, Some(input.number(f64::NEG_INFINITY)));
    Ok(geometry.leave(geometry.sweep.pool(kind, padded, &window)).cast_like(given))
}
