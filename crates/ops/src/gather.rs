//! Ops that an operand of indices steers. An index out of range is an error, unless the op says otherwise.

use tensmith_ir::{Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op, op_error};

use crate::check;

op! {
    /// Picks slices along `axis`. The first `batch_dims` axes of the input and the indices go together.
    Gather = "tfl.gather" { input: Value, indices: Value, axis: i32, batch_dims: i32 = 0 }
    infer: infer_gather,
    sizes: gather_sizes,
    eval: eval_gather,
}

impl Gather {
    /// `axis` and `batch_dims`, counted from the start.
    pub fn axes(&self, cx: &Infer) -> OpResult<(usize, usize)> {
        let (axis, rank) = (check::axis(self.axis, cx.shape(self.input)?.rank())?, cx.shape(self.indices)?.rank());
        let batch = usize::try_from(if self.batch_dims < 0 { self.batch_dims + rank as i32 } else { self.batch_dims });
        let batch = batch.ok().filter(|&batch| batch <= axis.min(rank));
        Ok((axis, batch.ok_or_else(|| op_error!("it cannot have {} batch axes", self.batch_dims))?))
    }
}

fn infer_gather(cx: &Infer, op: &Gather) -> OpResult<TensorType> {
    let (input, indices, (axis, batch)) = (cx.ty(op.input)?, check::indices(cx, op.indices)?, op.axes(cx)?);
    let mut shape = input.shape.spliced(axis..axis + 1, indices[batch..].iter().copied());
    for at in 0..batch {
        shape[at] = check::unify("a batch axis", shape[at], indices[at])?;
    }
    Ok(input.with_shape(shape))
}

fn gather_sizes(cx: &Infer, op: &Gather) -> Option<Shape> {
    let (sizes, [_]) = (cx.sizes(op.input).ok()?, cx.dims(op.input).ok()?);
    cx.ints(op.indices)?.into_iter().map(|index| sizes.get(usize::try_from(index).ok()?).copied()).collect()
}

fn eval_gather(cx: &Eval, op: &Gather) -> OpResult<Tensor> {
    let (input, indices, (axis, batch)) = (cx.tensor(op.input), cx.tensor(op.indices), op.axes(cx)?);
    let count = |sizes: &[usize]| sizes.iter().product::<usize>();
    let (size, run, per_batch) =
        (input.shape()[axis], count(&input.shape()[axis + 1..]), count(&indices.shape()[batch..]));
    let indices: Vec<usize> =
        indices.to_i64s().into_iter().map(|index| inside(index, size)).collect::<OpResult<_>>()?;
    let starts = (0..count(&input.shape()[..axis])).flat_map(|outer| {
        let indices = &indices[outer / count(&input.shape()[batch..axis]) * per_batch..][..per_batch];
        indices.iter().map(move |index| (outer * size + index) * run)
    });
    Ok(input.take(starts, run, &cx.result_shape()))
}

op! {
    /// Picks the slices whose outer indices stand along the last axis of `indices`.
    GatherNd = "tfl.gather_nd" { input: Value, indices: Value }
    infer: |cx, op| Ok(cx.ty(op.input)?.with_shape(indexed_slices(cx, &cx.shape(op.input)?, op.indices)?)),
    eval: eval_gather_nd,
}

/// The shape of the slices that the last axis of `indices` names in a tensor of `shape`, all together.
pub(crate) fn indexed_slices(cx: &Infer, shape: &Shape, indices: Value) -> OpResult<Shape> {
    let indices = check::indices(cx, indices)?;
    let depth = indices.last().and_then(|depth| depth.fixed()).filter(|&depth| depth as usize <= shape.rank());
    let depth = depth.ok_or_else(|| op_error!("indices of shape {indices} do not fit the shape {shape}"))?;
    Ok(shape.spliced(0..depth as usize, indices[..indices.rank() - 1].iter().copied()))
}

fn eval_gather_nd(cx: &Eval, op: &GatherNd) -> OpResult<Tensor> {
    let input = cx.tensor(op.input);
    let (starts, run) = slice_starts(input.shape(), cx.tensor(op.indices))?;
    Ok(input.take(starts, run, &cx.result_shape()))
}

/// Where each slice that `indices` names begins in a tensor of `shape`, and how long the slices are.
pub(crate) fn slice_starts(shape: &[usize], indices: &Tensor) -> OpResult<(Vec<usize>, usize)> {
    let (&depth, outer) = indices.shape().split_last().expect("indices have an axis");
    let (indices, run) = (indices.to_i64s(), shape[depth..].iter().product());
    let start = |slice: usize| {
        let mut steps = indices[slice * depth..][..depth].iter().zip(shape);
        steps.try_fold(0, |start, (&index, &size)| Ok(start * size + inside(index, size)? * run))
    };
    Ok(((0..outer.iter().product()).map(start).collect::<OpResult<_>>()?, run))
}

/// An index that must be on an axis of `size`.
pub(crate) fn inside(index: i64, size: usize) -> OpResult<usize> {
    ensure!((0..size as i64).contains(&index), "index {index} is outside an axis of size {size}");
    Ok(index as usize)
}

op! {
    /// Adds an axis of size `depth` that holds `on` at each index, and `off` elsewhere. An index may be out of range.
    OneHot = "tfl.one_hot" { indices: Value, depth: Value, on: Value, off: Value, axis: i32 }
    infer: infer_one_hot,
    eval: eval_one_hot,
}

fn infer_one_hot(cx: &Infer, op: &OneHot) -> OpResult<TensorType> {
    let (indices, [depth]) = (check::indices(cx, op.indices)?, check::sizes(cx, op.depth)?);
    let axis = check::axis(op.axis, indices.rank() + 1)?;
    check::single(cx, op.on).and(check::single(cx, op.off))?;
    Ok(TensorType::new(check::common_element(cx, &[op.on, op.off])?, indices.spliced(axis..axis, [depth])))
}

fn eval_one_hot(cx: &Eval, op: &OneHot) -> OpResult<Tensor> {
    let (indices, shape) = (cx.tensor(op.indices).to_i64s(), cx.result_shape());
    let axis = check::axis(op.axis, shape.len())?;
    let (depth, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let is_on = |at: usize| indices[at / inner / depth * inner + at % inner] == (at / inner % depth) as i64;
    let both = Tensor::concat(&[op.off, op.on].map(|value| cx.tensor(value).reshaped(&[1])), 0);
    Ok(both.take((0..indices.len() * depth).map(|at| is_on(at).into()), 1, &shape))
}

op! {
    /// Picks rows of a table.
    EmbeddingLookup = "tfl.embedding_lookup" { indices: Value, table: Value }
    infer: |cx, op| infer_gather(cx, &op.as_gather()),
    eval: |cx, op| eval_gather(cx, &op.as_gather()),
}

impl EmbeddingLookup {
    fn as_gather(&self) -> Gather {
        Gather { input: self.table, indices: self.indices, axis: 0, batch_dims: 0 }
    }
}

op! {
    /// Reverses the first `lengths[i]` indices of `axis`, in the slice at each index `i` of `batch_axis`.
    ReverseSequence = "tfl.reverse_sequence" {
        input: Value,
        lengths: Value,
        axis as "seq_dim": i32,
        batch_axis as "batch_dim": i32 = 0,
    }
    infer: infer_reverse_sequence,
    eval: eval_reverse_sequence,
}

fn infer_reverse_sequence(cx: &Infer, op: &ReverseSequence) -> OpResult<TensorType> {
    let input = cx.ty(op.input)?;
    let batch_axis = check::axis(op.batch_axis, input.shape.rank())?;
    ensure!(check::axis(op.axis, input.shape.rank())? != batch_axis, "it reverses its batch axis");
    check::same_shape(&check::indices(cx, op.lengths)?, &[input.shape[batch_axis]].into())?;
    Ok(input)
}

fn eval_reverse_sequence(cx: &Eval, op: &ReverseSequence) -> OpResult<Tensor> {
    let (input, shape) = (cx.tensor(op.input), cx.result_shape());
    let (axis, batch_axis) = (check::axis(op.axis, shape.len())?, check::axis(op.batch_axis, shape.len())?);
    let lengths = cx.tensor(op.lengths).to_i64s().into_iter().map(|len| inside(len, shape[axis] + 1));
    let lengths: Vec<usize> = lengths.collect::<OpResult<_>>()?;
    let [step, batch_step] = [axis, batch_axis].map(|axis| shape[axis + 1..].iter().product::<usize>());
    let source = |at: usize| {
        let (index, len) = (at / step % shape[axis], lengths[at / batch_step % shape[batch_axis]]);
        if index < len { at - index * step + (len - 1 - index) * step } else { at }
    };
    let run = step.min(batch_step).max(1);
    Ok(input.take((0..input.count()).step_by(run).map(source), run, &shape))
}
