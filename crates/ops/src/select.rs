//! Choosing between two tensors, element by element.

use tensmith_ir::{DType, Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// `on_true` where `condition` holds, and `on_false` elsewhere. All three broadcast.
    Select = "tfl.select_v2" { condition: Value, on_true: Value, on_false: Value }
    infer: infer_select,
    eval: |cx, op| Ok(choose(cx, cx.tensor(op.condition), [op.on_true, op.on_false])),
}

fn infer_select(cx: &Infer, op: &Select) -> OpResult<TensorType> {
    ensure!(cx.dtype(op.condition)? == DType::Bool, "its condition is not boolean");
    let choices = check::broadcast(&cx.shape(op.on_true)?, &cx.shape(op.on_false)?)?;
    let shape = check::broadcast(&cx.shape(op.condition)?, &choices)?;
    Ok(TensorType::new(check::common_element(cx, &[op.on_true, op.on_false])?, shape))
}

op! {
    /// Like [`Select`], but the choices have one shape, and the condition has that shape's first axes.
    SelectRows = "tfl.select" { condition: Value, on_true: Value, on_false: Value }
    infer: infer_select_rows,
    eval: eval_select_rows,
}

fn infer_select_rows(cx: &Infer, op: &SelectRows) -> OpResult<TensorType> {
    ensure!(cx.dtype(op.condition)? == DType::Bool, "its condition is not boolean");
    let shape = check::same_shape(&cx.shape(op.on_true)?, &cx.shape(op.on_false)?)?;
    let condition = cx.shape(op.condition)?;
    check::same_shape(&condition, &shape.iter().copied().take(condition.rank()).collect())?;
    Ok(TensorType::new(check::common_element(cx, &[op.on_true, op.on_false])?, shape))
}

impl SelectRows {
    /// The shape in which a condition broadcasts to choices of a rank.
    pub fn condition_shape(own: &[usize], rank: usize) -> Vec<usize> {
        own.iter().copied().chain(std::iter::repeat(1)).take(rank).collect()
    }
}

fn eval_select_rows(cx: &Eval, op: &SelectRows) -> OpResult<Tensor> {
    let shape = SelectRows::condition_shape(cx.tensor(op.condition).shape(), cx.result_shape().len());
    Ok(choose(cx, &cx.tensor(op.condition).reshaped(&shape), [op.on_true, op.on_false]))
}

fn choose(cx: &Eval, condition: &Tensor, choices: [Value; 2]) -> Tensor {
    let shape = cx.result_shape();
    let holds = condition.broadcast(&shape).to_bools();
    let both = Tensor::concat(&choices.map(|choice| cx.tensor(choice).broadcast(&shape).reshaped(&[holds.len()])), 0);
    both.take((0..holds.len()).map(|at| if holds[at] { at } else { holds.len() + at }), 1, &shape)
}
