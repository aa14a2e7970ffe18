//! Pruning of branches and loops, in any dialect.
//!
//! Afterwards a branch has no arguments and a loop carries only what changes: regions read all else from outside, where
//! other passes can see that it is a constant or a variable.

use rustc_hash::FxHashSet;
use tensmith_ir::{DType, Diagnostic, Module, OpId, Origin, Region, Role, Value, Values};

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    // Inner loops go first: an outer one's value is invariant only once they are known to pass it through.
    for op in module.walk(module.body()).into_iter().rev() {
        match module[op].def().role {
            Role::Branch if is_regular(module, op, 1) => prune_branch(module, op),
            Role::Loop if is_regular(module, op, 0) => prune_loop(module, op),
            _ => {}
        }
    }
    Ok(())
}

/// Whether every region takes the operands past the first `skipped`, and the last gives the op's results.
pub fn is_regular(module: &Module, op: OpId, skipped: usize) -> bool {
    let (regions, operands) = (module[op].regions(), module[op].operands().len());
    let giving =
        if skipped == 0 { regions.get(1..).filter(|_| operands == module[op].results().len()) } else { Some(regions) };
    regions
        .iter()
        .all(|&region| module.terminator(region).is_some() && module.arguments(region).len() + skipped == operands)
        && giving.is_some_and(|regions| {
            !regions.is_empty()
                && regions.iter().all(|&region| module.yielded(region).len() == module[op].results().len())
        })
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
    let &[condition, body] = module[op].regions() else { return };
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
    let mut needed = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if !module.home(value).is_some_and(|home| [condition, body].contains(&home)) || !needed.insert(value) {
            continue;
        }
        match module.origin(value) {
            Origin::Result(inner) => pending.extend(reads(inner)),
            Origin::Argument(region) => {
                let places = module.arguments(region).iter().zip(module.yielded(body));
                pending.extend(places.filter(|(argument, _)| **argument == value).map(|(_, &next)| next));
            }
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
