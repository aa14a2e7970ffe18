//! Activations: by name, and as layers.

use tensmith_ir::{DType, OpResult, op_error};
use tensmith_ops::{BinaryKind, Gelu, LeakyRelu, ReduceKind, Term, UnaryKind};

use crate::lower::call::{Call, first_argument};
use crate::lower::operands::{FIRST, masked};
use crate::lower::table::{Row, rows};
use crate::model::{Flow, Item};

/// What Keras puts in place of a score that is masked.
pub const MASKED_SCORE: f64 = -1e9;

pub const ROWS: &[Row] = rows! {
    "Activation" => |c| c.keeping_mask(activate(c, "activation", c.input()?)?),
    "ELU" => |c| c.keeping_mask(elu(c.real_input()?, c.get_or("alpha", 1.0)?)),
    "LeakyReLU" => |c| c.keeping_mask(leaky_relu(c.real_input()?, c.get_or("negative_slope|alpha", 0.3)?)),
    "PReLU" => prelu,
    "ReLU" => relu,
    "Softmax" => softmax_layer,
    "ThresholdedReLU" => |c| c.keeping_mask(above(c.real_input()?, c.get_or("theta", 1.0)?)),
};

type Function = for<'f> fn(&Call<'f>, Term<'f>) -> OpResult<Term<'f>>;

/// The activation of that name, with its default parameters.
pub fn function(name: &str) -> Option<Function> {
    Some(match name {
        "linear" => |_, x| Ok(x),
        "celu" | "elu" => |_, x| Ok(elu(x, 1.0)),
        "exponential" => |_, x| Ok(x.exp()),
        "gelu" => |_, x| Ok(gelu(x, false)),
        "glu" => |_, x| glu(x, -1),
        "hard_shrink" => |_, x| Ok(hard_shrink(x, 0.5)),
        "hard_sigmoid" => |c, x| Ok(hard_sigmoid(c, x)),
        "hard_silu" | "hard_swish" => |_, x| Ok(x.unary(UnaryKind::HardSwish)),
        "hard_tanh" => |_, x| Ok(x.unary(UnaryKind::ReluN1To1)),
        "leaky_relu" => |_, x| Ok(leaky_relu(x, 0.2)),
        "log_sigmoid" => |_, x| Ok(-(-x).unary(UnaryKind::Softplus)),
        "log_softmax" | "log_softmax_v2" => |_, x| Ok(x.log_softmax(-1)),
        "mish" => |_, x| Ok(x * x.unary(UnaryKind::Softplus).tanh()),
        "relu" => |_, x| Ok(x.relu()),
        "relu6" => |_, x| Ok(x.unary(UnaryKind::Relu6)),
        "selu" => |_, x| Ok(x.selu()),
        "sigmoid" => |_, x| Ok(x.logistic()),
        "silu" | "swish" => |_, x| Ok(x * x.logistic()),
        "soft_shrink" => |_, x| Ok(soft_shrink(x, 0.5)),
        "softmax" | "softmax_v2" => |_, x| Ok(x.softmax(-1)),
        "softplus" => |_, x| Ok(x.unary(UnaryKind::Softplus)),
        "softsign" => |_, x| Ok(x.softsign()),
        "sparse_plus" => |_, x| Ok(x.lt(1.0).select((x + 1.0).relu().square() * 0.25, x)),
        "sparse_sigmoid" => |_, x| Ok((x * 0.5 + 0.5).clamp(0.0, 1.0)),
        "sparsemax" => |_, x| sparsemax(x),
        "squareplus" => |_, x| Ok(squareplus(x, 4.0)),
        "tanh" => |_, x| Ok(x.tanh()),
        "tanh_shrink" => |_, x| Ok(x - x.tanh()),
        _ => return None,
    })
}

/// How an option gives an activation.
enum Given<'a> {
    Function(Function),
    Layer,
    Unknown(&'a str),
}

fn given(option: &Item) -> Given<'_> {
    let by_name = |name| function(name).map_or(Given::Unknown(name), Given::Function);
    let package = option["module"].as_text().and_then(|module| module.split('.').next());
    let is_stock = package.is_some_and(|package| ["keras", "tf_keras", "tensorflow"].contains(&package));
    match (option["class_name"].as_text(), option["config"].as_text()) {
        (None, _) => by_name(if *option == Item::None { "linear" } else { option.as_text().unwrap_or("?") }),
        (Some(_), Some(name)) if is_stock => by_name(name),
        (Some(_), Some(name)) => Given::Unknown(name),
        (Some("Activation" | "ELU" | "LeakyReLU" | "ReLU" | "Softmax" | "ThresholdedReLU"), None) => Given::Layer,
        (Some(class), None) => Given::Unknown(class),
    }
}

/// The name of the activation in an option, if that is not one of Keras's own.
pub fn unknown_name(option: &Item) -> Option<&str> {
    if let Given::Unknown(name) = given(option) { Some(name) } else { None }
}

/// Applies the activation in the option `key`.
pub fn activate<'f>(c: &Call<'f>, key: &'f str, x: Term<'f>) -> OpResult<Term<'f>> {
    match given(c.item(key)) {
        Given::Function(function) => function(c, x),
        Given::Layer => {
            let layer = c.layer.parse_option(c.item(key), c.version).ok().filter(|layer| !layer.is_custom);
            let layer = layer.ok_or_else(|| c.unsupported(key))?;
            let outputs = Call::new(c.graph, c.version, &layer, first_argument(vec![masked(x, None)])).run()?;
            Ok(c.term(&outputs[0]))
        }
        Given::Unknown(name) => Err(op_error!("its activation `{name}` is not supported")),
    }
}

pub fn elu(x: Term<'_>, alpha: f64) -> Term<'_> {
    let unit = x.unary(UnaryKind::Elu);
    if alpha == 1.0 { unit } else { unit.binary(BinaryKind::Prelu, alpha) }
}

pub fn gelu(x: Term<'_>, approximate: bool) -> Term<'_> {
    x.graph.emit(Gelu { input: x.value, approximate })
}

pub fn glu(x: Term<'_>, axis: i32) -> OpResult<Term<'_>> {
    let halves = x.split(axis, 2)?;
    Ok(halves[0] * halves[1].logistic())
}

pub fn hard_shrink(x: Term<'_>, threshold: f64) -> Term<'_> {
    x.abs().gt(threshold).select(x, 0.0)
}

pub fn soft_shrink(x: Term<'_>, threshold: f64) -> Term<'_> {
    x - x.clamp(-threshold, threshold)
}

pub fn squareplus(x: Term<'_>, smoothness: f64) -> Term<'_> {
    (x + (x.square() + smoothness).sqrt()) * 0.5
}

pub fn leaky_relu(x: Term<'_>, slope: f64) -> Term<'_> {
    x.graph.emit(LeakyRelu { input: x.value, alpha: slope as f32 })
}

/// Its slope is a fifth in Keras 2, and a sixth in Keras 3.
fn hard_sigmoid<'f>(c: &Call, x: Term<'f>) -> Term<'f> {
    if c.is_keras2() { (x * 0.2 + 0.5).clamp(0.0, 1.0) } else { (x + 3.0).unary(UnaryKind::Relu6) * (1.0 / 6.0) }
}

/// The nearest point of the simplex. Its threshold is the greatest of `(sum of the k greatest - 1) / k`.
fn sparsemax(x: Term<'_>) -> OpResult<Term<'_>> {
    let (sorted, _) = x.top(x.size(-1))?;
    let thresholds = (sorted.sum_before(-1) + sorted - 1.0) / (x.positions(-1).to_real() + 1.0);
    Ok((x - thresholds.reduce(ReduceKind::Max, [-1], true)).relu())
}

fn above(x: Term<'_>, threshold: f64) -> Term<'_> {
    x.gt(threshold).select(x, 0.0)
}

/// Over all of `axes` together.
pub fn softmax<'f>(x: Term<'f>, axes: &[usize]) -> Term<'f> {
    if let &[axis] = axes {
        return x.softmax(axis);
    }
    let over_axes = |term: Term<'f>, kind| term.reduce(kind, axes.iter().copied(), true);
    let powers = (x - over_axes(x, ReduceKind::Max)).exp();
    powers / over_axes(powers, ReduceKind::Sum)
}

fn prelu(c: &Call) -> OpResult<Flow> {
    c.ignore(&["shared_axes"]);
    c.keeping_mask(c.real_input()?.binary(BinaryKind::Prelu, c.weight("alpha")?))
}

fn relu(c: &Call) -> OpResult<Flow> {
    let x = c.real_input()?;
    let (slope, threshold) = (c.get_or("negative_slope", 0.0)?, c.get_or("threshold", 0.0)?);
    let limit: Option<f64> = c.get("max_value")?;
    let rectified = || if threshold == 0.0 { x.relu() } else { above(x, threshold) };
    let positive = match limit {
        None if threshold == 0.0 && slope != 0.0 => return c.keeping_mask(leaky_relu(x, slope)),
        None => rectified(),
        Some(6.0) if threshold == 0.0 => x.unary(UnaryKind::Relu6),
        Some(limit) => rectified().clamp(0.0, limit),
    };
    c.keeping_mask(if slope == 0.0 { positive } else { positive - (threshold - x).relu() * slope })
}

fn softmax_layer(c: &Call) -> OpResult<Flow> {
    let x = c.real_input()?;
    let axes = c.axes("axis", x, &[-1])?;
    let adds_mask = c.is_keras2() && !c.flag("robust_masking")?;
    let Some(mask) = c.optional_tensor("mask")?.or(c.mask_on(&c.flow(FIRST)?)) else {
        return Ok(masked(softmax(x, &axes), None));
    };
    let is_kept = if mask.dtype()? == DType::Bool { mask } else { mask.to_real().gt(0.5) };
    let scores = if adds_mask { x + (1.0 - mask.to_real()) * MASKED_SCORE } else { is_kept.select(x, MASKED_SCORE) };
    let shares = softmax(scores, &axes);
    c.keeping_mask(if c.is_keras2() { shares } else { is_kept.select(shares, 0.0) })
}
