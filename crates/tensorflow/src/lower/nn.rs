//! Activations and normalization.

use tensmith_ir::{Dim, OpResult, Shape, Value, Values, ensure};
use tensmith_ops::{BinaryKind, Emit, LeakyRelu, LocalResponseNorm, LogSoftmax, ReduceKind, Softmax, UnaryKind};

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
    "Softmax" => |n| n.input().and_then(|input| n.emit(Softmax { input, beta: 1.0 })),
    "LogSoftmax" => |n| n.input().and_then(|input| n.emit(LogSoftmax { input })),
    "BiasAdd" | "BiasAddV1" => bias_add,
    "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3" => batch_norm,
    "LRN" => local_response_norm,
};

fn leaky_relu(n: &mut Node) -> OpResult<Value> {
    let (input, alpha) = (n.input()?, n.attr_or("alpha", 0.2)?);
    n.emit(LeakyRelu { input, alpha })
}

/// A vector with an entry for each channel, shaped to broadcast against `like`.
fn along_channels(n: &mut Node, vector: Value, like: Value) -> OpResult<Value> {
    let ([channels], rank) = (n.facts().dims(vector)?, n.rank(like)?);
    if !n.attrs().is_channels_first()? || rank <= 2 {
        return Ok(vector);
    }
    n.reshape(vector, &Shape::scalar().padded_to(rank - 1).with(0, channels))
}

fn bias_add(n: &mut Node) -> OpResult<Value> {
    let [input, bias] = n.inputs()?;
    let bias = along_channels(n, bias, input)?;
    n.add(input, bias)
}

/// Gives the normalized input, the running mean and variance, and for the gradient those that were used.
fn batch_norm(n: &mut Node) -> OpResult<Values> {
    let [given, scale, offset, mut mean, mut variance] = n.inputs()?;
    let (dtype, epsilon) = (n.dtype(scale)?, n.attr_or("epsilon", 1e-4f32)?);
    let (input, mut running) = (n.cast(given, dtype)?, [mean, variance]);
    if n.attr_or("is_training", true)? {
        let rank = n.rank(input)?;
        ensure!(rank >= 2, "its input has no channels");
        let channels = if n.attrs().is_channels_first()? { 1 } else { rank - 1 };
        let others: Vec<usize> = (0..rank).filter(|&axis| axis != channels).collect();
        mean = n.reduce(ReduceKind::Mean, input, &others, false)?;
        let centre = along_channels(n, mean, input)?;
        let squares = n.binary(BinaryKind::SquaredDifference, input, centre)?;
        variance = n.reduce(ReduceKind::Mean, squares, &others, false)?;
        let count = n.size_of(input, others)?;
        running = running_statistics(n, running, [mean, variance], count)?;
    }
    let widened = n.add(variance, f64::from(epsilon))?;
    let inverse_deviation = n.unary(UnaryKind::Rsqrt, widened)?;
    let factor = n.mul(inverse_deviation, scale)?;
    // Constant statistics are folded into one shift. A batch's own mean may be far larger than its deviation, so it
    // is taken off first.
    let (centred, shift) = if n.attr_or("is_training", true)? {
        let centre = along_channels(n, mean, input)?;
        (n.sub(input, centre)?, offset)
    } else {
        let scaled_mean = n.mul(mean, factor)?;
        (input, n.sub(offset, scaled_mean)?)
    };
    let (factor, shift) = (along_channels(n, factor, input)?, along_channels(n, shift, input)?);
    let scaled = n.mul(centred, factor)?;
    let (shifted, dtype) = (n.add(scaled, shift)?, n.dtype(given)?);
    Ok([n.cast(shifted, dtype)?].into_iter().chain(running).chain([mean, variance, variance]).collect())
}

/// Moves the running mean and variance toward a batch's, which are over `count` elements.
fn running_statistics(
    n: &mut Node,
    old: [Value; 2],
    [mean, variance]: [Value; 2],
    count: Value,
) -> OpResult<[Value; 2]> {
    let (share, dtype) = (f64::from(n.attr_or("exponential_avg_factor", 1f32)?), n.dtype(variance)?);
    let count = n.cast(count, dtype)?;
    let fewer = n.sub(count, 1.0)?;
    let fewer = n.binary(BinaryKind::Maximum, fewer, 1.0)?;
    let correction = n.div(count, fewer)?;
    let mut new = [mean, n.mul(variance, correction)?];
    for (new, old) in new.iter_mut().zip(old) {
        if share != 1.0 && n.shape(old)?.count() != Dim::Fixed(0) {
            let (kept, added) = (n.mul(old, 1.0 - share)?, n.mul(*new, share)?);
            *new = n.add(kept, added)?;
        }
    }
    Ok(new)
}

fn local_response_norm(n: &mut Node) -> OpResult<Value> {
    let (input, radius) = (n.input()?, n.attr_or("depth_radius", 5)?);
    let (bias, alpha, beta) = (n.attr_or("bias", 1.0)?, n.attr_or("alpha", 1.0)?, n.attr_or("beta", 0.5)?);
    n.emit(LocalResponseNorm { input, radius, bias, alpha, beta })
}
