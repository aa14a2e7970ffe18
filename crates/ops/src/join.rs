//! Joining tensors, and taking them apart.

use tensmith_ir::{DType, Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op, op_error};

use crate::{Activation, check};

/// The most parts that one op may give.
const MAX_PARTS: i32 = 1 << 16;

op! {
    /// Joins tensors along an axis that they have.
    Concat = "tfl.concatenation" { inputs: Vec<Value>, axis: i32, activation: Activation }
    infer: infer_concat,
    sizes: |cx, op| joined_sizes(cx, &op.inputs, op.axis).filter(|_| op.activation == Activation::None),
    eval: eval_concat,
}

fn infer_concat(cx: &Infer, op: &Concat) -> OpResult<TensorType> {
    let element = check::common_element(cx, &op.inputs)?;
    ensure!(
        op.activation == Activation::None || cx.dtype(op.inputs[0])? != DType::String,
        "strings take no activation"
    );
    let mut joined = cx.shape(op.inputs[0])?;
    let axis = check::axis(op.axis, joined.rank())?;
    for &input in &op.inputs[1..] {
        let part = cx.shape(input)?;
        let others = (part.rank() == joined.rank()).then(|| joined.unify(&part.with(axis, Dim::Unknown))).flatten();
        let others = others.ok_or_else(|| op_error!("cannot join {joined} and {part} along axis {axis}"))?;
        joined = others.with(axis, joined[axis] + part[axis]);
    }
    Ok(TensorType::new(element, joined))
}

fn eval_concat(cx: &Eval, op: &Concat) -> OpResult<Tensor> {
    let parts: Vec<Tensor> = op.inputs.iter().map(|&input| cx.tensor(input).clone()).collect();
    op.activation.apply(Tensor::concat(&parts, check::axis(op.axis, parts[0].shape().len())?))
}

fn joined_sizes(cx: &Infer, inputs: &[Value], axis: i32) -> Option<Shape> {
    let parts: Vec<Shape> = inputs.iter().map(|&input| cx.sizes(input).ok()).collect::<Option<_>>()?;
    let in_order = axis == 0 || cx.shape(inputs[0]).ok()?.rank() == 0;
    in_order.then(|| parts.iter().flat_map(|part| part.iter().copied()).collect())
}

op! {
    /// Joins `count` tensors of one shape along a new axis.
    Pack = "tfl.pack" { inputs: Vec<Value>, axis: i32, count as "values_count": i32 }
    infer: infer_pack,
    sizes: |cx, op| joined_sizes(cx, &op.inputs, op.axis),
    eval: eval_pack,
}

fn infer_pack(cx: &Infer, op: &Pack) -> OpResult<TensorType> {
    let element = check::common_element(cx, &op.inputs)?;
    ensure!(op.count as usize == op.inputs.len(), "it counts {} operands, but has {}", op.count, op.inputs.len());
    let shape = op.inputs.iter().try_fold(cx.shape(op.inputs[0])?, |shape, &input| {
        let part = cx.shape(input)?;
        shape.unify(&part).ok_or_else(|| op_error!("cannot stack {shape} and {part}"))
    })?;
    let axis = check::axis(op.axis, shape.rank() + 1)?;
    Ok(TensorType::new(element, shape.spliced(axis..axis, [op.inputs.len().into()])))
}

fn eval_pack(cx: &Eval, op: &Pack) -> OpResult<Tensor> {
    let mut shape = cx.result_shape();
    let axis = check::axis(op.axis, shape.len())?;
    shape[axis] = 1;
    Ok(Tensor::concat(&op.inputs.iter().map(|&input| cx.tensor(input).reshaped(&shape)).collect::<Vec<_>>(), axis))
}

op! {
    /// The `count` slices along `axis`, each without that axis.
    Unpack = "tfl.unpack" { input: Value, axis: i32, count as "num": i32 }
    infer: infer_unpack,
    eval: eval_unpack,
}

fn infer_unpack(cx: &Infer, op: &Unpack) -> OpResult<Vec<TensorType>> {
    let (input, count) = (cx.ty(op.input)?, part_count(op.count)?);
    let axis = check::axis(op.axis, input.shape.rank())?;
    check::unify("the number of slices", input.shape[axis], count.into())?;
    Ok(vec![input.with_shape(input.shape.spliced(axis..axis + 1, [])); count])
}

fn eval_unpack(cx: &Eval, op: &Unpack) -> OpResult<Vec<Tensor>> {
    let (input, shape) = (cx.tensor(op.input), cx.result_shape());
    let axis = check::axis(op.axis, input.shape().len())?;
    Ok((0..input.shape()[axis]).map(|index| input.sliced(axis, index, 1, 1).reshaped(&shape)).collect())
}

op! {
    /// Cuts the input into `count` equal parts along `axis`.
    Split = "tfl.split" { axis: Value, input: Value, count as "num_splits": i32 }
    infer: infer_split,
    eval: |cx, op| eval_parts(cx, op.input, op.axis),
}

fn infer_split(cx: &Infer, op: &Split) -> OpResult<Vec<TensorType>> {
    let count = part_count(op.count)?;
    infer_parts(cx, op.input, op.axis, |whole| {
        ensure!(
            whole.fixed().is_none_or(|size| size % count as i64 == 0),
            "cannot cut {whole} into {count} equal parts"
        );
        Ok(vec![whole.map(|size| Some(size / count as i64)); count])
    })
}

op! {
    /// Cuts the input along `axis` into `count` parts of `sizes`, of which one may be -1 for whatever is left.
    SplitV = "tfl.split_v" { input: Value, sizes: Value, axis: Value, count as "num_splits": i32 }
    infer: infer_split_v,
    eval: |cx, op| eval_parts(cx, op.input, op.axis),
}

fn infer_split_v(cx: &Infer, op: &SplitV) -> OpResult<Vec<TensorType>> {
    let count = part_count(op.count)?;
    check::unify("the number of parts", check::indices(cx, op.sizes)?.count(), count.into())?;
    infer_parts(cx, op.input, op.axis, |whole| {
        let Some(asked) = cx.ints(op.sizes) else { return Ok(vec![Dim::Unknown; count]) };
        let taken = asked.iter().filter(|&&size| size != -1).fold(0i64, |sum, &size| sum.saturating_add(size));
        let rest = whole.map(|whole| whole.checked_sub(taken));
        let rests = asked.iter().filter(|&&size| size == -1).count();
        ensure!(rests == 1 || (rests == 0 && rest.unify(Dim::Fixed(0)).is_some()), "cannot cut {whole} into {asked:?}");
        Ok(asked.into_iter().map(|size| if size == -1 { rest } else { Dim::Fixed(size) }).collect())
    })
}

fn part_count(count: i32) -> OpResult<usize> {
    ensure!((1..=MAX_PARTS).contains(&count), "it gives {count} parts; the limit is 1 to {MAX_PARTS}");
    Ok(count as usize)
}

fn infer_parts(
    cx: &Infer,
    input: Value,
    axis: Value,
    cut: impl FnOnce(Dim) -> OpResult<Vec<Dim>>,
) -> OpResult<Vec<TensorType>> {
    let input = cx.ty(input)?;
    let axis = check::axis_operand(cx, axis, input.shape.rank())?;
    let shape = |size| axis.map_or(Shape::unknown(input.shape.rank()), |axis| input.shape.with(axis, size));
    let sizes = cut(axis.map_or(Dim::Unknown, |axis| input.shape[axis]))?;
    Ok(sizes.into_iter().map(|size| input.with_shape(shape(size))).collect())
}

fn eval_parts(cx: &Eval, input: Value, axis: Value) -> OpResult<Vec<Tensor>> {
    let input = cx.tensor(input);
    let axis = check::axis_operand(cx, axis, input.shape().len())?.expect("the axis is actual");
    let mut start = 0;
    let part = |ty: &TensorType| {
        let len = ty.shape[axis].fixed().expect("the sizes are actual") as usize;
        start += len;
        input.sliced(axis, start - len, len, 1)
    };
    Ok(cx.results().iter().map(part).collect())
}
