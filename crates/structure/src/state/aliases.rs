//! Which handles may stand for the same resource.
//!
//! A handle is unified with all that it flows to, across calls too. So a function's footprint is in the same terms as
//! its callers', and two variables that are passed to one argument count as one. As upstream has it, the arguments of
//! a function that nothing calls differ, unless their attributes say otherwise.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Attribute, Function, Module, Op, OpId, Region, Role, Sets, Value};

use crate::dialect::{callees, is_handle, text};

/// The ops whose results are their operands, one for one or all in one.
const FORWARDERS: &[&str] = &[
    "tf.Cast",
    "tf.Identity",
    "tf.IdentityN",
    "tf.StopGradient",
    "tf.TPUPartitionedInput",
    "tf.TPUPartitionedInputV2",
    "tf.TPUReplicatedInput",
];

pub struct Aliases {
    /// By the index of a value. The last is for the handles of unknown origin.
    classes: Vec<usize>,
    named: FxHashSet<usize>,
}

impl Aliases {
    pub fn of(module: &Module, functions: &FxHashMap<&str, Function>) -> Self {
        let sets = Sets::new(module.value_bound() + 1);
        let mut flow = Flow { module, functions, sets, names: FxHashMap::default() };
        module.walk(module.body()).into_iter().for_each(|op| flow.op(op));
        let classes = Vec::from_iter((0..=module.value_bound()).map(|index| flow.sets.find(index)));
        Self { named: flow.names.values().map(|handle| classes[handle.index()]).collect(), classes }
    }

    /// A number that a handle shares with its aliases, unless it may be any.
    pub fn class(&self, handle: Value) -> Option<usize> {
        self.classes.get(handle.index()).filter(|&class| Some(class) != self.classes.last()).copied()
    }

    pub fn is_named(&self, class: usize) -> bool {
        self.named.contains(&class)
    }
}

/// Whether an op gives a handle to a resource that it names or makes.
pub fn makes_handle(op: &Op) -> bool {
    is_fresh(op) || op.name() == "tf.VarHandleOp" || (text(op, "shared_name").is_some() && op.operands().is_empty())
}

fn is_fresh(op: &Op) -> bool {
    matches!(op.name(), "tf.StackV2" | "tf.TensorArrayV3") || op.name().starts_with("tf.Anonymous")
}

#[derive(PartialEq, Eq, Hash)]
enum Name<'m> {
    Shared { container: &'m str, name: &'m str },
    Argument(OpId, &'m Attribute),
}

struct Flow<'m> {
    module: &'m Module,
    functions: &'m FxHashMap<&'m str, Function>,
    sets: Sets,
    /// The first handle of each name.
    names: FxHashMap<Name<'m>, Value>,
}

impl<'m> Flow<'m> {
    fn op(&mut self, id: OpId) {
        let (module, op) = (self.module, &self.module[id]);
        let (operands, results) = (op.operands(), op.results());
        let called = callees(op).filter_map(|name| Some(self.functions.get(name)?.body));
        let bodies = Vec::from_iter(op.regions().iter().copied().chain(called));
        match op.name() {
            "func.func" => self.arguments(id),
            _ if is_fresh(op) => {}
            _ if makes_handle(op) => {
                let [container, name] = ["container", "shared_name"].map(|key| text(op, key).unwrap_or_default());
                results.iter().take(1).for_each(|&handle| self.name(Name::Shared { container, name }, handle));
            }
            name if FORWARDERS.contains(&name) && operands.len() == results.len() => self.pair(operands, results),
            name if FORWARDERS.contains(&name) => self.merge(operands.iter().chain(results)),
            _ if bodies.is_empty() || bodies.iter().any(|&body| module.last_op(body).is_none()) => self.lose(results),
            "tf.While" | "tf.StatelessWhile" | "tf.WhileRegion" => {
                self.pair(operands, results);
                for &body in &bodies {
                    self.pair(operands, module.arguments(body));
                    self.pair_ends(operands, given(module, body));
                }
            }
            _ if is_call_or_branch(op) => {
                for &body in &bodies {
                    self.pair_ends(operands, module.arguments(body));
                    self.pair(results, given(module, body));
                }
            }
            _ => {
                let inner = bodies.iter().flat_map(|&body| module.arguments(body).iter().chain(given(module, body)));
                self.merge(operands.iter().chain(results).chain(inner));
            }
        }
    }

    fn arguments(&mut self, function: OpId) {
        let function_op = &self.module[function];
        let each = function_op.attributes().get("arg_attrs").and_then(Attribute::as_list).unwrap_or_default();
        let arguments = function_op.regions().iter().flat_map(|&body| self.module.arguments(body));
        for (&argument, own) in arguments.zip(each).filter_map(|(argument, own)| Some((argument, own.as_dict()?))) {
            if let Some(id) = own.get("tf._resource_arg_unique_id") {
                self.name(Name::Argument(function, id), argument);
            }
            if let Some(name) = own.get("tf_saved_model.bound_input").and_then(Attribute::as_str) {
                self.name(Name::Shared { container: "", name }, argument);
            }
        }
    }

    fn name(&mut self, name: Name<'m>, handle: Value) {
        let first = *self.names.entry(name).or_insert(handle);
        self.sets.join(first.index(), handle.index());
    }

    fn pair(&mut self, these: &[Value], those: &[Value]) {
        these.iter().zip(those).for_each(|(this, that)| self.merge([this, that]));
    }

    /// Pairs from the back, since a condition may come first.
    fn pair_ends(&mut self, these: &[Value], those: &[Value]) {
        these.iter().rev().zip(those.iter().rev()).for_each(|(this, that)| self.merge([this, that]));
    }

    fn merge<'v>(&mut self, values: impl IntoIterator<Item = &'v Value>) {
        let handles = values.into_iter().filter(|&&value| is_handle(self.module, value));
        handles.map(|handle| handle.index()).reduce(|a, b| self.sets.join(a, b));
    }

    fn lose(&mut self, values: &[Value]) {
        for handle in values.iter().filter(|&&value| is_handle(self.module, value)) {
            self.sets.join(handle.index(), self.module.value_bound());
        }
    }
}

/// Whether an op's bodies take its last operands, if any, and give its results.
fn is_call_or_branch(op: &Op) -> bool {
    const BRANCHES: [&str; 6] = ["If", "IfRegion", "StatelessIf", "Case", "CaseRegion", "StatelessCase"];
    matches!(op.def().role, Role::Call { .. })
        || matches!(op.name(), "tf_executor.graph" | "tf_executor.island" | "tf_device.cluster" | "tf_device.launch")
        || op.name().strip_prefix("tf.").is_some_and(|kind| BRANCHES.contains(&kind))
}

/// What the last op of a body takes.
fn given(module: &Module, body: Region) -> &[Value] {
    module.last_op(body).map_or(&[], |end| module[end].operands())
}
