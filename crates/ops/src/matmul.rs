//! Matrix products.

use tensmith_ir::{DType, Dim, Eval, Infer, OpResult, Shape, Tensor, TensorType, Value, ensure, op, op_error};

use crate::{Activation, check};

op! {
    /// Multiplies each row of `input` by the transpose of `weights`, which are `[units, depth]`, and adds `bias`.
    FullyConnected = "tfl.fully_connected" {
        input: Value,
        weights: Value,
        bias: Option<Value>,
        /// Whether the result keeps the input's outer axes. If not, the input is read as rows of `depth` elements.
        keep_dims as "keep_num_dims": bool = false,
        activation: Activation,
    }
    infer: infer_fully_connected,
    eval: eval_fully_connected,
}

fn infer_fully_connected(cx: &Infer, op: &FullyConnected) -> OpResult<TensorType> {
    let (input, [units, depth]) = (check::reals(cx, op.input)?, cx.dims(op.weights)?);
    check::reals(cx, op.weights)?;
    let units = check_bias(cx, op.bias, units)?;
    let (&last, outer) = input.shape.split_last().ok_or_else(|| op_error!("its input is a scalar"))?;
    if op.keep_dims {
        check::unify("the depth", last, depth)?;
        return Ok(input.with_shape(input.shape.with(outer.len(), units)));
    }
    let rows = match (input.shape.count(), depth) {
        _ if last.same(depth) => Shape::from(outer).count(),
        (Dim::Fixed(count), Dim::Fixed(depth)) => {
            ensure!(depth > 0 && count % depth == 0, "its input of shape {} is not rows of {depth}", input.shape);
            Dim::Fixed(count / depth)
        }
        _ => Dim::Unknown,
    };
    Ok(input.with_shape([rows, units]))
}

fn eval_fully_connected(cx: &Eval, op: &FullyConnected) -> OpResult<Tensor> {
    let (input, weights) = (cx.tensor(op.input).to_reals(), cx.tensor(op.weights));
    let (units, depth, weights) = (weights.shape()[0], weights.shape()[1], weights.to_reals());
    let sum = |at: usize| dot(&input[at / units * depth..][..depth], &weights[at % units * depth..]);
    finish_linear(cx, (0..cx.result_shape().iter().product()).map(sum).collect(), op.bias, op.activation)
}

op! {
    /// Multiplies the matrices in the last two axes, either of them transposed. The other axes broadcast.
    BatchMatMul = "tfl.batch_matmul" {
        lhs: Value,
        rhs: Value,
        transpose_lhs as "adj_x": bool = false,
        transpose_rhs as "adj_y": bool = false,
    }
    infer: infer_batch_matmul,
    eval: eval_batch_matmul,
}

fn infer_batch_matmul(cx: &Infer, op: &BatchMatMul) -> OpResult<TensorType> {
    let matrices = |operand, transposed| match *check::numbers(cx, operand)?.shape {
        [ref batch @ .., a, b] => Ok((Shape::from(batch), if transposed { [b, a] } else { [a, b] })),
        _ => Err(op_error!("an operand has fewer than two axes")),
    };
    let (lhs_batch, [rows, lhs_depth]) = matrices(op.lhs, op.transpose_lhs)?;
    let (rhs_batch, [rhs_depth, columns]) = matrices(op.rhs, op.transpose_rhs)?;
    check::unify("the depth", lhs_depth, rhs_depth)?;
    ensure!(!cx.dtype(op.lhs)?.is_complex(), "it does not take complex numbers");
    let shape: Shape = check::broadcast(&lhs_batch, &rhs_batch)?.iter().copied().chain([rows, columns]).collect();
    let element = cx.element(op.lhs)?;
    Ok(TensorType::new(if element.plain() == Some(DType::I8) { DType::I32.into() } else { element }, shape))
}

fn eval_batch_matmul(cx: &Eval, op: &BatchMatMul) -> OpResult<Tensor> {
    let shape = cx.result_shape();
    let &[ref batch @ .., rows, columns] = &shape[..] else { unreachable!("the result is a batch of matrices") };
    // Both operands as a full batch of matrices whose last axis is the depth.
    let along_depth = |operand, swap: bool| {
        let operand = cx.tensor(operand);
        let operand = operand.broadcast(&[batch, &operand.shape()[operand.shape().len() - 2..]].concat());
        let mut order: Vec<usize> = (0..shape.len()).collect();
        order[batch.len()..].rotate_left(swap.into());
        operand.permuted(&order)
    };
    let (lhs, rhs) = (along_depth(op.lhs, op.transpose_lhs), along_depth(op.rhs, !op.transpose_rhs));
    let depth = lhs.shape()[shape.len() - 1];
    let starts = (0..shape.iter().product())
        .map(|at: usize| (at / columns * depth, (at / columns / rows * columns + at % columns) * depth));
    Ok(if lhs.dtype().is_float() {
        let (lhs, rhs) = (lhs.to_reals(), rhs.to_reals());
        Tensor::from_reals(cx.result_dtype(), &shape, starts.map(|(a, b)| dot(&lhs[a..][..depth], &rhs[b..])))
    } else {
        let (lhs, rhs) = (lhs.to_ints(), rhs.to_ints());
        let sum = |(a, b)| {
            (0..depth).fold(0i128, |sum, k: usize| sum.wrapping_add(i128::wrapping_mul(lhs[a + k], rhs[b + k])))
        };
        Tensor::from_ints(cx.result_dtype(), &shape, starts.map(|at: (usize, usize)| sum(at)))
    })
}

/// The sum of products, over the length of `a`.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// The number of output channels, of which a bias must have one each.
pub(crate) fn check_bias(cx: &Infer, bias: Option<Value>, outputs: Dim) -> OpResult<Dim> {
    bias.map_or(Ok(outputs), |bias| check::unify("the outputs", outputs, check::numbers(cx, bias)?.shape.count()))
}

/// Adds a bias along the last axis of `sums`, and applies an activation.
pub(crate) fn finish_linear(
    cx: &Eval,
    mut sums: Vec<f64>,
    bias: Option<Value>,
    activation: Activation,
) -> OpResult<Tensor> {
    let bias = bias.map(|bias| cx.tensor(bias).to_reals()).unwrap_or_default();
    sums.iter_mut().zip(bias.iter().cycle()).for_each(|(sum, bias)| *sum += bias);
    activation.apply(Tensor::from_reals(cx.result_dtype(), &cx.result_shape(), sums))
}
