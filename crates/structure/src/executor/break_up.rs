//! Giving each op an island of its own, with control edges for the order that its island kept.

use rustc_hash::FxHashMap;
use tensmith_ir::{Diagnostic, Module, Op, OpId, Order, Position, Value};

use super::{Graph, Island, add_controls, control_of};
use crate::State;
use crate::dialect::{distinct, is_stateless, named};

pub fn break_up_islands(module: &mut Module) -> Result<(), Diagnostic> {
    let (state, graphs) = (State::of(module), Graph::all(module));
    // Each new island gives new handles, so all is asked of the state before any is made.
    let islands = graphs.iter().flat_map(|graph| module.ops(graph.body)).filter_map(|node| Island::of(module, node));
    let plan = |island: Island| {
        let mut has_effects = Vec::new();
        let order = Order::of(module, island.ops(module), |op| {
            let footprint = state.footprint(module, op);
            has_effects.push(!footprint.is_empty());
            footprint
        });
        (island.op, Plan { order, has_effects })
    };
    let plans: FxHashMap<OpId, Plan> = islands.filter(|island| island.wrapped(module).is_none()).map(plan).collect();
    for graph in graphs {
        let mut breaker = Breaker { graph, waits: FxHashMap::default() };
        for node in Vec::from_iter(module.ops(graph.body)) {
            match (Island::of(module, node), plans.get(&node)) {
                (Some(island), Some(plan)) if !plan.order.ops.is_empty() => breaker.break_up(module, island, plan),
                (Some(island), plan) => {
                    let waits = Vec::from_iter(module.ops(island.body).flat_map(|op| breaker.take_waits(op)));
                    add_controls(module, node, waits);
                    if plan.is_some() {
                        populate(module, island);
                    }
                }
                (None, _) => add_controls(module, node, breaker.take_waits(node)),
            }
        }
    }
    Ok(())
}

/// The ops of an island that does not just wrap one.
struct Plan {
    order: Order,
    has_effects: Vec<bool>,
}

struct Breaker {
    graph: Graph,
    /// An island's outputs came only once all its ops had run. So for each node or op of an island that reads one,
    /// this has the control edges that now say so.
    waits: FxHashMap<OpId, Vec<Value>>,
}

impl Breaker {
    fn take_waits(&mut self, op: OpId) -> Vec<Value> {
        self.waits.remove(&op).unwrap_or_default()
    }

    /// The control edges of all nodes that an op of an island waits for by reading from them.
    fn givers(&self, module: &Module, op: OpId) -> Vec<Value> {
        let nodes = module.inputs(op).filter_map(|input| module.producer(input));
        let controls =
            nodes.filter(|&it| module[it].parent() == Some(self.graph.body)).filter_map(|it| control_of(module, it));
        distinct(controls.chain(self.waits.get(&op).into_iter().flatten().copied()))
    }

    fn break_up(&mut self, module: &mut Module, island: Island, Plan { order, has_effects }: &Plan) {
        let entry = distinct(module[island.op].operands().iter().copied().chain(self.givers(module, island.end)));
        let entry = Vec::from_iter(all_of(module, entry, island.op));
        let givers = Vec::from_iter(order.ops.iter().map(|&op| self.givers(module, op)));
        let all_givers = distinct(givers.iter().flatten().copied());

        // For each op: its control edge, whether it follows all givers, and whether no other op follows it.
        let (mut controls, mut is_late, mut is_last) = (Vec::new(), Vec::new(), vec![true; order.ops.len()]);
        for (at, &op) in order.ops.iter().enumerate() {
            let mut awaited = if order.before(at).next().is_none() { entry.clone() } else { Vec::new() };
            awaited.extend(order.by_state[at].iter().map(|&earlier| controls[earlier]));
            awaited.extend(self.take_waits(op));
            // The island began after all its givers, and an op with effects may tell.
            let is_late_anyway = givers[at].len() == all_givers.len() || order.before(at).any(|it| is_late[it]);
            if has_effects[at] && !is_late_anyway {
                awaited.extend(all_givers.iter().filter(|giver| !givers[at].contains(giver)));
            }
            is_late.push(is_late_anyway || has_effects[at]);
            controls.push(Island::around(module, op, Position::Before(island.op), distinct(awaited)).control);

            let followed = order.by_data[at].iter().filter(|&&giver| !may_run_in_part(&module[order.ops[giver]]));
            followed.chain(&order.by_state[at]).for_each(|&earlier| is_last[earlier] = false);
        }
        if module.is_unused(island.op) {
            let kept = order.ops.iter().zip(&controls).filter(|(op, _)| may_run_in_part(&module[**op]));
            self.waits.entry(self.graph.fetch).or_default().extend(kept.map(|(_, control)| control));
        }
        let last = controls.into_iter().zip(is_last).filter_map(|(control, is_last)| is_last.then_some(control));
        let finish = all_of(module, last.collect(), island.op).expect("the island has an op");
        self.retire(module, island, finish);
    }

    /// Erases an island whose ops have left it, and have all run once `finish` says so.
    fn retire(&mut self, module: &mut Module, island: Island, finish: Value) {
        for reader in island.outputs(module).iter().flat_map(|&output| module.uses(output)) {
            let node = module.ancestor_in(self.graph.body, reader.op);
            let inner = node.and_then(|node| module.ancestor_in(Island::of(module, node)?.body, reader.op));
            if let Some(reader) = inner.or(node) {
                self.waits.entry(reader).or_default().push(finish);
            }
        }
        let results = Vec::from_iter(module[island.end].operands().iter().copied().chain([finish]));
        module.replace(island.op, &results);
    }
}

/// One control edge that stands for all of `controls`, if there are any.
fn all_of(module: &mut Module, controls: Vec<Value>, next: OpId) -> Option<Value> {
    match controls[..] {
        [] | [_] => controls.first().copied(),
        _ => Some(Island::insert(module, named("tf.NoOp"), next, controls).control),
    }
}

/// TensorFlow inlines these, so their results may be there while their effects are not. Only a control edge waits.
fn may_run_in_part(op: &Op) -> bool {
    matches!(op.name().trim_end_matches("Region"), "tf.If" | "tf.Case" | "tf.While") && !is_stateless(op)
}

/// Gives an empty island the op that does what it does.
fn populate(module: &mut Module, island: Island) {
    let passed = module[island.end].operands().to_vec();
    let name = ["tf.NoOp", "tf.Identity", "tf.IdentityN"][passed.len().min(2)];
    let op = named(name).results(module.types(&passed)).operands(passed).at(module[island.op].location().clone());
    let op = module.insert(Position::Before(island.end), op);
    module.set_operands(island.end, module[op].results().to_vec());
}
