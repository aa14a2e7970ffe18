//! Orders a region's ops by their data and by a token for each resource, so that independent ones can run at once.
//!
//! A large kernel uses all threads on its own. What gains is the loops, branches, calls and LSTMs that are made of
//! small ones, such as the two directions of a recurrent layer.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Access, Effects, Footprint, Module, OpId, Order, Region, Role, Type, Value};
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
    let mut reaches: FxHashMap<OpId, Reach> =
        module.ops(region).filter_map(|op| Some((op, Reach::of(module, op)?))).collect();
    let order = Order::of(module, module.ops(region), |op| match reaches.get(&op) {
        Some(reach) => Footprint::only(reach.resources.iter().map(|resource| (resource, Access::Write))),
        None => Footprint::ANYTHING,
    });
    // For each op, the first wave that may follow it.
    let mut after: Vec<usize> = Vec::new();
    for (at, &op) in order.ops.iter().enumerate() {
        let (reach, wave) = (reaches.remove(&op), order.before(at).map(|it| after[it]).max().unwrap_or(0));
        let overlaps = is_coarse(module, op) && reach.as_ref().is_some_and(|reach| reach.work <= MAX_SERIAL_WORK);
        let resources = reach.map_or(Vec::new(), |reach| reach.resources);
        after.push(wave + usize::from(overlaps));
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
        for handle in module.inputs(op).filter(|value| !is_data(value)) {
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
