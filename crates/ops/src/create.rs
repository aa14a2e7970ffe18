//! Ops that make a tensor from a description.

use tensmith_ir::{DType, Dim, Effects, Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op};

use crate::check;

op! {
    /// A tensor of `shape`, with `value` in every element.
    Fill = "tfl.fill" { shape: Value, value: Value }
    infer: |cx, op| check::single(cx, op.value).and(Ok(TensorType::new(cx.element(op.value)?, cx.sizes(op.shape)?))),
    eval: |cx, op| Ok(cx.tensor(op.value).reshaped(&[]).broadcast(&cx.result_shape())),
}

op! {
    /// The numbers from `start` up to but not including `limit`, `step` apart.
    Range = "tfl.range" { start: Value, limit: Value, step: Value }
    infer: infer_range,
    eval: eval_range,
}

fn infer_range(cx: &Infer, op: &Range) -> OpResult<TensorType> {
    let operands = [op.start, op.limit, op.step];
    operands.iter().try_for_each(|&operand| check::single(cx, operand))?;
    let dtype = check::common_element(cx, &operands).and(cx.dtype(op.start))?;
    ensure!(dtype.is_float() || dtype.is_integer(), "it does not take {dtype}");
    let len = match operands.map(|operand| cx.constant(operand).map(|tensor| tensor.to_reals()[0])) {
        [Some(start), Some(limit), Some(step)] => {
            // The count is rounded as the operands are, or 0.3 / 0.1 would differ from what runtimes find.
            let rounded = |x: f64| if dtype == DType::F32 { f64::from(x as f32) } else { x };
            let steps = rounded(rounded(limit - start) / step);
            ensure!(steps >= 0.0 && steps.is_finite(), "steps of {step} do not lead from {start} to {limit}");
            Dim::Fixed(steps.ceil() as i64)
        }
        [Some(0.0), None, Some(1.0)] => cx.sizes(op.limit).map_or(Dim::Unknown, |limit| limit[0]),
        _ => Dim::Unknown,
    };
    Ok(TensorType::new(dtype, [len]))
}

fn eval_range(cx: &Eval, op: &Range) -> OpResult<Tensor> {
    let (dtype, shape, start, step) = (cx.result_dtype(), cx.result_shape(), cx.tensor(op.start), cx.tensor(op.step));
    Ok(if dtype.is_float() {
        let (start, step) = (start.to_reals()[0], step.to_reals()[0]);
        Tensor::from_reals(dtype, &shape, (0..shape[0]).map(|index| start + index as f64 * step))
    } else {
        let (start, step) = (start.to_ints()[0], step.to_ints()[0]);
        Tensor::from_ints(dtype, &shape, (0..shape[0]).map(|index| start + index as i128 * step))
    })
}

op! {
    /// A `float32` tensor of `shape`, drawn anew in each run.
    Random, RandomKind {
        /// From 0 up to but not including 1.
        Uniform = "tfl.random_uniform",
        Normal = "tfl.random_standard_normal",
    } { shape: Value, seed: i64 = 0, seed2: i64 = 0 }
    infer: |cx, op| Ok(TensorType::new(DType::F32, cx.sizes(op.shape)?)),
    facts: { effects: Effects::Random },
}
