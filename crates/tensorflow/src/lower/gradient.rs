//! Losses, and the gradients that a signature for training holds.

use tensmith_ir::{Dim, OpResult, ensure};
use tensmith_ops::{ReduceKind, SELU_ALPHA, SELU_SCALE, Term};

use super::call::{Call, known_int};
use super::nn::Channels;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "SoftmaxCrossEntropyWithLogits" => |n| n.formulas(cross_entropy),
    "SparseSoftmaxCrossEntropyWithLogits" => |n| n.formulas(sparse_cross_entropy),

    "SigmoidGrad" => |n| n.apply(|[y, dy]| Ok(dy * y * (1.0 - y))),
    "TanhGrad" => |n| n.apply(|[y, dy]| Ok(dy * (1.0 - y.square()))),
    "SqrtGrad" => |n| n.apply(|[y, dy]| Ok(dy * 0.5 / y)),
    "RsqrtGrad" => |n| n.apply(|[y, dy]| Ok(dy * y * y.square() * -0.5)),
    "InvGrad" | "ReciprocalGrad" => |n| n.apply(|[y, dy]| Ok(-dy * y.square())),
    "ReluGrad" => |n| n.apply(|[dy, x]| Ok(x.gt(0.0).select(dy, 0.0))),
    "Relu6Grad" => |n| n.apply(|[dy, x]| Ok((x.gt(0.0) & x.lt(6.0)).select(dy, 0.0))),
    "EluGrad" => |n| n.apply(|[dy, y]| Ok(y.lt(0.0).select(dy * (y + 1.0), dy))),
    "SeluGrad" => |n| n.apply(|[dy, y]| Ok(dy * y.lt(0.0).select(y + SELU_SCALE * SELU_ALPHA, SELU_SCALE))),
    "SoftplusGrad" => |n| n.apply(|[dy, x]| Ok(dy * x.logistic())),
    "SoftsignGrad" => |n| n.apply(|[dy, x]| Ok(dy / (x.abs() + 1.0).square())),
    "LeakyReluGrad" => |n| n.formula(|call| {
        let [dy, x] = call.inputs()?;
        Ok(x.gt(0.0).select(dy, dy * call.real_or("alpha", 0.2)?))
    }),
    "BiasAddGrad" => |n| n.formula(|call| {
        let [dy] = call.inputs()?;
        Ok(Channels::of(call, dy)?.reduced(ReduceKind::Sum, dy))
    }),
    "FusedBatchNormGrad" | "FusedBatchNormGradV2" | "FusedBatchNormGradV3" => |n| n.formulas(batch_norm),
    "BroadcastGradientArgs" => |n| n.formulas(broadcast_axes),
    "ConcatOffset" => |n| n.formulas(concat_offsets),
};

const ONE: Dim = Dim::Fixed(1);

/// The loss of each row, and its gradient.
fn cross_entropy(call: Call) -> OpResult<Vec<Term>> {
    let [logits, labels] = call.inputs()?;
    let logs = logits.log_softmax(-1);
    Ok(vec![-(labels * logs).sum(-1), logs.exp() - labels])
}

fn sparse_cross_entropy(call: Call) -> OpResult<Vec<Term>> {
    let [logits, labels] = call.inputs()?;
    let (logs, is_label) = (logits.log_softmax(-1), labels.to_index().expand(1).eq(logits.positions(1)));
    Ok(vec![-is_label.select(logs, 0.0).sum(1), logs.exp() - is_label.cast_like(logits)])
}

/// The gradients of the input, the scale and the offset, from the mean and the variance that were used.
fn batch_norm(call: Call) -> OpResult<Vec<Term>> {
    let [dy, x, scale, mean, variance] = call.leading()?;
    let channels = Channels::of(call, x)?;
    let [scale, mean, variance] = [scale, mean, variance].map(|vector| channels.aligned(vector));
    let inverse_deviation = (variance + call.real_or("epsilon", 1e-4)?).rsqrt();
    let normalized = (x - mean) * inverse_deviation;
    let average = |term| channels.aligned(channels.reduced(ReduceKind::Mean, term));
    // A batch's own statistics move with the input.
    let direct =
        if call.attr_or("is_training", true)? { dy - average(dy) - normalized * average(dy * normalized) } else { dy };
    let [by_scale, by_offset] = [dy * normalized, dy].map(|term| channels.reduced(ReduceKind::Sum, term));
    Ok(vec![direct * (scale * inverse_deviation), by_scale, by_offset])
}

/// For each of two shapes, the axes along which it is broadcast. They are found while compiling where that can be done.
fn broadcast_axes<'f>(call: Call<'f>) -> OpResult<Vec<Term<'f>>> {
    let [lhs, rhs] = call.inputs()?;
    let axes = |own: Term<'f>, other: Term<'f>| {
        let (sizes, others) = call.graph.ask(|cx| Ok((cx.sizes(own.value)?, cx.sizes(other.value)?)))?;
        let rank = sizes.rank().max(others.rank());
        let (padded, others) = (sizes.padded_to(rank), others.padded_to(rank));
        let is_decided =
            |axis: usize| padded[axis].fixed().is_some() || others[axis].same(padded[axis]) || others[axis] == ONE;
        let axes = if (0..rank).all(is_decided) {
            call.graph
                .ints((0..rank).filter(|&axis| padded[axis] == ONE && !sizes.same(&others)).map(|axis| axis as i64))
        } else {
            own.pad(0, (rank - sizes.rank()) as f64, 0.0, 1.0).eq(1.0).true_indices()
        };
        Ok(axes.cast_like(own))
    };
    [axes(lhs, rhs), axes(rhs, lhs)].into_iter().collect()
}

/// Where each part begins in a concatenation.
fn concat_offsets(call: Call) -> OpResult<Vec<Term>> {
    let ([axis, first], mut offsets) = (call.leading()?, Vec::new());
    let rank = first.entries()?.len();
    ensure!(rank > 0, "it joins scalars");
    let axis = tensmith_ops::axis(known_int(axis, "axis")?, rank)?;
    let mut offset = vec![call.graph.int(0); rank];
    for shape in &call.operands()[1..] {
        offsets.push(call.graph.vector(&offset).cast_like(first));
        offset[axis] = offset[axis] + shape.at(0, axis as f64).to_index();
    }
    Ok(offsets)
}
