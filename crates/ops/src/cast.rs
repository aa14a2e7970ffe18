//! Changing the element type, and the limits of each type.

use tensmith_ir::{DType, Dim, ElementType, Eval, Infer, OpResult, Tensor, TensorType, Value, ensure, op, op_error};

use crate::check;

op! {
    /// Converts each element. A float loses its fraction, and an integer wraps.
    Cast = "tfl.cast" { input: Value, to: ElementType }
    infer: infer_cast,
    sizes: |cx, op| cx.sizes(op.input).ok(),
    eval: |cx, op| Ok(cx.tensor(op.input).cast(cx.result_dtype())),
}

fn infer_cast(cx: &Infer, op: &Cast) -> OpResult<TensorType> {
    target_dtype(&op.to)?;
    Ok(TensorType::new(op.to.clone(), check::numbers(cx, op.input)?.shape))
}

op! {
    /// Reads the same bytes as another type. A narrower one adds a last axis, and a wider one takes it away.
    Bitcast = "tfl.bitcast" { input: Value, to: ElementType }
    infer: infer_bitcast,
    eval: eval_bitcast,
}

fn infer_bitcast(cx: &Infer, op: &Bitcast) -> OpResult<TensorType> {
    let shape = check::numbers(cx, op.input)?.shape;
    let (from, to) = (cx.dtype(op.input)?.width(), target_dtype(&op.to)?.width());
    let shape = if from < to {
        let last = check::axis(-1, shape.rank())?;
        check::unify("the last axis", shape[last], (to / from).into())?;
        shape[..last].into()
    } else {
        shape.iter().copied().chain((from > to).then(|| Dim::from(from / to))).collect::<tensmith_ir::Shape>()
    };
    Ok(TensorType::new(op.to.clone(), shape))
}

fn eval_bitcast(cx: &Eval, op: &Bitcast) -> OpResult<Tensor> {
    Tensor::from_bytes(cx.result_dtype(), &cx.result_shape(), cx.tensor(op.input).bytes().into_owned().into())
}

fn target_dtype(to: &ElementType) -> OpResult<DType> {
    let dtype = to.storage().unwrap_or(DType::String);
    ensure!(dtype != DType::String, "it gives only numbers and booleans");
    Ok(dtype)
}

/// The least and the greatest finite number of a real type, as scalars.
pub fn finite_extremes(dtype: DType) -> OpResult<(Tensor, Tensor)> {
    let greatest = match (dtype, dtype.integer_range()) {
        (_, Some((least, greatest))) => {
            return Ok((Tensor::from_ints(dtype, &[], [least]), Tensor::from_ints(dtype, &[], [greatest])));
        }
        (DType::F16, _) => 65504.0,
        (DType::BF16, _) => f32::from_bits(0x7f7f_0000).into(),
        (DType::F32, _) => f32::MAX.into(),
        (DType::F64, _) => f64::MAX,
        _ => return Err(op_error!("it does not take {dtype}")),
    };
    Ok((Tensor::from_reals(dtype, &[], [-greatest]), Tensor::from_reals(dtype, &[], [greatest])))
}
