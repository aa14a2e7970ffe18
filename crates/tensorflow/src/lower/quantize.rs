//! Quantization that a model simulates or undoes in floats. Each step is TensorFlow's, so that levels agree.

use tensmith_ir::{DType, OpResult, ensure, op_error};
use tensmith_ops::{FakeQuant, ReduceKind, Term};

use super::call::{Call, known_int};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "FakeQuantWithMinMaxArgs" | "FakeQuantWithMinMaxVars" | "FakeQuantWithMinMaxVarsPerChannel" => |n| n.formula(fake),
    "QuantizeAndDequantize" | "QuantizeAndDequantizeV2" => |n| n.formula(round_trip),
    "QuantizeAndDequantizeV3" | "QuantizeAndDequantizeV4" => |n| n.formula(round_trip),
    "Dequantize" => |n| n.formula(dequantize),
};

fn fake(call: Call) -> OpResult<Term> {
    let [input] = call.leading()?;
    let min = call.operand(1).unwrap_or(call.graph.real(call.real_or("min", -6.0)?)).value;
    let max = call.operand(2).unwrap_or(call.graph.real(call.real_or("max", 6.0)?)).value;
    let (bits, narrow_range) = (call.attr_or("num_bits", 8)?, call.flag("narrow_range")?);
    Ok(call.graph.emit(FakeQuant { input: input.value, min, max, bits, narrow_range }))
}

/// The axis that has a range for each index, if any has.
fn channel_axis(call: Call, input: Term) -> OpResult<Option<usize>> {
    Some(call.attr_or("axis", -1)?).filter(|&axis| axis != -1).map(|axis| input.axis(axis)).transpose()
}

/// One end of a range, shaped to broadcast against `input`.
fn along_channels<'f>(call: Call, end: Term<'f>, input: Term) -> OpResult<Term<'f>> {
    Ok(match channel_axis(call, input)? {
        Some(axis) => end.before_ones(input.rank()? - axis - 1),
        None => end.reshape(&[]),
    })
}

fn round_trip(call: Call) -> OpResult<Term> {
    let [input] = call.leading()?;
    let bits = call.operand(3).map_or(call.attr_or("num_bits", 8), |bits| known_int(bits, "number of bits"))?;
    ensure!((1..=62).contains(&bits), "it has {bits} bits");
    let (lowest, highest) = match call.attr_or("signed_input", true)? {
        true => (f64::from(u8::from(call.flag("narrow_range")?)) - 2f64.powi(bits - 1), 2f64.powi(bits - 1) - 1.0),
        false => (0.0, 2f64.powi(bits) - 1.0),
    };
    let is_given = call.attr_or("range_given", call.name().ends_with("V3"))?;
    let end = |operand: usize, attribute: &str, kind: ReduceKind| match call.operand(operand) {
        Some(end) if is_given => along_channels(call, end, input),
        None if is_given => Ok(input.number(call.real_or(attribute, 0.0)?)),
        _ => {
            let kept = channel_axis(call, input)?;
            Ok(input.reduce(kind, (0..input.rank()?).filter(|&axis| Some(axis) != kept), true))
        }
    };
    let (min, max) = (end(1, "input_min", ReduceKind::Min)?, end(2, "input_max", ReduceKind::Max)?);
    let [from_min, from_max] = [(lowest, min), (highest, max)]
        .map(|(level, end)| (end * level).gt(0.0).select(level / end, f64::from(f32::MAX)));
    let min_decides = from_min.lt(from_max);
    let step = min_decides.select(min / lowest, max / highest);
    let (min, max) = (min_decides.select(min, step * lowest), min_decides.select(step * highest, max));
    let scaled = if is_given { input.clamp(min, max) } else { input } * from_min.min(from_max);
    Ok(if call.text_or("round_mode", "HALF_TO_EVEN")? == "HALF_UP" { (scaled + 0.5).floor() } else { scaled.round() }
        * step)
}

fn dequantize(call: Call) -> OpResult<Term> {
    let [input, min, max] = call.inputs()?;
    let (min, max) = (along_channels(call, min, input)?, along_channels(call, max, input)?);
    let (lowest, highest) = input.dtype()?.integer_range().ok_or_else(|| op_error!("its input is not quantized"))?;
    let (lowest, highest, levels) = (lowest as f64, highest as f64, input.to_real());
    let step = (max - min) / (highest - lowest);
    let reals = match call.text_or("mode", "MIN_COMBINED")?.as_str() {
        "MIN_COMBINED" => (levels - lowest) * step + min,
        "MIN_FIRST" => {
            let start = ((min / step).abs() + 0.5).floor() * min.sign() * step;
            (levels - lowest) * step + step.eq(0.0).select(min, start)
        }
        "SCALED" if lowest == 0.0 => levels * (max / highest),
        "SCALED" => levels * (min / (lowest + f64::from(u8::from(call.flag("narrow_range")?)))).max(max / highest),
        other => return Err(op_error!("the mode {other} is not supported")),
    };
    Ok(reals.cast(call.attr_or("dtype", DType::F32)?))
}
