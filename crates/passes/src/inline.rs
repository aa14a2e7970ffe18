//! Inlining, from the public functions down, so that each op is copied once for each place where it ends up.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{
    Attribute, Diagnostic, Function, Module, OpId, OpResult, Position, SmolStr, ValueMap, Values, ensure, op_error,
};

/// The most ops that inlining may grow a module to.
const MAX_OPS: usize = 1 << 22;

pub fn run(module: &mut Module) -> Result<(), Diagnostic> {
    let functions: FxHashMap<SmolStr, Function> =
        module.functions().map(|function| (function.name(module).into(), function)).collect();
    let mut pending: Vec<Function> = module.functions().filter(|function| !function.is_private(module)).collect();
    let mut reached: FxHashSet<Function> = pending.iter().copied().collect();
    while let Some(function) = pending.pop() {
        let mut ops: Vec<(OpId, usize)> = module.walk(function.body).into_iter().rev().map(|op| (op, 0)).collect();
        while let Some((op, depth)) = ops.pop() {
            let has_body = |callee: &&Function| module.terminator(callee.body).is_some();
            if let Some(&callee) = module.callee(op).and_then(|name| functions.get(name)).filter(has_body) {
                check(module, op, callee, depth < functions.len()).map_err(|cause| module.diagnose(op, cause))?;
                ops.extend(inline(module, op, callee).into_iter().rev().map(|op| (op, depth + 1)));
            } else {
                let attributes = module[op].attributes().iter().map(|(_, attribute)| attribute);
                let named = attributes.flat_map(names).filter_map(|name| functions.get(name));
                pending.extend(named.filter(|&&function| reached.insert(function)));
            }
        }
    }
    for function in module.functions().filter(|function| !reached.contains(function)).collect::<Vec<_>>() {
        module.erase(function.op);
    }
    Ok(())
}

/// The strings in an attribute, any of which may name a function.
fn names(attribute: &Attribute) -> impl Iterator<Item = &str> {
    attribute.as_list().unwrap_or(std::slice::from_ref(attribute)).iter().filter_map(Attribute::as_str)
}

fn check(module: &Module, call: OpId, callee: Function, is_shallow: bool) -> OpResult<()> {
    let name = callee.name(module);
    if !is_shallow {
        return Err(op_error!("`{name}` calls itself; write the recursion as a loop"));
    }
    let ends = (module.arguments(callee.body).len(), module.yielded(callee.body).len());
    ensure!(ends == (module[call].operands().len(), module[call].results().len()), "it does not fit `{name}`");
    ensure!(module.op_bound() < MAX_OPS, "the model is past the limit of {MAX_OPS} ops");
    Ok(())
}

/// Replaces one call, and gives the new ops at any depth.
fn inline(module: &mut Module, call: OpId, callee: Function) -> Vec<OpId> {
    let (mut map, mut copies) = (ValueMap::default(), Vec::new());
    map.bind(module.arguments(callee.body), module[call].operands());
    let terminator = module.terminator(callee.body);
    for op in module.ops(callee.body).filter(|&op| Some(op) != terminator).collect::<Vec<_>>() {
        let copy = module.clone_op(op, Position::Before(call), &mut map);
        copies.push(copy);
        copies.extend(module[copy].regions().iter().flat_map(|&region| module.walk(region)));
    }
    for &copy in &copies {
        module.set_location(copy, module[copy].location().inlined_at(module[call].location()));
        let arguments = module[copy].regions().iter().flat_map(|&region| module.arguments(region));
        for value in module[copy].results().iter().chain(arguments).copied().collect::<Values>() {
            module.set_type(value, module.ty(value).without_symbols());
        }
    }
    let results: Values = module.yielded(callee.body).iter().map(|&value| map.get(value)).collect();
    module.replace(call, &results);
    copies
}
