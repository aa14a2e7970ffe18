//! Arithmetic, comparisons, reductions and products.

use std::f64::consts::{LN_2, LN_10};

use smol_str::SmolStr;
use tensmith_ir::{DType, OpResult, ensure};
use tensmith_ops::{ArgKind, BinaryKind as B, Cumsum, ReduceKind, Term, UnaryKind as U};

use super::SECOND;
use crate::lower::call::Call;
use crate::lower::layers::normalization::centred;
use crate::lower::operands::FIRST;
use crate::lower::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "ops.Abs" | "ops.Absolute" | "tf.abs" => |c| Ok(c.input()?.abs()),
    "ops.Negative" | "tf.negative" => |c| Ok(-c.input()?),
    "ops.Sign" | "tf.sign" => |c| Ok(c.input()?.sign()),
    "ops.Square" | "tf.square" => |c| Ok(c.input()?.square()),
    "ops.Arccos" | "tf.acos" => |c| real(c, U::Acos),
    "ops.Arccosh" | "tf.acosh" => |c| real(c, U::Acosh),
    "ops.Arcsin" | "tf.asin" => |c| real(c, U::Asin),
    "ops.Arcsinh" | "tf.asinh" => |c| real(c, U::Asinh),
    "ops.Arctan" | "tf.atan" => |c| real(c, U::Atan),
    "ops.Arctanh" | "tf.atanh" => |c| real(c, U::Atanh),
    "ops.Ceil" | "tf.ceil" => |c| real(c, U::Ceil),
    "ops.Cos" | "tf.cos" => |c| real(c, U::Cos),
    "ops.Cosh" | "tf.cosh" => |c| real(c, U::Cosh),
    "ops.Erf" | "tf.erf" => |c| real(c, U::Erf),
    "ops.Erfc" | "tf.erfc" => |c| real(c, U::Erfc),
    "ops.Exp" | "tf.exp" => |c| real(c, U::Exp),
    "ops.Expm1" | "tf.expm1" => |c| real(c, U::Expm1),
    "ops.Floor" | "tf.floor" => |c| real(c, U::Floor),
    "ops.Log" | "tf.log" => |c| real(c, U::Log),
    "ops.Log1p" | "tf.log1p" => |c| real(c, U::Log1p),
    "ops.Rsqrt" | "tf.rsqrt" => |c| real(c, U::Rsqrt),
    "ops.Sin" | "tf.sin" => |c| real(c, U::Sin),
    "ops.Sinh" | "tf.sinh" => |c| real(c, U::Sinh),
    "ops.Sqrt" | "tf.sqrt" => |c| real(c, U::Sqrt),
    "ops.Tan" | "tf.tan" => |c| real(c, U::Tan),
    "ops.Tanh" | "tf.tanh" => |c| real(c, U::Tanh),
    "ops.Log2" => |c| Ok(real(c, U::Log)? / LN_2),
    "ops.Log10" => |c| Ok(real(c, U::Log)? / LN_10),
    "ops.Reciprocal" | "tf.reciprocal" => |c| Ok(1.0 / floating(c.input()?)),
    "ops.Round" | "tf.round" => round,
    "ops.Isnan" | "tf.is_nan" => |c| c.input().map(|x| x.ne(x)),
    "ops.Cast" | "tf.cast" => |c| Ok(c.input()?.cast(c.get("1|dtype")?)),

    "ops.Add" | "tf.add" => |c| binary(c, B::Add),
    "ops.Subtract" | "tf.subtract" => |c| binary(c, B::Sub),
    "ops.Multiply" | "tf.multiply" => |c| binary(c, B::Mul),
    "ops.Divide" | "ops.TrueDivide" | "tf.divide" | "tf.truediv" => |c| quotient(c).map(|[x, y]| x / y),
    "ops.DivideNoNan" | "tf.divide_no_nan" => |c| quotient(c).map(|[x, y]| y.eq(0.0).select(0.0, x / y)),
    "ops.FloorDivide" | "tf.floordiv" | "tf.floor_div" => |c| binary(c, B::FloorDiv),
    "ops.Mod" | "tf.floormod" | "tf.mod" => |c| binary(c, B::FloorMod),
    "ops.Power" | "tf.pow" => |c| binary(c, B::Pow),
    "ops.Maximum" | "tf.maximum" => |c| binary(c, B::Maximum),
    "ops.Minimum" | "tf.minimum" => |c| binary(c, B::Minimum),
    "ops.Arctan2" => |c| binary(c, B::Atan2),
    "tf.squared_difference" => |c| binary(c, B::SquaredDifference),
    "tf.add_n" => |c| c.operand_list(FIRST).map(|terms| terms[1..].iter().fold(terms[0], |sum, &term| sum + term)),
    "ops.Clip" | "tf.clip_by_value" => |c| {
        let [x, least, greatest] = c.operands([FIRST, "x_min|clip_value_min", "x_max|clip_value_max"])?;
        Ok(x.clamp(least, greatest))
    },

    "ops.Equal" | "tf.equal" | "tf.eq" => |c| binary(c, B::Equal),
    "ops.NotEqual" | "tf.not_equal" | "tf.ne" => |c| binary(c, B::NotEqual),
    "ops.Greater" | "tf.greater" => |c| binary(c, B::Greater),
    "ops.GreaterEqual" | "tf.greater_equal" => |c| binary(c, B::GreaterEqual),
    "ops.Less" | "tf.less" => |c| binary(c, B::Less),
    "ops.LessEqual" | "tf.less_equal" => |c| binary(c, B::LessEqual),
    "ops.LogicalAnd" | "tf.logical_and" => |c| logical(c, B::LogicalAnd),
    "ops.LogicalOr" | "tf.logical_or" => |c| logical(c, B::LogicalOr),
    "ops.LogicalXor" | "tf.logical_xor" => |c| logical(c, B::NotEqual),
    "ops.LogicalNot" | "tf.logical_not" => |c| Ok(!c.input()?.cast(DType::Bool)),
    "ops.Where" | "tf.where" => |c| {
        let [on_true, on_false] = c.operands(["1|x1|x", "2|x2|y"])?;
        Ok(c.tensor("0|condition")?.cast(DType::Bool).select(on_true, on_false))
    },

    "ops.All" | "tf.reduce_all" => |c| reduce(c, c.input()?.cast(DType::Bool), ReduceKind::All),
    "ops.Any" | "tf.reduce_any" => |c| reduce(c, c.input()?.cast(DType::Bool), ReduceKind::Any),
    "ops.Max" | "ops.Amax" | "tf.reduce_max" => |c| reduce(c, c.input()?, ReduceKind::Max),
    "ops.Min" | "ops.Amin" | "tf.reduce_min" => |c| reduce(c, c.input()?, ReduceKind::Min),
    "ops.Sum" => |c| reduce(c, countable(c.input()?)?, ReduceKind::Sum),
    "ops.Prod" => |c| reduce(c, countable(c.input()?)?, ReduceKind::Product),
    "ops.Mean" => |c| reduce(c, floating(c.input()?), ReduceKind::Mean),
    "tf.reduce_sum" => |c| reduce(c, c.input()?, ReduceKind::Sum),
    "tf.reduce_prod" => |c| reduce(c, c.input()?, ReduceKind::Product),
    "tf.reduce_mean" => |c| reduce(c, c.input()?, ReduceKind::Mean),
    "ops.Var" | "tf.reduce_variance" => variance,
    "ops.Std" | "tf.reduce_std" => |c| variance(c).map(Term::sqrt),
    "ops.Logsumexp" | "tf.reduce_logsumexp" => log_sum_exp,
    "ops.Argmax" | "tf.argmax" => |c| arg_reduce(c, ArgKind::Max),
    "ops.Argmin" | "tf.argmin" => |c| arg_reduce(c, ArgKind::Min),
    "ops.Cumsum" | "tf.cumsum" => cumsum,
    "ops.TopK" | "tf.top_k" => |c| {
        // Where any order will do, so will the sorted one.
        c.ignore(&["sorted", "is_stable"]);
        c.require("index_type", DType::I32)?;
        c.input()?.top(c.graph.int(c.get_or("k", 1)?)).map(|(values, indices)| vec![values, indices])
    },

    "ops.Matmul" | "tf.matmul" => matmul,
    "ops.Einsum" => |c| {
        let operands = if c.has("1") { c.operands(["0", "1"])?.to_vec() } else { vec![c.input()?] };
        Ok(c.graph.einsum(&c.get::<SmolStr>("subscripts")?, &operands))
    },
};

/// `x` if it holds reals or complex numbers, and else as `float32`.
pub fn floating(x: Term<'_>) -> Term<'_> {
    if x.dtype().is_ok_and(|dtype| dtype.is_float() || dtype.is_complex()) { x } else { x.to_real() }
}

/// Booleans and narrow integers are summed in 32 bits.
fn countable(x: Term<'_>) -> OpResult<Term<'_>> {
    Ok(match x.dtype()? {
        DType::Bool | DType::I8 | DType::I16 => x.cast(DType::I32),
        DType::U8 | DType::U16 => x.cast(DType::U32),
        _ => x,
    })
}

fn real<'f>(c: &Call<'f>, kind: U) -> OpResult<Term<'f>> {
    Ok(floating(c.input()?).unary(kind))
}

fn round<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let (x, decimals) = (c.input()?, c.get_or("decimals", 0)?);
    let scale = 10f64.powi(decimals);
    match decimals {
        0.. if x.dtype()?.is_integer() => Ok(x),
        0 => Ok(x.round()),
        _ => Ok(((floating(x) * scale).round() / scale).cast_like(x)),
    }
}

fn binary<'f>(c: &Call<'f>, kind: B) -> OpResult<Term<'f>> {
    let [x, y] = c.operands([FIRST, "1|x2|y|other"])?;
    Ok(x.binary(kind, y))
}

/// The operands of a true division. TensorFlow divides wide integers in `float64`.
fn quotient<'f>(c: &Call<'f>) -> OpResult<[Term<'f>; 2]> {
    let operands = c.operands([FIRST, SECOND])?;
    let is_wide = c.is_keras2() && matches!(operands[0].dtype()?, DType::I32 | DType::I64);
    Ok(operands.map(|x| if is_wide { x.cast(DType::F64) } else { floating(x) }))
}

fn logical<'f>(c: &Call<'f>, kind: B) -> OpResult<Term<'f>> {
    Ok(c.input()?.cast(DType::Bool).binary(kind, c.tensor(SECOND)?.cast(DType::Bool)))
}

/// The axes that a reduction names, or else all.
pub fn reduced_axes(c: &Call, x: Term) -> OpResult<Vec<usize>> {
    c.axes("axis", x, &(0..x.rank()? as i32).collect::<Vec<_>>())
}

fn reduce<'f>(c: &Call<'f>, x: Term<'f>, kind: ReduceKind) -> OpResult<Term<'f>> {
    Ok(x.reduce(kind, reduced_axes(c, x)?, c.flag("keepdims")?))
}

fn variance<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = floating(c.input()?);
    reduce(c, centred(x, &reduced_axes(c, x)?).0.square(), ReduceKind::Mean)
}

fn log_sum_exp<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = floating(c.input()?);
    // An infinite peak would make NaN of itself.
    let peak = x.reduce(ReduceKind::Max, reduced_axes(c, x)?, true).clamp(f64::from(f32::MIN), f64::from(f32::MAX));
    Ok(reduce(c, (x - peak).exp(), ReduceKind::Sum)?.log() + reduce(c, peak, ReduceKind::Max)?)
}

/// The input and the axis to work along. With none named, Keras flattens the input, and TensorFlow takes the first.
fn along_axis<'f>(c: &Call<'f>) -> OpResult<(Term<'f>, usize)> {
    let x = if c.has("axis") || c.is_keras2() { c.input()? } else { c.input()?.flatten() };
    Ok((x, x.axis(c.get_or("axis", 0)?)?))
}

fn arg_reduce<'f>(c: &Call<'f>, kind: ArgKind) -> OpResult<Term<'f>> {
    let (x, axis) = along_axis(c)?;
    let index = c.get_or("output_type", if c.is_keras2() { DType::I64 } else { DType::I32 })?;
    let found = x.arg_reduce(kind, axis, index);
    Ok(match c.flag("keepdims")? {
        false => found,
        true if c.has("axis") => found.expand(axis),
        true => found.before_ones(c.input()?.rank()?),
    })
}

fn cumsum<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let (x, axis) = along_axis(c)?;
    let input = x.cast(c.get_or("dtype", if x.dtype()? == DType::Bool { DType::I32 } else { x.dtype()? })?).value;
    let axis = c.graph.int(axis as i64).value;
    Ok(c.graph.emit(Cumsum { input, axis, exclusive: c.flag("exclusive")?, reverse: c.flag("reverse")? }))
}

fn matmul<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    c.ignore(&["a_is_sparse", "b_is_sparse", "grad_a", "grad_b"]);
    let [mut x, mut y] = c.operands([FIRST, SECOND])?;
    ensure!(!x.dtype()?.is_complex(), "it does not take complex numbers");
    if c.flag("transpose_a")? | c.flag("adjoint_a")? {
        x = x.transposed();
    }
    if c.flag("transpose_b")? | c.flag("adjoint_b")? {
        y = y.transposed();
    }
    Ok(match (x.rank()?, y.rank()?) {
        (_, 1) => (x * y).sum(-1),
        (1, _) => x.expand(0).matmul(y).squeeze(-2),
        _ => x.matmul(y),
    })
}
