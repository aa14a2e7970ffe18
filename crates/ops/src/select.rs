//! Choosing between two tensors, element by element.

use tensmith_ir::{DType, Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// `on_true` where `condition` holds, and `on_false` elsewhere. All three broadcast.
    Select = "tfl.select_v2" { condition: Value, on_true: Value, on_false: Value }
    infer: infer_select,
    eval: eval_select,
}

fn infer_select(cx: &Infer, op: &Select) -> OpResult<TensorType> {
    ensure!(cx.dtype(op.condition)? == DType::Bool, "its condition is not boolean");
    let choices = check::broadcast(&cx.shape(op.on_true)?, &cx.shape(op.on_false)?)?;
    let shape = check::broadcast(&cx.shape(op.condition)?, &choices)?;
    Ok(TensorType::new(check::common_element(cx, &[op.on_true, op.on_false])?, shape))
}

fn eval_select(cx: &Eval, op: &Select) -> OpResult<Tensor> {
    let shape = cx.result_shape();
    let holds = cx.tensor(op.condition).broadcast(&shape).to_bools();
    let flat = |choice| cx.tensor(choice).broadcast(&shape).reshaped(&[holds.len()]);
    let both = Tensor::concat(&[flat(op.on_true), flat(op.on_false)], 0);
    Ok(both.take(
        holds.iter().enumerate().map(|(at, &holds_here)| if holds_here { at } else { holds.len() + at }),
        1,
        &shape,
    ))
}
