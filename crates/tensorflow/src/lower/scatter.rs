//! Ops that write, count or combine slices where indices say.

use std::convert::identity;

use tensmith_ir::{DType, OpResult, ensure};
use tensmith_ops::{ScatterKind, ScatterNd, SegmentKind, Term};

use super::array::sliced;
use super::call::{Attrs, Call, known_int};
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "ScatterNd" => |n| n.formula(scatter_into_zeros),
    "TensorScatterUpdate" => |n| n.formula(|call| scatter_into(call, ScatterKind::Replace, identity)),
    "TensorScatterAdd" | "ScatterNdNonAliasingAdd" => |n| {
        n.formula(|call| scatter_into(call, ScatterKind::Add, identity))
    },
    "TensorScatterMax" => |n| n.formula(|call| scatter_into(call, ScatterKind::Max, identity)),
    "TensorScatterMin" => |n| n.formula(|call| scatter_into(call, ScatterKind::Min, identity)),
    "TensorScatterSub" => |n| n.formula(|call| scatter_into(call, ScatterKind::Add, |updates| -updates)),
    "InplaceUpdate" => |n| n.apply(|[x, rows, updates]| Ok(x.scatter(ScatterKind::Replace, rows.expand(1), updates))),
    "InplaceAdd" => |n| n.apply(|[x, rows, updates]| Ok(x.scatter(ScatterKind::Add, rows.expand(1), updates))),
    "InplaceSub" => |n| n.apply(|[x, rows, updates]| Ok(x.scatter(ScatterKind::Add, rows.expand(1), -updates))),
    "TensorStridedSliceUpdate" => |n| n.formula(|call| call.leading().and_then(|[input]| update_slice(call, input))),
    "StridedSliceGrad" => |n| n.formula(slice_gradient),
    "InvertPermutation" => |n| n.apply(|[order]| {
        Ok(order.scatter(ScatterKind::Replace, order.expand(1), order.positions(0).cast_like(order)))
    }),
    "DynamicStitch" | "ParallelDynamicStitch" => |n| n.formula(stitch),
    "DynamicPartition" => |n| n.formulas(partition),

    "SegmentSum" | "SegmentSumV2" | "UnsortedSegmentSum" => |n| n.formula(|call| segments(call, SegmentKind::Sum)),
    "SegmentMax" | "SegmentMaxV2" | "UnsortedSegmentMax" => |n| n.formula(|call| segments(call, SegmentKind::Max)),
    "SegmentMin" | "SegmentMinV2" | "UnsortedSegmentMin" => |n| n.formula(|call| segments(call, SegmentKind::Min)),
    "SegmentProd" | "SegmentProdV2" | "UnsortedSegmentProd" => |n| {
        n.formula(|call| segments(call, SegmentKind::Product))
    },
    "SegmentMean" => |n| n.apply(|[rows, ids]| average(rows, ids, spanned(ids), identity)),
    "SparseSegmentSum" | "SparseSegmentSumWithNumSegments" => |n| {
        n.formula(|call| picked(call, |count| count.number(1.0)))
    },
    "SparseSegmentMean" | "SparseSegmentMeanWithNumSegments" => |n| n.formula(|call| picked(call, identity)),
    "SparseSegmentSqrtN" | "SparseSegmentSqrtNWithNumSegments" => |n| n.formula(|call| picked(call, Term::sqrt)),

    "Bincount" => |n| n.formula(|call| count_bins(call, false)),
    "DenseBincount" => |n| n.formula(|call| count_bins(call, true)),
    "HistogramFixedWidth" => |n| n.formula(histogram),
};

/// The most parts that a partition may have.
const MAX_PARTITIONS: i32 = 1 << 12;

pub fn require_checked_indices(attrs: Attrs) -> OpResult<()> {
    let policy = attrs.text_or("bad_indices_policy", "")?;
    ensure!(policy != "IGNORE", "indices out of range cannot be ignored; drop them with `tf.boolean_mask`");
    Ok(())
}

fn scatter_into_zeros(call: Call) -> OpResult<Term> {
    let [indices, updates, shape] = call.inputs()?.map(|operand| operand.value);
    require_checked_indices(call.attrs)?;
    Ok(call.graph.emit(ScatterNd { indices, updates, shape }))
}

/// Scatters the updates, after `prepare`, into the first operand.
fn scatter_into<'f>(call: Call<'f>, kind: ScatterKind, prepare: fn(Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    let [input, indices, updates] = call.inputs()?;
    require_checked_indices(call.attrs)?;
    Ok(input.scatter(kind, indices, prepare(updates)))
}

/// `input` with the op's last operand in place of the slice that its other operands describe.
fn update_slice<'f>(call: Call<'f>, input: Term<'f>) -> OpResult<Term<'f>> {
    let ([_, _, _, _, update], flat) = (call.inputs()?, input.flatten());
    let places = sliced(call, flat.positions(0).reshape_to(input.shape_vector()))?;
    let updates = update.broadcast_to(places.shape_vector()).flatten();
    Ok(flat.scatter(ScatterKind::Replace, places.flatten().expand(1), updates).reshape_to(input.shape_vector()))
}

fn slice_gradient(call: Call) -> OpResult<Term> {
    let [shape, _, _, _, gradient] = call.inputs()?;
    update_slice(call, gradient.zero().fill(shape))
}

/// The number of rows that it takes for each id to have one.
fn spanned(ids: Term) -> Term {
    ids.to_index().flatten().pad(0, 1.0, 0.0, -1.0).greatest(0) + 1.0
}

fn stitch(call: Call) -> OpResult<Term> {
    let (graph, operands) = (call.graph, call.operands());
    let (indices, parts) = operands.split_at(operands.len() / 2);
    let rows = |(indices, part): (&Term, &Term)| Ok(graph.term(part.value).merge(0..indices.rank()?));
    let rows = graph.concat(&indices.iter().zip(parts).map(rows).collect::<OpResult<Vec<_>>>()?, 0);
    let ids = graph.concat(&indices.iter().map(|indices| indices.flatten()).collect::<Vec<_>>(), 0);
    // Where each id stands last. TensorFlow leaves a row that has none undefined.
    Ok(rows.take(0, ids.positions(0).by_segment(SegmentKind::Max, ids, spanned(ids)).max(0.0)))
}

fn partition(call: Call) -> OpResult<Vec<Term>> {
    let ([input, ids], count) = (call.inputs()?, call.attr::<i32>("num_partitions")?);
    ensure!(count <= MAX_PARTITIONS, "it has {count} parts; the limit is {MAX_PARTITIONS}");
    let (rows, ids) = (input.merge(0..ids.rank()?), ids.flatten());
    Ok((0..count).map(|id| rows.take(0, ids.eq(f64::from(id)).true_indices())).collect())
}

/// How many of `rows` each segment has, shaped to broadcast against them.
fn members<'f>(rows: Term<'f>, ids: Term<'f>, count: Term<'f>) -> OpResult<Term<'f>> {
    let members = ids.graph.int(1).fill(ids.shape_vector()).by_segment(SegmentKind::Sum, ids, count);
    Ok(members.before_ones(rows.rank()?.saturating_sub(1)))
}

fn segments(call: Call, kind: SegmentKind) -> OpResult<Term> {
    let [rows, ids] = call.leading()?;
    let count = call.operand(2).unwrap_or_else(|| spanned(ids));
    let combined = match kind {
        SegmentKind::Sum => rows.map_parts(|rows| rows.by_segment(kind, ids, count))?,
        _ => rows.by_segment(kind, ids, count),
    };
    // The oldest ops give zero for the extreme of nothing.
    let zeroes_gaps = call.operand(2).is_none() && matches!(kind, SegmentKind::Max | SegmentKind::Min);
    Ok(if zeroes_gaps { members(rows, ids, count)?.gt(0.0).select(combined, 0.0) } else { combined })
}

/// Each segment's sum, over what `divisor` makes of its number of rows.
fn average<'f>(
    rows: Term<'f>,
    ids: Term<'f>,
    count: Term<'f>,
    divisor: fn(Term<'f>) -> Term<'f>,
) -> OpResult<Term<'f>> {
    Ok(rows.by_segment(SegmentKind::Sum, ids, count) / divisor(members(rows, ids, count)?.max(1.0).cast_like(rows)))
}

fn picked<'f>(call: Call<'f>, divisor: fn(Term<'f>) -> Term<'f>) -> OpResult<Term<'f>> {
    let [table, indices, ids] = call.leading()?;
    average(table.take(0, indices), ids, call.operand(3).unwrap_or_else(|| spanned(ids)), divisor)
}

/// Values past the last bin are dropped. No weights count as ones.
fn count_bins(call: Call, keeps_rows: bool) -> OpResult<Term> {
    let [values, bins, weights] = call.inputs()?;
    let (bins, is_binary) = (bins.reshape(&[]), call.flag("binary_output")?);
    let is_unweighted = is_binary || known_int(weights.count(0..weights.rank()?), "weights") == Ok(0);
    let weights = if is_unweighted { weights.number(1.0).fill(values.shape_vector()) } else { weights };
    let (is_counted, ids, bins) = (values.lt(bins.cast_like(values)), values.to_index(), bins.to_index());
    let sums = if keeps_rows && values.rank()? == 2 {
        let (ids, rows) = (is_counted.select(ids + values.positions(0) * bins, -1.0), values.size(0));
        weights.by_segment(SegmentKind::Sum, ids, rows * bins).reshape(&[rows, bins])
    } else {
        weights.flatten().by_segment(SegmentKind::Sum, is_counted.select(ids, -1.0).flatten(), bins)
    };
    Ok(if is_binary { sums.min(1.0) } else { sums })
}

fn histogram(call: Call) -> OpResult<Term> {
    let [values, range, bins] = call.inputs()?;
    let (low, high) = (range.at(0, 0.0).to_real(), range.at(0, 1.0).to_real());
    let ids = ((values.flatten().to_real() - low) / ((high - low) / bins.to_real())).clamp(0.0, bins.to_real() - 1.0);
    Ok(members(ids, ids.to_index(), bins)?.cast(call.attr_or("dtype", DType::I32)?))
}
