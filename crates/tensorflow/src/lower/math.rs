//! Arithmetic, reductions and matrix products.

use tensmith_ir::{DType, OpResult, SmolStr, Value, Values, ensure, op_error};
use tensmith_ops::{ArgKind, ArgReduce, BatchMatMul, BinaryKind, Cumsum, Emit, Reduce, ReduceKind, TopK, UnaryKind};

use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Abs" => |n| unary(n, UnaryKind::Abs),
    "Ceil" => |n| unary(n, UnaryKind::Ceil),
    "Cos" => |n| unary(n, UnaryKind::Cos),
    "Erf" => |n| unary(n, UnaryKind::Erf),
    "Erfc" => |n| unary(n, UnaryKind::Erfc),
    "Exp" => |n| unary(n, UnaryKind::Exp),
    "Floor" => |n| unary(n, UnaryKind::Floor),
    "Log" => |n| unary(n, UnaryKind::Log),
    "LogicalNot" => |n| unary(n, UnaryKind::LogicalNot),
    "Neg" => |n| unary(n, UnaryKind::Neg),
    "Rint" | "Round" => |n| unary(n, UnaryKind::Round),
    "Rsqrt" => |n| unary(n, UnaryKind::Rsqrt),
    "Sigmoid" => |n| unary(n, UnaryKind::Logistic),
    "Sign" => |n| unary(n, UnaryKind::Sign),
    "Sin" => |n| unary(n, UnaryKind::Sin),
    "Sqrt" => |n| unary(n, UnaryKind::Sqrt),
    "Square" => |n| unary(n, UnaryKind::Square),
    "Tanh" => |n| unary(n, UnaryKind::Tanh),
    "Inv" | "Reciprocal" => |n| n.input().and_then(|x| n.div(1.0, x)),
    "Cast" => cast,

    "Add" | "AddV2" => |n| binary(n, BinaryKind::Add),
    "Atan2" => |n| binary(n, BinaryKind::Atan2),
    "BitwiseXor" => |n| binary(n, BinaryKind::BitwiseXor),
    "Div" | "RealDiv" => |n| binary(n, BinaryKind::Div),
    "Equal" => |n| binary(n, BinaryKind::Equal),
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
    "NotEqual" => |n| binary(n, BinaryKind::NotEqual),
    "Pow" => |n| binary(n, BinaryKind::Pow),
    "RightShift" => |n| binary(n, BinaryKind::RightShift),
    "SquaredDifference" => |n| binary(n, BinaryKind::SquaredDifference),
    "Sub" => |n| binary(n, BinaryKind::Sub),
    "DivNoNan" => |n| zero_where_divisor_is(n, BinaryKind::Div),
    "MulNoNan" => |n| zero_where_divisor_is(n, BinaryKind::Mul),
    "AddN" | "AccumulateNV2" => add_all,
    "ClipByValue" => clip,

    "All" => |n| reduce(n, ReduceKind::All),
    "Any" => |n| reduce(n, ReduceKind::Any),
    "Max" => |n| reduce(n, ReduceKind::Max),
    "Mean" => |n| reduce(n, ReduceKind::Mean),
    "Min" => |n| reduce(n, ReduceKind::Min),
    "Prod" => |n| reduce(n, ReduceKind::Product),
    "Sum" => |n| reduce(n, ReduceKind::Sum),
    "ArgMax" => |n| arg_reduce(n, ArgKind::Max),
    "ArgMin" => |n| arg_reduce(n, ArgKind::Min),
    "Cumsum" => cumsum,
    "TopKV2" => top_k,

    "MatMul" => |n| matmul(n, "transpose_a", "transpose_b"),
    "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3" => |n| matmul(n, "adj_x", "adj_y"),
    "Einsum" | "XlaEinsum" => einsum,
};

pub fn unary(n: &mut Node, kind: UnaryKind) -> OpResult<Value> {
    let input = n.input()?;
    n.unary(kind, input)
}

fn binary(n: &mut Node, kind: BinaryKind) -> OpResult<Value> {
    let [lhs, rhs] = n.inputs()?;
    n.binary(kind, lhs, rhs)
}

fn cast(n: &mut Node) -> OpResult<Value> {
    let (input, to): (_, DType) = (n.input()?, n.attr("DstT")?);
    let narrows = n.dtype(input)?.is_float() && to.is_float() && to.width() < n.dtype(input)?.width();
    ensure!(!(narrows && n.attr_or("Truncate", false)?), "a float can be rounded to a narrower one, but not truncated");
    n.cast(input, to)
}

fn zero_where_divisor_is(n: &mut Node, kind: BinaryKind) -> OpResult<Value> {
    let [lhs, rhs] = n.inputs()?;
    let (is_zero, result, zero) =
        (n.binary(BinaryKind::Equal, rhs, 0.0)?, n.binary(kind, lhs, rhs)?, n.scalar_like(lhs, 0.0)?);
    n.select(is_zero, zero, result)
}

fn add_all(n: &mut Node) -> OpResult<Value> {
    let mut terms = n.operands.clone().into_iter();
    let first = terms.next().ok_or_else(|| op_error!("it has no operands"))?;
    terms.try_fold(first, |sum, term| n.add(sum, term))
}

fn clip(n: &mut Node) -> OpResult<Value> {
    let [input, least, greatest] = n.inputs()?;
    let capped = n.binary(BinaryKind::Minimum, input, greatest)?;
    n.binary(BinaryKind::Maximum, capped, least)
}

fn reduce(n: &mut Node, kind: ReduceKind) -> OpResult<Value> {
    let ([input, axes], keep_dims) = (n.inputs()?, n.attr_or("keep_dims", false)?);
    n.emit(Reduce { kind, input, axes, keep_dims })
}

fn arg_reduce(n: &mut Node, kind: ArgKind) -> OpResult<Value> {
    let ([input, axis], asked) = (n.inputs()?, n.attr_or("output_type", DType::I64)?);
    let index = if asked == DType::I64 { asked } else { DType::I32 };
    let found = n.emit(ArgReduce { kind, input, axis, index: index.into() })?;
    n.cast(found, asked)
}

fn cumsum(n: &mut Node) -> OpResult<Value> {
    let ([input, axis], exclusive, reverse) =
        (n.inputs()?, n.attr_or("exclusive", false)?, n.attr_or("reverse", false)?);
    n.emit(Cumsum { input, axis, exclusive, reverse })
}

fn top_k(n: &mut Node) -> OpResult<Values> {
    let ([input, k], index) = (n.inputs()?, n.attr_or("index_type", DType::I32)?);
    let mut top = n.emit_all(TopK { input, k })?;
    top[1] = n.cast(top[1], index)?;
    Ok(top)
}

fn matmul(n: &mut Node, lhs_flag: &str, rhs_flag: &str) -> OpResult<Value> {
    let [mut lhs, mut rhs] = n.inputs()?;
    let (transpose_lhs, transpose_rhs) = (n.attr_or(lhs_flag, false)?, n.attr_or(rhs_flag, false)?);
    let dtype = n.attr_or("Tout", n.dtype(lhs)?)?;
    if [n.dtype(lhs)?, n.dtype(rhs)?] != [DType::I8; 2] {
        (lhs, rhs) = (n.cast(lhs, dtype)?, n.cast(rhs, dtype)?);
    }
    let product = n.emit(BatchMatMul { lhs, rhs, transpose_lhs, transpose_rhs })?;
    n.cast(product, dtype)
}

fn einsum(n: &mut Node) -> OpResult<Value> {
    let (equation, operands): (SmolStr, _) = (n.attr("equation")?, n.operands.clone());
    tensmith_ops::einsum(n, &equation, &operands)
}
