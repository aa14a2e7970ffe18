//! Ops that give the same elements in another shape or order.

use tensmith_ir::{
    DType, Dim, ElementType, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op, op_error,
};

use crate::check;

op! {
    /// The sizes of the input's axes.
    ShapeOf = "tfl.shape" { input: Value, index: ElementType }
    infer: |cx, op| check::index_type(&op.index, [cx.shape(op.input)?.rank().into()]),
    sizes: |cx, op| cx.shape(op.input).ok(),
    eval: eval_shape,
}

fn eval_shape(cx: &Eval, op: &ShapeOf) -> OpResult<Tensor> {
    let sizes = cx.tensor(op.input).shape();
    Ok(Tensor::from_ints(cx.result_dtype(), &[sizes.len()], sizes.iter().map(|&size| size as i128)))
}

op! {
    /// The number of the input's axes.
    Rank = "tfl.rank" { input: Value }
    infer: |_, _| Ok(TensorType::new(DType::I32, Shape::scalar())),
    sizes: |cx, op| Some([cx.shape(op.input).ok()?.rank().into()].into()),
    eval: |cx, op| Ok(Tensor::scalar(cx.tensor(op.input).shape().len() as i32)),
}

op! {
    /// The shape that two shapes broadcast to.
    BroadcastShapes = "tfl.broadcast_args" { lhs: Value, rhs: Value }
    infer: |cx, op| Ok(cx.ty(op.lhs)?.with_shape([op.broadcast(cx)?.rank().into()])),
    sizes: |cx, op| op.broadcast(cx).ok(),
    eval: eval_broadcast_shapes,
}

impl BroadcastShapes {
    fn broadcast(&self, cx: &Infer) -> OpResult<Shape> {
        check::broadcast(&cx.sizes(self.lhs)?, &cx.sizes(self.rhs)?)
    }
}

fn eval_broadcast_shapes(cx: &Eval, op: &BroadcastShapes) -> OpResult<Tensor> {
    let shape = op.broadcast(cx)?;
    let sizes = shape.iter().filter_map(|size| size.fixed().map(i128::from));
    Ok(Tensor::from_ints(cx.result_dtype(), &[shape.rank()], sizes))
}

op! {
    /// The elements in `shape`, of which one size may be -1 for whatever is left.
    Reshape = "tfl.reshape" { input: Value, shape: Value }
    infer: infer_reshape,
    sizes: |cx, op| cx.sizes(op.input).ok(),
    eval: |cx, op| eval_reshape(cx, op.input),
}

fn infer_reshape(cx: &Infer, op: &Reshape) -> OpResult<TensorType> {
    let (input, asked) = (cx.ty(op.input)?, cx.sizes(op.shape)?);
    let misfit = || op_error!("cannot reshape {} to {asked}", input.shape);
    let rests = asked.iter().filter(|&&size| size == Dim::Fixed(-1)).count();
    ensure!(rests <= 1, "{}", misfit());
    let mut shape: Shape = asked.iter().map(|&size| if size == Dim::Fixed(-1) { Dim::Unknown } else { size }).collect();
    let open: Vec<usize> = (0..shape.rank()).filter(|&axis| shape[axis] == Dim::Unknown).collect();
    match open[..] {
        [] if shape.is_fixed() && input.shape.is_fixed() => {
            ensure!(shape.count() == input.shape.count(), "{}", misfit())
        }
        [axis] => shape[axis] = quotient(&input.shape, &shape.spliced(axis..axis + 1, [])).ok_or_else(misfit)?,
        _ => {}
    }
    Ok(input.with_shape(shape))
}

/// The number of elements of `whole` over that of `part`, or `None` if that is never a whole number.
fn quotient(whole: &Shape, part: &Shape) -> Option<Dim> {
    let split = |shape: &Shape| shape.iter().partition::<Vec<Dim>, _>(|size| size.fixed().is_some());
    let ((whole, mut symbols), (part, cancelled)) = (split(whole), split(part));
    for symbol in cancelled {
        let Some(at) = symbols.iter().position(|other| other.same(symbol)) else { return Some(Dim::Unknown) };
        symbols.remove(at);
    }
    let (whole, part) = (Shape::from(&whole[..]).count().fixed()?, Shape::from(&part[..]).count().fixed()?);
    match whole.checked_rem(part) {
        Some(0) => Some(Shape::from(&symbols[..]).count() * Dim::Fixed(whole / part)),
        _ if symbols.is_empty() => (whole == 0).then_some(Dim::Fixed(0)),
        _ => Some(Dim::Unknown),
    }
}

fn eval_reshape(cx: &Eval, input: Value) -> OpResult<Tensor> {
    Ok(cx.tensor(input).reshaped(&cx.result_shape()))
}

op! {
    /// Drops `axes`, which have size 1, or all axes of size 1 if none is named.
    Squeeze = "tfl.squeeze" { input: Value, axes as "squeeze_dims": Vec<i64> = Vec::new() }
    infer: infer_squeeze,
    sizes: |cx, op| cx.sizes(op.input).ok(),
    eval: |cx, op| eval_reshape(cx, op.input),
}

fn infer_squeeze(cx: &Infer, op: &Squeeze) -> OpResult<TensorType> {
    let input = cx.ty(op.input)?;
    let mut dropped: Vec<bool> = input.shape.iter().map(|&size| op.axes.is_empty() && size == Dim::Fixed(1)).collect();
    for &axis in &op.axes {
        let axis = check::axis(axis, dropped.len())?;
        ensure!(input.shape[axis].unify(Dim::Fixed(1)).is_some(), "axis {axis} of {} is not of size 1", input.shape);
        dropped[axis] = true;
    }
    Ok(input.with_shape(
        input.shape.iter().zip(dropped).filter(|(_, dropped)| !dropped).map(|(&size, _)| size).collect::<Shape>(),
    ))
}

op! {
    /// Adds an axis of size 1, which is the result's axis `axis`.
    ExpandDims = "tfl.expand_dims" { input: Value, axis: Value }
    infer: infer_expand_dims,
    sizes: |cx, op| cx.sizes(op.input).ok(),
    eval: |cx, op| eval_reshape(cx, op.input),
}

fn infer_expand_dims(cx: &Infer, op: &ExpandDims) -> OpResult<TensorType> {
    let input = cx.ty(op.input)?;
    Ok(input.with_shape(match check::axis_operand(cx, op.axis, input.shape.rank() + 1)? {
        Some(axis) => input.shape.spliced(axis..axis, [Dim::Fixed(1)]),
        None => Shape::unknown(input.shape.rank() + 1),
    }))
}

op! {
    /// Axis `i` of the result is axis `order[i]` of the input.
    Transpose = "tfl.transpose" { input: Value, order: Value }
    infer: infer_transpose,
    eval: |cx, op| Ok(cx.tensor(op.input).permuted(&op.permutation(cx)?.expect("the order is actual"))),
}

impl Transpose {
    /// The order, if it is known.
    pub fn permutation(&self, cx: &Infer) -> OpResult<Option<Vec<usize>>> {
        let rank = cx.shape(self.input)?.rank();
        check::sizes_of_len(cx, self.order, rank)?;
        let Some(named) = cx.ints(self.order) else { return Ok(None) };
        let order: Vec<usize> = named.iter().map(|&axis| check::axis(axis, rank)).collect::<OpResult<_>>()?;
        ensure!((0..rank).all(|axis| order.contains(&axis)), "{named:?} is not an order of {rank} axes");
        Ok(Some(order))
    }
}

fn infer_transpose(cx: &Infer, op: &Transpose) -> OpResult<TensorType> {
    let input = cx.ty(op.input)?;
    Ok(input.with_shape(match op.permutation(cx)? {
        Some(order) => order.iter().map(|&axis| input.shape[axis]).collect(),
        None => Shape::unknown(input.shape.rank()),
    }))
}

op! {
    /// Reverses the input along `axes`.
    Reverse = "tfl.reverse_v2" { input: Value, axes: Value }
    infer: |cx, op| check::indices(cx, op.axes).and(cx.ty(op.input)),
    eval: eval_reverse,
}

fn eval_reverse(cx: &Eval, op: &Reverse) -> OpResult<Tensor> {
    cx.tensor(op.axes).to_i64s().into_iter().try_fold(cx.tensor(op.input).clone(), |input, axis| {
        let axis = check::axis(axis, input.shape().len())?;
        Ok(input.sliced(axis, input.shape()[axis].saturating_sub(1), input.shape()[axis], -1))
    })
}

op! {
    /// Repeats the input's axes of size 1, and adds outer ones, to reach `shape`.
    BroadcastTo = "tfl.broadcast_to" { input: Value, shape: Value }
    infer: infer_broadcast_to,
    eval: |cx, op| Ok(cx.tensor(op.input).broadcast(&cx.result_shape())),
}

fn infer_broadcast_to(cx: &Infer, op: &BroadcastTo) -> OpResult<TensorType> {
    let (input, asked) = (cx.ty(op.input)?, cx.sizes(op.shape)?);
    let shape = input.shape.broadcast(&asked).and_then(|shape| asked.unify(&shape));
    Ok(input.with_shape(shape.ok_or_else(|| op_error!("cannot broadcast {} to {asked}", input.shape))?))
}

op! {
    /// Repeats the whole input `multiples[i]` times along each axis `i`.
    Tile = "tfl.tile" { input: Value, multiples: Value }
    infer: infer_tile,
    eval: eval_tile,
}

fn infer_tile(cx: &Infer, op: &Tile) -> OpResult<TensorType> {
    let input = cx.ty(op.input)?;
    let multiples = check::sizes_of_len(cx, op.multiples, input.shape.rank())?;
    let shape: Shape = input.shape.iter().zip(multiples.iter()).map(|(&size, &times)| size * times).collect();
    let is_valid =
        multiples.iter().all(|times| times.fixed().is_none_or(|times| (0..=i32::MAX.into()).contains(&times)));
    ensure!(is_valid, "cannot tile {multiples} times");
    Ok(input.with_shape(shape))
}

fn eval_tile(cx: &Eval, op: &Tile) -> OpResult<Tensor> {
    let (input, multiples) = (cx.tensor(op.input), cx.tensor(op.multiples).to_i64s());
    let once: Vec<usize> = input.shape().iter().flat_map(|&size| [1, size]).collect();
    let repeated: Vec<usize> =
        input.shape().iter().zip(multiples).flat_map(|(&size, times)| [times as usize, size]).collect();
    Ok(input.reshaped(&once).broadcast(&repeated).reshaped(&cx.result_shape()))
}
