//! What each op of a region must wait for, and how much it reads and gives.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Effects, Module, OpId, Position, Region, Role, Value};

/// The ops of a region that compute, in order.
pub struct Schedule {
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
            let has_effect = module.effects(op) != Effects::Pure;
            givers.chain(has_effect.then(|| last_effect.replace(at)).flatten()).collect()
        };
        Self { after: ops.iter().enumerate().map(after).collect(), ops }
    }

    /// For each op, the places of those that must follow it.
    pub fn followers(&self) -> Vec<Vec<usize>> {
        let mut followers = vec![Vec::new(); self.ops.len()];
        for (at, earlier) in self.after.iter().enumerate() {
            earlier.iter().for_each(|&earlier| followers[earlier].push(at));
        }
        followers
    }

    /// Puts the ops at these places in that order, after the constants.
    pub fn apply(&self, module: &mut Module, region: Region, order: &[usize]) {
        let end = module.terminator(region).expect("a region has a terminator");
        order.iter().for_each(|&at| module.move_op(self.ops[at], Position::Before(end)));
    }
}

/// Whether an op is an operator of the file, and does not just stand for a tensor of it or end a region.
pub fn computes(module: &Module, op: OpId) -> bool {
    let is_tensor = ["tfl.no_value", "tfl.pseudo_variable"].contains(&module[op].name());
    !is_tensor && !matches!(module[op].def().role, Role::Constant | Role::Terminator | Role::Function)
}

/// The values that an op or its regions read and that are not constants, each once.
pub fn reads(module: &Module, op: OpId) -> Vec<Value> {
    let mut seen = FxHashSet::default();
    module.inputs(op).filter(|&value| is_computed(module, value) && seen.insert(value)).collect()
}

/// Whether a value is an argument, or comes from an operator of the file.
pub fn is_computed(module: &Module, value: Value) -> bool {
    module.producer(value).is_none_or(|op| computes(module, op))
}

/// An open size counts as 1.
pub fn elements(module: &Module, value: Value) -> f64 {
    module
        .tensor_type(value)
        .map_or(0.0, |ty| ty.shape.iter().filter_map(|size| size.fixed()).map(|it| it as f64).product())
}

pub fn bytes(module: &Module, value: Value) -> f64 {
    elements(module, value) * module.ty(value).element().and_then(|it| it.storage()).map_or(0, |it| it.width()) as f64
}
