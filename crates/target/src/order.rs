//! Orders of a region's ops: what each must wait for, and one that keeps little alive at a time.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Effects, Module, OpId, Position, Region, Role, Value};
use tensmith_ops::Lstm;

/// The ops of a region that compute, in order.
pub(crate) struct Schedule {
    pub ops: Vec<OpId>,
    /// For each, the places of those that it must follow.
    pub after: Vec<Vec<usize>>,
}

impl Schedule {
    pub fn of(module: &Module, region: Region) -> Self {
        let ops = Vec::from_iter(module.ops(region).filter(|&op| computes(module, op)));
        let places: FxHashMap<OpId, usize> = ops.iter().copied().zip(0..).collect();
        let mut last_effect = None;
        let after = |(at, &op): (usize, &OpId)| {
            let givers =
                reads(module, op).into_iter().filter_map(|value| places.get(&module.producer(value)?).copied());
            let has_effect = module.effects(op) != Effects::Pure || module.is::<Lstm>(op);
            givers.chain(has_effect.then(|| last_effect.replace(at)).flatten()).collect()
        };
        Self { after: ops.iter().enumerate().map(after).collect(), ops }
    }

    /// Puts the ops at these places in that order, after the constants.
    pub fn apply(&self, module: &mut Module, region: Region, order: &[usize]) {
        let end = module.terminator(region).expect("a region has a terminator");
        order.iter().for_each(|&at| module.move_op(self.ops[at], Position::Before(end)));
    }
}

/// Whether an op is an operator of the file, and does not just stand for a tensor of it or end a region.
pub(crate) fn computes(module: &Module, op: OpId) -> bool {
    let is_tensor = ["tfl.no_value", "tfl.pseudo_variable"].contains(&module[op].name());
    !is_tensor && !matches!(module[op].def().role, Role::Constant | Role::Terminator | Role::Function)
}

/// The values that an op or its regions read and that are not constants, each once.
pub(crate) fn reads(module: &Module, op: OpId) -> Vec<Value> {
    let mut seen = FxHashSet::default();
    module.inputs(op).filter(|&value| is_computed(module, value) && seen.insert(value)).collect()
}

/// Whether a value is an argument, or comes from an operator of the file.
pub(crate) fn is_computed(module: &Module, value: Value) -> bool {
    module.producer(value).is_none_or(|op| computes(module, op))
}

/// An open size counts as 1.
pub(crate) fn elements(module: &Module, value: Value) -> f64 {
    module
        .tensor_type(value)
        .map_or(0.0, |ty| ty.shape.iter().filter_map(|size| size.fixed()).map(|it| it as f64).product())
}

pub(crate) fn bytes(module: &Module, value: Value) -> f64 {
    elements(module, value) * module.ty(value).element().and_then(|it| it.storage()).map_or(0, |it| it.width()) as f64
}

/// Reorders the ops of each entry point, if some other order has fewer bytes alive at its worst.
pub fn order_for_memory(module: &mut Module) {
    for (function, _) in Vec::from_iter(module.entry_points()) {
        let schedule = Schedule::of(module, function.body);
        let orders =
            [Vec::from_iter(0..schedule.ops.len()), depth_first(module, &schedule), thrifty(module, &schedule)];
        let peaks = orders.each_ref().map(|order| peak(module, &schedule, order));
        let best = (0..orders.len()).min_by(|&a, &b| peaks[a].total_cmp(&peaks[b])).expect("there are some");
        schedule.apply(module, function.body, &orders[best]);
    }
}

/// What is alive as ops are run one by one.
struct Alive<'m> {
    module: &'m Module,
    /// How many ops have read each value.
    readings: FxHashMap<Value, usize>,
}

impl Alive<'_> {
    fn given(&self, op: OpId) -> f64 {
        self.module[op].results().iter().map(|&result| bytes(self.module, result)).sum()
    }

    fn freed(&self, op: OpId) -> f64 {
        let readers = |value| FxHashSet::from_iter(self.module.uses(value).iter().map(|at| at.op)).len();
        let is_last = |&value: &Value| self.readings.get(&value).unwrap_or(&0) + 1 == readers(value);
        reads(self.module, op).into_iter().filter(is_last).map(|value| bytes(self.module, value)).sum()
    }

    fn run(&mut self, op: OpId) {
        reads(self.module, op).into_iter().for_each(|value| *self.readings.entry(value).or_default() += 1);
    }
}

/// Beyond the inputs, which every order starts with.
fn peak(module: &Module, schedule: &Schedule, order: &[usize]) -> f64 {
    let (mut alive, mut now, mut peak) = (Alive { module, readings: FxHashMap::default() }, 0.0, 0f64);
    for op in order.iter().map(|&at| schedule.ops[at]) {
        peak = peak.max(now + alive.given(op));
        now += alive.given(op) - alive.freed(op);
        alive.run(op);
    }
    peak
}

/// Of the ops that are ready, the one that leaves the least alive goes next.
fn thrifty(module: &Module, Schedule { ops, after }: &Schedule) -> Vec<usize> {
    let (mut waiting, mut followers) = (Vec::from_iter(after.iter().map(Vec::len)), vec![Vec::new(); ops.len()]);
    after.iter().enumerate().for_each(|(at, earlier)| earlier.iter().for_each(|&it| followers[it].push(at)));
    let (mut ready, mut order) = (Vec::from_iter((0..ops.len()).filter(|&at| waiting[at] == 0)), Vec::new());
    let mut alive = Alive { module, readings: FxHashMap::default() };
    loop {
        let growth = |&(_, &at): &(usize, &usize)| alive.given(ops[at]) - alive.freed(ops[at]);
        let Some((place, _)) = ready.iter().enumerate().min_by(|a, b| growth(a).total_cmp(&growth(b))) else {
            return order;
        };
        let next = ready.remove(place);
        alive.run(ops[next]);
        order.push(next);
        for &follower in &followers[next] {
            waiting[follower] -= 1;
            ready.extend((waiting[follower] == 0).then_some(follower));
        }
    }
}

/// Each branch is finished before the next is begun, the one with the smallest result first.
fn depth_first(module: &Module, Schedule { ops, after }: &Schedule) -> Vec<usize> {
    let size = |at: usize| module[ops[at]].results().iter().map(|&result| bytes(module, result)).sum::<f64>();
    let (mut is_seen, mut order) = (vec![false; ops.len()], Vec::new());
    let mut pending = Vec::from_iter((0..ops.len()).map(|at| (at, false)));
    while let Some((at, is_ready)) = pending.pop() {
        if is_ready {
            order.push(at);
        } else if !std::mem::replace(&mut is_seen[at], true) {
            let mut earlier = after[at].clone();
            earlier.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
            pending.push((at, true));
            pending.extend(earlier.into_iter().map(|at| (at, false)));
        }
    }
    order
}
