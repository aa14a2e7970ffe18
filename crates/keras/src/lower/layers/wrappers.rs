//! Layers that run another layer.

use tensmith_ir::{OpResult, ensure, op_error};
use tensmith_ops::{ReduceKind, Term};

use super::recurrent::{passes_masks_on, sequence_and_states};
use crate::lower::call::{Call, first_argument};
use crate::lower::operands::{FIRST, masked};
use crate::lower::table::{Row, rows};
use crate::model::{Flow, Item, Layer};

pub const ROWS: &[Row] = rows! {
    "Bidirectional" => bidirectional,
    "TimeDistributed" => time_distributed,
    // Training leaves the kernel normalized.
    "SpectralNormalization" => |c| {
        c.ignore(&["power_iterations"]);
        c.of(c.wrapped()?, first_argument(c.flows(FIRST)?)).run()
    },
};

fn bidirectional<'f>(c: &Call<'f>) -> OpResult<Vec<Flow>> {
    let (sequence, states) = sequence_and_states(c)?;
    let mask = c.mask("mask", &sequence)?;
    let [forward_layer, backward_layer] = &c.layer.sublayers[..] else { return Err(op_error!("it lacks a direction")) };
    let keeps_all = forward_layer.flag("return_sequences", false);
    let run = |layer: &'f Layer, states: &[Flow]| {
        let mut arguments = first_argument([&[masked(c.term(&sequence), mask)], states].concat());
        arguments.insert("zero_output_for_mask".into(), Item::Bool(keeps_all));
        let outputs = c.of(layer, arguments).run()?;
        let (output, states) = outputs.split_first().ok_or_else(|| op_error!("its layer has no output"))?;
        OpResult::Ok((c.term(output), states.to_vec()))
    };
    let (first_half, second_half) = states.split_at(states.len() / 2);
    let (forward, forward_states) = run(forward_layer, first_half)?;
    let (mut backward, backward_states) = run(backward_layer, second_half)?;
    if keeps_all {
        backward = backward.reverse(usize::from(!forward_layer.flag("time_major", false)));
    }

    let merged = match c.item("merge_mode").as_text() {
        None => vec![forward, backward],
        Some("concat") => vec![c.graph.concat(&[forward, backward], -1)],
        Some("sum") => vec![forward + backward],
        Some("ave") => vec![(forward + backward) * 0.5],
        Some("mul") => vec![forward * backward],
        Some(_) => return Err(c.unsupported("merge_mode")),
    };
    let outputs = merged.into_iter().map(|output| masked(output, mask.filter(|_| keeps_all && passes_masks_on(c))));
    Ok(outputs.chain(forward_states).chain(backward_states).collect())
}

/// Runs the layer once, with time folded into the batch.
fn time_distributed<'f>(c: &Call<'f>) -> OpResult<Vec<Flow>> {
    let layer = c.wrapped()?;
    ensure!(!is_stateful(layer), "a stateful layer within it is not supported");
    let flows = c.flows(FIRST)?;
    let first = flows.first().ok_or_else(|| op_error!("it has no input"))?;
    let (outer_sizes, mask) = ([c.term(first).size(0), c.term(first).size(1)], c.mask("mask", first)?);
    let unfold = |x: Term<'f>| x.regroup(0..1, &outer_sizes);

    let mut folded = Vec::new();
    for (index, flow) in flows.iter().enumerate() {
        let mask = c.mask_at("mask", index, flow)?.filter(|mask| mask.rank().is_ok_and(|rank| rank > 2));
        folded.push(masked(c.term(flow).merge(0..2), mask.map(|mask| mask.merge(0..2))));
    }
    let outputs = c.of(layer, first_argument(folded)).run()?;

    // Keras 2 prefers the mask that the layer gives, and else keeps a step of which anything was kept.
    let step_mask = mask.map(|mask| OpResult::Ok(mask.reduce(ReduceKind::Any, 2..mask.rank()?, false))).transpose()?;
    let output_mask = |flow: &Flow| {
        if c.is_keras2() { c.mask_on(flow).map(unfold).or(step_mask) } else { mask.filter(|_| passes_masks_on(c)) }
    };
    Ok(outputs.iter().map(|flow| masked(unfold(c.term(flow)), output_mask(flow))).collect())
}

fn is_stateful(layer: &Layer) -> bool {
    layer.flag("stateful", false) || layer.sublayers.iter().any(|sublayer| is_stateful(sublayer))
}
