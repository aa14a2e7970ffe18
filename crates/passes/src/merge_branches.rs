//! Merging the branches of a region that test the same value, in any dialect.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{
    Attributes, Diagnostic, Footprint, Location, Module, NewOp, OpId, Order, Position, Region, Role, ValueMap,
};

use crate::control_flow::is_regular_branch;

/// What merging must know of a dialect's branches, whose first operand chooses the region to run.
pub trait Branches {
    /// A piece of state.
    type Resource: Eq + Hash;

    /// If an op is a branch, the attributes that it must share with another for the two to merge.
    fn kind(&self, module: &Module, op: OpId) -> Option<Attributes>;

    /// What any op may touch.
    fn footprint(&self, module: &Module, op: OpId) -> Footprint<Self::Resource>;

    /// The attributes of the op that stands for some `branches`.
    fn attributes(&self, module: &Module, branches: &[OpId]) -> Attributes {
        module[branches[0]].attributes().clone()
    }
}

/// The ops whose definitions call them branches.
struct ByRole;

impl Branches for ByRole {
    type Resource = ();

    fn kind(&self, module: &Module, op: OpId) -> Option<Attributes> {
        (module[op].def().role == Role::Branch).then(|| module[op].attributes().clone())
    }

    fn footprint(&self, module: &Module, op: OpId) -> Footprint<()> {
        module.effects(op).into()
    }
}

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    merge_branches(module, &ByRole);
    Ok(())
}

/// Merges branches unless one needs another op that needs an earlier one, by a value or through state.
pub fn merge_branches(module: &mut Module, dialect: &impl Branches) {
    // Outer ones go first, since merging them may bring inner ones together.
    let mut regions = vec![module.body()];
    while let Some(region) = regions.pop() {
        for group in alike(module, region, dialect) {
            let members = FxHashSet::from_iter(group.iter().copied());
            // Merging others may have moved the first of these behind the rest.
            let ops = span(module, group[0], &members).unwrap_or_else(|| module.ops(region).collect());
            let order = Order::of(module, ops, |op| dialect.footprint(module, op));
            for run in module.gather(&order, |_, op| members.contains(&op)).into_iter().filter(|run| run.len() > 1) {
                merge(module, &run, dialect.attributes(module, &run));
            }
        }
        regions.extend(module.ops(region).flat_map(|op| module[op].regions()));
    }
}

/// The ops from `first` to the last of `members`, unless one of those is ahead of it.
fn span(module: &Module, first: OpId, members: &FxHashSet<OpId>) -> Option<Vec<OpId>> {
    let (mut ops, mut left) = (vec![first], members.len() - 1);
    while left > 0 {
        let next = module.next_op(*ops.last()?)?;
        left -= usize::from(members.contains(&next));
        ops.push(next);
    }
    Some(ops)
}

/// The groups of two or more branches that differ only in their regions and what those take and give.
fn alike(module: &Module, region: Region, dialect: &impl Branches) -> Vec<Vec<OpId>> {
    let (mut places, mut groups) = (FxHashMap::default(), Vec::<Vec<OpId>>::new());
    for op in module.ops(region) {
        let Some(kind) = dialect.kind(module, op).filter(|_| is_regular_branch(module, op)) else { continue };
        let key = (module[op].name(), module[op].operands()[0], module[op].regions().len(), kind);
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(op);
    }
    groups.retain(|group| group.len() > 1);
    groups
}

/// The branches stand side by side. The merged one gives only what is read beyond them.
fn merge(module: &mut Module, branches: &[OpId], attributes: Attributes) {
    let (first, members) = (module[branches[0]].clone(), FxHashSet::from_iter(branches));
    let home = first.parent().expect("a branch is in a region");
    let is_outside = |op| module.ancestor_in(home, op).is_none_or(|op| !members.contains(&op));
    let results = branches.iter().flat_map(|&branch| module[branch].results()).copied();
    let outputs = Vec::from_iter(results.filter(|&result| module.uses(result).iter().any(|at| is_outside(at.op))));
    // Tensors are paired with the source's by their names, and its results are not those of any one branch.
    let location = Location::named(format!("{};{}", first.location(), module[branches[branches.len() - 1]].location()));

    let side = |index: usize| {
        let (region, mut map) = (module.new_region([]), ValueMap::default());
        for &branch in branches {
            let own = module[branch].regions()[index];
            let inputs = Vec::from_iter(module[branch].operands()[1..].iter().map(|&input| map.get(input)));
            map.bind(module.arguments(own), &inputs);
            module.remap(own, &map);
            let yielded = module.splice(own, Position::End(region));
            map.bind(module[branch].results(), &yielded);
        }
        let end = module.terminator(first.regions()[index]).expect("the branch is regular");
        let end = NewOp::new(module[end].op_name().clone()).at(module[end].location().clone());
        module.insert(Position::End(region), end.operands(outputs.iter().map(|&output| map.get(output))));
        region
    };
    let merged = NewOp::new(first.op_name().clone()).regions((0..first.regions().len()).map(side));
    let merged = merged.operands([first.operands()[0]]).results(module.types(&outputs)).at(location);
    let merged = module.insert(Position::Before(branches[0]), NewOp { attributes, ..merged });
    outputs.into_iter().zip(module[merged].results().to_vec()).for_each(|(old, new)| module.replace_uses(old, new));
    branches.iter().rev().for_each(|&branch| module.erase(branch));
}
