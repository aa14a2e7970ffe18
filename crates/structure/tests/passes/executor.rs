//! Making graphs of plain functions, and running their nodes in an order that TensorFlow might.

use fastrand::Rng;
use tensmith_ir::text::CONTROL;
use tensmith_ir::{Footprint, Module, NewOp, OpId, OpName, Order, Outlined, Position, Region, Value};

pub fn named(name: &str) -> NewOp {
    NewOp::new(OpName::resolve(name, &[]))
}

/// Turns a function into a graph of islands of random sizes. Each waits for the one before, by data if it can.
pub fn into_graph(module: &mut Module, function: &str, rng: &mut Rng) {
    let body = module.function(function).unwrap().body;
    let (end, graph) = (module.terminator(body).unwrap(), module.new_region([]));
    let mut ops = &Vec::from_iter(module.ops(body).filter(|&op| op != end))[..];
    let mut previous: Option<OpId> = None;
    while let Some(chunk) = ops.split_off(..rng.usize(1..6).min(ops.len())).filter(|chunk| !chunk.is_empty()) {
        let Outlined { region, outputs, .. } = module.outline(chunk, |_, _| false);
        let reads_previous = module.captures(region).iter().any(|&value| module.producer(value) == previous);
        let control = previous.filter(|_| !reads_previous).map(|previous| control_of(module, previous));
        module.insert(Position::End(region), named("tf_executor.yield").operands(outputs.clone()));
        let island = named("tf_executor.island").operands(control).regions([region]);
        let island = island.results(module.types(&outputs).into_iter().chain([CONTROL.clone()]));
        let island = module.insert(Position::End(graph), island);
        let results = module[island].results().to_vec();
        module.replace_uses_outside(region, &outputs, &results);
        previous = Some(island);
    }
    let outputs = module[end].operands().to_vec();
    let fetched = outputs.iter().copied().chain(previous.map(|last| control_of(module, last)));
    module.insert(Position::End(graph), named("tf_executor.fetch").operands(fetched));
    let graph = module
        .insert(Position::Before(end), named("tf_executor.graph").regions([graph]).results(module.types(&outputs)));
    module.set_operands(end, module[graph].results().to_vec());
}

fn control_of(module: &Module, node: OpId) -> Value {
    *module[node].results().last().unwrap()
}

/// A copy whose graphs have only the nodes that their fetches wait for, in a random order that the edges allow.
pub fn shuffled(module: &Module, rng: &mut Rng) -> Module {
    let mut module = module.clone();
    for op in module.walk(module.body()) {
        if let ("tf_executor.graph", &[body]) = (module[op].name(), module[op].regions()) {
            shuffle(&mut module, body, rng);
        }
    }
    module
}

fn shuffle(module: &mut Module, graph: Region, rng: &mut Rng) {
    for node in Vec::from_iter(module.ops(graph)).into_iter().rev().skip(1) {
        if module.is_unused(node) {
            module.erase(node);
        }
    }
    let order = Order::of(module, module.ops(graph), |_| Footprint::<()>::NOTHING);
    let mut has_run = vec![false; order.ops.len()];
    loop {
        let ready = (0..has_run.len()).filter(|&at| !has_run[at] && order.before(at).all(|earlier| has_run[earlier]));
        let Some(next) = rng.choice(Vec::from_iter(ready)) else { return };
        has_run[next] = true;
        module.move_op(order.ops[next], Position::End(graph));
    }
}
