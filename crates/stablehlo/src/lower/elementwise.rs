//! Arithmetic, comparisons and functions of each element.

use tensmith_ir::{DType, OpResult, ensure, op_error};
use tensmith_ops::{BinaryKind, Term, UnaryKind, imaginary, special};

use super::bits::total_order;
use super::body::Body;
use super::call::Call;
use super::extremes::with_nans;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "acos" | "acosh" | "asin" | "asinh" | "atan" | "atanh" | "ceil" | "cosh" | "cosine" | "erf" | "erfc" => Each(function),
    "exponential" | "exponential_minus_one" | "floor" | "lgamma" | "log" | "log_plus_one" | "logistic" => Each(function),
    "negate" | "round_nearest_even" | "rsqrt" | "sine" | "sinh" | "sqrt" | "square" | "tan" | "tanh" => Each(function),
    "abs" => Each(|call| call.input().and_then(|x| Ok(if x.dtype()?.is_complex() { imaginary::magnitude(x) } else { x.abs() }))),
    "sign" => Each(sign),
    "cbrt" => Each(|call| call.input().map(|x| x.abs().pow(1.0 / 3.0) * x.sign())),
    "round_nearest_afz" => Each(|call| {
        call.input().map(|x| (x.abs().floor() + (x.abs() - x.abs().floor()).ge(0.5).cast_like(x)) * x.sign())
    }),
    "is_finite" => Each(|call| call.input().map(|x| x.abs().lt(f64::INFINITY))),
    "is_inf" => Each(|call| call.input().map(|x| x.abs().eq(f64::INFINITY))),
    "is_pos_inf" => Each(|call| call.input().map(|x| x.eq(f64::INFINITY))),
    "is_neg_inf" => Each(|call| call.input().map(|x| x.eq(f64::NEG_INFINITY))),

    "erf_inv" => Each(|call| in_float32(call, |[x]| special::inverse_erf(x, 1.0 - x.abs()))),
    "digamma" => Each(|call| in_float32(call, |[x]| special::digamma(x))),
    "polygamma" => Each(|call| in_float32(call, |[order, x]| special::polygamma(order, x))),
    "zeta" => Each(|call| in_float32(call, |[s, q]| special::zeta(s, q))),
    "bessel_i1e" => Each(|call| in_float32(call, |[x]| special::scaled_bessel(1.0, x.abs()) * x.sign())),

    "add" | "and" | "atan2" | "divide" | "maximum" | "minimum" | "multiply" | "or" => Each(|call| {
        call.inputs().and_then(|[a, b]| binary(call.name, a, b))
    }),
    "remainder" | "subtract" | "xor" => Each(|call| call.inputs().and_then(|[a, b]| binary(call.name, a, b))),
    "power" => Each(power),
    "compare" => Each(compare),
    "select" => Each(|call| call.inputs().map(|[condition, on_true, on_false]| condition.select(on_true, on_false))),
    "clamp" => Each(|call| {
        let [least, x, greatest] = call.inputs()?;
        binary("minimum", binary("maximum", x, least)?, greatest)
    }),

    "real" => Each(|call| call.input().and_then(|z| Ok(if z.dtype()?.is_complex() { z.parts().0 } else { z }))),
    "imag" => Each(|call| {
        call.input().and_then(|z| Ok(if z.dtype()?.is_complex() { z.parts().1 } else { z.unary(UnaryKind::ZerosLike) }))
    }),
    "conj" => Each(|call| imaginary::conjugate(call.input()?)),
    "complex" => One(|call| call.inputs().map(|[real, imaginary]| real.with_imaginary(imaginary))),

    "map" => Many(|call| Body::of(call, 0)?.apply(&call.terms()?)),
    "batch_norm_inference" => One(batch_norm),
};

/// The functions that have another name in core.
pub const RENAMED: &[(&str, UnaryKind)] = &[
    ("cosine", UnaryKind::Cos),
    ("exponential", UnaryKind::Exp),
    ("exponential_minus_one", UnaryKind::Expm1),
    ("log_plus_one", UnaryKind::Log1p),
    ("negate", UnaryKind::Neg),
    ("round_nearest_even", UnaryKind::Round),
    ("sine", UnaryKind::Sin),
];

pub const COMPARISONS: &[(&str, BinaryKind)] = &[
    ("EQ", BinaryKind::Equal),
    ("NE", BinaryKind::NotEqual),
    ("GE", BinaryKind::GreaterEqual),
    ("GT", BinaryKind::Greater),
    ("LE", BinaryKind::LessEqual),
    ("LT", BinaryKind::Less),
];

fn function(call: Call) -> OpResult<Term> {
    let namesakes = UnaryKind::ALL.iter().filter_map(|&kind| Some((kind.def().name.split_once('.')?.1, kind)));
    let (_, kind) =
        RENAMED.iter().copied().chain(namesakes).find(|(name, _)| *name == call.name).expect("each row has a kind");
    let x = call.input()?;
    if x.dtype()?.is_complex() { imaginary::function(kind, x) } else { Ok(x.unary(kind)) }
}

fn sign(call: Call) -> OpResult<Term> {
    let x = call.input()?;
    if x.dtype()?.is_complex() { imaginary::function(UnaryKind::Sign, x) } else { Ok(x.sign()) }
}

fn in_float32<'f, const N: usize>(call: Call<'f>, formula: fn([Term<'f>; N]) -> Term<'f>) -> OpResult<Term<'f>> {
    ensure!(call.result_dtype()? == DType::F32, "its formula is only as exact as float32; convert to that first");
    call.inputs().map(formula)
}

/// The op of two operands that has this name. On booleans, sums and maximums are one op, and so are their duals.
pub fn binary<'f>(name: &str, a: Term<'f>, b: Term<'f>) -> OpResult<Term<'f>> {
    use BinaryKind::*;
    let dtype = a.dtype()?;
    let kind = match (name, dtype == DType::Bool) {
        ("add" | "maximum" | "or", true) => LogicalOr,
        ("and" | "minimum" | "multiply", true) => LogicalAnd,
        ("xor", true) => NotEqual,
        ("add", _) => Add,
        ("and", _) => BitwiseAnd,
        ("atan2", _) => Atan2,
        ("divide", _) => Div,
        ("maximum", _) => Maximum,
        ("minimum", _) => Minimum,
        ("multiply", _) => Mul,
        ("or", _) => BitwiseOr,
        ("remainder", _) => TruncateMod,
        ("subtract", _) => Sub,
        ("xor", _) => BitwiseXor,
        _ => return Err(op_error!("`{name}` is not supported here")),
    };
    if matches!(kind, Maximum | Minimum) { with_nans(a.binary(kind, b), [a, b]) } else { Ok(a.binary(kind, b)) }
}

/// An integer to a negative power is a fraction, and so 0, unless it is 1 or -1.
fn power(call: Call) -> OpResult<Term> {
    let [base, exponent] = call.inputs()?;
    if base.dtype()?.integer_range().is_none_or(|(least, _)| least == 0) {
        return Ok(base.pow(exponent));
    }
    let is_whole = exponent.ge(0.0) | base.eq(1.0) | base.eq(-1.0);
    Ok(is_whole.select(base.pow(exponent.max(exponent.floor_mod(2.0))), 0.0))
}

/// The operands of a comparison, as numbers that are ordered as it orders them.
pub fn comparable<'f>(x: Term<'f>, is_total: bool) -> OpResult<Term<'f>> {
    match x.dtype()? {
        DType::Bool => Ok(x.to_index()),
        dtype if dtype.is_float() && is_total => total_order(x),
        _ => Ok(x),
    }
}

fn compare(call: Call) -> OpResult<Term> {
    let ([a, b], is_total) = (call.inputs()?, call.member("compare_type") == Ok("TOTALORDER"));
    let direction = call.member("comparison_direction")?;
    let found = COMPARISONS.iter().find(|(name, _)| *name == direction);
    let &(_, kind) = found.ok_or_else(|| op_error!("there is no comparison {direction}"))?;
    Ok(comparable(a, is_total)?.binary(kind, comparable(b, is_total)?))
}

fn batch_norm(call: Call) -> OpResult<Term> {
    let [x, scale, offset, mean, variance] = call.inputs()?;
    let after = (call.axis("feature_index", x.rank()?)? + 1..x.rank()?).len();
    let factor = scale * (variance + f64::from(call.get::<f32>("epsilon")?)).rsqrt();
    Ok(x * factor.before_ones(after) + (offset - mean * factor).before_ones(after))
}
