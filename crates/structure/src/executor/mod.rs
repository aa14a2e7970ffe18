//! Passes on `tf_executor` graphs. A graph's nodes run as soon as their operands are there, in any order; the ops
//! within an island run as if one after the other.

mod break_up;
mod chains;
mod coarsen;

use rustc_hash::FxHashSet;
use tensmith_ir::text::CONTROL;
use tensmith_ir::{Diagnostic, Module, NewOp, OpId, Position, Region, Value, op_error};

pub use self::break_up::break_up_islands;
pub use self::chains::convert_control_to_data;
pub use self::coarsen::coarsen_islands;
use crate::dialect::named;

/// A well-formed `tf_executor.graph`.
#[derive(Clone, Copy)]
struct Graph {
    op: OpId,
    body: Region,
    fetch: OpId,
}

impl Graph {
    fn of(module: &Module, op: OpId) -> Option<Self> {
        let ("tf_executor.graph", &[body]) = (module[op].name(), module[op].regions()) else { return None };
        let fetch = module.last_op(body).filter(|&last| module[last].name() == "tf_executor.fetch")?;
        Some(Self { op, body, fetch })
    }

    /// Inner ones come first.
    fn all(module: &Module) -> Vec<Self> {
        module.walk(module.body()).into_iter().rev().filter_map(|op| Self::of(module, op)).collect()
    }

    /// The data that it fetches, and the control edges.
    fn fetched(self, module: &Module) -> (Vec<Value>, Vec<Value>) {
        module[self.fetch].operands().iter().partition(|&&value| !is_control(module, value))
    }
}

/// A well-formed `tf_executor.island`.
#[derive(Clone, Copy)]
struct Island {
    op: OpId,
    body: Region,
    /// Its `tf_executor.yield`.
    end: OpId,
    /// Its last result, which says that it has run.
    control: Value,
}

impl Island {
    fn of(module: &Module, op: OpId) -> Option<Self> {
        let ("tf_executor.island", &[body]) = (module[op].name(), module[op].regions()) else { return None };
        let end = module.last_op(body).filter(|&last| module[last].name() == "tf_executor.yield")?;
        let fits = module[op].results().len() == module[end].operands().len() + 1 && module.arguments(body).is_empty();
        Some(Self { op, body, end, control: control_of(module, op).filter(|_| fits)? })
    }

    /// Makes one of a region that has no owner and no end. What is outside reads the `outputs` through it from now on.
    fn new(module: &mut Module, at: Position, controls: Vec<Value>, body: Region, outputs: &[Value]) -> Self {
        let end = module.insert(Position::End(body), named("tf_executor.yield").operands(outputs.iter().copied()));
        let results = module.types(outputs).into_iter().chain([CONTROL.clone()]);
        let op = module.insert(at, named("tf_executor.island").operands(controls).regions([body]).results(results));
        let results = module[op].results().to_vec();
        let (inner, through): (Vec<_>, Vec<_>) =
            outputs.iter().zip(&results).filter(|&(&output, _)| module.home(output) == Some(body)).unzip();
        module.replace_uses_outside(body, &inner, &through);
        Self { op, body, end, control: results[outputs.len()] }
    }

    /// Moves an op into an island of its own.
    fn around(module: &mut Module, op: OpId, at: Position, controls: Vec<Value>) -> Self {
        let (body, outputs) = (module.new_region([]), module[op].results().to_vec());
        module.move_op(op, Position::End(body));
        let island = Self::new(module, at, controls, body, &outputs);
        [island.op, island.end].into_iter().for_each(|it| module.set_location(it, module[op].location().clone()));
        island
    }

    /// A new op in an island of its own, ahead of the node `next`.
    fn insert(module: &mut Module, op: NewOp, next: OpId, controls: Vec<Value>) -> Self {
        let op = module.insert(Position::Before(next), op.at(module[next].location().clone()));
        Self::around(module, op, Position::Before(next), controls)
    }

    /// Its ops, but for the end.
    fn ops(self, module: &Module) -> impl Iterator<Item = OpId> {
        module.ops(self.body).filter(move |&op| op != self.end)
    }

    /// Its only op, if it gives just what that gives.
    fn wrapped(self, module: &Module) -> Option<OpId> {
        let only = self.ops(module).next().filter(|&op| module.next_op(op) == Some(self.end))?;
        (module[only].results() == module[self.end].operands()).then_some(only)
    }

    fn outputs(self, module: &Module) -> &[Value] {
        &module[self.op].results()[..module[self.end].operands().len()]
    }
}

fn is_control(module: &Module, value: Value) -> bool {
    *module.ty(value) == CONTROL
}

/// The control edge that a node gives.
fn control_of(module: &Module, node: OpId) -> Option<Value> {
    module[node].results().last().copied().filter(|&last| is_control(module, last))
}

/// Makes a node wait for more `controls`, but for those whose nodes it waits for already.
fn add_controls(module: &mut Module, node: OpId, controls: impl IntoIterator<Item = Value>) {
    let mut operands = module[node].operands().to_vec();
    let mut awaited = FxHashSet::from_iter(operands.iter().map(|&operand| module.producer(operand)));
    operands.extend(controls.into_iter().filter(|&control| awaited.insert(module.producer(control))));
    module.set_operands(node, operands);
}

/// Lifts the ops of islands out of their graphs, as a conversion does.
pub fn lift_graphs(module: &mut Module) -> Result<(), Diagnostic> {
    for graph in Graph::all(module) {
        let is_liftable = |&node: &OpId| {
            node == graph.fetch
                || Island::of(module, node).is_some()
                || module[node].name().ends_with(".ControlTrigger")
        };
        if let Some(node) = module.ops(graph.body).find(|node| !is_liftable(node)) {
            let cause =
                op_error!("only islands can leave a graph; for TensorFlow 1's control flow, convert the GraphDef");
            return Err(module.diagnose(node, cause));
        }
    }
    tensmith_tensorflow::unwrap_graphs(module);
    Ok(())
}
