//! Narrow and quantized floats, which are computed in `float32`.
//!
//! Halves are rounded only where the model converts to them, as XLA also allows. A quantized result is rounded after
//! each op, which is how StableHLO defines those. That gives the form that quantization-aware training leaves, with
//! weights that lie on their grid, from which the quantizer makes integer ops.

use tensmith_ir::{DType, ElementType, OpResult, QuantType, Tensor, Type, ensure, op_error};
use tensmith_ops::{Bitcast, Dequantize, Quantize, Term, expressed};

use super::array::Array;
use super::call::Call;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "constant" => One(constant),
    "convert" => Each(convert),
    "uniform_quantize" | "uniform_dequantize" => Each(|call| call.input()),
    "bitcast_convert" => Lazy(bitcast),
};

/// The ops whose results are elements of their operands.
const MOVING: &str = "broadcast_in_dim case composite concatenate dynamic_broadcast_in_dim dynamic_reshape dynamic_slice \
    dynamic_update_slice func.call gather if maximum minimum optimization_barrier pad reshape reverse select slice \
    transpose while";

fn quantized(ty: &Type) -> Option<&QuantType> {
    ty.element()?.quantized()
}

/// The type in which values of a declared type are computed.
pub fn computed(declared: &Type) -> OpResult<DType> {
    match declared.element() {
        _ if matches!(declared, Type::Opaque(name) if name == crate::dialect::TOKEN) => Ok(DType::Bool),
        Some(&ElementType::Plain(dtype)) if dtype != DType::String => {
            Ok(if dtype.is_half() { DType::F32 } else { dtype })
        }
        Some(ElementType::Quantized(_)) => Ok(DType::F32),
        // Sizes, as the `shape` dialect has them.
        Some(ElementType::Opaque(name)) if name == "index" => Ok(DType::I32),
        _ => Err(op_error!("its type {declared} is not supported")),
    }
}

/// A tensor from outside, in the type in which it is computed with.
pub fn widened(term: Term) -> OpResult<Term> {
    Ok(match term.graph.ask(|cx| cx.element(term.value))? {
        ElementType::Quantized(_) => term.graph.emit(Dequantize { input: term.value }),
        ElementType::Plain(dtype) if dtype.is_half() => term.to_real(),
        _ => term,
    })
}

/// A tensor in the type that is declared for it.
pub fn narrowed<'f>(term: Term<'f>, declared: &Type) -> OpResult<Term<'f>> {
    Ok(match (declared.element(), term.producer()) {
        (Some(to), Some(Dequantize { input })) if term.graph.ask(|cx| cx.element(input))? == *to => {
            term.graph.term(input)
        }
        (Some(to @ ElementType::Quantized(_)), _) => term.graph.emit(Quantize { input: term.value, to: to.clone() }),
        (Some(&ElementType::Plain(dtype)), _) => term.cast(dtype),
        _ => term,
    })
}

fn constant(call: Call) -> OpResult<Term> {
    let declared = call.result_type()?;
    let dtype = computed(declared)?;
    let stored =
        call.attrs.0.get("value").and_then(|value| value.as_tensor()).filter(|own| own.dtype() != DType::String);
    let stored = stored.ok_or_else(|| op_error!("its value is elided, or of a type that is not supported"))?;
    let widen =
        |stored: &Tensor| OpResult::Ok(expressed(stored, declared.element().unwrap_or(&dtype.into()))?.cast(dtype));
    let is_uniform = quantized(declared).is_none_or(|quant| quant.axis.is_none());
    Ok(call.graph.constant(match stored.splat().filter(|_| is_uniform) {
        Some(splat) => widen(&splat)?.broadcast(stored.shape()),
        None => widen(stored)?,
    }))
}

fn convert(call: Call) -> OpResult<Term> {
    let (input, to) = (call.input()?, call.result_dtype()?);
    let declared = call.result_type()?.element().and_then(ElementType::plain);
    let is_idle = call.declared(call.op.operands().first())?.element() == call.result_type()?.element();
    Ok(match declared {
        Some(half) if half.is_half() && !is_idle => input.cast(half).cast(to),
        _ if input.dtype()?.is_complex() && !to.is_complex() => input.parts().0.cast(to),
        _ => input.cast(to),
    })
}

fn bitcast(call: Call) -> OpResult<Vec<Array>> {
    let (input, from, to) = (call.input()?, call.declared(call.op.operands().first())?, call.result_type()?);
    let storage =
        |ty: &Type| ty.element().and_then(ElementType::storage).filter(|&own| !matches!(own, DType::Bool | DType::I4));
    let (stored_as, read_as) =
        storage(from).zip(storage(to)).ok_or_else(|| op_error!("elements of less than a byte are not supported"))?;
    let stored = match quantized(from) {
        Some(quant) => steps(input, quant).map(|(scale, zero_point)| (input / scale).round() + zero_point)?,
        None => input,
    };
    let stored = stored.cast(stored_as);
    let read = if stored_as == read_as {
        stored
    } else {
        call.graph.emit(Bitcast { input: stored.value, to: read_as.into() })
    };
    let read = match quantized(to) {
        Some(quant) => steps(read, quant).map(|(scale, zero_point)| (read.to_real() - zero_point) * scale)?,
        None => widened(read)?,
    };
    Ok(vec![Array::whole(read)?])
}

/// The scales and zero points of a type, shaped to broadcast against a tensor of it.
fn steps<'f>(like: Term<'f>, quant: &QuantType) -> OpResult<(Term<'f>, Term<'f>)> {
    ensure!(quant.blocks.is_none(), "only a constant can be quantized in blocks");
    let after = quant.axis.map(|axis| OpResult::Ok((like.axis(axis)? + 1..like.rank()?).len())).transpose()?;
    let shaped = |numbers: Term<'f>| after.map_or_else(|| numbers.reshape(&[]), |after| numbers.before_ones(after));
    let zero_points = quant.zero_points.iter().map(|&zero_point| zero_point as f64);
    Ok((shaped(like.graph.reals(quant.scales.iter().copied())), shaped(like.graph.reals(zero_points))))
}

/// An op's result, rounded to the nearest that its `declared` type has, if that is quantized.
pub fn rounded(call: Call, result: Array, declared: &Type) -> OpResult<Array> {
    let Some(quant) = quantized(declared).filter(|quant| !stays_on_grid(call, quant)) else { return Ok(result) };
    let term = result.term(call.graph)?;
    let has_kernel = quant.axis.is_none() && matches!(quant.storage, DType::I8 | DType::U8 | DType::I16);
    let (least, greatest) = (quant.range.0 as f64, quant.range.1 as f64);
    let (scale, zero_point) = steps(term, quant)?;
    if !has_kernel || term.known().is_some() {
        return Array::whole((((term / scale).round() + zero_point).clamp(least, greatest) - zero_point) * scale);
    }
    // Kernels saturate at the ends of the storage type, so a range that lies within those takes a clamp.
    let is_narrow = quant.storage.integer_range() != Some((quant.range.0.into(), quant.range.1.into()));
    let term = if is_narrow { term.clamp((least - zero_point) * scale, (greatest - zero_point) * scale) } else { term };
    Array::whole(widened(narrowed(term, declared)?)?)
}

/// Whether an op's results are multiples of their scale without being rounded, and within their range.
fn stays_on_grid(call: Call, result: &QuantType) -> bool {
    let operands: Vec<_> =
        call.op.operands().iter().filter_map(|&operand| quantized(call.lowerer.source.ty(operand))).collect();
    let is_alike = operands
        .iter()
        .all(|own| (&own.scales, &own.zero_points, own.range) == (&result.scales, &result.zero_points, result.range));
    match (call.name, &operands[..], result.storage) {
        ("constant" | "bitcast_convert", ..) => true,
        ("add" | "subtract", _, DType::I32) => is_alike,
        ("convolution" | "dot_general" | "dot", [input, weights], DType::I32) => {
            let products = weights.scales.iter().cycle().map(|scale| scale * input.scales.first().unwrap_or(&0.0));
            result.scales.iter().zip(products).all(|(scale, product)| (scale - product).abs() <= 1e-6 * scale)
        }
        (name, ..) => is_alike && MOVING.split(' ').any(|own| own == name),
    }
}
