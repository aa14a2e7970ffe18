//! Writing the main diagonals of matrices.

use tensmith_ir::{Eval, Infer, OpResult, Tensor, TensorType, Value, op};

use crate::check;
use crate::scatter::combine;

op! {
    /// For each row, the square matrix that has it on its diagonal, and zeros elsewhere.
    MatrixDiag = "tfl.matrix_diag" { diagonal: Value }
    infer: infer_diag,
    eval: eval_diag,
}

fn infer_diag(cx: &Infer, op: &MatrixDiag) -> OpResult<TensorType> {
    let rows = cx.ty(op.diagonal)?;
    let last = check::axis(-1, rows.shape.rank())?;
    Ok(rows.with_shape(rows.shape.spliced(last..last, [rows.shape[last]])))
}

fn eval_diag(cx: &Eval, op: &MatrixDiag) -> OpResult<Tensor> {
    with_diagonal(&Tensor::zeros(cx.result_dtype(), &cx.result_shape()), cx.tensor(op.diagonal))
}

op! {
    /// Each matrix with a new diagonal.
    MatrixSetDiag = "tfl.matrix_set_diag" { input: Value, diagonal: Value }
    infer: infer_set_diag,
    eval: |cx, op| with_diagonal(cx.tensor(op.input), cx.tensor(op.diagonal)),
}

fn infer_set_diag(cx: &Infer, op: &MatrixSetDiag) -> OpResult<TensorType> {
    let input = cx.ty(op.input)?;
    let rows = check::axis(-2, input.shape.rank())?;
    let len = input.shape[rows].map(|height| Some(height.min(input.shape[rows + 1].fixed()?)));
    check::common_element(cx, &[op.input, op.diagonal])?;
    check::same_shape(&input.shape.spliced(rows..rows + 2, [len]), &cx.shape(op.diagonal)?)?;
    Ok(input)
}

fn with_diagonal(matrices: &Tensor, diagonal: &Tensor) -> OpResult<Tensor> {
    let &[.., height, width] = matrices.shape() else { unreachable!("it is a batch of matrices") };
    let len = height.min(width);
    let moves = (0..diagonal.count()).map(|at| (at, at / len * height * width + at % len * (width + 1)));
    combine(matrices, diagonal, moves, None)
}
