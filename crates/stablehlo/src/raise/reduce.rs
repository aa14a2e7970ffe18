//! Reductions, along whole axes and over windows, and searches.

use tensmith_ir::{Attribute, ElementType, OpResult, Tensor, TensorType, Value, op_error};
use tensmith_ops::*;

use super::arrange::padded;
use super::writer::{Writer, int, padding, sizes};
use super::{Form, forms};
use crate::attributes::array;

pub const FORMS: &[Form] = forms![reduce, arg_reduce, pool, cumsum; top_k];

fn reduce(w: &mut Writer, op: Reduce) -> OpResult<Value> {
    let (name, start) = match op.kind {
        ReduceKind::All => ("and", 1.0),
        ReduceKind::Any => ("or", 0.0),
        ReduceKind::Max => ("maximum", f64::NEG_INFINITY),
        ReduceKind::Min => ("minimum", f64::INFINITY),
        ReduceKind::Product => ("multiply", 1.0),
        ReduceKind::Sum => ("add", 0.0),
        ReduceKind::Mean => return Err(op_error!("XLA has no such op")),
    };
    let (input, is_reduced) =
        (w.value(op.input), op.reduced(&w.facts())?.ok_or_else(|| op_error!("XLA needs its axes to be constant"))?);
    let (axes, kept): (Vec<usize>, Vec<usize>) = (0..is_reduced.len()).partition(|&axis| is_reduced[axis]);
    let ty = w.ty(input).with_shape(&kept.iter().map(|&axis| w.sizes(input)[axis]).collect::<Vec<_>>()[..]);
    let (start, body) = (w.splat(start, &w.scalar_type(input))?, w.combiner(name, input)?);
    let reduced = w.emit_all("reduce", &[input, start], &[("dimensions", array(axes))], &[body], vec![ty])[0];
    Ok(w.reshape(reduced, &sizes(&w.result())))
}

/// Each element's index along one axis.
fn indices(w: &mut Writer, input: Value, axis: usize, element: ElementType) -> Value {
    w.emit("iota", &[], &[("iota_dimension", int(axis))], TensorType::new(element, w.ty(input).shape))
}

/// In the form that JAX writes, which every consumer knows.
fn arg_reduce(w: &mut Writer, op: ArgReduce) -> OpResult<Value> {
    let (input, result) = (w.value(op.input), w.result());
    let along = axis(w.ints(op.axis, "axis")?[0], w.sizes(input).len())?;
    let (wins, start) = if op.kind == ArgKind::Max { ("GT", f64::NEG_INFINITY) } else { ("LT", f64::INFINITY) };
    let places = indices(w, input, along, result.element.clone());
    let pair = [w.scalar_type(input), w.scalar_type(places)];
    let starts = [w.splat(start, &pair[0])?, w.splat(0.0, &pair[1])?];
    let body = w.region(&[pair.clone(), pair].concat(), |w, four| {
        let &[a, at_a, b, at_b] = four else { unreachable!("it takes two pairs") };
        let [is_better, is_nan, is_equal, is_earlier] = [(wins, a, b), ("NE", a, a), ("EQ", a, b), ("LT", at_a, at_b)]
            .map(|(direction, lhs, rhs)| w.compare(direction, lhs, rhs));
        let (stays, is_first) = (w.map("or", &[is_better, is_nan]), w.map("and", &[is_equal, is_earlier]));
        let place_stays = w.map("or", &[stays, is_first]);
        Ok(vec![w.map("select", &[stays, a, b]), w.map("select", &[place_stays, at_a, at_b])])
    })?;
    let results = vec![w.ty(input).with_shape(result.shape.clone()), result];
    Ok(w.emit_all(
        "reduce",
        &[input, places, starts[0], starts[1]],
        &[("dimensions", array([along]))],
        &[body],
        results,
    )[1])
}

/// Sums, or takes the greatest, over a window that has a size, a stride and two ends for each axis.
fn slide(w: &mut Writer, input: Value, is_sum: bool, window: &[(i64, i64, [i64; 2])]) -> OpResult<Value> {
    let (name, start) = if is_sum { ("add", 0.0) } else { ("maximum", f64::NEG_INFINITY) };
    let (start, body) = (w.splat(start, &w.scalar_type(input))?, w.combiner(name, input)?);
    let attrs = [
        ("window_dimensions", array(window.iter().map(|axis| axis.0))),
        ("window_strides", array(window.iter().map(|axis| axis.1))),
        ("padding", padding(window.iter().map(|axis| axis.2))),
    ];
    Ok(w.emit_all("reduce_window", &[input, start], &attrs, &[body], w.results())[0])
}

const IDLE: (i64, i64, [i64; 2]) = (1, 1, [0, 0]);

fn pool(w: &mut Writer, op: Pool2D) -> OpResult<Value> {
    let (input, windows, result) = (w.value(op.input), op.windows()?, w.result());
    let [height, width] = [1, 2].map(|axis| w.sizes(input)[axis] as i64);
    let along = |window: Window, size| (window.size, window.stride, window.overhang(size).into());
    let pooled = slide(
        w,
        input,
        op.kind == PoolKind::Average,
        &[IDLE, along(windows[0], height), along(windows[1], width), IDLE],
    )?;
    if op.kind != PoolKind::Average {
        return Ok(pooled);
    }
    let (shape, columns) = (sizes(&result), windows[1].taps_inside(width));
    let counts = windows[0]
        .taps_inside(height)
        .into_iter()
        .flat_map(|rows| columns.iter().map(move |columns| (rows * columns) as f64));
    let counts =
        w.constant(Tensor::from_reals(w.facts().dtype(op.input)?, &[shape[1], shape[2], 1], counts), result.element);
    let counts = w.broadcast(counts, &shape);
    Ok(w.map("divide", &[pooled, counts]))
}

fn cumsum(w: &mut Writer, op: Cumsum) -> OpResult<Value> {
    let (input, shape) = (w.value(op.input), sizes(&w.result()));
    let along = axis(w.ints(op.axis, "axis")?[0], shape.len())?;
    let (mut window, mut shift, len) = (vec![IDLE; shape.len()], vec![[0, 0]; shape.len()], shape[along] as i64);
    window[along] = (len, 1, if op.reverse { [0, len - 1] } else { [len - 1, 0] });
    if op.exclusive {
        shift[along] = if op.reverse { [-1, 1] } else { [1, -1] };
    }
    let shifted = padded(w, input, &shift, None)?;
    slide(w, shifted, true, &window)
}

fn top_k(w: &mut Writer, op: TopK) -> OpResult<Vec<Value>> {
    let (input, results) = (w.value(op.input), w.results());
    let last = w.sizes(input).len() - 1;
    let places = indices(w, input, last, results[1].element.clone());
    let arguments = [input, input, places, places].map(|value| w.scalar_type(value));
    let body = w.region(&arguments, |w, pairs| Ok(vec![w.compare("GT", pairs[0], pairs[1])]))?;
    let attrs = [("dimension", int(last)), ("is_stable", Attribute::Bool(true))];
    let sorted = w.emit_all("sort", &[input, places], &attrs, &[body], vec![w.ty(input), w.ty(places)]);
    Ok(sorted.into_iter().map(|rows| w.slice(rows, last, 0, sizes(&results[0])[last], 1)).collect())
}
