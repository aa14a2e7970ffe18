//! Copying the constants that a subgraph is called with into it, where a delegate can see them.
//!
//! The arguments stay, unread, so that all versions of a subgraph keep one signature.

use rustc_hash::FxHashMap;
use tensmith_ir::{DType, Diagnostic, ElementType, Function, Module, OpId, Type, ValueMap, builtin};

use super::INTERFACE;
use crate::dialect::{is_constant, text};
use crate::symbols::{Symbols, is_entry_point};

/// Unless it `folds_all`, only the wide integers go in: shapes, indices and quantized biases, but not weights.
pub fn fold_constants_to_subgraphs(module: &mut Module, folds_all: bool) -> Result<(), Diagnostic> {
    let users = Symbols::of(module).users(module);
    for versions in interfaces(module) {
        let calls = Vec::from_iter(versions.iter().filter_map(|version| users.get(version)).flatten().copied());
        if !calls.iter().all(|&call| module[call].name() == builtin::CALL.name) {
            continue;
        }
        for at in 0..calls.first().map_or(0, |&call| module[call].operands().len()) {
            let Some(constant) = shared_constant(module, &calls, at) else { continue };
            let ty = module.ty(module[constant].results()[0]).clone();
            for version in versions.iter().filter(|_| folds_all || is_wide_integer(&ty)) {
                let is_read = |&argument: &_| *module.ty(argument) == ty && !module.uses(argument).is_empty();
                if let Some(argument) = module.arguments(version.body).get(at).copied().filter(is_read) {
                    let copy = module.clone_op(constant, module.start(version.body), &mut ValueMap::default());
                    module.replace_uses(argument, module[copy].results()[0]);
                }
            }
        }
    }
    Ok(())
}

/// The functions that are no entry points, grouped with those that may be called in their place.
fn interfaces(module: &Module) -> Vec<Vec<Function>> {
    let (mut places, mut groups) = (FxHashMap::default(), Vec::<Vec<Function>>::new());
    for function in module.functions().filter(|&function| !is_entry_point(module, function)) {
        let interface = text(&module[function.op], INTERFACE);
        let place = interface.map_or(groups.len(), |name| *places.entry(name).or_insert(groups.len()));
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(function);
    }
    groups
}

/// The constant that every call passes as the operand `at`.
fn shared_constant(module: &Module, calls: &[OpId], at: usize) -> Option<OpId> {
    let passed = |&call: &OpId| {
        let value = *module[call].operands().get(at)?;
        let constant = module.producer(value).filter(|&op| is_constant(&module[op]))?;
        Some((constant, (module.ty(value), module[constant].attributes().get("value")?)))
    };
    let (constant, value) = passed(calls.first()?)?;
    calls[1..].iter().all(|call| passed(call).is_some_and(|(_, own)| own == value)).then_some(constant)
}

fn is_wide_integer(ty: &Type) -> bool {
    matches!(ty.element().and_then(ElementType::storage), Some(DType::I32 | DType::I64))
}
