//! What state each op may touch, and so which ops must stay in order.
//!
//! An op that TensorFlow does not have may touch anything, unless it is marked `is_stateless`.

mod aliases;

use rustc_hash::FxHashMap;
use tensmith_ir::{Access, Effects, Footprint, Function, Module, OpId, Order, Region, Role, Value};

use self::aliases::Aliases;
use crate::dialect::{callees, is_handle, is_stateless};

/// How deep calls are followed. Beyond that, as in a recursion, a function may touch anything.
const MAX_CALL_DEPTH: usize = 128;

/// The ops that do nothing but what their regions and functions do.
const CONTROL_FLOW: &[&str] =
    &["Case", "CaseRegion", "If", "IfRegion", "StatefulPartitionedCall", "While", "WhileRegion", "Yield"];
/// The ops that TensorFlow calls stateful only so that they are not folded.
const UNFOLDED: &[&str] = &["DeepCopy", "Empty", "GuaranteeConst"];
/// The ops that leave what is behind their handles as it is. All others that take one may write.
const READERS: &[&str] = &[
    "LookupTableExportV2",
    "LookupTableFindV2",
    "LookupTableSizeV2",
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "TensorArrayConcatV3",
    "TensorArrayGatherV3",
    "TensorArrayReadV3",
    "TensorArraySizeV3",
    "VarIsInitializedOp",
    "VariableShape",
];
/// The stateful ops that TensorFlow has, but does not list.
const UNLISTED: &[&str] = &["TPUExecute", "TPUExecuteAndUpdateVariables"];
/// The state of the TPUs that run programs.
pub(crate) const CORES: &str = "cores";
/// State that has no handle, by how the names of the ops that touch it begin.
const AMBIENT: &[(&[&str], &str, Access)] = &[
    (&["Multinomial", "ParameterizedTruncatedNormal", "Random", "TruncatedNormal"], "random numbers", Access::Write),
    (&["TPUExecute"], CORES, Access::Write),
    (&["GeneratorDataset"], "generators", Access::Write),
    // Each has a table of its own, and so need not wait for the others.
    (&["LoadTPUEmbedding"], "embeddings", Access::Read),
];

/// A piece of state. Two that differ share nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resource {
    /// What a class of handles that may be aliases stands for.
    Behind(usize),
    /// State that ops reach without a handle.
    Ambient(&'static str),
}

/// The resources of a module, and what its functions do to them.
///
/// It stays true while ops are moved, and wrapped in others. A handle that is defined later may stand for anything.
pub struct State {
    aliases: Aliases,
    functions: FxHashMap<String, Footprint<Resource>>,
}

impl State {
    /// Analyses a module, in time that is about linear in its size.
    pub fn of(module: &Module) -> Self {
        let functions = module.functions().map(|function| (function.name(module), function)).collect();
        let mut state = Self { aliases: Aliases::of(module, &functions), functions: FxHashMap::default() };
        module.functions().for_each(|function| state.summarize(module, &functions, function, 0));
        state
    }

    /// What a handle stands for, unless that may be anything.
    pub fn resource(&self, handle: Value) -> Option<Resource> {
        self.aliases.class(handle).map(Resource::Behind)
    }

    /// Whether an op can reach a resource by its name, with no handle being passed to it.
    pub fn is_named(&self, resource: Resource) -> bool {
        match resource {
            Resource::Behind(class) => self.aliases.is_named(class),
            Resource::Ambient(_) => true,
        }
    }

    /// What running an op may touch, in its regions and its functions too. Each resource is listed once.
    pub fn footprint(&self, module: &Module, op: OpId) -> Footprint<Resource> {
        let mut footprint = Footprint::NOTHING;
        self.gather(module, op, &mut footprint);
        footprint.accesses.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        footprint.accesses.dedup_by_key(|(resource, _)| *resource);
        footprint
    }

    /// What each op of a region must follow.
    pub fn order(&self, module: &Module, region: Region) -> Order {
        Order::of(module, module.ops(region), |op| self.footprint(module, op))
    }

    fn summarize(&mut self, module: &Module, all: &FxHashMap<&str, Function>, function: Function, depth: usize) {
        let name = function.name(module);
        if depth > MAX_CALL_DEPTH || self.functions.contains_key(name) {
            return;
        }
        self.functions.insert(name.into(), Footprint::ANYTHING);
        for op in module.walk(function.body) {
            let called = callees(&module[op]).filter_map(|name| all.get(name));
            called.for_each(|&callee| self.summarize(module, all, callee, depth + 1));
        }
        if module.last_op(function.body).is_some() {
            self.functions.insert(name.into(), self.footprint(module, function.op));
        }
    }

    fn gather(&self, module: &Module, op: OpId, into: &mut Footprint<Resource>) {
        let was_unbounded = into.is_unbounded;
        self.gather_own(module, op, into);
        // A dataset only keeps its functions, for an iterator to run.
        if !module[op].name().contains("Dataset") || module[op].name() == "tf.ReduceDataset" {
            let inner = module[op].regions().iter().flat_map(|&region| module.ops(region));
            inner.for_each(|inner| self.gather(module, inner, into));
            for callee in callees(&module[op]).map(|name| self.functions.get(name)) {
                into.is_unbounded |= callee.is_none_or(|callee| callee.is_unbounded);
                into.accesses.extend(callee.iter().flat_map(|callee| &callee.accesses));
            }
        }
        if is_stateless(&module[op]) {
            into.is_unbounded = was_unbounded;
        }
    }

    fn gather_own(&self, module: &Module, op: OpId, into: &mut Footprint<Resource>) {
        let def = module[op].def();
        let kind = match module[op].name().split_once('.') {
            _ if matches!(def.role, Role::Call { .. } | Role::Function) => return,
            Some(("tf_executor" | "tf_device", _)) => return,
            Some(("tf", kind)) => kind,
            _ => return into.is_unbounded |= def.effects != Effects::Pure,
        };
        let is_stateful = tensmith_tensorflow::is_stateful(kind).or(UNLISTED.contains(&kind).then_some(true));
        if is_stateful == Some(false) || CONTROL_FLOW.contains(&kind) || UNFOLDED.contains(&kind) {
            return;
        }
        let ambient = AMBIENT.iter().find(|(starts, ..)| starts.iter().any(|start| kind.starts_with(start)));
        let mut handles = module[op].operands().iter().filter(|&&operand| is_handle(module, operand)).peekable();
        if is_stateful.is_none() {
            into.is_unbounded = true;
        } else if let Some(&(_, resource, access)) = ambient {
            into.accesses.push((Resource::Ambient(resource), access));
        } else if handles.peek().is_none() {
            into.is_unbounded |= !aliases::makes_handle(&module[op]);
        }
        let access = if READERS.contains(&kind) { Access::Read } else { Access::Write };
        for &handle in handles.filter(|_| is_stateful.is_some()) {
            match self.resource(handle) {
                Some(resource) => into.accesses.push((resource, access)),
                None => into.is_unbounded = true,
            }
        }
    }
}
