//! Elementwise arithmetic and matrix products.

use tensmith_ir::{DType, OpResult, SmolStr, Tensor, Value, ensure, op_error};
use tensmith_ops::{BatchMatMul, BinaryKind, Bitcast, Emit, Term, UnaryKind, imaginary};

use super::call::Call;
use super::node::Node;
use super::precision;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Abs" => |n| unary(n, UnaryKind::Abs),
    "Acos" => |n| unary(n, UnaryKind::Acos),
    "Acosh" => |n| unary(n, UnaryKind::Acosh),
    "Asin" => |n| unary(n, UnaryKind::Asin),
    "Asinh" => |n| unary(n, UnaryKind::Asinh),
    "Atan" => |n| unary(n, UnaryKind::Atan),
    "Atanh" => |n| unary(n, UnaryKind::Atanh),
    "Ceil" => |n| unary(n, UnaryKind::Ceil),
    "Cos" => |n| unary(n, UnaryKind::Cos),
    "Cosh" => |n| unary(n, UnaryKind::Cosh),
    "Erf" => |n| unary(n, UnaryKind::Erf),
    "Erfc" => |n| unary(n, UnaryKind::Erfc),
    "Exp" => |n| unary(n, UnaryKind::Exp),
    "Expm1" => |n| unary(n, UnaryKind::Expm1),
    "Floor" => |n| unary(n, UnaryKind::Floor),
    "Lgamma" => |n| unary(n, UnaryKind::Lgamma),
    "Log" => |n| unary(n, UnaryKind::Log),
    "Log1p" => |n| unary(n, UnaryKind::Log1p),
    "Neg" => |n| unary(n, UnaryKind::Neg),
    "Rint" | "Round" => |n| unary(n, UnaryKind::Round),
    "Rsqrt" => |n| unary(n, UnaryKind::Rsqrt),
    "Sigmoid" => |n| unary(n, UnaryKind::Logistic),
    "Sign" => |n| unary(n, UnaryKind::Sign),
    "Sin" => |n| unary(n, UnaryKind::Sin),
    "Sinh" => |n| unary(n, UnaryKind::Sinh),
    "Sqrt" => |n| unary(n, UnaryKind::Sqrt),
    "Square" => |n| unary(n, UnaryKind::Square),
    "Tan" => |n| unary(n, UnaryKind::Tan),
    "Tanh" => |n| unary(n, UnaryKind::Tanh),
    "Inv" | "Reciprocal" => |n| n.input().and_then(|x| n.div(1.0, x)),
    "IsFinite" => |n| n.apply(|[x]| Ok(x.abs().lt(f64::INFINITY))),
    "IsInf" => |n| n.apply(|[x]| Ok(x.abs().eq(f64::INFINITY))),
    "IsNan" => |n| n.apply(|[x]| Ok(x.ne(x))),
    "Cast" => cast,
    "Bitcast" => bitcast,

    "Add" | "AddV2" => |n| binary(n, BinaryKind::Add),
    "Atan2" => |n| binary(n, BinaryKind::Atan2),
    "Div" | "RealDiv" => |n| binary(n, BinaryKind::Div),
    "Equal" => |n| equality(n, BinaryKind::Equal),
    "FloorDiv" => |n| binary(n, BinaryKind::FloorDiv),
    "FloorMod" => |n| binary(n, BinaryKind::FloorMod),
    "Greater" => |n| binary(n, BinaryKind::Greater),
    "GreaterEqual" => |n| binary(n, BinaryKind::GreaterEqual),
    "Less" => |n| binary(n, BinaryKind::Less),
    "LessEqual" => |n| binary(n, BinaryKind::LessEqual),
    "LogicalAnd" => |n| binary(n, BinaryKind::LogicalAnd),
    "LogicalOr" => |n| binary(n, BinaryKind::LogicalOr),
    "Maximum" => |n| binary(n, BinaryKind::Maximum),
    "Minimum" => |n| binary(n, BinaryKind::Minimum),
    "Mul" => |n| binary(n, BinaryKind::Mul),
    "NotEqual" => |n| equality(n, BinaryKind::NotEqual),
    "Pow" => |n| binary(n, BinaryKind::Pow),
    "SquaredDifference" => |n| binary(n, BinaryKind::SquaredDifference),
    "Sub" => |n| binary(n, BinaryKind::Sub),
    "Mod" | "TruncateMod" => |n| binary(n, BinaryKind::TruncateMod),
    "TruncateDiv" => |n| {
        n.apply(|[x, y]| Ok(if x.dtype()?.is_float() { (x / y).abs().floor() * (x / y).sign() } else { x / y }))
    },
    "DivNoNan" => |n| n.apply(|[x, y]| Ok(y.eq(0.0).select(0.0, x / y))),
    "MulNoNan" => |n| n.apply(|[x, y]| Ok(y.eq(0.0).select(0.0, x * y))),
    "Xdivy" => |n| n.apply(|[x, y]| Ok(x.eq(0.0).select(0.0, x / y))),
    "Xlogy" => |n| n.apply(|[x, y]| Ok(x.eq(0.0).select(0.0, x * y.log()))),
    "Xlog1py" => |n| n.apply(|[x, y]| Ok(x.eq(0.0).select(0.0, x * y.log1p()))),
    "ApproximateEqual" => |n| n.formula(|call| {
        let [x, y] = call.inputs()?;
        Ok((x - y).abs().lt(call.real_or("tolerance", 1e-5)?))
    }),
    "AddN" | "AccumulateNV2" => add_all,
    "ClipByValue" => |n| n.apply(|[x, least, greatest]| Ok(x.clamp(least, greatest))),

    "BitwiseAnd" => |n| binary(n, BinaryKind::BitwiseAnd),
    "BitwiseOr" => |n| binary(n, BinaryKind::BitwiseOr),
    "BitwiseXor" => |n| binary(n, BinaryKind::BitwiseXor),
    "Invert" => |n| n.apply(|[x]| Ok(-1.0 - x)),
    "LeftShift" => |n| n.apply(|[x, distance]| shift(BinaryKind::LeftShift, x, distance)),
    "RightShift" => |n| n.apply(|[x, distance]| shift(BinaryKind::RightShift, x, distance)),
    "PopulationCount" => |n| n.apply(|[x]| Ok(x.count_ones()?.cast(DType::U8))),

    "MatMul" | "SparseMatMul" => |n| n.formula(|call| matmul(call, "transpose_a", "transpose_b")),
    "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => |n| n.formula(|call| matmul(call, "adj_x", "adj_y")),
    "Cross" => |n| n.apply(|[a, b]| {
        let (next, last) = (a.graph.ints([1, 2, 0]), a.graph.ints([2, 0, 1]));
        Ok(a.take(-1, next) * b.take(-1, last) - a.take(-1, last) * b.take(-1, next))
    }),
    "Einsum" | "XlaEinsum" => |n| n.formula(einsum),
};

pub fn unary(n: &mut Node, kind: UnaryKind) -> OpResult<Value> {
    n.apply(|[x]| if x.dtype()?.is_complex() { imaginary::function(kind, x) } else { Ok(x.unary(kind)) })
}

fn binary(n: &mut Node, kind: BinaryKind) -> OpResult<Value> {
    let [lhs, rhs] = n.inputs()?;
    n.binary(kind, lhs, rhs)
}

fn cast(n: &mut Node) -> OpResult<Value> {
    let (input, to): (_, DType) = (n.input()?, n.attr("DstT")?);
    let narrows = n.dtype(input)?.is_float() && to.is_float() && to.width() < n.dtype(input)?.width();
    ensure!(!(narrows && n.attr_or("Truncate", false)?), "a float can be rounded to a narrower one, but not truncated");
    precision::rounding_cast(n, input, to)
}

fn bitcast(n: &mut Node) -> OpResult<Value> {
    let (input, from, to): (_, _, DType) = (n.input()?, n.attr("T")?, n.attr("type")?);
    let input = n.cast(input, from)?;
    n.emit(Bitcast { input, to: to.into() })
}

/// Where the op allows it, tensors whose shapes do not broadcast are simply unequal.
fn equality(n: &mut Node, kind: BinaryKind) -> OpResult<Value> {
    let [lhs, rhs] = n.inputs()?;
    if !n.attr_or("incompatible_shape_error", true)? && n.shape(lhs)?.broadcast(&n.shape(rhs)?).is_none() {
        return Ok(n.builder().constant(Tensor::from_bools(&[], [kind == BinaryKind::NotEqual])));
    }
    n.binary(kind, lhs, rhs)
}

fn shift<'f>(kind: BinaryKind, x: Term<'f>, distance: Term<'f>) -> OpResult<Term<'f>> {
    Ok(x.binary(kind, distance.clamp(0.0, (8 * x.dtype()?.width() - 1) as f64)))
}

fn add_all(n: &mut Node) -> OpResult<Value> {
    let mut terms = n.operands.clone().into_iter();
    let first = terms.next().ok_or_else(|| op_error!("it has no operands"))?;
    terms.try_fold(first, |sum, term| n.add(sum, term))
}

fn matmul<'f>(call: Call<'f>, lhs_flag: &str, rhs_flag: &str) -> OpResult<Term<'f>> {
    let [mut lhs, mut rhs] = call.inputs()?;
    let (transpose_lhs, transpose_rhs) = (call.flag(lhs_flag)?, call.flag(rhs_flag)?);
    let dtype = call.optional::<DType>("Tout")?.filter(|dtype| !dtype.is_half()).unwrap_or(lhs.dtype()?);
    if [lhs.dtype()?, rhs.dtype()?] != [DType::I8; 2] {
        (lhs, rhs) = (lhs.cast(dtype), rhs.cast(dtype));
    }
    let adjoint =
        |flag: &str, x| if flag.starts_with("adj") && call.flag(flag)? { imaginary::conjugate(x) } else { Ok(x) };
    let multiply = |lhs: Term, rhs: Term| {
        call.graph.emit(BatchMatMul { lhs: lhs.value, rhs: rhs.value, transpose_lhs, transpose_rhs })
    };
    Ok(imaginary::product(adjoint(lhs_flag, lhs)?, adjoint(rhs_flag, rhs)?, multiply)?.cast(dtype))
}

fn einsum(call: Call) -> OpResult<Term> {
    let equation: SmolStr = call.attr("equation")?;
    let sum = |operands: &[Value]| call.graph.build(|builder| tensmith_ops::einsum(builder, &equation, operands));
    match call.operands()[..] {
        [lhs, rhs] => imaginary::product(lhs, rhs, |lhs, rhs| sum(&[lhs.value, rhs.value])),
        _ => call.inputs().and_then(|[only]| only.map_parts(|only| sum(&[only.value]))),
    }
}
