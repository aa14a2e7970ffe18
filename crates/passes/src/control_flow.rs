//! Pruning of branches and loops, in any dialect.
//!
//! Afterwards a branch has no arguments and a loop carries only what changes: regions read all else from outside, where
//! other passes can see that it is a constant or a variable.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{DType, Diagnostic, Module, OpId, Origin, Region, Role, Value, Values};

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    // Inner loops go first: an outer one's value is invariant only once they are known to pass it through.
    for op in module.walk(module.body()).into_iter().rev() {
        match module[op].def().role {
            Role::Branch if is_regular_branch(module, op) => prune_branch(module, op),
            Role::Loop => prune_loop(module, op),
            _ => {}
        }
    }
    Ok(())
}

/// Whether each region of a branch takes the operands past the selector, and gives the op's results.
pub fn is_regular_branch(module: &Module, op: OpId) -> bool {
    let op = &module[op];
    let fits = |&region: &Region| {
        module.arguments(region).len() + 1 == op.operands().len() && gives(module, region, op.results().len())
    };
    !op.regions().is_empty() && op.regions().iter().all(fits)
}

/// The condition and the body of a loop, if both take all that it carries, and the body gives that again.
fn regular_loop(module: &Module, op: OpId) -> Option<[Region; 2]> {
    let (&[condition, body], carried) = (module[op].regions(), module[op].operands().len()) else { return None };
    let counts = [module.arguments(condition).len(), module.arguments(body).len(), module[op].results().len()];
    let is_regular = counts == [carried; 3] && module.terminator(condition).is_some() && gives(module, body, carried);
    is_regular.then_some([condition, body])
}

fn gives(module: &Module, region: Region, count: usize) -> bool {
    module.terminator(region).is_some() && module.yielded(region).len() == count
}

fn prune_branch(module: &mut Module, op: OpId) {
    let regions = module[op].regions().to_vec();
    for index in (1..module[op].operands().len()).rev() {
        for &region in &regions {
            module.replace_uses(module.arguments(region)[index - 1], module[op].operands()[index]);
            module.remove_argument(region, index - 1);
        }
        remove_operand(module, op, index);
    }
    if let Some(region) = decided(module, op) {
        return module.dissolve(op, region);
    }
    for index in (0..module[op].results().len()).rev() {
        let (result, first) = (module[op].results()[index], module.yielded(regions[0])[index]);
        if regions.len() > 1 && regions.iter().all(|&region| module.yielded(region)[index] == first) {
            module.replace_uses(result, first);
        }
        if module.uses(result).is_empty() {
            regions.iter().for_each(|&region| remove_yielded(module, region, index));
            module.remove_result(op, index);
        }
    }
}

/// The region that a constant selector picks: a boolean the first or the second, and an index out of range the last.
fn decided(module: &Module, op: OpId) -> Option<Region> {
    let selector = module.constant(module[op].operands()[0]).filter(|selector| selector.count() == 1)?;
    let index = match selector.dtype() {
        DType::Bool => usize::from(!selector.to_bools()[0]),
        dtype if dtype.is_integer() && module[op].regions().len() != 2 => selector.to_i64s()[0] as usize,
        _ => return None,
    };
    module[op].regions().get(index).or(module[op].regions().last()).copied()
}

fn prune_loop(module: &mut Module, op: OpId) {
    let Some([condition, body]) = regular_loop(module, op) else { return };
    let carried = module[op].operands().len();
    for index in 0..carried {
        let (start, next) = (module[op].operands()[index], module.yielded(body)[index]);
        if next == module.arguments(body)[index] || next == start {
            for value in
                [module.arguments(condition)[index], module.arguments(body)[index], module[op].results()[index]]
            {
                module.replace_uses(value, start);
            }
        }
    }
    let needed = needed_values(module, op, condition, body);
    let is_idle = |&index: &usize| {
        module.uses(module[op].results()[index]).is_empty()
            && [condition, body].iter().all(|&region| !needed.contains(&module.arguments(region)[index]))
    };
    let idle: Vec<usize> = (0..carried).rev().filter(is_idle).collect();
    idle.iter().for_each(|&index| remove_yielded(module, body, index));
    for inner in [condition, body].iter().flat_map(|&region| module.walk(region)).rev().collect::<Vec<_>>() {
        if module.is_dead(inner) {
            module.erase(inner);
        }
    }
    for index in idle {
        module.remove_argument(condition, index);
        module.remove_argument(body, index);
        module.remove_result(op, index);
        remove_operand(module, op, index);
    }
}

/// The values in a loop that its condition, its effects and its used results depend on.
fn needed_values(module: &Module, op: OpId, condition: Region, body: Region) -> FxHashSet<Value> {
    let reads = |inner: OpId| module.inputs(inner);
    let with_effects =
        module.ops(condition).chain(module.ops(body)).filter(|&inner| !module.effects(inner).is_removable());
    let used =
        module[op].results().iter().zip(module.yielded(body)).filter(|(result, _)| !module.uses(**result).is_empty());
    let mut pending: Vec<Value> = with_effects.flat_map(reads).chain(used.map(|(_, &next)| next)).collect();
    pending.extend(module.yielded(condition));
    let with_next = |region| module.arguments(region).iter().copied().zip(module.yielded(body).iter().copied());
    let next_of = FxHashMap::from_iter(with_next(condition).chain(with_next(body)));
    let mut needed = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if !module.home(value).is_some_and(|home| [condition, body].contains(&home)) || !needed.insert(value) {
            continue;
        }
        match module.origin(value) {
            Origin::Result(inner) => pending.extend(reads(inner)),
            Origin::Argument(_) => pending.push(next_of[&value]),
        }
    }
    needed
}

fn remove_operand(module: &mut Module, op: OpId, index: usize) {
    let mut operands = Values::from_slice(module[op].operands());
    operands.remove(index);
    module.set_operands(op, operands);
}

fn remove_yielded(module: &mut Module, region: Region, index: usize) {
    remove_operand(module, module.terminator(region).expect("the op is regular"), index);
}
