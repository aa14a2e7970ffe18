//! XLA's own ops, as `tf2xla` and `jax2tf` leave them in a graph.

use prost::Message;
use tensmith_ir::{OpResult, ensure, op_error};
use tensmith_ops::{Padding, Term, UpdateSlice, einsum};

use super::call::{Call, known_ints};
use super::convolution::convolve;
use super::geometry::Geometry;
use super::table::{Row, rows};

pub const ROWS: &[Row] = rows! {
    "XlaSharding" | "XlaOptimizationBarrier" => |n| n.formulas(|call| Ok(call.operands())),
    "XlaConv" | "XlaConvV2" => |n| n.formula(conv),
    "XlaDot" | "XlaDotV2" => |n| n.formula(dot),
    "XlaGather" => |n| n.formula(gather),
    "XlaPad" => |n| n.formula(pad),
    "XlaDynamicSlice" => |n| n.apply(|[input, begin, size]| {
        let begin = begin.to_index().clamp(0.0, input.shape_vector() - size.to_index());
        Ok(input.crop(&begin.entries()?, &size.entries()?))
    }),
    "XlaDynamicUpdateSlice" => |n| {
        n.inputs().and_then(|[input, update, begin]| n.emit(UpdateSlice { input, update, begin }))
    },
    "XlaSort" => |n| n.apply(|[input]| Ok(input.top(input.size(-1))?.0.reverse(-1))),
    "XlaKeyValueSort" => |n| n.formulas(|call| {
        let [keys, values] = call.inputs()?;
        let order = keys.top(keys.size(-1))?.1.reverse(-1);
        Ok([keys, values].map(|list| list.take_batched(-1, order, keys.axis(-1).unwrap_or(0))).into())
    }),
};

#[derive(Message)]
struct ConvolutionAxes {
    #[prost(uint64, tag = "7")]
    input_batch: u64,
    #[prost(uint64, tag = "8")]
    input_feature: u64,
    #[prost(uint64, repeated, tag = "11")]
    input_spatial: Vec<u64>,
    #[prost(uint64, tag = "3")]
    kernel_input: u64,
    #[prost(uint64, tag = "4")]
    kernel_output: u64,
    #[prost(uint64, repeated, tag = "6")]
    kernel_spatial: Vec<u64>,
    #[prost(uint64, tag = "9")]
    output_batch: u64,
    #[prost(uint64, tag = "10")]
    output_feature: u64,
    #[prost(uint64, repeated, tag = "12")]
    output_spatial: Vec<u64>,
}

#[derive(Message)]
struct DotAxes {
    #[prost(uint64, repeated, tag = "1")]
    lhs_contracting: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    rhs_contracting: Vec<u64>,
    #[prost(uint64, repeated, tag = "3")]
    lhs_batch: Vec<u64>,
    #[prost(uint64, repeated, tag = "4")]
    rhs_batch: Vec<u64>,
}

#[derive(Message)]
struct GatherAxes {
    #[prost(uint64, repeated, tag = "1")]
    offset: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    collapsed: Vec<u64>,
    #[prost(uint64, repeated, tag = "3")]
    started: Vec<u64>,
    #[prost(uint64, tag = "4")]
    index_vector: u64,
    #[prost(uint64, repeated, tag = "5")]
    batching: Vec<u64>,
}

fn order(groups: &[&[u64]]) -> Vec<usize> {
    groups.concat().into_iter().map(|axis| axis as usize).collect()
}

/// The tensor whose transpose by `order` is `input`.
fn untransposed<'f>(input: Term<'f>, order: &[usize]) -> OpResult<Term<'f>> {
    let inverse: Option<Vec<usize>> = (0..order.len()).map(|axis| order.iter().position(|&own| own == axis)).collect();
    Ok(input.transpose(&inverse.ok_or_else(|| op_error!("its axes do not fit its result"))?))
}

/// Pads one axis between its elements and at its ends, where a negative amount cuts.
fn pad_axis<'f>(input: Term<'f>, axis: usize, [before, gap, after]: [i64; 3], fill: Term<'f>) -> Term<'f> {
    let (before, after) = (before as f64, after as f64);
    let padded = input.spread(axis, gap, fill).pad(axis, before.max(0.0), after.max(0.0), fill);
    padded.slice(axis, -before.min(0.0), padded.size(axis) + (before.min(0.0) + after.min(0.0)))
}

fn pad(call: Call) -> OpResult<Term> {
    let [input, fill, before, after, gaps] = call.inputs()?;
    let [before, gaps, after] = [before, gaps, after].map(|amounts| known_ints(amounts, "padding"));
    let amounts = before?.into_iter().zip(gaps?).zip(after?).map(|((before, gap), after)| [before, gap, after]);
    Ok(amounts.enumerate().fold(input, |input, (axis, amounts)| pad_axis(input, axis, amounts, fill)))
}

/// The operands in the type that the result is to have.
fn in_result_type<'f>(call: Call, operands: [Term<'f>; 2]) -> OpResult<[Term<'f>; 2]> {
    let dtype = call.attr_or("preferred_element_type", operands[0].dtype()?)?;
    Ok(operands.map(|operand| if super::precision::is_half(dtype) { operand } else { operand.cast(dtype) }))
}

fn conv(call: Call) -> OpResult<Term> {
    let [input, filter, strides, padding, spacing, dilation, _groups] = call.inputs()?;
    let ([input, filter], axes) =
        (in_result_type(call, [input, filter])?, call.message::<ConvolutionAxes>("dimension_numbers")?);
    ensure!(call.attr_or("batch_group_count", 1)? == 1, "groups of the batch are not supported");
    ensure!((1..=3).contains(&axes.input_spatial.len()), "it has {} spatial axes", axes.input_spatial.len());
    let mut input = input.transpose(&order(&[&[axes.input_batch], &axes.input_spatial, &[axes.input_feature]]));
    let filter = filter.transpose(&order(&[&axes.kernel_spatial, &[axes.kernel_input, axes.kernel_output]]));
    let (padding, spacing) = (known_ints(padding, "padding")?, known_ints(spacing, "dilation")?);
    for (axis, (&[before, after], step)) in padding.as_chunks().0.iter().zip(spacing).enumerate() {
        input = pad_axis(input, axis + 1, [before, step.saturating_sub(1), after], input.zero());
    }
    let narrow = |list, what| OpResult::Ok(known_ints(list, what)?.into_iter().map(|entry| entry as i32).collect());
    let (stride, dilation) = (narrow(strides, "strides")?, narrow(dilation, "dilation")?);
    let geometry = Geometry { channels_first: false, stride, dilation, padding: Padding::Valid, explicit: None };
    let result_order = order(&[&[axes.output_batch], &axes.output_spatial, &[axes.output_feature]]);
    untransposed(convolve(&geometry, input, filter), &result_order)
}

/// As an Einstein summation, in which the right operand's paired axes take the left one's letters.
fn dot(call: Call) -> OpResult<Term> {
    let ([lhs, rhs], axes) = (in_result_type(call, call.inputs()?)?, call.message::<DotAxes>("dimension_numbers")?);
    let (left_paired, right_paired) =
        (order(&[&axes.lhs_batch, &axes.lhs_contracting]), order(&[&axes.rhs_batch, &axes.rhs_contracting]));
    let (left, mut right): (Vec<char>, Vec<char>) =
        (('a'..='z').take(lhs.rank()?).collect(), ('A'..='Z').take(rhs.rank()?).collect());
    for (&own, &other) in right_paired.iter().zip(&left_paired) {
        ensure!(own < right.len() && other < left.len(), "its axes do not fit its operands");
        right[own] = left[other];
    }
    let batch = axes.lhs_batch.iter().filter_map(|&axis| left.get(axis as usize));
    let free = left
        .iter()
        .filter(|letter| !right.contains(letter))
        .chain(right.iter().filter(|letter| !left.contains(letter)));
    let equation =
        format!("{},{}->{}", String::from_iter(&left), String::from_iter(&right), String::from_iter(batch.chain(free)));
    Ok(call.graph.build(|builder| einsum(builder, &equation, &[lhs.value, rhs.value])))
}

/// Picks single elements: each slice's first one, plus the place of each within a slice.
fn gather(call: Call) -> OpResult<Term> {
    let ([input, starts, lens], axes) = (call.inputs()?, call.message::<GatherAxes>("dimension_numbers")?);
    ensure!(axes.batching.is_empty(), "batching axes are not supported");
    let (graph, rank, lens) = (call.graph, input.rank()?, lens.entries()?);
    ensure!(lens.len() == rank && axes.started.iter().all(|&axis| axis < rank as u64), "its axes do not fit its input");
    let vector_axis = axes.index_vector as usize;
    let starts = if vector_axis == starts.rank()? { starts.expand(-1) } else { starts.move_axis(vector_axis, -1) };
    let (started, step) = (order(&[&axes.started]), |axis: usize| input.count(axis + 1..rank));
    let latest = graph.vector(&started.iter().map(|&axis| input.size(axis) - lens[axis]).collect::<Vec<_>>());
    let steps = graph.vector(&started.iter().map(|&axis| step(axis)).collect::<Vec<_>>());
    let mut places = (starts.to_index().clamp(0.0, latest) * steps).sum(-1);
    for axis in (0..rank).filter(|&axis| !axes.collapsed.contains(&(axis as u64))) {
        places = places.expand(-1) + lens[axis].iota() * step(axis);
    }
    let batch: Vec<u64> = (0..places.rank()? as u64).filter(|axis| !axes.offset.contains(axis)).collect();
    Ok(input.flatten().take(0, untransposed(places, &order(&[&batch, &axes.offset]))?))
}
