//! Equalization. An activation has one scale, so its narrow channels get few levels. But a product can stretch a
//! channel at no cost, a later one can shrink it back, and ReLUs, sums and pools between them do not mind. Where
//! they meet wider ops, one more multiplication does the same.
//!
//! No channel is stretched past its tensor's range. So no range grows, and a ReLU6 still clamps where it did.

mod channels;
mod web;

use std::collections::BTreeMap;

use rayon::prelude::*;
use tensmith_ir::{Builder, Module, Tensor, Use, Value};
use tensmith_ops::Emit;

use self::channels::{Channels, is_sum};
use crate::Reason;
use crate::draft::Draft;
use crate::modes::Modes;
use crate::product::{Product, along};

/// What each channel of some values is multiplied by.
type Factors = BTreeMap<Value, Vec<f32>>;

/// The same model with its channels stretched.
pub fn equalize<'a>(draft: &Draft<'a>) -> Draft<'a> {
    let modes = Modes::new(draft);
    let mut channels = Channels::new(draft);
    let products = channels.link_all(draft, &modes);
    let webs = channels.into_webs(draft, &modes, &products);
    let factors: Factors =
        webs.into_par_iter().flat_map_iter(|web| web.best(draft, draft.tuning.stretch_cost)).collect();

    let mut result = draft.clone();
    for product in &products {
        let input = factors.get(&product.input).filter(|factors| factors.len() == product.groups * product.depth);
        rescale(&mut result.module, product, input, factors.get(&draft.module[product.op].results()[0]));
    }
    for id in draft.flow.ids().filter(|&id| is_sum(&draft.module, &draft.flow[id]) && modes.is_narrow(id)) {
        let node = &draft.flow[id];
        let Some(factors) = factors.get(&node.gives[0]) else { continue };
        for (at, constant) in node.reads.iter().filter_map(|&(at, value)| Some((at, draft.module.constant(value)?))) {
            let shape = [constant.shape().split_last().map_or(&[][..], |(_, outer)| outer), &[factors.len()]].concat();
            replace(&mut result.module, at, constant.broadcast(&shape).scaled(&Tensor::vector(factors.clone())));
        }
    }
    for (&value, factors) in factors.iter().filter(|(_, factors)| factors.iter().any(|&factor| factor != 1.0)) {
        stretch(&mut result, draft, &modes, value, factors);
    }
    result.with_new_flow()
}

/// Notes that a value is stretched where it is narrow, and has the nodes on the other side of a border with wider ops
/// read it through a multiplication.
fn stretch(result: &mut Draft, draft: &Draft, modes: &Modes, value: Value, factors: &[f32]) {
    let (flow, original) = (&draft.flow, &draft.spreads[&value]);
    let mut stretched = original.clone();
    stretched.channels.iter_mut().zip(factors).for_each(|(channel, &factor)| *channel = channel.times(factor));
    let is_narrow = flow.giver(value).is_some_and(|giver| modes.is_narrow(giver));
    let (own, other) = if is_narrow { (stretched, original.clone()) } else { (original.clone(), stretched) };
    result.spreads.insert(value, own);

    let across = flow.readers(value).iter().filter(|&&reader| modes.is_narrow(reader) != is_narrow);
    let across = Vec::from_iter(across.flat_map(|&reader| &flow[reader].reads).filter(|read| read.1 == value));
    let Some(giver) = draft.module.producer(value).filter(|_| !across.is_empty()) else { return };
    let mut builder = Builder::before(&mut result.module, giver);
    builder.position = builder.after(giver);
    let factors = Tensor::vector(factors.iter().map(|&factor| if is_narrow { factor.recip() } else { factor }));
    let factors = builder.constant(factors);
    let crossed = builder.mul(value, factors).expect("there is a factor for each channel");
    across.iter().for_each(|&&(at, _)| result.module.set_operand(at, crossed));
    result.spreads.insert(crossed, other);
    result.widened.extend(result.module.producer(crossed).map(|op| (op, Reason::BesideWider)));
}

fn rescale(module: &mut Module, product: &Product, input: Option<&Vec<f32>>, output: Option<&Vec<f32>>) {
    let (mut weights, rank) = (product.weights.clone(), product.weights.shape().len());
    if let Some(factors) = input {
        let rows = if product.groups == 1 { 1 } else { product.rows };
        let inverses = (0..rows).flat_map(|row| &factors[product.group_of(row) * product.depth..][..product.depth]);
        let mut shape = vec![1; rank];
        shape[rank - 1] = product.depth;
        shape[product.axis] = rows;
        weights = weights.scaled(&Tensor::from_vec(&shape, inverses.map(|factor| factor.recip()).collect()));
    }
    if let Some(factors) = output {
        weights = weights.scaled(&along(factors.clone(), product.axis, rank));
        if let Some(bias) = &product.bias {
            replace(module, product.bias_at, bias.scaled(&Tensor::vector(factors.clone())));
        }
    }
    replace(module, product.weights_at(), weights);
}

fn replace(module: &mut Module, at: Use, constant: Tensor) {
    let constant = Builder::before(module, at.op).constant(constant);
    module.set_operand(at, constant);
}
