//! Complex numbers and Fourier transforms.

use tensmith_ir::{OpResult, ensure};
use tensmith_ops::imaginary::{angle, conjugate, fourier, magnitude};
use tensmith_ops::{BroadcastShapes, FourierKind, Term};

use super::call::{Call, known_int, known_ints};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Complex" => |n| n.apply(|[real, imaginary]| Ok(from_parts(real, imaginary))),
    "Real" => |n| n.apply(|[z]| Ok(z.parts().0)),
    "Imag" => |n| n.apply(|[z]| Ok(z.parts().1)),
    "ComplexAbs" => |n| n.apply(|[z]| Ok(magnitude(z))),
    "Angle" => |n| n.apply(|[z]| Ok(angle(z))),
    "Conj" => |n| n.apply(|[z]| conjugate(z)),
    "ConjugateTranspose" => |n| n.apply(|[z, order]| {
        Ok(z.graph.emit(tensmith_ops::Transpose { input: conjugate(z)?.value, order: order.value }))
    }),
    "FFT" | "BatchFFT" => |n| n.formula(|call| transform(call, FourierKind::Forward, 1)),
    "FFT2D" | "BatchFFT2D" => |n| n.formula(|call| transform(call, FourierKind::Forward, 2)),
    "FFT3D" | "BatchFFT3D" => |n| n.formula(|call| transform(call, FourierKind::Forward, 3)),
    "IFFT" | "BatchIFFT" => |n| n.formula(|call| transform(call, FourierKind::Inverse, 1)),
    "IFFT2D" | "BatchIFFT2D" => |n| n.formula(|call| transform(call, FourierKind::Inverse, 2)),
    "IFFT3D" | "BatchIFFT3D" => |n| n.formula(|call| transform(call, FourierKind::Inverse, 3)),
    "RFFT" | "RFFT2D" | "RFFT3D" => |n| n.formula(from_real),
    "IRFFT" | "IRFFT2D" | "IRFFT3D" => |n| n.formula(to_real),
};

fn from_parts<'f>(real: Term<'f>, imaginary: Term<'f>) -> Term<'f> {
    if matches!((real.shape(), imaginary.shape()), (Ok(a), Ok(b)) if a.same(&b)) {
        return real.with_imaginary(imaginary);
    }
    let shape =
        real.graph.emit(BroadcastShapes { lhs: real.shape_vector().value, rhs: imaginary.shape_vector().value });
    real.broadcast_to(shape).with_imaginary(imaginary.broadcast_to(shape))
}

fn transform(call: Call, kind: FourierKind, axes: i32) -> OpResult<Term> {
    let [input] = call.inputs()?;
    (-axes..0).try_fold(input, |input, axis| Ok(fourier(input, axis, kind, known_int(input.size(axis), "length")?)))
}

/// Each of the last axes with the length of its transform, the last one first.
fn lengths(operand: Term) -> OpResult<Vec<(i32, i32)>> {
    let lengths = known_ints(operand, "length")?;
    ensure!(!lengths.is_empty(), "it has no length");
    Ok(lengths.into_iter().rev().zip(1..).map(|(length, place)| (-place, length as i32)).collect())
}

fn from_real(call: Call) -> OpResult<Term> {
    let [input, asked] = call.inputs()?;
    let kind = |axis| if axis == -1 { FourierKind::FromReal } else { FourierKind::Forward };
    Ok(lengths(asked)?.into_iter().fold(input, |input, (axis, length)| fourier(input, axis, kind(axis), length)))
}

fn to_real(call: Call) -> OpResult<Term> {
    let [input, asked] = call.inputs()?;
    let kind = |axis| if axis == -1 { FourierKind::ToReal } else { FourierKind::Inverse };
    Ok(lengths(asked)?.into_iter().rev().fold(input, |input, (axis, length)| fourier(input, axis, kind(axis), length)))
}
