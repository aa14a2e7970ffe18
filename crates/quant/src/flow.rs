//! How floats flow through a module. Ops, the slots of loops and branches, and variables are all nodes that read some
//! and give others, so that the rest of the quantizer need not know of control flow.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{DType, Effects, Module, OpId, Region, Role, SmolStr, Use, Value};
use tensmith_ops::{Activation, AssignVariable, Dequantize, FullyConnected, Lstm, Quantize, ReadVariable, VarHandle};
use tensmith_target::{IntegerKernel, Scaling, Target};

use crate::interval::Grid;

pub type NodeId = usize;

/// How many `int16` elements surely add up within 32 bits.
const MOST_INT16_TERMS: i64 = 1 << 16;

#[derive(Clone)]
pub struct Flow {
    pub nodes: Vec<Node>,
    givers: FxHashMap<Value, NodeId>,
    readers: FxHashMap<Value, Vec<NodeId>>,
    handles: FxHashMap<SmolStr, Vec<OpId>>,
}

#[derive(Clone)]
pub struct Node {
    pub op: OpId,
    pub kind: Kind,
    /// How it computes in integers, if it can.
    pub kernel: Option<IntegerKernel>,
    pub reads: Vec<(Use, Value)>,
    pub gives: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Op,
    /// A model's input, by name.
    Input(SmolStr),
    Output,
    /// A value that goes into or comes out of a branch.
    Branch,
    /// A value that a loop carries.
    Loop,
    Variable(SmolStr),
    /// An op that rounds to a trained grid.
    Rounds(Grid),
    /// An op that gives floats which lie on one.
    Restores(Grid),
}

impl Node {
    pub fn scaling(&self) -> Option<Scaling> {
        self.kernel.map(|kernel| kernel.scaling)
    }

    /// Whether it only passes elements on.
    pub fn moves(&self) -> bool {
        self.scaling() == Some(Scaling::Moves)
    }

    /// Whether it is one of the ops that do most of a model's work.
    pub fn is_product(&self, module: &Module) -> bool {
        module.is::<Lstm>(self.op) || tensmith_ops::multiply_adds(module, self.op) > 0
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.reads.iter().map(|&(_, value)| value).chain(self.gives.iter().copied())
    }
}

impl Flow {
    pub fn new(module: &Module, target: &Target) -> Self {
        let mut builder = FlowBuilder { module, target, nodes: Vec::new(), variables: BTreeMap::new() };
        for (function, signature) in module.entry_points() {
            for (name, &input) in signature.inputs.into_iter().zip(module.arguments(function.body)) {
                builder.add(function.op, Kind::Input(name), [], [input]);
            }
            builder.region(function.body);
            let end = module.terminator(function.body).expect("a function has a terminator");
            (0..module[end].operands().len()).for_each(|at| builder.add(end, Kind::Output, [(end, at)], []));
        }
        let handles = variable_handles(module);
        for (name, accesses) in std::mem::take(&mut builder.variables) {
            builder.add_variable(&name, &handles[&name], &accesses);
        }
        let (nodes, mut givers, mut readers) = (builder.nodes, FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for (id, node) in nodes.iter().enumerate() {
            givers.extend(node.gives.iter().map(|&value| (value, id)));
            node.reads.iter().for_each(|&(_, value)| readers.entry(value).or_default().push(id));
        }
        Self { nodes, givers, readers, handles }
    }

    /// Whether any activation has a trained range.
    pub fn is_trained(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.kind, Kind::Rounds(_)))
    }

    pub fn ids(&self) -> std::ops::Range<NodeId> {
        0..self.nodes.len()
    }

    /// The node that gives a value. A constant has none.
    pub fn giver(&self, value: Value) -> Option<NodeId> {
        self.givers.get(&value).copied()
    }

    pub fn readers(&self, value: Value) -> &[NodeId] {
        self.readers.get(&value).map_or(&[], Vec::as_slice)
    }

    /// The ops that give the handle of a variable.
    pub fn handles(&self, variable: &str) -> &[OpId] {
        &self.handles[variable]
    }

    pub fn before(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.nodes[id].reads.iter().filter_map(|&(_, value)| self.giver(value))
    }

    pub fn after(&self, id: NodeId) -> impl Iterator<Item = NodeId> + Clone {
        self.nodes[id].gives.iter().flat_map(|&value| self.readers(value)).copied()
    }

    /// For each node, whether it is one of `starts` or comes of one by any number of steps to the `next`.
    pub fn reach<I: IntoIterator<Item = NodeId>>(
        &self,
        starts: impl IntoIterator<Item = NodeId>,
        next: impl Fn(NodeId) -> I,
    ) -> Vec<bool> {
        let (mut reached, mut pending) = (vec![false; self.nodes.len()], Vec::from_iter(starts));
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut reached[id], true) {
                pending.extend(next(id));
            }
        }
        reached
    }

    /// For each node, a number that it shares with just those that it both leads to and comes of. This is Kosaraju's algorithm.
    pub fn cycles(&self) -> Vec<usize> {
        let mut numbers = vec![usize::MAX; self.nodes.len()];
        for root in self.postorder().into_iter().rev() {
            let mut pending = vec![root];
            while let Some(id) = pending.pop() {
                if numbers[id] == usize::MAX {
                    numbers[id] = root;
                    pending.extend(self.before(id));
                }
            }
        }
        numbers
    }

    /// The nodes in the order in which a depth-first walk along their readers leaves them.
    fn postorder(&self) -> Vec<NodeId> {
        let (mut order, mut entered) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut pending = Vec::from_iter(self.ids().map(|id| (id, false)));
        while let Some((id, is_done)) = pending.pop() {
            if is_done {
                order.push(id);
            } else if !std::mem::replace(&mut entered[id], true) {
                pending.push((id, true));
                pending.extend(self.after(id).map(|reader| (reader, false)));
            }
        }
        order
    }
}

impl std::ops::Index<NodeId> for Flow {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

struct FlowBuilder<'a> {
    module: &'a Module,
    target: &'a Target,
    nodes: Vec<Node>,
    /// The ops that read or assign each variable.
    variables: BTreeMap<SmolStr, Vec<OpId>>,
}

impl FlowBuilder<'_> {
    fn region(&mut self, region: Region) {
        let module = self.module;
        let end = |region| module.terminator(region).expect("a region has a terminator");
        for op in module.ops(region) {
            let (operands, results) = (module[op].operands(), module[op].results());
            match (module[op].def().role, module[op].regions()) {
                (Role::Constant | Role::Terminator, _) => {}
                (Role::Loop, &[condition, body]) => {
                    for (at, &result) in results.iter().enumerate() {
                        let gives = [module.arguments(condition)[at], module.arguments(body)[at], result];
                        self.add(op, Kind::Loop, [(op, at), (end(body), at)], gives);
                    }
                    [condition, body].into_iter().for_each(|region| self.region(region));
                }
                (Role::Branch, &[then, otherwise]) => {
                    let sides = [then, otherwise];
                    for at in 1..operands.len() {
                        self.add(op, Kind::Branch, [(op, at)], sides.map(|side| module.arguments(side)[at - 1]));
                    }
                    sides.into_iter().for_each(|side| self.region(side));
                    for (at, &result) in results.iter().enumerate() {
                        self.add(op, Kind::Branch, sides.map(|side| (end(side), at)), [result]);
                    }
                }
                _ => match self.variable(op) {
                    Some(name) => self.variables.entry(name).or_default().push(op),
                    None => self.add(op, self.kind(op), (0..operands.len()).map(|at| (op, at)), results.to_vec()),
                },
            }
        }
    }

    fn variable(&self, op: OpId) -> Option<SmolStr> {
        let module = self.module;
        let handle =
            module[op].operands().first().filter(|_| module.is::<ReadVariable>(op) || module.is::<AssignVariable>(op));
        Some(module.view::<VarHandle>(module.producer(*handle?)?)?.name)
    }

    /// A variable stays in float if anything but its `accesses` takes one of its `handles`.
    fn add_variable(&mut self, name: &SmolStr, handles: &[OpId], accesses: &[OpId]) {
        let (module, first, known) = (self.module, self.nodes.len(), FxHashSet::from_iter(accesses));
        let reads = accesses.iter().filter(|&&op| module.is::<AssignVariable>(op)).map(|&op| (op, 1));
        let gives = accesses.iter().flat_map(|&op| module[op].results()).copied();
        self.add(accesses[0], Kind::Variable(name.clone()), reads, gives);
        let mut uses = handles.iter().flat_map(|&op| module[op].results()).flat_map(|&handle| module.uses(handle));
        if uses.any(|at| !known.contains(&at.op)) {
            self.nodes[first..].iter_mut().for_each(|node| node.kernel = None);
        }
    }

    fn kind(&self, op: OpId) -> Kind {
        let grid = |value: Value| Grid::of(self.module.ty(value).element()?).filter(|grid| grid.storage != DType::U8);
        let rounds = self.module.view(op).and_then(|_: Quantize| grid(self.module[op].results()[0]).map(Kind::Rounds));
        rounds
            .or(self.module.view(op).and_then(|Dequantize { input }| grid(input).map(Kind::Restores)))
            .unwrap_or(Kind::Op)
    }

    /// Adds a node for the floats among some operands and values, if there are any.
    fn add(
        &mut self,
        op: OpId,
        kind: Kind,
        reads: impl IntoIterator<Item = (OpId, usize)>,
        gives: impl IntoIterator<Item = Value>,
    ) {
        let module = self.module;
        let reads = reads.into_iter().map(|(op, at)| (Use { op, operand: at as u32 }, module[op].operands()[at]));
        let reads: Vec<_> = reads.filter(|&(_, value)| is_float(module, value)).collect();
        let gives: Vec<_> = gives.into_iter().filter(|&value| is_float(module, value)).collect();
        let kernel = match kind {
            Kind::Op => self.kernel(op),
            Kind::Branch | Kind::Loop | Kind::Variable(_) => Some(IntegerKernel::both(Scaling::Moves)),
            _ => None,
        };
        if !(reads.is_empty() && gives.is_empty()) {
            self.nodes.push(Node { op, kind, kernel, reads, gives });
        }
    }

    /// The target's kernel for an op, if it takes the op in the form that it has here.
    fn kernel(&self, op: OpId) -> Option<IntegerKernel> {
        let (module, operands) = (self.module, self.module[op].operands());
        let mut kernel = self.target.integer_kernel(module[op].name())?;
        kernel.takes_int16 &= !kernel.sums_in_32_bits || terms(module, op).is_some_and(|it| it <= MOST_INT16_TERMS);
        let is_computed = |value: &Value| is_float(module, *value) && module.constant(*value).is_none();
        let fits = match kernel.scaling {
            // With weights that are computed, it is just a matrix product.
            Scaling::Product { .. } if module.is::<FullyConnected>(op) && is_computed(&operands[1]) => {
                let kernel = IntegerKernel { scaling: Scaling::Multiplies, takes_int16: false, ..kernel };
                return (!operands.get(2).is_some_and(|&bias| is_float(module, bias))).then_some(kernel);
            }
            Scaling::Product { bias, .. } => !is_computed(&operands[1]) && !operands.get(bias).is_some_and(is_computed),
            Scaling::Recurrent => module.view::<Lstm>(op).is_some_and(|lstm| {
                let is_plain = lstm.named(module).is_ok_and(|parts| {
                    let mut extras = parts.peepholes.iter().chain(&parts.norms).chain(&parts.projection);
                    let mut learned = parts.weights.iter().chain(&parts.recurrent).chain(&parts.biases).flatten();
                    extras.all(Option::is_none) && !learned.any(is_computed)
                });
                is_plain && lstm.activation == Activation::Tanh && !keeps_state(module, op)
            }),
            Scaling::Counts => {
                module.ty(operands[0]).element()?.plain().is_some_and(|from| !from.is_float() && !from.is_complex())
            }
            _ => true,
        };
        let mut types = operands.iter().chain(module[op].results()).filter_map(|&value| module.tensor_type(value));
        (fits && types.all(|ty| ty.shape.rank() <= kernel.max_rank)).then_some(kernel)
    }
}

/// How many elements of an op's operand there are for each of its result, if that is known.
fn terms(module: &Module, op: OpId) -> Option<i64> {
    let sizes = |value: Value| {
        let fixed = module.tensor_type(value)?.shape.iter().map(|size| size.fixed());
        Some((fixed.clone().flatten().fold(1, i64::saturating_mul), fixed.filter(Option::is_none).count()))
    };
    let ((read, open), (given, still_open)) = (sizes(module[op].operands()[0])?, sizes(module[op].results()[0])?);
    (open == still_open).then(|| read / given.max(1))
}

pub fn is_float(module: &Module, value: Value) -> bool {
    module.ty(value).element().and_then(|element| element.plain()) == Some(DType::F32)
}

fn variable_handles(module: &Module) -> FxHashMap<SmolStr, Vec<OpId>> {
    let mut handles = FxHashMap::<_, Vec<_>>::default();
    for op in module.walk(module.body()) {
        if let Some(VarHandle { name, .. }) = module.view(op) {
            handles.entry(name).or_default().push(op);
        }
    }
    handles
}

/// Whether one call of a module may change the results of the next.
pub fn has_state(module: &Module) -> bool {
    let changes_state = |op| match module.is::<Lstm>(op) {
        true => keeps_state(module, op),
        false => matches!(module[op].def().effects, Effects::Writes | Effects::Random),
    };
    module.walk(module.body()).into_iter().any(changes_state)
}

/// Whether an LSTM goes on from where the last call left it.
fn keeps_state(module: &Module, op: OpId) -> bool {
    let mut sources = module[op].operands().iter().filter_map(|&operand| module.producer(operand));
    sources.any(|source| module[source].is(&tensmith_ops::STATE_TENSOR))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_hold_just_the_nodes_that_lead_to_each_other() {
        let text = r#"!x = tensor<f32> !handle = tensor<!tf_type.resource<tensor<f32>>>
          func.func @main(%x: !x) -> !x attributes {tf_saved_model.exported_names = ["main"]} {
            %a = "tfl.var_handle"() {shared_name = "a"} : () -> !handle
            %b = "tfl.var_handle"() {shared_name = "b"} : () -> !handle
            %0 = "tfl.read_variable"(%a) : (!handle) -> !x
            %1 = "tfl.sin"(%0) : (!x) -> !x
            "tfl.assign_variable"(%a, %1) : (!handle, !x) -> ()
            %2 = "tfl.cos"(%1) : (!x) -> !x
            %3 = "tfl.read_variable"(%b) : (!handle) -> !x
            %4 = "tfl.add"(%2, %3) : (!x, !x) -> !x
            "tfl.assign_variable"(%b, %4) : (!handle, !x) -> ()
            return %4 : !x
          }"#;
        let module = tensmith_ir::text::parse(text, &[tensmith_ops::dialect]).unwrap();
        let cycles = Flow::new(&module, &tensmith_target::litert()).cycles();
        let [sin, cos, add, output, a, b] = cycles[..] else { panic!("{cycles:?}") };
        assert_eq!((sin, add), (a, b));
        assert_eq!(FxHashSet::from_iter([sin, cos, add, output]).len(), 4);
    }
}
