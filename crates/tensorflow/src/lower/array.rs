//! Ops that describe, make and move tensors.

use tensmith_ir::{DType, Dim, OpResult, Shape, Tensor, Value, Values, ensure, op_error};
use tensmith_ops::{
    BatchToSpace, BroadcastTo, DepthShuffle, DepthShuffleKind, Emit, ExpandDims, Fill, Gather, GatherNd, MirrorPad,
    OneHot, Pad, PadKind, Random, RandomKind, Range, Reshape, Reverse, ShapeOf, Slice, SpaceToBatch, Split, SplitV,
    Squeeze, StridedSlice, Tile, Transpose, Unpack,
};

use super::convolution::Geometry;
use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Const" => |n| n.attr("value").map(|value| n.builder().constant(value)),
    "Shape" | "ShapeN" => shapes,
    "Rank" => |n| n.rank(n.input()?).map(|rank| n.int(rank as i32)),
    "Size" => size,
    "Fill" => |n| n.inputs().and_then(|[shape, value]| n.emit(Fill { shape, value })),
    "ZerosLike" => |n| filled_like(n, 0.0),
    "OnesLike" => |n| filled_like(n, 1.0),
    "Range" => |n| n.inputs().and_then(|[start, limit, step]| n.emit(Range { start, limit, step })),
    "RandomUniform" => |n| random(n, RandomKind::Uniform),
    "RandomStandardNormal" => |n| random(n, RandomKind::Normal),

    "Reshape" => |n| n.inputs().and_then(|[input, shape]| n.emit(Reshape { input, shape })),
    "ExpandDims" => |n| n.inputs().and_then(|[input, axis]| n.emit(ExpandDims { input, axis })),
    "Squeeze" => squeeze,
    "Transpose" => |n| n.inputs().and_then(|[input, order]| n.emit(Transpose { input, order })),
    "ReverseV2" => |n| n.inputs().and_then(|[input, axes]| n.emit(Reverse { input, axes })),
    "BroadcastTo" => |n| n.inputs().and_then(|[input, shape]| n.emit(BroadcastTo { input, shape })),
    "Tile" => |n| n.inputs().and_then(|[input, multiples]| n.emit(Tile { input, multiples })),

    "Concat" => |n| concat(n, 0),
    "ConcatV2" => |n| concat(n, n.operands.len().saturating_sub(1)),
    "Pack" => pack,
    "Unpack" => unpack,
    "Split" => split,
    "SplitV" => split_unevenly,
    "Pad" | "PadV2" => pad,
    "MirrorPad" => mirror_pad,
    "Slice" => |n| n.inputs().and_then(|[input, begin, size]| n.emit(Slice { input, begin, size })),
    "StridedSlice" => strided_slice,

    "Gather" | "GatherV2" => gather,
    "GatherNd" => |n| n.inputs().and_then(|[input, indices]| n.emit(GatherNd { input, indices })),
    "OneHot" => one_hot,
    "Select" => select_rows,
    "SelectV2" => |n| n.inputs().and_then(|[condition, on_true, on_false]| n.select(condition, on_true, on_false)),

    "SpaceToDepth" => |n| depth_shuffle(n, DepthShuffleKind::ToDepth),
    "DepthToSpace" => |n| depth_shuffle(n, DepthShuffleKind::ToSpace),
    "SpaceToBatchND" => |n| n.inputs().and_then(|[input, block, amounts]| n.emit(SpaceToBatch { input, block, amounts })),
    "BatchToSpaceND" => |n| n.inputs().and_then(|[input, block, crops]| n.emit(BatchToSpace { input, block, crops })),
};

fn shapes(n: &mut Node) -> OpResult<Values> {
    let index = n.attr_or("out_type", DType::I32)?;
    n.operands.clone().into_iter().map(|input| n.emit(ShapeOf { input, index: index.into() })).collect()
}

fn size(n: &mut Node) -> OpResult<Value> {
    let (input, index) = (n.input()?, n.attr_or("out_type", DType::I32)?);
    let axes = 0..n.rank(input)?;
    let size = n.size_of(input, axes)?;
    n.cast(size, index)
}

fn filled_like(n: &mut Node, number: f64) -> OpResult<Value> {
    let (input, dtype) = (n.input()?, n.dtype(n.input()?)?);
    let value =
        if number == 0.0 { n.builder().constant(Tensor::zeros(dtype, &[])) } else { n.scalar_like(input, number)? };
    let shape = n.shape_of(input)?;
    n.emit(Fill { shape, value })
}

fn random(n: &mut Node, kind: RandomKind) -> OpResult<Value> {
    let (shape, seed, seed2, dtype) = (n.input()?, n.attr_or("seed", 0)?, n.attr_or("seed2", 0)?, n.attr("dtype")?);
    let drawn = n.emit(Random { kind, shape, seed, seed2 })?;
    n.cast(drawn, dtype)
}

fn squeeze(n: &mut Node) -> OpResult<Value> {
    let (input, axes): (_, Vec<i64>) = (n.input()?, n.attr_or("squeeze_dims", Vec::new())?);
    let is_decided = !axes.is_empty() || n.shape(input)?.is_fixed();
    ensure!(is_decided, "the rank of its result depends on an open size; give `tf.squeeze` its axes, or fix the size");
    n.emit(Squeeze { input, axes })
}

fn concat(n: &mut Node, axis_operand: usize) -> OpResult<Value> {
    let mut parts = n.operands.clone();
    ensure!(parts.len() > 1, "it has nothing to join");
    let axis = n.known_int(parts.remove(axis_operand), "axis")?;
    n.concat(parts, axis)
}

fn pack(n: &mut Node) -> OpResult<Value> {
    let (parts, axis) = (n.operands.clone(), n.attr_or("axis", 0)?);
    n.pack(parts, axis)
}

fn unpack(n: &mut Node) -> OpResult<Values> {
    let (input, axis, count) = (n.input()?, n.attr_or("axis", 0)?, n.attr("num")?);
    // Sizes that are taken one by one stay known where they were.
    if n.facts().dims(input) == Ok([Dim::Fixed(i64::from(count))]) && n.facts().sizes(input).is_ok() {
        return (0..count).map(|index| n.index(input, index.into())).collect();
    }
    n.emit_all(Unpack { input, axis, count })
}

fn split(n: &mut Node) -> OpResult<Values> {
    let ([axis, input], count) = (n.inputs()?, n.attr("num_split")?);
    n.emit_all(Split { axis, input, count })
}

fn split_unevenly(n: &mut Node) -> OpResult<Values> {
    let ([input, sizes, axis], count) = (n.inputs()?, n.attr("num_split")?);
    n.emit_all(SplitV { input, sizes, axis, count })
}

fn pad(n: &mut Node) -> OpResult<Value> {
    match n.operands[..] {
        [input, amounts, value] => n.emit(Pad { kind: PadKind::Value, input, amounts, value: Some(value) }),
        _ => n.inputs().and_then(|[input, amounts]| n.emit(Pad { kind: PadKind::Zeros, input, amounts, value: None })),
    }
}

fn mirror_pad(n: &mut Node) -> OpResult<Value> {
    let ([input, amounts], mode) = (n.inputs()?, n.attr("mode")?);
    n.emit(MirrorPad { input, amounts, mode })
}

fn strided_slice(n: &mut Node) -> OpResult<Value> {
    let [input, begin, end, strides] = n.inputs()?;
    let slice = StridedSlice {
        begin_mask: n.attr_or("begin_mask", 0)?,
        end_mask: n.attr_or("end_mask", 0)?,
        ellipsis_mask: n.attr_or("ellipsis_mask", 0)?,
        new_axis_mask: n.attr_or("new_axis_mask", 0)?,
        shrink_axis_mask: n.attr_or("shrink_axis_mask", 0)?,
        ..StridedSlice::new(input, begin, end, strides)
    };
    n.emit(slice)
}

fn gather(n: &mut Node) -> OpResult<Value> {
    let (input, indices, axis) = match n.operands[..] {
        [input, indices, axis] => (input, indices, n.known_int(axis, "axis")?),
        [input, indices] => (input, indices, 0),
        _ => return Err(op_error!("it has {} operands", n.operands.len())),
    };
    let batch_dims = n.attr_or("batch_dims", 0)?;
    n.emit(Gather { input, indices, axis, batch_dims })
}

fn one_hot(n: &mut Node) -> OpResult<Value> {
    let ([indices, depth, on, off], axis) = (n.inputs()?, n.attr_or("axis", -1)?);
    n.emit(OneHot { indices, depth, on, off, axis })
}

/// The older select, in which a vector of conditions runs along the first axis.
fn select_rows(n: &mut Node) -> OpResult<Value> {
    let [mut condition, on_true, on_false] = n.inputs()?;
    if let (Ok([rows]), rank @ 2..) = (n.facts().dims(condition), n.rank(on_true)?) {
        condition = n.reshape(condition, &Shape::scalar().padded_to(rank).with(0, rows))?;
    }
    n.select(condition, on_true, on_false)
}

fn depth_shuffle(n: &mut Node, kind: DepthShuffleKind) -> OpResult<Value> {
    let (input, block, format) = (n.input()?, n.attr("block_size")?, Geometry::<2>::unwindowed(n)?);
    let input = format.channels_last(n, input)?;
    let result = n.emit(DepthShuffle { kind, input, block })?;
    format.leave(n, result)
}
