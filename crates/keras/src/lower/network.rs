//! Models, which call their layers.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use tensmith_ir::{OpResult, ensure, op_error};

use super::call::{Call, first_argument};
use super::operands::FIRST;
use super::table::{Row, rows};
use crate::model::{Flow, Item, Link, Wiring};

pub const ROWS: &[Row] = rows! {
    "Functional" | "Model" => functional,
    "Sequential" | "Pipeline" => sequential,
    // What it declares is read where the model's signature is made.
    "InputLayer" => |c| {
        c.ignore_config();
        c.flows(FIRST)
    },
};

fn sequential(c: &Call) -> OpResult<Vec<Flow>> {
    let inputs = with_masks(c, c.flows(FIRST)?)?;
    c.layer.sublayers.iter().try_fold(inputs, |flows, layer| c.of(layer, first_argument(flows)).run())
}

fn functional(c: &Call) -> OpResult<Vec<Flow>> {
    let wiring = c.layer.wiring.as_ref().ok_or_else(|| op_error!("it has no layers"))?;
    let mut outputs = Outputs::default();
    for (port, flow) in wiring.inputs.iter().zip(with_masks(c, inputs(c, wiring)?)?) {
        outputs.0.insert((&port.link.layer, port.link.call), vec![as_declared(c, &port.link, flow)]);
    }

    // The layers are listed in an order in which they can run, but a shared one's later calls may have to wait.
    let mut waiting: VecDeque<_> = wiring.nodes.iter().collect();
    let mut passed_over = 0;
    while let Some(node) = waiting.pop_front() {
        if let Some(Item::Dict(arguments)) = outputs.resolve(&node.arguments) {
            outputs.0.insert((&node.name, node.call), c.of(&node.layer, arguments).run()?);
            passed_over = 0;
        } else {
            ensure!(passed_over < waiting.len(), "nothing in it gives the inputs of `{}`", node.name);
            waiting.push_back(node);
            passed_over += 1;
        }
    }
    let output = |link: &Link| outputs.find(link).ok_or_else(|| op_error!("nothing in it gives `{}`", link.layer));
    wiring.outputs.iter().map(|port| output(&port.link)).collect()
}

/// The tensors that the model is called with, in the order of its inputs.
fn inputs(c: &Call, wiring: &Wiring) -> OpResult<Vec<Flow>> {
    let given = c.item(FIRST);
    let named = wiring
        .inputs
        .iter()
        .map(|port| if let Item::Flow(flow) = &given[&port.name] { Some(flow.clone()) } else { None });
    let flows = named.collect::<Option<_>>().map_or_else(|| c.flows(FIRST), Ok)?;
    ensure!(
        flows.len() == wiring.inputs.len(),
        "it takes {} inputs, and is given {}",
        wiring.inputs.len(),
        flows.len()
    );
    Ok(flows)
}

/// A tensor in the element type of the `InputLayer` that it enters by.
fn as_declared(c: &Call, link: &Link, flow: Flow) -> Flow {
    let layer = c.layer.sublayers.iter().find(|layer| layer.name == link.layer);
    let Some(dtype) = layer.and_then(|layer| super::declared_input(layer)?.element.plain()) else { return flow };
    Flow { value: c.graph.term(flow.value).cast(dtype).value, ..flow }
}

/// The inputs, with the masks on them that the call names.
fn with_masks(c: &Call, flows: Vec<Flow>) -> OpResult<Vec<Flow>> {
    for (flow, mask) in flows.iter().zip(c.item("mask").leaves()) {
        if *mask != Item::None {
            flow.mask.set(Some(c.literal("mask", mask, None)?.value));
        }
    }
    Ok(flows)
}

/// What the calls so far have given, by layer and call.
#[derive(Default)]
struct Outputs<'w>(FxHashMap<(&'w str, usize), Vec<Flow>>);

impl Outputs<'_> {
    fn find(&self, link: &Link) -> Option<Flow> {
        self.0.get(&(link.layer.as_str(), link.call))?.get(link.output).cloned()
    }

    /// The item with tensors in place of its links, if all are there yet.
    fn resolve(&self, item: &Item) -> Option<Item> {
        let resolved = item.replacing(&mut |part| self.find(part.as_link()?).map(Item::Flow));
        resolved.leaves().iter().all(|leaf| leaf.as_link().is_none()).then_some(resolved)
    }
}
