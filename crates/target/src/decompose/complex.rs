//! Complex numbers by their parts.

use tensmith_ir::rewrite::{Decline, Rewrite, Rewriter, Rule};
use tensmith_ir::{DType, rule};
use tensmith_ops::{Binary, BinaryKind, Complex, Unary, UnaryKind};

use crate::repair::replace_by;

pub const RULES: &[Rule] = &[rule!(interleave_parts, Exact), rule!(negate_parts, Exact), rule!(arithmetic, Rounding)];

fn interleave_parts(rw: &mut Rewriter, op: Complex) -> Rewrite {
    let dtype = rw.facts().dtype(rw.result())?;
    replace_by(rw, [op.real, op.imaginary], |parts| Ok(parts[0].graph.stack(&parts, -1).bitcast(dtype)))
}

fn negate_parts(rw: &mut Rewriter, op: Unary) -> Rewrite {
    rw.matches(op.kind == UnaryKind::Neg && rw.facts().dtype(op.input)? == DType::C64)?;
    replace_by(rw, [op.input], |[z]| z.map_parts(|part| -part))
}

fn arithmetic(rw: &mut Rewriter, Binary { kind, lhs, rhs, .. }: Binary) -> Rewrite {
    rw.matches(rw.facts().dtype(lhs)? == DType::C64)?;
    match kind {
        BinaryKind::Add | BinaryKind::Sub => replace_by(rw, [lhs, rhs], |[z, w]| {
            let ((a, b), (c, d)) = (z.parts(), w.parts());
            Ok(a.binary(kind, c).with_imaginary(b.binary(kind, d)))
        }),
        BinaryKind::Div => replace_by(rw, [lhs, rhs], |[z, w]| {
            let ((a, b), (c, d)) = (z.parts(), w.parts());
            // The divisor is scaled first, so that its square neither overflows nor vanishes.
            let scale = c.abs().max(d.abs());
            let (unit_c, unit_d) = (c / scale, d / scale);
            let norm = c * unit_c + d * unit_d;
            Ok(((a * unit_c + b * unit_d) / norm).with_imaginary((b * unit_c - a * unit_d) / norm))
        }),
        BinaryKind::Equal | BinaryKind::NotEqual => replace_by(rw, [lhs, rhs], |[z, w]| {
            let ((a, b), (c, d)) = (z.parts(), w.parts());
            Ok(if kind == BinaryKind::Equal { a.eq(c) & b.eq(d) } else { a.ne(c) | b.ne(d) })
        }),
        _ => Err(Decline::NoMatch),
    }
}
