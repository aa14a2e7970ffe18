//! Reductions along whole axes. Those that core has are recognized by their regions; any other runs as a tree.

use tensmith_ir::{DType, OpResult, ensure};
use tensmith_ops::{ArgKind, Range, ReduceKind, Term};

use super::array::Array;
use super::body::Body;
use super::call::Call;
use super::elementwise::binary;
use super::table::{Row, rows};
use crate::attributes::other_axes;

pub const ROWS: &[Row] = rows! {
    "reduce" => Lazy(reduce),
};

/// The tensors to reduce in the types of the region, and what each starts from.
pub fn inputs_and_starts<'f>(operands: &[Term<'f>], body: Body<'f>) -> OpResult<(Vec<Term<'f>>, Vec<Term<'f>>)> {
    ensure!(!operands.is_empty() && operands.len().is_multiple_of(2), "it needs a start for each input");
    let (inputs, starts) = operands.split_at(operands.len() / 2);
    Ok((body.promoted(inputs)?, body.promoted(starts)?))
}

/// The core reduction that a region does on elements of `dtype`.
pub fn reduction(body: Body, dtype: DType) -> Option<ReduceKind> {
    Some(match (body.sole_op().filter(|_| !dtype.is_complex())?.as_str(), dtype == DType::Bool) {
        ("add" | "maximum" | "or", true) => ReduceKind::Any,
        ("and" | "minimum" | "multiply", true) => ReduceKind::All,
        ("add", _) => ReduceKind::Sum,
        ("maximum", _) => ReduceKind::Max,
        ("minimum", _) => ReduceKind::Min,
        ("multiply", _) => ReduceKind::Product,
        _ => return None,
    })
}

/// Whether `start` is a constant that changes no result of a reduction.
pub fn is_neutral(start: Term, kind: ReduceKind) -> bool {
    let Some(start) = start.known().filter(|start| start.count() == 1) else { return false };
    let (least, greatest) = match start.dtype() {
        DType::Bool => (0.0, 1.0),
        dtype => dtype
            .integer_range()
            .map_or((f64::NEG_INFINITY, f64::INFINITY), |(least, most)| (least as f64, most as f64)),
    };
    let neutral = match kind {
        ReduceKind::Max | ReduceKind::Any => least,
        ReduceKind::Min | ReduceKind::All => greatest,
        ReduceKind::Product => 1.0,
        ReduceKind::Sum | ReduceKind::Mean => 0.0,
    };
    start == tensmith_ir::Tensor::from_reals(start.dtype(), start.shape(), [neutral])
        || start.to_reals() == [0.0] && neutral == 0.0
}

fn reduce(call: Call) -> OpResult<Vec<Array>> {
    let body = Body::of(call, 0)?;
    let (inputs, starts) = inputs_and_starts(&call.terms()?, body)?;
    let (x, rank) = (inputs[0], inputs[0].rank()?);
    let axes = call.axes("dimensions", rank)?;
    let kept = other_axes(&axes, rank);
    if axes.iter().any(|&axis| x.size(axis).known_int() == Some(0)) {
        let shape = call.graph.vector(&kept.iter().map(|&axis| x.size(axis)).collect::<Vec<_>>());
        return starts.into_iter().map(|start| Array::whole(start)?.broadcast(&[], shape)).collect();
    }
    if let Some((kind, op)) = reduction(body, x.dtype()?).zip(body.sole_op()) {
        let reduced = if axes.is_empty() { x } else { x.reduce(kind, axes.iter().copied(), true) };
        let started = if is_neutral(starts[0], kind) { reduced } else { binary(&op, reduced, starts[0])? };
        return Ok(vec![Array::reduced(started, &axes)?]);
    }
    let results = match (search(call, body, &starts, &axes), &axes[..]) {
        (Some(kind), &[axis]) => {
            let extreme = if kind == ArgKind::Max { ReduceKind::Max } else { ReduceKind::Min };
            let numbers = if x.dtype()? == DType::Bool { x.to_index() } else { x };
            vec![numbers.reduce(extreme, [axis], false).cast_like(x), find(kind, numbers, axis)?.cast_like(inputs[1])]
        }
        _ => {
            let order = [&axes[..], &kept].concat();
            let rows: Vec<Term> = inputs.iter().map(|input| input.transpose(&order).merge(0..axes.len())).collect();
            fold_rows(body, rows, &starts)?
        }
    };
    results.into_iter().map(Array::whole).collect()
}

/// Which extreme a reduction finds the first index of, if it is JAX's `argmax` or `argmin`.
fn search(call: Call, body: Body, starts: &[Term], axes: &[usize]) -> Option<ArgKind> {
    let (&[extreme, index], &[from, first], &[axis]) = (body.results(), starts, axes) else { return None };
    let indices = call.operands.get(1).filter(|indices| indices.axes == [Some(axis)])?;
    let stored = call.graph.term(indices.stored);
    let counts_up = match stored.known() {
        Some(known) => known.to_i64s().into_iter().eq(0..indices.shape(call.graph).ok()?[axis].fixed()?),
        None => {
            let range: Range = stored.producer()?;
            [range.start, range.step].map(|bound| call.graph.term(bound).known_int()) == [Some(0), Some(1)]
        }
    };
    let spelt = [extreme, index].map(|result| body.spelt(result, &|index| index.to_string()));
    let is_float = from.dtype().ok()?.is_float();
    let is_found = |&(_, extreme, wins): &(ArgKind, ReduceKind, &str)| {
        let picks = [Some(format!("or({wins}(0,2),NE(0,0))")), (!is_float).then(|| format!("{wins}(0,2)"))];
        let forms =
            |pick| [Some(format!("select({pick},0,2)")), Some(format!("select(or({pick},and(EQ(0,2),LT(1,3))),1,3)"))];
        is_neutral(from, extreme) && picks.into_iter().flatten().any(|pick| spelt == forms(pick))
    };
    let found =
        [(ArgKind::Max, ReduceKind::Max, "GT"), (ArgKind::Min, ReduceKind::Min, "LT")].into_iter().find(is_found);
    found.filter(|_| counts_up && first.known_int() == Some(0)).map(|(kind, ..)| kind)
}

/// As in NumPy, the first NaN wins.
fn find(kind: ArgKind, x: Term, axis: usize) -> OpResult<Term> {
    let found = x.arg_reduce(kind, axis, DType::I32);
    if !x.dtype()?.is_float() {
        return Ok(found);
    }
    let is_nan = x.ne(x);
    Ok(is_nan.reduce(ReduceKind::Any, [axis], false).select(is_nan.arg_max(axis), found))
}

/// Combines the rows of each tensor into one: by halving them, or one by one if their number is open.
fn fold_rows<'f>(body: Body<'f>, mut rows: Vec<Term<'f>>, starts: &[Term<'f>]) -> OpResult<Vec<Term<'f>>> {
    let (graph, count) = (rows[0].graph, rows[0].size(0));
    let each =
        |rows: &[Term<'f>], make: &dyn Fn(Term<'f>) -> Term<'f>| rows.iter().copied().map(make).collect::<Vec<_>>();
    let Some(mut count) = count.known_int() else {
        let shape = graph.vector(&rows[0].sizes()?[1..]);
        let step = |index, so_far: &[Term<'f>]| body.combine(so_far, &each(&rows, &|rows| rows.at(0, index)));
        return graph.repeat_times(count, &each(starts, &|start| start.fill(shape)), step);
    };
    while count > 1 {
        let half = (count / 2) as f64;
        let part = |begin: f64, len: f64| each(&rows, &|rows| rows.slice(0, begin, len));
        let combined = body.combine(&part(0.0, half), &part(half, half))?;
        rows = match count % 2 {
            0 => combined,
            _ => combined
                .into_iter()
                .zip(part(2.0 * half, 1.0))
                .map(|(pairs, odd)| graph.concat(&[pairs, odd], 0))
                .collect(),
        };
        count -= count / 2;
    }
    body.combine(starts, &each(&rows, &|row| row.squeeze(0)))
}
