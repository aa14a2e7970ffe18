//! Ops on the bits of integers and floats.

use tensmith_ir::{DType, OpResult, Tensor, ensure, op_error};
use tensmith_ops::{BinaryKind, Term};

use super::call::{Call, integer};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "not" => Each(|call| call.input().and_then(|x| Ok(if x.dtype()? == DType::Bool { !x } else { integer(x, -1)? - x }))),
    "shift_left" | "shift_right_arithmetic" | "shift_right_logical" => Each(shift),
    "popcnt" => Each(|call| call.input().and_then(|x| Ok(x.count_ones()?.cast_like(x)))),
    "count_leading_zeros" => Each(count_leading_zeros),
    "next_after" => Each(next_after),
    "reduce_precision" => Each(reduce_precision),
};

/// The number of an integer type's bits, and the signed type that has as many.
fn integers(x: Term) -> OpResult<(f64, DType)> {
    match x.dtype()? {
        DType::I8 | DType::U8 => Ok((8.0, DType::I8)),
        DType::I16 | DType::U16 => Ok((16.0, DType::I16)),
        DType::I32 | DType::U32 => Ok((32.0, DType::I32)),
        DType::I64 | DType::U64 => Ok((64.0, DType::I64)),
        other => Err(op_error!("it does not take {other}")),
    }
}

/// A shift by a negative amount or by the whole width leaves only copies of the sign, if it keeps that.
fn shift(call: Call) -> OpResult<Term> {
    let [given, amount] = call.inputs()?;
    let (bits, signed) = integers(given)?;
    let (x, amount) = (given.bitcast(signed), amount.bitcast(signed));
    let is_within = amount.ge(0.0) & amount.lt(bits);
    let amount = is_within.select(amount, bits - 1.0);
    let shifted = match call.name {
        "shift_left" => is_within.select(x.binary(BinaryKind::LeftShift, amount), 0.0),
        "shift_right_arithmetic" => x.shift_right(amount),
        _ => {
            // Adding this to a negative number's shift carries the copies of its sign out at the top.
            let carry = x.number(2.0).binary(BinaryKind::LeftShift, bits - 1.0 - amount);
            is_within.select(x.shift_right(amount) + x.lt(0.0).select(carry, 0.0), 0.0)
        }
    };
    Ok(shifted.bitcast(given.dtype()?))
}

/// A number that is not negative is below one power of two for each leading zero.
fn count_leading_zeros(call: Call) -> OpResult<Term> {
    let given = call.input()?;
    let (bits, signed) = integers(given)?;
    let (x, bits) = (given.bitcast(signed), bits as usize);
    let greatest = call.graph.constant(Tensor::from_ints(signed, &[bits], (0..bits).map(|power| (1 << power) - 1)));
    Ok(x.lt(0.0).select(0.0, x.expand(-1).le(greatest).to_index().sum(-1)).cast(signed).bitcast(given.dtype()?))
}

/// Integers that are ordered as IEEE 754's total order has the floats: from a negative NaN over -0 and +0 to a NaN.
pub fn total_order(x: Term) -> OpResult<Term> {
    let bits = x.bitcast(if x.dtype()? == DType::F64 { DType::I64 } else { DType::I32 });
    let sign = integer(bits, 1 << (8 * bits.dtype()?.width() - 1))?;
    Ok(bits.lt(0.0).select(-1.0 - bits.min(-1.0) + sign, bits))
}

fn next_after(call: Call) -> OpResult<Term> {
    let [from, toward] = call.inputs()?;
    ensure!(call.result_type()?.element() == Some(&DType::F32.into()), "it is supported only in float32");
    let grows = from.lt(toward).eq(from.gt(0.0));
    let next = (from.bitcast(DType::I32) + grows.select(call.graph.int(1), -1.0)).bitcast(DType::F32);
    let least = toward.gt(0.0).select(call.graph.int(1), f64::from(i32::MIN + 1)).bitcast(DType::F32);
    let moved = from.eq(toward).select(toward, from.eq(0.0).select(least, next));
    Ok((from.ne(from) | toward.ne(toward)).select(f64::NAN, moved))
}

/// Rounds the mantissa to the nearest even one, and then flushes what the exponent cannot hold.
fn reduce_precision(call: Call) -> OpResult<Term> {
    let (x, exponent, mantissa) = (call.input()?, call.get::<i32>("exponent_bits")?, call.get::<i32>("mantissa_bits")?);
    ensure!(x.dtype()? == DType::F32 && exponent > 0 && mantissa >= 0, "it is supported only up to float32");
    let mut magnitude = x.abs();
    if mantissa < 23 {
        let (bits, step) = (magnitude.bitcast(DType::I32), f64::from(1 << (23 - mantissa)));
        let nudged =
            bits.min(f64::from(f32::INFINITY.to_bits())) + (step / 2.0 - 1.0) + bits.floor_div(step).floor_mod(2.0);
        magnitude = (nudged.floor_div(step) * step).bitcast(DType::F32);
    }
    if exponent < 8 {
        let bias = (1 << (exponent - 1)) - 1;
        let bounded = magnitude.lt(2f64.powi(1 - bias)).select(0.0, magnitude);
        magnitude = magnitude.ge(2f64.powi(bias + 1)).select(f64::INFINITY, bounded);
    }
    Ok(x.ne(x).select(x, x.lt(0.0).select(-magnitude, magnitude)))
}
