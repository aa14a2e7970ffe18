//! Reductions over windows: pooling, running sums, and any other by doubling.

use tensmith_ir::{DType, OpResult, Tensor, ensure, op_error};
use tensmith_ops::{Activation, Cumsum, Padding, Pool2D, PoolKind, ReduceKind, Term};

use super::arrange::padded;
use super::body::Body;
use super::call::{Call, untransposed};
use super::indexing::scatter_rows;
use super::reduce::{inputs_and_starts, is_neutral, reduction};
use super::table::{Row, rows};
use super::window::{Window, framed, strided, taps};
use crate::attributes::other_axes;

pub const ROWS: &[Row] = rows! {
    "reduce_window" => Many(|call| {
        let windows = Window::of(call, call.ints("window_dimensions")?, ["window_dilations", "base_dilations"], None)?;
        reduce_windows(Body::of(call, 0)?, &call.terms()?, &windows)
    }),
    "@stablehlo.dynamic_reduce_window" => Many(dynamic_reduce_window),
    "select_and_scatter" => One(select_and_scatter),
};

fn reduce_windows<'f>(body: Body<'f>, operands: &[Term<'f>], windows: &[Window<'f>]) -> OpResult<Vec<Term<'f>>> {
    let (inputs, starts) = inputs_and_starts(operands, body)?;
    let x = inputs[0];
    ensure!(x.rank()? == windows.len(), "its window does not fit its input");
    let kind = reduction(body, x.dtype()?).filter(|&kind| is_neutral(starts[0], kind));
    if let Some(sums) = running_sum(x, windows).filter(|_| kind == Some(ReduceKind::Sum)) {
        return Ok(vec![sums]);
    }
    let is_poolable =
        x.dtype()? == DType::F32 && windows.iter().all(|window| (window.dilation, window.spacing) == (1, 1));
    match kind.filter(|_| is_poolable) {
        Some(ReduceKind::Sum) => return Ok(vec![pool(PoolKind::Average, x, windows)?]),
        Some(ReduceKind::Max) => return Ok(vec![pool(PoolKind::Max, x, windows)?]),
        Some(ReduceKind::Min) => return Ok(vec![-pool(PoolKind::Max, -x, windows)?]),
        _ => {}
    }
    let mut combined: Vec<Term> =
        inputs.iter().zip(&starts).map(|(&x, &start)| framed(x, windows, start)).collect::<OpResult<_>>()?;
    for (axis, window) in windows.iter().enumerate() {
        combined = runs(body, &combined, axis, window.size, window.dilation)?;
    }
    let placed: Vec<Term> = combined.into_iter().map(|x| strided(x, windows)).collect();
    if kind.is_some() { Ok(placed) } else { body.combine(&starts, &placed) }
}

/// At each index of an axis, the combination of `count` elements from there on that lie `step` apart.
fn runs<'f>(body: Body<'f>, inputs: &[Term<'f>], axis: usize, count: i64, step: i64) -> OpResult<Vec<Term<'f>>> {
    let join = |firsts: &[Term<'f>], first_count: i64, seconds: &[Term<'f>], second_count: i64| {
        let len = firsts[0].size(axis) - (second_count * step) as f64;
        let from =
            |terms: &[Term<'f>], begin: i64| terms.iter().map(|x| x.slice(axis, begin as f64, len)).collect::<Vec<_>>();
        body.combine(&from(firsts, 0), &from(seconds, first_count * step))
    };
    if count == 1 {
        return Ok(inputs.to_vec());
    }
    let half = runs(body, inputs, axis, count / 2, step)?;
    let even = join(&half, count / 2, &half, count / 2)?;
    if count % 2 == 0 { Ok(even) } else { join(&even, count - 1, inputs, 1) }
}

/// The sums, if the window is as long as its one axis, and begins or ends at each element.
fn running_sum<'f>(x: Term<'f>, windows: &[Window<'f>]) -> Option<Term<'f>> {
    let mut moving = windows.iter().enumerate().filter(|(_, window)| !window.is_idle());
    let ((axis, window), None) = (moving.next()?, moving.next()) else { return None };
    let is_whole =
        (window.stride, window.dilation, window.spacing) == (1, 1, 1) && x.size(axis).known_int() == Some(window.size);
    let reverse = match window.known_padding().filter(|_| is_whole)? {
        [before, 0] if before == window.size - 1 => false,
        [0, after] if after == window.size - 1 => true,
        _ => return None,
    };
    Some(x.graph.emit(Cumsum { input: x.value, axis: x.graph.int(axis as i64).value, exclusive: false, reverse }))
}

/// The greatest or the sum of each window, two axes at a time.
fn pool<'f>(kind: PoolKind, x: Term<'f>, windows: &[Window<'f>]) -> OpResult<Term<'f>> {
    let moving: Vec<usize> = (0..windows.len()).filter(|&axis| !windows[axis].is_idle()).collect();
    moving.chunks(2).try_fold(x, |x, axes| {
        // The axes ahead of these are the batch and those behind the channels, if that takes no transpose.
        let (rest, last) = (other_axes(axes, windows.len()), axes[axes.len() - 1]);
        let ahead =
            if last + 1 - axes[0] == axes.len() && last + 1 < windows.len() { axes[0] } else { rest.len().min(1) };
        let (order, behind) = ([&rest[..ahead], axes, &rest[ahead..]].concat(), ahead + axes.len());
        let x = x.transpose(&order);
        let images = x.merge(behind..windows.len()).merge(0..ahead);
        let pooled = match *axes {
            [height, width] => pool_images(kind, images, [windows[height], windows[width]])?,
            _ => pool_images(kind, images.expand(1), [Window::idle(x), windows[last]])?.squeeze(1),
        };
        let (sizes, places) = (x.sizes()?, pooled.sizes()?);
        let is_shaped = (ahead, behind + 1) == (1, windows.len());
        let shape = [&sizes[..ahead], &places[1..=axes.len()], &sizes[behind..]].concat();
        untransposed(if is_shaped { pooled } else { pooled.reshape(&shape) }, &order)
    })
}

/// A sum is an average times the number of the window's taps that fall on the image.
fn pool_images<'f>(kind: PoolKind, mut images: Term<'f>, windows: [Window<'f>; 2]) -> OpResult<Term<'f>> {
    let (graph, shape, is_sum) = (images.graph, images.shape()?, kind == PoolKind::Average);
    let is_same = windows.iter().any(|window| window.known_padding() != Some([0, 0]))
        && windows
            .iter()
            .zip(&shape[1..])
            .all(|(window, &size)| window.pads_the_same(size) && !(is_sum && size.fixed().is_none()));
    if !is_same {
        let (idle, fill) = (Window::idle(images), images.number(if is_sum { 0.0 } else { f64::NEG_INFINITY }));
        images = framed(images, &[idle, windows[0], windows[1], idle], fill)?;
    }
    let (size, stride) = (windows.map(|window| window.size as i32), windows.map(|window| window.stride as i32));
    let padding = if is_same { Padding::Same } else { Padding::Valid };
    let pool = |images: Term| {
        graph.emit(Pool2D { kind, input: images.value, size, stride, padding, activation: Activation::None })
    };
    let taps_along = |axis: usize| {
        let counts = windows[axis].with(padding).taps_inside(shape[axis + 1].fixed().unwrap_or(0));
        graph.reals(counts.into_iter().map(|count| count as f64))
    };
    Ok(match (is_sum, is_same) {
        (false, _) => pool(images),
        (true, false) => pool(images) * (windows[0].size * windows[1].size) as f64,
        (true, true) => pool(images) * (taps_along(0).before_ones(2) * taps_along(1).before_ones(1)),
    })
}

/// The window's sizes, strides, spacings, dilations and padding are the last operands.
fn dynamic_reduce_window(call: Call) -> OpResult<Vec<Term>> {
    let (terms, body) = (call.terms()?, Body::of(call, 0)?);
    let Some((operands, &[sizes, strides, spacings, dilations, padding])) = terms.split_last_chunk() else {
        return Err(op_error!("it has too few operands"));
    };
    let known = |list: Term| {
        OpResult::Ok(list.entries()?.into_iter().map(|entry| entry.known_int().unwrap_or(0)).collect::<Vec<_>>())
    };
    let (lens, padding) = (sizes.entries()?, padding.entries()?);
    if sizes.known().is_some() {
        return reduce_windows(
            body,
            operands,
            &Window::each([known(sizes)?, known(strides)?, known(dilations)?, known(spacings)?], &padding)?,
        );
    }
    // A window of open size, as a running sum has, is the difference of two such sums.
    let (inputs, starts) = inputs_and_starts(operands, body)?;
    let is_sum = reduction(body, inputs[0].dtype()?) == Some(ReduceKind::Sum) && is_neutral(starts[0], ReduceKind::Sum);
    let is_dense = [known(strides)?, known(dilations)?, known(spacings)?].concat().iter().all(|&step| step == 1);
    ensure!(is_sum && is_dense, "only a plain sum can have a window of open size; fix it with `--input-shape`");
    let mut x = padded(inputs[0], padding.as_chunks().0, &vec![0; lens.len()], starts[0])?;
    for (axis, &len) in lens.iter().enumerate().filter(|&(_, &len)| len.known_int() != Some(1)) {
        let sums = x.pad(axis, 0.0, 1.0, 0.0).sum_before(axis);
        let places = sums.size(axis) - len;
        x = sums.slice(axis, len, places) - sums.slice(axis, 0.0, places);
    }
    Ok(vec![x])
}

/// Finds the element that each window selects by its row-major index, which is -1 for the padding.
fn select_and_scatter(call: Call) -> OpResult<Term> {
    let ([x, source, start], graph) = (call.inputs()?, call.graph);
    let (select, scatter) = (Body::of(call, 0)?, Body::of(call, 1)?);
    let windows = Window::of(call, call.ints_or("window_dimensions", x.rank()?, 1)?, ["", ""], None)?;
    let count = x.count(0..windows.len());
    let places = framed(count.iota().reshape_to(x.shape_vector()), &windows, graph.int(-1))?;
    let elements = framed(x, &windows, graph.constant(Tensor::zeros(x.dtype()?, &[])))?;
    let mut candidates = taps(elements, &windows)?.into_iter().zip(taps(places, &windows)?);
    let first = candidates.next().expect("a window has a tap");
    let (_, selected) = candidates.try_fold(first, |(best, best_place), (next, place)| {
        let stays = place.lt(0.0) | (best_place.ge(0.0) & select.holds(&[best, next])?);
        OpResult::Ok((stays.select(best, next), stays.select(best_place, place)))
    })?;
    let (ids, promoted) = (selected.flatten(), scatter.promoted(&[start, source])?);
    let rows = scatter_rows(scatter, &[promoted[0].fill(count.expand(0))], ids, ids.ge(0.0), &[promoted[1].flatten()])?;
    Ok(rows[0].reshape_to(x.shape_vector()))
}
