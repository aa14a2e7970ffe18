//! Convolutions in any layout. Core has the channels last, so others stand between transposes.

use tensmith_ir::{Dim, OpResult, ensure, op_error};
use tensmith_ops::{Activation, Conv2D, Conv3D, Padding, Term, TransposeConv};

use super::arrange::padded;
use super::call::{Call, untransposed};
use super::product::{dot, in_result_type};
use super::table::{Row, rows};
use super::window::{Window, framed, taps};
use crate::attributes::{ConvAxes, DotAxes};

pub const ROWS: &[Row] = rows! {
    "convolution" | "dynamic_conv" => One(|call| in_result_type(call, |input, filter| convolution(call, input, filter))),
};

fn convolution<'f>(call: Call<'f>, input: Term<'f>, mut filter: Term<'f>) -> OpResult<Term<'f>> {
    let axes: ConvAxes = call.get("dimension_numbers")?;
    let spatial = &axes.filter[1..axes.filter.len() - 1];
    let sizes = spatial.iter().map(|&axis| filter.size(axis).known_int().unwrap_or(0)).collect();
    let padding = call.operands.get(2).map(|padding| padding.term(call.graph)).transpose()?;
    let windows = Window::of(call, sizes, ["rhs_dilation", "lhs_dilation"], padding)?;
    for (&axis, is_reversed) in spatial.iter().zip(call.ints_or("window_reversal", spatial.len(), 0)?) {
        filter = if is_reversed != 0 { filter.reverse(axis) } else { filter };
    }
    convolve(input, filter, &axes, &windows, call.get_or("batch_group_count", 1)?)
}

/// A convolution with one of `windows` for each spatial axis. Its groups of features follow from the shapes.
pub fn convolve<'f>(
    input: Term<'f>,
    filter: Term<'f>,
    axes: &ConvAxes,
    windows: &[Window<'f>],
    batch_groups: i64,
) -> OpResult<Term<'f>> {
    let (mut input, filter, rank) = (input.transpose(&axes.input), filter.transpose(&axes.filter), windows.len() + 2);
    ensure!([input.rank()?, filter.rank()?] == [rank; 2] && batch_groups > 0, "its axes do not fit its operands");
    if batch_groups > 1 {
        // Each group of the batch becomes a group of features.
        let groups = input.graph.int(batch_groups);
        input = input.regroup(0..1, &[groups, input.size(0) / groups]).move_axis(0, -2).merge(rank - 1..rank + 1);
    }
    let result = match *windows {
        _ if !input.dtype()?.is_float() => tap_by_tap(input, filter, windows)?,
        [only] => planar(input.expand(1), filter.expand(1), [Window::idle(input), only])?.squeeze(1),
        [height, width] => planar(input, filter, [height, width])?,
        [depth, height, width] => volumetric(input, filter, [depth, height, width])?,
        _ => tap_by_tap(input, filter, windows)?,
    };
    untransposed(result, &axes.output)
}

/// The windows, between idle ones for the batch and the features.
fn for_all_axes<'f>(like: Term<'f>, windows: &[Window<'f>]) -> Vec<Window<'f>> {
    [&[Window::idle(like)], windows, &[Window::idle(like)]].concat()
}

/// The input, and the padding that core is left to add.
fn prepared<'f>(input: Term<'f>, windows: &[Window<'f>]) -> OpResult<(Term<'f>, Padding)> {
    let is_padded = windows.iter().any(|window| window.known_padding() != Some([0, 0]));
    let is_same = |(window, &size): (&Window, &Dim)| window.spacing == 1 && window.pads_the_same(size);
    if is_padded && windows.iter().zip(&input.shape()?[1..]).all(is_same) {
        return Ok((input, Padding::Same));
    }
    Ok((framed(input, &for_all_axes(input, windows), input.zero())?, Padding::Valid))
}

fn planar<'f>(input: Term<'f>, filter: Term<'f>, windows: [Window<'f>; 2]) -> OpResult<Term<'f>> {
    let is_transposed =
        windows.iter().any(|window| window.spacing > 1) && windows.iter().all(|window| window.stride == 1);
    if is_transposed && input.shape()?[3].same(filter.shape()?[3]) {
        return transposed(input, filter, windows);
    }
    let (input, padding) = prepared(input, &windows)?;
    let (stride, dilation) = (windows.map(|window| window.stride as i32), windows.map(|window| window.dilation as i32));
    let activation = Activation::None;
    Ok(input.graph.emit(Conv2D {
        input: input.value,
        filter: filter.value,
        bias: None,
        stride,
        dilation,
        padding,
        activation,
    }))
}

/// A convolution of a spaced-out input is the transpose of a strided one, which does not multiply by the gaps.
fn transposed<'f>(input: Term<'f>, mut filter: Term<'f>, windows: [Window<'f>; 2]) -> OpResult<Term<'f>> {
    let graph = input.graph;
    for (axis, window) in (1..).zip(windows) {
        filter = filter.reverse(axis).spread(axis, window.dilation - 1, 0.0);
    }
    let forward = |window: Window, padding| tensmith_ops::Window {
        size: window.with(padding).extent(),
        stride: window.spacing,
        dilation: 1,
        padding,
    };
    // Padding by one less than the filter gives every output that the filter reaches. This is how many more there are.
    let beyond =
        windows.map(|window| window.padding.map(|amount| amount - (window.with(Padding::Valid).extent() - 1) as f64));
    // What holds for one size of the input holds for all.
    let is_just = |padding: &Padding| {
        windows.iter().zip(beyond).all(|(&window, ends)| {
            let forward = forward(window, *padding);
            ends[0].known_int().zip(ends[1].known_int()).is_some_and(|(before, after)| {
                let size = forward.stride + forward.size + before + after;
                forward.outputs(Dim::Fixed(size)) == Dim::Fixed(2) && forward.overhang(size).0 == -before
            })
        })
    };
    let just = [Padding::Same, Padding::Valid].into_iter().find(is_just);
    let size = |axis: usize| {
        let (forward, [before, after]) = (forward(windows[axis], Padding::Valid), beyond[axis]);
        let reached = (input.size(axis + 1) - 1.0) * forward.stride as f64 + forward.size as f64;
        if just.is_some() { reached + before + after } else { reached }
    };
    let result = graph.emit(TransposeConv {
        output_shape: graph.vector(&[input.size(0), size(0), size(1), filter.size(0)]).value,
        filter: filter.value,
        input: input.value,
        bias: None,
        stride: windows.map(|window| window.spacing as i32),
        padding: just.unwrap_or(Padding::Valid),
        activation: Activation::None,
    });
    let none = [graph.int(0); 2];
    if just.is_some() {
        Ok(result)
    } else {
        padded(result, &[none, beyond[0], beyond[1], none], &[0; 4], result.zero())
    }
}

fn volumetric<'f>(input: Term<'f>, filter: Term<'f>, windows: [Window<'f>; 3]) -> OpResult<Term<'f>> {
    let ((input, padding), filter) = (prepared(input, &windows)?, filter.move_axis(0, -1).value);
    let (stride, dilation) = (windows.map(|window| window.stride as i32), windows.map(|window| window.dilation as i32));
    Ok(input.graph.emit(Conv3D {
        input: input.value,
        filter,
        bias: None,
        stride,
        dilation,
        padding,
        activation: Activation::None,
    }))
}

/// As one matrix product for each group, of what each tap reads. This serves integers, and any number of axes.
fn tap_by_tap<'f>(input: Term<'f>, filter: Term<'f>, windows: &[Window<'f>]) -> OpResult<Term<'f>> {
    let (graph, last, windows) = (input.graph, windows.len() + 1, for_all_axes(input, windows));
    let (depth, groups) = (filter.size(last), input.size(last) / filter.size(last));
    groups.known_int().filter(|&groups| groups > 0).ok_or_else(|| op_error!("its features do not fit its filter"))?;
    let patches = graph.stack(&taps(framed(input, &windows, input.zero())?, &windows)?, last);
    let patches = patches.regroup(last + 1..last + 2, &[groups, depth]);
    let weights = filter.reshape(&[groups, filter.size(0) / groups, filter.count(1..last), depth]);
    let axes = DotAxes { batch: [vec![last + 1], vec![0]], contracted: [vec![last, last + 2], vec![2, 3]] };
    Ok(dot(patches, weights, &axes)?.move_axis(0, -2).merge(last..last + 2))
}
