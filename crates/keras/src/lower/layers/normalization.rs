//! Layers that scale and shift: by stored statistics, by those of their input, or by constants.

use tensmith_ir::{Dim, OpResult, ensure};
use tensmith_ops::{BinaryKind, ReduceKind, Term};

use crate::lower::call::Call;
use crate::lower::operands::{FIRST, masked};
use crate::lower::table::{Row, rows};
use crate::model::Flow;

/// Keras's `epsilon()`.
pub const EPSILON: f64 = 1e-7;

pub const ROWS: &[Row] = rows! {
    "BatchNormalization" => batch,
    "GroupNormalization" => group,
    "LayerNormalization" => layer,
    "RMSNormalization" => root_mean_square,
    "UnitNormalization" => unit,
    "Normalization" => |c| keeping_mask_in_keras3(c, standardize(c)?),
    "Rescaling" => |c| keeping_mask_in_keras3(c, rescale(c)?),
    "applications.LayerScale" => |c| {
        c.ignore(&["init_values", "projection_dim"]);
        Ok(c.real_input()? * c.weight("gamma")?)
    },
};

fn keeping_mask_in_keras3(c: &Call, output: Term) -> OpResult<Flow> {
    if c.is_keras2() { Ok(masked(output, None)) } else { c.keeping_mask(output) }
}

/// A weight with an entry for each index of some sorted axes of `x`, shaped to broadcast against it.
fn along<'f>(weight: Term<'f>, x: Term<'f>, axes: &[usize]) -> OpResult<Term<'f>> {
    let rank = x.rank()?;
    let size = |axis| if axes.contains(&axis) { x.size(axis) } else { x.graph.int(1) };
    Ok(weight.reshape(&(axes.first().copied().unwrap_or(rank)..rank).map(size).collect::<Vec<_>>()))
}

/// `x` times the layer's `gamma` plus its `beta`, as far as it has them.
fn scale_and_shift<'f>(c: &Call<'f>, mut x: Term<'f>, axes: &[usize]) -> OpResult<Term<'f>> {
    c.ignore(&["scale", "center"]);
    for (name, kind) in [("gamma", BinaryKind::Mul), ("beta", BinaryKind::Add)] {
        if let Some(weight) = c.weight_in(None, name) {
            x = x.binary(kind, along(weight, x, axes)?);
        }
    }
    Ok(x)
}

fn mean<'f>(x: Term<'f>, axes: &[usize]) -> Term<'f> {
    x.reduce(ReduceKind::Mean, axes.iter().copied(), true)
}

/// `x` less its mean, and its variance.
pub fn centred<'f>(x: Term<'f>, axes: &[usize]) -> (Term<'f>, Term<'f>) {
    let centred = x - mean(x, axes);
    (centred, mean(centred.square(), axes))
}

/// `x` over its length along `axes`, whose square counts as at least `least_square`.
pub fn unit_length<'f>(x: Term<'f>, axes: &[usize], least_square: f64) -> Term<'f> {
    x * x.square().reduce(ReduceKind::Sum, axes.iter().copied(), true).max(least_square).rsqrt()
}

fn batch(c: &Call) -> OpResult<Flow> {
    c.ignore(&[
        "momentum",
        "synchronized",
        "fused",
        "virtual_batch_size",
        "renorm",
        "renorm_clipping",
        "renorm_momentum",
    ]);
    let x = c.real_input()?;
    let axes = c.axes("axis", x, &[-1])?;
    let inverse_deviation = (c.weight("moving_variance")? + c.get_or("epsilon", 1e-3)?).rsqrt();
    let factor = c.weight_if("scale", "gamma")?.map_or(inverse_deviation, |gamma| inverse_deviation * gamma);
    let scaled_mean = c.weight("moving_mean")? * factor;
    let shift = c.weight_if("center", "beta")?.map_or_else(|| -scaled_mean, |beta| beta - scaled_mean);
    c.keeping_mask(x * along(factor, x, &axes)? + along(shift, x, &axes)?)
}

fn layer(c: &Call) -> OpResult<Flow> {
    let x = c.real_input()?;
    let axes = c.axes("axis", x, &[-1])?;
    let (centred, variance) = centred(x, &axes);
    let numerator = if c.flag("rms_scaling")? { x } else { centred };
    c.keeping_mask(scale_and_shift(c, numerator * (variance + c.get_or("epsilon", 1e-3)?).rsqrt(), &axes)?)
}

fn group(c: &Call) -> OpResult<Flow> {
    ensure!(!c.is_keras2() || c.mask("mask", &c.flow(FIRST)?)?.is_none(), "a mask on its input is not supported");
    let x = c.real_input()?;
    let (rank, axis) = (x.rank()?, x.axis(c.get_or("axis", -1)?)?);
    ensure!(axis > 0, "{}", c.unsupported("axis"));
    let groups = match c.get_or("groups", 32)? {
        -1 => x.size(axis),
        count @ 1.. => c.graph.int(count),
        _ => return Err(c.unsupported("groups")),
    };
    // Four axes serve any rank: the batch, what is ahead of the channels, the groups, and the rest.
    let rest = x.count(axis..rank).floor_div(groups);
    let (centred, variance) = centred(x.reshape(&[x.size(0), x.count(1..axis), groups, rest]), &[1, 3]);
    let normalized = centred * (variance + c.get_or("epsilon", 1e-3)?).rsqrt();
    c.keeping_mask(scale_and_shift(c, normalized.reshape(&x.sizes()?), &[axis])?)
}

fn root_mean_square<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.real_input()?;
    let axes = c.axes("axis", x, &[-1])?;
    Ok(x * (mean(x.square(), &axes) + c.get_or("epsilon", 1e-6)?).rsqrt() * c.weight("scale")?)
}

fn unit(c: &Call) -> OpResult<Flow> {
    let x = c.real_input()?;
    c.keeping_mask(unit_length(x, &c.axes("axis", x, &[-1])?, if c.is_keras2() { 1e-12 } else { 1e-24 }))
}

fn standardize<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let x = c.real_input()?;
    let axes = c.axes("axis", x, &[])?;
    let sizes = c.graph.vector(&axes.iter().map(|&axis| x.size(axis)).collect::<Vec<_>>());
    let statistic = |name| {
        let given = c.optional_tensor(name)?.map_or_else(|| c.weight(name), |given| Ok(given.to_real()))?;
        let is_whole = given.rank()? >= axes.len() && given.shape()?.count() != Dim::Fixed(1);
        along(if is_whole { given } else { given.broadcast_to(sizes) }, x, &axes)
    };
    let (mean, deviation) = (statistic("mean")?, statistic("variance")?.sqrt().max(EPSILON));
    Ok(if c.flag("invert")? { x * deviation + mean } else { (x - mean) / deviation })
}

fn rescale<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let scaled = c.real_input()? * c.tensor("scale")?.to_real();
    Ok(c.optional_tensor("offset")?.map_or(scaled, |offset| scaled + offset.to_real()))
}
