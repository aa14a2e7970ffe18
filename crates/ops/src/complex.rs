//! Making complex numbers, and taking them apart.

use num_complex::Complex64;
use tensmith_ir::{DType, Eval, Infer, OpResult, Tensor, TensorType, Value, op, op_error};

use crate::check;

op! {
    /// The complex numbers with these parts, which have one shape.
    Complex = "core.complex" { real: Value, imaginary: Value }
    infer: infer_complex,
    eval: eval_complex,
}

fn infer_complex(cx: &Infer, op: &Complex) -> OpResult<TensorType> {
    check::common_element(cx, &[op.real, op.imaginary])?;
    let shape = check::same_shape(&cx.shape(op.real)?, &cx.shape(op.imaginary)?)?;
    Ok(TensorType::new(complex_of(cx.dtype(op.real)?)?, shape))
}

fn eval_complex(cx: &Eval, op: &Complex) -> OpResult<Tensor> {
    let parts = cx.tensor(op.real).to_reals().into_iter().zip(cx.tensor(op.imaginary).to_reals());
    let numbers = parts.map(|(real, imaginary)| Complex64::new(real, imaginary)).collect();
    Ok(Tensor::from_complexes(cx.result_dtype(), &cx.result_shape(), numbers))
}

op! {
    /// A real number for each complex one.
    ComplexPart, PartKind { Real = "tfl.real", Imaginary = "tfl.imag", Magnitude = "tfl.complex_abs" } { input: Value }
    infer: |cx, op| Ok(TensorType::new(part_of(cx.dtype(op.input)?)?, cx.shape(op.input)?)),
    eval: eval_part,
}

fn eval_part(cx: &Eval, op: &ComplexPart) -> OpResult<Tensor> {
    let part = |z: Complex64| match op.kind {
        PartKind::Real => z.re,
        PartKind::Imaginary => z.im,
        PartKind::Magnitude => libm::hypot(z.re, z.im),
    };
    let parts = cx.tensor(op.input).to_complexes().into_iter().map(part);
    Ok(Tensor::from_reals(cx.result_dtype(), &cx.result_shape(), parts))
}

/// The complex type whose parts are `part`.
pub(crate) fn complex_of(part: DType) -> OpResult<DType> {
    match part {
        DType::F32 => Ok(DType::C64),
        DType::F64 => Ok(DType::C128),
        _ => Err(op_error!("it takes float32 or float64, not {part}")),
    }
}

/// The type of a complex type's parts.
pub(crate) fn part_of(complex: DType) -> OpResult<DType> {
    match complex {
        DType::C64 => Ok(DType::F32),
        DType::C128 => Ok(DType::F64),
        _ => Err(op_error!("it takes complex numbers, not {complex}")),
    }
}
