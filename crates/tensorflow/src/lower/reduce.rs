//! Reductions, scans and searches along an axis.

use tensmith_ir::{DType, OpResult, Value, ensure};
use tensmith_ops::imaginary::conjugate;
use tensmith_ops::{ArgKind, ArgReduce, Cumsum, Emit, Reduce, ReduceKind, Term};

use super::call::{Call, known_int};
use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "All" => |n| n.formula(|call| reduce(call, ReduceKind::All)),
    "Any" => |n| n.formula(|call| reduce(call, ReduceKind::Any)),
    "Max" => |n| n.formula(|call| reduce(call, ReduceKind::Max)),
    "Mean" => |n| n.formula(|call| reduce(call, ReduceKind::Mean)),
    "Min" => |n| n.formula(|call| reduce(call, ReduceKind::Min)),
    "Prod" => |n| n.formula(|call| reduce(call, ReduceKind::Product)),
    "Sum" => |n| n.formula(|call| reduce(call, ReduceKind::Sum)),
    "EuclideanNorm" => |n| n.formula(norm),
    "L2Loss" => |n| n.apply(|[x]| Ok(x.square().flatten().sum(0) * 0.5)),
    "ArgMax" => |n| arg_reduce(n, ArgKind::Max),
    "ArgMin" => |n| arg_reduce(n, ArgKind::Min),

    "Cumsum" => |n| n.formula(running_sum),
    "Cumprod" => |n| n.formula(|call| scan(call, 1.0, |a, b| a * b)),
    "CumulativeLogsumexp" => |n| n.formula(|call| scan(call, f64::NEG_INFINITY, log_add_exp)),

    "TopK" | "TopKV2" => |n| n.formulas(top_k),
    "ApproxTopK" => |n| n.formulas(approximate_top_k),
    "NthElement" => |n| n.formula(nth_element),
    "InTopK" | "InTopKV2" => |n| n.formula(in_top_k),
    "LowerBound" => |n| n.formula(|call| count_ahead(call, |sorted, value| sorted.lt(value))),
    "UpperBound" => |n| n.formula(|call| count_ahead(call, |sorted, value| sorted.le(value))),
};

/// How many doublings cover an axis of any size.
const OPEN_SCAN_STEPS: u32 = 31;

fn reduce(call: Call, kind: ReduceKind) -> OpResult<Term> {
    let ([input, axes], keep_dims) = (call.inputs()?, call.flag("keep_dims")?);
    let reduce = |input: Term| call.graph.emit(Reduce { kind, input: input.value, axes: axes.value, keep_dims });
    if matches!(kind, ReduceKind::Sum | ReduceKind::Mean) { input.map_parts(reduce) } else { Ok(reduce(input)) }
}

fn norm(call: Call) -> OpResult<Term> {
    let ([input, axes], keep_dims) = (call.inputs()?, call.flag("keep_dims")?);
    let squares = (input * conjugate(input)?).to_real();
    ensure!(matches!(input.dtype()?, DType::F32 | DType::C64), "it is supported only for float32 and complex64");
    let sum = call.graph.emit(Reduce { kind: ReduceKind::Sum, input: squares.value, axes: axes.value, keep_dims });
    Ok(sum.sqrt().cast_like(input))
}

fn arg_reduce(n: &mut Node, kind: ArgKind) -> OpResult<Value> {
    let ([input, axis], asked) = (n.inputs()?, n.attr_or("output_type", DType::I64)?);
    let index = if asked == DType::I64 { asked } else { DType::I32 };
    let found = n.emit(ArgReduce { kind, input, axis, index: index.into() })?;
    n.cast(found, asked)
}

fn running_sum(call: Call) -> OpResult<Term> {
    let ([input, axis], exclusive, reverse) = (call.inputs()?, call.flag("exclusive")?, call.flag("reverse")?);
    input.map_parts(|input| call.graph.emit(Cumsum { input: input.value, axis: axis.value, exclusive, reverse }))
}

fn log_add_exp<'f>(a: Term<'f>, b: Term<'f>) -> Term<'f> {
    a.max(b) + a.eq(b).select(0.0, -(a - b).abs()).exp().log1p()
}

/// Hillis and Steele's scan: each step combines every element with the one twice as far back as before.
fn scan<'f>(call: Call<'f>, neutral: f64, combine: fn(Term<'f>, Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    let ([input, axis], reverse) = (call.inputs()?, call.flag("reverse")?);
    let axis = input.axis(known_int(axis, "axis")?)?;
    let size = input.size(axis);
    let shifted = |term: Term<'f>, distance: f64| {
        let distance = size.min(distance);
        match reverse {
            true => term.pad(axis, 0.0, distance, neutral).slice(axis, distance, size),
            false => term.pad(axis, distance, 0.0, neutral).slice(axis, 0.0, size),
        }
    };
    let steps = input.shape()?[axis].fixed().map_or(OPEN_SCAN_STEPS, |size| (size as u64).next_power_of_two().ilog2());
    let start = if call.flag("exclusive")? { shifted(input, 1.0) } else { input };
    Ok((0..steps).fold(start, |scanned, step| combine(scanned, shifted(scanned, f64::from(step).exp2()))))
}

/// The operand at `index`, or else the attribute, that says how many.
fn k_of(call: Call, index: usize) -> OpResult<Term> {
    call.operand(index).map_or_else(|| Ok(call.graph.int(call.attr("k")?)), Ok)
}

fn top_k(call: Call) -> OpResult<Vec<Term>> {
    let [input] = call.leading()?;
    let (values, indices) = input.top(k_of(call, 1)?)?;
    Ok(vec![values, indices.cast(call.attr_or("index_type", DType::I32)?)])
}

/// The exact answer meets any `recall_target`.
fn approximate_top_k(call: Call) -> OpResult<Vec<Term>> {
    let ([input], axis) = (call.inputs()?, call.attr_or("reduction_dimension", -1)?);
    ensure!(
        call.attr_or("aggregate_to_topk", true)?,
        "the size of its result depends on the device; set `aggregate_to_topk`"
    );
    let sign = if call.attr_or("is_max_k", true)? { 1.0 } else { -1.0 };
    let (values, indices) = (input * sign).move_axis(axis, -1).top(k_of(call, 1)?)?;
    Ok(vec![(values * sign).move_axis(-1, axis), indices.move_axis(-1, axis)])
}

fn nth_element(call: Call) -> OpResult<Term> {
    let [input, n] = call.inputs()?;
    let place = if call.flag("reverse")? { n } else { input.size(-1) - 1.0 - n };
    Ok(input.top(place + 1.0)?.0.at(-1, place))
}

/// A target that is out of range, or in a row that is not all finite, is not among the top.
fn in_top_k(call: Call) -> OpResult<Term> {
    let [scores, targets] = call.leading()?;
    let ([_, classes], k) = (scores.dims()?, k_of(call, 2)?.to_index());
    let inside = targets.clamp(0.0, (classes - 1.0).cast_like(targets));
    let better = scores.gt(scores.take_batched(1, inside.expand(1), 1)).to_index().sum(1);
    Ok(better.lt(k) & inside.eq(targets) & scores.abs().lt(f64::INFINITY).reduce(ReduceKind::All, [1], false))
}

/// For each value, how many of its sorted row come ahead of it.
fn count_ahead<'f>(call: Call<'f>, is_ahead: fn(Term<'f>, Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    let [sorted, values] = call.inputs()?;
    Ok(is_ahead(sorted.expand(1), values.expand(2)).to_index().sum(2).cast(call.attr_or("out_type", DType::I32)?))
}
