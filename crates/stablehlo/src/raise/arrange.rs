//! Ops that move elements.

use tensmith_ir::view::AttributeValue;
use tensmith_ir::{Dim, OpResult, Value, op_error};
use tensmith_ops::*;

use super::writer::{Writer, int, sizes};
use super::{Form, forms};
use crate::attributes::{IndexAxes, array};

pub const FORMS: &[Form] = forms![
    reshape, squeeze, expand_dims, transpose, reverse, broadcast_to, fill, range, concat, pack, pad, slice, strided_slice,
    update_slice, gather, gather_nd, scatter;
    split, split_by_sizes, unpack
];

fn reshaped(w: &mut Writer, input: Value) -> OpResult<Value> {
    Ok(w.reshape(w.value(input), &sizes(&w.result())))
}

fn reshape(w: &mut Writer, op: Reshape) -> OpResult<Value> {
    reshaped(w, op.input)
}

fn squeeze(w: &mut Writer, op: Squeeze) -> OpResult<Value> {
    reshaped(w, op.input)
}

fn expand_dims(w: &mut Writer, op: ExpandDims) -> OpResult<Value> {
    reshaped(w, op.input)
}

fn transpose(w: &mut Writer, op: Transpose) -> OpResult<Value> {
    let order = op.permutation(&w.facts())?.ok_or_else(|| op_error!("XLA needs its order to be constant"))?;
    Ok(w.emit("transpose", &[w.value(op.input)], &[("permutation", array(order))], w.result()))
}

pub fn reversed(w: &mut Writer, input: Value, axes: impl IntoIterator<Item = usize>) -> Value {
    w.emit("reverse", &[input], &[("dimensions", array(axes))], w.ty(input))
}

fn reverse(w: &mut Writer, op: Reverse) -> OpResult<Value> {
    let rank = w.result().shape.rank();
    w.ints(op.axes, "axes")?
        .into_iter()
        .try_fold(w.value(op.input), |input, own| Ok(reversed(w, input, [axis(own, rank)?])))
}

fn broadcast_to(w: &mut Writer, op: BroadcastTo) -> OpResult<Value> {
    Ok(w.broadcast(w.value(op.input), &sizes(&w.result())))
}

fn fill(w: &mut Writer, op: Fill) -> OpResult<Value> {
    let scalar = w.reshape(w.value(op.value), &[]);
    Ok(w.broadcast(scalar, &sizes(&w.result())))
}

fn range(w: &mut Writer, op: Range) -> OpResult<Value> {
    let counts = w.emit("iota", &[], &[("iota_dimension", int(0))], w.result());
    let [start, step] = [op.start, op.step].map(|bound| {
        let scalar = w.reshape(w.value(bound), &[]);
        w.broadcast(scalar, &w.sizes(counts))
    });
    let offsets = w.map("multiply", &[counts, step]);
    Ok(w.map("add", &[start, offsets]))
}

fn joined(w: &mut Writer, parts: &[Value], along: i32) -> OpResult<Value> {
    Ok(w.emit("concatenate", parts, &[("dimension", int(axis(along, w.result().shape.rank())?))], w.result()))
}

fn concat(w: &mut Writer, op: Concat) -> OpResult<Value> {
    joined(w, &w.values(&op.inputs), op.axis)
}

fn pack(w: &mut Writer, op: Pack) -> OpResult<Value> {
    let mut part = sizes(&w.result());
    let along = axis(op.axis, part.len())?;
    part[along] = 1;
    let parts: Vec<Value> = op.inputs.iter().map(|&input| w.reshape(w.value(input), &part)).collect();
    joined(w, &parts, op.axis)
}

/// The results of the op at hand, which lie one after the other along an axis of the core value `input`.
fn parts(w: &mut Writer, input: Value, along: i64) -> OpResult<Vec<Value>> {
    let (input, mut first) = (w.value(input), 0);
    let rank = w.sizes(input).len();
    let along = axis(along, rank)?;
    let each: Vec<Vec<usize>> = w.results().iter().map(sizes).collect();
    let part = |own: Vec<usize>| {
        let len = if own.len() == rank { own[along] } else { 1 };
        let part = w.slice(input, along, first, len, 1);
        first += len;
        w.reshape(part, &own)
    };
    Ok(each.into_iter().map(part).collect())
}

fn split(w: &mut Writer, op: Split) -> OpResult<Vec<Value>> {
    parts(w, op.input, w.ints(op.axis, "axis")?[0])
}

fn split_by_sizes(w: &mut Writer, op: SplitV) -> OpResult<Vec<Value>> {
    parts(w, op.input, w.ints(op.axis, "axis")?[0])
}

fn unpack(w: &mut Writer, op: Unpack) -> OpResult<Vec<Value>> {
    parts(w, op.input, op.axis.into())
}

/// With zeros, or `fill`, at the ends of each axis. A negative amount cuts.
pub fn padded(w: &mut Writer, input: Value, ends: &[[i64; 2]], fill: Option<Value>) -> OpResult<Value> {
    if ends.iter().all(|ends| *ends == [0, 0]) {
        return Ok(input);
    }
    let fill = match fill {
        Some(fill) => w.reshape(fill, &[]),
        None => w.splat(0.0, &w.scalar_type(input))?,
    };
    let grown =
        w.sizes(input).into_iter().zip(ends).map(|(size, [before, after])| (size as i64 + before + after) as usize);
    let [low, high] = [0, 1].map(|end| array(ends.iter().map(|ends| ends[end])));
    let attrs =
        [("edge_padding_low", low), ("edge_padding_high", high), ("interior_padding", array(vec![0; ends.len()]))];
    Ok(w.arrange("pad", &[input, fill], &attrs, &grown.collect::<Vec<_>>()))
}

fn pad(w: &mut Writer, op: Pad) -> OpResult<Value> {
    padded(w, w.value(op.input), w.ints(op.amounts, "padding")?.as_chunks().0, op.value.map(|fill| w.value(fill)))
}

/// The entries of a core vector, as scalars.
fn entries(w: &mut Writer, vector: Value) -> Vec<Value> {
    let count = w.sizes(w.value(vector)).iter().product();
    let vector = w.reshape(w.value(vector), &[count]);
    let entry = |index| {
        let entry = w.slice(vector, 0, index, 1, 1);
        w.reshape(entry, &[])
    };
    (0..count).map(entry).collect()
}

fn slice_at(w: &mut Writer, input: Value, starts: &[Value], lens: &[usize]) -> Value {
    w.arrange("dynamic_slice", &[&[input], starts].concat(), &[("slice_sizes", array(lens.iter().copied()))], lens)
}

fn slice(w: &mut Writer, op: Slice) -> OpResult<Value> {
    let (input, lens) = (w.value(op.input), sizes(&w.result()));
    let Some(begin) = w.facts().ints(op.begin) else {
        let starts = entries(w, op.begin);
        return Ok(slice_at(w, input, &starts, &lens));
    };
    Ok((0..lens.len()).fold(input, |input, axis| w.slice(input, axis, begin[axis] as usize, lens[axis], 1)))
}

/// It has one cut for each axis, of which only an index can be unknown, since the sizes are fixed.
fn strided_slice(w: &mut Writer, op: StridedSlice) -> OpResult<Value> {
    let mut sliced = w.value(op.input);
    for (axis, cut) in op.cuts(&w.facts())?.into_iter().enumerate() {
        let mut lens = w.sizes(sliced);
        sliced = match (cut.span(Dim::from(lens[axis])), cut) {
            (Some((first, len, step @ 1..)), _) => w.slice(sliced, axis, first.min(lens[axis]), len, step as usize),
            (Some((first, len, step)), _) => {
                let backwards = reversed(w, sliced, [axis]);
                w.slice(backwards, axis, lens[axis].saturating_sub(first + 1), len, step.unsigned_abs())
            }
            (None, Cut::Index(_)) => {
                let index = entries(w, op.begin)[axis];
                let (zero, size) = (w.splat(0.0, &w.ty(index))?, w.splat(lens[axis] as f64, &w.ty(index))?);
                let (is_negative, from_end) = (w.compare("LT", index, zero), w.map("add", &[index, size]));
                let mut starts = vec![zero; lens.len()];
                (starts[axis], lens[axis]) = (w.map("select", &[is_negative, from_end, index]), 1);
                slice_at(w, sliced, &starts, &lens)
            }
            _ => return Err(op_error!("XLA needs its bounds to be constant")),
        };
    }
    Ok(w.reshape(sliced, &sizes(&w.result())))
}

fn update_slice(w: &mut Writer, op: UpdateSlice) -> OpResult<Value> {
    let operands = [w.values(&[op.input, op.update]), entries(w, op.begin)].concat();
    Ok(w.emit("dynamic_update_slice", &operands, &[], w.result()))
}

fn gathered(w: &mut Writer, input: Value, indices: Value, axes: &IndexAxes) -> Value {
    let is_picked = |axis| axes.collapsed.contains(&axis) || axes.operand_batch.contains(&axis);
    let lens = w
        .sizes(w.value(input))
        .into_iter()
        .enumerate()
        .map(|(axis, size)| if is_picked(axis) { size.min(1) } else { size });
    w.emit(
        "gather",
        &w.values(&[input, indices]),
        &[("dimension_numbers", axes.to_attribute()), ("slice_sizes", array(lens))],
        w.result(),
    )
}

fn gather(w: &mut Writer, op: Gather) -> OpResult<Value> {
    let ((axis, batch), index_vector) = (op.axes(&w.facts())?, w.facts().shape(op.indices)?.rank());
    let window = (batch..axis).chain(axis + index_vector - batch..w.result().shape.rank()).collect();
    let (operand_batch, index_batch) = ((0..batch).collect(), (0..batch).collect());
    let axes = IndexAxes {
        scatters: false,
        window,
        collapsed: vec![axis],
        operand_batch,
        index_batch,
        started: vec![axis],
        index_vector,
    };
    Ok(gathered(w, op.input, op.indices, &axes))
}

/// For indices whose last axis names the outer axes of the input.
fn outer_axes(w: &Writer, scatters: bool, input: Value, indices: Value) -> IndexAxes {
    let (rank, indices) = (w.sizes(w.value(input)).len(), w.sizes(w.value(indices)));
    let (index_vector, depth) = (indices.len() - 1, indices[indices.len() - 1]);
    let (window, outer) = ((index_vector..index_vector + rank - depth).collect(), Vec::from_iter(0..depth));
    IndexAxes { scatters, window, collapsed: outer.clone(), started: outer, index_vector, ..Default::default() }
}

fn gather_nd(w: &mut Writer, op: GatherNd) -> OpResult<Value> {
    Ok(gathered(w, op.input, op.indices, &outer_axes(w, false, op.input, op.indices)))
}

fn scatter(w: &mut Writer, op: Scatter) -> OpResult<Value> {
    let input = w.value(op.input);
    let body = match op.kind {
        ScatterKind::Add => w.combiner("add", input),
        ScatterKind::Max => w.combiner("maximum", input),
        ScatterKind::Min => w.combiner("minimum", input),
        ScatterKind::Mul => w.combiner("multiply", input),
        ScatterKind::Replace => w.region(&[w.scalar_type(input), w.scalar_type(input)], |_, pair| Ok(vec![pair[1]])),
    }?;
    let attrs = [("scatter_dimension_numbers", outer_axes(w, true, op.input, op.indices).to_attribute())];
    Ok(w.emit_all("scatter", &w.values(&[op.input, op.indices, op.updates]), &attrs, &[body], w.results())[0])
}
