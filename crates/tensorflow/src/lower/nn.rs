//! Activations and normalization.

use tensmith_ir::{Dim, OpResult, Value, ensure};
use tensmith_ops::{BinaryKind, Emit, LeakyRelu, LocalResponseNorm, ReduceKind, Term, UnaryKind};

use super::call::Call;
use super::math::unary;
use super::node::Node;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "Elu" => |n| unary(n, UnaryKind::Elu),
    "Relu" => |n| unary(n, UnaryKind::Relu),
    "Relu6" => |n| unary(n, UnaryKind::Relu6),
    "Softplus" => |n| unary(n, UnaryKind::Softplus),
    "LeakyRelu" => leaky_relu,
    "Selu" => |n| n.apply(|[x]| Ok(x.selu())),
    "Softsign" => |n| n.apply(|[x]| Ok(x.softsign())),
    "Softmax" => |n| n.apply(|[x]| Ok(x.softmax(-1))),
    "LogSoftmax" => |n| n.apply(|[x]| Ok(x.log_softmax(-1))),
    "BiasAdd" | "BiasAddV1" => |n| n.formula(bias_add),
    "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => |n| n.formulas(batch_norm),
    "LRN" => local_response_norm,
};

fn leaky_relu(n: &mut Node) -> OpResult<Value> {
    let (input, alpha) = (n.input()?, n.attr_or("alpha", 0.2)?);
    n.emit(LeakyRelu { input, alpha })
}

/// Where an op's input has its channels.
pub struct Channels {
    /// Every other axis.
    pub others: Vec<usize>,
    /// How many of those come after the channels.
    trailing: usize,
}

impl Channels {
    pub fn of(call: Call, input: Term) -> OpResult<Self> {
        let rank = input.rank()?;
        let axis = input.axis(if call.is_channels_first()? && rank > 2 { 1 } else { -1 })?;
        Ok(Self { others: (0..rank).filter(|&other| other != axis).collect(), trailing: rank - 1 - axis })
    }

    /// A vector with an entry for each channel, shaped to broadcast against the input.
    pub fn aligned<'f>(&self, vector: Term<'f>) -> Term<'f> {
        if self.trailing == 0 {
            return vector;
        }
        vector.reshape_to(vector.graph.ints([-1].into_iter().chain(vec![1; self.trailing])))
    }

    /// A tensor like the input, reduced to a vector with an entry for each channel.
    pub fn reduced<'f>(&self, kind: ReduceKind, tensor: Term<'f>) -> Term<'f> {
        tensor.reduce(kind, self.others.iter().copied(), false)
    }
}

fn bias_add(call: Call) -> OpResult<Term> {
    let [input, bias] = call.inputs()?;
    ensure!(bias.rank()? == 1, "its bias is not a vector");
    Ok(input + Channels::of(call, input)?.aligned(bias))
}

/// Gives the normalized input, the running mean and variance, and for the gradient those that were used.
fn batch_norm(call: Call) -> OpResult<Vec<Term>> {
    let [given, scale, offset, mut mean, mut variance] = call.inputs()?;
    let (input, channels) = (given.cast_like(scale), Channels::of(call, given)?);
    let is_training = call.attr_or("is_training", true)?;
    let mut running = [mean, variance];
    if is_training {
        mean = channels.reduced(ReduceKind::Mean, input);
        let squares = input.binary(BinaryKind::SquaredDifference, channels.aligned(mean));
        variance = channels.reduced(ReduceKind::Mean, squares);
        let count =
            call.graph.build(|builder| builder.size_of(input.value, channels.others.clone())).cast_like(variance);
        let unbiased = variance * (count / (count - 1.0).max(1.0));
        running = [moved_toward(call, running[0], mean)?, moved_toward(call, running[1], unbiased)?];
    }
    let factor = (variance + call.real_or("epsilon", 1e-4)?).rsqrt() * scale;
    // Constant statistics are folded into one shift. A batch's own mean may be far larger than its deviation, so it
    // is taken off first.
    let (centred, shift) =
        if is_training { (input - channels.aligned(mean), offset) } else { (input, offset - mean * factor) };
    let normalized = (centred * channels.aligned(factor) + channels.aligned(shift)).cast_like(given);
    Ok(vec![normalized, running[0], running[1], mean, variance, variance])
}

/// A running statistic, which is empty if none is kept, after a batch whose own is `new`.
fn moved_toward<'f>(call: Call, old: Term<'f>, new: Term<'f>) -> OpResult<Term<'f>> {
    let share = call.real_or("exponential_avg_factor", 1.0)?;
    let is_replaced = share == 1.0 || old.shape()?.count() == Dim::Fixed(0);
    Ok(if is_replaced { new } else { old * (1.0 - share) + new * share })
}

fn local_response_norm(n: &mut Node) -> OpResult<Value> {
    let (input, radius) = (n.input()?, n.attr_or("depth_radius", 5)?);
    let (bias, alpha, beta) = (n.attr_or("bias", 1.0)?, n.attr_or("alpha", 1.0)?, n.attr_or("beta", 0.5)?);
    n.emit(LocalResponseNorm { input, radius, bias, alpha, beta })
}
