//! Orders a region's ops by their data and by a token for each resource, so that independent ones can run at once.
//!
//! A large kernel uses all threads on its own. What gains is the loops, branches, calls and LSTMs that are made of
//! small ones, such as the two directions of a recurrent layer.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Effects, Module, OpId, Region, Role, Type, Value};
use tensmith_ops::{Lstm, Resource, multiply_adds};

/// A product of more multiply-adds than this is better shared among the threads than left to one.
const MAX_SERIAL_WORK: u64 = 1 << 20;

/// An op, and the resources that it needs to itself while it runs.
pub(crate) struct Task {
    pub op: OpId,
    pub resources: Vec<Resource>,
}

/// What runs next in a region.
pub(crate) enum Turn {
    One(OpId),
    Together(Vec<Task>),
}

/// The ops of a region in waves. Each has the ops that run in order, and then those that run together.
pub(crate) fn in_waves(module: &Module, region: Region) -> Vec<Turn> {
    let in_order = || module.ops(region).map(Turn::One).collect();
    if module.ops(region).filter(|&op| is_coarse(module, op)).count() < 2 {
        return in_order();
    }
    let mut waves: Vec<(Vec<OpId>, Vec<Task>)> = Vec::new();
    // The first wave that may have each value and each token, and the first after all ops so far and all barriers.
    let (mut values, mut tokens) = (FxHashMap::<Value, usize>::default(), FxHashMap::<Resource, usize>::default());
    let (mut after_all, mut after_barrier) = (0, 0);
    for op in module.ops(region) {
        let (reach, mut wave) = (Reach::of(module, op), after_barrier);
        let ready = inputs(module, op).into_iter().filter_map(|input| values.get(&input).copied());
        wave = ready.fold(wave, usize::max);
        match &reach {
            Some(reach) => {
                wave = reach.resources.iter().filter_map(|it| tokens.get(it).copied()).fold(wave, usize::max)
            }
            None => (wave, after_barrier) = (after_all, after_all),
        }
        let overlaps = is_coarse(module, op) && reach.as_ref().is_some_and(|reach| reach.work <= MAX_SERIAL_WORK);
        let (resources, after) = (reach.map_or(Vec::new(), |reach| reach.resources), wave + usize::from(overlaps));
        values.extend(module[op].results().iter().map(|&result| (result, after)));
        tokens.extend(resources.iter().map(|resource| (resource.clone(), after)));
        after_all = after_all.max(after);
        waves.resize_with(waves.len().max(wave + 1), Default::default);
        if overlaps { waves[wave].1.push(Task { op, resources }) } else { waves[wave].0.push(op) }
    }
    if waves.iter().all(|(_, tasks)| tasks.len() < 2) {
        return in_order();
    }
    let turns = |(ops, tasks): (Vec<OpId>, Vec<Task>)| {
        let last = match &tasks[..] {
            [] => None,
            [only] => Some(Turn::One(only.op)),
            _ => Some(Turn::Together(tasks)),
        };
        ops.into_iter().map(Turn::One).chain(last)
    };
    waves.into_iter().flat_map(turns).collect()
}

/// An op's operands, and what its regions read from outside.
pub(crate) fn inputs(module: &Module, op: OpId) -> Vec<Value> {
    let captured = module[op].regions().iter().flat_map(|&region| module.captures(region));
    module[op].operands().iter().copied().chain(captured).collect()
}

fn is_coarse(module: &Module, op: OpId) -> bool {
    !module[op].regions().is_empty() || module.callee(op).is_some() || module.is::<Lstm>(op)
}

/// What an op may touch, in its regions and its callees too.
pub(crate) struct Reach {
    pub resources: Vec<Resource>,
    /// The multiply-adds of its largest product.
    work: u64,
}

impl Reach {
    /// Fails if it may touch anything: if it has an op of unknown effects, or takes a handle of unknown origin.
    pub fn of(module: &Module, op: OpId) -> Option<Reach> {
        let is_data = |&value: &Value| {
            *module.ty(value) == Type::None || module.ty(value).element().is_some_and(|it| it.storage().is_some())
        };
        let mut reach = Reach { resources: Vec::new(), work: 0 };
        for handle in inputs(module, op).into_iter().filter(|value| !is_data(value)) {
            let named = Some(Resource::named_by(module, module.producer(handle)?)).filter(|named| !named.is_empty())?;
            reach.resources.extend(named);
        }
        let (mut pending, mut entered) = (vec![op], FxHashSet::default());
        while let Some(op) = pending.pop() {
            let callee = match (module[op].def().role, module[op].def().effects) {
                (Role::Call { .. }, _) => Some(module.function(module.callee(op)?)?.body),
                (_, Effects::Unknown) => return None,
                _ => None,
            };
            let regions = module[op].regions().iter().copied().chain(callee).filter(|&region| entered.insert(region));
            pending.extend(regions.flat_map(|region| module.ops(region)));
            reach.resources.extend(Resource::named_by(module, op));
            reach.work = reach.work.max(multiply_adds(module, op));
        }
        Some(reach)
    }
}
