//! XLA's own ops, as `tf2xla` and `jax2tf` leave them in a graph.

use prost::Message;
use tensmith_ir::{Attribute, OpResult, SmolStr, Values, ensure, op_error};
use tensmith_ops::{Term, UpdateSlice};
use tensmith_stablehlo::{self as hlo, Window};

use super::call::{Call, known_int, known_ints};
use super::node::Node;
use super::table::{Row, rows};

pub const MODULE: &[Row] = rows! {
    "XlaCallModule" => call_module,
};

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

/// What `jax2tf` writes: a module of StableHLO as bytecode, to which the variables are operands like any other.
fn call_module(n: &mut Node) -> OpResult<Values> {
    let bytes = match n.raw_attr("module") {
        Some(Attribute::Bytes(bytes)) => bytes.clone(),
        _ => return Err(op_error!("its module is missing, or is not bytecode")),
    };
    let mut module = hlo::read_bytecode(bytes).map_err(|cause| op_error!("its module cannot be read: {cause}"))?;
    hlo::choose_platform(&mut module, &n.attr_or("platforms", Vec::<SmolStr>::new())?);
    let (main, inputs) =
        (module.function("main").ok_or_else(|| op_error!("its module has no `main`"))?, n.operands.clone());
    hlo::call(n, &module, main, &inputs)
        .map_err(|faults| op_error!("{}", faults.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")))
}

fn order(groups: &[&[u64]]) -> Vec<usize> {
    groups.concat().into_iter().map(|axis| axis as usize).collect()
}

fn pad(call: Call) -> OpResult<Term> {
    let [input, fill, before, after, gaps] = call.inputs()?;
    let ends: Vec<_> = before.entries()?.into_iter().zip(after.entries()?).map(Into::into).collect();
    hlo::padded(input, &ends, &known_ints(gaps, "interior padding")?, fill)
}

/// The operands in the type that the result is to have.
fn in_result_type<'f>(call: Call, operands: [Term<'f>; 2]) -> OpResult<[Term<'f>; 2]> {
    let dtype = call.attr_or("preferred_element_type", operands[0].dtype()?)?;
    Ok(operands.map(|operand| if dtype.is_half() { operand } else { operand.cast(dtype) }))
}

fn conv(call: Call) -> OpResult<Term> {
    let [input, filter, strides, padding, spacing, dilation, _groups] = call.inputs()?;
    let ([input, filter], axes) =
        (in_result_type(call, [input, filter])?, call.message::<ConvolutionAxes>("dimension_numbers")?);
    let size = |&axis: &u64| known_int(filter.size(axis as usize), "filter's size").map(i64::from);
    let sizes = axes.kernel_spatial.iter().map(size).collect::<OpResult<_>>()?;
    let lists =
        [sizes, known_ints(strides, "strides")?, known_ints(dilation, "dilation")?, known_ints(spacing, "dilation")?];
    let axes = hlo::ConvAxes {
        input: order(&[&[axes.input_batch], &axes.input_spatial, &[axes.input_feature]]),
        filter: order(&[&[axes.kernel_output], &axes.kernel_spatial, &[axes.kernel_input]]),
        output: order(&[&[axes.output_batch], &axes.output_spatial, &[axes.output_feature]]),
    };
    hlo::convolve(
        input,
        filter,
        &axes,
        &Window::each(lists, &padding.entries()?)?,
        call.attr_or("batch_group_count", 1)?,
    )
}

fn dot(call: Call) -> OpResult<Term> {
    let ([lhs, rhs], axes) = (in_result_type(call, call.inputs()?)?, call.message::<DotAxes>("dimension_numbers")?);
    let batch = [axes.lhs_batch, axes.rhs_batch].map(|axes| order(&[&axes]));
    let contracted = [axes.lhs_contracting, axes.rhs_contracting].map(|axes| order(&[&axes]));
    hlo::dot(lhs, rhs, &hlo::DotAxes { batch, contracted })
}

fn gather(call: Call) -> OpResult<Term> {
    let ([input, starts, lens], axes) = (call.inputs()?, call.message::<GatherAxes>("dimension_numbers")?);
    ensure!(axes.batching.is_empty(), "batching axes are not supported");
    let [window, collapsed, started] = [axes.offset, axes.collapsed, axes.started].map(|axes| order(&[&axes]));
    let axes =
        hlo::IndexAxes { window, collapsed, started, index_vector: axes.index_vector as usize, ..Default::default() };
    hlo::gather(input, starts, &axes, &lens.entries()?)
}
