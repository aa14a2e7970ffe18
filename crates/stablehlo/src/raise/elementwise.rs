//! Elementwise ops, whose operands are broadcast beforehand, and conversions.

use tensmith_ir::{DType, OpResult, TensorType, Value, op_error};
use tensmith_ops::*;

use super::writer::{Writer, sizes};
use super::{Form, forms};
use crate::attributes::{array, member};

pub const FORMS: &[Form] = forms![unary, binary, select, cast, bitcast, complex, part, quantize, dequantize, fourier;];

fn unary(w: &mut Writer, op: Unary) -> OpResult<Value> {
    let own = op.kind.def().name.split('.').next_back().unwrap_or_default();
    let name = crate::lower::RENAMED.iter().find(|(_, kind)| *kind == op.kind).map_or(own, |(name, _)| name);
    Ok(w.map(if op.kind == UnaryKind::LogicalNot { "not" } else { name }, &[w.value(op.input)]))
}

fn broadcast<const N: usize>(w: &mut Writer, operands: [Value; N]) -> [Value; N] {
    operands.map(|operand| w.broadcast(w.value(operand), &sizes(&w.result())))
}

fn binary(w: &mut Writer, op: Binary) -> OpResult<Value> {
    use BinaryKind::*;
    let [lhs, mut rhs] = broadcast(w, [op.lhs, op.rhs]);
    let is_unsigned = w.facts().dtype(op.lhs)?.integer_range().is_some_and(|(least, _)| least == 0);
    if matches!(op.kind, LeftShift | RightShift) {
        // In core, a negative amount shifts by nothing.
        let zero = w.splat(0.0, &w.ty(rhs))?;
        rhs = w.map("maximum", &[rhs, zero]);
    }
    let name = match op.kind {
        Add => "add",
        Atan2 => "atan2",
        BitwiseAnd | LogicalAnd => "and",
        BitwiseOr | LogicalOr => "or",
        BitwiseXor => "xor",
        Div => "divide",
        LeftShift => "shift_left",
        Maximum => "maximum",
        Minimum => "minimum",
        Mul => "multiply",
        Pow => "power",
        RightShift if is_unsigned => "shift_right_logical",
        RightShift => "shift_right_arithmetic",
        Sub => "subtract",
        TruncateMod => "remainder",
        kind => {
            let found = crate::lower::COMPARISONS.iter().find(|(_, own)| *own == kind);
            return Ok(w.compare(found.ok_or_else(|| op_error!("XLA has no such op"))?.0, lhs, rhs));
        }
    };
    Ok(w.map(name, &[lhs, rhs]))
}

fn select(w: &mut Writer, op: Select) -> OpResult<Value> {
    let operands = broadcast(w, [op.condition, op.on_true, op.on_false]);
    Ok(w.map("select", &operands))
}

fn cast(w: &mut Writer, op: Cast) -> OpResult<Value> {
    let (mut input, from, to) = (w.value(op.input), w.facts().dtype(op.input)?, w.result());
    if from.is_complex() && to.element == DType::Bool.into() {
        let zero = w.splat(0.0, &w.ty(input))?;
        return Ok(w.compare("NE", input, zero));
    } else if from.is_complex() && !to.element.plain().is_some_and(DType::is_complex) {
        let part = if from == DType::C64 { DType::F32 } else { DType::F64 };
        input = w.emit("real", &[input], &[], TensorType::new(part, to.shape));
    }
    Ok(w.convert(input, to.element))
}

fn bitcast(w: &mut Writer, op: Bitcast) -> OpResult<Value> {
    Ok(w.emit("bitcast_convert", &[w.value(op.input)], &[], w.result()))
}

fn complex(w: &mut Writer, op: Complex) -> OpResult<Value> {
    Ok(w.emit("complex", &w.values(&[op.real, op.imaginary]), &[], w.result()))
}

fn part(w: &mut Writer, op: ComplexPart) -> OpResult<Value> {
    let name = match op.kind {
        PartKind::Real => "real",
        PartKind::Imaginary => "imag",
        PartKind::Magnitude => "abs",
    };
    Ok(w.emit(name, &[w.value(op.input)], &[], w.result()))
}

fn quantize(w: &mut Writer, op: Quantize) -> OpResult<Value> {
    Ok(w.emit("uniform_quantize", &[w.value(op.input)], &[], w.result()))
}

fn dequantize(w: &mut Writer, op: Dequantize) -> OpResult<Value> {
    let (input, element) = (w.value(op.input), w.facts().element(op.input)?);
    Ok(match (element.quantized(), w.core.constant(op.input)) {
        (None, _) => w.convert(input, DType::F32.into()),
        // MLIR's quantized types have at most 32 bits.
        (Some(quant), Some(wide)) if quant.storage == DType::I64 => {
            w.constant(expressed(wide, &element)?, DType::F32.into())
        }
        _ => w.emit("uniform_dequantize", &[input], &[], w.result()),
    })
}

/// Core cuts or pads each row to the length of the transform, which StableHLO takes as given.
fn fourier(w: &mut Writer, op: Fourier) -> OpResult<Value> {
    let (input, length) = (w.value(op.input), op.length as usize);
    let (kind, needed) = match op.kind {
        FourierKind::Forward => ("FFT", length),
        FourierKind::Inverse => ("IFFT", length),
        FourierKind::FromReal => ("RFFT", length),
        FourierKind::ToReal => ("IRFFT", length / 2 + 1),
    };
    let own = w.sizes(input);
    let mut ends = vec![[0, 0]; own.len()];
    ends[own.len() - 1][1] = needed as i64 - own[own.len() - 1] as i64;
    let rows = super::arrange::padded(w, input, &ends, None)?;
    Ok(w.emit("fft", &[rows], &[("fft_type", member("fft_type", kind)), ("fft_length", array([length]))], w.result()))
}
