//! Layers that make one tensor of several, and one mask of theirs.
//!
//! In Keras 2, a step is kept if all masks keep it. In Keras 3 it is kept if any does, and an input that has no mask
//! keeps all.

use tensmith_ir::{DType, OpResult, ensure, op_error};
use tensmith_ops::{BinaryKind, ReduceKind, Term};

use super::normalization::{EPSILON, unit_length};
use crate::lower::call::Call;
use crate::lower::operands::{FIRST, masked};
use crate::lower::table::{Row, rows};
use crate::model::Flow;

pub const ROWS: &[Row] = rows! {
    "Add" => |c| elementwise(c, BinaryKind::Add),
    "Subtract" => |c| elementwise(c, BinaryKind::Sub),
    "Multiply" => |c| elementwise(c, BinaryKind::Mul),
    "Maximum" => |c| elementwise(c, BinaryKind::Maximum),
    "Minimum" => |c| elementwise(c, BinaryKind::Minimum),
    "Average" => average,
    "Concatenate" => concatenate,
    "Dot" => dot,
    "applications.CustomScaleLayer" => |c| {
        let [shortcut, residual] = pair(c)?;
        Ok(shortcut + residual * c.get::<f64>("scale")?)
    },
};

#[derive(Clone, Copy)]
struct Input<'f> {
    x: Term<'f>,
    mask: Option<Term<'f>>,
}

/// At least one input, all of one element type.
fn inputs<'f>(c: &Call<'f>) -> OpResult<Vec<Input<'f>>> {
    let flows = c.flows(FIRST)?;
    let terms = c.promoted(flows.iter().map(|flow| c.term(flow)).collect())?;
    Ok(terms.into_iter().zip(&flows).map(|(x, flow)| Input { x, mask: c.mask_on(flow) }).collect())
}

fn pair<'f>(c: &Call<'f>) -> OpResult<[Term<'f>; 2]> {
    let [first, second] = inputs(c)?[..] else { return Err(op_error!("it takes two inputs")) };
    Ok([first.x.to_real(), second.x.to_real()])
}

fn merged_mask<'f>(c: &Call, masks: impl Iterator<Item = Option<Term<'f>>>) -> Option<Term<'f>> {
    if c.is_keras2() {
        masks.flatten().reduce(|all, mask| all & mask)
    } else {
        masks.reduce(|any, mask| Some(any? | mask?))?
    }
}

fn elementwise(c: &Call, kind: BinaryKind) -> OpResult<Flow> {
    let mut inputs = inputs(c)?;
    // An input with fewer axes gets the missing ones behind its batch axis.
    let rank = inputs.iter().try_fold(0, |rank, input| input.x.rank().map(|own| own.max(rank)))?;
    for input in &mut inputs {
        input.x = (input.x.rank()?..rank).fold(input.x, |x, _| x.expand(1));
    }
    let mask = merged_mask(c, inputs.iter().map(|input| input.mask));
    let merged = match kind {
        BinaryKind::Mul if !c.is_keras2() => product_of_kept(&inputs, mask),
        BinaryKind::Maximum | BinaryKind::Minimum if !c.is_keras2() => extreme_of_kept(c, &inputs, kind),
        _ => inputs[1..].iter().fold(inputs[0].x, |merged, input| merged.binary(kind, input.x)),
    };
    Ok(masked(merged, mask))
}

/// `x` at the steps that a mask keeps, and `other` at the rest.
fn kept_or<'f>(mask: Option<Term<'f>>, x: Term<'f>, other: Term<'f>) -> Term<'f> {
    mask.map_or(x, |mask| mask.expand(-1).select(x, other))
}

fn product_of_kept<'f>(inputs: &[Input<'f>], mask: Option<Term<'f>>) -> Term<'f> {
    let factor = |input: &Input<'f>| kept_or(input.mask, input.x, input.x.number(1.0));
    let product = inputs[1..].iter().fold(factor(&inputs[0]), |product, input| product * factor(input));
    kept_or(mask, product, product.zero())
}

fn extreme_of_kept<'f>(c: &Call, inputs: &[Input<'f>], kind: BinaryKind) -> Term<'f> {
    let merge = |best: Input<'f>, next: &Input<'f>| {
        let challenger = kept_or(next.mask, next.x, best.x);
        let x = kept_or(best.mask, best.x, challenger).binary(kind, challenger);
        Input { x, mask: merged_mask(c, [best.mask, next.mask].into_iter()) }
    };
    inputs[1..].iter().fold(inputs[0], merge).x
}

fn average(c: &Call) -> OpResult<Flow> {
    let sum = elementwise(c, BinaryKind::Add)?;
    Ok(masked(c.term(&sum).to_real() / c.flows(FIRST)?.len() as f64, c.mask_on(&sum)))
}

fn concatenate(c: &Call) -> OpResult<Flow> {
    let inputs = inputs(c)?;
    let (rank, axis) = (inputs[0].x.rank()?, inputs[0].x.axis(c.get_or("axis", -1)?)?);
    let joined = c.graph.concat(&inputs.iter().map(|input| input.x).collect::<Vec<_>>(), axis);
    if inputs.iter().all(|input| input.mask.is_none()) {
        return Ok(masked(joined, None));
    }
    let over_features = if c.is_keras2() { ReduceKind::All } else { ReduceKind::Any };
    let mut masks = Vec::new();
    for Input { x, mask } in inputs {
        masks.push(match mask {
            Some(mask) if mask.rank()? == rank => mask.reduce(over_features, [-1], false),
            Some(mask) => mask,
            None => c.graph.int(1).cast(DType::Bool).fill(c.graph.vector(&x.sizes()?[..rank - 1])),
        });
    }
    let mask =
        if axis + 1 == rank { merged_mask(c, masks.into_iter().map(Some)) } else { Some(c.graph.concat(&masks, axis)) };
    Ok(masked(joined, mask))
}

fn dot<'f>(c: &Call<'f>) -> OpResult<Term<'f>> {
    let axes: Vec<i32> = c.per_axis("axes", 2)?.ok_or_else(|| c.unsupported("axes"))?;
    let least_square = c.flag("normalize")?.then_some(if c.is_keras2() { 1e-12 } else { EPSILON * EPSILON });
    // Each input becomes a batch of matrices, with a row for each index of its free axes.
    let mut free_sizes = Vec::new();
    let mut matrices = Vec::new();
    for (x, axis) in pair(c)?.into_iter().zip(axes) {
        let (rank, axis) = (x.rank()?, x.axis(axis)?);
        ensure!(axis > 0, "{}", c.unsupported("axes"));
        let x = least_square.map_or(x, |least| unit_length(x, &[axis], least)).move_axis(axis, -1);
        free_sizes.extend((1..rank - 1).map(|axis| x.size(axis)));
        matrices.push(x.merge(1..rank - 1));
    }
    let product = matrices[0].matmul(matrices[1].transposed());
    Ok(if free_sizes.is_empty() { product.squeeze(1) } else { product.regroup(1..3, &free_sizes) })
}
