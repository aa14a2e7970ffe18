//! Losses, and the gradients that a signature for training holds.

use tensmith_ir::{Dim, OpResult, ensure};
use tensmith_ops::{LogSoftmax, ReduceKind, SELU_ALPHA, SELU_SCALE, Term};

use super::call::{Call, known_int};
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
        Ok(dy.reduce(ReduceKind::Sum, all_but_channels(call, dy)?, false))
    }),
    "FusedBatchNormGrad" | "FusedBatchNormGradV2" | "FusedBatchNormGradV3" => |n| n.formulas(batch_norm),
    "BroadcastGradientArgs" => |n| n.formulas(broadcast_axes),
    "ConcatOffset" => |n| n.formulas(concat_offsets),
};

const ONE: Dim = Dim::Fixed(1);

fn log_softmax(logits: Term) -> Term {
    logits.graph.emit(LogSoftmax { input: logits.value })
}

/// The loss of each row, and its gradient.
fn cross_entropy(call: Call) -> OpResult<Vec<Term>> {
    let [logits, labels] = call.inputs()?;
    let logs = log_softmax(logits);
    Ok(vec![-(labels * logs).sum(-1), logs.exp() - labels])
}

fn sparse_cross_entropy(call: Call) -> OpResult<Vec<Term>> {
    let [logits, labels] = call.inputs()?;
    let (logs, is_label) = (log_softmax(logits), labels.to_index().expand(1).eq(logits.positions(1)));
    Ok(vec![-is_label.select(logs, 0.0).sum(1), logs.exp() - is_label.cast_like(logits)])
}

fn all_but_channels(call: Call, input: Term) -> OpResult<Vec<usize>> {
    let channels = input.axis(if call.is_channels_first()? { 1 } else { -1 })?;
    Ok((0..input.rank()?).filter(|&axis| axis != channels).collect())
}

/// The gradients of the input, the scale and the offset, from the mean and the variance that were used.
fn batch_norm(call: Call) -> OpResult<Vec<Term>> {
    let [dy, x, scale, mean, variance] = call.leading()?;
    let others = all_but_channels(call, x)?;
    let trailing = if call.is_channels_first()? { others.len().saturating_sub(1) } else { 0 };
    let [scale, mean, variance] = [scale, mean, variance].map(|vector| vector.before_ones(trailing));
    let inverse_deviation = (variance + call.real_or("epsilon", 1e-4)?).rsqrt();
    let normalized = (x - mean) * inverse_deviation;
    let over_others = |kind, term: Term| call.graph.term(term.value).reduce(kind, others.clone(), false);
    let average = |term| over_others(ReduceKind::Mean, term).before_ones(trailing);
    // A batch's own statistics move with the input.
    let direct =
        if call.attr_or("is_training", true)? { dy - average(dy) - normalized * average(dy * normalized) } else { dy };
    let [by_scale, by_offset] = [dy * normalized, dy].map(|term| over_others(ReduceKind::Sum, term));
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
