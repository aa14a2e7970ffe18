//! Functions of complex numbers, from their parts.

use tensmith_ir::{OpResult, op_error};

use crate::{ComplexPart, Fourier, FourierKind, PartKind, Term, UnaryKind};

/// The distance from zero.
pub fn magnitude(z: Term) -> Term {
    z.graph.emit(ComplexPart { kind: PartKind::Magnitude, input: z.value })
}

/// The angle from the real axis.
pub fn angle(z: Term) -> Term {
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

/// A Fourier transform along one axis.
pub fn fourier(input: Term, axis: i32, kind: FourierKind, length: i32) -> Term {
    input.graph.emit(Fourier { kind, input: input.move_axis(axis, -1).value, length }).move_axis(-1, axis)
}
