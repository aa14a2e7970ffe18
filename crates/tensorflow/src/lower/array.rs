//! Ops that describe, make and move tensors.

use tensmith_ir::{DType, Dim, OpResult, Shape, Tensor, Value, Values, ensure, op_error};
use tensmith_ops::{
    BatchToSpace, BroadcastShapes, BroadcastTo, DepthShuffle, DepthShuffleKind, Emit, ExpandDims, Fill, Gather,
    GatherNd, MirrorPad, OneHot, Pad, PadKind, Range, Reshape, Reverse, ReverseSequence, ShapeOf, Slice, SpaceToBatch,
    Split, SplitV, Squeeze, StridedSlice, Term, Tile, Transpose, Unpack,
};

use super::call::{Call, known_ints};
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
    "LinSpace" => |n| n.apply(evenly_spaced),
    "Empty" => |n| n.formula(|call| {
        call.inputs().and_then(|[shape]| Ok(call.graph.constant(Tensor::zeros(call.attr("dtype")?, &[])).fill(shape)))
    }),

    "Reshape" => |n| n.inputs().and_then(|[input, shape]| n.emit(Reshape { input, shape })),
    "ExpandDims" => |n| n.inputs().and_then(|[input, axis]| n.emit(ExpandDims { input, axis })),
    "Squeeze" => squeeze,
    "Transpose" => |n| n.inputs().and_then(|[input, order]| n.emit(Transpose { input, order })),
    "ReverseV2" => |n| n.inputs().and_then(|[input, axes]| n.emit(Reverse { input, axes })),
    "Reverse" => |n| n.apply(reverse_flagged),
    "ReverseSequence" => reverse_sequence,
    "Roll" => |n| n.formula(roll),
    "BroadcastArgs" => |n| n.inputs().and_then(|[lhs, rhs]| n.emit(BroadcastShapes { lhs, rhs })),
    "BroadcastTo" => |n| n.inputs().and_then(|[input, shape]| n.emit(BroadcastTo { input, shape })),
    "Tile" => |n| n.inputs().and_then(|[input, multiples]| n.emit(Tile { input, multiples })),

    "Concat" => |n| concat(n, 0),
    "ConcatV2" => |n| concat(n, n.operands.len().saturating_sub(1)),
    "ParallelConcat" => |n| n.formula(|call| Ok(call.graph.concat(&call.operands(), 0))),
    "Pack" => pack,
    "Unpack" => unpack,
    "Split" => split,
    "SplitV" => split_unevenly,
    "Pad" | "PadV2" => pad,
    "MirrorPad" => mirror_pad,
    "Slice" => |n| n.inputs().and_then(|[input, begin, size]| n.emit(Slice { input, begin, size })),
    "StridedSlice" => |n| n.formula(|call| call.leading().and_then(|[input]| sliced(call, input))),

    "Gather" | "GatherV2" => gather,
    "GatherNd" => gather_nd,
    "OneHot" => one_hot,
    "Select" => select_rows,
    "SelectV2" => |n| n.inputs().and_then(|[condition, on_true, on_false]| n.select(condition, on_true, on_false)),

    "SpaceToDepth" => |n| n.formula(|call| depth_shuffle(call, DepthShuffleKind::ToDepth)),
    "DepthToSpace" => |n| n.formula(|call| depth_shuffle(call, DepthShuffleKind::ToSpace)),
    "SpaceToBatch" => |n| {
        square_block(n).and_then(|[input, block, amounts]| n.emit(SpaceToBatch { input, block, amounts }))
    },
    "BatchToSpace" => |n| {
        square_block(n).and_then(|[input, block, crops]| n.emit(BatchToSpace { input, block, crops }))
    },
    "SpaceToBatchND" => |n| {
        n.inputs().and_then(|[input, block, amounts]| n.emit(SpaceToBatch { input, block, amounts }))
    },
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

/// The slice of `input` that the op's second to fourth operands and its masks describe.
pub fn sliced<'f>(call: Call<'f>, input: Term<'f>) -> OpResult<Term<'f>> {
    let [_, begin, end, strides] = call.leading()?;
    Ok(call.graph.emit(StridedSlice {
        begin_mask: call.attr_or("begin_mask", 0)?,
        end_mask: call.attr_or("end_mask", 0)?,
        ellipsis_mask: call.attr_or("ellipsis_mask", 0)?,
        new_axis_mask: call.attr_or("new_axis_mask", 0)?,
        shrink_axis_mask: call.attr_or("shrink_axis_mask", 0)?,
        ..StridedSlice::new(input.value, begin.value, end.value, strides.value)
    }))
}

fn roll(call: Call) -> OpResult<Term> {
    let [input, shifts, axes] = call.inputs()?;
    let shifts = known_ints(axes, "axes")?.into_iter().zip(shifts.entries()?);
    Ok(shifts.fold(input, |input, (axis, shift)| {
        let size = input.size(axis as i32);
        input.take(axis as i32, (size.iota() - shift).floor_mod(size.max(1.0)))
    }))
}

/// The older reversal, which has a flag for each axis.
fn reverse_flagged<'f>([input, flags]: [Term<'f>; 2]) -> OpResult<Term<'f>> {
    let flags = known_ints(flags.to_index(), "axes")?;
    Ok((0..flags.len()).filter(|&axis| flags[axis] != 0).fold(input, Term::reverse))
}

fn reverse_sequence(n: &mut Node) -> OpResult<Value> {
    let ([input, lengths], axis, batch_axis) = (n.inputs()?, n.attr("seq_dim")?, n.attr_or("batch_dim", 0)?);
    n.emit(ReverseSequence { input, lengths, axis, batch_axis })
}

fn evenly_spaced<'f>([first, last, count]: [Term<'f>; 3]) -> OpResult<Term<'f>> {
    let (index, steps) = (count.iota(), (count - 1.0).max(1.0));
    Ok(index.eq(steps).select(last, first + index.cast_like(first) * ((last - first) / steps.cast_like(first))))
}

fn gather_nd(n: &mut Node) -> OpResult<Value> {
    let [input, indices] = n.inputs()?;
    super::scatter::require_checked_indices(n.attrs())?;
    n.emit(GatherNd { input, indices })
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

fn depth_shuffle(call: Call, kind: DepthShuffleKind) -> OpResult<Term> {
    let ([input], block) = (call.inputs()?, call.attr("block_size")?);
    let channels = if call.is_channels_first()? { 1 } else { -1 };
    let input = input.move_axis(channels, -1).value;
    Ok(call.graph.emit(DepthShuffle { kind, input, block }).move_axis(-1, channels))
}

/// The operands of an older op with one block size, as the newer one has them.
fn square_block(n: &mut Node) -> OpResult<[Value; 3]> {
    let ([input, amounts], size) = (n.inputs()?, n.attr("block_size")?);
    Ok([input, n.ints([size, size]), amounts])
}
