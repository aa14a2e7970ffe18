//! Complex numbers and Fourier transforms.

use tensmith_ir::{OpResult, ensure, op_error};
use tensmith_ops::{BroadcastShapes, ComplexPart, Fourier, FourierKind, PartKind, Term, UnaryKind};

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

fn magnitude(z: Term) -> Term {
    z.graph.emit(ComplexPart { kind: PartKind::Magnitude, input: z.value })
}

fn angle(z: Term) -> Term {
    let (real, imaginary) = z.parts();
    imaginary.atan2(real)
}

/// The conjugate, which for real numbers is the same.
pub fn conjugate(z: Term) -> OpResult<Term> {
    if !z.dtype()?.is_complex() {
        return Ok(z);
    }
    let (real, imaginary) = z.parts();
    Ok(real.with_imaginary(-imaginary))
}

/// A function of complex numbers, on its principal branch.
pub fn function(kind: UnaryKind, z: Term) -> OpResult<Term> {
    let (x, y) = z.parts();
    Ok(match kind {
        UnaryKind::Neg | UnaryKind::Square => z.unary(kind),
        UnaryKind::Exp => from_polar(x.exp(), y),
        UnaryKind::Log => magnitude(z).log().with_imaginary(angle(z)),
        UnaryKind::Sqrt => from_polar(magnitude(z).sqrt(), angle(z) * 0.5),
        UnaryKind::Rsqrt => from_polar(magnitude(z).rsqrt(), angle(z) * -0.5),
        UnaryKind::Sign => {
            let length = magnitude(z);
            z.map_parts(|part| part / length.eq(0.0).select(1.0, length))?
        }
        UnaryKind::Sin => (x.sin() * y.unary(UnaryKind::Cosh)).with_imaginary(x.cos() * y.unary(UnaryKind::Sinh)),
        UnaryKind::Cos => (x.cos() * y.unary(UnaryKind::Cosh)).with_imaginary(-x.sin() * y.unary(UnaryKind::Sinh)),
        _ => return Err(op_error!("it is not supported for complex numbers; compute with their parts")),
    })
}

fn from_polar<'f>(length: Term<'f>, angle: Term<'f>) -> Term<'f> {
    (length * angle.cos()).with_imaginary(length * angle.sin())
}

/// The matrix product, of real or complex numbers.
pub fn product<'f>(lhs: Term<'f>, rhs: Term<'f>, real: impl Fn(Term<'f>, Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    if !lhs.dtype()?.is_complex() {
        return Ok(real(lhs, rhs));
    }
    let ((a, b), (c, d)) = (lhs.parts(), rhs.parts());
    Ok((real(a, c) - real(b, d)).with_imaginary(real(a, d) + real(b, c)))
}

fn along(input: Term, axis: i32, kind: FourierKind, length: i32) -> Term {
    input.graph.emit(Fourier { kind, input: input.move_axis(axis, -1).value, length }).move_axis(-1, axis)
}

fn transform(call: Call, kind: FourierKind, axes: i32) -> OpResult<Term> {
    let [input] = call.inputs()?;
    (-axes..0).try_fold(input, |input, axis| Ok(along(input, axis, kind, known_int(input.size(axis), "length")?)))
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
    Ok(lengths(asked)?.into_iter().fold(input, |input, (axis, length)| along(input, axis, kind(axis), length)))
}

fn to_real(call: Call) -> OpResult<Term> {
    let [input, asked] = call.inputs()?;
    let kind = |axis| if axis == -1 { FourierKind::ToReal } else { FourierKind::Inverse };
    Ok(lengths(asked)?.into_iter().rev().fold(input, |input, (axis, length)| along(input, axis, kind(axis), length)))
}
